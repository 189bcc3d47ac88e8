"""`HeteroData` in and out."""

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from torch_geometric.data import HeteroData
from torch_geometric.transforms import RandomNodeSplit, ToUndirected

import propsage
from propsage.example import make_shop
from propsage.nn import HetSAGE

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
SMALL = {"settings": {"width": 16, "blend": False, "learning_rate": 0.01}}
WRITES = ("author", "writes", "paper")


@pytest.fixture
def data():
    torch.manual_seed(0)
    graph, field, author = HeteroData(), torch.arange(150) % 3, torch.randint(150, (300,))
    graph["author"].x = torch.eye(5)[field] + torch.randn(150, 5) / 5
    graph["paper"].y, graph["paper"].num_nodes = field[author], 300
    graph[WRITES].edge_index, graph[WRITES].edge_attr = torch.stack([author, torch.arange(300)]), torch.rand(300, 2)
    return RandomNodeSplit(num_val=0.2, num_test=0.2)(ToUndirected()(graph))


def test_masks_are_the_split_and_reversed_edges_count_once(data):
    model, test = propsage.fit(data, **SMALL), data["paper"].test_mask
    assert (model.report.training_rows, model.report.validation.rows, model.report.test.rows) == (180, 60, 60)
    assert (model.report.nodes, model.report.edges) == ({"author": 150, "paper": 300}, 300)
    scores = model.predict()
    assert scores["node"].to_list() == test.nonzero().ravel().tolist()
    accuracy = (scores["prediction"].to_numpy() == data["paper"].y[test].numpy()).mean()
    assert model.report.test.metrics["accuracy"] == accuracy > 0.85
    assert_frame_equal(model.predict(data).filter(test.numpy()), scores, rel_tol=0, abs_tol=1e-7)


def test_test_labels_are_not_read(data):
    wanted = propsage.fit(data, "paper.y", epochs=3, **SMALL).predict()
    data["paper"].y[data["paper"].test_mask] = 0
    assert propsage.fit(data, "paper.y", epochs=3, **SMALL).predict(data).join(wanted, "node", "semi").equals(wanted)


def test_a_grown_graph_is_scored_by_a_saved_model(data, tmp_path):
    propsage.fit(data, **SMALL).save(tmp_path / "model")
    grown = HeteroData(author={"x": data["author"].x}, paper={"num_nodes": 303})
    grown[WRITES].edge_index, grown[WRITES].edge_attr = torch.tensor([[0, 1, 2], [300, 301, 302]]), torch.rand(3, 2)
    assert propsage.load(tmp_path / "model").predict(grown)["prediction"].tail(3).to_list() == [0, 1, 2]


@pytest.mark.parametrize(
    ("change", "task"),
    [
        (lambda y: (y == 0).long(), "binary"),
        (lambda y: torch.where(torch.arange(300) < 30, -1, y), "multiclass"),
        (lambda y: torch.stack([y > 0, y > 1], 1).float(), "multilabel"),
        (lambda y: y[:, None] * 1.5, "regression"),
    ],
)
def test_the_task_follows_from_y(data, change, task):
    data["paper"].y = change(data["paper"].y)
    model = propsage.fit(data, epochs=1, **SMALL)
    assert (model.report.task, len(model._bundle.description.task.classes)) == (
        task,
        {"multiclass": 3, "regression": 0}.get(task, 2),
    )


def test_node_times_are_kept(data):
    data["paper"].time = torch.arange(300)
    model = propsage.fit(data, epochs=1, **SMALL)
    assert (model.report.mode, int(model.report.cutoff)) == ("sampled", data["paper"].train_mask.nonzero().max())


def test_mistakes_are_named(data):
    with pytest.raises(propsage.DataError, match=r"Did you mean 'paper\.y'"):
        propsage.fit(data, "papers.y")
    data[WRITES].edge_index[0, 0] = 150
    with pytest.raises(propsage.DataError, match="names author 150, but there are 150"):
        propsage.fit(data)


def test_the_graph_that_fit_builds_is_exported():
    tables = make_shop(400)
    payments = tables["payments"]
    tables["logins"] = payments.select("user_id", "device_id", seconds=pl.col("amount") * 2)
    model = propsage.fit(tables, "payments.is_fraud", epochs=1, **SMALL)
    graph = model.to_hetero_data()
    assert graph.validate()
    assert {name: graph[name].num_nodes for name in graph.node_types} == model.report.nodes
    assert graph.num_edges == 2 * model.report.edges
    assert graph.key_frame.equals(payments.select("payment_id"))
    rows = graph["payments"].key_index
    assert graph["payments"].y[rows].tolist() == payments["is_fraud"].to_list()
    assert graph["payments"].time[rows].tolist() == payments["created_at"].dt.epoch("us").to_list()
    payment, user = graph["payments", "payments_user_id", "users"].edge_index
    assert tables["users"]["user_id"][user[payment.argsort()][rows].numpy()].equals(payments["user_id"])

    channels = ({name: value.shape[1] for name, value in part.items()} for part in (graph.x_dict, graph.edge_attr_dict))
    module = HetSAGE(graph.metadata(), **dict(zip(("in_channels", "edge_channels"), channels, strict=True)))
    assert module(graph.x_dict, graph.edge_index_dict, graph.edge_attr_dict)["payments"].shape == (400, 32)
