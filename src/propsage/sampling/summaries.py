"""Window summaries: what the newest 1, 4, 16, 64 and 256 rows around an example were like, as of its time.

Windows counted in rows need no time scale, and bound the work at a hub. Rows with no times have no order, so they
get one window, with totals and extremes as well as means.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from propsage.arrays.ragged import offsets_of
from propsage.batch import Examples
from propsage.graph import Graph
from propsage.kernels import windows as kernel
from propsage.kernels.features import SPREAD_DATE
from propsage.kernels.windows import GREATEST, LEAST, MEAN, SHARE, TOTAL, WINDOWS
from propsage.layout import Encoding, Layout
from propsage.sampling.subgraph import Scope
from propsage.sampling.survey import Survey

_ALL, _MIDDLE, _LAST = range(len(WINDOWS)), range(1, 4), len(WINDOWS) - 1

_Summary = tuple[str, int, int, int]  # its name, measure, window and statistic
_Measure = tuple[str, int, int, Sequence[int]]  # its name, number and statistic, and the windows that it has


@dataclass(frozen=True, eq=False)
class Summarizer:
    layout: Layout
    scope: Scope
    encoding: Encoding
    survey: Survey
    outputs: tuple[str, ...]  # a name for each of the label's outputs, or none if labels are not read
    label_times: bool  # each label says when it became known
    columns: tuple[int, ...] | None = None  # the summaries to give, if not all

    def only(self, columns: Sequence[int]) -> Self:
        return replace(self, columns=tuple(columns))

    @cached_property
    def names(self) -> list[str]:
        return [summary[0] for _, summary in self._chosen]

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none."""
        plan, out = self._plan, np.empty((len(examples), len(self.names)), np.float32)
        scratch = kernel.Scratch(
            np.empty((self._measures, len(WINDOWS), 4)),
            np.empty(self._measures, np.int64),
            np.empty((2, kernel.MOST_ROWS), np.int32),
            np.empty((self._measures, kernel.MOST_COMPARED), np.int32),
            np.empty(len(plan.followed), np.int32),
            np.empty((2, len(plan.anchors)), np.int32),
        )
        rows, emptied = (graph.base.arrays, graph.overlay.arrays), np.array([graph.emptied.start, graph.emptied.stop])
        kernel.summarize_examples(plan, graph.walk, *rows, emptied, examples.nodes, examples.times, scratch, out)
        return out

    @cached_property
    def _plan(self) -> kernel.Plan:
        anchors, blocks = self.survey.anchors, [block for block, _ in self._chosen]
        summaries = np.array([(*summary[1:], column) for column, (_, summary) in enumerate(self._chosen)], np.int64)
        return kernel.Plan(
            np.array([(anchor.origin, anchor.newest, anchor.link) for anchor in anchors], np.int64),
            np.array(self._blocks, np.int64),
            offsets_of(np.bincount(blocks, minlength=len(self._blocks))),
            summaries[np.argsort(blocks, kind="stable")],
            self._link_measures,
            self._cell_measures,
            self.encoding.curves[0][:, 0].astype(np.int64),
            self.scope.shifts(self.layout),
            self.scope.followed(self.layout),
            self.scope.table,
            self.scope.listed,
            len(self.outputs),
            self.scope.delay,
            self.encoding.tick,
        )

    @cached_property
    def _blocks(self) -> list[tuple[int, int, int, bool]]:
        layout, blocks = self.layout, [(at, -1, anchor.table, False) for at, anchor in enumerate(self.survey.anchors)]
        for at, relation in self.survey.windows:
            blocks.append((at, relation, table := int(layout.owner_of[relation]), False))
            if layout.tables[table].edges and not self._is_ordered(table):
                blocks.append((at, relation, layout.relations[relation].source, True))
        return blocks

    def _is_ordered(self, table: int) -> bool:
        return self.encoding.dated and self.layout.tables[table].dated

    def _after_links(self, table: int, link: int) -> int:
        """The first measure after those of the table's links before this one."""
        earlier = sum(other.table == table for other in self.layout.links[:link])
        return kernel.FIRST_FREE + len(self.outputs) + kernel.PER_LINK * earlier

    @cached_property
    def _link_measures(self) -> np.ndarray:
        return np.array([self._after_links(link.table, at) for at, link in enumerate(self.layout.links)], np.int64)

    @cached_property
    def _cell_measures(self) -> np.ndarray:
        measures = np.full(self.encoding.size, -1, np.int64)
        for table, slots in enumerate(self.survey.slots):
            measures[list(slots)] = self._after_links(table, len(self.layout.links)) + np.arange(len(slots))
        return measures

    @cached_property
    def _measures(self) -> int:
        links = len(self.layout.links)
        return max(self._after_links(table, links) + len(slots) for table, slots in enumerate(self.survey.slots))

    @cached_property
    def _chosen(self) -> list[tuple[int, _Summary]]:
        """Each summary that is asked for, with its block."""
        every = [(at, summary) for at, block in enumerate(self._blocks) for summary in self._summaries(*block)]
        return every if self.columns is None else [every[column] for column in self.columns]

    def _summaries(self, anchor: int, relation: int, table: int, far: bool) -> Iterator[_Summary]:
        title = self._title(anchor)
        if relation < 0:
            yield f"{title}: has a row", kernel.HEAD, 0, MEAN
            if anchor and self._is_ordered(table):
                yield f"{title}: time since the row", kernel.AGE, 0, GREATEST
            for name, measure, statistic, _ in (*self._cells(table, True), *self._labels(table if anchor else -1)):
                yield f"{title}: {name}", measure, 0, statistic
            return
        link = self.layout.relations[relation].link
        title = f"{title} > {self.layout.link_name(link)}"
        measures = [*self._cells(table, False), *self._labels(table)]
        if far:
            title = f"{title} > {self.layout.tables[table].name}"
        else:
            yield f"{title}: count", kernel.HEAD, 0, MEAN
            measures += [*self._waits(table), *self._links(table, link)]
        if self._is_ordered(table) and not far:
            for name, measure, statistic, windows in [("time since the oldest", kernel.AGE, GREATEST, _ALL), *measures]:
                yield from ((f"{title}, last {WINDOWS[at]}: {name}", measure, at, statistic) for at in windows)
            return
        for name, measure, statistic, _ in measures:
            more = {MEAN: {"least": LEAST, "greatest": GREATEST}, SHARE: {"total of": TOTAL}}.get(statistic, {})
            yield f"{title}: {name}", measure, _LAST, statistic
            yield from ((f"{title}: {word} {name}", measure, _LAST, other) for word, other in more.items())

    def _title(self, at: int) -> str:
        anchor = self.survey.anchors[at]
        if anchor.origin < 0:
            return self.layout.tables[anchor.table].name
        link = self.layout.links[anchor.link]
        newest = [f"newest {self.layout.tables[link.table].name}"] * (anchor.newest >= 0)
        return " > ".join([*[self._title(anchor.origin)] * (anchor.origin > 0), *newest, "+".join(link.columns)])

    def _cells(self, table: int, calendar: bool) -> Iterator[_Measure]:
        """Other rows' hours and weekdays only echo the example's own, so windows leave the `calendar` out."""
        for encoder in self.encoding.encoders:
            tokens = [f"{encoder.column} = {token}" for token in ("something rare", *encoder.vocabulary)]
            if encoder.kind == "vector":
                tokens = [f"{encoder.column}[{place}]" for place in range(encoder.size - 1)]
            elif encoder.kind in ("number", "date", "boolean"):
                tokens = [encoder.column]
            for slot, name in enumerate([f"{encoder.column} is empty", *tokens], encoder.first):
                if encoder.table == table and self._cell_measures[slot] >= 0 and (calendar or not encoder.calendar):
                    spread = self.encoding.curves[0][slot, 0]
                    name = f"time since {name}" if spread == SPREAD_DATE else name
                    yield name, int(self._cell_measures[slot]), MEAN if spread else SHARE, _ALL

    def _labels(self, table: int) -> Iterator[_Measure]:
        for measure, name in enumerate(self.outputs * (table == self.scope.table), kernel.FIRST_FREE):
            yield f"known {name}", measure, MEAN, _ALL

    def _waits(self, table: int) -> Iterator[_Measure]:
        """A label that is overdue, or that came late, says something itself."""
        if self.outputs and self.label_times and table == self.scope.table:
            yield "share with a label yet", kernel.IS_KNOWN, SHARE, _ALL
            yield "wait for the label", kernel.WAIT, MEAN, _ALL

    def _links(self, table: int, own: int) -> Iterator[_Measure]:
        """For each other link of the rows: how many parents they have, and those rows that have the example's own."""
        for number, link in enumerate(self.layout.links):
            if link.table == table and number != own:
                name, first = "+".join(link.columns), int(self._link_measures[number])
                yield f"distinct {name}", first + kernel.DISTINCT, TOTAL, _MIDDLE
                if table == self.scope.table:
                    yield f"with this {name}", first + kernel.SAME, TOTAL, _MIDDLE
                    if len(self.outputs) == 1:
                        yield f"known {self.outputs[0]} with this {name}", first + kernel.SAME_LABEL, MEAN, (1, 3)
