"""Statistics over the newest rows around each example. Sums run in a fixed order, so every path gives identical bits.

A block is some rows of one table: an anchor's one row, the newest that link to an anchor, or, where those are edges,
the rows at their far ends. Each row adds to several measures, in the bucket of the smallest window that holds it.
A summary is one statistic of one measure.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.anchors import Anchors, Values, find_anchors, label_output, layer_of
from propsage.kernels.features import SPREAD_DATE
from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Walk, newest_of
from propsage.kernels.rows import Entries, Layers, row_of
from propsage.kernels.visibility import (
    TIMELESS,
    Rule,
    children_limit,
    date_is_known,
    direct_limit,
    first_version,
    label_is_known,
    link_is_shown,
    row_is_visible,
    version_in_force,
)

WINDOWS = 1, 4, 16, 64, 256
MOST_ROWS = 256  # the largest window
MOST_COMPARED = 64  # the largest in which parents are told apart

# The first measures. Those of each output of the label, of each link, and of each cell follow.
ROW_COUNT, AGE, IS_KNOWN, WAIT, FIRST_OUTPUT = range(5)
DISTINCT, SAME, SAME_LABEL, PER_LINK = range(4)
# The statistics. SHARE divides by all the window's rows, as a category has no cell where it is absent.
MEAN, TOTAL, LEAST, GREATEST, SHARE = range(5)


class Plan(NamedTuple):
    """A `SummaryPlan`, as arrays."""

    blocks: ndarray  # int64 [blocks, 4]: an anchor, a relation into it or -1, the rows' table, and 1 for far ends
    offsets: ndarray  # int64 [blocks + 1], into `summaries`
    summaries: ndarray  # int64 [summaries, 4]: measure, window, statistic, and column of the output
    link_measures: ndarray  # int64 [links], the first of each
    cell_measures: ndarray  # int64 [slots], or -1
    spreads: ndarray  # int64 [slots]
    emptied: ndarray  # int64 [slots]: for a column that reads as missing, its first slot; otherwise -1
    outputs: int  # of the label, or 0 if labels are not read
    tick: int


class Scratch(NamedTuple):
    """Working space for one example at a time."""

    tally: ndarray  # float64 [measures, windows, 4]: count, total, least and greatest
    taken: ndarray  # int64 [measures], for those that pass over some rows
    sources: ndarray  # int32 [MOST_ROWS]
    owners: ndarray  # int32 [MOST_ROWS]
    parents: ndarray  # int32 [measures, MOST_COMPARED]


@kernel
def _bucket(position: int) -> int:
    return (position >= 1) + (position >= 4) + (position >= 16) + (position >= 64)


@kernel
def _add(tally: ndarray, measure: int, bucket: int, value: float) -> None:
    tally[measure, bucket, 0] += 1
    tally[measure, bucket, 1] += value
    tally[measure, bucket, 2] = min(tally[measure, bucket, 2], value)
    tally[measure, bucket, 3] = max(tally[measure, bucket, 3], value)


@kernel
def _clear(scratch: Scratch) -> None:
    for measure in range(len(scratch.taken)):
        scratch.taken[measure] = 0
        for bucket in range(len(WINDOWS)):
            tally = scratch.tally[measure, bucket]
            tally[0], tally[1], tally[2], tally[3] = 0, 0, math.inf, -math.inf


@kernel
def _statistic(tally: ndarray, measure: int, window: int, statistic: int, rows: int) -> float:
    count = total = 0.0
    least, greatest = math.inf, -math.inf
    for bucket in range(window + 1):
        count += tally[measure, bucket, 0]
        total += tally[measure, bucket, 1]
        least = min(least, tally[measure, bucket, 2])
        greatest = max(greatest, tally[measure, bucket, 3])
    if statistic == SHARE:
        count = min(rows, 4**window)
    if statistic == TOTAL:
        value = total
    elif count == 0:
        return math.nan
    elif statistic == LEAST:
        value = least
    elif statistic == GREATEST:
        value = greatest
    else:
        value = total / count
    return min(max(value, -1e38), 1e38)


@kernel
def _measure_cells(plan: Plan, scratch: Scratch, cells: Entries, row: int, position: int, time: int, now: int) -> None:
    previous = np.int64(-1)
    for at in range(cells.offsets[row], cells.offsets[row + 1]):
        slot = np.int64(cells.slots[at])
        value = cells.values[at]
        if plan.emptied[slot] >= 0:
            if previous == plan.emptied[slot]:
                continue
            slot = plan.emptied[slot]
            value = 1.0
        previous = slot
        measure = plan.cell_measures[slot]
        if measure < 0:
            continue
        bucket = _bucket(position)
        if plan.spreads[slot] == SPREAD_DATE:
            # A date that has not come yet takes no place in a window, and nor does a missing one.
            if not date_is_known(value, now):
                continue
            bucket = _bucket(scratch.taken[measure])
            scratch.taken[measure] += 1
            value = ((time if abs(time) < TIMELESS else now) - value) / plan.tick
        _add(scratch.tally, measure, bucket, value)


@kernel
def _measure_label(plan: Plan, scratch: Scratch, labels: Entries, row: int, wait: float) -> float:
    """Returns the label's first output. A label that is not known yet takes no place in these windows."""
    bucket = _bucket(scratch.taken[WAIT])
    scratch.taken[WAIT] += 1
    _add(scratch.tally, WAIT, bucket, wait / plan.tick)
    for output in range(plan.outputs):
        _add(scratch.tally, FIRST_OUTPUT + output, bucket, label_output(labels, row, output))
    return label_output(labels, row, np.int64(0))


@kernel
def _measure_link(scratch: Scratch, measure: int, parent: np.int32, is_own: bool, position: int, label: float) -> None:
    met = scratch.taken[measure + DISTINCT]
    if position < MOST_COMPARED and met < MOST_COMPARED:
        earlier = met
        while earlier and scratch.parents[measure, earlier - 1] != parent:
            earlier -= 1
        if not earlier:
            scratch.parents[measure, met] = parent
            scratch.taken[measure + DISTINCT] = met + 1
            _add(scratch.tally, measure + DISTINCT, _bucket(position), 1.0)
    if is_own:
        _add(scratch.tally, measure + SAME, _bucket(position), 1.0)
        if not math.isnan(label):
            _add(scratch.tally, measure + SAME_LABEL, _bucket(scratch.taken[measure + SAME_LABEL]), label)
            scratch.taken[measure + SAME_LABEL] += 1


@kernel
def summarize_examples(
    plan: Plan,
    anchors: Anchors,
    rule: Rule,
    graph: Layers,
    walk: Walk,
    base: Values,
    overlay: Values,
    examples: ndarray,
    nows: ndarray,
    scratch: Scratch,
    out: ndarray,
) -> None:
    """Fill out[example, column], with NaN where there is no value."""
    versioned = len(graph.base.versions.slots) + len(graph.overlay.versions.slots) > 0
    for item in range(len(examples)):
        example = examples[item]
        now = nows[item]
        direct = direct_limit(rule, graph, example, now)
        find_anchors(anchors, rule, graph, walk, example, now, direct)

        for block in range(len(plan.blocks)):
            if plan.offsets[block] == plan.offsets[block + 1]:
                continue
            anchor, relation, table = plan.blocks[block, 0], plan.blocks[block, 1], plan.blocks[block, 2]
            far = plan.blocks[block, 3] > 0
            start = np.int64(anchors.nodes[anchor])
            _clear(scratch)
            count = 1 if anchors.readable[anchor] else 0
            scratch.owners[0] = start
            if relation >= 0 and start >= 0:
                limit = children_limit(rule, graph, np.int32(start), relation, now, direct if anchor == 0 else now)
                count = newest_of(walk, start, relation, limit, np.int64(MOST_ROWS), scratch.sources, scratch.owners)
            if start >= 0:
                _add(scratch.tally, np.int64(ROW_COUNT), np.int64(0), float(count))

            for position in range(min(count, MOST_ROWS)):
                node = scratch.sources[position] if far else scratch.owners[position]
                if far:
                    rows, row = row_of(graph, node)
                    if not row_is_visible(rule, rows, row, now, now):
                        continue
                version = node
                if versioned:
                    node = first_version(graph, node)
                    version = version_in_force(graph, node, now)
                rows, values, row = layer_of(graph, base, overlay, version)
                time = rows.time[row]
                if abs(time) < TIMELESS:
                    _add(scratch.tally, np.int64(AGE), _bucket(position), (now - time) / plan.tick)
                _measure_cells(plan, scratch, values.cells, row, position, time, now)

                label = math.nan
                if plan.outputs and table == rule.table and node != example:
                    has_label = values.labels.offsets[row] < values.labels.offsets[row + 1]
                    if has_label and label_is_known(rule, time, values.label_time[row], now):
                        _add(scratch.tally, np.int64(IS_KNOWN), _bucket(position), 1.0)
                        label = _measure_label(plan, scratch, values.labels, row, values.label_time[row] - float(time))

                for at in range(rows.links.offsets[row], rows.links.offsets[row + 1]):
                    slot, parent = rows.links.slots[at], rows.links.values[at]
                    if not rule.late[slot] or link_is_shown(rule, graph, slot, parent, now):
                        is_own = parent == anchors.own_parents[slot]
                        _measure_link(scratch, plan.link_measures[slot], parent, is_own, position, label)

            for at in range(plan.offsets[block], plan.offsets[block + 1]):
                measure, window, statistic = plan.summaries[at, 0], plan.summaries[at, 1], plan.summaries[at, 2]
                out[item, plan.summaries[at, 3]] = _statistic(scratch.tally, measure, window, statistic, count)
