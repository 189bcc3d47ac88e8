"""PyG's `edge_index_dict` and `edge_attr_dict`, as the topology that the layers read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from propsage.arrays.ragged import Ragged, Sparse, group, offsets_of
from propsage.errors import DataError, nearest
from propsage.sampling.batch import Topology

EdgeType = tuple[str, str, str]
Metadata = tuple[Sequence[str], Sequence[EdgeType]]


@dataclass(eq=False)
class Converter:
    """Numbers nodes type after type. The last graph is kept, so that training on one converts and plans it once."""

    node_types: Sequence[str]
    edge_types: Sequence[EdgeType]
    edge_channels: Mapping[EdgeType, int] = field(default_factory=dict)
    _last: tuple[object, list[Tensor], Topology] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_last": None}

    @property
    def channels(self) -> int:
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
            for name, ends in zip(kind[::2], index, strict=True):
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
        if last is None or last[0] != key:
            last = self._last = key, tensors, self._convert(counts, edges, attributes)  # holding them keeps their ids
        return last[2]

    def _convert(
        self, counts: list[int], edges: Mapping[EdgeType, Tensor], attributes: Mapping[EdgeType, Tensor]
    ) -> Topology:
        sizes, firsts = (
            dict(zip(self.node_types, row, strict=False)) for row in (counts, offsets_of(np.array(counts)))
        )
        parts, cells, done, channel = [np.empty((3, 0), np.int32)], [], 0, len(self.edge_types)
        for relation, kind in enumerate(self.edge_types):
            index = edges[kind].cpu().numpy() if kind in edges else np.empty((2, 0), np.int64)
            for name, ends in zip(kind[::2], index, strict=True):
                if len(outside := ends[(ends < 0) | (ends >= sizes[name])]):
                    raise DataError(f"An edge of {kind} names {name} {outside[0]}, but there are {sizes[name]}.")
            count, width = index.shape[1], self.edge_channels.get(kind, 0)
            parts.append(
                np.stack(
                    [index[0] + firsts[kind[0]], index[1] + firsts[kind[2]], np.full(count, relation)], dtype=np.int32
                )
            )
            if width and count:
                if kind not in attributes or attributes[kind].numel() != count * width:
                    raise DataError(f"{kind} needs an edge_attr of shape [{count}, {width}].")
                values = attributes[kind].detach().cpu().float().numpy().reshape(count, width)
                rows, columns = values.nonzero()
                cells.append((rows + done, columns + channel, values[rows, columns]))
            done, channel = done + count, channel + width
        sources, targets, relations = np.concatenate(parts, 1)
        offsets, order = group(targets, sum(counts))
        channels = None
        if cells:
            entries = zip((np.arange(done), relations, np.ones(done, np.float32)), *cells, strict=True)
            channels = Sparse(Ragged.from_entries(done, *map(np.concatenate, entries)).take(order), self.channels)
        types = np.arange(len(counts), dtype=np.int32).repeat(counts)
        return Topology(types, (sum(counts),), Ragged(offsets, sources[order], relations[order]), channels, shared=True)
