"""Graph attention in one pass each way, with no exponential, dot product or stored value per edge.

An edge's weight is exp(leaky_relu(a + b)), where a belongs to its source and b to its target. The softmax cancels
a factor of exp(b), which leaves max(exp(a), exp(SLOPE a) exp((SLOPE - 1) b)). Those three exponentials are a
node's `factors`.
"""

import numpy as np
from numpy import ndarray

from propsage.kernels.lanes import LANES, add_scaled, dot, leak, load, store, where_larger, zeros
from propsage.kernels.launch import kernel

SLOPE = 0.2
LIMIT = 50.0  # a and b are clamped to this, so float32 holds every weight with no shift by the largest

_ZERO, _ONE, _SLOPE, _LIMIT = np.float32(0), np.float32(1), np.float32(SLOPE), np.float32(LIMIT)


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
        a, b = min(max(a, -_LIMIT), _LIMIT), min(max(b, -_LIMIT), _LIMIT)
        exponents[node, 0], exponents[node, 1], exponents[node, 2] = a, SLOPE * a, (SLOPE - 1) * b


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
    tilt: ndarray,
    block: tuple[int, ...],
) -> None:
    """out[target] = leaky_relu(bias[0] + the softmax-weighted sum of its sources' states, slope).

    Unless `tilt` is empty, it gets the sum's derivative with respect to (SLOPE - 1) b, for the backward pass, and
    saved[target] gets one and the target's factor, each over the softmax's denominator.
    """
    for target in range(np.uint64(start), np.uint64(stop)):
        lift = factors[target, 2]
        for channel in range(0, states.shape[1], LANES * len(block)):
            total = negative = zeros(block)
            denominator = negative_share = _ZERO
            for edge in range(np.uint64(offsets[target]), np.uint64(offsets[target + np.uint64(1)])):
                source = np.uint32(sources[edge])
                high, low = factors[source, 0], factors[source, 1] * lift
                weight, state = where_larger(high, low, high, low), load(states, source, channel, block)
                total = add_scaled(total, weight, state)
                denominator += weight
                if len(tilt):
                    below = where_larger(high, low, _ZERO, low)
                    negative = add_scaled(negative, below, state)
                    negative_share += below
            share = _ONE / denominator
            total = add_scaled(zeros(block), share, total)
            if len(tilt):
                saved[target, 0], saved[target, 1] = share, lift * share
                negative = add_scaled(negative, -negative_share, total)
                store(tilt, target, channel, add_scaled(zeros(block), share, negative))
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
    tilt: ndarray,
    exponents: ndarray,
    saved: ndarray,
    score_gradient: ndarray,
    block: tuple[int, ...],
) -> None:
    """The gradient of b, and in saved[target, 2] the gradient's dot product with the weighted sum."""
    undo = 1 / slope if slope else 0.0  # where a plain ReLU lost the sum, the gradient is zero anyway
    for target in range(np.uint64(start), np.uint64(stop)):
        along = turned = _ZERO
        for channel in range(0, out.shape[1], LANES * len(block)):
            flowing, activated = load(gradient, target, channel, block), load(out, target, channel, block)
            along += dot(flowing, add_scaled(leak(activated, activated, undo), -1, load(bias, 0, channel, block)))
            turned += dot(flowing, load(tilt, target, channel, block))
        saved[target, 2] = along
        score_gradient[target, 1] = (SLOPE - 1) * turned * (abs(exponents[target, 2]) < (1 - SLOPE) * LIMIT)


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
        steep, gentle, pull = factors[source, 0], factors[source, 1], _ZERO
        for channel in range(0, states.shape[1], step):
            total = sloped = zeros(block)
            expected = _ZERO
            for edge in range(np.uint64(offsets[source]), np.uint64(offsets[source + np.uint64(1)])):
                target = np.uint32(targets[edge])
                high, low = saved[target, 0] * steep, saved[target, 1] * gentle
                turning, flowing = where_larger(high, low, high, _SLOPE * low), load(gradient, target, channel, block)
                total = add_scaled(total, where_larger(high, low, high, low), flowing)
                sloped = add_scaled(sloped, turning, flowing)
                expected += turning * saved[target, 2]
            pull += dot(sloped, load(states, source, channel, block))
            if channel == 0:
                pull -= expected
            store(out, source, channel, total)
        score_gradient[source, 0] = pull = pull if abs(exponents[source, 0]) < LIMIT else _ZERO
        for channel in range(0, states.shape[1], step):
            total = add_scaled(load(out, source, channel, block), pull, load(vectors, 0, channel, block))
            total = add_scaled(total, score_gradient[source, 1], load(vectors, 1, channel, block))
            store(out, source, channel, total)
