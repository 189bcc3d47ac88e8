"""The three operations that every layer is made of. Kernels run them where they can, and plain torch elsewhere."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from propsage.arrays.ragged import Sparse, offsets_of
from propsage.kernels.lanes import LANES
from propsage.nn import reference
from propsage.nn.fused import SPAN, Aggregate, Attend, Multiply, call


def aggregate(
    matrix: Sparse, states: Tensor, bias: Tensor | None = None, slope: float = 1.0, weights: Tensor | None = None
) -> Tensor:
    """leaky_relu(matrix @ states + bias, slope). Learned `weights` replace the matrix's values."""
    _check_rows(matrix, states)
    if not _fusable(states):
        return reference.aggregate(matrix, states, bias, slope, weights)
    out = call(Aggregate, matrix, _widen(states), None if bias is None else _widen(bias), float(slope), weights)
    return _narrow(out, states.shape[1])


def attend(matrix: Sparse, states: Tensor, vectors: Tensor, bias: Tensor, slope: float = 1.0) -> Tensor:
    """One head of graph attention. Target i is source i too, and `vectors` score a node as source and as target."""
    _check_rows(matrix, states)
    if not _fusable(states):
        return reference.attend(matrix, states, vectors, bias, slope)
    out = call(Attend, matrix, _widen(states), _widen(vectors), _widen(bias), float(slope))
    return _narrow(out, states.shape[1])


def multiply(rows: Tensor, spans: np.ndarray, groups: np.ndarray, matrices: Tensor) -> Tensor:
    """Each span of rows times its group's matrix: [rows, inner], [groups, inner, width] -> [rows, width]."""
    if rows.shape != (spans[-1], matrices.shape[1]):
        raise ValueError(f"Expected {spans[-1]} rows of width {matrices.shape[1]}, not {tuple(rows.shape)}.")
    if not _fusable(rows):
        return reference.multiply(rows, spans, groups, matrices)
    if rows.shape[1] % LANES:
        matrices = _widen(matrices.mT).mT
    out = call(Multiply, _widen(rows), spans, groups, _widen(matrices))
    return _narrow(out, matrices.shape[2])


def prepare(matrix: Sparse, device: torch.device, training: bool) -> None:
    """Do ahead of time what the operations above need of a matrix: move it to a GPU, or transpose it."""
    if device.type != "cpu":
        reference.move(matrix, device)
    elif training:
        _ = matrix.transposed


def linear(rows: Tensor, matrix: Tensor) -> Tensor:
    """rows @ matrix."""
    return multiply(rows, *_one_group(len(rows)), matrix[None])


def cut_spans(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split consecutive groups of rows into spans that threads can share: their offsets, and their groups.

    >>> cut_spans(np.array([3, 0, 1500]))
    (array([   0,    3, 1027, 1503]), array([0, 2, 2]))
    """
    if sizes.max(initial=0) <= SPAN:
        groups = sizes.nonzero()[0]
        return offsets_of(sizes[groups]), groups
    pieces = -(-sizes // SPAN)
    offsets = offsets_of(sizes)
    groups = np.arange(len(sizes)).repeat(pieces)
    starts = offsets[groups] + SPAN * (np.arange(len(groups)) - offsets_of(pieces)[groups])
    return np.append(starts, offsets[-1]), groups


@lru_cache(maxsize=64)
def _one_group(rows: int) -> tuple[np.ndarray, np.ndarray]:
    return cut_spans(np.array([rows]))


def _check_rows(matrix: Sparse, states: Tensor) -> None:
    if len(states) != matrix.columns:
        raise ValueError(f"Expected the states of {matrix.columns} nodes, not {len(states)}.")


def _fusable(states: Tensor) -> bool:
    return states.is_cpu and states.dtype == torch.float32


def _widen(tensor: Tensor) -> Tensor:
    """Pad the last axis with zeros, to the multiple of LANES that the kernels need."""
    spare = -tensor.shape[-1] % LANES
    return functional.pad(tensor, (0, spare)) if spare else tensor


def _narrow(tensor: Tensor, width: int) -> Tensor:
    return tensor[:, :width] if width % LANES else tensor
