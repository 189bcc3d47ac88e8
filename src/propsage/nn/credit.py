"""How much each input adds to a network's output, beside a typical input: its distance from that, times a gradient.

The gradient treats the scale of each layer norm as a constant (Ali et al. 2022). Otherwise an input that outweighs all
the others would seem to have no effect. The result is close to integrated gradients, for one pass instead of dozens.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from propsage.arrays.ragged import Ragged, Sparse
from propsage.nn import ops
from propsage.nn.network import Inputs, Network
from propsage.sampling import Batch


@dataclass(frozen=True, eq=False)
class SlotGroups:
    """The slots of one kind of input, in groups that get one credit each, such as a column's."""

    groups: np.ndarray  # int64 [slots]
    types: np.ndarray  # int64 [groups]: the type of node that has each
    typical: np.ndarray  # float32 [2, slots]: each slot's mean weight in other nodes of its type, and in examples


class Pools(NamedTuple):
    """Sets of nodes whose credits are added up. A pool's nodes are of one type, and are all examples or none."""

    of_nodes: np.ndarray  # int64 [nodes]
    types: np.ndarray  # int64 [pools]
    is_example: np.ndarray  # int64 [pools], 1 or 0


def slot_matrices(batch: Batch) -> dict[str, Sparse]:
    """The inputs that are weighted slots, by their names in `Inputs`."""
    return {"starts": batch.starts, "features": batch.features, "labels": batch.labels}


class _SteadyNorm(nn.Module):
    """A layer norm that passes no gradient through its scale."""

    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.weight = norm.weight
        self.bias = norm.bias
        self.eps = norm.eps

    def forward(self, states: Tensor) -> Tensor:
        return _Normalise.apply(states, self.weight, self.bias, self.eps)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        out, _, inverse_scale = torch.native_layer_norm(states, weight.shape, weight, bias, eps)
        ctx.save_for_backward(weight, inverse_scale)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, inverse_scale = ctx.saved_tensors
        gradient = gradient * weight
        return gradient.sub_(gradient.mean(1, keepdim=True)).mul_(inverse_scale), None, None, None


class NetworkCredit:
    """A frozen copy of a network, with the vectors of typical inputs. Threads can share one."""

    def __init__(self, network: Network, slots: Mapping[str, SlotGroups], pieces: np.ndarray, types: int) -> None:
        """`pieces` are the mean of the summaries' pieces, and `types` is the number of types of node."""
        self.network = network = copy.deepcopy(network).requires_grad_(False).eval()
        for module in list(network.modules()):
            for name, child in module.named_children():
                if isinstance(child, nn.LayerNorm):
                    setattr(module, name, _SteadyNorm(child))
        self._slots = slots
        self._pieces = torch.from_numpy(pieces)
        self._vectors: dict[str, Tensor] = {}
        if network.partitioned:
            self._vectors["starts"] = network.initializer.vectors
        if network.join is not None:
            vectors = network.features.detach()  # a slot that it does not read has stayed at zero, or has no vector
            for skipped in network.skipped:
                zeros = vectors.new_zeros(len(skipped), vectors.shape[1])
                vectors = torch.cat([vectors[: skipped.start], zeros, vectors[skipped.start :]])
            self._vectors["features"] = vectors
        if network.labelled:
            self._vectors["labels"] = torch.eye(len(network.labels))
        self._by_group = {}  # [2, groups, width]
        self._by_type = {}  # [2, types, width]
        for name, vectors in self._vectors.items():
            own = slots[name]
            by_slot = torch.from_numpy(own.typical)[:, :, None] * vectors
            self._by_group[name] = _summed(by_slot, own.groups, len(own.types))
            self._by_type[name] = _summed(self._by_group[name], own.types, types)

    def typical_outputs(self, batch: Batch) -> np.ndarray:
        """[examples, heads], if every value in each example's subgraph were typical, so that only its shape counts."""
        with torch.no_grad():
            inputs = self.network.inputs(batch)
            typical = {name: self._typical(name, batch) for name in self._vectors}
            if inputs.summaries is not None:
                typical["summaries"] = self._pieces.expand_as(inputs.summaries)
            return self.network.decoder(self.network.encode(inputs._replace(**typical), batch)).numpy()

    @torch.enable_grad()
    def credit(self, batch: Batch, pools: Pools, direction: np.ndarray) -> dict[str, np.ndarray]:
        """By kind of input, each group's credit in each pool, or each summary's in each example.

        `direction` is [examples, outputs], and weighs the outputs into the one number that is explained.
        """
        network = self.network
        matrices = slot_matrices(batch)
        weights = {name: torch.from_numpy(matrices[name].entries.values).requires_grad_() for name in self._vectors}
        read = {name: ops.aggregate(matrices[name], self._vectors[name], weights=weights[name]) for name in weights}
        if network.summaries is not None:
            assert batch.summaries is not None
            read["summaries"] = network.summaries.pieces(batch.summaries).requires_grad_()
        if not read:
            return {}
        starts = read["starts"] if network.partitioned else network.starting_vectors(batch)
        inputs = Inputs(starts, read.get("features"), read.get("labels"), read.get("summaries"))
        outputs = network.decoder(network.encode(inputs, batch))[:, : direction.shape[1]]
        wanted = [*read.values(), *weights.values()]
        gradients = torch.autograd.grad(outputs, wanted, torch.from_numpy(direction).float(), materialize_grads=True)
        at_inputs = dict(zip(read, gradients, strict=False))

        credit = {}
        for name, at_weights in zip(weights, gradients[len(read) :], strict=True):
            by_entry = (at_weights * weights[name].detach()).numpy()
            credit[name] = self._pooled(name, matrices[name].entries, by_entry, at_inputs[name], pools)
        if network.summaries is not None:
            assert batch.summaries is not None
            own = at_inputs["summaries"] * (read["summaries"].detach() - self._pieces)
            credit["summaries"] = np.zeros(batch.summaries.shape)
            credit["summaries"][:, network.summaries.columns.numpy()] = own.sum(2).numpy()
        return credit

    def _typical(self, name: str, batch: Batch) -> Tensor:
        """[nodes, width]. The examples are the first nodes."""
        by_type = self._by_type[name]
        rows = batch.topology.types[: len(slot_matrices(batch)[name].entries)].astype(np.int64)
        rows[: len(batch.roots)] += by_type.shape[1]
        return by_type.flatten(0, 1).index_select(0, torch.from_numpy(rows))

    def _pooled(self, name: str, entries: Ragged, by_entry: np.ndarray, gradient: Tensor, pools: Pools) -> np.ndarray:
        """float64 [pools, groups]: the credit of the entries, less that which typical ones would have."""
        slots = self._slots[name]
        shape = len(pools.types), len(slots.types)
        cells = (pools.of_nodes[: len(entries)] * shape[1]).repeat(entries.lengths) + slots.groups[entries.slots]
        actual = np.bincount(cells, by_entry, shape[0] * shape[1]).reshape(shape)
        pooled = _summed(gradient[None], pools.of_nodes[: len(entries)], shape[0])[0]
        others, own = (pooled @ self._by_group[name].mT).numpy()
        typical = np.where(pools.is_example[:, None], own, others)
        return actual - np.where(pools.types[:, None] == slots.types, typical, 0)


def _summed(vectors: Tensor, groups: np.ndarray, count: int) -> Tensor:
    """[copies, rows, width] -> [copies, count, width]: the sum of each group's rows."""
    sums = [part.new_zeros(count, part.shape[1]).index_add_(0, torch.from_numpy(groups), part) for part in vectors]
    return torch.stack(sums)
