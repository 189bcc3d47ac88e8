"""The three graph operations in plain torch. They run on any device and dtype, and the kernels are tested on them."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from propsage.arrays.ragged import Sparse
from propsage.kernels.attention import LIMIT, SLOPE

_moved: WeakKeyDictionary[Sparse, dict[tuple[str, torch.device], Tensor]] = WeakKeyDictionary()


def _on_device(matrix: Sparse, name: str, device: torch.device) -> Tensor:
    """One of the matrix's arrays on the device. A whole graph is moved there once, and not in every epoch."""
    parts = _moved.setdefault(matrix, {})
    if (name, device) not in parts:
        with torch.inference_mode(False):
            tensor = torch.from_numpy(getattr(matrix.entries, name)).to(device, non_blocking=True)
            parts[name, device] = tensor if name == "values" else tensor.long()
    return parts[name, device]


def move(matrix: Sparse, device: torch.device) -> None:
    """Put a matrix on a device ahead of its use."""
    for name in ("slots", "offsets", "values"):
        _on_device(matrix, name, device)


def aggregate(matrix: Sparse, states: Tensor, bias: Tensor | None, slope: float, weights: Tensor | None) -> Tensor:
    total = functional.embedding_bag(
        _on_device(matrix, "slots", states.device),
        states,
        _on_device(matrix, "offsets", states.device),
        mode="sum",
        per_sample_weights=_on_device(matrix, "values", states.device).to(states) if weights is None else weights,
        include_last_offset=True,
    )
    return functional.leaky_relu(total if bias is None else total + bias, slope)


def multiply(rows: Tensor, spans: np.ndarray, groups: np.ndarray, matrices: Tensor) -> Tensor:
    present, firsts = np.unique(groups, return_index=True)
    pieces = rows.split(np.diff(spans[firsts], append=spans[-1]).tolist()) if len(groups) else ()
    products = [piece @ matrices[group] for piece, group in zip(pieces, present, strict=True)]
    # The empty product keeps the result differentiable when there are no rows.
    return torch.cat([rows[:0] @ matrices.sum(0), *products])


def attend(matrix: Sparse, states: Tensor, vectors: Tensor, bias: Tensor, slope: float) -> Tensor:
    sources = _on_device(matrix, "slots", states.device)
    targets = _on_device(matrix, "rows", states.device)
    scores = (states @ vectors.T).clamp(-LIMIT, LIMIT)
    scores = functional.leaky_relu(scores[sources, 0] + scores[targets, 1], SLOPE)
    zeros = scores.new_zeros(len(matrix.entries))
    largest = zeros.scatter_reduce(0, targets, scores.detach(), "amax", include_self=False)
    weights = (scores - largest[targets]).exp()
    return aggregate(matrix, states, bias, slope, weights / zeros.index_add(0, targets, weights)[targets])
