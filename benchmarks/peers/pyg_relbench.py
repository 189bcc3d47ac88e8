"""RelBench's recipe on PyG, on flights: a ResNet per table, temporal neighbour sampling, and GraphSAGE.

python pyg_relbench.py FOLDER live|speed WIDTH FANOUT,FANOUT
"""

import json
import resource
import statistics
import sys
import time
from pathlib import Path

import pandas as pd
import torch
import torch_frame
from relbench.base import Database, Table
from relbench.modeling.graph import make_pkey_fkey_graph
from relbench.modeling.nn import HeteroEncoder, HeteroGraphSAGE, HeteroTemporalEncoder
from sklearn.metrics import roc_auc_score
from torch_frame import stype
from torch_geometric.loader import NeighborLoader
from torch_geometric.utils import lexsort

KEYS = {"airlines": "carrier", "airports": "faa", "planes": "tailnum"}
LINKS = {"carrier": "airlines", "tailnum": "planes", "origin": "airports", "dest": "airports"}


def build(folder):
    frames = {name: pd.read_csv(folder / f"{name}.csv") for name in KEYS}
    flights = pd.read_csv(folder / "flights.csv.gz", parse_dates=["scheduled_at"]).drop(columns="late_known_at")
    labels = torch.tensor(flights.pop("late").to_numpy(), dtype=torch.float32)
    for column, parent in LINKS.items():
        numbers = pd.Index(frames[parent][KEYS[parent]]).get_indexer(flights[column])
        flights[column] = pd.Series(numbers, dtype="Int64").where(numbers >= 0)
    tables = {name: Table(frames[name].assign(**{key: frames[name].index}), {}, key) for name, key in KEYS.items()}
    tables["flights"] = Table(flights, LINKS, "flight_id", "scheduled_at")
    kinds = {"O": stype.categorical, "M": stype.timestamp}
    types = {
        name: {column: kinds.get(dtype.kind, stype.numerical) for column, dtype in table.df.dtypes.items()}
        for name, table in tables.items()
    }
    graph, statistics_of = make_pkey_fkey_graph(Database(tables), types)
    for (source, _, _), edges in graph.edge_items():  # sorted once, so that a new sampler need not sort
        rows, columns = edges.edge_index
        times = graph[source].get("time")
        edges.edge_index = edges.edge_index[:, lexsort([rows if times is None else times[rows], columns])]
    return graph, statistics_of, labels


class Model(torch.nn.Module):
    def __init__(self, graph, statistics_of, width):
        super().__init__()
        self.encoder = HeteroEncoder(
            width, {name: graph[name].tf.col_names_dict for name in graph.node_types}, statistics_of
        )
        self.ages = HeteroTemporalEncoder(["flights"], width)
        self.layers = HeteroGraphSAGE(graph.node_types, graph.edge_types, width, "sum", 2)
        self.head = torch.nn.Linear(width, 1)

    def forward(self, batch):
        count = batch["flights"].batch_size
        states = self.encoder(batch.tf_dict)
        states["flights"] = (
            states["flights"] + self.ages(batch["flights"].time[:count], batch.time_dict, batch.batch_dict)["flights"]
        )
        return self.head(self.layers(states, batch.edge_index_dict)["flights"][:count])[:, 0]


def loader(graph, nodes, fanout):
    times = graph["flights"].time[nodes]
    return NeighborLoader(
        graph,
        fanout,
        ("flights", nodes),
        times,
        time_attr="time",
        temporal_strategy="last",
        is_sorted=True,
        batch_size=512,
    )


@torch.inference_mode()
def live(graph, model, fanout):
    """A row that is already encoded joins the sorted edges, and is scored. Nothing is parsed, sent or stored."""
    model.eval()
    flights = graph["flights"]
    times = []
    for _ in range(60):
        start = time.perf_counter()
        new = flights.num_nodes
        flights.tf = torch_frame.cat([flights.tf, flights.tf[-1]], 0)
        flights.time = torch.cat([flights.time, flights.time[-1:] + 60])
        for (source, name, target), edges in graph.edge_items():
            if source == "flights":
                parent = edges.edge_index[1, new % edges.num_edges]
                back = graph[target, f"rev_{name}", source]
                at = int(torch.searchsorted(edges.edge_index[1], parent, right=True))
                edge = torch.tensor([[new], [parent]])
                edges.edge_index = torch.cat([edges.edge_index[:, :at], edge, edges.edge_index[:, at:]], 1)
                back.edge_index = torch.cat([back.edge_index, edge.flip(0)], 1)
        model(next(iter(loader(graph, torch.tensor([new]), fanout)))).sigmoid().item()
        times.append(time.perf_counter() - start)
    return {"p50": 1000 * statistics.median(times[10:])}


def speed(graph, model, labels, fanout):
    optimizer = torch.optim.Adam(model.parameters(), 0.005)
    cut = len(labels) * 4 // 5
    train = torch.randperm(cut)[:10_240]
    held = cut + torch.randperm(len(labels) - cut)[:10_240]
    batches = loader(graph, train, fanout)
    start = time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(
            model(batch), labels[train[batch["flights"].input_id]]
        ).backward()
        optimizer.step()
    trained = time.perf_counter() - start
    batches = loader(graph, held, fanout)
    model.eval()
    with torch.inference_mode():
        start = time.perf_counter()
        scores = torch.cat([model(batch) for batch in batches])
    scored = time.perf_counter() - start
    return {"train": len(train) / trained, "score": len(held) / scored, "auroc": roc_auc_score(labels[held], scores)}


if __name__ == "__main__":
    graph, statistics_of, labels = build(Path(sys.argv[1]))
    model = Model(graph, statistics_of, int(sys.argv[3]))
    fanout = list(map(int, sys.argv[4].split(",")))
    figures = live(graph, model, fanout) if sys.argv[2] == "live" else speed(graph, model, labels, fanout)
    print(json.dumps(figures | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))
