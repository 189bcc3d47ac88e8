"""Reading a database's tables from one snapshot, and writing a table of results to it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from propsage.errors import DataError, Note, SettingError, nearest
from propsage.schema import TableSchema
from propsage.sources.databases.address import Address
from propsage.sources.databases.catalog import Relation, declarations, reflect
from propsage.sources.databases.embedded import DuckDB, SQLite
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.servers import MySQL, PostgreSQL
from propsage.sources.frames import collect, plain
from propsage.sources.limits import check_cells
from propsage.sources.request import Request
from propsage.tables import match_name, match_names
from propsage.values.text import spelling

_ENGINES: dict[str, type[Engine]] = {"sqlite": SQLite, "duckdb": DuckDB, "postgresql": PostgreSQL, "mysql": MySQL}
_ADVICE = {
    ("password", "access denied", "authentication"): "Check the user name and password.",
    (
        "refused",
        "can't connect",
        "timeout",
        "timed out",
        "resolve",
    ): "Check that the server is up at that host and port.",
    (
        "malformed",
        "not a database",
        "not a valid",
        "corrupt",
        "could not read",
    ): "It may be cut short, damaged or encrypted.",
    ("lock",): "Another program is using it; try again when that has finished.",
}


def _explained(address: Address, error: Exception, action: str) -> DataError:
    reason = str(error.args[-1] if error.args else error).strip().partition("\n")[0].rstrip(".")
    advice = next((text for signs, text in _ADVICE.items() if any(sign in reason.lower() for sign in signs)), "")
    return DataError(f"{address.shown} cannot be {action}: {reason[:300]}. {advice}".strip())


@contextmanager
def _opened(address: Address, *, writing: bool = False) -> Iterator[Engine]:
    engine = _ENGINES[address.engine](address)
    try:
        try:
            engine.connect(writing=writing)
            yield engine
        finally:
            if hasattr(engine, "connection"):
                engine.connection.close()
    except engine.errors as error:
        raise _explained(address, error, "written to" if writing else "read") from None


def _chosen(relations: dict[str, Relation], address: Address, request: Request) -> dict[str, Relation]:
    if not relations:
        where = f" in the schema {', '.join(address.schemas)}" if address.schemas else ""
        raise DataError(f"{address.shown} has no tables{where}.")
    named = match_names(address.tables, relations)
    for name in address.tables:
        if name not in named:
            raise DataError(f"{address.shown} has no table or view {name!r}. {nearest(name, relations)}")
    chosen: dict[str, Relation] = {}
    skipped: dict[str, list[str]] = {}
    for name, relation in relations.items():
        if named and name not in named.values():
            continue
        if not named and relation.is_view and not request.names(name):
            skipped.setdefault("views, which are read only when named", []).append(name)
        elif not named and not request.wants(name):
            skipped.setdefault("not in use", []).append(name)
        elif not relation.columns:
            skipped.setdefault("not readable by this user", []).append(name)
        else:
            chosen[name] = relation
    for why, names in skipped.items():
        request.notes.append(Note("dropped", address.shown, f"{why}: {', '.join(names)}", len(names)))
    if not chosen:
        raise DataError(f"{address.shown} has no table to read. {request.notes[-1].text.capitalize()}.")
    return chosen


def _in_use(relation: Relation, name: str, request: Request) -> list[str]:
    if isinstance(stated := request.stated(name), TableSchema):
        used = set(match_names(stated.used, relation.columns).values())
        return [column for column in relation.columns if column in used] or list(relation.columns)[:1]
    return [column for column in relation.columns if not request.skips(name, column)]


def _fetch(engine: Engine, relation: Relation, name: str, request: Request) -> pl.DataFrame:
    columns = {column: relation.columns[column] for column in _in_use(relation, name, request)}
    selected = ", ".join(engine.selected(column, sql_type) for column, sql_type in columns.items())
    order = ", ".join(f"t.{engine.quote(column)}" for column in relation.key)
    query = f"SELECT {selected} FROM {engine.quote(relation.schema, relation.table)} AS t"
    query += f" ORDER BY {order}" if order else ""
    frame = collect(engine.fetch(query, columns), name, []) if columns else pl.DataFrame()
    if not isinstance(request.stated(name), TableSchema):
        # An ignored column stays as a name with no values, so that the schema can still speak of it.
        empty = pl.Series(dtype=pl.String).extend_constant(None, frame.height)
        frame = pl.DataFrame([frame[own] if own in columns else empty.alias(own) for own in relation.columns])
    frame = plain(frame, name)
    check_cells(frame, name)
    return frame


def read_database(address: Address, request: Request) -> list[tuple[str, pl.DataFrame]]:
    with _opened(address) as engine:
        chosen = _chosen(reflect(engine), address, request)
        request.declared.update(declarations(chosen, request.notes))
        return [(name, _fetch(engine, relation, name, request)) for name, relation in chosen.items()]


def _destination(engine: Engine, *, replace: bool) -> tuple[tuple[str, str], bool]:
    """The schema and name of the table to write, and whether it is there already."""
    address = engine.address
    schema = address.schemas[0] if address.schemas else engine.home
    there = {relation.table: relation for relation in reflect(engine).values() if relation.schema == schema}
    table = match_name(address.tables[0], there) or ""
    if table.casefold() != address.tables[0].casefold():
        return (schema, address.tables[0]), False
    if there[table].is_view:
        raise SettingError(f"{table} is a view in {address.shown}. Choose another name for the table.")
    if not replace:
        raise SettingError(f"{address.shown} already has a table {table!r}. Choose another name, or pass --replace.")
    return (schema, table), True


def check_destination(address: Address, *, replace: bool) -> None:
    if len(address.tables) != 1 or len(address.schemas) > 1:
        raise SettingError(f"Name the one table to write, by ending the URL of {address.shown} with ?table=scores.")
    path = Path(address.database).expanduser()
    if address.engine not in ("sqlite", "duckdb") or path.exists() or not path.parent.is_dir():
        with _opened(address) as engine:
            _destination(engine, replace=replace)


def _storable(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype.is_float():
        return column.cast(pl.Float64).fill_nan(None)
    as_is = column.dtype in (pl.Boolean, pl.Date) or (
        column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128)
    )
    return column if as_is else spelling(column)


def write_database(frames: Iterable[pl.DataFrame], address: Address, *, replace: bool) -> None:
    with _opened(address, writing=True) as engine:
        names, exists = _destination(engine, replace=replace)
        engine.write(names, (pl.DataFrame([_storable(column) for column in frame]) for frame in frames), exists=exists)
