"""Graph attention in one pass each way, with no exponential, dot product or stored value per edge.

An edge's weight is exp(leaky_relu(a + b)), where a belongs to its source and b to its target. The softmax cancels
a factor of exp(b), which leaves max(exp(a), exp(SLOPE a) exp((SLOPE - 1) b)). Those three exponentials are a
node's `factors`. An edge is on the positive side of the leaky ReLU where the first term is the larger.
"""

import numpy as np
from numpy import ndarray

from propsage.kernels.lanes import LANES, add_scaled, dot, leak, load, store, where_larger, zeros
from propsage.kernels.launch import kernel

SLOPE = 0.2
LIMIT = 50.0  # a and b are clamped to this, so float32 holds every weight with no shift by the largest

_ZERO = np.float32(0)
_ONE = np.float32(1)
_SLOPE = np.float32(SLOPE)
_LIMIT = np.float32(LIMIT)


@kernel
def score_nodes(
    start: int, stop: int, states: ndarray, vectors: ndarray, exponents: ndarray, block: tuple[int, ...]
) -> None:
    """exponents[node] = a, SLOPE a, (SLOPE - 1) b, where a, b = vectors @ states[node]."""
    for node in range(np.uint64(start), np.uint64(stop)):
        a = b = _ZERO
        for channel in range(0, states.shape[1], LANES * len(block)):
            state = load(states, node, channel, block)
            a += dot(state, load(vectors, 0, channel, block))
            b += dot(state, load(vectors, 1, channel, block))
        a = min(max(a, -_LIMIT), _LIMIT)
        b = min(max(b, -_LIMIT), _LIMIT)
        exponents[node, 0] = a
        exponents[node, 1] = SLOPE * a
        exponents[node, 2] = (SLOPE - 1) * b


@kernel
def attend(
    start: int,
    stop: int,
    offsets: ndarray,
    sources: ndarray,
    states: ndarray,
    factors: ndarray,
    bias: ndarray,
    slope: float,
    out: ndarray,
    saved: ndarray,
    derivative: ndarray,
    block: tuple[int, ...],
) -> None:
    """out[target] = leaky_relu(bias[0] + the softmax-weighted sum of its sources' states, slope).

    Unless `derivative` is empty, it gets the sum's derivative with respect to (SLOPE - 1) b, for the backward pass,
    and saved[target] gets one and the target's factor, each over the softmax's denominator.
    """
    for target in range(np.uint64(start), np.uint64(stop)):
        target_factor = factors[target, 2]
        for channel in range(0, states.shape[1], LANES * len(block)):
            total = negative_total = zeros(block)
            denominator = negative_weights = _ZERO
            for edge in range(np.uint64(offsets[target]), np.uint64(offsets[target + np.uint64(1)])):
                source = np.uint32(sources[edge])
                positive = factors[source, 0]
                negative = factors[source, 1] * target_factor
                weight = where_larger(positive, negative, positive, negative)
                state = load(states, source, channel, block)
                total = add_scaled(total, weight, state)
                denominator += weight
                if len(derivative):
                    negative_weight = where_larger(positive, negative, _ZERO, negative)
                    negative_total = add_scaled(negative_total, negative_weight, state)
                    negative_weights += negative_weight
            inverse = _ONE / denominator
            total = add_scaled(zeros(block), inverse, total)
            if len(derivative):
                saved[target, 0] = inverse
                saved[target, 1] = target_factor * inverse
                negative_total = add_scaled(negative_total, -negative_weights, total)
                store(derivative, target, channel, add_scaled(zeros(block), inverse, negative_total))
            total = add_scaled(total, 1, load(bias, 0, channel, block))
            store(out, target, channel, leak(total, total, slope))


@kernel
def attend_back_to_targets(
    start: int,
    stop: int,
    gradient: ndarray,
    out: ndarray,
    bias: ndarray,
    slope: float,
    derivative: ndarray,
    exponents: ndarray,
    saved: ndarray,
    score_gradient: ndarray,
    block: tuple[int, ...],
) -> None:
    """The gradient of b, and in saved[target, 2] the gradient's dot product with the weighted sum."""
    inverse_slope = 1 / slope if slope else 0.0  # where a plain ReLU lost the sum, the gradient is zero anyway
    for target in range(np.uint64(start), np.uint64(stop)):
        dot_with_sum = dot_with_derivative = _ZERO
        for channel in range(0, out.shape[1], LANES * len(block)):
            target_gradient = load(gradient, target, channel, block)
            activated = load(out, target, channel, block)
            weighted_sum = add_scaled(leak(activated, activated, inverse_slope), -1, load(bias, 0, channel, block))
            dot_with_sum += dot(target_gradient, weighted_sum)
            dot_with_derivative += dot(target_gradient, load(derivative, target, channel, block))
        saved[target, 2] = dot_with_sum
        is_clamped = abs(exponents[target, 2]) >= (1 - SLOPE) * LIMIT
        score_gradient[target, 1] = 0.0 if is_clamped else (SLOPE - 1) * dot_with_derivative


@kernel
def attend_back_to_sources(
    start: int,
    stop: int,
    offsets: ndarray,
    targets: ndarray,
    states: ndarray,
    vectors: ndarray,
    exponents: ndarray,
    factors: ndarray,
    saved: ndarray,
    gradient: ndarray,
    score_gradient: ndarray,
    out: ndarray,
    block: tuple[int, ...],
) -> None:
    """The gradient of a, and of the states, over the transposed edges."""
    step = LANES * len(block)
    for source in range(np.uint64(start), np.uint64(stop)):
        positive_factor = factors[source, 0]
        negative_factor = factors[source, 1]
        a_gradient = _ZERO
        for channel in range(0, states.shape[1], step):
            total = derivative_total = zeros(block)
            softmax_term = _ZERO  # what raising this source's weights takes from the other sources'
            for edge in range(np.uint64(offsets[source]), np.uint64(offsets[source + np.uint64(1)])):
                target = np.uint32(targets[edge])
                positive = saved[target, 0] * positive_factor
                negative = saved[target, 1] * negative_factor
                weight_derivative = where_larger(positive, negative, positive, _SLOPE * negative)
                target_gradient = load(gradient, target, channel, block)
                total = add_scaled(total, where_larger(positive, negative, positive, negative), target_gradient)
                derivative_total = add_scaled(derivative_total, weight_derivative, target_gradient)
                softmax_term += weight_derivative * saved[target, 2]
            a_gradient += dot(derivative_total, load(states, source, channel, block))
            if channel == 0:
                a_gradient -= softmax_term
            store(out, source, channel, total)
        if abs(exponents[source, 0]) >= LIMIT:  # it was clamped
            a_gradient = _ZERO
        score_gradient[source, 0] = a_gradient
        for channel in range(0, states.shape[1], step):
            total = add_scaled(load(out, source, channel, block), a_gradient, load(vectors, 0, channel, block))
            total = add_scaled(total, score_gradient[source, 1], load(vectors, 1, channel, block))
            store(out, source, channel, total)
