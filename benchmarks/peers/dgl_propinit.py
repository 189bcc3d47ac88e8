"""PropInit in DGL: P = 4, three GAT rounds and three RGCN layers. Run by epoch_propinit.py, in DGL's environment."""

import sys
from pathlib import Path

import dgl
import pandas as pd
import pymetis
import torch
from dgl.nn import GATConv, GraphConv, HeteroGraphConv
from torch import nn
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness import HGB, data, finish, time_epochs

PARTS = 4


def read(name):
    frames = {path.stem: pd.read_parquet(path) for path in sorted(data("tasks", name, "tables").iterdir())}
    ids = {table: pd.Index(frame.iloc[:, 0]) for table, frame in frames.items() if "_" not in table}
    edges = {}
    for table, frame in frames.items():
        if "_" in table:
            left, right = table.split("_")
            ends = [torch.tensor(ids[side].get_indexer(frame.iloc[:, at])) for at, side in enumerate((left, right))]
            edges[left, table, right] = tuple(ends)
            edges[right, f"{table}_back", left] = tuple(ends[::-1])
    graph = dgl.heterograph(edges, {table: len(index) for table, index in ids.items()})
    return graph, torch.tensor(pd.factorize(frames[HGB[name]].label)[0])


class Model(nn.Module):
    def __init__(self, graph, target, width, classes):
        super().__init__()
        self.by_type = nn.Embedding(len(graph.ntypes), width)
        self.by_part = nn.Embedding(len(graph.ntypes) * PARTS, width)
        self.rounds = nn.ModuleList(GATConv(width, width, 1, allow_zero_in_degree=True) for _ in range(3))
        # Like ours, a layer computes only the node types that the layers after it read.
        self.wanted = [{target}]
        for _ in range(2):
            self.wanted.insert(0, self.wanted[0] | {s for s, _, t in graph.canonical_etypes if t in self.wanted[0]})
        self.graphs = [
            graph.edge_type_subgraph([e for e in graph.canonical_etypes if e[2] in types]) for types in self.wanted
        ]
        self.layers = nn.ModuleList(
            HeteroGraphConv(
                {name: GraphConv(width, width, "right", bias=False, allow_zero_in_degree=True) for name in part.etypes}
            )
            for part in self.graphs
        )
        self.loops = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.decoder = nn.Linear(width, classes)
        self.target = target
        self.counts = {name: graph.num_nodes(name) for name in graph.ntypes}

    def forward(self, flat, types, parts):
        states = self.by_type(types) + self.by_part(types * PARTS + parts)
        for done, layer in enumerate(self.rounds, 1):
            states = layer(flat, states).squeeze(1)
            states = functional.leaky_relu(states, 0.2) if done < 3 else states
        states = dict(zip(self.counts, states.split(list(self.counts.values())), strict=True))
        for graph, wanted, layer, loop in zip(self.graphs, self.wanted, self.layers, self.loops, strict=True):
            messages = layer(graph, {name: states[name] for name in graph.ntypes})
            states = {name: (messages[name] + loop(states[name])).relu() for name in wanted}
        return self.decoder(states[self.target])


def main(name, width):
    graph, labels = read(name)
    flat = dgl.to_homogeneous(graph)
    offsets, neighbors, _ = dgl.to_simple(dgl.remove_self_loop(flat)).adj_tensors("csr")
    cut = pymetis.part_graph(PARTS, pymetis.CSRAdjacency(offsets.numpy(), neighbors.numpy()))  # DGL's own METIS crashes
    types = flat.ndata[dgl.NTYPE]
    parts = torch.tensor(list(cut.vertex_part))
    flat = dgl.add_self_loop(dgl.remove_self_loop(flat)).int()
    flat.create_formats_()
    known = (labels >= 0).nonzero()[:, 0]
    held, train = known[torch.randperm(len(known))].tensor_split([len(known) // 5])

    def run(epochs):
        model = Model(graph.int(), HGB[name], width, int(labels.max()) + 1)
        best = 0
        optimizer = torch.optim.Adam(model.parameters(), 0.001)
        for _ in range(epochs):
            optimizer.zero_grad()
            functional.cross_entropy(model(flat, types, parts)[train], labels[train]).backward()
            optimizer.step()
            with torch.no_grad():
                best = max(best, (model(flat, types, parts)[held].argmax(1) == labels[held]).float().mean().item())
        return best

    finish(time_epochs(run, 5, 55))


if __name__ == "__main__":
    torch.manual_seed(0)
    main(sys.argv[1], int(sys.argv[2]))
