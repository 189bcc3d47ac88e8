"""Statistics over the newest rows around each example. Sums run in a fixed order, so every path gives identical bits.

A block is some rows of one table: an anchor's one row, the newest that link to an anchor, or where those are edges
the rows at their far ends. Each row adds to several measures, in the bucket of the smallest window that holds it.
A summary is one statistic of one measure.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.features import SPREAD_DATE, TIMELESS
from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Walk, newest_of, overlay_row, shifted
from propsage.kernels.rows import RowArrays

WINDOWS = 1, 4, 16, 64, 256
MOST_ROWS, MOST_COMPARED = 256, 64  # the largest window, and the largest in which parents are told apart

# The first measures. Those of each link, of each output of the label, and of each cell follow.
HEAD, AGE, IS_KNOWN, WAIT, FIRST_FREE = range(5)
DISTINCT, SAME, SAME_LABEL, PER_LINK = range(4)
# The statistics. SHARE divides by all the window's rows, as a category has no cell where it is absent.
MEAN, TOTAL, LEAST, GREATEST, SHARE = range(5)


class Plan(NamedTuple):
    anchors: ndarray  # int64 [anchors, 3]: the anchor that leads here, any relation to its newest row, and the link
    blocks: ndarray  # int64 [blocks, 4]: an anchor, a relation into it or -1, the rows' table, and 1 for far ends
    offsets: ndarray  # int64 [blocks + 1], into `summaries`
    summaries: ndarray  # int64 [summaries, 4]: measure, window, statistic, and column of the output
    link_measures: ndarray  # int64 [links], the first of each
    cell_measures: ndarray  # int64 [slots], or -1
    spreads: ndarray  # int64 [slots]
    shifts: ndarray  # int64 [2, relations]
    followed: ndarray  # bool [links]
    table: int
    listed: bool
    outputs: int  # of the label, or 0 if labels are not read
    delay: int
    tick: int


class Scratch(NamedTuple):
    tally: ndarray  # float64 [measures, windows, 4]: count, total, least and greatest
    taken: ndarray  # int64 [measures], for those that pass over some rows
    nodes: ndarray  # int32 [2, MOST_ROWS]
    parents: ndarray  # int32 [measures, MOST_COMPARED]
    own: ndarray  # int32 [links], the example's parents
    anchors: ndarray  # int32 [2, anchors]: each one's node or -1; then the same, where its row may be read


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
def _statistic(tally: ndarray, measure: int, window: int, statistic: int, rows: int) -> float:
    count, total, least, greatest = 0.0, 0.0, math.inf, -math.inf
    for bucket in range(window + 1):
        count, total = count + tally[measure, bucket, 0], total + tally[measure, bucket, 1]
        least, greatest = min(least, tally[measure, bucket, 2]), max(greatest, tally[measure, bucket, 3])
    if statistic == SHARE:
        count = min(rows, 4**window)
    if statistic != TOTAL and count == 0:
        return math.nan
    value = least if statistic == LEAST else greatest if statistic == GREATEST else total
    return min(max(value / count if statistic == MEAN or statistic == SHARE else value, -1e38), 1e38)  # noqa: SIM109


@kernel
def _row_of(base: RowArrays, overlay: RowArrays, overlaid: ndarray, node: np.int32) -> tuple[RowArrays, int]:
    row = overlay_row(overlaid, len(base.time), node)
    return (base, int(node)) if row < 0 else (overlay, row)


@kernel
def _parent(rows: RowArrays, row: int, link: int) -> np.int32:
    for at in range(rows.links[0][row], rows.links[0][row + 1]):
        if rows.links[1][at] == link:
            return np.int32(rows.links[2][at])
    return np.int32(-1)


@kernel
def _measure_cells(
    plan: Plan, scratch: Scratch, rows: RowArrays, row: int, position: int, now: int, emptied: ndarray
) -> None:
    before = np.int64(-1)
    for at in range(rows.cells[0][row], rows.cells[0][row + 1]):
        slot, value, bucket = np.int64(rows.cells[1][at]), rows.cells[2][at], _bucket(position)
        if emptied[0] <= slot < emptied[1]:
            if before == emptied[0]:
                continue
            slot, value = emptied[0], 1.0
        before, measure = slot, plan.cell_measures[slot]
        if measure < 0:
            continue
        if plan.spreads[slot] == SPREAD_DATE:
            # A date that has not come yet takes no place in a window, and nor does a missing one.
            if value > now or abs(now) >= TIMELESS - 1:
                continue
            bucket = _bucket(scratch.taken[measure])
            scratch.taken[measure] += 1
            value = ((rows.time[row] if abs(rows.time[row]) < TIMELESS else now) - value) / plan.tick
        _add(scratch.tally, measure, bucket, value)


@kernel
def _measure_label(plan: Plan, scratch: Scratch, rows: RowArrays, row: int) -> float:
    """Returns the label's first output. A label that is not known yet takes no place in these windows."""
    bucket, first = _bucket(scratch.taken[WAIT]), 0.0
    scratch.taken[WAIT] += 1
    _add(scratch.tally, WAIT, bucket, (rows.known[row] - float(rows.time[row])) / plan.tick)
    at = rows.labels[0][row]
    for output in range(plan.outputs):
        present = at < rows.labels[0][row + 1] and rows.labels[1][at] == output
        value = np.float64(rows.labels[2][at]) if present else 0.0
        _add(scratch.tally, FIRST_FREE + output, bucket, value)
        at, first = at + present, first if output else value
    return first


@kernel
def _measure_links(plan: Plan, scratch: Scratch, rows: RowArrays, row: int, position: int, label: float) -> None:
    for at in range(rows.links[0][row], rows.links[0][row + 1]):
        link, parent = rows.links[1][at], rows.links[2][at]
        measure = plan.link_measures[link]
        if position < MOST_COMPARED:
            met = earlier = scratch.taken[measure + DISTINCT]
            while earlier and scratch.parents[measure, earlier - 1] != parent:
                earlier -= 1
            if not earlier:
                scratch.parents[measure, met], scratch.taken[measure + DISTINCT] = parent, met + 1
                _add(scratch.tally, measure + DISTINCT, _bucket(position), 1.0)
        if parent == scratch.own[link]:
            _add(scratch.tally, measure + SAME, _bucket(position), 1.0)
            if not math.isnan(label):
                _add(scratch.tally, measure + SAME_LABEL, _bucket(scratch.taken[measure + SAME_LABEL]), label)
                scratch.taken[measure + SAME_LABEL] += 1


@kernel
def summarize_examples(
    plan: Plan,
    walk: Walk,
    base: RowArrays,
    overlay: RowArrays,
    emptied: ndarray,
    nodes: ndarray,
    nows: ndarray,
    scratch: Scratch,
    out: ndarray,
) -> None:
    """Fill out[example, column], with NaN where there is no value."""
    found, shown, listed = scratch.anchors[0], scratch.anchors[1], scratch.nodes[1]
    for example in range(len(nodes)):
        now = nows[example]
        rows, row = _row_of(base, overlay, walk[3], nodes[example])
        at_own_time = rows.time[row] == now and not plan.listed
        for link in range(len(scratch.own)):
            scratch.own[link] = _parent(rows, row, link) if plan.followed[link] else -1
        found[0] = shown[0] = nodes[example]
        for anchor in range(1, len(found)):
            origin, relation, link = plan.anchors[anchor, 0], plan.anchors[anchor, 1], plan.anchors[anchor, 2]
            start, found[anchor], shown[anchor] = shown[origin], -1, -1
            if relation >= 0 and found[origin] >= 0:
                limit = shifted(now, plan.shifts[0, relation])
                count = newest_of(walk, np.int64(found[origin]), relation, limit, np.int64(1), scratch.nodes[0], listed)
                start = listed[0] if count else np.int32(-1)
            if start >= 0 and plan.followed[link]:
                rows, row = _row_of(base, overlay, walk[3], start)
                found[anchor] = _parent(rows, row, link)
            if found[anchor] >= 0:
                rows, row = _row_of(base, overlay, walk[3], found[anchor])
                same_instant = at_own_time and origin == 0 and plan.blocks[anchor, 2] != plan.table
                if rows.time[row] < now + same_instant and not rows.stub[row]:
                    shown[anchor] = found[anchor]

        for block in range(len(plan.blocks)):
            if plan.offsets[block] == plan.offsets[block + 1]:
                continue
            anchor, relation, table = plan.blocks[block, 0], plan.blocks[block, 1], plan.blocks[block, 2]
            for measure in range(len(scratch.taken)):
                scratch.taken[measure] = 0
                for bucket in range(len(WINDOWS)):
                    tally = scratch.tally[measure, bucket]
                    tally[0], tally[1], tally[2], tally[3] = 0, 0, math.inf, -math.inf
            count, listed[0] = np.int64(shown[anchor] >= 0), shown[anchor]
            if relation >= 0 and found[anchor] >= 0:
                limit = shifted(now, plan.shifts[np.int64(at_own_time and anchor == 0), relation])
                most = np.int64(MOST_ROWS)
                count = newest_of(walk, np.int64(found[anchor]), relation, limit, most, scratch.nodes[0], listed)
            if found[anchor] >= 0:
                _add(scratch.tally, np.int64(HEAD), np.int64(0), float(count))
            for position in range(min(count, MOST_ROWS)):
                node = scratch.nodes[1 - plan.blocks[block, 3], position]
                rows, row = _row_of(base, overlay, walk[3], node)
                time, label = rows.time[row], math.nan
                if plan.blocks[block, 3] and time >= now:
                    continue
                if abs(time) < TIMELESS:
                    _add(scratch.tally, np.int64(AGE), _bucket(position), (now - time) / plan.tick)
                _measure_cells(plan, scratch, rows, row, position, now, emptied)
                known = max(rows.known[row], time + plan.delay) < now and node != nodes[example]
                if known and plan.outputs and table == plan.table:
                    _add(scratch.tally, np.int64(IS_KNOWN), _bucket(position), 1.0)
                    label = _measure_label(plan, scratch, rows, row)
                _measure_links(plan, scratch, rows, row, position, label)
            for at in range(plan.offsets[block], plan.offsets[block + 1]):
                measure, window, statistic = plan.summaries[at, 0], plan.summaries[at, 1], plan.summaries[at, 2]
                out[example, plan.summaries[at, 3]] = _statistic(scratch.tally, measure, window, statistic, count)
