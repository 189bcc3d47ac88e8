"""One table's keys, links, times, columns and labels as typed values, with every version of each row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays import spool
from propsage.errors import Note, plural
from propsage.graph import ALWAYS, NEVER, UNKNOWN, Layout
from propsage.graph.layout import LinkLayout
from propsage.graph.visibility import latest_reading
from propsage.ingest.columns import Columns, calendar, read_features, read_labels, read_times
from propsage.ingest.identity import checked_keys, in_pieces, key_digests, row_digests, version_digests
from propsage.ingest.plan import Frames, IngestPlan
from propsage.ingest.recording import record
from propsage.ingest.versions import VersionList, is_first, list_versions, places_in_runs
from propsage.schema import STEPS, TableSchema
from propsage.tables import Versions


class Parents(NamedTuple):
    """The values of one link."""

    rows: np.ndarray  # int32 [values], rising: the rows that fill it
    digests: np.ndarray  # uint64 [values, 2]


@dataclass(frozen=True, kw_only=True, eq=False)
class Parsed:
    """The frame's rows, in order and as they first were; then any later versions of them."""

    table: int
    digests: np.ndarray  # uint64 [rows, 2]
    times: np.ndarray  # int64 [rows]
    arrivals: np.ndarray  # int64 [rows], or ALWAYS
    links: dict[int, Parents]
    columns: Columns
    calendar: Columns  # what the row's own time says
    recorded: dict[int, pl.Series] = field(default_factory=dict)  # by slot
    absent: frozenset[str] = frozenset()  # columns that are empty only as the write does not name them
    labels: pl.Series | None = None
    label_times: np.ndarray | None = None  # int64 [rows], if the frame says when labels became known
    version_of: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # [later versions], their rows
    since: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # [later versions]: in force after this

    def __len__(self) -> int:
        return len(self.times)

    @property
    def height(self) -> int:
        """The frame's."""
        return len(self.times) - len(self.version_of)


def parse_tables(frames: Frames, plan: IngestPlan, versions: Mapping[str, Versions], notes: list[Note]) -> list[Parsed]:
    """Those of the frames that the plan has a table for, in the layout's order."""
    names = [name for name in plan.layout.numbers if name in frames and name in plan.schema.tables]
    return [parse(frames[name], name, plan, notes, versions.get(name)) for name in names]


def parse(
    frame: pl.DataFrame, name: str, plan: IngestPlan, notes: list[Note], versions: Versions | None = None
) -> Parsed:
    """Type a table's rows. Examples with no times read the newest values, so for them a row has no other versions."""
    table = plan.schema.tables[name]
    if not plan.dated:
        return _parse_writes(frame, 0, name, plan, notes)
    earlier = versions.earlier.height if versions else 0
    if versions and earlier:
        frame = pl.concat([versions.earlier, frame], how="diagonal_relaxed")
    parsed = _parse_writes(frame, earlier, name, plan, notes)
    received = parsed.arrivals
    rows = None
    if versions:
        received = np.concatenate([versions.earlier_received, versions.received])
        rows = np.concatenate([versions.earlier_rows, np.arange(len(versions.received))])
        parsed = replace(parsed, arrivals=received)
    if table.arrival and table.arrival in frame.columns:
        stated = read_times(frame[table.arrival], f"{name}.{table.arrival}", table.formats.get(table.arrival), notes)
        parsed = replace(parsed, arrivals=np.maximum(received, known_from(stated, table, ALWAYS)))
    dates = {
        column: known_from(_dates(frame, parsed, name, table, column), table, NEVER)
        for column in sorted(set(table.known.values()))
    }
    if not earlier and not dates:
        return parsed
    listed = list_versions(np.arange(len(parsed)) if rows is None else rows, received, parsed.times, dates)
    return _as_versions(parsed, listed, table, plan.layout)


def _parse_writes(frame: pl.DataFrame, earlier: int, name: str, plan: IngestPlan, notes: list[Note]) -> Parsed:
    """Type each row of a frame. The first `earlier` ones are superseded versions, which get no digests yet."""
    layout = plan.layout
    number = layout.numbers[name]
    table = plan.schema.tables[name]
    columns = read_features(frame, name, table, plan.hidden(name), notes)
    instants = times = None  # the time column, which may be part of the key, and the whole time
    if table.time:
        place = f"{name}.{table.time}"
        instants = read_times(frame[table.time], place, table.formats.get(table.time), notes)
        times = values.with_month_and_day(instants, frame, table.time_parts, place)
        if empty := times.null_count():
            notes.append(
                Note(
                    "warning",
                    place,
                    f"{plural(empty, 'row has', 'rows have')} no time, and can be seen by no dated example",
                    empty,
                )
            )
    pieces = in_pieces(frame, instants)
    links = {at: _parents(pieces, link, table, layout) for at, link in enumerate(layout.links) if link.table == number}
    if earlier:
        newest = {column: (kind, series[earlier:]) for column, (kind, series) in columns.items()}
        newest_times = None if instants is None else instants[earlier:]
        digests = row_digests(frame[earlier:], table, layout.tables[number], newest, newest_times)
    else:
        digests = row_digests(frame, table, layout.tables[number], columns, instants)
    always = spool.kept(np.full(frame.height, ALWAYS))
    parsed = Parsed(
        table=number,
        digests=digests,
        times=always if times is None else spool.kept(values.filled(times, UNKNOWN)),
        arrivals=always,
        links=links,
        columns=columns,
        recorded=record(frame, name, table, plan.recorded, notes),
        calendar={} if times is None else calendar(times, table.formats.get(times.name)),
    )
    labels = plan.labels_of(name)
    if labels and _has_values(frame, labels.label):
        parsed = replace(parsed, labels=read_labels(frame, name, table, labels.label, notes))
    if labels and labels.time and _has_values(frame, labels.time):
        known = read_times(frame[labels.time], f"{name}.{labels.time}", table.formats.get(labels.time), notes)
        parsed = replace(parsed, label_times=values.filled(known, NEVER))
    return parsed


def _has_values(frame: pl.DataFrame, column: str) -> bool:
    return column in frame.columns and frame[column].null_count() < frame.height


def _parents(pieces: list[pl.DataFrame], link: LinkLayout, table: TableSchema, layout: Layout) -> Parents:
    rows = spool.Spool()
    digests = spool.Spool()
    start = 0
    for piece in pieces:
        owners, given = values.link_values(piece, link.source, table.formats.get(link.columns[0]))
        if link.category:
            spelt = values.as_categories(given[link.columns[0]])
        else:
            spelt = checked_keys(given, link.columns, layout.tables[link.table].name)
        filled, keys = values.present(spelt)
        parents = Parents(owners[filled], key_digests(keys, layout.tables[link.parent]))
        if link.many:
            parents = _as_sets(parents)
        rows.add((parents.rows + start).astype(np.int32))
        digests.add(parents.digests)
        start += piece.height
    return Parents(rows.close(), digests.close())


def _as_sets(parents: Parents) -> Parents:
    """Each row's parents once and in the order of their digests, so that the order of a list changes nothing."""
    order = np.lexsort((*parents.digests.T, parents.rows))
    rows = parents.rows[order]
    digests = parents.digests[order]
    is_new = is_first(rows) | is_first(digests[:, 0]) | is_first(digests[:, 1])
    return Parents(rows[is_new], digests[is_new])


def _dates(frame: pl.DataFrame, parsed: Parsed, name: str, table: TableSchema, column: str) -> pl.Series:
    """A column that dates others. It need not be a feature itself; if it is absent, it dates nothing yet."""
    if column in parsed.columns and parsed.columns[column][0] == "date":
        return parsed.columns[column][1]
    if column not in frame.columns:
        return pl.repeat(None, frame.height, dtype=pl.Int64, eager=True).alias(column)
    return read_times(frame[column], f"{name}.{column}", table.formats.get(column), [])


def known_from(instants: pl.Series, table: TableSchema, otherwise: int) -> np.ndarray:
    """When what a column of times dates became known, with `otherwise` where it is empty."""
    times = values.filled(instants, otherwise)
    return times if table.formats.get(instants.name) == STEPS else latest_reading(times)


def _as_versions(writes: Parsed, listed: VersionList, table: TableSchema, layout: Layout) -> Parsed:
    """A row for each version, with the columns and links that were not filled in yet left empty."""
    sources = listed.sources

    def column(name: str, series: pl.Series) -> pl.Series:
        picks = pl.Series(sources)
        return series.gather(
            picks.set(pl.Series(~listed.filled[table.known[name]]), None) if name in table.known else picks
        )

    def parents(link: LinkLayout, given: Parents) -> Parents:
        starts = given.rows.searchsorted(sources)
        counts = given.rows.searchsorted(sources, "right") - starts
        if date := table.known.get(link.source.column_name):
            counts[~listed.filled[date]] = 0
        rows = np.arange(len(sources), dtype=np.int32).repeat(counts)
        return Parents(rows, given.digests[starts[rows] + places_in_runs(rows)])

    version_of = listed.rows[len(writes.digests) :]
    later = version_digests(writes.digests[version_of], places_in_runs(version_of) + 1)
    return Parsed(
        table=writes.table,
        digests=spool.concatenate([writes.digests, later]),
        times=writes.times[sources],
        arrivals=np.maximum(writes.arrivals[sources], listed.since),
        links={number: parents(layout.links[number], given) for number, given in writes.links.items()},
        columns={name: (kind, column(name, series)) for name, (kind, series) in writes.columns.items()},
        calendar={name: (kind, series.gather(sources)) for name, (kind, series) in writes.calendar.items()},
        recorded={slot: series.gather(sources) for slot, series in writes.recorded.items()},
        labels=None if writes.labels is None else writes.labels.gather(sources),
        label_times=None if writes.label_times is None else writes.label_times[sources],
        version_of=version_of,
        since=listed.since[len(writes.digests) :],
    )
