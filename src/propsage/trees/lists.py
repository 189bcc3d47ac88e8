"""Summaries of the rows that a list link names: their columns and their other children, pooled in no order.

Each listed row is summarised as an example's own row is, as of the example's time. The lists are the example's own and
its parents'. Saved trees name summaries by their place, so their order is part of the model format.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from propsage.graph import Graph
from propsage.kernels.windows import ROWS
from propsage.sampling import Examples
from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.window_plan import Anchor, choose_slots
from propsage.trees.windows import RowWindows, WindowSummaries

_MOST_LISTS = 8
_MOST_RELATIONS = 4  # into a listed row
_MOST_ITEMS = 64  # of one list, in the order of their digests
_WINDOWS = (2, 4)  # of a listed row's children: the last 16 and the last 256

Pooling = Literal["mean", "least", "greatest"]


class ListPath(NamedTuple):
    """A list that an example leads to."""

    via: int  # the example's link to the row that has the list, or -1 for its own row
    link: int
    relations: tuple[int, ...]  # those into the listed rows that get windows


class _Pooled(NamedTuple):
    """One summary."""

    path: int
    column: int | None  # among the summaries of a listed row; None for the length of the list
    pooling: Pooling
    name: str
    source: Source


@dataclass(frozen=True, kw_only=True)
class ListedRows(Family):
    kind: ClassVar[str] = "listed rows"

    paths: tuple[ListPath, ...]
    slots: tuple[tuple[int, ...], ...]  # per table, the cells that are summarised

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        visibility = training.context.visibility
        layout = visibility.layout
        followed = {at: link for at, link in enumerate(layout.links) if visibility.rule.followed[at]}
        holders = {-1: visibility.table}
        holders |= {
            at: link.parent for at, link in followed.items() if link.table == visibility.table and not link.many
        }

        def relations_into(table: int) -> tuple[int, ...]:
            upward = (int(layout.relation_of[1, at]) for at, link in enumerate(layout.links) if link.parent == table)
            return tuple(relation for relation in upward if visibility.rule.open[relation])[:_MOST_RELATIONS]

        paths = [
            ListPath(via, at, relations_into(link.parent))
            for via, table in holders.items()
            for at, link in followed.items()
            if link.many and link.table == table
        ]
        if not paths:
            return None
        slots = choose_slots(training.graph, training.context.encoding, training.readable)
        return cls(paths=tuple(paths[:_MOST_LISTS]), slots=slots)

    def part(self, context: Context, columns: Sequence[int] | None) -> "ListSummaries":
        return ListSummaries(context, self, columns)

    def stored(self) -> dict[str, Any]:
        paths = [{"via": path.via, "link": path.link, "relations": path.relations} for path in self.paths]
        return {"paths": paths, "slots": self.slots}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        paths = (ListPath(path["via"], path["link"], tuple(path["relations"])) for path in stored["paths"])
        return cls(paths=tuple(paths), slots=tuple(map(tuple, stored["slots"])))


class ListSummaries:
    def __init__(self, context: Context, plan: ListedRows, columns: Sequence[int] | None) -> None:
        self.context = context
        self.plan = plan
        every = [summary for path in range(len(plan.paths)) for summary in self._summaries(path)]
        self.summaries = every if columns is None else [every[column] for column in columns]

    @cached_property
    def names(self) -> list[str]:
        return [summary.name for summary in self.summaries]

    @cached_property
    def sources(self) -> list[Source]:
        return [summary.source for summary in self.summaries]

    def summarize(self, graph: Graph, examples: Examples) -> np.ndarray:
        """float32 [examples, summaries], NaN where there is none."""
        out = np.full((len(examples), len(self.summaries)), np.nan, np.float32)
        for path, (columns, of_rows) in self._wanted.items():
            owners, nodes = self._listed(graph, examples, self.plan.paths[path])
            lengths = np.bincount(owners, minlength=len(examples))
            is_read = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners] < _MOST_ITEMS
            owners = owners[is_read]
            pooled = _pool(of_rows.summarize(graph, Examples(nodes[is_read], examples.times[owners])), owners)
            with_items = np.flatnonzero(lengths)
            for at, summary in enumerate(self.summaries):
                if summary.path == path and summary.column is None:
                    out[:, at] = lengths
                elif summary.path == path and summary.column is not None:
                    out[with_items, at] = pooled[summary.pooling][:, columns[summary.column]]
        # An example that is asked about after its own time is among the listed rows' children, with its label.
        is_past = self.context.visibility.rows(graph, examples.nodes, examples.times)
        out[np.ix_(is_past, self._reads_labels)] = np.nan
        return out

    @cached_property
    def _reads_labels(self) -> np.ndarray:
        label = Source(self.context.visibility.table, self.context.label)
        return np.array([source == label for source in self.sources], bool)

    @cached_property
    def _wanted(self) -> dict[int, tuple[dict[int, int], WindowSummaries]]:
        """For each path in use, what makes its listed rows' summaries, and where it puts each."""
        wanted = {}
        for path in sorted({summary.path for summary in self.summaries}):
            own = {summary.column for summary in self.summaries if summary.path == path}
            columns = sorted(column for column in own if column is not None)
            wanted[path] = {column: at for at, column in enumerate(columns)}, self._of_rows(path, columns)
        return wanted

    def _of_rows(self, path: int, columns: Sequence[int] | None) -> WindowSummaries:
        _, link, relations = self.plan.paths[path]
        anchors = (Anchor(table=self.context.layout.links[link].parent),)
        windows = tuple((0, relation) for relation in relations)
        return RowWindows(anchors=anchors, windows=windows, slots=self.plan.slots).part(self.context, columns)

    def _summaries(self, path: int) -> Iterator[_Pooled]:
        via, number, _ = self.plan.paths[path]
        links = self.context.layout.links
        link = links[number]
        title = link.name if via < 0 else f"{links[via].name} > {link.name}"
        to_rows = tuple(int(self.context.layout.relation_of[0, step]) for step in (via, number) if step >= 0)
        yield _Pooled(path, None, "mean", f"{title}: length", Source(link.table, link.name, to_rows[:-1]))
        of_rows = self._of_rows(path, None)
        for column, (summary, source) in enumerate(zip(of_rows.summaries, of_rows.sources, strict=True)):
            poolings: tuple[Pooling, ...] = ()
            if of_rows.blocks[summary.block].relation < 0:
                poolings = ("mean", "least", "greatest")
            elif summary.window in _WINDOWS or summary.statistic == ROWS:
                poolings = ("mean", "greatest")
            listed = replace(source, path=to_rows + source.path)
            for pooling in poolings:
                yield _Pooled(path, column, pooling, f"{title}, {pooling} over {summary.name}", listed)

    def _listed(self, graph: Graph, examples: Examples, path: ListPath) -> tuple[np.ndarray, np.ndarray]:
        """The visible rows in the examples' lists: each one's example, rising, and its node."""
        visibility = self.context.visibility

        def follow(link: int, owners: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            links = visibility.parents(graph, nodes, examples.times[owners])
            return owners[links.rows[links.slots == link]], links.values[links.slots == link]

        owners = np.arange(len(examples))
        nodes = examples.nodes
        if path.via >= 0:
            owners, nodes = follow(path.via, owners, nodes)
            direct = visibility.direct_limits(graph, examples.nodes, examples.times)[owners]
            is_visible = visibility.rows(graph, nodes, examples.times[owners], direct)
            owners = owners[is_visible]
            nodes = nodes[is_visible]
        owners, nodes = follow(path.link, owners, nodes)
        is_visible = visibility.rows(graph, nodes, examples.times[owners])
        return owners[is_visible], nodes[is_visible]


def _pool(values: np.ndarray, owners: np.ndarray) -> dict[Pooling, np.ndarray]:
    """[distinct owners, columns] for each pooling, passing over NaN. `owners` rises, with an entry for each row."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=np.int64)
    totals = np.add.reduceat(np.nan_to_num(values).astype(np.float64), starts)
    return {
        "mean": np.where(counts > 0, totals / counts.clip(min=1), np.nan),
        "least": np.fmin.reduceat(values, starts),
        "greatest": np.fmax.reduceat(values, starts),
    }
