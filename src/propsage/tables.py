"""Tables as they were read, before anything is known about their meaning."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from propsage.errors import DataError, Note, nearest
from propsage.schema import PartialTable, Schema, TableSchema


@dataclass(frozen=True, eq=False)
class Versions:
    """When a store received each row of a frame, and the versions that those rows superseded.

    Times are on the data's own clock, and are `graph.ALWAYS` for a row that no scored example preceded.
    """

    received: np.ndarray  # int64 [the frame's rows]
    earlier: pl.DataFrame  # with the frame's columns; a row's versions are oldest first
    earlier_rows: np.ndarray  # int64 [earlier]: the frame's row that each is a version of
    earlier_received: np.ndarray  # int64 [earlier]


@dataclass(frozen=True, eq=False)
class Tables:
    frames: dict[str, pl.DataFrame]  # text files give String columns; typed sources keep their types
    notes: tuple[Note, ...] = ()
    declared: dict[str, PartialTable] = field(default_factory=dict)  # keys and links that the source itself states
    versions: dict[str, Versions] = field(default_factory=dict)  # for the tables that a store has written to
    bookmark: str | None = None  # how much of that store was read


def squash(name: str) -> str:
    """A name without letter case, spaces or punctuation.

    >>> squash("Customer ID") == squash("customer_id")
    True
    """
    return "".join(filter(str.isalnum, name.casefold())) or name


def match_name(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that `name` stands for: itself, or else the only one that differs just in its spelling."""
    if name in names:
        return name
    for fold in (str.casefold, squash):
        wanted = fold(name)
        if len(found := [other for other in names if fold(other) == wanted]) == 1:
            return found[0]
    return None


def match_names(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """`match_name` for several at once, with none of `names` used twice and exact matches first."""
    free = dict.fromkeys(names)
    wanted = list(wanted)
    found = {name: name for name in wanted if name in free}
    for name in found:
        del free[name]
    for name in wanted:
        if name not in found and (other := match_name(name, free)) is not None:
            found[name] = other
            del free[other]
    return found


def find_column(tables: Tables, name: str) -> tuple[str, str]:
    """The table and column that TABLE.COLUMN names. Either may contain dots."""
    splits = [(name[:dot], name[dot + 1 :]) for dot, character in enumerate(name) if character == "."]
    known = [(table, column) for start, column in splits if (table := match_name(start, tables.frames)) is not None]
    for table, column in known:
        if (found := match_name(column, tables.frames[table].columns)) is not None:
            return table, found
    if known:
        table, column = known[-1]
        raise DataError(f"{table} has no column {column!r}. {nearest(column, tables.frames[table].columns)}")
    if splits:
        raise DataError(f"There is no table {splits[-1][0]!r}. {nearest(splits[-1][0], tables.frames)}")
    places = {f"{table}.{column}": column for table, frame in tables.frames.items() for column in frame.columns}
    same = [place for place, column in places.items() if squash(column) == squash(name)]
    hint = f"Did you mean {same[0]!r}?" if same else nearest(name, places)
    raise DataError(f"{name!r} should name a table and a column, as TABLE.COLUMN. {hint}")


def _conform_table(
    name: str, frame: pl.DataFrame, table: TableSchema, optional: Collection[tuple[str, str]], notes: list[Note]
) -> pl.DataFrame:
    known = list(dict.fromkeys([*table.used, *table.columns]))
    found = match_names(known, frame.columns)
    taken = set(found.values())
    extra = [column for column in frame.columns if column not in taken]
    if missing := [column for column in table.used if column not in found and (name, column) not in optional]:
        hint = nearest(missing[0], extra) if extra else ""
        raise DataError(
            f"{name} lacks the column{'s' if len(missing) > 1 else ''} {', '.join(map(repr, missing))}, which the "
            f"model uses. {hint if hint.startswith('Did') else 'Add what is missing; its values may be empty.'}"
        )
    if extra:
        notes.append(Note("dropped", name, f"the model does not know the columns {', '.join(extra)}", len(extra)))
    return pl.DataFrame([frame[found[column]].alias(column) for column in known if column in found])


def conform(
    tables: Tables, schema: Schema, optional: Collection[tuple[str, str]], notes: list[Note]
) -> dict[str, pl.DataFrame]:
    """Later data under the schema's names. Only `optional` and ignored columns may be absent."""
    found = match_names(schema.tables, tables.frames)
    unknown = [name for name in tables.frames if name not in found.values()]
    if unknown and not found:
        raise DataError(
            f"The model has no table {unknown[0]!r}; a table is named by its file. {nearest(unknown[0], schema.tables)}"
        )
    for name in unknown:
        notes.append(Note("dropped", name, "the model does not know this table", tables.frames[name].height))
    return {
        name: _conform_table(name, tables.frames[found[name]], table, optional, notes)
        for name, table in schema.tables.items()
        if name in found
    }
