"""Reading a database's tables from one snapshot."""

from collections import Counter
from collections.abc import Collection, Iterator

import polars as pl

from propsage.errors import Note
from propsage.schema import PartialTable, TableSchema
from propsage.sources.databases.address import Address
from propsage.sources.databases.catalog import declared_keys, reflect
from propsage.sources.databases.collations import in_parents_spelling, keeping_apart, key_collation
from propsage.sources.databases.columns import Column
from propsage.sources.databases.connections import connected
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import Name, Relation
from propsage.sources.databases.selection import columns_in_use, lock_tables, read_elsewhere
from propsage.sources.frames import collect, plain
from propsage.sources.limits import check_cells
from propsage.sources.request import Request

_FIELD = Column(type_name="", declaration="")  # a record's field, which has become a column


def read_database(address: Address, request: Request) -> list[tuple[str, pl.DataFrame]]:
    """Each table that is wanted, with its name. The request receives the declared keys."""
    with connected(address) as engine:
        catalog = reflect(engine)
        chosen = lock_tables(engine, catalog, request)
        declared = declared_keys(chosen, request.notes)
        collations = {name: key_collation(engine, relation, declared.keys[name]) for name, relation in chosen.items()}
        tables = []
        for name, relation in chosen.items():
            key = declared.keys[name]
            columns = {column: relation.columns[column] for column in columns_in_use(relation, name, request)}
            respelt = in_parents_spelling(engine, name, chosen, declared, collations)
            query = _query(engine, relation, columns, respelt, read_elsewhere(relation, chosen, catalog))
            frame = _fetch(engine, query, columns, name, request.notes) if columns else pl.DataFrame()
            if not isinstance(request.stated(name), TableSchema):
                frame = plain(_with_ignored_columns(frame, relation, columns), name)
                collation = keeping_apart(frame, key, collations[name])
                request.declared[name] = PartialTable(
                    key=key or None, links=dict(declared.links[name]), collation=collation
                )
            check_cells(frame, name)
            tables.append((name, frame))
        return tables


def _query(
    engine: Engine, relation: Relation, columns: dict[str, Column], respelt: dict[str, str], left_out: list[Name]
) -> str:
    """The query for these columns, of which some are `respelt`, without the rows of the child tables `left_out`."""
    selected = [
        engine.selected(respelt.get(name, f"t.{engine.quote(name)}"), column) for name, column in columns.items()
    ]
    query = f"SELECT {', '.join(selected)} FROM {engine.table(relation.name)} AS t"
    if left_out:
        query += f" WHERE {engine.without_rows_of(left_out)}"
    if order := [engine.sorted_by(f"t.{engine.quote(name)}") for name in relation.key if name in relation.columns]:
        query += f" ORDER BY {', '.join(order)}"
    return query


def _fetch(engine: Engine, query: str, columns: dict[str, Column], name: str, notes: list[Note]) -> pl.DataFrame:
    emptied: Counter[str] = Counter()

    def pieces() -> Iterator[pl.DataFrame]:
        for batch in engine.fetch(query, columns):
            fetched = plain(batch, name, notes)
            typed = [engine.typed(series, columns.get(series.name, _FIELD)) for series in fetched]
            emptied.update({series.name: series.null_count() - fetched[series.name].null_count() for series in typed})
            yield fetched.with_columns(typed)

    frame = collect(pieces(), name, notes)
    for column, count in (+emptied).items():
        text = (
            f"{count:,} values such as infinity or a zero date are no time in the years 1 to 9999, and count as empty"
        )
        notes.append(Note("coerced", f"{name}.{column}", text, count))
    return frame


def _with_ignored_columns(frame: pl.DataFrame, relation: Relation, fetched: Collection[str]) -> pl.DataFrame:
    """An ignored column stays as a name with no values, so that the schema can still speak of it."""
    columns = frame.get_columns()
    for position, name in enumerate(relation.columns):
        if name not in fetched:
            columns.insert(position, pl.Series(name, dtype=pl.String).clear(frame.height))
    return pl.DataFrame(columns)
