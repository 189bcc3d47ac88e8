"""PyG's `edge_index_dict` and `edge_attr_dict`, as the topology that the layers read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from propsage.arrays.ragged import Ragged, Sparse, group, offsets_of
from propsage.errors import DataError, nearest
from propsage.sampling.batch import Topology

EdgeType = tuple[str, str, str]
Metadata = tuple[Sequence[str], Sequence[EdgeType]]


class _Converted(NamedTuple):
    key: object  # the node counts, the edge types, and each tensor's identity and version
    tensors: list[Tensor]  # held so that no other tensor can take one's identity
    topology: Topology


@dataclass(eq=False)
class Converter:
    """Numbers nodes type after type. The last graph is kept, so that training on one converts and plans it once."""

    node_types: Sequence[str]
    edge_types: Sequence[EdgeType]
    edge_channels: Mapping[EdgeType, int] = field(default_factory=dict)
    _last: _Converted | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_last": None}

    @property
    def channels(self) -> int:
        """One for each edge type, and then one for each attribute."""
        return len(self.edge_types) + sum(self.edge_channels.values())

    def count(self, stated: Mapping[str, int], edges: Mapping[EdgeType, Tensor], least: Mapping[str, int]) -> list[int]:
        """Nodes per type: as stated, or else enough for every edge and at least `least`."""
        for name in stated.keys() - set(self.node_types):
            raise DataError(f"The module has no node type {name!r}. {nearest(name, self.node_types)}")
        counts = {name: least.get(name, 0) for name in self.node_types}
        for kind, index in edges.items():
            if kind not in self.edge_types:
                raise DataError(f"The module has no edge type {kind}. {nearest(str(kind), map(str, self.edge_types))}")
            if index.layout != torch.strided or index.dim() != 2 or len(index) != 2 or index.is_floating_point():
                raise DataError(f"The edge_index of {kind} must be whole numbers of shape [2, edges].")
            source_type, _, target_type = kind
            for name, ends in zip((source_type, target_type), index, strict=True):
                if name not in stated and len(ends):
                    counts[name] = max(counts[name], int(ends.max()) + 1)
        return list((counts | dict(stated)).values())

    def topology(
        self, counts: list[int], edges: Mapping[EdgeType, Tensor], attributes: Mapping[EdgeType, Tensor]
    ) -> Topology:
        tensors = [*edges.values(), *attributes.values()]
        if any(tensor.is_inference() for tensor in tensors):  # these keep no count of changes
            return self._convert(counts, edges, attributes)
        key = counts, [*edges, *attributes], [(id(tensor), tensor._version) for tensor in tensors]
        last = self._last
        if last is None or last.key != key:
            last = _Converted(key, tensors, self._convert(counts, edges, attributes))
            self._last = last
        return last.topology

    def _convert(
        self, counts: list[int], edges: Mapping[EdgeType, Tensor], attributes: Mapping[EdgeType, Tensor]
    ) -> Topology:
        sources, targets, relations = self._edge_list(counts, edges)
        offsets, order = group(targets, sum(counts))
        entries = self._channel_entries(relations, attributes)
        channels = None if entries is None else Sparse(entries.take(order), self.channels)
        types = np.arange(len(counts), dtype=np.int32).repeat(counts)
        return Topology(types, (sum(counts),), Ragged(offsets, sources[order], relations[order]), channels, shared=True)

    def _edge_list(self, counts: list[int], edges: Mapping[EdgeType, Tensor]) -> np.ndarray:
        """int32 [3, edges]: their sources, targets and relations, one edge type after another."""
        sizes = dict(zip(self.node_types, counts, strict=True))
        first_node = dict(zip(self.node_types, offsets_of(np.array(counts))[:-1], strict=True))
        parts = [np.empty((3, 0), np.int32)]
        for relation, kind in enumerate(self.edge_types):
            if kind not in edges:
                continue
            source_type, _, target_type = kind
            sources, targets = edges[kind].cpu().numpy()
            for name, ends in ((source_type, sources), (target_type, targets)):
                outside = ends[(ends < 0) | (ends >= sizes[name])]
                if len(outside):
                    raise DataError(f"An edge of {kind} names {name} {outside[0]}, but there are {sizes[name]}.")
            sources = sources + first_node[source_type]
            targets = targets + first_node[target_type]
            parts.append(np.stack([sources, targets, np.full(len(sources), relation)], dtype=np.int32))
        return np.concatenate(parts, 1)

    def _channel_entries(self, relations: np.ndarray, attributes: Mapping[EdgeType, Tensor]) -> Ragged | None:
        """Each edge's relation, one-hot, and then its attributes. None if no edge has attributes."""
        entries = [(np.arange(len(relations)), relations, np.ones(len(relations), np.float32))]
        first_edge = offsets_of(np.bincount(relations, minlength=len(self.edge_types)))
        first_channel = len(self.edge_types)
        for relation, kind in enumerate(self.edge_types):
            count = first_edge[relation + 1] - first_edge[relation]
            width = self.edge_channels.get(kind, 0)
            if width and count:
                if kind not in attributes or attributes[kind].numel() != count * width:
                    raise DataError(f"{kind} needs an edge_attr of shape [{count}, {width}].")
                values = attributes[kind].detach().cpu().float().numpy().reshape(count, width)
                rows, columns = values.nonzero()
                entries.append((rows + first_edge[relation], columns + first_channel, values[rows, columns]))
            first_channel += width
        if len(entries) == 1:
            return None
        edges, channels, weights = map(np.concatenate, zip(*entries, strict=True))
        return Ragged.from_entries(len(relations), edges, channels, weights)
