"""Saved networks of the default shape, run on a few examples by `kernels.inference`. Torch is never loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.numpy

from propsage.bundle import Description, Weights
from propsage.config import Settings
from propsage.kernels import inference
from propsage.kernels.inference import Affine, Norm, Reading, Tallying
from propsage.sampling import Batch


@dataclass(frozen=True)
class _Saved:
    """The arrays of one torch module, by the names that it saves them under."""

    arrays: Mapping[str, np.ndarray]
    prefix: str

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.arrays

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[self.prefix + name].copy()

    def part(self, name: str) -> "_Saved":
        return _Saved(self.arrays, f"{self.prefix}{name}.")

    def linear(self, name: str) -> Affine:
        return Affine(np.array(self[f"{name}.weight"].T, order="C"), self[f"{name}.bias"])

    def norm(self, name: str) -> Norm:
        return Norm(self[f"{name}.weight"], self[f"{name}.bias"])


class _FrozenNetwork:
    """One `Network`. Its steps are those of `Network.inputs`, `encode` and `forward`, in the same order."""

    def __init__(self, saved: _Saved, settings: Settings, description: Description) -> None:
        self._reach = settings.reach
        self._is_partitioned = bool(settings.levels)
        self._channels = len(description.layout.relations)
        self._starts = saved["initializer.vectors"]
        rounds = [saved.part(f"initializer.rounds.{depth}.layer") for depth in range(settings.rounds)]
        self._rounds = [
            (Affine(one["matrix"], one["bias"]), one["vectors"], settings.round_slopes[depth])
            for depth, one in enumerate(rounds)
        ]
        self._join = saved["join.matrices"], saved["join.bias"]
        self._features = saved["features"]
        for slots in sorted(description.encoding.pair_slots, key=lambda slots: slots.start):
            self._features = np.insert(self._features, [slots.start] * len(slots), 0, axis=0)
        if not settings.features:
            self._features[: description.encoding.column_slots] = 0
        self._labels = saved["labels"] if settings.labels else None
        self._tally = Tallying(saved["tally.matrices"], saved["tally.overall"]) if "tally.matrices" in saved else None
        self._marks = saved["marks"] if settings.marks else None
        layers = [saved.part(f"layers.{depth}") for depth in range(settings.layers)]
        self._layers = [(one["layer.matrices"], one["layer.bias"], one.norm("norm")) for one in layers]
        self._reader = None
        if settings.summaries:
            reader = saved.part("summaries")
            curves = reader["columns"], reader["knots"], reader["scales"].ravel()
            self._reader = Reading(*curves, *map(reader.linear, ("first", "second", "last")))
            self._graph_gain = saved["graph_gain"]
        self._norm = saved.norm("norm")
        self._decoder = saved.linear("decoder")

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

        for depth, (matrices, bias, norm) in enumerate(self._layers):
            types = topology.types[: topology.within(self._reach - 1 - depth)]
            inference.relate(edges, self._channels + types, matrices, bias, norm, states, room)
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
    """Gives a `Blend`'s outputs, within rounding."""

    members: list[tuple[float, _FrozenNetwork]]  # each with its share

    @classmethod
    def of(cls, weights: Weights) -> Self | None:
        """None on a whole graph, where edges have attributes, or if a network in use has not the default shape."""
        description = weights.description
        layout = description.layout
        has_attributes = description.encoding.channel_offsets(layout)[-1] > len(layout.relations)
        if description.scope.whole_graph or has_attributes:
            return None
        arrays = safetensors.numpy.load(weights.content)
        members = []
        for place, settings in enumerate(description.settings.members_and_twins):
            if share := float(arrays["shares"][place]):
                saved = _Saved(arrays, f"members.{place}.")
                if not _has_default_shape(settings) or "join.bias" not in saved:
                    return None
                members.append((share, _FrozenNetwork(saved, settings, description)))
        return cls(members)

    def __call__(self, batch: Batch) -> np.ndarray:
        """float32 [examples, heads]."""
        return np.add.reduce([share * member(batch) for share, member in self.members])


def _has_default_shape(settings: Settings) -> bool:
    """Residual relational layers of means, after any rounds of attention."""
    is_relational = settings.residual and settings.encoder == "rgcn" and settings.aggregation == "mean"
    return is_relational and (not settings.rounds or settings.propagation == "gat") and settings.width > 1


_frozen: WeakKeyDictionary[Weights, FrozenBlend | None] = WeakKeyDictionary()


def frozen(weights: Weights) -> FrozenBlend | None:
    """`FrozenBlend.of`, made once for as long as the weights last."""
    if weights not in _frozen:
        _frozen[weights] = FrozenBlend.of(weights)
    return _frozen[weights]
