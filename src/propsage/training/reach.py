"""What training may read of the graph, and the partitions of that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.batch import Examples
from propsage.config import Settings
from propsage.errors import Note
from propsage.graph import CLOSED, Graph
from propsage.kernels.flood import EDGE, Past, flood, join_parts
from propsage.partitions import HUB, partition
from propsage.sampling import Scope, expand

_FAR = 24  # hops; as good as all that is connected to the examples
_MOST_EDGES = 2_000_000  # that are listed for METIS. A larger graph gives it a sample, and the rest vote
_SAMPLE, _SAMPLE_FANOUT = 250_000, 32
_VOTES = 2


@dataclass(frozen=True, eq=False)
class Reach:
    """All that is connected to the target's rows before a time. Later rows change neither it nor its order."""

    graph: Graph  # with no overlay
    table: int
    listed: bool
    now: int

    @cached_property
    def rows(self) -> np.ndarray:
        """int32: the nodes and edges whose columns may be read."""
        base, (nodes, marks, _) = self.graph.base, self._flooded
        edges = np.flatnonzero(marks == EDGE).astype(np.int32)
        readable = ((base.time < self.now) & ~base.stub)[nodes]
        return spool.concatenate([nodes[readable], edges[np.argsort(base.digest[edges, 0])]])

    @property
    def links(self) -> set[int]:
        """Those that training meets."""
        return {self.graph.layout.relations[relation].link for relation in np.flatnonzero(self._flooded[2])}

    def partitions(self, settings: Settings, seed: int, notes: list[Note]) -> np.ndarray:
        """int16 [the graph's nodes, levels]: -1 for those out of reach."""
        parts = np.full((len(self.graph), len(settings.levels)), -1, np.int16)
        if not settings.levels:
            return parts
        if len(self.graph.edges.sources) <= _MOST_EDGES:
            nodes, edges = self._edges_around(self._starts, _FAR, ())
            parts[nodes] = partition(edges, settings.levels, settings.nested, seed, notes)
            return parts
        order = self._flooded[0]
        sample = order[:_SAMPLE][self.graph.base.time[order[:_SAMPLE]] < self.now]
        edges = self._edges_around(sample, 1, (_SAMPLE_FANOUT,))[1].head(len(sample))
        inside = edges.slots < len(sample)
        edges = Ragged.from_entries(len(sample), edges.rows[inside], edges.slots[inside], edges.values[inside])
        parts[sample] = seeded = partition(edges, settings.levels, settings.nested, seed, notes)
        if (seeded >= 0).all():
            counts = np.array(settings.levels)
            sizes = np.array([np.bincount(level, minlength=counts.max()) for level in (*seeded.T, counts[:0])])
            for _ in range(_VOTES):
                join_parts(self._past, order, np.empty((3, HUB), np.int32), parts, sizes, counts)
            if settings.nested:
                parts = parts[:, -1:] // (counts[-1] // counts).astype(np.int16)
        return spool.kept(parts)

    def _scope(self, hops: int, fanout: tuple[int, ...] = ()) -> Scope:
        return Scope(table=self.table, listed=self.listed, hops=hops, whole=True, fanout=fanout, budget=2**31)

    def _edges_around(self, nodes: np.ndarray, hops: int, fanout: tuple[int, ...]) -> tuple[np.ndarray, Ragged]:
        found = expand(self.graph, Examples(nodes, np.full(len(nodes), self.now)), self._scope(hops, fanout))
        return found.nodes, found.edges

    @cached_property
    def _starts(self) -> np.ndarray:
        rows = self.graph.base
        nodes = np.flatnonzero((rows.table == self.table) & (rows.time < self.now))
        return nodes[np.argsort(rows.digest[nodes, 0])].astype(np.int32)

    @cached_property
    def _past(self) -> Past:
        graph, scope = self.graph, self._scope(0)
        limits = np.where(scope.shifts(graph.layout)[0] == CLOSED, CLOSED, self.now)
        followed, downward = scope.followed(graph.layout), graph.layout.relation_of[0]
        return Past(graph.edges.over(graph.base), graph.base.links.arrays, self.now, limits, followed, downward)

    @cached_property
    def _flooded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The nodes in the order that they are reached, each row's mark, and whether each relation is met."""
        graph = self.graph
        most = int(np.diff(graph.edges.offsets).max(initial=0)) + len(graph.layout.links)
        marks, used = np.zeros(len(graph), np.uint8), np.zeros(len(graph.layout.relations), bool)
        order = spool.empty(len(graph), np.int32)
        return order[: flood(self._past, self._starts, np.empty((3, most), np.int32), marks, used, order)], marks, used
