"""The default network's forward pass as plain loops, for the subgraphs of a few examples.

`nn.network.Network` defines it, and this is tested against that. On a few dozen nodes, planning the edges and calling
torch take ten times as long as the arithmetic.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.attention import LIMIT, SLOPE
from propsage.kernels.launch import kernel
from propsage.kernels.rows import Entries

_EPSILON = 1e-5  # torch's, in a layer norm


class Affine(NamedTuple):
    """vector @ matrix + bias."""

    matrix: ndarray
    bias: ndarray


class Norm(NamedTuple):
    gain: ndarray
    bias: ndarray


class Tallying(NamedTuple):
    matrices: ndarray  # [relations, outputs + 1, width]
    overall: ndarray  # [outputs]


class Reading(NamedTuple):
    """A `SummaryReader`."""

    columns: ndarray
    knots: ndarray
    scales: ndarray
    first: Affine
    second: Affine
    last: Affine


@kernel
def _set(out: ndarray, vector: ndarray) -> None:
    for channel in range(len(out)):
        out[channel] = vector[channel]


@kernel
def _add(out: ndarray, weight: np.float32, vector: ndarray) -> None:
    for channel in range(len(out)):
        out[channel] += weight * vector[channel]


@kernel
def _add_product(out: ndarray, vector: ndarray, matrix: ndarray) -> None:
    """out += vector @ matrix, four rows of the matrix at a time."""
    whole = len(vector) // 4 * 4
    for at in range(0, whole, 4):
        first, second, third, fourth = vector[at], vector[at + 1], vector[at + 2], vector[at + 3]
        row1, row2, row3, row4 = matrix[at], matrix[at + 1], matrix[at + 2], matrix[at + 3]
        for channel in range(len(out)):
            pair = first * row1[channel] + second * row2[channel]
            out[channel] += pair + (third * row3[channel] + fourth * row4[channel])
    for at in range(whole, len(vector)):
        _add(out, vector[at], matrix[at])


@kernel
def _apply(out: ndarray, vector: ndarray, layer: Affine) -> None:
    _set(out, layer.bias)
    _add_product(out, vector, layer.matrix)


@kernel
def _normalise(out: ndarray, vector: ndarray, norm: Norm) -> None:
    total = 0.0
    squares = 0.0
    for channel in range(len(out)):
        total += vector[channel]
        squares += np.float64(vector[channel]) ** 2
    mean = total / len(out)
    scale = 1 / math.sqrt(max(squares / len(out) - mean * mean, 0.0) + _EPSILON)
    for channel in range(len(out)):
        out[channel] = (vector[channel] - mean) * scale * norm.gain[channel] + norm.bias[channel]


@kernel
def _add_activated(out: ndarray, vector: ndarray, slope: np.float32) -> None:
    for channel in range(len(out)):
        out[channel] += max(vector[channel], np.float32(0)) + slope * min(vector[channel], np.float32(0))


@kernel
def _end_of_relation(edges: Entries, start: int, stop: int) -> int:
    end = start + 1
    while end < stop and edges.values[end] == edges.values[start]:
        end += 1
    return end


@kernel
def add_slots(entries: Entries, table: ndarray, states: ndarray) -> None:
    """Add to each state its weighted rows of a table."""
    for node in range(len(states)):
        for at in range(entries.offsets[node], entries.offsets[node + 1]):
            _add(states[node], entries.values[at], table[entries.slots[at]])


@kernel
def _attention_score(scores: ndarray, source: int, target: int) -> float:
    score = np.float64(scores[source, 0]) + scores[target, 1]
    return score if score > 0 else SLOPE * score


@kernel
def attend(
    edges: Entries, targets: int, layer: Affine, vectors: ndarray, slope: float, states: ndarray, room: ndarray
) -> None:
    """A residual `Attention` round, in place. `room` is [3, nodes, width], here and below."""
    nodes, width = states.shape
    projected = room[0]
    scores = room[1]
    for node in range(nodes):
        projected[node, :] = 0
        _add_product(projected[node], states[node], layer.matrix)
        for side in range(2):
            score = np.float32(0)
            for channel in range(width):
                score += projected[node, channel] * vectors[side, channel]
            scores[node, side] = min(max(score, -LIMIT), LIMIT)
    message = room[2, 0]
    for target in range(targets):
        sources = edges.slots[edges.offsets[target] : edges.offsets[target + 1]]
        own = _attention_score(scores, target, target)
        total = 1.0
        for source in sources:
            if source != target:
                total += math.exp(_attention_score(scores, np.int64(source), target) - own)
        _set(message, layer.bias)
        _add(message, np.float32(1 / total), projected[target])
        for source in sources:
            if source != target:
                share = math.exp(_attention_score(scores, np.int64(source), target) - own) / total
                _add(message, np.float32(share), projected[source])
        _add_activated(states[target], message, np.float32(slope))


@kernel
def join_by_type(types: ndarray, matrices: ndarray, bias: ndarray, states: ndarray, room: ndarray) -> None:
    """A `Typed` layer with no activation, in place."""
    before = room[0, 0]
    for node in range(len(states)):
        _set(before, states[node])
        _apply(states[node], before, Affine(matrices[types[node]], bias))


@kernel
def add_tallies(edges: Entries, labels: Entries, tally: Tallying, sums: ndarray, states: ndarray) -> None:
    """A `Tally` of each node's neighbours' labels. `sums` is room for one label and its count."""
    outputs = len(tally.overall)
    for target in range(len(states)):
        start = edges.offsets[target]
        while start < edges.offsets[target + 1]:
            end = _end_of_relation(edges, start, edges.offsets[target + 1])
            sums[:] = 0
            for source in edges.slots[start:end]:
                for at in range(labels.offsets[source], labels.offsets[source + 1]):
                    sums[labels.slots[at]] += labels.values[at]
            count = sums[outputs]
            if count:
                for output in range(outputs):
                    sums[output] = (sums[output] - count * tally.overall[output]) / (count + 1)
                sums[outputs] = math.log1p(count) / 10
                _add_product(states[target], sums, tally.matrices[edges.values[start]])
            start = end


@kernel
def add_marks(edges: Entries, roots: int, marks: ndarray, states: ndarray) -> None:
    for root in range(roots):
        _add(states[root], np.float32(1), marks[len(marks) - 1])
        for at in range(edges.offsets[root], edges.offsets[root + 1]):
            if edges.slots[at] < len(states):
                _add(states[edges.slots[at]], np.float32(1), marks[edges.values[at]])


@kernel
def relate(
    edges: Entries, own: ndarray, matrices: ndarray, bias: ndarray, norm: Norm, states: ndarray, room: ndarray
) -> None:
    """A residual `Relational` layer of means, in place. `own` gives each target's matrix for itself."""
    normed = room[0]
    for node in range(len(states)):
        _normalise(normed[node], states[node], norm)
    mean = room[1, 0]
    message = room[2, 0]
    for target in range(len(own)):
        _apply(message, normed[target], Affine(matrices[own[target]], bias))
        start = edges.offsets[target]
        while start < edges.offsets[target + 1]:
            end = _end_of_relation(edges, start, edges.offsets[target + 1])
            mean[:] = 0
            for source in edges.slots[start:end]:
                _add(mean, np.float32(1 / (end - start)), normed[source])
            _add_product(message, mean, matrices[edges.values[start]])
            start = end
        _add_activated(states[target], message, np.float32(0))


@kernel
def _silu(vector: ndarray) -> None:
    for channel in range(len(vector)):
        vector[channel] /= 1 + math.exp(-vector[channel])


@kernel
def add_summaries(reader: Reading, summaries: ndarray, pieces: ndarray, hidden: ndarray, states: ndarray) -> None:
    """Add what a `SummaryReader` makes of each example's summaries. `hidden` is room for two of its hidden layers."""
    count, knots = reader.knots.shape
    for example in range(len(states)):
        for place in range(count):
            value = summaries[example, reader.columns[place]]
            own = pieces[place * knots : (place + 1) * knots]
            own[:] = 0
            if math.isnan(value):
                own[knots - 1] = reader.scales[place]
                continue
            for piece in range(knots - 1):
                length = max(reader.knots[place, piece + 1] - reader.knots[place, piece], np.float32(1e-30))
                share = min(max((value - reader.knots[place, piece]) / length, np.float32(0)), np.float32(1))
                own[piece] = (share - np.float32(0.5)) * reader.scales[place]
        _apply(hidden[0], pieces, reader.first)
        _silu(hidden[0])
        _apply(hidden[1], hidden[0], reader.second)
        _silu(hidden[1])
        _add(hidden[0], np.float32(1), hidden[1])
        _add(states[example], np.float32(1), reader.last.bias)
        _add_product(states[example], hidden[0], reader.last.matrix)


@kernel
def decode(norm: Norm, decoder: Affine, states: ndarray, out: ndarray) -> None:
    for example in range(len(states)):
        _normalise(states[example], states[example], norm)
        _apply(out[example], states[example], decoder)
