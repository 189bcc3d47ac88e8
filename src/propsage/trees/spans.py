"""Span summaries: counts, totals and label rates over the last hour, day or month, and the example against its usual.

They add what windows counted in rows cannot say. Each relation gets the spans that tell its rows apart.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from propsage.graph import Graph
from propsage.kernels import series, windows
from propsage.kernels.features import SPREAD_NUMBER
from propsage.sampling import Examples
from propsage.trees.anchors import Anchor, anchor_path, anchor_title
from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.statistics import Rows, Statistic, StatisticsPart
from propsage.trees.window_plan import choose_slots, choose_windows, slot_names

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_UNITS = {_DAY: "d", _HOUR: "h", _MINUTE: "min", 1: "s"}
# In seconds or in steps; those that people choose most come first.
_SECONDS = (
    *(30 * _DAY, 7 * _DAY, _DAY, _HOUR, 90 * _DAY, 365 * _DAY, 14 * _DAY, 3 * _HOUR, 3 * _DAY, 180 * _DAY),
    *(10 * _MINUTE, 60 * _DAY, 12 * _HOUR, _MINUTE, 1095 * _DAY),
)
_STEPS = (*(10**power for power in range(7)), *(3 * 10**power for power in range(7)))

_MOST_SPANS = 7
_MOST_ROWS = 1024  # that are read; a total over more is scaled up from them
_SAMPLE = 2000  # of the newest third of the examples, on which the spans are chosen
_LEAST_GROWTH = 1.3  # in rows, from one span to the next
_LEAST_FILLED = 0.1  # of the examples that have a row at all, the share that have one in a span
_USUALLY_READ = 256  # a span that mostly holds more rows is counted and not read
_MOST_NUMBERS = 6
_MOST_CATEGORIES = 6


@dataclass(frozen=True, kw_only=True)
class Block:
    """The rows that link to an anchor by one relation."""

    anchor: int
    relation: int
    spans: tuple[int, ...]  # rising, in the unit of times
    read: int = 0  # how many of the spans have their rows read
    slots: tuple[int, ...] = ()  # the cells that are summarised
    labels: bool = False  # it summarises labels alone, so its spans end where labels do


class Measure(NamedTuple):
    name: str
    statistic: int
    series: int = series.NO_SERIES
    of: int = 0  # the series' slot, link or output
    column: str | None = None


class Summary(NamedTuple):
    block: int
    span: int
    measure: Measure
    name: str


_OVER_ALL_TIME = Measure("time since the first", windows.SINCE_FIRST), Measure("rate since the first", windows.RATE)


@dataclass(frozen=True, kw_only=True)
class TimeSpans(Family):
    kind: ClassVar[str] = "time spans"
    batch_size: ClassVar[int] = 16_384

    anchors: tuple[Anchor, ...]
    blocks: tuple[Block, ...]

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        context = training.context
        layout = context.layout
        if not context.encoding.dated:
            return None
        anchors, windows = choose_windows(training.graph, context.visibility, training.readable)
        ladder = [span * context.encoding.tick for span in (_STEPS if context.encoding.tick == 1 else _SECONDS)]
        candidates = tuple(
            Block(anchor=anchor, relation=relation, spans=tuple(sorted(ladder)))
            for anchor, relation in windows
            if layout.tables[layout.owner_of[relation]].dated and not layout.is_history[relation]
        )
        if not candidates:
            return None
        newest = len(training.examples) - 1
        sample = training.examples.take(np.unique(np.linspace(newest * 2 // 3, newest, _SAMPLE).astype(np.int64)))
        counts = cls(anchors=anchors, blocks=candidates).part(context, None).counts(training.graph, sample)
        slots = _choose_cells(training)
        blocks = []
        for candidate, counted in zip(candidates, counts, strict=True):
            block = _with_spans(candidate, ladder, counted)
            table = layout.owner_of[block.relation]
            if block.spans:
                blocks.append(replace(block, slots=slots[table]))
                if block.read and table == context.visibility.table and context.visibility.labels:
                    blocks.append(replace(block, labels=True))
        return cls(anchors=anchors, blocks=tuple(blocks)) if blocks else None

    def part(self, context: Context, columns: Sequence[int] | None) -> "SpanSummaries":
        return SpanSummaries(context, self, columns)

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        blocks = [
            block | {"spans": tuple(block["spans"]), "slots": tuple(block["slots"])} for block in stored["blocks"]
        ]
        return cls(
            anchors=tuple(Anchor(**anchor) for anchor in stored["anchors"]),
            blocks=tuple(Block(**block) for block in blocks),
        )


def _with_spans(block: Block, ladder: list[int], counts: np.ndarray) -> Block:
    """The block with the spans whose counts differ enough from each other's."""
    by_span = dict(zip(block.spans, counts[~np.isnan(counts[:, 0])].T, strict=True))
    if not len(by_span[block.spans[-1]]):
        return replace(block, spans=())
    # A mean of logarithms is not led by a few hubs.
    sizes = {span: np.expm1(np.log1p(counted).mean()) for span, counted in by_span.items()}
    least_filled = max(_LEAST_FILLED * (by_span[block.spans[-1]] > 0).mean(), 1e-9)
    chosen: list[int] = []
    for span in ladder:
        pairs = [sorted((sizes[span], sizes[other])) for other in chosen]
        is_new = all(larger >= _LEAST_GROWTH * smaller for smaller, larger in pairs)
        if is_new and (by_span[span] > 0).mean() >= least_filled and len(chosen) < _MOST_SPANS:
            chosen.append(span)
    spans = tuple(sorted(chosen))
    return replace(block, spans=spans, read=sum(bool(np.median(by_span[span]) <= _USUALLY_READ) for span in spans))


def _choose_cells(training: Training) -> list[tuple[int, ...]]:
    """For each table, some numbers and then some values of categories. Other rows' hours only echo the example's."""
    encoding = training.context.encoding
    kinds = {
        slot: one.kind for one in encoding.encoders if not one.calendar for slot in range(one.first + 1, one.slots.stop)
    }
    chosen = []
    for slots in choose_slots(training.graph, encoding, training.readable):
        numbers = [slot for slot in slots if kinds.get(slot) == "number"]
        categories = [slot for slot in slots if kinds.get(slot) in ("category", "boolean")]
        chosen.append((*numbers[:_MOST_NUMBERS], *categories[:_MOST_CATEGORIES]))
    return chosen


class SpanSummaries(StatisticsPart[Summary]):
    def __init__(self, context: Context, plan: TimeSpans, columns: Sequence[int] | None) -> None:
        super().__init__(context, plan.anchors, columns)
        self.plan = plan

    def _every_summary(self) -> Iterator[Summary]:
        for number in range(len(self.plan.blocks)):
            yield from self._summaries(number)

    def _source(self, summary: Summary) -> Source:
        block = self.plan.blocks[summary.block]
        is_relative = summary.measure.statistic in (windows.RATIO, windows.DEVIATIONS)
        path = (*anchor_path(self.plan.anchors, block.anchor, self.layout), block.relation)
        return Source(self._table(block), summary.measure.column, path, is_relative=is_relative)

    def counts(self, graph: Graph, examples: Examples) -> list[np.ndarray]:
        """For each block, float32 [examples, spans]: how many rows each span holds."""
        values = self.summarize(graph, examples)
        blocks = np.array([one.block if one.measure.statistic == windows.ROWS else -1 for one in self.summaries])
        return [values[:, blocks == number] for number in range(len(self.plan.blocks))]

    def _statistic(self, summary: Summary) -> Statistic:
        block = self.plan.blocks[summary.block]
        measure = summary.measure
        lag = self.context.visibility.label_delay if block.labels else 0
        source = Rows(block.anchor, block.relation, most=_MOST_ROWS, spans=block.spans, lag=lag)
        statistic = Statistic(source, measure.statistic, measure.series, measure.of, _MOST_ROWS, summary.span)
        if block.labels:  # a label belongs to the span in which it became known, however old its row is
            return statistic._replace(span=block.read - 1, within=block.spans[summary.span])
        return statistic

    def _table(self, block: Block) -> int:
        return int(self.layout.owner_of[block.relation])

    def _summaries(self, number: int) -> Iterator[Summary]:
        block = self.plan.blocks[number]
        link = self.layout.link_name(self.layout.relations[block.relation].link)
        title = f"{anchor_title(self.plan.anchors, block.anchor, self.layout)} > {link}"
        if not block.labels:
            for measure in _OVER_ALL_TIME:
                yield Summary(number, 0, measure, f"{title}: {measure.name}")
        for span, length in enumerate(block.spans):
            spelled = _spell(length, self.context.encoding.tick)
            for measure in self._of_labels(block, span) if block.labels else self._of_rows(block, span):
                yield Summary(number, span, measure, f"{title}, last {spelled}: {measure.name}")

    def _of_labels(self, block: Block, span: int) -> Iterator[Measure]:
        if span >= block.read:
            return
        label = self.context.label
        for output, name in enumerate(self.context.outputs):
            yield Measure(f"known {name}", windows.MEAN, series.FRESH_LABEL, output, label)
        if len(self.context.outputs) == 1:
            yield Measure(f"total of known {label}", windows.TOTAL, series.FRESH_LABEL, 0, label)

    def _of_rows(self, block: Block, span: int) -> Iterator[Measure]:
        """Every span has counts and totals. Alternate ones, from the longest that is read, have the rest too."""
        yield Measure("count", windows.ROWS)
        if span < len(block.spans) - 1:
            yield Measure("share of the longest span's rows", windows.PACE)
        if span >= block.read:
            return
        is_full = (block.read - span) % 2 == 1
        is_own_table = self._table(block) == self.context.visibility.table
        if is_full:
            yield Measure("distinct times", windows.TOTAL, series.NEW_TIME)
            own = self.layout.relations[block.relation].link
            for number, link in enumerate(self.layout.links):
                if link.table != self._table(block) or number == own:
                    continue
                yield Measure(f"distinct {link.name}", windows.TOTAL, series.NEW_PARENT, number, link.name)
                if is_own_table:
                    yield Measure(f"with this {link.name}", windows.TOTAL, series.OWN_PARENT, number, link.name)
        encoding = self.context.encoding
        for slot in block.slots:
            encoder = next(one for one in encoding.encoders if one.first <= slot < one.slots.stop)
            name = slot_names(encoder)[slot - encoder.first]
            is_number = encoding.curves[0][slot, 0] == SPREAD_NUMBER
            of_cell = partial(Measure, series=series.CELL, of=slot, column=encoder.column)
            if is_number or is_full:
                yield of_cell(f"total of {name}", windows.SCALED_TOTAL)
            if is_number and is_full:
                yield of_cell(name, windows.MEAN)
                yield of_cell(f"greatest {name}", windows.GREATEST)
            if is_number and is_full and is_own_table:
                yield of_cell(f"this {name} over the mean", windows.RATIO)
                yield of_cell(f"this {name} in deviations from the mean", windows.DEVIATIONS)


def _spell(span: int, tick: int) -> str:
    if tick == 1:
        return f"{span} steps"
    seconds = span // tick
    size, unit = next(pair for pair in _UNITS.items() if seconds % pair[0] == 0)
    return f"{seconds // size}{unit}"
