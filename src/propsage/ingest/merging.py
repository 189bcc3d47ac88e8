"""What a write does to a row that the graph already has: it sets the columns that it names, from when it arrives."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from propsage.arrays.ragged import Ragged
from propsage.graph import ALWAYS, NEVER, Graph, Rows
from propsage.graph.visibility import may_have_been_read, visible_times
from propsage.ingest.identity import version_digests
from propsage.ingest.numbering import add_keys
from propsage.ingest.plan import IngestPlan
from propsage.ingest.versions import is_first, places_in_runs


@dataclass(frozen=True, eq=False)
class Write:
    """How one table's parsed rows meet any that have the same keys."""

    columns: Collection[str] | None = None  # those that it names; None for all, less a label that is empty
    received: np.ndarray | None = None  # int64 [rows]: earlier examples keep the old values. None replaces them
    restart: np.ndarray | None = None  # bool [rows]: the old values are dropped, though examples may have read them


@dataclass(frozen=True, eq=False)
class _Timeline:
    """Every version of some rows, row by row and oldest first."""

    nodes: np.ndarray  # int32 [versions]
    places: np.ndarray  # int64 [versions]: which of the rows each is a version of
    since: np.ndarray  # int64 [versions]: ALWAYS for a first version
    rows: Rows

    @classmethod
    def read(cls, graph: Graph, firsts: np.ndarray) -> "_Timeline":
        later = graph.reader(firsts).get("versions")
        places = np.concatenate([np.arange(len(firsts)), later.rows])
        order = np.argsort(places, kind="stable")
        nodes = np.concatenate([firsts, later.slots])[order]
        since = np.concatenate([np.full(len(firsts), ALWAYS), later.values])[order]
        return cls(nodes, places[order], since, graph.reader(nodes).rows())


def merge(before: Graph, after: Graph, table: int, nodes: np.ndarray, write: Write, plan: IngestPlan) -> Graph:
    """Give the table's rows that were in the graph `before` what a write leaves of their old values.

    `after` has the parsed rows in their place, as `nodes`.
    """
    existed = np.flatnonzero(nodes < len(before))
    if not len(existed):
        return after
    firsts = nodes[existed]
    old = _Timeline.read(before, firsts)
    new = _Timeline.read(after, firsts)
    starts = np.full(len(firsts), ALWAYS)
    if write.received is not None and plan.dated:
        old_firsts = before.reader(firsts)
        times = old_firsts.get("time")
        if table in plan.layout.dating_order:  # an inherited time depends on whether the parent has come yet
            times = np.full(len(firsts), ALWAYS)
        is_kept = may_have_been_read(times, write.received[existed]) & ~old_firsts.get("stub")
        if write.restart is not None:
            is_kept &= ~write.restart[existed]
        starts[is_kept] = write.received[existed][is_kept]

    places, since, old_picks, new_picks = _splice(old, new, starts)
    rows = _combined(old.rows.take(old_picks), new.rows.take(new_picks.clip(min=0)), new_picks >= 0, table, write, plan)
    arrivals = np.maximum(since, rows.arrival)
    is_later = ~is_first(places)
    digests = version_digests(rows.digest[~is_later][places[is_later]], places_in_runs(places)[is_later])
    after, later_nodes = add_keys(after, table, digests)
    merged_nodes = firsts[places]
    merged_nodes[is_later] = later_nodes
    rows.digest[is_later] = digests
    rows = rows.with_columns(
        arrival=arrivals,
        visible=visible_times(rows.time, arrivals, plan.layout.tables[table].period),
        version_of=np.where(is_later, firsts[places], np.int32(-1)),
        versions=Ragged.from_entries(
            len(rows), np.flatnonzero(~is_later)[places[is_later]], later_nodes, since[is_later]
        ),
    )
    spare = np.setdiff1d(np.concatenate([old.nodes, new.nodes]), merged_nodes)
    stubs = after.stubs(np.full(len(spare), table, np.int32), after.reader(spare).get("digest"))
    return after.with_rows(np.concatenate([merged_nodes, spare]), Rows.join([rows, stubs]))


def _splice(old: _Timeline, new: _Timeline, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Lay the new versions over the old from each row's start on, with a version wherever either has one.

    Returns each one's row and time, and the old and the new version in force then; the new is -1 before the start.
    """
    places = np.concatenate([old.places, new.places])
    since = np.concatenate([old.since, np.maximum(new.since, starts[new.places])])
    order = np.lexsort((since, places))
    is_new = order >= len(old.places)
    old_picks = np.maximum.accumulate(np.where(is_new, -1, order))
    new_picks = np.maximum.accumulate(np.where(is_new, order - len(old.places), -1))
    places = places[order]
    since = since[order]
    new_picks[new.places[new_picks] != places] = -1
    last_of_instant = np.roll(is_first(places) | is_first(since), -1)
    return places[last_of_instant], since[last_of_instant], old_picks[last_of_instant], new_picks[last_of_instant]


def _combined(old: Rows, new: Rows, written: np.ndarray, table: int, write: Write, plan: IngestPlan) -> Rows:
    """The old rows, with the new ones' values in the columns that the write names, where `written` is true."""
    name = plan.layout.tables[table].name
    schema = plan.schema.tables[name]
    labels = plan.labels_of(name)

    def names(column: str | None) -> bool:
        return write.columns is None or column in write.columns

    if write.columns is None:
        sets_label = written & (new["labels"].lengths > 0)
        sets_label_time = written & (new["label_time"] != NEVER)
    else:
        sets_label = written & (labels is not None and names(labels.label))
        sets_label_time = written & (labels is not None and (labels.time is None or names(labels.time)))
    sets_link = np.array([names(link.columns[0]) for link in plan.layout.links], bool)
    sets_slot = np.zeros(plan.encoding.size if plan.encoding else 0, bool)
    for encoder in plan.encoding.encoders if plan.encoding else ():
        sets_slot[encoder.slots] = names(schema.time if encoder.calendar else encoder.column)
    column_starts = plan.encoding.column_starts if plan.encoding else np.empty(0, np.int64)
    arrivals = new.arrival if names(schema.arrival) else np.maximum(old.arrival, new.arrival)
    return old.with_columns(
        stub=np.zeros(len(old), bool),
        time=np.where(written & names(schema.time), new.time, old.time),
        arrival=np.where(written, arrivals, old.arrival),
        links=_mixed(old.links, new.links, written, sets_link, np.arange(len(sets_link))),
        cells=_mixed(old["cells"], new["cells"], written, sets_slot, column_starts),
        recorded=_mixed_recorded(old["recorded"], new["recorded"], written, write, plan),
        labels=Ragged.join([old["labels"], new["labels"]]).take(
            np.arange(len(old)) + np.where(sets_label, len(old), 0)
        ),
        label_time=np.where(sets_label_time, new["label_time"], old["label_time"]),
    )


def _mixed(old: Ragged, new: Ragged, written: np.ndarray, is_set: np.ndarray, ranks: np.ndarray) -> Ragged:
    """The new entries of the slots that are set in written rows, and the old ones otherwise, in order of `ranks`."""
    parts = (
        old.filter(~(written[old.rows] & is_set[old.slots])),
        new.filter(written[new.rows] & is_set[new.slots]),
    )
    rows = np.concatenate([part.rows for part in parts])
    slots = np.concatenate([part.slots for part in parts])
    values = np.concatenate([part.values for part in parts])
    order = np.argsort(ranks[slots], kind="stable")
    return Ragged.from_entries(len(old), rows[order], slots[order], values[order])


def _mixed_recorded(old: Ragged, new: Ragged, written: np.ndarray, write: Write, plan: IngestPlan) -> Ragged:
    """As with a label, a whole row that comes without a value that only the question reads keeps the old one."""
    count = len(plan.recorded)
    if write.columns is not None:
        is_set = np.array([recorded.column in write.columns for recorded in plan.recorded], bool)
        return _mixed(old, new, written, is_set, np.arange(count))
    is_unread = np.array([(recorded.table, recorded.column) in plan.unread for recorded in plan.recorded], bool)
    is_set = np.outer(written, ~is_unread)
    is_set[new.rows, new.slots] = written[new.rows]
    parts = old.filter(~is_set[old.rows, old.slots]), new.filter(is_set[new.rows, new.slots])
    entries = (np.concatenate([getattr(part, name) for part in parts]) for name in ("rows", "slots", "values"))
    return Ragged.from_entries(len(old), *entries)
