"""Window summaries: what the newest 1, 4, 16, 64 and 256 rows around an example were like, as of its time.

Windows counted in rows need no time scale, and bound the work at a hub.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propsage.batch import Examples
from propsage.digests import number_pairs
from propsage.graph import ALWAYS, CLOSED, NEVER, UNKNOWN, Graph, Reader
from propsage.kernels.features import SPREAD_DATE
from propsage.kernels.launch import launch
from propsage.kernels.windows import window_links, window_means
from propsage.layout import Encoding
from propsage.ragged import Ragged, offsets_of
from propsage.sampling.subgraph import Scope
from propsage.sampling.survey import Survey

WINDOWS = np.array([1, 4, 16, 64, 256])
_LINK_WINDOWS = WINDOWS[1:4]

Columns = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows of one table for each example, newest first. A row that several examples have is read once."""

    table: int
    offsets: np.ndarray  # int64 [examples + 1]
    places: np.ndarray  # int32 [entries], into `nodes`
    nodes: np.ndarray
    reader: Reader


@dataclass(frozen=True, eq=False)
class Summarizer:
    graph: Graph
    scope: Scope
    encoding: Encoding
    survey: Survey
    outputs: tuple[str, ...]  # a name for each of the label's outputs

    def summarize(self, examples: Examples) -> tuple[list[str], np.ndarray]:
        """The summaries' names, and their values as float32 [examples, summaries], NaN where there is none."""
        names, columns = zip(*self._columns(examples), strict=True)
        return list(names), np.stack(columns, 1, dtype=np.float64).clip(-1e38, 1e38).astype(np.float32)

    def _columns(self, examples: Examples) -> Columns:
        layout, nows = self.graph.layout, examples.times
        at_own_time = (self.graph.reader(examples.nodes).get("time") == nows) & (not self.scope.listed)
        nodes: list[np.ndarray] = []  # per anchor and example, its node or -1
        readable: list[np.ndarray] = []  # the same, where its row may be read too
        titles: list[str] = []
        for anchor in self.survey.anchors:
            found, title = examples.nodes, layout.tables[anchor.table].name
            shown = found
            if anchor.origin >= 0:
                start, title = readable[anchor.origin], titles[anchor.origin]
                if anchor.newest >= 0:
                    rows = self._newest(nodes[anchor.origin], anchor.newest, nows, at_own_time & False, 1)[0]
                    start, title = (
                        np.full(len(nows), -1, np.int32),
                        f"{title} > newest {layout.tables[rows.table].name}",
                    )
                    start[np.diff(rows.offsets) > 0] = rows.nodes[rows.places]
                column = "+".join(layout.links[anchor.link].columns)
                found, title = self._parents(start, anchor.link), f"{title} > {column}" if anchor.origin else column
                same_instant = at_own_time & (anchor.origin == 0 and anchor.table != self.scope.table)
                reader = self.graph.reader(found.clip(min=0))
                shown = np.where((reader.get("time") < nows + same_instant) & ~reader.get("stub"), found, -1)
            nodes, readable, titles = [*nodes, found], [*readable, shown], [*titles, title]
            rows = self._rows(anchor.table, shown >= 0, shown[shown >= 0])
            yield f"{title}: has a row", np.where(found >= 0, shown >= 0, np.nan)
            for name, values in self._describe(rows, examples, WINDOWS[:1], others=anchor.origin >= 0):
                yield f"{title}: {name}", values[:, 0]

        for at, relation in self.survey.windows:
            rows, degrees = self._newest(nodes[at], relation, nows, at_own_time & (at == 0), WINDOWS[-1])
            own_link = layout.relations[relation].link
            title = f"{titles[at]} > {layout.link_name(own_link)}"
            yield f"{title}: count", np.where(nodes[at] >= 0, degrees, np.nan)
            for name, values in self._describe(rows, examples, WINDOWS, others=True):
                yield from (
                    (f"{title}, last {size}: {name}", column) for size, column in zip(WINDOWS, values.T, strict=True)
                )
            for name, values in self._variety(rows, own_link, examples):
                yield from (
                    (f"{title}, last {size}: {name}", column)
                    for size, column in zip(_LINK_WINDOWS, values.T, strict=True)
                )

    def _rows(self, table: int, counts: np.ndarray, nodes: np.ndarray) -> _Rows:
        places, firsts = number_pairs(np.zeros(1, np.int32), nodes)
        return _Rows(table, offsets_of(counts), places, nodes[firsts], self.graph.reader(nodes[firsts]))

    def _parents(self, nodes: np.ndarray, link: int) -> np.ndarray:
        links = self.graph.reader(nodes.clip(min=0)).get("links", keep=(nodes >= 0) & self._followed[link])
        parents = np.full(len(nodes), -1, np.int32)
        parents[links.rows[links.slots == link]] = links.values[links.slots == link]
        return parents

    def _newest(
        self, nodes: np.ndarray, relation: int, nows: np.ndarray, at_own_time: np.ndarray, most: int
    ) -> tuple[_Rows, np.ndarray]:
        """The newest rows that link to each node by a relation, and how many there are in all."""
        shifts = np.where(
            np.arange(len(self.graph.layout.relations)) == relation, self.scope.shifts(self.graph.layout), CLOSED
        )
        present, degrees = np.flatnonzero(nodes >= 0), np.zeros(len(nodes), np.int64)
        runs = self.graph.runs(nodes[present], nows[present], at_own_time[present].astype(np.uint8), shifts)
        degrees[present[runs[:, 0]]] = runs[:, 2]
        owners = self.graph.newest(runs, runs[:, 2].clip(max=most))[1]
        return self._rows(int(self.graph.layout.owner_of[relation]), degrees.clip(max=most), owners), degrees

    def _describe(self, rows: _Rows, examples: Examples, windows: np.ndarray, others: bool) -> Columns:
        """[examples, windows] for the rows' common cells and, if they are `others` than the example, age and labels."""
        nows, times = examples.times, rows.reader.get("time")

        def means(values: np.ndarray, ready: np.ndarray, places: np.ndarray = rows.places) -> np.ndarray:
            out = np.empty((len(nows), len(values), len(windows)))
            launch(
                window_means, rows.offsets, rows.offsets, places, values, ready, nows, windows, out, cost=len(values)
            )
            return out.swapaxes(0, 1)

        if others and self.graph.layout.tables[rows.table].dated:
            counts = np.diff(rows.offsets)[:, None]
            ends = rows.offsets[:-1, None] + np.minimum(windows, counts) - 1
            oldest = np.append(times[rows.places], ALWAYS)[np.where(counts > 0, ends, -1)]
            yield (
                "time since the oldest" if len(windows) > 1 else "time since the row",
                np.where(np.abs(oldest) < UNKNOWN, (nows[:, None] - oldest) / self.encoding.tick, np.nan),
            )

        slots, cells = np.array(self.survey.slots[rows.table], np.int64), rows.reader.get("cells")
        if len(windows) > 1:  # recent rows' hours and weekdays only echo the example's own
            slots = slots[~np.isin(slots, self._calendar)]
        spreads = self.encoding.curves[0][slots, 0]
        values = _dense(cells, slots, np.where(spreads > 0, np.nan, 0))
        plain = spreads != SPREAD_DATE
        yield from zip(
            (self._slot_names[slot] for slot in slots[plain]),
            means(values[plain], np.full(len(times), -NEVER)),
            strict=True,
        )
        for slot, dates in zip(slots[~plain], values[~plain], strict=True):
            # A date that has not come yet takes no place in a window, and nor does a missing one.
            ready = np.where(np.isnan(dates), NEVER, np.nan_to_num(dates).astype(np.int64) - 1)
            if self.graph.layout.tables[rows.table].dated:
                gaps = means((times - dates)[None], ready)[0]
            else:
                gaps = np.where(np.abs(nows) < UNKNOWN - 1, nows, np.nan)[:, None] - means(dates[None], ready)[0]
            yield f"time since {self._slot_names[slot]}", gaps / self.encoding.tick

        if others and self.scope.labels and rows.table == self.scope.table:
            labels = _dense(rows.reader.get("labels"), np.arange(len(self.outputs)), np.zeros(len(self.outputs)))
            ready = np.append(np.maximum(rows.reader.get("known"), times + self.scope.delay), NEVER)
            own = rows.nodes[rows.places] == examples.nodes.repeat(np.diff(rows.offsets))
            found = means(np.pad(labels, [(0, 0), (0, 1)]), ready, np.where(own, np.int32(len(times)), rows.places))
            yield from zip((f"known {name}" for name in self.outputs), found, strict=True)

    def _variety(self, rows: _Rows, own_link: int, examples: Examples) -> Columns:
        """For each other link of the rows: how many parents they have, and how many have the example's own."""
        for number, link in enumerate(self.graph.layout.links):
            if link.table == rows.table and number != own_link:
                out, name = np.empty((len(examples), 2, len(_LINK_WINDOWS))), "+".join(link.columns)
                arguments = self._parents(rows.nodes, number), self._parents(examples.nodes, number), _LINK_WINDOWS, out
                launch(window_links, rows.offsets, rows.offsets, rows.places, *arguments)
                yield f"distinct {name}", out[:, 0]
                if rows.table == self.scope.table:
                    yield f"with this {name}", out[:, 1]

    @cached_property
    def _followed(self) -> np.ndarray:
        return self.scope.followed(self.graph.layout)

    @cached_property
    def _calendar(self) -> list[int]:
        made = (encoder for encoder in self.encoding.encoders if encoder.calendar)
        return [slot for encoder in made for slot in range(encoder.first, encoder.first + encoder.size)]

    @cached_property
    def _slot_names(self) -> dict[int, str]:
        names: dict[int, str] = {}
        for encoder in self.encoding.encoders:
            tokens = [f"{encoder.column} = {token}" for token in ("something rare", *encoder.vocabulary)]
            if encoder.kind == "vector":
                tokens = [f"{encoder.column}[{place}]" for place in range(encoder.size - 1)]
            elif encoder.kind in ("number", "date", "boolean"):
                tokens = [encoder.column]
            names |= dict(enumerate([f"{encoder.column} is empty", *tokens], encoder.first))
        return names


def _dense(entries: Ragged, slots: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """float64 [slots, rows], for rising slots."""
    values = np.repeat(absent.astype(np.float64)[:, None], len(entries), 1)
    places = slots.searchsorted(entries.slots)
    kept = np.append(slots, -1)[places] == entries.slots
    values[places[kept], entries.rows[kept]] = entries.values[kept]
    return values
