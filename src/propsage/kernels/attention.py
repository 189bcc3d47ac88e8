"""Graph attention in one pass each way, with no exponential, dot product or stored value per edge.

An edge's weight is exp(leaky_relu(a + b)), where a belongs to its source and b to its target. That equals
max(exp(a) exp(b), exp(SLOPE a) exp(SLOPE b)), so two exponentials per node are enough. They are kept as float64,
whose range makes the usual subtraction of the largest score unnecessary.
"""

import math

import numpy as np
from numpy import ndarray

from propsage.kernels.lanes import LANES, add_scaled, dot, leak, load, store, zeros
from propsage.kernels.launch import kernel

SLOPE = 0.2
LIMIT = 300.0  # a and b are clamped to this, which keeps every product finite


@kernel
def score_nodes(
    start: int, stop: int, states: ndarray, vectors: ndarray, factors: ndarray, block: tuple[int, ...]
) -> None:
    """factors[node] = exp(a), exp(SLOPE a), exp(b), exp(SLOPE b), where a, b = vectors @ states[node]."""
    for node in range(start, stop):
        for side in range(2):
            score = np.float32(0)
            for channel in range(0, states.shape[1], LANES * len(block)):
                score += dot(load(states, node, channel, block), load(vectors, side, channel, block))
            gentle = math.exp(SLOPE * min(max(np.float64(score), -LIMIT), LIMIT))
            factors[node, 2 * side] = gentle**5
            factors[node, 2 * side + 1] = gentle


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

    For the backward pass, saved[target] gets its two factors over the softmax's denominator, and
    tilt[target], unless it is empty, gets the derivative of the sum with respect to b.
    """
    for target in range(start, stop):
        edges = sources[offsets[target] : offsets[target + 1]]
        steep, gentle = factors[target, 2], factors[target, 3]
        denominator = 0.0
        for source in edges:
            denominator += max(factors[source, 0] * steep, factors[source, 1] * gentle)
        saved[target, 0] = steep = steep / denominator
        saved[target, 1] = gentle = gentle / denominator
        for channel in range(0, states.shape[1], LANES * len(block)):
            total = negative = zeros(block)
            negative_share = np.float32(0)
            for source in edges:
                high, low = np.float32(factors[source, 0] * steep), np.float32(factors[source, 1] * gentle)
                below = low * np.float32(low >= high)
                state = load(states, source, channel, block)
                total = add_scaled(total, max(high, low), state)
                negative = add_scaled(negative, below, state)
                negative_share += below
            if len(tilt):
                store(tilt, target, channel, add_scaled(negative, -negative_share, total))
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
    saved: ndarray,
    score_gradient: ndarray,
    block: tuple[int, ...],
) -> None:
    """The gradient of b, and in saved[target, 2] the gradient's dot product with the weighted sum."""
    undo = 1 / slope if slope else 0.0  # where a plain ReLU lost the sum, the gradient is zero anyway
    for target in range(start, stop):
        along = turned = np.float32(0)
        for channel in range(0, out.shape[1], LANES * len(block)):
            flowing, activated = load(gradient, target, channel, block), load(out, target, channel, block)
            along += dot(flowing, add_scaled(leak(activated, activated, undo), -1, load(bias, 0, channel, block)))
            turned += dot(flowing, load(tilt, target, channel, block))
        saved[target, 2] = along
        score_gradient[target, 1] = (SLOPE - 1) * turned


@kernel
def attend_back_to_sources(
    start: int,
    stop: int,
    offsets: ndarray,
    targets: ndarray,
    states: ndarray,
    vectors: ndarray,
    factors: ndarray,
    saved: ndarray,
    gradient: ndarray,
    score_gradient: ndarray,
    out: ndarray,
    block: tuple[int, ...],
) -> None:
    """The gradient of a, and of the states, over the transposed edges."""
    step = LANES * len(block)
    for source in range(start, stop):
        steep, gentle = factors[source, 0], factors[source, 1]
        pull = np.float32(0)
        for channel in range(0, states.shape[1], step):
            total = sloped = zeros(block)
            expected = np.float32(0)
            for target in targets[offsets[source] : offsets[source + 1]]:
                high, low = np.float32(saved[target, 0] * steep), np.float32(saved[target, 1] * gentle)
                weight = max(high, low)
                turning = weight * (np.float32(SLOPE) + np.float32(1 - SLOPE) * np.float32(high > low))
                flowing = load(gradient, target, channel, block)
                total = add_scaled(total, weight, flowing)
                sloped = add_scaled(sloped, turning, flowing)
                expected += turning * np.float32(saved[target, 2])
            pull += dot(sloped, load(states, source, channel, block))
            if channel == 0:
                pull -= expected
            store(out, source, channel, total)
        score_gradient[source, 0] = pull
        for channel in range(0, states.shape[1], step):
            total = add_scaled(load(out, source, channel, block), pull, load(vectors, 0, channel, block))
            total = add_scaled(total, score_gradient[source, 1], load(vectors, 1, channel, block))
            store(out, source, channel, total)
