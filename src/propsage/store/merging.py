"""Files and a store as one set of tables for a new fit, with each stored row's versions and arrivals."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays.digests import find_among, number_distinct
from propsage.errors import DataError, Note, plural
from propsage.graph import ALWAYS
from propsage.schema import HEX, PartialTable
from propsage.sources.frames import stack
from propsage.sources.stores import Location, shown
from propsage.store.columns import Column, as_frame, columns_of
from propsage.store.log import Log, StoredTable, Tombstones, as_digests, newest_descriptions
from propsage.store.opening import reading
from propsage.store.writes import arrival_times
from propsage.tables import Tables, Versions, match_name, match_names

_PARSED_TYPES = ("number", "time", "steps")  # the store has these as values, where a file may have any spelling


@dataclass(frozen=True, eq=False)
class _Writes:
    """One table's writes as columns, in the log's order."""

    values: pl.DataFrame
    named: pl.DataFrame  # booleans with the same columns: whether the write has a value, even a null, for each
    digests: np.ndarray  # uint64 [writes, 2]
    whole: np.ndarray  # bool [writes]
    restarts: np.ndarray  # bool [writes]
    received: np.ndarray  # int64 [writes]


def merge(tables: Tables, location: Location) -> Tables:
    """The tables with the store's deletions and writes applied. Tables that only the store has are added."""
    frames = dict(tables.frames)
    declared = dict(tables.declared)
    notes = list(tables.notes)
    versions = {}
    with reading(location) as log:
        bookmark = log.head()
        described = log.tables()
        tombstones = log.tombstones()
        stored = {name: _read_writes(log, name, described, notes) for name in newest_descriptions(described)}
    for name, table in newest_descriptions(described).items():
        own_name = match_name(name, tables.frames) or name
        columns = _all_columns(name, described)
        writes = stored[name]
        if own_name not in frames:
            if writes is None or not writes.whole.any():
                continue
            frames[own_name] = writes.values.clear()
        frame = frames[own_name]
        frame = frame.rename({own: column for column, own in match_names(columns, frame.columns).items()})
        formats = _formats(frame, columns)
        frame = frame.with_columns(
            values.plain_column(frame[column], HEX) for column in formats if formats[column] == HEX
        )
        frame = _without_deleted(frame, [each for each in tombstones if each.table.name == name], notes)
        if writes is not None:
            frame, versions[own_name] = _with_writes(_parsed(frame, name, columns, notes), writes, table, notes)
        frames[own_name] = frame
        stated = declared.get(own_name, PartialTable())
        time = (table.schema.time or "", *table.schema.time_parts)
        if table.schema.time_parts and set(time) <= set(frame.columns):
            stated = replace(stated, time=time)  # a year that has been parsed no longer looks like one
        declared[own_name] = replace(stated, formats=formats | stated.formats)
    if not frames:
        raise DataError(f"{shown(location)} has no rows yet. Name the data that the model was fitted on as well.")
    return replace(
        tables, frames=frames, notes=tuple(notes), declared=declared, versions=versions, bookmark=str(bookmark)
    )


def _all_columns(name: str, described: Sequence[StoredTable]) -> dict[str, Column]:
    """Every column of a table that any served model has stored, as the last such model read it."""
    columns: dict[str, Column] = {}
    for table in described:
        if table.name == name:
            columns |= columns_of(table.schema)
    return columns


def _formats(frame: pl.DataFrame, columns: Mapping[str, Column]) -> dict[str, str]:
    """The formats for a new model to keep: it cannot guess them from parsed values, and later rows will use them."""
    formats = {}
    for name, column in columns.items():
        if column.format is not None and name in frame.columns:
            is_kept = frame[name].dtype == pl.Binary if column.format == HEX else column.type in _PARSED_TYPES
            if is_kept:
                formats[name] = column.format
    return formats


def _read_writes(log: Log, name: str, described: Sequence[StoredTable], notes: list[Note]) -> _Writes | None:
    columns = _all_columns(name, described)
    schemas = [table.schema for table in newest_descriptions(described).values()]
    frames, named, facts, identities = [], [], [], []
    for writes in log.writes(table=name):
        frames.append(as_frame([write.values for write in writes], columns, name, notes))
        named.append(pl.DataFrame({column: [column in write.values for write in writes] for column in columns}))
        flags = {"whole": [write.whole for write in writes], "restarts": [write.restarts for write in writes]}
        facts.append(pl.DataFrame(flags | {"received": arrival_times(writes, schemas)}))
        identities += [write.identity for write in writes]
    if not frames:
        return None
    identifying = newest_descriptions(described)[name].identifying
    used = [column.name for column in pl.concat(named) if column.any() or column.name in identifying]
    frame = pl.concat(frames).select(used)
    return _Writes(
        values=frame.with_columns(values.plain_column(column, columns[column.name].format) for column in frame),
        named=pl.concat(named).select(used),
        digests=as_digests(identities),
        **{column.name: column.to_numpy() for column in pl.concat(facts)},
    )


def _parsed(frame: pl.DataFrame, name: str, columns: Mapping[str, Column], notes: list[Note]) -> pl.DataFrame:
    """The files' rows, with numbers and times read as the served model read them."""
    for series in frame:
        column = columns.get(series.name)
        if column is not None and column.type in _PARSED_TYPES:
            read = values.as_numbers if column.type == "number" else values.as_times
            parsed = read(series, f"{name}.{series.name}", column.format, notes).alias(series.name)
            frame = frame.with_columns(parsed.cast(pl.Datetime("us")) if column.type == "time" else parsed)
    return frame


def _can_identify(frame: pl.DataFrame, table: StoredTable) -> bool:
    return set(table.identifying) <= set(frame.columns)


def _cannot_identify(frame: pl.DataFrame, table: StoredTable) -> DataError:
    column = next(column for column in table.identifying if column not in frame.columns)
    return DataError(f"{table.name} lacks the column {column!r}, by which the store knows its rows. Add it.")


def _without_deleted(frame: pl.DataFrame, tombstones: Sequence[Tombstones], notes: list[Note]) -> pl.DataFrame:
    deleted = np.zeros(frame.height, bool)
    applied: set[int] = set()
    for each in tombstones:
        if _can_identify(frame, each.table):
            deleted |= find_among(each.digests, each.table.identify(frame)) >= 0
            applied.update(each.positions.tolist())
    for each in tombstones:
        if not applied.issuperset(each.positions.tolist()):
            raise _cannot_identify(frame, each.table)
    if count := int(deleted.sum()):
        notes.append(
            Note(
                "dropped",
                tombstones[0].table.name,
                f"{plural(count, 'row was', 'rows were')} deleted through the store",
                count,
            )
        )
    return frame.filter(~deleted) if count else frame


def _with_writes(
    frame: pl.DataFrame, writes: _Writes, table: StoredTable, notes: list[Note]
) -> tuple[pl.DataFrame, Versions]:
    """The files' rows with their newest values, followed by the rows that only the store has."""
    if not _can_identify(frame, table):
        raise _cannot_identify(frame, table)
    file_rows = find_among(table.identify(frame), writes.digests).astype(np.int64)
    only_stored = (file_rows < 0) & writes.whole
    rows = file_rows.copy()  # each write's row in the result, or -1 for a patch of nothing
    rows[only_stored] = frame.height + number_distinct(writes.digests[only_stored])[0]
    if lost := int(np.sum(find_among(writes.digests[rows >= 0], writes.digests) < 0)):
        notes.append(
            Note(
                "unmatched",
                table.name,
                f"{plural(lost, 'stored change names', 'stored changes name')} a row that the data lacks",
                lost,
            )
        )

    # Every version of every row: first the files' rows, then one for each write.
    both = stack([frame, _in_types_of(writes.values, frame)], table.name, [])
    own_place = frame.height + np.arange(len(rows))
    unnamed_place = np.where(file_rows >= 0, file_rows, own_place)
    written = []
    for column in both:
        named = writes.named[column.name].to_numpy() if column.name in writes.named else False
        written.append(column.gather(np.where(named, own_place, unnamed_place)))
    every_version = pl.concat([both.head(frame.height), pl.DataFrame(written)])

    touched = np.unique(file_rows[file_rows >= 0])
    history = pl.DataFrame(
        {
            "row": np.append(touched, rows),
            "place": np.append(touched, own_place),
            "received": np.append(np.full(len(touched), ALWAYS), writes.received),
            "restarts": np.append(np.zeros(len(touched), bool), writes.restarts),
        }
    )
    history = _distinct_versions(history.filter(pl.col("row") >= 0), every_version)
    is_newest = history["row"].is_last_distinct()
    newest = history.filter(is_newest)
    earlier = history.filter(~is_newest)

    places = np.arange(max(frame.height, int(rows.max()) + 1))
    places[newest["row"].to_numpy()] = newest["place"].to_numpy()
    received = np.full(len(places), ALWAYS)
    received[newest["row"].to_numpy()] = newest["received"].to_numpy()
    return every_version[places], Versions(
        received=received,
        earlier=every_version[earlier["place"]],
        earlier_rows=earlier["row"].to_numpy(),
        earlier_received=earlier["received"].to_numpy(),
    )


def _distinct_versions(history: pl.DataFrame, every_version: pl.DataFrame) -> pl.DataFrame:
    """The versions by row, oldest first, less those that were withdrawn, never seen, or the same as the one before."""
    history = history.sort("row", "place")
    restarts = pl.col("restarts").cum_sum().over("row")
    history = history.with_columns(restarts=restarts).filter(pl.col("restarts") == pl.col("restarts").max().over("row"))
    history = history.filter(pl.col("received").shift(-1).over("row").ne_missing(ALWAYS))
    differs = every_version[history["place"]].select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
    return history.filter(differs.to_series() | history["row"].is_first_distinct())


def _in_types_of(stored: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """Stored text in the types of the files' columns, where that loses nothing."""
    for column in stored:
        dtype = frame.schema.get(column.name)
        if column.dtype != pl.String or dtype is None:
            continue
        if dtype == pl.Boolean and values.is_boolean(column):
            stored = stored.with_columns(values.as_booleans(column, "", []))
        elif dtype.is_integer():
            with suppress(pl.exceptions.InvalidOperationError):
                if column.cast(dtype).cast(pl.String).equals(column):
                    stored = stored.with_columns(column.cast(dtype))
    return stored
