"""`propsage.nn.PropInit` and `propsage.nn.HetSAGE`."""

import copy
import io
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import propsage
from propsage.nn import HetSAGE, PropInit

USES, USED = ("user", "uses", "device"), ("device", "used", "user")
METADATA, COUNTS = (["user", "device"], [USES, USED]), {"user": 64, "device": 32}
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "inside_pyg.py"))


def both_ways(index):
    return {USES: index, USED: index.flip(0)}


@pytest.fixture
def edges():
    """Four separate communities, of 16 users and 8 devices."""
    torch.manual_seed(0)
    user = torch.arange(64).repeat(4)
    return both_ways(torch.stack([user, user // 16 * 8 + torch.randint(8, (256,))]))


@pytest.mark.parametrize("kind", ["WithPropInit", "WithHetSAGE"])
def test_each_trains_inside_a_pyg_model(kind):
    assert EXAMPLE["train"](EXAMPLE[kind]) > 0.9


def test_neither_needs_pyg():
    code = "import sys; sys.modules['torch_geometric'] = None; from propsage.nn import HetSAGE, PropInit"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("partitions", [1, 4, (2, 4)])
def test_a_starting_vector_is_the_sum_of_eqs_5_and_6(edges, partitions):
    module = PropInit(METADATA, 8, partitions=partitions, nested=True, rounds=0)
    states, levels = module({}, edges, num_nodes=COUNTS), module.settings.levels
    by_type, *by_level = module.initializer.vectors.view(-1, 2, 8).split([1, *levels])
    assert module.initializer.vectors.numel() == 8 * 2 * (sum(levels) + 1)  # eq. 11
    for kind, name in enumerate(COUNTS):
        parts = module.parts[name].long()
        wanted = by_type[0, kind] + sum(table[parts[:, level], kind] for level, table in enumerate(by_level))
        torch.testing.assert_close(states[name], wanted.expand_as(states[name]))
    if levels:
        finest = module.parts["user"][:, -1].view(4, 16)
        assert sorted(finest[:, 0].tolist()) == [0, 1, 2, 3]
        assert (finest == finest[:, :1]).all()
        assert (module.parts["user"][:, 0] == module.parts["user"][:, -1] * levels[0] // 4).all()


def test_a_new_node_takes_its_neighbours_vote_or_its_type_alone(edges):
    module = PropInit(METADATA, 8, rounds=0)
    before = module({}, edges, num_nodes=COUNTS)["user"]
    grown = both_ways(torch.cat([edges[USES], torch.tensor([[64, 64, 64], [0, 8, 9]])], 1))
    after = module({}, grown, num_nodes={"user": 66})["user"]
    torch.testing.assert_close(after, torch.cat([before, before[16:17], module.initializer.vectors[:1]]))


def test_a_subgraph_is_read_through_its_node_ids(edges):
    module, inside = PropInit(METADATA, 8), edges[USES][0] >= 48
    subgraph = both_ways(edges[USES][:, inside] - torch.tensor([[48], [24]]))
    ids = {"user": torch.arange(48, 64), "device": torch.arange(24, 32)}
    with pytest.raises(propsage.SettingError, match="partition"):
        module({}, subgraph, n_id_dict=ids)
    module.partition(edges, COUNTS)
    torch.testing.assert_close(module({}, subgraph, n_id_dict=ids)["user"], module({}, edges)["user"][48:])


@pytest.mark.parametrize("kind", [PropInit, HetSAGE])
def test_a_state_dict_a_copy_and_float64_give_the_same_states(edges, kind):
    module, other = (kind(METADATA, 8, in_channels={"device": 3}).eval() for _ in range(2))
    features = {"user": None, "device": torch.randn(32, 3)}
    wanted, file = module(features, edges), io.BytesIO()
    torch.save(module.state_dict(), file)
    other.seed = 5
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for twin in (other, copy.deepcopy(module).double()):
        torch.testing.assert_close(twin(features, edges), wanted, check_dtype=False, rtol=1e-4, atol=1e-5)


def test_edges_changed_in_place_are_noticed(edges):
    module = PropInit(METADATA, 8)
    before = module({}, edges)["user"]
    edges[USED][0, 0] = 31
    after = module({}, edges)["user"]
    assert not torch.equal(before, after)
    torch.testing.assert_close(after, copy.deepcopy(module)({}, edges)["user"])


def test_hetsage_reads_edge_attributes(edges):
    module = HetSAGE(METADATA, 8, edge_channels={USED: 2}, out_channels=3).eval()
    first, second = (module({}, edges, {USED: torch.randn(256, 2)})["user"] for _ in range(2))
    assert first.shape == (64, 3)
    assert not torch.allclose(first, second)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda edges: PropInit(METADATA, rounds=-1), "rounds cannot be -1"),
        (lambda edges: PropInit(METADATA, propagation="max"), "propagation cannot be 'max'"),
        (lambda edges: HetSAGE(METADATA, in_channels={"users": 2}), "Did you mean 'user'"),
        (lambda edges: PropInit(METADATA)({"devices": torch.ones(32, 1)}, edges), "Did you mean 'device'"),
        (lambda edges: PropInit(METADATA)({}, {("user", "use", "device"): edges[USES]}), "no edge type"),
        (lambda edges: HetSAGE(METADATA)({"user": torch.ones(10, 1)}, edges), "names user 10, but there are 10"),
        (lambda edges: HetSAGE(METADATA)({}, both_ways(-edges[USES] - 1)), "names user -1"),
        (lambda edges: HetSAGE(METADATA, in_channels={"user": 2})({}, edges), r"shape \[64, 2\]"),
        (lambda edges: HetSAGE(METADATA, edge_channels={USES: 2})({}, edges), r"edge_attr of shape \[256, 2\]"),
    ],
)
def test_mistakes_are_named(edges, call, words):
    with pytest.raises(propsage.PropsageError, match=words):
        call(edges)
