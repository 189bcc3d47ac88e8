"""A subgraph's partitions, features, edge attributes and labels, as a batch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from propsage.arrays.ragged import Ragged, Sparse
from propsage.features import Encoding
from propsage.features.partitions import starting_slots
from propsage.graph import Graph, Visibility
from propsage.kernels.features import AGE_BENDS, spread_features
from propsage.sampling.batch import Batch, Examples, Topology
from propsage.sampling.subgraph import Scope, Subgraph, expand


@dataclass(frozen=True, kw_only=True, eq=False)
class Sampler:
    graph: Graph
    visibility: Visibility
    scope: Scope
    encoding: Encoding
    levels: tuple[int, ...]  # partitions per level
    layers: int  # features are read this many hops out
    outputs: int  # of a label

    def batch(self, examples: Examples) -> Batch:
        graph = self.graph
        counts_degrees = bool((self._count_slots >= 0).any())
        leaf_degrees = counts_degrees and self.scope.hops <= self.layers
        subgraph = expand(graph, examples, self.visibility, self.scope, leaf_degrees)
        nows = subgraph.nows
        rows = graph.reader(subgraph.nodes)
        versions = graph.versions_at(subgraph.nodes, nows)
        in_force = rows if versions is subgraph.nodes else graph.reader(versions)
        types = rows.get("table")
        topology = Topology(types, subgraph.sizes, subgraph.edges, self._channels(subgraph), self.scope.whole_graph)
        partitions = rows.get("partitions")
        partitions[nows <= self.scope.partitions_after] = -1

        others = subgraph.visible.copy()
        if not self.scope.whole_graph:
            # A cycle can lead back to the example, but it arrives at the same node, whose label is hidden here.
            others[subgraph.roots] = False
        times = in_force.get("time")
        known = others & self.visibility.known_labels(times, in_force.get("label_time"), nows)

        read = topology.within(self.layers)
        cells = graph.reader(versions[:read]).get("cells", keep=subgraph.visible[:read])
        ages = np.where(others, self._age_slots[types], -1)
        degrees = subgraph.degrees.head(read) if counts_degrees else None
        features = self._spread(cells, times[:read], nows, ages, AGE_BENDS, degrees)
        return Batch(
            topology=topology,
            nodes=subgraph.nodes,
            roots=subgraph.roots,
            fitted=partitions,
            starts=self.starts(topology, partitions),
            features=Sparse(features, self.encoding.size),
            labels=Sparse(in_force.get("labels", keep=known), self.outputs + 1),
            summaries=examples.summaries,
        )

    def starts(self, topology: Topology, partitions: np.ndarray) -> Sparse:
        """Each node's rows in PropInit's table of starting vectors."""
        return starting_slots(topology.edges, topology.types, partitions, self.levels, self.graph.layout.node_types)

    def columns(self, nodes: np.ndarray, nows: np.ndarray) -> Ragged:
        """The slots of the nodes' own columns, as of the given times."""
        rows = self.graph.reader(self.graph.versions_at(nodes, nows))
        return self._spread(rows.get("cells"), rows.get("time"), nows, np.full(len(nodes), -1, np.int32), 0)

    @cached_property
    def _count_slots(self) -> np.ndarray:
        return np.array(self.encoding.count_slots, np.int32)

    @cached_property
    def _age_slots(self) -> np.ndarray:
        return np.array(self.encoding.age_slots, np.int32)

    def _spread(
        self,
        cells: Ragged,
        times: np.ndarray,
        nows: np.ndarray,
        age_slots: np.ndarray,
        age_bends: int,
        degrees: Ragged | None = None,
    ) -> Ragged:
        """Stored cells, ages and degrees as the weighted slots that the network reads."""
        if degrees is None:
            degrees = Ragged.empty(len(cells), np.int64)
        room = 3 * (len(cells.slots) + len(degrees.slots) + len(cells))
        out = Ragged(np.empty(len(cells) + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32))
        spread_features(
            *(*cells.arrays, *self.encoding.curves),
            *(times, nows, age_slots, age_bends, self.encoding.tick),
            *(degrees.offsets, self._count_slots[degrees.slots], degrees.values),
            *out.arrays,
        )
        return out.head(len(out))

    def _channels(self, subgraph: Subgraph) -> Sparse | None:
        """Each edge's relation and attributes, or None if no edge has attributes."""
        layout = self.graph.layout
        relations = subgraph.edges.values
        firsts = self.encoding.channel_offsets(layout)
        if firsts[-1] == len(layout.relations):
            return None
        edges = np.flatnonzero(np.diff(firsts)[relations])
        nows = subgraph.nows[subgraph.edges.rows[edges]]
        rows = self.graph.reader(self.graph.versions_at(subgraph.owners[edges], nows))
        tables = rows.get("table")
        spread = self._spread(rows.get("cells"), rows.get("time"), nows, self._age_slots[tables], 0)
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
