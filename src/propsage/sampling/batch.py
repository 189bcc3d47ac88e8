"""What the network reads: a subgraph around some examples, and nothing that they may not see."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from propsage.arrays.ragged import Ragged, Sparse

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Examples:
    nodes: np.ndarray  # int32 [examples]
    times: np.ndarray  # int64 [examples]
    summaries: np.ndarray | None = None  # float32 [examples, those that the trees read], once they are made

    def __len__(self) -> int:
        return len(self.nodes)

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.nodes[rows], self.times[rows], None if self.summaries is None else self.summaries[rows])

    def in_groups(self, size: int) -> list["Examples"]:
        return [self.take(slice(start, start + size)) for start in range(0, len(self), size)]


@dataclass(frozen=True, eq=False)
class Topology:
    """Nodes are ordered by their distance from the examples, so a layer computes a prefix of them and no more."""

    types: np.ndarray  # int32 [nodes]
    sizes: tuple[int, ...]  # how many nodes lie within 0, 1, 2, ... hops
    edges: Ragged  # a row per target: slots are sources and values int32 relations, each relation's edges together
    channels: Sparse | None = None  # [edges, channels], each edge's relation and attributes, if any has attributes
    shared: bool = False  # examples share nodes, as in the whole graph
    _plans: dict[Hashable, Any] = field(default_factory=dict)

    def within(self, hops: int) -> int:
        return self.sizes[min(max(hops, 0), len(self.sizes) - 1)]

    def plan(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(self, *arguments)`, worked out once however many layers and epochs ask for it."""
        if (key := (make, *arguments)) not in self._plans:
            self._plans[key] = make(self, *arguments)
        return self._plans[key]


@dataclass(frozen=True, eq=False)
class Batch:
    topology: Topology
    nodes: np.ndarray  # int32 [nodes], their numbers in the graph
    roots: np.ndarray  # int32 [examples], their places among the nodes
    fitted: np.ndarray  # int16 [nodes, levels], partitions from METIS, or -1
    starts: Sparse  # [nodes, type and partition vectors]
    features: Sparse  # [nodes that the encoder reads, slots]
    labels: Sparse  # [nodes, outputs + 1]
    summaries: np.ndarray | None = None  # the examples'
