"""What the examples of one question may see. The rule itself is in `kernels.visibility`; this applies it to arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from propsage.arrays.ragged import Ragged
from propsage.graph.layered import Graph, Runs
from propsage.graph.layout import Layout
from propsage.kernels import visibility as rule
from propsage.kernels.hops import shown_links
from propsage.kernels.rows import Entries
from propsage.schema.records import Period

_PERIODS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_USUAL_LINKS = 8  # of a row. If there are more, they are listed again with enough room
_KEEP_ALL = np.empty(0, bool)
_DAY = 86_400_000_000


def is_moment(times: np.ndarray | int) -> np.ndarray:
    """Which of some times are instants or steps, and not markers such as `UNPLACED`."""
    return np.abs(times) < -rule.UNPLACED


@dataclass(frozen=True, kw_only=True)
class Visibility:
    """It is fixed in `fit` and saved, and holds for every score. With the defaults, a time's whole past is seen.

    Methods take an array of `nows` beside their nodes: the time of the example that is looking at each.
    """

    layout: Layout
    table: int = -1  # whose rows are the examples
    events: bool = True  # if not, that table only lists examples, and a row says nothing until its label is known
    labels: bool = False  # other examples' labels are inputs
    label_delay: int = 0  # how long after its row's time a label becomes known
    ignored: tuple[int, ...] = ()  # relations that are never seen

    @cached_property
    def rule(self) -> rule.Rule:
        layout = self.layout
        links = [layout.links[relation.link] for relation in layout.relations]
        from_examples = layout.owner_of == self.table
        listing = from_examples & (not self.events)
        is_open = ~np.isin(np.arange(len(links)), self.ignored)
        upward = layout.relation_of[1]
        return rule.Rule(
            open=is_open & (~listing | self.labels),
            waits=np.where(listing, self.label_delay, 0).astype(np.int64),
            with_parent=np.array([link.with_parent for link in links], bool) & ~from_examples,
            late_children=np.array([link.late for link in links], bool),
            followed=(is_open | listing)[upward],  # a listed example always sees what it is about
            late=np.array([link.late for link in layout.links], bool),
            table=self.table,
            own_instant=self.events,
            label_delay=self.label_delay,
        )

    @cached_property
    def without_categories(self) -> "Visibility":
        """The same, for readers that take a category as a column and not as an entity."""
        return replace(self, ignored=(*self.ignored, *self.layout.category_relations))

    def direct_limits(self, graph: Graph, examples: np.ndarray, nows: np.ndarray) -> np.ndarray:
        """int64 [examples]: what to pass as `direct` for the rows that link directly to or from each example."""
        limits = np.empty(len(examples), np.int64)
        rule.find_direct_limits(self.rule, graph.layers, examples, nows, limits)
        return limits

    def rows(self, graph: Graph, nodes: np.ndarray, nows: np.ndarray, direct: np.ndarray | None = None) -> np.ndarray:
        """bool [nodes]: whether each row may be read. One that may not is a bare key."""
        visible = np.empty(len(nodes), bool)
        rule.find_visible(self.rule, graph.layers, nodes, nows, nows if direct is None else direct, visible)
        return visible

    def children(self, graph: Graph, nodes: np.ndarray, nows: np.ndarray, direct: np.ndarray | None = None) -> Runs:
        """The visible edges that point up at each node, by relation."""
        return graph.runs(self.rule, nodes, nows, nows if direct is None else direct)

    def parents(self, graph: Graph, nodes: np.ndarray, nows: np.ndarray, keep: np.ndarray | None = None) -> Ragged:
        """The links that each row shows, as link -> parent. A row has none where `keep` is false."""
        count = _USUAL_LINKS * len(nodes)
        offsets = np.empty(len(nodes) + 1, np.int64)
        arguments = self.rule, graph.layers, np.ascontiguousarray(nodes, np.int32), np.ascontiguousarray(nows)
        while True:
            links = Entries(offsets, np.empty(count, np.int32), np.empty(count, np.int32))
            count = shown_links(*arguments, _KEEP_ALL if keep is None else keep, links)
            if count <= len(links.slots):
                return Ragged(offsets, links.slots[:count], links.values[:count])

    def known_labels(self, times: np.ndarray, label_times: np.ndarray, nows: np.ndarray) -> np.ndarray:
        """bool [rows]: whether the label of each visible row, other than the example's own, may be read."""
        known = np.zeros(len(times), bool)
        if self.labels:
            rule.find_known_labels(self.rule, times, label_times, nows, known)
        return known


def known_dates(dates: np.ndarray, nows: np.ndarray) -> np.ndarray:
    """bool [dates]: whether each value of a date column may be read. NaN stands for a missing one."""
    known = np.empty(len(dates), bool)
    rule.find_known_dates(dates.astype(np.float64), nows, known)
    return known


def visible_times(times: np.ndarray, arrivals: np.ndarray, period: Period | None) -> np.ndarray:
    """When rows become visible: the later of their arrival and the last tick of the period that they cover."""
    if period is None:
        return np.maximum(times, arrivals)
    real = np.abs(times) < rule.TIMELESS
    ends = times.copy()
    ends[real] = pl.Series(times[real]).cast(pl.Datetime("us")).dt.offset_by(_PERIODS[period]).cast(pl.Int64) - 1
    return np.maximum(ends, arrivals)


def latest_reading(instants: np.ndarray) -> np.ndarray:
    """A date with no time of day may stand for any moment of it, so what it dates is known when the day ends."""
    is_midnight = (instants % _DAY == 0) & (np.abs(instants) < rule.TIMELESS)
    return np.where(is_midnight, instants + (_DAY - 1), instants)


def may_have_been_read(times: np.ndarray, newest_examples: np.ndarray) -> np.ndarray:
    """Whether an example could have read each row, given the newest one scored so far, or ALWAYS for none.

    A write keeps the old values of such a row as a version. Any other row it simply replaces.
    """
    return (newest_examples > rule.ALWAYS) & (times <= newest_examples)
