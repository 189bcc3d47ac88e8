"""A subgraph's partitions, features, edge attributes and labels, as a batch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from propsage.arrays.ragged import Ragged, Sparse
from propsage.batch import Batch, Examples, Topology
from propsage.graph import Graph
from propsage.kernels.features import AGE_BENDS, spread_features
from propsage.layout import Encoding
from propsage.partitions import starting_slots
from propsage.sampling.subgraph import Scope, Subgraph, expand


@dataclass(frozen=True, eq=False)
class Sampler:
    graph: Graph
    scope: Scope
    encoding: Encoding
    levels: tuple[int, ...]  # partitions per level
    layers: int  # features are read this many hops out
    outputs: int

    def batch(self, examples: Examples) -> Batch:
        counted = bool((self._count_slots >= 0).any())
        subgraph = expand(self.graph, examples, self.scope, leaf_degrees=counted and self.scope.hops <= self.layers)
        everyone = self.graph.reader(subgraph.nodes)
        channels = self._channels(subgraph)
        topology = Topology(everyone.get("table"), subgraph.sizes, subgraph.edges, channels, self.scope.whole)
        fitted = everyone.get("parts")
        fitted[subgraph.nows <= self.scope.parts_after] = -1

        times, nows, others = everyone.get("time"), subgraph.nows, subgraph.visible.copy()
        if not self.scope.whole:
            # A cycle can lead back to the example, but it arrives at the same node, whose label is hidden here.
            others[subgraph.roots] = False
        known = others & self.scope.labels & (everyone.get("known") < nows) & (times + self.scope.delay < nows)

        read = topology.within(self.layers)
        cells = self.graph.reader(subgraph.nodes[:read]).get("cells", keep=subgraph.visible[:read])
        ages = np.where(others, np.array(self.encoding.age_slots, np.int32)[topology.types], -1)
        degrees = subgraph.degrees.head(read) if counted else Ragged.empty(read, np.int64)
        features = self._spread(cells, times[:read], nows, ages, AGE_BENDS, degrees)
        return Batch(
            topology,
            subgraph.nodes,
            subgraph.roots,
            fitted,
            self.starts(topology, fitted),
            Sparse(features, self.encoding.size),
            Sparse(everyone.get("labels", keep=known), self.outputs + 1),
        )

    def starts(self, topology: Topology, fitted: np.ndarray) -> Sparse:
        return starting_slots(topology.edges, topology.types, fitted, self.levels, self.graph.layout.node_types)

    def columns(self, nodes: np.ndarray, nows: np.ndarray) -> Ragged:
        """The slots of the nodes' own columns, as of the given times."""
        reader, no_ages = self.graph.reader(nodes), np.full(len(nodes), -1, np.int32)
        return self._spread(
            reader.get("cells"), reader.get("time"), nows, no_ages, 0, Ragged.empty(len(nodes), np.int64)
        )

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
    kept = labels.take(np.arange(len(labels)), keep=~hidden)
    return replace(batch, labels=Sparse(kept, batch.labels.columns))
