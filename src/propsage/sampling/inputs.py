"""A subgraph's partitions, features, edge attributes and labels, as a batch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from propsage.batch import Batch, Examples, Topology
from propsage.graph import Graph
from propsage.kernels.features import AGE_BENDS, spread_features
from propsage.kernels.neighbors import vote
from propsage.layout import Encoding
from propsage.ragged import Ragged, Sparse, offsets_of
from propsage.sampling.subgraph import Scope, Subgraph, expand


@dataclass(frozen=True, eq=False)
class Sampler:
    graph: Graph
    scope: Scope
    encoding: Encoding
    levels: tuple[int, ...]  # partitions per level
    layers: int  # features and labels are read this many hops out
    outputs: int

    def batch(self, examples: Examples) -> Batch:
        counted = bool((self._count_slots >= 0).any())
        subgraph = expand(self.graph, examples, self.scope, leaf_degrees=counted and self.scope.hops <= self.layers)
        everyone = self.graph.reader(subgraph.nodes)
        channels = self._channels(subgraph)
        topology = Topology(everyone.get("table"), subgraph.sizes, subgraph.edges, channels, self.scope.whole)
        fitted = everyone.get("parts")
        fitted[subgraph.nows <= self.scope.parts_after] = -1

        read = topology.within(self.layers)
        reader, visible, nows = self.graph.reader(subgraph.nodes[:read]), subgraph.visible[:read], subgraph.nows[:read]
        times = reader.get("time")
        others = visible.copy()
        if not self.scope.whole:
            # A cycle can lead back to the example, but it arrives at the same node, whose label is hidden here.
            others[subgraph.roots] = False
        ages = np.where(others, np.array(self.encoding.age_slots, np.int32)[topology.types[:read]], -1)
        degrees = subgraph.degrees.head(read) if counted else Ragged.empty(read, np.int64)
        features = self._spread(reader.get("cells", keep=visible), times, nows, ages, AGE_BENDS, degrees)
        known = others & self.scope.labels & (reader.get("known") < nows) & (times + self.scope.delay < nows)
        return Batch(
            topology,
            subgraph.nodes,
            subgraph.roots,
            fitted,
            self.starts(topology, fitted),
            Sparse(features, self.encoding.size),
            Sparse(reader.get("labels", keep=known), self.outputs + 1),
        )

    def starts(self, topology: Topology, fitted: np.ndarray) -> Sparse:
        """Each node's type and partitions. One that METIS never saw takes its neighbours' vote, or has none."""
        parts, types = np.empty_like(fitted), self.graph.layout.node_types
        vote(
            topology.edges.offsets, topology.edges.slots, fitted, np.zeros(max(self.levels, default=0), np.int64), parts
        )
        firsts = 1 + offsets_of(np.array(self.levels, np.int64)).astype(np.int32)
        tables = np.column_stack([np.zeros(len(parts), np.int32), np.where(parts >= 0, parts + firsts[:-1], -1)])
        present = tables >= 0
        slots = (tables * np.int32(types) + topology.types[:, None])[present]
        entries = Ragged(offsets_of(present.sum(1)), slots, np.ones(len(slots), np.float32))
        return Sparse(entries, int(firsts[-1]) * types)

    @cached_property
    def _count_slots(self) -> np.ndarray:
        return np.array(self.encoding.count_slots, np.int32)

    def _spread(
        self, cells: Ragged, times: np.ndarray, nows: np.ndarray, ages: np.ndarray, bends: int, degrees: Ragged
    ) -> Ragged:
        room = 3 * (len(cells.slots) + len(degrees.slots) + len(cells))
        out = Ragged(np.empty(len(cells) + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32))
        spread_features(
            *(cells.offsets, cells.slots, cells.values, *self.encoding.curves),
            *(times, nows, ages, bends, self.encoding.tick),
            *(degrees.offsets, self._count_slots[degrees.slots], degrees.values),
            *(out.offsets, out.slots, out.values),
        )
        return out.head(len(out))

    def _channels(self, subgraph: Subgraph) -> Sparse | None:
        layout, relations = self.graph.layout, subgraph.edges.values
        firsts = self.encoding.channel_offsets(layout)
        if firsts[-1] == len(layout.relations):
            return None
        edges = np.flatnonzero(np.diff(firsts)[relations])
        reader = self.graph.reader(subgraph.owners[edges])
        tables, nows = reader.get("table"), subgraph.nows[subgraph.edges.rows[edges]]
        ages = np.array(self.encoding.age_slots, np.int32)[tables]
        spread = self._spread(
            reader.get("cells"), reader.get("time"), nows, ages, 0, Ragged.empty(len(edges), np.int64)
        )
        moves = firsts[relations[edges]] - np.array(self.encoding.spans)[tables, 0]
        entries = Ragged.from_entries(
            len(relations),
            np.concatenate([np.arange(len(relations)), edges[spread.rows]]),
            np.concatenate([relations, spread.slots + moves[spread.rows]]),
            np.concatenate([np.ones(len(relations), np.float32), spread.values]),
        )
        return Sparse(entries, int(firsts[-1]))


def hide_labels(batch: Batch, hidden: np.ndarray) -> Batch:
    """The batch without the labels of the nodes where `hidden` (bool [nodes]) is true."""
    labels = batch.labels.entries
    kept = labels.take(np.arange(len(labels)), keep=~hidden[: len(labels)])
    return replace(batch, labels=Sparse(kept, batch.labels.columns))
