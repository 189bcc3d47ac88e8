"""The kernels as autograd functions, for float32 tensors on the CPU whose width is a multiple of LANES."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from propsage.arrays.ragged import Ragged, Sparse
from propsage.kernels import attention
from propsage.kernels.aggregate import dot_neighbors, sum_neighbors, undo_activation
from propsage.kernels.dense import multiply_rows, sum_outer_products
from propsage.kernels.lanes import LANES, block_for
from propsage.kernels.launch import launch
from propsage.kernels.scratch import blank

SPAN = 1024  # rows per partial sum; fixed, so that gradients do not depend on the number of threads


class _NoGradient:
    needs_input_grad = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """There will be no backward pass."""


def call(function: type[Function], *arguments: Any) -> Tensor:
    """On one example's subgraph, autograd's bookkeeping would cost as much as the kernel."""
    return function.apply(*arguments) if torch.is_grad_enabled() else function.forward(_NoGradient(), *arguments)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _sum(edges: Ragged, weights: np.ndarray, states: np.ndarray, bias: np.ndarray | None, slope: float) -> np.ndarray:
    width = states.shape[1]
    out = blank(len(edges), width)
    bias = np.zeros((1, width), np.float32) if bias is None else bias[None]
    arguments = edges.offsets, edges.slots, weights, states, bias, slope, out, block_for(width)
    launch(sum_neighbors, edges.offsets, *arguments, cost=width // LANES)
    return out


def _before_activation(gradient: Tensor, activated: Tensor, slope: float) -> tuple[np.ndarray, Tensor]:
    """The gradient at the sum, and at the bias."""
    count, width = gradient.shape
    spans = np.append(np.arange(0, count, SPAN), count)
    out, sums = blank(count, width), blank(len(spans) - 1, width)
    arguments = spans, _array(gradient), _array(activated), slope, out, sums, block_for(width)
    launch(undo_activation, spans, *arguments, cost=width // LANES)
    return out, torch.from_numpy(sums.sum(0))


class Aggregate(Function):
    @staticmethod
    def forward(
        ctx: Any, matrix: Sparse, states: Tensor, bias: Tensor | None, slope: float, weights: Tensor | None
    ) -> Tensor:
        values = matrix.entries.values if weights is None else _array(weights)
        out = torch.from_numpy(
            _sum(matrix.entries, values, _array(states), None if bias is None else _array(bias), slope)
        )
        ctx.matrix, ctx.slope = matrix, slope
        if weights is not None:
            ctx.matrix = Sparse(Ragged(matrix.entries.offsets, matrix.entries.slots, values), matrix.columns)
        ctx.save_for_backward(None if weights is None else states, None if bias is None and slope == 1 else out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, out = ctx.saved_tensors
        flowing, for_bias = (_array(gradient), None) if out is None else _before_activation(gradient, out, ctx.slope)
        for_states = for_weights = None
        if ctx.needs_input_grad[1]:
            back = ctx.matrix.transposed
            for_states = torch.from_numpy(_sum(back, back.values, flowing, None, 1.0))
        if ctx.needs_input_grad[4]:
            edges = ctx.matrix.entries
            for_weights = torch.from_numpy(np.empty_like(edges.values))
            arguments = _array(states), flowing, for_weights.numpy(), block_for(states.shape[1])
            launch(dot_neighbors, edges.offsets, edges.offsets, edges.slots, *arguments)
        return None, for_states, for_bias if ctx.needs_input_grad[2] else None, None, for_weights


def _multiply(rows: np.ndarray, spans: np.ndarray, groups: np.ndarray, matrices: np.ndarray) -> Tensor:
    width = matrices.shape[2]
    out = blank(len(rows), width)
    cost = rows.shape[1] * width // 128
    launch(multiply_rows, spans, spans, groups, rows, matrices, out, block_for(width), cost=cost)
    return torch.from_numpy(out)


def _outer_products(rows: np.ndarray, gradient: np.ndarray, spans: np.ndarray) -> Tensor:
    inner, width = rows.shape[1], gradient.shape[1]
    sums = torch.zeros(len(spans) - 1, inner, width, dtype=torch.float32, device="cpu")
    launch(sum_outer_products, spans, spans, rows, gradient, sums.numpy(), block_for(width), cost=inner * width // 128)
    return sums


class Multiply(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, spans: np.ndarray, groups: np.ndarray, matrices: Tensor) -> Tensor:
        ctx.spans, ctx.groups = spans, groups
        ctx.save_for_backward(rows, matrices)
        return _multiply(_array(rows), spans, groups, _array(matrices))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, matrices = ctx.saved_tensors
        flowing, for_rows = _array(gradient), None
        if ctx.needs_input_grad[0]:
            for_rows = _multiply(flowing, ctx.spans, ctx.groups, _array(matrices.mT))
        sums = _outer_products(_array(rows), flowing, ctx.spans)
        return for_rows, None, None, torch.zeros_like(matrices).index_add_(0, torch.from_numpy(ctx.groups), sums)


class Attend(Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, states: Tensor, vectors: Tensor, bias: Tensor, slope: float) -> Tensor:
        edges, values, width = matrix.entries, _array(states), states.shape[1]
        block = block_for(width)
        exponents, saved, out = blank(len(values), 3), blank(len(edges), 3), blank(len(edges), width)
        tilt = blank(len(edges) if any(ctx.needs_input_grad) else 0, width)
        launch(attention.score_nodes, len(values), values, _array(vectors), exponents, block, cost=width // LANES)
        factors = np.exp(exponents, out=blank(len(values), 3))
        arguments = values, factors, _array(bias)[None], slope, out, saved, tilt, block
        launch(attention.attend, edges.offsets, edges.offsets, edges.slots, *arguments, cost=2)
        result = torch.from_numpy(out)
        ctx.matrix, ctx.slope, ctx.kept = matrix, slope, (exponents, factors, saved, tilt)
        ctx.save_for_backward(states, vectors, bias, result)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, vectors, bias, out = ctx.saved_tensors
        (exponents, factors, saved, tilt), back, values = ctx.kept, ctx.matrix.transposed, _array(states)
        block = block_for(values.shape[1])
        flowing, for_bias = _before_activation(gradient, out, ctx.slope)
        for_scores, for_states = np.zeros((len(values), 4), np.float32), blank(*values.shape)
        arguments = flowing, _array(out), _array(bias)[None], ctx.slope, tilt, exponents, saved, for_scores, block
        launch(attention.attend_back_to_targets, len(out), *arguments, cost=4)
        inputs = values, _array(vectors), exponents, factors, saved, flowing, for_scores, for_states, block
        launch(attention.attend_back_to_sources, back.offsets, back.offsets, back.slots, *inputs, cost=2)
        spans = np.append(np.arange(0, len(values), SPAN), len(values))
        for_vectors = _outer_products(for_scores, values, spans).sum(0)[:2]
        return None, torch.from_numpy(for_states), for_vectors, for_bias, None
