"""A model's graph as a `HeteroData`."""

import re
from typing import Any

import numpy as np
import torch

from propsage.arrays.ragged import Ragged
from propsage.bundle import Bundle
from propsage.errors import SettingError
from propsage.graph import UNKNOWN, WHENEVER
from propsage.questions import NODE


def to_hetero_data(bundle: Bundle) -> Any:
    """The remembered rows as nodes with their features and labels, and each link as two edge types."""
    try:
        from torch_geometric.data import HeteroData
    except ImportError:
        raise SettingError("A HeteroData needs PyG. Install it with: pip install torch-geometric") from None
    data = HeteroData()
    index = _add_nodes(data, bundle)
    _add_edges(data, bundle, index)
    return data


def _add_nodes(data: Any, bundle: Bundle) -> np.ndarray:
    """Add the node types, and return each row's index within its type."""
    description = bundle.description
    layout = bundle.graph.layout
    rows = bundle.graph.base
    index = np.zeros(len(rows), np.int64)
    categories = {link.parent for link in layout.links if link.category}
    for table in sorted(set(range(layout.node_types)) - categories):
        nodes = np.flatnonzero((rows.table == table) & (rows.version_of < 0)).astype(np.int32)
        index[nodes] = np.arange(len(nodes))
        store = data[layout.tables[table].name]
        store.num_nodes = len(nodes)
        store.partition = torch.from_numpy(rows["partitions"][nodes]).long()
        _add_features(store, "x", bundle, table, nodes)
        if table == description.table:
            labels = _dense(rows["labels"].take(bundle.graph.versions_at(nodes)), 0, description.task.outputs + 1)
            store.y = _as_y(labels[:, :-1], bundle)
            store.label_mask = labels[:, -1] > 0
    for name, keys in bundle.keys.items():
        if keys.height:
            data[name].key_index = torch.from_numpy(index[keys[NODE].to_numpy()])
            data.key_frame = keys.drop(NODE)
    return index


def _add_edges(data: Any, bundle: Bundle, index: np.ndarray) -> None:
    layout = bundle.graph.layout
    edges = bundle.graph.edges
    targets = edges.nodes.repeat(np.diff(edges.offsets))
    for number, relation in enumerate(layout.relations):
        if number in layout.category_relations:
            continue
        chosen = np.flatnonzero(edges.relations == layout.relation_of[1, relation.link])
        ends = np.stack([index[edges.sources[chosen]], index[targets[chosen]]])
        link = re.sub(r"[.+\[]", "_", layout.link_name(relation.link)).removesuffix("]")
        name = link if relation.upward else f"rev_{link}"
        store = data[layout.tables[relation.source].name, name, layout.tables[relation.target].name]
        store.edge_index = torch.from_numpy(ends if relation.upward else ends[::-1].copy())
        if layout.is_edge[layout.owner_of[number]]:
            _add_features(store, "edge_attr", bundle, layout.owner_of[number], edges.owners[chosen])


def _add_features(store: Any, field: str, bundle: Bundle, table: int, nodes: np.ndarray) -> None:
    """Set `field` to some rows' encoded columns, and `time` to their times."""
    description = bundle.description
    encoders = [encoder for encoder in description.encoding.encoders if encoder.table == table]
    times = bundle.graph.base.time[nodes]
    if encoders:
        # A row's dates are read as of its own time, or else of the cutoff.
        cutoff = WHENEVER if description.cutoff is None else description.cutoff
        nows = np.where(np.abs(times) < UNKNOWN, times, cutoff)
        columns = description.sampler(bundle.graph).columns(nodes, nows)
        store[field] = _dense(columns, encoders[0].slots.start, encoders[-1].slots.stop)
    if bundle.graph.layout.tables[table].dated:
        store.time = torch.from_numpy(times)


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
