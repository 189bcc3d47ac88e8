"""Our layers against PyG's, in values and gradients, on copied weights."""

import pytest
import torch
from torch import nn
from torch_geometric.nn import GATConv, NNConv, RGCNConv

from propsage.nn import plans
from propsage.nn.dictionaries import Converter
from propsage.nn.layers import LEAK, Attention, EdgeNetwork, Pool, Relational

NODES, KINDS = 40, [("node", name, "node") for name in "abc"]
widths, means = pytest.mark.parametrize("width", [6, 32]), pytest.mark.parametrize("mean", [True, False])


def graph(attributes=None):
    """Repeats, loops and lonely nodes. One relation has few sources, so it is multiplied before it is summed."""
    torch.manual_seed(0)
    edges = {kind: torch.randint(NODES - 3, (2, 150)) for kind in KINDS}
    edges[KINDS[0]][0] %= 3
    given = {} if attributes is None else {KINDS[1]: attributes(150)}
    topology = Converter(["node"], KINDS, dict.fromkeys(given, 2)).topology([NODES], edges, given)
    relation = torch.arange(3).repeat_interleave(150)
    features = nn.functional.one_hot(relation).float()
    if given:
        features = torch.cat([features, nn.functional.pad(given[KINDS[1]], (0, 0, 150, 150))], 1)
    return topology, torch.cat(list(edges.values()), 1), relation, features


def assert_same(ours, theirs, topology, arguments, pairs):
    """`pairs` gives, for each of our parameters, the same tensor from theirs, whether of values or of gradients."""
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.normal_(std=0.3)
        for parameter, value in zip(ours.parameters(), pairs(lambda tensor: tensor), strict=True):
            parameter.copy_(value)
    width = next(ours.parameters()).shape[-1]
    states, direction = torch.randn(NODES, width, requires_grad=True), torch.randn(NODES, width)
    got, wanted = ours(states, topology, NODES), theirs(states, *arguments)
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)
    gradients = torch.autograd.grad(got, [states, *ours.parameters()], direction)
    wanted.backward(direction)
    for ours_, theirs_ in zip(gradients, [states.grad, *pairs(lambda tensor: tensor.grad)], strict=True):
        torch.testing.assert_close(ours_, theirs_, rtol=1e-4, atol=5e-4)


@widths
def test_gat(width):
    (topology, index, _, _), theirs = graph(), GATConv(width, width)

    def pairs(read):
        return (
            read(theirs.lin.weight).T,
            torch.cat([read(theirs.att_src)[0], read(theirs.att_dst)[0]]),
            read(theirs.bias),
        )

    assert_same(Attention(width, slope=1), theirs, topology, [index], pairs)


@widths
@means
def test_rgcn(width, mean):
    (topology, index, relation, _), theirs = graph(), RGCNConv(width, width, 3, aggr="mean" if mean else "add")

    def pairs(read):
        return torch.cat([read(theirs.weight), read(theirs.root)[None]]), read(theirs.bias)

    assert_same(Relational(3, 1, width, slope=1, mean=mean), theirs, topology, [index, relation], pairs)


@means
@pytest.mark.parametrize(
    ("width", "attributes", "by_hidden_unit"),
    [
        (32, None, False),
        (6, lambda count: torch.randint(3, (count, 2)).float(), False),
        (6, lambda count: torch.randn(count, 2), True),
    ],
)
def test_the_edge_network(width, attributes, by_hidden_unit, mean):
    topology, index, _, features = graph(attributes)
    channels = features.shape[1]
    first, last = nn.Linear(channels, width), nn.Linear(width, width * width)
    theirs = NNConv(
        width, width, nn.Sequential(first, nn.LeakyReLU(LEAK), last), "mean" if mean else "add", False, False
    )

    def pairs(read):
        return (
            read(first.weight).T,
            read(first.bias),
            torch.cat([read(last.weight).T, read(last.bias)[None]]).view(-1, width, width),
        )

    assert_same(EdgeNetwork(channels, width, mean), theirs, topology, [index, features], pairs)
    assert (
        plans.by_edge_value(topology, NODES, NODES, channels, width + 1, mean).coefficients is not None
    ) == by_hidden_unit


@means
def test_sum_and_mean_propagation(mean):
    topology, index, _, _ = graph()
    counts = torch.zeros(NODES, NODES).index_put((index[1], index[0]), torch.ones(1), accumulate=True).fill_diagonal_(1)
    states = torch.randn(NODES, 8)
    wanted = counts @ states / (counts.sum(1, keepdim=True) if mean else 1)
    torch.testing.assert_close(Pool(mean)(states, topology, NODES), wanted)
