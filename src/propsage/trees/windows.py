"""Window summaries: what the newest 1, 4, 16, 64 and 256 rows around an example were like, as of its time.

Windows counted in rows need no time scale, and bound the work at a hub. Rows with no times have no order, so they
get one window, with totals and extremes as well as means. Saved trees name summaries by their place in `summaries`,
so that order is part of the model format.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

from propsage.kernels import series
from propsage.kernels.features import SPREAD_DATE
from propsage.kernels.windows import GREATEST, LEAST, MEAN, ROWS, SHARE, TOTAL
from propsage.trees.anchors import Anchor, anchor_path, anchor_title
from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.statistics import Rows, Statistic, StatisticsPart
from propsage.trees.window_plan import choose_slots, choose_windows, slot_names

WINDOWS = 1, 4, 16, 64, 256
_ALL_WINDOWS = range(len(WINDOWS))
_MIDDLE_WINDOWS = range(1, 4)
_LAST_WINDOW = len(WINDOWS) - 1
_UNORDERED_EXTRAS = {MEAN: {"least": LEAST, "greatest": GREATEST}, SHARE: {"total of": TOTAL}}


class Block(NamedTuple):
    """Some rows of one table: an anchor's own, those that link to it, or the far ends of those."""

    anchor: int
    relation: int  # into the anchor, or -1 for its own row
    table: int
    far: bool = False


class Measure(NamedTuple):
    name: str
    series: int
    statistic: int
    of: int = 0  # the series' slot, link or output
    windows: Sequence[int] = _ALL_WINDOWS
    column: str | None = None
    kind: Literal["label", "distinct parents", "other"] = "other"


class Summary(NamedTuple):
    block: int
    measure: Measure
    window: int
    statistic: int
    name: str


@dataclass(frozen=True, kw_only=True)
class RowWindows(Family):
    kind: ClassVar[str] = "row windows"
    batch_size: ClassVar[int] = 16_384

    anchors: tuple[Anchor, ...]
    windows: tuple[tuple[int, int], ...]  # an anchor, and an upward relation into it
    slots: tuple[tuple[int, ...], ...]  # per table, the cells that are summarised

    @classmethod
    def plan(cls, training: Training) -> Self:
        context = training.context
        anchors, windows = choose_windows(training.graph, context.visibility, training.readable)
        return cls(
            anchors=anchors, windows=windows, slots=choose_slots(training.graph, context.encoding, training.readable)
        )

    def part(self, context: Context, columns: Sequence[int] | None) -> "WindowSummaries":
        return WindowSummaries(context, self, columns)

    def stored(self) -> dict[str, Any]:
        anchors = [
            {"table": one.table, "origin": one.origin, "newest": one.newest, "link": one.link} for one in self.anchors
        ]
        return {"anchors": anchors, "windows": self.windows, "slots": self.slots}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            anchors=tuple(Anchor(**anchor) for anchor in stored["anchors"]),
            windows=tuple(map(tuple, stored["windows"])),
            slots=tuple(map(tuple, stored["slots"])),
        )


class WindowSummaries(StatisticsPart[Summary]):
    """Undated summaries read no labels: trees would work a row's own out from the mean of all the others."""

    def __init__(self, context: Context, plan: RowWindows, columns: Sequence[int] | None) -> None:
        super().__init__(context, plan.anchors, columns)
        self.plan = plan
        self.encoding = context.encoding
        self.visibility = context.visibility
        self.outputs = context.outputs if context.visibility.labels and context.encoding.dated else ()

    def _every_summary(self) -> Iterator[Summary]:
        for number in range(len(self.blocks)):
            yield from self._summaries(number)

    def _source(self, summary: Summary) -> Source:
        block = self.blocks[summary.block]
        path = anchor_path(self.plan.anchors, block.anchor, self.layout)
        if block.relation >= 0:
            path += (block.relation,)
        return Source(block.table, summary.measure.column, path, is_age=summary.measure.series == series.AGE)

    @cached_property
    def blocks(self) -> list[Block]:
        layout = self.layout
        blocks = [Block(at, -1, anchor.table) for at, anchor in enumerate(self.plan.anchors)]
        for anchor, relation in self.plan.windows:
            table = int(layout.owner_of[relation])
            blocks.append(Block(anchor, relation, table))
            if layout.tables[table].edges and not self.is_ordered(table):
                blocks.append(Block(anchor, relation, layout.relations[relation].source, far=True))
        return blocks

    def is_ordered(self, table: int) -> bool:
        """Whether the table's rows have an order in time, and so get windows of several sizes."""
        return self.encoding.dated and self.layout.tables[table].dated

    def _statistic(self, summary: Summary) -> Statistic:
        block = self.blocks[summary.block]
        measure = summary.measure
        rows = WINDOWS[summary.window]
        if measure.series == series.NEW_PARENT:
            rows = min(rows, series.MOST_COMPARED)
        source = Rows(block.anchor, block.relation, most=WINDOWS[-1], far=block.far)
        return Statistic(source, summary.statistic, measure.series, measure.of, rows)

    def _summaries(self, number: int) -> Iterator[Summary]:
        block = self.blocks[number]
        title = anchor_title(self.plan.anchors, block.anchor, self.layout)

        def summary(title: str, measure: Measure, window: int = 0) -> Summary:
            return Summary(number, measure, window, measure.statistic, f"{title}: {measure.name}")

        if block.relation < 0:
            yield from (summary(title, measure) for measure in self._row_measures(block))
            return
        link = self.layout.relations[block.relation].link
        title = f"{title} > {self.layout.link_name(link)}"
        measures = [*self._cells(block.table, calendar=False), *self._labels(block.table)]
        if block.far:
            title = f"{title} > {self.layout.tables[block.table].name}"
        else:
            yield summary(title, Measure("count", series.NO_SERIES, ROWS))
            measures += [*self._waits(block.table), *self._links(block.table, link)]
        if self.is_ordered(block.table) and not block.far:
            for measure in [Measure("time since the oldest", series.AGE, GREATEST), *measures]:
                yield from (summary(f"{title}, last {WINDOWS[at]}", measure, at) for at in measure.windows)
            return
        for measure in measures:
            yield summary(title, measure, _LAST_WINDOW)
            for word, statistic in _UNORDERED_EXTRAS.get(measure.statistic, {}).items():
                yield Summary(number, measure, _LAST_WINDOW, statistic, f"{title}: {word} {measure.name}")

    def _row_measures(self, block: Block) -> Iterator[Measure]:
        is_example = block.anchor == 0
        yield Measure("has a row", series.NO_SERIES, ROWS)
        if not is_example and self.is_ordered(block.table):
            yield Measure("time since the row", series.AGE, GREATEST)
        yield from self._cells(block.table, calendar=True)
        if not is_example:
            yield from self._labels(block.table)

    def _cells(self, table: int, *, calendar: bool) -> Iterator[Measure]:
        """Other rows' hours and weekdays only echo the example's own, so windows leave the `calendar` out."""
        for encoder in self.encoding.encoders:
            if encoder.table != table or (encoder.calendar and not calendar):
                continue
            for slot, name in enumerate(slot_names(encoder), encoder.first):
                if slot not in self.plan.slots[table]:
                    continue
                spread = self.encoding.curves[0][slot, 0]
                if spread == SPREAD_DATE:
                    yield Measure(f"time since {name}", series.SINCE_DATE, MEAN, slot, column=encoder.column)
                else:
                    yield Measure(name, series.CELL, MEAN if spread else SHARE, slot, column=encoder.column)

    def _labels(self, table: int) -> Iterator[Measure]:
        if table == self.visibility.table:
            for output, name in enumerate(self.outputs):
                yield Measure(f"known {name}", series.LABEL, MEAN, output, column=self.context.label, kind="label")

    def _waits(self, table: int) -> Iterator[Measure]:
        """A label that is overdue, or that came late, says something itself."""
        if self.outputs and self.context.label_times and table == self.visibility.table:
            yield Measure("share with a label yet", series.HAS_LABEL, SHARE, column=self.context.label)
            yield Measure("wait for the label", series.LABEL_WAIT, MEAN, column=self.context.label)

    def _links(self, table: int, own: int) -> Iterator[Measure]:
        """For each other link of the rows: how many parents they have, and those rows that have the example's own."""
        for number, link in enumerate(self.layout.links):
            if link.table != table or number == own:
                continue
            distinct = Measure(f"distinct {link.name}", series.NEW_PARENT, TOTAL, number, _MIDDLE_WINDOWS, link.name)
            yield distinct._replace(kind="distinct parents")
            if table == self.visibility.table:
                yield Measure(f"with this {link.name}", series.OWN_PARENT, TOTAL, number, _MIDDLE_WINDOWS, link.name)
                if len(self.outputs) == 1:
                    name = f"known {self.outputs[0]} with this {link.name}"
                    yield Measure(name, series.OWN_PARENT_LABEL, MEAN, number, (1, 3), self.context.label)
