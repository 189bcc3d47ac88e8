"""Message-passing layers. Each maps the states of a prefix of the nodes to those of a prefix no longer than it.

`slope` is that of the leaky ReLU that ends the layer: 0 is a ReLU, and 1 is no activation. A layer's `plan` is
how it reads the edges, which depends on no weight.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from propsage.arrays.ragged import Sparse
from propsage.nn import ops, plans
from propsage.sampling.batch import Topology

LEAK = 0.01


def glorot(*shape: int) -> nn.Parameter:
    """Glorot's uniform initialisation, for a matrix or a stack of them."""
    bound = math.sqrt(6 / (shape[-2] + shape[-1]))
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def _pass_messages(
    factors: plans.Factors,
    states: Tensor,
    matrices: Tensor,
    bias: Tensor | None = None,
    slope: float = 1.0,
    weights: Tensor | None = None,
) -> Tensor:
    gathered = ops.aggregate(factors.gather, states, weights=weights)
    products = ops.multiply(gathered, factors.spans, factors.groups, matrices)
    return ops.aggregate(factors.scatter, products, bias, slope)


class Attention(nn.Module):
    """A GAT layer (Veličković et al. 2018) with one head and self-loops, blind to relations."""

    def __init__(self, width: int, slope: float) -> None:
        super().__init__()
        self.matrix = glorot(width, width)
        self.vectors = glorot(2, width)
        self.bias = nn.Parameter(torch.zeros(width))
        self.slope = slope

    def plan(self, topology: Topology, targets: int, sources: int) -> Sparse:
        mean = False
        return topology.plan(plans.with_loops, targets, sources, mean)

    def forward(self, states: Tensor, topology: Topology, targets: int) -> Tensor:
        edges = self.plan(topology, targets, len(states))
        return ops.attend(edges, ops.linear(states, self.matrix), self.vectors, self.bias, self.slope)


class Pool(nn.Module):
    """The sum or mean of a node and its neighbours: PropInit's propagation with no parameters."""

    def __init__(self, mean: bool) -> None:
        super().__init__()
        self.mean = mean

    def plan(self, topology: Topology, targets: int, sources: int) -> Sparse:
        return topology.plan(plans.with_loops, targets, sources, self.mean)

    def forward(self, states: Tensor, topology: Topology, targets: int) -> Tensor:
        return ops.aggregate(self.plan(topology, targets, len(states)), states)


class Typed(nn.Module):
    """One matrix per node type, with no neighbours."""

    def __init__(self, types: int, width: int, slope: float) -> None:
        super().__init__()
        self.matrices = glorot(types, width, width)
        self.bias = nn.Parameter(torch.zeros(width))
        self.slope = slope

    def plan(self, topology: Topology, targets: int, sources: int) -> plans.Factors:
        return topology.plan(plans.by_type, targets, sources)

    def forward(self, states: Tensor, topology: Topology, targets: int) -> Tensor:
        factors = self.plan(topology, targets, len(states))
        return _pass_messages(factors, states, self.matrices, self.bias, self.slope)


class Tally(nn.Module):
    """Neighbours' labels by relation: their mean among the labelled, shrunk toward the overall one, and their count.

    A mean over all neighbours fades as labels get sparse, and this does not.
    """

    overall: Tensor

    def __init__(self, relations: int, outputs: int, width: int) -> None:
        super().__init__()
        self.matrices = nn.Parameter(torch.randn(relations, outputs + 1, width))
        self.register_buffer("overall", torch.zeros(outputs))

    def plan(self, topology: Topology, targets: int, sources: int) -> plans.Factors:
        return topology.plan(plans.from_examples, targets, sources)

    def forward(self, labels: Tensor, topology: Topology, targets: int) -> Tensor:
        """`labels` is [nodes, outputs + 1]: zeros, or a label and then a one."""
        factors = self.plan(topology, targets, len(labels))
        sums, counts = ops.aggregate(factors.gather, labels).split([len(self.overall), 1], 1)
        shrunk_means = (sums - counts * self.overall) / (counts + 1)  # less the overall mean
        tallies = torch.cat([shrunk_means, counts.log1p() / 10], 1)
        return ops.aggregate(factors.scatter, ops.multiply(tallies, factors.spans, factors.groups, self.matrices))


class Relational(nn.Module):
    """An RGCN layer (Schlichtkrull et al. 2018), extended to edge attributes.

    Each of an edge's channels (its relation, then its attributes) has a matrix, weighted by the channel's value.
    The node itself passes through one more, or through its type's if `types` is above one.
    """

    def __init__(self, channels: int, types: int, width: int, slope: float, mean: bool = True) -> None:
        super().__init__()
        self.matrices = glorot(channels + types, width, width)
        self.bias = nn.Parameter(torch.zeros(width))
        self.channels = channels
        self.typed = types > 1
        self.slope = slope
        self.mean = mean

    def plan(self, topology: Topology, targets: int, sources: int) -> plans.Factors:
        return topology.plan(plans.by_relation, targets, sources, self.channels, self.typed, self.mean)

    def forward(self, states: Tensor, topology: Topology, targets: int) -> Tensor:
        factors = self.plan(topology, targets, len(states))
        return _pass_messages(factors, states, self.matrices, self.bias, self.slope)


class EdgeNetwork(nn.Module):
    """HetSAGE eq. 1: a two-layer network turns an edge's channels into the matrix for its message.

    No matrix is made per edge. The network is evaluated once per distinct edge value; where there are many,
    neighbours are summed once per hidden unit and multiplied by that unit's slice of the output layer.
    """

    def __init__(self, channels: int, width: int, mean: bool = True) -> None:
        super().__init__()
        self.hidden = glorot(channels, width)
        self.hidden_bias = nn.Parameter(torch.zeros(width))
        # One matrix per hidden unit, then the output layer's bias.
        self.matrices = glorot(width + 1, width, width)
        self.mean = mean

    def plan(self, topology: Topology, targets: int, sources: int) -> plans.EdgeValues:
        return topology.plan(plans.by_edge_value, targets, sources, len(self.hidden), len(self.matrices), self.mean)

    def forward(self, states: Tensor, topology: Topology, targets: int) -> Tensor:
        plan = self.plan(topology, targets, len(states))
        hidden = ops.aggregate(plan.values, self.hidden, self.hidden_bias, LEAK)
        hidden = functional.pad(hidden, (0, 1), value=1.0)  # a constant unit, for the output layer's bias
        if plan.coefficients is None:
            return _pass_messages(plan.factors, states, torch.tensordot(hidden, self.matrices, 1))
        shares = torch.from_numpy(plan.factors.gather.entries.values).to(hidden)
        weights = hidden.flatten()[torch.from_numpy(plan.coefficients)] * shares
        return _pass_messages(plan.factors, states, self.matrices, weights=weights)


class Sage(nn.Module):
    """HetSAGE eqs. 1 and 2: the node and its message are normalised apart, joined by one layer, then batch-normalised.

    Scoring uses the running statistics, where the authors' code uses the batch's, so batch mates have no effect.
    """

    def __init__(self, channels: int, width: int, mean: bool = True) -> None:
        super().__init__()
        self.message = EdgeNetwork(channels, width, mean)
        self.own_norm = nn.LayerNorm(width)
        self.message_norm = nn.LayerNorm(width)
        self.batch_norm = nn.BatchNorm1d(width)
        self.update = nn.Linear(2 * width, width)

    def plan(self, topology: Topology, targets: int, sources: int) -> plans.EdgeValues:
        return self.message.plan(topology, targets, sources)

    def forward(self, states: Tensor, topology: Topology, targets: int) -> Tensor:
        own = self.own_norm(states[:targets])
        message = self.message_norm(self.message(states, topology, targets))
        joined = torch.cat([own, message], 1)
        updated = functional.leaky_relu(ops.linear(joined, self.update.weight.T) + self.update.bias, LEAK)
        norm = self.batch_norm
        if self.training and targets < 2:  # one row has no variance
            return functional.batch_norm(updated, norm.running_mean, norm.running_var, norm.weight, norm.bias)
        return norm(updated)


class Dropout(nn.Module):
    """Dropout whose mask is a random window on one long mask. Drawing a fresh one costs more than a layer does."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share
        self.mask = torch.empty(0)

    def forward(self, states: Tensor) -> Tensor:
        if not self.training or not self.share:
            return states
        count = states.numel()
        if len(self.mask) < count + 50_000:
            self.mask = functional.dropout(states.new_ones(count * 5 // 4 + 100_000), self.share)
        start = int(torch.randint(len(self.mask) - count, ()))
        return states * self.mask[start : start + count].view_as(states)


class Residual(nn.Module):
    """states + layer(norm(states))."""

    def __init__(self, layer: nn.Module, width: int, dropout: float, norm: bool) -> None:
        super().__init__()
        self.layer = layer
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(width) if norm else nn.Identity()

    def plan(self, topology: Topology, targets: int, sources: int) -> object:
        return self.layer.plan(topology, targets, sources)  # type: ignore[operator]

    def forward(self, states: Tensor, topology: Topology, targets: int) -> Tensor:
        return states[:targets] + self.layer(self.dropout(self.norm(states)), topology, targets)
