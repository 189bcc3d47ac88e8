"""Fitted networks of the default shape as arrays, which `kernels.inference` runs on a few examples without torch."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from propsage.config import Settings
from propsage.kernels import inference
from propsage.kernels.inference import Affine, Norm, Reading, Tallying
from propsage.nn.network import Blend
from propsage.sampling import Batch


def _array(tensor: Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), order="C")


def _affine(layer: nn.Linear) -> Affine:
    return Affine(_array(layer.weight.T), _array(layer.bias))


def _norm(norm: nn.LayerNorm) -> Norm:
    return Norm(_array(norm.weight), _array(norm.bias))


class _FrozenNetwork:
    """One `Network`. Its steps are those of `Network.inputs`, `encode` and `forward`, in the same order."""

    def __init__(self, network: Any) -> None:
        self._reach = network.reach
        self._is_partitioned = network.partitioned
        self._starts = _array(network.initializer.vectors)
        self._rounds = [
            (Affine(_array(one.layer.matrix), _array(one.layer.bias)), _array(one.layer.vectors), one.layer.slope)
            for one in network.initializer.rounds
        ]
        self._join = _array(network.join.matrices), _array(network.join.bias)
        self._features = _array(network.features)
        for slots in sorted(network.skipped, key=lambda slots: slots.start):
            self._features = np.insert(self._features, [slots.start] * len(slots), 0, axis=0)
        self._features[: network.unread] = 0
        self._labels = _array(network.labels) if network.labelled else None
        tally = network.tally
        self._tally = None if tally is None else Tallying(_array(tally.matrices), _array(tally.overall))
        self._marks = None if network.marks is None else _array(network.marks)
        self._layers = [
            (one.layer.channels, one.layer.typed, _array(one.layer.matrices), _array(one.layer.bias), _norm(one.norm))
            for one in network.layers
        ]
        self._reader = None
        if (reader := network.summaries) is not None:
            curves = _array(reader.columns), _array(reader.knots), _array(reader.scales[:, 0])
            self._reader = Reading(*curves, _affine(reader.first), _affine(reader.second), _affine(reader.last))
            self._graph_gain = _array(network.graph_gain)
        self._norm = _norm(network.norm)
        self._decoder = _affine(network.decoder)

    def __call__(self, batch: Batch) -> np.ndarray:
        topology = batch.topology
        edges = topology.edges.arrays
        states = self._starting_states(batch)
        room = np.empty((3, *states.shape), np.float32)
        for depth, (layer, vectors, slope) in enumerate(self._rounds):
            targets = topology.within(self._reach + len(self._rounds) - 1 - depth)
            inference.attend(edges, targets, layer, vectors, slope, states, room)
            states = states[:targets]

        states = states[: topology.within(self._reach)]
        inference.join_by_type(topology.types, *self._join, states, room)
        inference.add_slots(batch.features.entries.arrays, self._features, states)
        if self._labels is not None:
            labels = batch.labels.entries.arrays
            inference.add_slots(labels, self._labels, states)
            if self._tally is not None:
                inference.add_tallies(edges, labels, self._tally, np.empty(len(self._labels), np.float32), states)
        if self._marks is not None:
            inference.add_marks(edges, topology.sizes[0], self._marks, states)

        for depth, (channels, is_typed, matrices, bias, norm) in enumerate(self._layers):
            types = topology.types[: topology.within(self._reach - 1 - depth)]
            own = channels + (types if is_typed else np.zeros_like(types))
            inference.relate(edges, own, matrices, bias, norm, states, room)
            states = states[: len(types)]
        return self._outputs(states[batch.roots], batch)

    def _starting_states(self, batch: Batch) -> np.ndarray:
        if not self._is_partitioned:
            return self._starts[batch.topology.types]
        states = np.zeros((len(batch.nodes), self._starts.shape[1]), np.float32)
        inference.add_slots(batch.starts.entries.arrays, self._starts, states)
        return states

    def _outputs(self, vectors: np.ndarray, batch: Batch) -> np.ndarray:
        if (reader := self._reader) is not None:
            vectors *= self._graph_gain
            pieces = np.empty(reader.knots.size, np.float32)
            hidden = np.empty((2, len(reader.first.bias)), np.float32)
            inference.add_summaries(reader, np.ascontiguousarray(batch.summaries), pieces, hidden, vectors)
        outputs = np.empty((len(vectors), len(self._decoder.bias)), np.float32)
        inference.decode(self._norm, self._decoder, vectors, outputs)
        return outputs


@dataclass(frozen=True, eq=False)
class FrozenBlend:
    """A copy of a `Blend`'s weights, which gives its outputs within rounding. No edge may have attributes."""

    members: list[tuple[float, _FrozenNetwork]]  # each with its share

    @classmethod
    def of(cls, blend: Blend, settings: Settings) -> Self | None:
        """None for any shape but the default's: residual relational layers of means, after rounds of attention."""
        is_default = settings.residual and settings.encoder == "rgcn" and settings.aggregation == "mean"
        if not is_default or (settings.rounds and settings.propagation != "gat") or settings.width < 2:
            return None
        used = [(share, member) for share, member in zip(blend.shares.tolist(), blend.members, strict=True) if share]
        if any(member.join is None for _, member in used):
            return None
        return cls([(share, _FrozenNetwork(member)) for share, member in used])

    def __call__(self, batch: Batch) -> np.ndarray:
        """float32 [examples, heads]."""
        return np.add.reduce([share * member(batch) for share, member in self.members])
