"""Reading a database's tables from one snapshot."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl

from propsage.schema import PartialTable, TableSchema
from propsage.sources.databases.address import Address
from propsage.sources.databases.catalog import declared_keys, reflect
from propsage.sources.databases.collations import in_parents_spelling, keeping_apart, key_collation
from propsage.sources.databases.connections import connected
from propsage.sources.databases.engine import Engine
from propsage.sources.databases.relations import Relation
from propsage.sources.databases.selection import columns_in_use, lock_tables, read_elsewhere
from propsage.sources.databases.selects import Select
from propsage.sources.frames import plain
from propsage.sources.request import Request


def read_database(address: Address, request: Request) -> list[tuple[str, pl.DataFrame]]:
    """Each table that is wanted, with its name. The request receives the declared keys."""
    tables = []
    with connected(address) as engine:
        for select, declared in _plan(engine, request):
            name = select.name
            frame = select.read() if select.columns else pl.DataFrame()
            if not isinstance(request.stated(name), TableSchema):
                frame = plain(_with_ignored_columns(frame, select.relation, select.columns), name)
                collation = keeping_apart(frame, declared.key or (), declared.collation or "exact")
                request.declared[name] = PartialTable(key=declared.key, links=declared.links, collation=collation)
            tables.append((name, frame))
    return tables


@contextmanager
def open_database(address: Address, request: Request) -> Iterator[list[Select]]:
    """The query for each table that a fitted model wants. Within the block, all of them see one snapshot."""
    with connected(address) as engine:
        yield [select for select, _ in _plan(engine, request)]


def _plan(engine: Engine, request: Request) -> Iterator[tuple[Select, PartialTable]]:
    """Lock the tables that are wanted, and give the query for each, with what the database declares of it."""
    catalog = reflect(engine)
    chosen = lock_tables(engine, catalog, request)
    declared = declared_keys(chosen, request.notes)
    collations = {name: key_collation(engine, relation, declared.keys[name]) for name, relation in chosen.items()}
    for name, relation in chosen.items():
        respelt = in_parents_spelling(engine, name, chosen, declared, collations)
        spelt = {column: respelt.get(column) for column in columns_in_use(relation, name, request)}
        select = Select.of(engine, relation, name, spelt, request.notes)
        if left_out := read_elsewhere(relation, chosen, catalog):
            select = select.where(engine.without_rows_of(left_out))
        key = declared.keys[name] or None
        yield select, PartialTable(key=key, links=dict(declared.links[name]), collation=collations[name])


def _with_ignored_columns(frame: pl.DataFrame, relation: Relation, fetched: Collection[str]) -> pl.DataFrame:
    """An ignored column stays as a name with no values, so that the schema can still speak of it."""
    columns = frame.get_columns()
    for position, name in enumerate(relation.columns):
        if name not in fetched:
            columns.insert(position, pl.Series(name, dtype=pl.String).clear(frame.height))
    return pl.DataFrame(columns)
