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
    """Stands in for autograd's context."""

    needs_input_grad = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """There will be no backward pass."""


def call(function: type[Function], *arguments: Any) -> Tensor:
    """Apply a function, without autograd if gradients are off. On one subgraph it would cost as much as the kernel."""
    return function.apply(*arguments) if torch.is_grad_enabled() else function.forward(_NoGradient(), *arguments)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _sum(edges: Ragged, states: np.ndarray, bias: np.ndarray | None, slope: float) -> np.ndarray:
    width = states.shape[1]
    out = blank(len(edges), width)
    bias = np.zeros((1, width), np.float32) if bias is None else bias[None]
    arguments = edges.offsets, edges.slots, edges.values, states, bias, slope, out, block_for(width)
    launch(sum_neighbors, edges.offsets, *arguments, cost=width // LANES)
    return out


def _spans(rows: int) -> np.ndarray:
    return np.append(np.arange(0, rows, SPAN), rows)


def _before_activation(gradient: Tensor, activated: Tensor, slope: float) -> tuple[np.ndarray, Tensor]:
    """The gradient at the sum, and at the bias."""
    count, width = gradient.shape
    spans = _spans(count)
    out = blank(count, width)
    span_sums = blank(len(spans) - 1, width)
    arguments = spans, _array(gradient), _array(activated), slope, out, span_sums, block_for(width)
    launch(undo_activation, spans, *arguments, cost=width // LANES)
    return out, torch.from_numpy(span_sums.sum(0))


class Aggregate(Function):
    """`ops.aggregate`."""

    @staticmethod
    def forward(
        ctx: Any, matrix: Sparse, states: Tensor, bias: Tensor | None, slope: float, weights: Tensor | None
    ) -> Tensor:
        if weights is not None:
            matrix = Sparse(Ragged(matrix.entries.offsets, matrix.entries.slots, _array(weights)), matrix.columns)
        out = torch.from_numpy(_sum(matrix.entries, _array(states), None if bias is None else _array(bias), slope))
        ctx.matrix = matrix
        ctx.slope = slope
        is_plain_sum = bias is None and slope == 1
        ctx.save_for_backward(None if weights is None else states, None if is_plain_sum else out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, out = ctx.saved_tensors
        _, needs_states, needs_bias, _, needs_weights = ctx.needs_input_grad
        states_gradient = bias_gradient = weights_gradient = None
        if out is None:
            sum_gradient = _array(gradient)
        else:
            sum_gradient, bias_gradient = _before_activation(gradient, out, ctx.slope)
        if needs_states:
            states_gradient = torch.from_numpy(_sum(ctx.matrix.transposed, sum_gradient, bias=None, slope=1.0))
        if needs_weights:
            edges = ctx.matrix.entries
            weights_gradient = torch.from_numpy(np.empty_like(edges.values))
            arguments = _array(states), sum_gradient, weights_gradient.numpy(), block_for(states.shape[1])
            launch(dot_neighbors, edges.offsets, edges.offsets, edges.slots, *arguments)
        return None, states_gradient, bias_gradient if needs_bias else None, None, weights_gradient


def _multiply(rows: np.ndarray, spans: np.ndarray, groups: np.ndarray, matrices: np.ndarray) -> Tensor:
    width = matrices.shape[2]
    out = blank(len(rows), width)
    cost = rows.shape[1] * width // 128
    launch(multiply_rows, spans, spans, groups, rows, matrices, out, block_for(width), cost=cost)
    return torch.from_numpy(out)


def _outer_products(rows: np.ndarray, gradient: np.ndarray, spans: np.ndarray) -> Tensor:
    """[spans, inner, width]: rows.T @ gradient, over each span."""
    inner = rows.shape[1]
    width = gradient.shape[1]
    sums = torch.zeros(len(spans) - 1, inner, width, dtype=torch.float32, device="cpu")
    launch(sum_outer_products, spans, spans, rows, gradient, sums.numpy(), block_for(width), cost=inner * width // 128)
    return sums


class Multiply(Function):
    """`ops.multiply`."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, spans: np.ndarray, groups: np.ndarray, matrices: Tensor) -> Tensor:
        ctx.spans = spans
        ctx.groups = groups
        ctx.save_for_backward(rows, matrices)
        return _multiply(_array(rows), spans, groups, _array(matrices))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, matrices = ctx.saved_tensors
        out_gradient = _array(gradient)
        rows_gradient = None
        if ctx.needs_input_grad[0]:
            rows_gradient = _multiply(out_gradient, ctx.spans, ctx.groups, _array(matrices.mT))
        if not ctx.needs_input_grad[3]:
            return rows_gradient, None, None, None
        span_sums = _outer_products(_array(rows), out_gradient, ctx.spans)
        matrices_gradient = torch.zeros_like(matrices).index_add_(0, torch.from_numpy(ctx.groups), span_sums)
        return rows_gradient, None, None, matrices_gradient


class Attend(Function):
    """`ops.attend`. `kernels.attention` describes the arrays that pass between its kernels."""

    @staticmethod
    def forward(ctx: Any, matrix: Sparse, states: Tensor, vectors: Tensor, bias: Tensor, slope: float) -> Tensor:
        edges = matrix.entries
        values = _array(states)
        nodes, width = values.shape
        block = block_for(width)
        exponents = blank(nodes, 3)
        launch(attention.score_nodes, nodes, values, _array(vectors), exponents, block, cost=width // LANES)
        factors = np.exp(exponents, out=blank(nodes, 3))

        out = blank(len(edges), width)
        saved = blank(len(edges), 3)
        derivative = blank(len(edges) if any(ctx.needs_input_grad) else 0, width)
        arguments = values, factors, _array(bias)[None], slope, out, saved, derivative, block
        launch(attention.attend, edges.offsets, edges.offsets, edges.slots, *arguments, cost=2)
        result = torch.from_numpy(out)
        ctx.matrix = matrix
        ctx.slope = slope
        ctx.arrays = exponents, factors, saved, derivative
        ctx.save_for_backward(states, vectors, bias, result)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, vectors, bias, out = ctx.saved_tensors
        exponents, factors, saved, derivative = ctx.arrays
        values = _array(states)
        nodes, width = values.shape
        block = block_for(width)
        sum_gradient, bias_gradient = _before_activation(gradient, out, ctx.slope)

        score_gradient = np.zeros((nodes, 4), np.float32)  # two are used; the outer products go four at a time
        inputs = sum_gradient, _array(out), _array(bias)[None], ctx.slope, derivative, exponents
        launch(attention.attend_back_to_targets, len(out), *inputs, saved, score_gradient, block, cost=4)

        edges = ctx.matrix.transposed
        states_gradient = blank(nodes, width)
        arguments = values, _array(vectors), exponents, factors, saved, sum_gradient, score_gradient, states_gradient
        launch(attention.attend_back_to_sources, edges.offsets, edges.offsets, edges.slots, *arguments, block, cost=2)
        vectors_gradient = _outer_products(score_gradient, values, _spans(nodes)).sum(0)[:2]
        return None, torch.from_numpy(states_gradient), vectors_gradient, bias_gradient, None
