"""Paths of links that lead away from an example, and the nodes at their ends as of its time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propsage.arrays.ragged import offsets_of
from propsage.graph import Graph, Layout, Visibility
from propsage.sampling import Examples

Step = tuple[int, ...]  # relations, each taken from its target to its source. A table of edges may be taken both ways
Path = tuple[Step, ...]

_MOST_STEPS = 3
_MOST_TRIED = 64  # paths that a plan looks at


@dataclass(frozen=True, eq=False)
class Ends:
    """Where a path leads from some starts, start after start, in an order that does not depend on nodes' numbers."""

    count: int  # of starts
    starts: np.ndarray  # int64 [ends], rising: a place among the starts
    nodes: np.ndarray  # int32 [ends]

    def filter(self, keep: np.ndarray) -> "Ends":
        return Ends(self.count, self.starts[keep], self.nodes[keep])

    @cached_property
    def sizes(self) -> np.ndarray:
        """int64 [starts]: how many ends each has."""
        return np.bincount(self.starts, minlength=self.count)

    def pool(self, operation: np.ufunc, values: np.ndarray, empty: float = np.nan) -> np.ndarray:
        """float64 [starts, columns]: each start's values, given as [ends, columns], reduced to one row."""
        pooled = np.full((self.count, values.shape[1]), empty, np.float64)
        has_ends = self.sizes > 0
        pooled[has_ends] = operation.reduceat(values, offsets_of(self.sizes)[:-1][has_ends])
        return pooled


def end_table(visibility: Visibility, path: Path) -> int:
    return visibility.layout.relations[path[-1][0]].source if path else visibility.table


def fans_out(layout: Layout, step: Step) -> bool:
    """Whether the step can lead to several nodes."""
    relation = layout.relations[step[0]]
    return relation.upward or layout.links[relation.link].many


def relations_of(path: Path) -> tuple[int, ...]:
    """One relation for each step."""
    return tuple(step[0] for step in path)


def path_name(layout: Layout, path: Path) -> str:
    return " > ".join(_step_name(layout, step) for step in path)


def _step_name(layout: Layout, step: Step) -> str:
    relation = layout.relations[step[0]]
    link = layout.links[relation.link]
    if not relation.upward:
        return link.name
    if not layout.tables[link.table].edges:
        return layout.link_name(relation.link)
    edges = layout.tables[link.table].name if len(step) > 1 else layout.link_name(relation.link)
    return f"{edges} > {layout.tables[relation.source].name}"


def restored_path(stored: Sequence[Sequence[int]]) -> Path:
    return tuple(map(tuple, stored))


def steps_from(visibility: Visibility, table: int) -> list[Step]:
    """The steps that the visibility rule leaves open from a table's rows."""
    layout = visibility.layout
    steps: dict[tuple[str, int], Step] = {}
    for number, relation in enumerate(layout.relations):
        is_open = visibility.rule.open[number] if relation.upward else visibility.rule.followed[relation.link]
        if relation.target == table and is_open:
            owner = int(layout.owner_of[number])
            key = ("edges", owner) if layout.is_edge[owner] else ("relation", number)
            steps[key] = (*steps.get(key, ()), number)
    return list(steps.values())


def candidate_paths(visibility: Visibility, is_allowed: Callable[[Path], bool]) -> Iterator[Path]:
    """The allowed paths, shortest first. None turns straight back, or goes on from another row of the examples."""
    layout = visibility.layout
    paths: list[Path] = [()]
    for path in paths:  # it grows as it is read
        table = end_table(visibility, path)
        if len(path) == _MOST_STEPS or (path and table == visibility.table):
            continue
        for step in steps_from(visibility, table):
            longer = (*path, step)
            turns_back = bool(path) and _links_crossed(layout, step) == _links_crossed(layout, path[-1])
            if not turns_back and is_allowed(longer) and len(paths) <= _MOST_TRIED:
                paths.append(longer)
                yield longer


def _links_crossed(layout: Layout, step: Step) -> set[int]:
    owner = layout.owner_of[step[0]]
    if layout.is_edge[owner]:
        return {number for number, link in enumerate(layout.links) if link.table == owner}
    return {layout.relations[step[0]].link}


def follow(graph: Graph, visibility: Visibility, path: Path, examples: Examples, most: int) -> Ends:
    """The distinct nodes, other than itself, that each example reaches: about `most` at most, by the newest links."""
    branchings = sum(fans_out(graph.layout, step) for step in path)
    fanout = round(most ** (1 / max(branchings, 1)))
    ends = Ends(len(examples), np.arange(len(examples)), examples.nodes)
    direct = visibility.direct_limits(graph, examples.nodes, examples.times)
    for depth, step in enumerate(path):
        if depth and not graph.layout.relations[step[0]].upward:
            nows = examples.times[ends.starts]
            ends = ends.filter(visibility.rows(graph, ends.nodes, nows, direct[ends.starts] if depth == 1 else None))
        nows = examples.times[ends.starts]
        further = take_step(graph, visibility, step, ends.nodes, nows, fanout, None if depth else direct)
        ends = Ends(len(examples), ends.starts[further.starts], further.nodes)
    ends = ends.filter(ends.nodes != examples.nodes[ends.starts])
    if not branchings:
        return ends
    firsts = np.unique(ends.starts << 32 | ends.nodes, return_index=True)[1]
    return ends.filter(np.sort(firsts))


def take_step(
    graph: Graph,
    visibility: Visibility,
    step: Step,
    nodes: np.ndarray,
    nows: np.ndarray,
    fanout: int,
    direct: np.ndarray | None = None,
) -> Ends:
    """Up to `fanout` of each node's neighbours by each relation. To reach parents, the nodes' rows must be visible."""
    relation = graph.layout.relations[step[0]]
    if not relation.upward:
        links = visibility.parents(graph, nodes, nows)
        parents = Ends(len(nodes), links.rows.astype(np.int64), links.values).filter(links.slots == relation.link)
        if not fans_out(graph.layout, step):
            return parents
        return parents.filter(np.arange(len(parents.nodes)) - offsets_of(parents.sizes)[parents.starts] < fanout)
    runs = visibility.children(graph, nodes, nows, direct)
    runs = type(runs)(runs.table[(runs.relations[:, None] == step).any(1)])
    counts = np.minimum(runs.counts, fanout)
    return Ends(len(nodes), runs.items.repeat(counts), graph.newest(runs, counts)[0])
