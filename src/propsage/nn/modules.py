"""PropInit and HetSAGE for use inside other models. They are made of the same layers that `fit` trains."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from propsage.config import Propagation, request_settings
from propsage.errors import DataError, Note, PropsageWarning, SettingError, nearest
from propsage.features.partitions import partition, starting_slots
from propsage.nn.dictionaries import Converter, EdgeType, Metadata
from propsage.nn.layers import LEAK, Sage
from propsage.nn.network import Initializer, run_layers

Features = Mapping[str, Tensor | None]


def _check_names(given: Mapping[Any, int], known: Sequence[Any], argument: str) -> None:
    for name in given.keys() - set(known):
        raise SettingError(
            f"{argument} names {name!r}, which the metadata lacks. {nearest(str(name), map(str, known))}"
        )


def _sizes(x_dict: Features, num_nodes: Mapping[str, int] | None = None) -> dict[str, int]:
    """The number of nodes of each type that has a tensor or a stated count."""
    return {name: len(x) for name, x in x_dict.items() if x is not None} | dict(num_nodes or {})


def _features(x_dict: Features, name: str, channels: int, like: Tensor) -> Tensor:
    """A type's features, given its nodes' states. A type with no nodes in this graph needs none."""
    x = x_dict.get(name)
    if not channels or not len(like):
        return like.new_zeros(len(like), channels)
    if x is None or x.shape != (len(like), channels):
        raise DataError(f"x_dict[{name!r}] must have the shape [{len(like)}, {channels}], as in_channels says.")
    return x.to(like.dtype)


class PropInit(nn.Module):
    """Starting vectors for every node, from its type, its partition and its surroundings (PropInit eqs. 3 to 8).

    The first call runs METIS on its graph, unless `partition` has been called. The answer is kept by node index, in the
    state dict. A node with a later index takes the partition that most of its neighbours have.

    Args:
        metadata: PyG's `(node_types, edge_types)`, as `HeteroData.metadata()` gives it.
        width: The length of each node's vector.
        in_channels: The number of features of each node type that has any. They are joined to the type's vectors
            through one layer (section IV-C).
        partitions: The paper's P, how many parts METIS cuts the graph into; or one P for each of several levels.
        nested: Whether each level splits the parts of the one before. Each P must then be a multiple of the last.
        rounds: The paper's K, how many times the vectors are propagated.
        propagation: How a round combines neighbours: "gat" by attention, or "mean" or "sum" with no parameters.
        seed: For METIS. The weights follow torch's own seed.

    Example:
        `vectors = PropInit(data.metadata(), 16)({}, data.edge_index_dict, num_nodes=data.num_nodes_dict)`
    """

    def __init__(
        self,
        metadata: Metadata,
        width: int = 16,
        *,
        in_channels: Mapping[str, int] | None = None,
        partitions: int | Sequence[int] = 4,
        nested: bool = False,
        rounds: int = 3,
        propagation: Propagation = "gat",
        seed: int = 0,
    ) -> None:
        super().__init__()
        chosen = {
            "width": width,
            "partitions": partitions,
            "nested": nested,
            "rounds": rounds,
            "propagation": propagation,
        }
        node_types, edge_types = metadata
        self.settings = request_settings("propinit", chosen).settings
        self.seed = seed
        self.converter = Converter(list(node_types), list(edge_types))
        self.in_channels = dict(in_channels or {})
        _check_names(self.in_channels, node_types, "in_channels")
        self.initializer = Initializer(len(node_types), self.settings)
        self.joins = nn.ModuleList(nn.Linear(width + channels, width) for channels in self.in_channels.values())
        self.parts: dict[str, Tensor] = {}  # per type, int16 [nodes, levels]

    def get_extra_state(self) -> dict[str, Tensor]:
        return self.parts

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self.parts = {name: parts.cpu() for name, parts in state.items()}

    def partition(self, edge_index_dict: Mapping[EdgeType, Tensor], num_nodes: Mapping[str, int] | None = None) -> None:
        """Run METIS on the training graph. Call it yourself before training on a loader's subgraphs.

        Args:
            edge_index_dict: The whole training graph's edges, as [2, edges] for each edge type.
            num_nodes: The number of nodes of each type, where the edges may not show it.
        """
        counts = self.converter.count(num_nodes or {}, edge_index_dict, {})
        edges = self.converter.topology(counts, edge_index_dict, {}).edges
        notes: list[Note] = []
        parts = torch.from_numpy(partition(edges, self.settings.levels, self.settings.nested, self.seed, notes))
        self.parts = dict(zip(self.converter.node_types, parts.split(counts), strict=True))
        for note in notes:
            warnings.warn(note.text, PropsageWarning, stacklevel=2)

    def forward(
        self,
        x_dict: Features,
        edge_index_dict: Mapping[EdgeType, Tensor],
        *,
        num_nodes: Mapping[str, int] | None = None,
        n_id_dict: Mapping[str, Tensor] | None = None,
    ) -> dict[str, Tensor]:
        """Work out every node's vector.

        Args:
            x_dict: The features, as [nodes, channels], of each type that `in_channels` names.
            edge_index_dict: The edges, as [2, edges] for each edge type.
            num_nodes: The number of nodes of each type, where the other arguments may not show it.
            n_id_dict: In a subgraph, each node's index in the training graph, as PyG's loaders give it.

        Returns:
            [nodes, width] for each node type.
        """
        stated = _sizes(x_dict, num_nodes) | _sizes(n_id_dict or {})
        if not self.parts:
            if n_id_dict is not None:
                raise SettingError("Call partition() on the whole training graph before passing a subgraph.")
            self.partition(edge_index_dict, stated)
        least = _sizes(self.parts) if n_id_dict is None else {}
        counts = self.converter.count(stated, edge_index_dict, least)
        topology = self.converter.topology(counts, edge_index_dict, {})
        fitted = []
        for (name, parts), count in zip(self.parts.items(), counts, strict=True):
            ids = n_id_dict[name].cpu().numpy() if n_id_dict and name in n_id_dict else np.arange(count)
            padded = np.pad(parts.numpy(), [(0, 1), (0, 0)], constant_values=-1)  # its last row is for new nodes
            fitted.append(padded[ids.clip(max=len(parts))])
        starts = starting_slots(
            topology.edges, topology.types, np.concatenate(fitted), self.settings.levels, len(counts)
        )
        states = dict(zip(self.parts, self.initializer(starts, topology, after=0).split(counts), strict=True))
        for (name, channels), join in zip(self.in_channels.items(), self.joins, strict=True):
            joined = torch.cat([states[name], _features(x_dict, name, channels, states[name])], 1)
            states[name] = functional.leaky_relu(join(joined), LEAK)
        return states


class HetSAGE(nn.Module):
    """A layer per type into one space, message passing through an edge network, and a readout (HetSAGE eqs. 1 to 3).

    Sampling is the caller's: pass a whole graph, or a loader's disjoint subgraphs.

    Args:
        metadata: PyG's `(node_types, edge_types)`, as `HeteroData.metadata()` gives it.
        width: The length of each node's state.
        in_channels: The number of features of each node type. A type that is left out starts from one learned vector.
        edge_channels: The number of attributes of each edge type that has any. The edge network reads an edge's type,
            one-hot, and then its attributes.
        out_channels: The size of the readout. With None there is none, and the states themselves are returned.
        layers: The number of message-passing layers.
        aggregation: Whether a node takes the "mean" or the "sum" of its messages.

    Example:
        `HetSAGE(data.metadata(), in_channels={"paper": 128}, out_channels=7)(data.x_dict, data.edge_index_dict)`
    """

    def __init__(
        self,
        metadata: Metadata,
        width: int = 32,
        *,
        in_channels: Mapping[str, int] | None = None,
        edge_channels: Mapping[EdgeType, int] | None = None,
        out_channels: int | None = None,
        layers: int = 2,
        aggregation: Literal["mean", "sum"] = "mean",
    ) -> None:
        super().__init__()
        request_settings("hetsage", {"width": width, "layers": layers, "aggregation": aggregation})  # checks them
        node_types, edge_types = metadata
        _check_names(in_channels or {}, node_types, "in_channels")
        _check_names(edge_channels or {}, edge_types, "edge_channels")
        self.converter = Converter(list(node_types), list(edge_types), dict(edge_channels or {}))
        self.in_channels = {name: (in_channels or {}).get(name, 0) for name in node_types}
        self.embeddings = nn.ModuleList(nn.Linear(max(channels, 1), width) for channels in self.in_channels.values())
        mean = aggregation == "mean"
        self.layers = nn.ModuleList(Sage(self.converter.channels, width, mean) for _ in range(layers))
        self.readout = nn.Identity() if out_channels is None else nn.Linear(width, out_channels)

    def forward(
        self,
        x_dict: Features,
        edge_index_dict: Mapping[EdgeType, Tensor],
        edge_attr_dict: Mapping[EdgeType, Tensor] | None = None,
        *,
        num_nodes: Mapping[str, int] | None = None,
    ) -> dict[str, Tensor]:
        """Work out every node's output.

        Args:
            x_dict: The features, as [nodes, channels], of each type that `in_channels` names.
            edge_index_dict: The edges, as [2, edges] for each edge type.
            edge_attr_dict: The attributes, as [edges, channels], of each type that `edge_channels` names. They are
                data, and get no gradient.
            num_nodes: The number of nodes of each type, where the other arguments may not show it.

        Returns:
            [nodes, out_channels] for each node type, or [nodes, width] if there is no readout.
        """
        counts = self.converter.count(_sizes(x_dict, num_nodes), edge_index_dict, {})
        topology = self.converter.topology(counts, edge_index_dict, edge_attr_dict or {})
        embedded = []
        for (name, channels), embedding, count in zip(self.in_channels.items(), self.embeddings, counts, strict=True):
            ones = next(embedding.parameters()).new_ones(count, 1)
            embedded.append(embedding(_features(x_dict, name, channels, ones) if channels else ones))
        states = run_layers(self.layers, functional.leaky_relu(torch.cat(embedded), LEAK), topology, after=0)
        return dict(zip(self.in_channels, self.readout(states).split(counts), strict=True))
