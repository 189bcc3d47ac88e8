"""Statistics over the rows of the last hour, day or month around each example.

A block is the rows that link to one anchor. They are sorted by when they became visible, so a binary search counts
those of each span exactly. Only the newest `MOST_ROWS` are read; a total over more is scaled up from them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.anchors import Anchors, Values, find_anchors, label_output, layer_of
from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Walk, count_of, newest_of, oldest_visible
from propsage.kernels.rows import Entries, Layers, RowArrays
from propsage.kernels.visibility import (
    Rule,
    children_limit,
    direct_limit,
    first_version,
    is_instant,
    label_is_known,
    link_is_shown,
    version_in_force,
)

MOST_ROWS = 1024
MOST_COMPARED = 64  # distinct parents that are told apart

# The first measure counts distinct times. Those of each output of the label, of each link, and of each cell follow.
TIMES, FIRST_OUTPUT = range(2)
DISTINCT, SAME, PER_LINK = range(3)
# Statistics of a block, which read no row: its count in a span, that against the longest span's, and two over all time.
ROWS, PACE, AGE, RATE = range(4)
# Statistics of a measure. The last two set the example's own value against it.
COUNT, TOTAL, SCALED_TOTAL, MEAN, GREATEST, RATIO, DEVIATIONS = range(4, 11)
# The columns of a tally.
_COUNT, _TOTAL, _SQUARES, _GREATEST, TALLY_COLUMNS = range(5)


class Plan(NamedTuple):
    blocks: ndarray  # int64 [blocks, 5]: an anchor, a relation into it, a lag, its spans, and how many of them are read
    spans: ndarray  # int64 [blocks, spans], rising
    offsets: ndarray  # int64 [blocks + 1], into `summaries`
    summaries: ndarray  # int64 [summaries, 4]: measure, span, statistic, and column of the output
    link_measures: ndarray  # int64 [blocks, links]: the first of each, or -1
    reads_links: ndarray  # bool [blocks]: whether any link has one
    cell_measures: ndarray  # int64 [blocks, slots], or -1
    outputs: ndarray  # int64 [blocks]: of the label, or 0 if labels are not read
    tick: int


class Scratch(NamedTuple):
    """Working space for one block at a time."""

    tally: ndarray  # float64 [measures, spans, TALLY_COLUMNS]
    counts: ndarray  # int64 [spans]
    own: ndarray  # float64 [measures]: the example's values
    sources: ndarray  # int32 [MOST_ROWS]
    owners: ndarray  # int32 [MOST_ROWS]
    parents: ndarray  # int32 [measures, MOST_COMPARED]
    parents_met: ndarray  # int64 [measures]


@kernel
def _add(tally: ndarray, measure: int, span: int, value: float) -> None:
    tally[measure, span, _COUNT] += 1
    tally[measure, span, _TOTAL] += value
    tally[measure, span, _SQUARES] += value * value
    tally[measure, span, _GREATEST] = max(tally[measure, span, _GREATEST], value)


@kernel
def _clear(scratch: Scratch, spans: int) -> None:
    for measure in range(len(scratch.own)):
        scratch.own[measure] = math.nan
        scratch.parents_met[measure] = 0
        for span in range(spans):
            scratch.tally[measure, span, :_GREATEST] = 0
            scratch.tally[measure, span, _GREATEST] = -math.inf


@kernel
def _of_measure(scratch: Scratch, measure: int, span: int, statistic: int) -> float:
    count = total = squares = 0.0
    greatest = -math.inf
    for shorter in range(span + 1):
        count += scratch.tally[measure, shorter, _COUNT]
        total += scratch.tally[measure, shorter, _TOTAL]
        squares += scratch.tally[measure, shorter, _SQUARES]
        greatest = max(greatest, scratch.tally[measure, shorter, _GREATEST])
    if statistic == COUNT:
        return count
    if statistic == TOTAL:
        return total
    if statistic == SCALED_TOTAL:
        return total * max(scratch.counts[span] / MOST_ROWS, 1.0)
    if count == 0:
        return math.nan
    if statistic == GREATEST:
        return greatest
    mean = total / count
    if statistic == MEAN:
        return mean
    if statistic == RATIO:
        return scratch.own[measure] / mean if mean > 0 else math.nan
    variance = squares / count - mean * mean
    return (scratch.own[measure] - mean) / math.sqrt(variance) if variance > 1e-9 * mean * mean else math.nan


@kernel
def _read_own(measures: ndarray, cells: Entries, row: int, own: ndarray) -> None:
    for at in range(cells.offsets[row], cells.offsets[row + 1]):
        if measures[cells.slots[at]] >= 0:
            own[measures[cells.slots[at]]] = cells.values[at]


@kernel
def _measure_links(
    measures: ndarray,
    rule: Rule,
    graph: Layers,
    rows: RowArrays,
    row: int,
    now: int,
    span: int,
    own_parents: ndarray,
    scratch: Scratch,
) -> None:
    for at in range(rows.links.offsets[row], rows.links.offsets[row + 1]):
        link, parent = rows.links.slots[at], rows.links.values[at]
        measure = measures[link]
        if measure < 0 or (rule.late[link] and not link_is_shown(rule, graph, link, parent, now)):
            continue
        if parent == own_parents[link]:
            _add(scratch.tally, measure + SAME, span, 1.0)
        met = scratch.parents_met[measure]
        earlier = met
        while met < MOST_COMPARED and earlier and scratch.parents[measure, earlier - 1] != parent:
            earlier -= 1
        if not earlier:
            scratch.parents[measure, met] = parent
            scratch.parents_met[measure] = met + 1
            _add(scratch.tally, measure + DISTINCT, span, 1.0)


@kernel
def _measure_label(
    plan: Plan, block: int, rule: Rule, values: Values, row: int, time: int, now: int, scratch: Scratch
) -> None:
    """A label belongs to the span in which it became known."""
    labels = values.labels
    if labels.offsets[row] == labels.offsets[row + 1] or not label_is_known(rule, time, values.label_time[row], now):
        return
    age = now - max(values.label_time[row], time + rule.label_delay)
    for span in range(plan.blocks[block, 4]):
        if age <= plan.spans[block, span]:
            for output in range(plan.outputs[block]):
                _add(scratch.tally, FIRST_OUTPUT + output, span, label_output(labels, row, output))
            return


@kernel
def _measure_rows(
    plan: Plan,
    block: int,
    rule: Rule,
    graph: Layers,
    base: Values,
    overlay: Values,
    anchors: Anchors,
    now: int,
    taken: int,
    scratch: Scratch,
) -> None:
    """Add the newest `taken` rows to the tally, each in the shortest span that holds it."""
    versioned = len(graph.base.versions.slots) + len(graph.overlay.versions.slots) > 0
    cell_measures, link_measures = plan.cell_measures[block], plan.link_measures[block]
    span = 0
    previous_time = now + 1
    for position in range(taken):
        while position >= scratch.counts[span]:
            span += 1
        node = version = scratch.owners[position]
        if versioned:
            node = first_version(graph, node)
            version = version_in_force(graph, node, now)
        rows, values, row = layer_of(graph, base, overlay, version)
        time = rows.time[row]
        if time != previous_time:
            _add(scratch.tally, np.int64(TIMES), span, 1.0)
            previous_time = time

        cells = values.cells
        for at in range(cells.offsets[row], cells.offsets[row + 1]):
            if cell_measures[cells.slots[at]] >= 0:
                _add(scratch.tally, cell_measures[cells.slots[at]], span, cells.values[at])
        if plan.reads_links[block]:
            _measure_links(link_measures, rule, graph, rows, row, now, span, anchors.own_parents, scratch)

        if plan.outputs[block] and node != anchors.nodes[0]:
            _measure_label(plan, block, rule, values, row, time, now, scratch)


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
    """Write each summary that has a value into out[example, column]."""
    for item in range(len(examples)):
        now = nows[item]
        if not is_instant(now):
            continue
        direct = direct_limit(rule, graph, examples[item], now)
        find_anchors(anchors, rule, graph, walk, examples[item], now, direct)
        _, own_values, own_row = layer_of(graph, base, overlay, version_in_force(graph, examples[item], now))

        for block in range(len(plan.blocks)):
            anchor, relation, lag = plan.blocks[block, 0], plan.blocks[block, 1], plan.blocks[block, 2]
            spans, spans_read = plan.blocks[block, 3], plan.blocks[block, 4]
            parent = np.int64(anchors.nodes[anchor])
            if parent < 0 or plan.offsets[block] == plan.offsets[block + 1]:
                continue
            limit = children_limit(rule, graph, anchors.nodes[anchor], relation, now, direct if anchor == 0 else now)
            if lag:
                limit = min(limit, now - lag)
            count = count_of(walk, parent, relation, limit)
            for span in range(spans):
                start = min(limit, now - lag - plan.spans[block, span])
                scratch.counts[span] = count - count_of(walk, parent, relation, start)

            if spans_read:
                _clear(scratch, spans_read)
                _read_own(plan.cell_measures[block], own_values.cells, own_row, scratch.own)
                taken = min(scratch.counts[spans_read - 1], MOST_ROWS)
                newest_of(walk, parent, relation, limit, taken, scratch.sources, scratch.owners)
                _measure_rows(plan, block, rule, graph, base, overlay, anchors, now, taken, scratch)

            for at in range(plan.offsets[block], plan.offsets[block + 1]):
                measure, span, statistic = plan.summaries[at, 0], plan.summaries[at, 1], plan.summaries[at, 2]
                value = math.nan
                if statistic == ROWS:
                    value = float(scratch.counts[span])
                elif statistic == PACE:
                    if scratch.counts[spans - 1]:
                        value = scratch.counts[span] / scratch.counts[spans - 1]
                elif statistic in (AGE, RATE):
                    if count:
                        age = max(now - oldest_visible(walk, parent, relation), 0) / plan.tick
                        value = age if statistic == AGE else count / (age + plan.spans[block, 0] / plan.tick)
                else:
                    value = _of_measure(scratch, measure, span, statistic)
                if not math.isnan(value):
                    out[item, plan.summaries[at, 3]] = min(max(value, -1e38), 1e38)
