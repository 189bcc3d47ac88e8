"""Files and a store of live rows as one set of tables, for a new fit: stored rows replace, patch and delete by key."""

import json
import sqlite3
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays.digests import digest_keys, find, index_digests
from propsage.errors import DataError, Note
from propsage.schema import TableSchema
from propsage.sources import store
from propsage.sources.frames import stack
from propsage.tables import Tables, match_name, match_names

_KEY, _PLACE = "propsage key", "propsage place"


def with_store(tables: Tables, path: Path) -> Tables:
    frames, notes = dict(tables.frames), list(tables.notes)
    with store.reading(path) as connection:
        for name, (_, table) in store.stored_tables(connection).items():
            own = match_name(name, tables.frames) or name
            if (merged := _merge(connection, name, table, frames.get(own), notes)) is not None:
                frames[own] = merged
    if not frames:
        raise DataError(f"{path} has no rows yet. Name the data that the model was fitted on as well.")
    return replace(tables, frames=frames, notes=tuple(notes))


def _merge(
    connection: sqlite3.Connection, name: str, table: TableSchema, frame: pl.DataFrame | None, notes: list[Note]
) -> pl.DataFrame | None:
    types, patches = store.column_types(table), store.stored_patches(connection, name)
    try:
        added = [store.as_frame(rows, types) for rows in store.stored_rows(connection, name, "whole")]
    except (TypeError, ValueError):
        raise DataError(f"The stored rows of {name} hold values of several types in one column.") from None
    salts = [salt for (salt,) in connection.execute("SELECT DISTINCT salt FROM deleted WHERE name = ?", (name,))]
    if frame is None or not (added or patches or salts):
        frame = pl.concat(added) if added else frame
        return frame if frame is None else _patched(frame, patches, name, table, notes)

    frame = _typed(
        frame.rename({own: column for column, own in match_names(types, frame.columns).items()}), name, table, notes
    )
    if absent := [column for column in table.key if column not in frame]:
        raise DataError(f"{name} lacks the column {absent[0]!r}, which is the key of its stored rows.")
    for salt in salts if table.key else ():
        gone, keys = store.deleted_digests(connection, name, salt), _keys(frame, table).fill_null("")
        kept = find(index_digests(gone)[0], gone, digest_keys(keys, salt)) < 0
        if count := int(np.sum(~kept)):
            notes.append(Note("dropped", name, f"{count:,} rows were deleted through the store", count))
        frame = frame.filter(kept)
    if added:
        new = pl.concat(added)
        if table.key:
            old = frame.with_columns(_keys(frame, table))
            before = new.select(_keys(new, table)).join(old, _KEY, "left", maintain_order="left")
            frame = frame.filter(~old[_KEY].is_in(_keys(new, table).implode()).fill_null(False))
            new = _with_labels(connection, name, _alike(new, frame), before)
        frame = stack([frame, _alike(new, frame)], name, notes)
    return _patched(frame, patches, name, table, notes)


def _keys(frame: pl.DataFrame, table: TableSchema) -> pl.Series:
    return values.as_keys(frame.select(table.key).cast({pl.Datetime: pl.Int64}), table.key).alias(_KEY)


def _typed(frame: pl.DataFrame, name: str, table: TableSchema, notes: list[Note]) -> pl.DataFrame:
    """Numbers and times are read as the served model read them, since the store spells them in its own way."""
    for column, kind in store.column_types(table).items():
        arguments = f"{name}.{column}", table.formats.get(column), notes
        if column in frame and kind == "number":
            frame = frame.with_columns(values.as_numbers(frame[column], *arguments).alias(column))
        elif column in frame and kind in ("time", "steps"):
            times = values.as_times(frame[column], *arguments).alias(column)
            frame = frame.with_columns(times.cast(pl.Datetime("us")) if kind == "time" else times)
    return frame


def _alike(new: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """Stored text in the types of the files' columns, where it is nothing else."""
    for column in new:
        kind = frame.schema.get(column.name)
        if column.dtype == pl.String and kind == pl.Boolean:
            new = new.with_columns(values.as_booleans(column, "", []))
        elif column.dtype == pl.String and kind is not None and kind.is_integer():
            with suppress(pl.exceptions.InvalidOperationError):
                if column.cast(kind).cast(pl.String).equals(column):
                    new = new.with_columns(column.cast(kind))
    return new


def _with_labels(connection: sqlite3.Connection, name: str, new: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    """A row that is sent again without its label keeps the one it had."""
    (hidden,) = connection.execute("SELECT labels FROM tables WHERE name = ?", (name,)).fetchone()
    for column in json.loads(hidden):
        if column in before and column in new:
            both = stack([new[[column]], before[[column]]], name, [])[column]
            new = new.with_columns(both.head(new.height).fill_null(both.tail(new.height)))
    return new


def _patched(
    frame: pl.DataFrame,
    patches: dict[tuple[str, ...], list[store.Row]],
    name: str,
    table: TableSchema,
    notes: list[Note],
) -> pl.DataFrame:
    types = store.column_types(table)
    for columns, rows in patches.items():
        patch = store.as_frame(rows, {column: kind for column, kind in types.items() if column in columns})
        numbered = _keys(patch, table).to_frame().with_row_index(_PLACE)
        places = _keys(frame, table).to_frame().join(numbered, _KEY, "left", maintain_order="left")[_PLACE]
        if lost := patch.height - places.count():
            notes.append(Note("unmatched", name, f"{lost:,} stored changes name a row that the data lacks", lost))
        picks = (places + frame.height).fill_null(pl.int_range(frame.height, eager=True))
        both = stack([frame, _alike(patch, frame)], name, [])
        frame = frame.with_columns(both[column].gather(picks) for column in patch.columns if column not in table.key)
    return frame
