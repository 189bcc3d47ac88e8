"""Weighted sums over neighbours, and their gradients. No tensor of edges by width is ever made."""

import numpy as np
from numpy import ndarray

from propsage.kernels.lanes import LANES, add_scaled, dot, leak, load, store, zeros
from propsage.kernels.launch import kernel


@kernel
def sum_neighbors(
    start: int,
    stop: int,
    offsets: ndarray,
    sources: ndarray,
    weights: ndarray,
    states: ndarray,
    bias: ndarray,
    slope: float,
    out: ndarray,
    block: tuple[int, ...],
) -> None:
    """out[target] = leaky_relu(bias[0] + sum of weights[edge] * states[sources[edge]], slope)."""
    for target in range(start, stop):
        for channel in range(0, states.shape[1], LANES * len(block)):
            total = load(bias, 0, channel, block)
            for edge in range(np.uint64(offsets[target]), np.uint64(offsets[target + 1])):
                total = add_scaled(total, weights[edge], load(states, sources[edge], channel, block))
            store(out, target, channel, leak(total, total, slope))


@kernel
def dot_neighbors(
    start: int,
    stop: int,
    offsets: ndarray,
    sources: ndarray,
    states: ndarray,
    gradient: ndarray,
    out: ndarray,
    block: tuple[int, ...],
) -> None:
    """out[edge] = gradient[target] . states[sources[edge]]: the gradient of the weights."""
    for target in range(start, stop):
        for edge in range(offsets[target], offsets[target + 1]):
            total = np.float32(0)
            for channel in range(0, states.shape[1], LANES * len(block)):
                total += dot(load(gradient, target, channel, block), load(states, sources[edge], channel, block))
            out[edge] = total


@kernel
def undo_activation(
    start: int,
    stop: int,
    spans: ndarray,
    gradient: ndarray,
    activated: ndarray,
    slope: float,
    out: ndarray,
    bias_gradient: ndarray,
    block: tuple[int, ...],
) -> None:
    """The gradient before leaky_relu, and its sum over each span of rows."""
    for span in range(start, stop):
        for channel in range(0, out.shape[1], LANES * len(block)):
            total = zeros(block)
            for row in range(spans[span], spans[span + 1]):
                output = load(activated, row, channel, block)
                row_gradient = leak(load(gradient, row, channel, block), output, slope)
                store(out, row, channel, row_gradient)
                total = add_scaled(total, 1, row_gradient)
            store(bias_gradient, span, channel, total)


@kernel
def order_by_group(groups: ndarray, offsets: ndarray, order: ndarray) -> None:
    """A stable counting sort. `offsets` comes in as zeros, two longer than the number of groups."""
    for group in groups:
        offsets[group + 2] += 1
    for position in range(2, len(offsets)):
        offsets[position] += offsets[position - 1]
    for item in range(len(groups)):
        order[offsets[groups[item] + 1]] = item
        offsets[groups[item] + 1] += 1


@kernel
def transpose(
    offsets: ndarray,
    sources: ndarray,
    weights: ndarray,
    new_offsets: ndarray,
    new_sources: ndarray,
    new_weights: ndarray,
) -> None:
    """The same edges, grouped by source. `new_offsets` comes in as zeros, two longer than the number of sources."""
    for source in sources:
        new_offsets[source + 2] += 1
    for position in range(2, len(new_offsets)):
        new_offsets[position] += new_offsets[position - 1]
    for target in range(len(offsets) - 1):
        for edge in range(offsets[target], offsets[target + 1]):
            position = new_offsets[sources[edge] + 1]
            new_offsets[sources[edge] + 1] = position + 1
            new_sources[position] = target
            new_weights[position] = weights[edge]
