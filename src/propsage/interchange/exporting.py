"""A model's graph as a `HeteroData`."""

from typing import Any

import numpy as np
import torch

from propsage.arrays.ragged import Ragged
from propsage.bundle import Bundle
from propsage.errors import SettingError
from propsage.graph import UNKNOWN, WHENEVER
from propsage.questions import NODE


def to_hetero_data(bundle: Bundle) -> Any:
    try:
        from torch_geometric.data import HeteroData
    except ImportError:
        raise SettingError("A HeteroData needs PyG. Install it with: pip install torch-geometric") from None
    description, rows, edges, layout = bundle.description, bundle.graph.base, bundle.graph.edges, bundle.graph.layout
    sampler, data = description.sampler(bundle.graph), HeteroData()

    def describe(store: Any, field: str, table: int, nodes: np.ndarray) -> None:
        encoders = [encoder for encoder in description.encoding.encoders if encoder.table == table]
        times = rows.time[nodes]
        if encoders:  # a row's dates are read as of its own time, or else of the cutoff
            nows = np.where(
                np.abs(times) < UNKNOWN, times, WHENEVER if description.cutoff is None else description.cutoff
            )
            store[field] = _dense(
                sampler.columns(nodes, nows), encoders[0].first, encoders[-1].first + encoders[-1].size
            )
        if layout.tables[table].dated:
            store.time = torch.from_numpy(times)

    index = np.zeros(len(rows), np.int64)
    categories = {link.parent for link in layout.links if link.category}
    for table in sorted(set(range(layout.node_types)) - categories):
        nodes = np.flatnonzero((rows.table == table) & (rows.version_of < 0)).astype(np.int32)
        index[nodes], store = np.arange(len(nodes)), data[layout.tables[table].name]
        store.num_nodes, store.partition = len(nodes), torch.from_numpy(rows["partitions"][nodes]).long()
        describe(store, "x", table, nodes)
        if table == description.table:
            labels = _dense(rows["labels"].take(bundle.graph.versions_at(nodes)), 0, description.task.outputs + 1)
            store.y, store.label_mask = _as_y(labels[:, :-1], bundle), labels[:, -1] > 0
    for name, keys in bundle.keys.items():
        if keys.height:
            data[name].key_index = torch.from_numpy(index[keys[NODE].to_numpy()])
            data.key_frame = keys.drop(NODE)

    targets = edges.nodes.repeat(np.diff(edges.offsets))
    for number, relation in enumerate(layout.relations):
        if number in layout.category_relations:
            continue
        chosen = np.flatnonzero(edges.relations == layout.relation_of[1, relation.link])
        ends = np.stack([index[edges.sources[chosen]], index[targets[chosen]]])
        name = ("" if relation.upward else "rev_") + layout.link_name(relation.link).replace(".", "_").replace("+", "_")
        store = data[layout.tables[relation.source].name, name, layout.tables[relation.target].name]
        store.edge_index = torch.from_numpy(ends if relation.upward else ends[::-1].copy())
        if layout.is_edge[layout.owner_of[number]]:
            describe(store, "edge_attr", layout.owner_of[number], edges.owners[chosen])
    return data


def _dense(entries: Ragged, first: int, stop: int) -> torch.Tensor:
    dense = np.zeros((len(entries), stop - first), np.float32)
    np.add.at(dense, (entries.rows, entries.slots - first), entries.values)
    return torch.from_numpy(dense)


def _as_y(labels: torch.Tensor, bundle: Bundle) -> torch.Tensor:
    task = bundle.description.task
    if task.kind == "multilabel":
        return labels
    if task.kind == "regression":
        return labels[:, 0] * task.scale + task.center
    return labels.argmax(1) if task.kind == "multiclass" else labels[:, 0].long()
