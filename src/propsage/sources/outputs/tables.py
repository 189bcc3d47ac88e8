"""Writing a table of a database."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from propsage.arrays import spool
from propsage.errors import Note, SettingError, argument
from propsage.schema import Schema
from propsage.sources.databases.address import FILE_ENGINES, Address
from propsage.sources.databases.catalog import by_table_name, reflect
from propsage.sources.databases.columns import Column, Family, family_of, for_family
from propsage.sources.databases.connections import connected
from propsage.sources.databases.engine import Definition, Engine
from propsage.sources.databases.relations import Name, Relation
from propsage.sources.outputs.inputs import inputs_in_database
from propsage.sources.outputs.names import column_names
from propsage.tables import match_name, match_names

Mode = Literal["create", "replace", "append"]  # what to do if the table exists: refuse, or change its rows


@dataclass(frozen=True)
class KeyOrigin:
    """The column of the model's data whose values an output column holds."""

    table: str
    column: str
    dtype: pl.DataType  # at fit


@dataclass(frozen=True)
class _Target:
    """A column to write to."""

    family: Family
    declaration: str


@dataclass(frozen=True, kw_only=True)
class TableOutput:
    """A table that has been found fit to write."""

    address: Address
    mode: Mode
    marked: bool  # a new table says that it holds a model's results

    def write(self, frames: Iterable[pl.DataFrame], keys: Mapping[str, KeyOrigin], notes: list[Note]) -> None:
        """All the rows are made before the database is opened, so nothing there waits for them."""
        pieces = spool.frames(frames)
        with connected(self.address, writing=True) as engine:
            self.write_in(engine, pieces, keys, notes)
            engine.execute("COMMIT")

    def write_in(
        self, engine: Engine, pieces: list[pl.DataFrame], keys: Mapping[str, KeyOrigin], notes: list[Note]
    ) -> tuple[Name, bool]:
        """Write within a transaction that the caller commits. Returns the table's name, and whether it existed."""
        catalog = reflect(engine)
        name, existing = find_table(engine, catalog, mode=self.mode)
        names = column_names(pieces[0].columns, engine.MAX_NAME_BYTES, self.address.tables[0], notes)
        origins = {given: keys[name] for name, given in match_names(keys, pieces[0].columns).items()}
        targets = {
            new: _new_column(engine, [piece[old] for piece in pieces], origins.get(old), catalog)
            for old, new in zip(pieces[0].columns, names, strict=True)
        }
        definition = Definition(_declarations(targets), self.marked)
        if existing is None:
            engine.create(name, definition, _converted(pieces, targets))
        elif self.mode == "append":
            _append(engine, existing, pieces, targets)
        else:
            _replace(engine, existing, definition, pieces, targets, notes)
        return name, existing is not None


def check_table(output: TableOutput, inputs: object, schema: Schema) -> TableOutput:
    address = output.address
    if len(address.tables) != 1 or address.stand_ins or len(address.schemas) > 1:
        raise SettingError(f"Name the one table to write, by ending the URL of {address.shown} with ?table=scores.")
    path = Path(address.database).expanduser()
    is_new_file = address.engine in FILE_ENGINES and not path.exists() and path.parent.is_dir()
    if not is_new_file:
        with connected(address) as engine:
            catalog = reflect(engine)
            _, existing = find_table(engine, catalog, mode=output.mode)
        if existing and (_holds_model_data(existing, catalog, schema) or _is_named(existing, address, inputs)):
            raise SettingError(
                f"The table {existing.name.table!r} in {address.shown} is one of the inputs, and would be lost. "
                "Write to another table."
            )
    return output


def find_table(engine: Engine, catalog: dict[Name, Relation], *, mode: Mode) -> tuple[Name, Relation | None]:
    """The name of the table to write, and that table if it is there already and may be changed."""
    address = engine.address
    (wanted,) = address.tables
    if len(wanted.encode()) > engine.MAX_NAME_BYTES:
        raise SettingError(f"A table's name in {address.shown} has at most {engine.MAX_NAME_BYTES} bytes. Shorten it.")
    in_reach = {
        table: relation
        for (schema, table), relation in catalog.items()
        if (schema in address.schemas if address.schemas else relation.on_search_path)
    }
    table = match_name(wanted, in_reach)
    if table is None or table.casefold() != wanted.casefold():
        return Name(address.schemas[0] if address.schemas else engine.default_schema, wanted), None
    existing = in_reach[table]
    if existing.kind == "view":
        raise SettingError(f"{table} is a view in {address.shown}. Choose another name for the table.")
    if mode == "append":
        if not engine.has_transactions(existing.name):
            raise SettingError(
                f"The table {table!r} in {address.shown} has no transactions, so a run that is stopped would leave "
                "part of its rows. Change its engine to InnoDB."
            )
        return existing.name, existing
    if mode == "create":
        advice = f"Choose another name, or pass {argument('replace', True)}."
        raise SettingError(f"{address.shown} already has a table {table!r}. {advice}")
    for other in catalog.values():
        # Deleting the rows could cascade. SQLite keeps a parent's name in the letter case that the key gave it.
        if any(str(key.parent).lower() == str(existing.name).lower() for key in other.foreign_keys):
            raise SettingError(
                f"The rows of {table!r} in {address.shown} cannot be replaced, as {other.name.table!r} has a foreign "
                "key to them. Write to another table."
            )
    return existing.name, existing


def _holds_model_data(existing: Relation, catalog: dict[Name, Relation], schema: Schema) -> bool:
    """Whether a table shares its rows with one that has the name and the columns of one of the model's.

    The key and the time are no sign, where there are other columns: a table of results has those too.
    """
    descendants = [relation for relation in catalog.values() if existing.name in relation.ancestors]
    ancestors = [catalog[name] for name in existing.ancestors if name in catalog]
    for relation in [existing, *ancestors, *descendants]:
        for name, table in schema.tables.items():
            if _may_be(relation, name):
                telling = set(table.used) - {*table.key, table.time} or table.used
                if match_names(telling, relation.all_columns):
                    return True
    return False


def _may_be(relation: Relation, table: str) -> bool:
    """Whether a relation has the name of a model's table, which may include the schema."""
    return match_name(table, [relation.name.table, ".".join(relation.name)]) is not None


def _is_named(existing: Relation, address: Address, inputs: object) -> bool:
    """Whether an input names this table, or is a database with no other. Keys to score come so, under any name."""
    for source in inputs_in_database(address, inputs):
        with connected(source) as engine:
            relations = by_table_name(reflect(engine), source.schemas)
        names = [*source.tables, *(stand_in.text for stand_in in source.stand_ins.values())]
        listed = [relations[name].name for name in match_names(names, relations).values()]
        tables = [relation.name for relation in relations.values() if relation.kind != "view"]
        if existing.name in listed or tables == [existing.name]:
            return True
    return False


def _takes(family: Family, pieces: list[pl.Series]) -> bool:
    return all(for_family(piece, family) is not None for piece in pieces)


def _source_column(origin: KeyOrigin, catalog: dict[Name, Relation]) -> Column | None:
    """The column that a key came from, if the database that is written to has it."""
    for relation in sorted(catalog.values(), key=lambda relation: not relation.on_search_path):
        if _may_be(relation, origin.table) and (name := match_name(origin.column, relation.all_columns)):
            return relation.all_columns[name]
    return None


def _new_column(
    engine: Engine, pieces: list[pl.Series], origin: KeyOrigin | None, catalog: dict[Name, Relation]
) -> _Target:
    """A key gets the type that it has in this database, or else had at fit, so long as every value fits that."""
    candidates = []
    if origin and (source := _source_column(origin, catalog)) and source.type_name:
        candidates.append(_Target(source.family, source.declaration))
    if origin and origin.dtype != pl.String:  # text files give every key as text
        candidates.append(_Target(family_of(origin.dtype), engine.declaration(origin.dtype)))
    own = _Target(family_of(pieces[0].dtype), engine.declaration(pieces[0].dtype))
    return next((target for target in candidates if _takes(target.family, pieces)), own)


def _declarations(targets: Mapping[str, _Target]) -> dict[str, str]:
    return {name: target.declaration for name, target in targets.items()}


def _converted(pieces: list[pl.DataFrame], targets: Mapping[str, _Target]) -> Iterator[pl.DataFrame]:
    for piece in pieces:
        columns = zip(targets.items(), piece, strict=True)
        yield pl.DataFrame({name: for_family(series, target.family) for (name, target), series in columns})


def _in_table(
    existing: Relation, pieces: list[pl.DataFrame], targets: dict[str, _Target]
) -> tuple[dict[str, _Target], list[str]]:
    """The columns to write, under the table's own names and types where it has them; and those whose type is unfit."""
    old_columns = existing.all_columns
    old_names = {name.lower(): name for name in old_columns}
    kept: dict[str, _Target] = {}
    unfit = []
    for (name, target), own_name in zip(targets.items(), pieces[0].columns, strict=True):
        old_name = name if name in old_columns else old_names.get(name.lower())
        if old_name is None:
            kept[name] = target
            continue
        column = old_columns[old_name]
        kept[old_name] = _Target(column.family, column.declaration)
        if not _takes(column.family, [piece[own_name] for piece in pieces]):
            unfit.append(old_name)
    return kept, unfit


def _append(engine: Engine, existing: Relation, pieces: list[pl.DataFrame], targets: dict[str, _Target]) -> None:
    kept, unfit = _in_table(existing, pieces, targets)
    if unfit:
        raise SettingError(
            f"The type of {', '.join(unfit)} in the table {existing.name.table!r} cannot hold these results, so "
            "nothing was added. Change that type, or write to another table."
        )
    table = engine.table(existing.name)
    engine.add_columns(table, _declarations({name: kept[name] for name in kept if name not in existing.all_columns}))
    engine.fill(table, _converted(pieces, kept))


def _replace(
    engine: Engine,
    existing: Relation,
    definition: Definition,
    pieces: list[pl.DataFrame],
    targets: dict[str, _Target],
    notes: list[Note],
) -> None:
    """Swap just the rows if the table has columns for these results, and otherwise its columns too."""
    table = existing.name.table
    old_columns = existing.all_columns
    kept, unfit = _in_table(existing, pieces, targets)
    if unfit or kept.keys().isdisjoint(old_columns):
        engine.replace_table(existing, definition, _converted(pieces, targets))
        reason = f"the type of {', '.join(unfit)} could not hold the results" if unfit else "none had a result's name"
        notes.append(Note("warning", table, f"its columns and their indexes were replaced, as {reason}"))
        return
    added = {name: target for name, target in kept.items() if name not in old_columns}
    engine.replace_rows(existing, _declarations(added), _converted(pieces, kept))
    if others := [name for name in old_columns if name not in kept]:
        notes.append(Note("warning", table, f"these columns hold only their defaults now: {', '.join(others)}"))
