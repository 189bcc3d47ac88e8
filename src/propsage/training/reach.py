"""What training may read of the graph, and the partitions of that."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.config import Settings
from propsage.errors import Note
from propsage.features.partitions import HUB, partition
from propsage.graph import Graph, Visibility
from propsage.kernels.flood import EDGE, Past, flood, join_parts
from propsage.sampling import Examples, Scope, Subgraph, expand

_FAR = 24  # hops; as good as all that is connected to the examples
_MOST_EDGES = 2_000_000  # that are listed for METIS. A larger graph gives it a sample, and the rest vote
_SAMPLE = 250_000
_SAMPLE_FANOUT = 32
_VOTES = 2


class _Flooded(NamedTuple):
    order: np.ndarray  # int32, the nodes as they are reached
    marks: np.ndarray  # uint8 [the graph's nodes]
    met: np.ndarray  # bool [relations]


@dataclass(frozen=True, eq=False)
class Reach:
    """All that is connected to the examples' table before a time. Later rows change neither it nor its order."""

    graph: Graph  # with no overlay
    visibility: Visibility
    now: int

    @cached_property
    def rows(self) -> np.ndarray:
        """int32: the nodes and edges whose columns may be read, each in the version that was then in force."""
        base = self.graph.base
        nodes = self._flooded.order
        edges = np.flatnonzero(self._flooded.marks == EDGE).astype(np.int32)
        readable = self._is_visible(nodes) & ~base.stub[nodes]
        rows = spool.concatenate([nodes[readable], edges[np.argsort(base.digest[edges, 0])]])
        return self.graph.versions_at(rows, np.full(len(rows), self.now)) if len(base.versions.slots) else rows

    @property
    def links(self) -> set[int]:
        """Those that training meets."""
        return {self.graph.layout.relations[relation].link for relation in np.flatnonzero(self._flooded.met)}

    def partitions(self, settings: Settings, seed: int, notes: list[Note]) -> np.ndarray:
        """int16 [the graph's nodes, levels]: -1 for those out of reach."""
        parts = np.full((len(self.graph), len(settings.levels)), -1, np.int16)
        if not settings.levels:
            return parts
        if len(self.graph.edges.sources) <= _MOST_EDGES:
            around = self._around(self._starts, _FAR, ())
            parts[around.nodes] = partition(around.edges, settings.levels, settings.nested, seed, notes)
            return parts
        order = self._flooded.order
        sample = order[:_SAMPLE][self._is_visible(order[:_SAMPLE])]
        edges: Ragged = self._around(sample, 1, (_SAMPLE_FANOUT,)).edges.head(len(sample))
        seeded = partition(edges.filter(edges.slots < len(sample)), settings.levels, settings.nested, seed, notes)
        parts[sample] = seeded
        if (seeded >= 0).all():
            counts = np.array(settings.levels)
            sizes = np.array([np.bincount(level, minlength=counts.max()) for level in (*seeded.T, counts[:0])])
            for _ in range(_VOTES):
                join_parts(self._past, order, np.empty((3, HUB), np.int32), parts, sizes, counts)
            if settings.nested:
                parts = parts[:, -1:] // (counts[-1] // counts).astype(np.int16)
        return spool.kept(parts)

    def _is_visible(self, nodes: np.ndarray) -> np.ndarray:
        pieces = (nodes[span] for span in spool.spans(len(nodes)))
        return np.concatenate(
            [self.visibility.rows(self.graph, piece, np.full(len(piece), self.now)) for piece in pieces]
        )

    def _around(self, nodes: np.ndarray, hops: int, fanout: tuple[int, ...]) -> Subgraph:
        # These are no examples at their own times, but a view of the whole past.
        examples = Examples(nodes, np.full(len(nodes), self.now))
        return expand(
            self.graph, examples, self.visibility, Scope(hops=hops, whole_graph=True, fanout=fanout, budget=2**31)
        )

    @cached_property
    def _starts(self) -> np.ndarray:
        rows = self.graph.base
        nodes = np.flatnonzero((rows.table == self.visibility.table) & (rows.version_of < 0)).astype(np.int32)
        nodes = nodes[self._is_visible(nodes)]
        return nodes[np.argsort(rows.digest[nodes, 0])]

    @cached_property
    def _past(self) -> Past:
        graph = self.graph
        return Past(graph.layers, graph.walk.base, self.visibility.rule, self.now, graph.layout.relation_of[0])

    @cached_property
    def _flooded(self) -> _Flooded:
        graph = self.graph
        most = int(np.diff(graph.edges.offsets).max(initial=0)) + int(graph.base.links.lengths.max(initial=0))
        marks = np.zeros(len(graph), np.uint8)
        met = np.zeros(len(graph.layout.relations), bool)
        order = spool.empty(len(graph), np.int32)
        count = flood(self._past, self._starts, np.empty((3, most), np.int32), marks, met, order)
        return _Flooded(order[:count], marks, met)
