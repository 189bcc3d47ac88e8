"""A series has one number for each of some recent rows, newest first, and NaN where a row has none."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.recent import Recent
from propsage.kernels.rows import Layers, row_of
from propsage.kernels.visibility import TIMELESS, Rule, date_is_known, label_is_known, link_is_shown

MOST_COMPARED = 64  # distinct parents that are told apart

NO_SERIES = 0
CELL = 1
AGE = 2
NEW_TIME = 3  # 1 where a row's time is not that of the row after it
NEW_PARENT = 4  # how many of a row's parents by one link no newer row has
OWN_PARENT = 5  # 1 where a row has the example's own parent
HAS_LABEL = 6  # 1 where the label is known
FRESH_LABEL = 7  # the label, where it became known within a given time
# In these, a row that has no number takes no place.
SINCE_DATE = 8
LABEL = 9
LABEL_WAIT = 10
OWN_PARENT_LABEL = 11


class Viewer(NamedTuple):
    """The example that a series is made for, and the places of the rows that it sees."""

    node: np.int32
    now: int
    first: int
    stop: int


@kernel
def _has_label(rule: Rule, time: int, label_time: int, node: np.int32, viewer: Viewer) -> bool:
    return label_is_known(rule, time, label_time, viewer.now) & (node != viewer.node)


@kernel
def of_times(kind: int, recent: Recent, column: int, viewer: Viewer, tick: int, out: ndarray) -> int:
    """Fill `out` with an AGE, NEW_TIME or SINCE_DATE series, and return its length."""
    times = recent.times[viewer.first : viewer.stop]
    if kind == SINCE_DATE:
        length = 0
        for position, date in enumerate(recent.values[column, viewer.first : viewer.stop]):
            if length < len(out) and date_is_known(date, viewer.now):
                out[length] = ((times[position] if abs(times[position]) < TIMELESS else viewer.now) - date) / tick
                length += 1
        return length
    for position in range(len(out)):
        if kind == AGE:
            out[position] = (viewer.now - times[position]) / tick if abs(times[position]) < TIMELESS else math.nan
        else:
            out[position] = 1.0 if position == 0 or times[position] != times[position - 1] else 0.0
    return len(out)


@kernel
def of_labels(
    kind: int, rule: Rule, recent: Recent, output: int, within: int, viewer: Viewer, tick: int, out: ndarray
) -> int:
    """Fill `out` with a HAS_LABEL, FRESH_LABEL, LABEL or LABEL_WAIT series, and return its length."""
    nodes = recent.nodes[viewer.first : viewer.stop]
    times = recent.times[viewer.first : viewer.stop]
    label_times = recent.label_times[viewer.first : viewer.stop]
    labels = recent.values[output][viewer.first : viewer.stop]
    if kind < LABEL:
        delay = rule.label_delay
        for at in range(len(out)):
            is_fresh = viewer.now - max(label_times[at], times[at] + delay) <= within
            label = labels[at]
            value = 1.0 if kind == HAS_LABEL else label if is_fresh else math.nan
            out[at] = value if _has_label(rule, times[at], label_times[at], nodes[at], viewer) else math.nan
        return len(out)
    length = 0
    for at in range(len(nodes)):
        if length == len(out):
            break
        out[np.uint64(length)] = labels[at] if kind == LABEL else (label_times[at] - float(times[at])) / tick
        length += _has_label(rule, times[at], label_times[at], nodes[at], viewer)
    return length


@kernel
def keep_labels(rule: Rule, recent: Recent, viewer: Viewer, most: int, series: ndarray) -> int:
    """Turn an OWN_PARENT series into the first `most` of an OWN_PARENT_LABEL one, and return its length."""
    length = 0
    for position in range(len(series)):
        if length == most:
            break
        at = viewer.first + position
        if series[position] and _has_label(rule, recent.times[at], recent.label_times[at], recent.nodes[at], viewer):
            series[length] = recent.values[0, at]
            length += 1
    return length


@kernel
def _meet(met: ndarray, count: int, parent: np.int32) -> int:
    """Add a parent to the `count` that were met, unless it is among them. Returns their number."""
    matches = 0
    for place in range(count):
        matches += met[np.uint64(place)] == parent
    if matches or count == MOST_COMPARED:
        return count
    met[count] = parent
    return count + 1


@kernel
def of_parents(kind: int, parents: ndarray, own: np.int32, met: ndarray, out: ndarray) -> None:
    """Fill `out` with a NEW_PARENT or OWN_PARENT series, for a link that gives each row at most one parent."""
    if kind != NEW_PARENT:
        for position in range(len(out)):
            out[position] = 1.0 if parents[position] == own and own >= 0 else 0.0
        return
    count = 0
    for position in range(len(out)):
        before = count
        if parents[position] >= 0 and count < MOST_COMPARED:
            count = _meet(met, count, parents[position])
        out[position] = count - before


@kernel
def of_lists(
    kind: int,
    rule: Rule,
    graph: Layers,
    recent: Recent,
    link: int,
    own: np.int32,
    viewer: Viewer,
    met: ndarray,
    out: ndarray,
) -> None:
    """`of_parents` for a link that is a list. Lists fit in no column, so they are read from the graph."""
    out[:] = 0
    count = 0
    for position in range(len(out)):
        if recent.nodes[viewer.first + position] < 0:
            continue
        rows, row = row_of(graph, recent.versions[viewer.first + position])
        for entry in range(rows.links.offsets[row], rows.links.offsets[row + 1]):
            parent = rows.links.values[entry]
            if rows.links.slots[entry] != link:
                continue
            if kind != NEW_PARENT:
                out[position] += 1.0 if parent == own else 0.0
            elif not rule.late[link] or link_is_shown(rule, graph, rows.links.slots[entry], parent, viewer.now):
                before = count
                count = _meet(met, count, parent)
                out[position] += count - before
