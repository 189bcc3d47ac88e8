"""The three graph operations in plain torch. They run on any device and dtype, and the kernels are tested on them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from propsage.kernels.attention import LIMIT, SLOPE
from propsage.ragged import Sparse


def _indices(array: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(array).to(like.device).long()


def aggregate(matrix: Sparse, states: Tensor, bias: Tensor | None, slope: float, weights: Tensor | None) -> Tensor:
    edges = matrix.entries
    total = functional.embedding_bag(
        _indices(edges.slots, states),
        states,
        _indices(edges.offsets, states),
        mode="sum",
        per_sample_weights=torch.from_numpy(edges.values).to(states) if weights is None else weights,
        include_last_offset=True,
    )
    return functional.leaky_relu(total if bias is None else total + bias, slope)


def multiply(rows: Tensor, spans: np.ndarray, groups: np.ndarray, matrices: Tensor) -> Tensor:
    present, firsts = np.unique(groups, return_index=True)
    pieces = rows.split(np.diff(spans[firsts], append=spans[-1]).tolist()) if len(groups) else ()
    products = [piece @ matrices[group] for piece, group in zip(pieces, present, strict=True)]
    return torch.cat([rows[:0] @ matrices.sum(0), *products])


def attend(matrix: Sparse, states: Tensor, vectors: Tensor, bias: Tensor, slope: float) -> Tensor:
    sources, targets = _indices(matrix.entries.slots, states), _indices(matrix.entries.rows, states)
    scores = (states @ vectors.T).clamp(-LIMIT, LIMIT)
    scores = functional.leaky_relu(scores[sources, 0] + scores[targets, 1], SLOPE)
    nothing = scores.new_zeros(len(matrix.entries))
    largest = nothing.scatter_reduce(0, targets, scores.detach(), "amax", include_self=False)
    weights = (scores - largest[targets]).exp()
    return aggregate(matrix, states, bias, slope, weights / nothing.index_add(0, targets, weights)[targets])
