"""The one model: PropInit's starting vectors and rounds, then features and labels, relational layers and a decoder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from propsage.arrays.ragged import Ragged, Sparse
from propsage.config import Settings
from propsage.nn import ops, plans
from propsage.nn.layers import LEAK, Attention, Dropout, Pool, Relational, Residual, Sage, Tally, Typed
from propsage.nn.summaries import SummaryReader
from propsage.sampling.batch import Batch, Topology


@dataclass(frozen=True)
class Shape:
    """All that the number of weights depends on, besides the settings. No count of rows is here."""

    types: int
    relations: int
    channels: int
    slots: int
    column_slots: int  # how many of them, at the start, a network with no features passes over
    skipped: tuple[range, ...]  # slots that no network reads, and that have no weights
    outputs: int  # of a label
    heads: int  # of the decoder


class Inputs(NamedTuple):
    """A batch's values as vectors: all that the layers read but the topology. Each is None if there is none to read."""

    starts: Tensor  # [nodes, width], from types and partitions
    features: Tensor | None  # [nodes that the layers read, width]
    labels: Tensor | None  # [nodes, outputs + 1]: zeros, or a label and then a one
    summaries: Tensor | None  # [examples, summaries, pieces]


def run_layers(layers: nn.ModuleList, states: Tensor, topology: Topology, after: int) -> Tensor:
    """Apply layers in turn, each only to the nodes that the `after` layers still to come will need."""
    for depth, layer in enumerate(layers):
        states = layer(states, topology, topology.within(after + len(layers) - 1 - depth))
    return states


class Initializer(nn.Module):
    """PropInit eqs. 3 to 8: the sum of a node's type and partition vectors, propagated for some rounds."""

    def __init__(self, types: int, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        # Row t is E[t] of eq. 3. Each partition of each level then has a block of rows: E^P[p] of eq. 4.
        self.vectors = nn.Parameter(torch.randn(types * (1 + sum(settings.levels)), width))
        self.rounds = nn.ModuleList(
            Attention(width, slope) if settings.propagation == "gat" else Pool(settings.propagation == "mean")
            for slope in settings.round_slopes
        )

    def forward(self, starts: Sparse, topology: Topology, after: int) -> Tensor:
        return run_layers(self.rounds, ops.aggregate(starts, self.vectors), topology, after)


class Network(nn.Module):
    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.reach = settings.reach
        self.partitioned = bool(settings.levels)
        self.labelled = settings.labels
        self.initializer = Initializer(shape.types, settings)
        # Joining features to the starting vector through a layer per type is a sum of two products, and slots
        # belong to one type each. They start at zero, so a slot that training never meets has no effect.
        self.join = Typed(shape.types, width, slope=1.0) if shape.slots or settings.labels else None
        self.features = nn.Parameter(torch.zeros(shape.slots - sum(map(len, shape.skipped)), width))
        self.skipped = shape.skipped
        self.column_slots = shape.column_slots - sum(map(len, shape.skipped))
        self.unread = 0 if settings.features else shape.column_slots
        self.labels = nn.Parameter(torch.zeros(shape.outputs + 1, width))
        self.tally = Tally(shape.relations, shape.outputs, width) if settings.labels and settings.tally else None
        self.layers = nn.ModuleList(_layer(shape, settings) for _ in range(settings.layers))
        self.slope = 1.0 if settings.residual else LEAK
        self.norm = nn.LayerNorm(width) if settings.residual else nn.Identity()
        self.dropout = Dropout(settings.dropout)
        self.decoder = nn.Linear(width, shape.heads)
        if settings.residual:
            rounds = self.initializer.rounds
            self.initializer.rounds = nn.ModuleList(Residual(layer, width, 0, norm=False) for layer in rounds)
            nn.init.normal_(self.initializer.vectors, std=0.02)
            nn.init.normal_(self.labels, std=0.3)
        # A vector for each relation by which a node is next to the example, and a last one for the example itself.
        self.marks = nn.Parameter(0.3 * torch.randn(shape.relations + 1, width)) if settings.marks else None
        self.summaries = SummaryReader(settings.summaries, width, settings.dropout) if settings.summaries else None
        if settings.summaries:
            self.graph_gain = nn.Parameter(torch.full((width,), 0.8))

    def prepare(self, batch: Batch) -> None:
        """Do what needs no weight, as another thread can ahead of time: plan the edges, and put them on the device."""
        topology = batch.topology
        read = topology.within(self.reach)
        # Each layer, and how many hops from the examples its targets lie.
        stages: list[tuple[nn.Module, int]] = []
        rounds = self.initializer.rounds
        stages += [(layer, self.reach + len(rounds) - 1 - depth) for depth, layer in enumerate(rounds)]
        stages += [] if self.join is None else [(self.join, self.reach)]
        stages += [(layer, self.reach - 1 - depth) for depth, layer in enumerate(self.layers)]
        made: list[object] = []
        sources = len(batch.nodes)
        for layer, hops in stages:
            made.append(layer.plan(topology, topology.within(hops), sources))  # type: ignore[operator]
            sources = topology.within(hops)
        if self.marks is not None:
            made.append(topology.plan(plans.marks, read, len(self.marks)))
        if self.tally is not None and len(batch.labels.entries.slots):
            made.append(self.tally.plan(topology, read, len(batch.nodes)))
        for matrix in _matrices([*made, self._read_slots(batch), batch.starts]):
            ops.prepare(matrix, self.decoder.weight.device, self.training)

    @torch.no_grad()
    def scatter_columns(self, batch: Batch, fewest: int) -> None:
        """Give random weights to the columns' slots that at least `fewest` of a batch's nodes have.

        From zero, it takes hundreds of steps to find two columns of a row that tell nothing apart and much together.
        """
        counts = np.bincount(self._read_slots(batch).entries.slots, minlength=self.column_slots)
        common = torch.from_numpy(np.flatnonzero(counts[: self.column_slots] >= fewest))
        self.features[common] = 0.3 * torch.randn(len(common), self.features.shape[1])

    def reseed(self, seed: int) -> None:
        """Make dropout depend on this alone."""
        torch.default_generator.manual_seed(seed)
        for module in self.modules():
            if isinstance(module, Dropout):
                module.mask = module.mask[:0]

    def embed(self, batch: Batch) -> Tensor:
        """[examples, width]: what the decoder reads."""
        return self.encode(self.inputs(batch), batch)

    def inputs(self, batch: Batch) -> Inputs:
        """The first half of `embed`. Reasons move these toward typical ones, and follow gradients back to them."""
        features = labels = summaries = None
        if self.join is not None:
            features = ops.aggregate(self._read_slots(batch), self.features)
        if self.labelled and len(batch.labels.entries.slots):
            labels = ops.aggregate(batch.labels, torch.eye(len(self.labels)).to(self.labels))
        if self.summaries is not None:
            assert batch.summaries is not None
            summaries = self.summaries.pieces(batch.summaries)
        return Inputs(self.starting_vectors(batch), features, labels, summaries)

    def starting_vectors(self, batch: Batch) -> Tensor:
        vectors = self.initializer.vectors
        starts = batch.starts if self.partitioned else batch.topology.plan(_types_alone, len(vectors))
        return ops.aggregate(starts, vectors)

    def encode(self, inputs: Inputs, batch: Batch) -> Tensor:
        """The second half of `embed`, which takes only the topology and the roots from the batch."""
        topology = batch.topology
        states = run_layers(self.initializer.rounds, inputs.starts, topology, self.reach)
        if self.join is not None:
            states = self._with_values(states, inputs, topology, self.join)
        if self.marks is not None:
            states = states + ops.aggregate(topology.plan(plans.marks, len(states), len(self.marks)), self.marks)
        states = run_layers(self.layers, states, topology, self.reach - len(self.layers))
        vectors = states[torch.from_numpy(batch.roots).long()]
        if self.summaries is None:
            return self.norm(vectors)
        return self.norm(self.graph_gain * vectors + self.summaries(inputs.summaries))

    def _read_slots(self, batch: Batch) -> Sparse:
        if not self.unread and not self.skipped:
            return batch.features
        return batch.topology.plan(_without_slots, batch.features, self.unread, self.skipped)

    def _with_values(self, states: Tensor, inputs: Inputs, topology: Topology, join: Typed) -> Tensor:
        """The starting vectors joined with each node's columns, its label, and its neighbours' labels."""
        read = topology.within(self.reach)
        states = join(states, topology, read) + inputs.features
        if inputs.labels is not None:
            states = states.addmm(inputs.labels[:read], self.labels)
            if self.tally is not None:
                states = states + self.tally(inputs.labels, topology, read)
        return states if self.slope == 1 else functional.leaky_relu(states, self.slope)

    def forward(self, batch: Batch) -> Tensor:
        """[examples, outputs], before the softmax or sigmoid."""
        return self.decoder(self.dropout(self.embed(batch)))

    def from_summaries(self, summaries: np.ndarray) -> Tensor:
        """`forward`, as if the graph's layers gave nothing."""
        assert self.summaries is not None
        return self.decoder(self.dropout(self.norm(self.summaries(self.summaries.pieces(summaries)))))

    def summary_weights(self) -> list[Tensor]:
        """Those that `from_summaries` uses; none if it reads no summaries."""
        parts = [] if self.summaries is None else [self.summaries, self.norm, self.decoder]
        return [weight for part in parts for weight in part.parameters()]


class Blend(nn.Module):
    """A weighted mean of the outputs of one or more networks, which read the same batch."""

    shares: Tensor

    def __init__(self, shape: Shape, settings: Settings) -> None:
        """Any twins come after the originals, and have no share until they are trained."""
        super().__init__()
        self.originals = len(settings.members)
        self.members = nn.ModuleList(Network(shape, member) for member in settings.members_and_twins)
        self.register_buffer("shares", (torch.arange(len(self.members)) < self.originals) / self.originals)

    @classmethod
    def seeded(cls, shape: Shape, settings: Settings, seed: int) -> Self:
        """The caller's random state is left as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(shape, settings).float()

    def to_bytes(self) -> bytes:
        return safetensors.torch.save(self.state_dict())

    def restored(self, content: bytes) -> Self:
        self.load_state_dict(safetensors.torch.load(content))
        return self.eval()

    def in_use(self, embed: bool) -> list[Network]:
        wanted = [place < self.originals for place in range(len(self.members))] if embed else self.shares.tolist()
        return [member for member, share in zip(self.members, wanted, strict=True) if share]  # type: ignore[misc]

    def embed(self, batch: Batch) -> Tensor:
        return torch.cat([member.embed(batch) for member in self.in_use(embed=True)], 1)

    def forward(self, batch: Batch) -> Tensor:
        parts = [share * member(batch) for member, share in zip(self.members, self.shares, strict=True) if share]
        return torch.stack(parts).sum(0)


def _matrices(made: Iterable[object]) -> Iterator[Sparse]:
    for plan in made:
        if isinstance(plan, Sparse):
            yield plan
        elif is_dataclass(plan):
            yield from _matrices(vars(plan).values())


def _types_alone(topology: Topology, types: int) -> Sparse:
    count = len(topology.types)
    return Sparse(Ragged(np.arange(count + 1), topology.types, np.ones(count, np.float32)), types)


def _without_slots(topology: Topology, features: Sparse, first: int, skipped: tuple[range, ...]) -> Sparse:
    """The entries from slot `first` on, less those that are `skipped`. The slots after those move down."""
    has_weights = np.ones(features.columns, bool)
    for slots in skipped:
        has_weights[slots.start : slots.stop] = False
    places = np.cumsum(has_weights, dtype=np.int32) - 1
    old = features.entries
    kept = np.flatnonzero((old.slots >= first) & has_weights[old.slots])
    entries = Ragged(kept.searchsorted(old.offsets), places[old.slots[kept]], old.values[kept])
    return Sparse(entries, int(has_weights.sum()))


def _layer(shape: Shape, settings: Settings) -> nn.Module:
    width, mean = settings.width, settings.aggregation == "mean"
    layer: nn.Module
    match settings.encoder:
        case "rgcn":
            layer = Relational(shape.channels, shape.types if settings.residual else 1, width, slope=0.0, mean=mean)
        case "gat":
            layer = Attention(width, slope=0.2)
        case "mlp":
            layer = Typed(shape.types, width, slope=0.0)
        case "hetsage":
            layer = Sage(shape.channels, width, mean)
    dropout = 0 if settings.summaries else settings.dropout  # beside summaries, the layers have few epochs to learn in
    return Residual(layer, width, dropout, norm=True) if settings.residual else layer
