"""Works out statistics of windows, whether those are counted in rows or in time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from propsage.features import kernel_values
from propsage.graph import Graph
from propsage.kernels import series, windows
from propsage.kernels.recent import Recent
from propsage.sampling import Examples
from propsage.trees.anchors import Anchor, anchor_steps
from propsage.trees.families import Context, Source

_OF_CELLS = series.CELL, series.SINCE_DATE
_OF_LINKS = series.NEW_PARENT, series.OWN_PARENT, series.OWN_PARENT_LABEL
_OF_LABELS = series.HAS_LABEL, series.FRESH_LABEL, series.LABEL, series.LABEL_WAIT, series.OWN_PARENT_LABEL
_SPARE_ROOM = 1000  # rows by which the columns slide before they are read afresh


class Rows(NamedTuple):
    """A block: an anchor's own row, those that link to it by a relation, or the far ends of those."""

    anchor: int
    relation: int  # or -1
    most: int  # that are read
    far: bool = False
    spans: tuple[int, ...] = ()  # rising, in the unit of times
    lag: int = 0  # how long before the example they end


class Statistic(NamedTuple):
    """One statistic of one series, in a window of a block's newest rows."""

    block: Rows
    statistic: int
    series: int = series.NO_SERIES
    of: int = 0  # the series' slot, link or output
    rows: int = 0  # the most that the window holds
    span: int = -1  # if the window is one of the block's spans, its place among them
    within: int = 0  # for FRESH_LABEL


@dataclass(frozen=True, eq=False)
class Statistics:
    """Some statistics, planned so that only the rows, cells and links that they need are read."""

    context: Context
    anchors: Sequence[Anchor]
    wanted: Sequence[Statistic]

    def compute(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, statistics], NaN where there is none."""
        rule = self.context.visibility.rule
        count = len(examples)
        located = windows.Located(
            examples=examples.nodes,
            nows=examples.times,
            direct_limits=np.empty(count, np.int64),
            anchors=np.empty((count, len(self.anchors)), np.int32),
            readable=np.empty((count, len(self.anchors)), bool),
            own_parents=np.empty((count, len(self.context.layout.links)), np.int32),
        )
        windows.locate_examples(self._steps, rule, graph.layers, graph.walk, np.empty(2, np.int32), located)
        by_time = examples.times.argsort(kind="stable")
        orders = by_time[np.ascontiguousarray(located.anchors[by_time].T).argsort(kind="stable")]
        values = kernel_values(graph.base), kernel_values(graph.overlay)
        out = np.full((count, len(self.wanted)), np.nan, np.float32)
        windows.summarize_examples(
            self._plan, rule, graph.layers, graph.walk, *values, located, orders, self._scratch(), out
        )
        return out

    @cached_property
    def _steps(self) -> np.ndarray:
        return anchor_steps(self.anchors)

    @cached_property
    def _plan(self) -> windows.Plan:
        context = self.context
        by_block: dict[Rows, list[tuple[Statistic, int]]] = {}
        for column, one in enumerate(self.wanted):
            by_block.setdefault(one.block, []).append((one, column))
        spans = np.zeros((len(by_block), max((len(block.spans) for block in by_block), default=0)), np.int64)
        cell_columns = np.full((len(by_block), context.encoding.size), -1, np.int64)
        link_columns = np.full((len(by_block), len(context.layout.links)), -1, np.int64)
        blocks = []
        summaries: list[tuple[int, ...]] = []
        for number, (block, placed) in enumerate(by_block.items()):
            reading = [one for one, _ in placed if one.series != series.NO_SERIES]
            outputs = len(context.outputs) if any(one.series in _OF_LABELS for one in reading) else 0
            slots = sorted({one.of for one in reading if one.series in _OF_CELLS})
            links = sorted({one.of for one in reading if one.series in _OF_LINKS})
            links = [link for link in links if not context.layout.links[link].many]
            spans[number, : len(block.spans)] = block.spans
            cell_columns[number, slots] = outputs + np.arange(len(slots))
            link_columns[number, links] = np.arange(len(links))
            # A series in which some rows take no place may have to look further back than its window is long.
            rows = max((block.most if one.series >= series.SINCE_DATE else one.rows for one in reading), default=0)
            span = max((one.span for one in reading), default=-1)
            source = block.anchor, block.relation, block.far, block.lag, len(block.spans), rows, span
            columns = outputs, outputs + len(slots), len(links)
            blocks.append((*source, *columns, len(summaries), len(summaries) + len(placed)))
            summaries += [
                (one.series, one.of, one.within, one.rows, one.span, one.statistic, column)
                for one, column in sorted(placed, key=lambda pair: _largest_window_first(pair[0]))
            ]
        return windows.Plan(
            blocks=np.array(blocks, windows.BLOCK),
            summaries=np.array(summaries, windows.SUMMARY),
            spans=spans,
            cell_columns=cell_columns,
            link_columns=link_columns,
            tick=context.encoding.tick,
        )

    @cached_property
    def _sizes(self) -> tuple[int, ...]:
        """The most rows, columns of values and columns of parents that a block reads."""
        return tuple(int(self._plan.blocks[field].max(initial=1)) for field in ("rows", "values", "parents"))

    def _scratch(self) -> windows.Scratch:
        rows, values, parents = self._sizes
        room = rows + _SPARE_ROOM
        recent = Recent(
            nodes=np.empty(room, np.int32),
            versions=np.empty(room, np.int32),
            times=np.empty(room, np.int64),
            label_times=np.empty(room, np.int64),
            values=np.empty((values, room)),
            parents=np.empty((parents, room), np.int32),
        )
        return windows.Scratch(
            recent=recent,
            counts=np.empty(self._plan.spans.shape[1], np.int64),
            edges=np.empty((2, rows), np.int32),
            series=np.empty(rows),
            met=np.empty(series.MOST_COMPARED, np.int32),
        )


class _Named(Protocol):
    @property
    def name(self) -> str: ...


SummaryT = TypeVar("SummaryT", bound=_Named)


class StatisticsPart(ABC, Generic[SummaryT]):
    """A family's `Part`, each of whose summaries is one statistic of a window."""

    def __init__(self, context: Context, anchors: Sequence[Anchor], columns: Sequence[int] | None) -> None:
        self.context = context
        self.anchors = anchors
        self.columns = columns
        self.layout = context.layout

    @cached_property
    def summaries(self) -> list[SummaryT]:
        """Those that are asked for."""
        every = list(self._every_summary())
        return every if self.columns is None else [every[column] for column in self.columns]

    @cached_property
    def names(self) -> list[str]:
        return [summary.name for summary in self.summaries]

    @cached_property
    def sources(self) -> list[Source]:
        return list(map(self._source, self.summaries))

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none."""
        return self._statistics.compute(graph, examples)

    @cached_property
    def _statistics(self) -> Statistics:
        return Statistics(self.context, self.anchors, list(map(self._statistic, self.summaries)))

    @abstractmethod
    def _every_summary(self) -> Iterator[SummaryT]:
        """All of the family's, in the order by which saved trees name them."""

    @abstractmethod
    def _source(self, summary: SummaryT) -> Source: ...

    @abstractmethod
    def _statistic(self, summary: SummaryT) -> Statistic: ...


def _largest_window_first(one: Statistic) -> tuple[int, ...]:
    return one.series, one.of, one.within, -one.rows, -one.span
