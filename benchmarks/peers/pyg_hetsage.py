"""HetSAGE on PyG's NNConv, with pyg-lib's disjoint sampler. Run by epoch_hetsage.py, in PyG's environment."""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import NNConv
from torch_geometric.typing import WITH_PYG_LIB

sys.path.insert(0, str(Path(__file__).parents[1]))
import datasets
from harness import finish, time_epochs

WIDTH = 32


def codes(column):
    return torch.tensor(column.rank("dense").to_numpy().astype("int64") - 1)


def places(column, keys):
    return torch.tensor(column.replace_strict(keys, range(len(keys))).to_numpy())


def read(name):
    """One graph with the examples first. Each type has columns of its own, so one layer embeds each by its weights."""
    tables, _, labels = getattr(datasets, name)()
    if name == "cora":
        x = torch.tensor(tables["papers"]["words"].to_numpy()).float()
        index = torch.stack([places(column, tables["papers"]["paper_id"]) for column in tables["cites"]])
        kinds = torch.zeros(index.shape[1]).long()
    else:
        drugs, atoms, bonds = tables.values()
        x = torch.block_diag(torch.ones(len(drugs), 1), functional.one_hot(codes(atoms["element"])).float())
        members = torch.stack([torch.arange(len(atoms)) + len(drugs), places(atoms["drug_id"], drugs["drug_id"])])
        bonded = torch.stack([places(bonds[end], atoms["atom_id"]) for end in ("atom1_id", "atom2_id")]) + len(drugs)
        index = torch.cat([members, bonded], 1)
        kinds = torch.cat([members[0] * 0, 1 + codes(bonds["bond_type"])])
    attributes = functional.one_hot(torch.cat([2 * kinds, 2 * kinds + 1])).float()
    return Data(x, torch.cat([index, index.flip(0)], 1), attributes), codes(labels["label"])


class Layer(nn.Module):
    def __init__(self, channels):
        super().__init__()
        network = nn.Sequential(nn.Linear(channels, WIDTH), nn.LeakyReLU(), nn.Linear(WIDTH, WIDTH * WIDTH))
        self.conv = NNConv(WIDTH, WIDTH, network, "mean", root_weight=False, bias=False)
        self.own = nn.LayerNorm(WIDTH)
        self.message = nn.LayerNorm(WIDTH)
        self.update = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.LeakyReLU(), nn.BatchNorm1d(WIDTH))

    def forward(self, states, targets, index, attributes):
        message = self.conv((states, states[:targets]), index, attributes, size=(len(states), targets))
        return self.update(torch.cat([self.own(states[:targets]), self.message(message)], 1))


class Model(nn.Module):
    def __init__(self, graph, classes):
        super().__init__()
        self.embed = nn.Linear(graph.num_features, WIDTH)
        self.labels = nn.Embedding(classes + 1, WIDTH)
        self.layers = nn.ModuleList(Layer(graph.num_edge_features) for _ in "12")
        self.readout = nn.Linear(WIDTH, classes)

    def forward(self, batch):
        shown = batch.shown.clone()
        shown[: batch.batch_size] = 0
        states = functional.leaky_relu(self.embed(batch.x) + self.labels(shown))
        for hops, layer in zip((2, 1), self.layers, strict=True):  # like ours, only what the next layer reads
            targets = sum(batch.num_sampled_nodes[:hops])
            edges = sum(batch.num_sampled_edges[:hops])
            states = layer(states, targets, batch.edge_index[:, :edges], batch.edge_attr[:edges])
        return self.readout(states)


def main(name):
    assert WITH_PYG_LIB, "without its compiled sampler the comparison would be unfair"
    graph, labels = read(name)
    held, train = torch.randperm(len(labels)).tensor_split([len(labels) // 5])
    graph.shown = torch.zeros(graph.num_nodes).long().index_put((train,), labels[train] + 1)
    steps = NeighborLoader(graph, [50, 50], train, disjoint=True, batch_size=200, shuffle=True)
    checks = list(NeighborLoader(graph, [50, 50], held, disjoint=True, batch_size=256))  # sampled once, as ours are

    def run(epochs):
        model = Model(graph, int(labels.max()) + 1)
        best = 0
        optimizer = torch.optim.RMSprop(model.parameters(), 0.005, foreach=True)
        for _ in range(epochs):
            model.train()
            for batch in steps:
                optimizer.zero_grad()
                functional.cross_entropy(model(batch), labels[batch.n_id[: batch.batch_size]]).backward()
                optimizer.step()
            with torch.no_grad():
                predicted = torch.cat([model.eval()(batch).argmax(1) for batch in checks])
            best = max(best, (predicted == labels[held]).float().mean().item())
        return best

    finish(time_epochs(run, 1, 7 if name == "cora" else 41))


if __name__ == "__main__":
    torch.manual_seed(0)
    main(sys.argv[1])
