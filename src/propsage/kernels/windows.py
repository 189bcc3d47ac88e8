"""Statistics over the newest rows around each example. Every path sums in one order, and gives identical bits.

A block is some rows of one table: an anchor's one row, the newest that link to an anchor, or, where those are edges,
the rows at their far ends. A window is a block's newest few rows, or those of a span of time. Rows are sorted by when
they became visible, so a binary search counts a span's exactly. A summary is one statistic of one series in one window.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.anchors import Anchors, Values, find_anchors, layer_of
from propsage.kernels.launch import kernel, summing_kernel
from propsage.kernels.neighbors import Walk, count_of, newest_of, oldest_visible
from propsage.kernels.recent import Recent, Wanted, read_rows
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Entries, Layers
from propsage.kernels.series import (
    AGE,
    CELL,
    NEW_PARENT,
    NEW_TIME,
    NO_SERIES,
    OWN_PARENT,
    OWN_PARENT_LABEL,
    SINCE_DATE,
    Viewer,
    keep_labels,
    of_labels,
    of_lists,
    of_parents,
    of_times,
)
from propsage.kernels.visibility import Rule, children_limit, direct_limit, is_instant, version_in_force

# Statistics that read no row: a window's count, that against the longest span's, and two over all time.
ROWS, PACE, SINCE_FIRST, RATE = range(4)
# Statistics of a series. SHARE divides by all the window's rows, as a category has no cell where it is absent.
# SCALED_TOTAL makes up for the rows of a span that are not read. The last two set the example's own cell against it.
MEAN, TOTAL, LEAST, GREATEST, SHARE, SCALED_TOTAL, RATIO, DEVIATIONS = range(4, 12)

BLOCK = np.dtype(
    [
        ("anchor", "i8"),
        ("relation", "i8"),  # into the anchor, or -1 for its own row
        ("far", "i8"),  # 1 for the far ends of edges
        ("lag", "i8"),  # how long before the example its spans end
        ("spans", "i8"),  # how many it has
        ("rows", "i8"),  # the most that are read
        ("span", "i8"),  # the longest whose rows are read, or -1 if it has none
        ("outputs", "i8"),  # this and the next two are as in `Wanted`
        ("values", "i8"),
        ("parents", "i8"),
        ("first", "i8"),  # of its summaries
        ("stop", "i8"),
    ]
)
SUMMARY = np.dtype(
    [
        ("series", "i8"),
        ("of", "i8"),  # the series' slot, link or output
        ("within", "i8"),  # for FRESH_LABEL
        ("rows", "i8"),  # the most that its window holds
        ("span", "i8"),  # its window's, or -1
        ("statistic", "i8"),
        ("column", "i8"),  # of the output
    ]
)


@by_reference
class Plan(NamedTuple):
    blocks: ndarray  # BLOCK
    summaries: ndarray  # SUMMARY, block by block. Those of one series are together, the largest window first
    spans: ndarray  # int64 [blocks, spans], rising
    cell_columns: ndarray  # int64 [blocks, slots]
    link_columns: ndarray  # int64 [blocks, links], -1 for a list too
    tick: int


@by_reference
class Located(NamedTuple):
    """Examples with their anchors."""

    examples: ndarray  # int32 [examples]
    nows: ndarray  # int64 [examples]
    direct_limits: ndarray  # int64 [examples]
    anchors: ndarray  # int32 [examples, anchors]
    readable: ndarray  # bool [examples, anchors]
    own_parents: ndarray  # int32 [examples, links]


@by_reference
class Scratch(NamedTuple):
    recent: Recent
    counts: ndarray  # int64 [spans]
    edges: ndarray  # int32 [2, the most rows of a block]: sources and owners
    series: ndarray  # float64 [the most rows of a block]
    met: ndarray  # int32 [MOST_COMPARED]


@kernel
def locate_examples(steps: ndarray, rule: Rule, graph: Layers, walk: Walk, newest: ndarray, out: Located) -> None:
    """Fill the fields of `out` after its first two. `steps` and `newest` are as in `Anchors`."""
    for item in range(len(out.examples)):
        out.direct_limits[item] = direct_limit(rule, graph, out.examples[item], out.nows[item])
        anchors = Anchors(steps, out.anchors[item], out.readable[item], out.own_parents[item], newest)
        find_anchors(anchors, rule, graph, walk, out.examples[item], out.nows[item], out.direct_limits[item])


@summing_kernel
def _count_and_total(series: ndarray) -> tuple[int, float]:
    count = 0
    total = 0.0
    for at in range(len(series)):
        count += 0 if math.isnan(series[at]) else 1
        total += 0.0 if math.isnan(series[at]) else series[at]
    return count, total


@kernel
def _of_series(series: ndarray, statistic: int, rows_read: int, rows: int, own: float) -> float:
    count, total = _count_and_total(series)
    if statistic == TOTAL:
        return total
    if statistic == SCALED_TOTAL:
        return total * (rows / rows_read) if rows_read else total
    if statistic == SHARE:
        return total / rows_read if rows_read else math.nan
    if count == 0:
        return math.nan
    mean = total / count
    if statistic == MEAN:
        return mean
    if statistic == RATIO:
        return own / mean if mean > 0 else math.nan
    if statistic == DEVIATIONS:
        squares = 0.0
        for value in series:
            squares += 0.0 if math.isnan(value) else value * value
        variance = squares / count - mean * mean
        return (own - mean) / math.sqrt(variance) if variance > 1e-9 * mean * mean else math.nan
    sign = 1.0 if statistic == GREATEST else -1.0
    extreme = -math.inf
    for value in series:
        extreme = sign * value if sign * value > extreme else extreme
    return sign * extreme


@kernel
def _cell(cells: Entries, row: int, slot: int) -> float:
    for entry in range(cells.offsets[row], cells.offsets[row + 1]):
        if cells.slots[entry] == slot:
            return np.float64(cells.values[entry])
    return math.nan


@kernel
def summarize_examples(
    plan: Plan,
    rule: Rule,
    graph: Layers,
    walk: Walk,
    base: Values,
    overlay: Values,
    located: Located,
    orders: ndarray,
    scratch: Scratch,
    out: ndarray,
) -> None:
    """Write each summary that has a value into out[example, column].

    `orders` is int64 [anchors, examples]: the examples by their node at that anchor, and then by time.
    """
    recent = scratch.recent
    counts = scratch.counts
    for number in range(len(plan.blocks)):
        block = plan.blocks[number]
        wanted = Wanted(
            plan.cell_columns[number],
            plan.link_columns[number],
            block["outputs"],
            block["values"],
            block["parents"],
        )
        # `recent` holds, from `head` on, the newest `held` of the first `seen` rows of `holder`.
        holder = -1
        head = held = seen = 0
        for item in orders[block["anchor"]]:
            now = located.nows[item]
            node = located.anchors[item, block["anchor"]]
            parent = np.int64(node)
            relation = block["relation"]
            if block["spans"] and (parent < 0 or not is_instant(now)):
                continue

            count = 1 if located.readable[item, block["anchor"]] else 0
            limit = now
            if relation >= 0 and parent >= 0:
                direct = located.direct_limits[item] if block["anchor"] == 0 else now
                limit = children_limit(rule, graph, node, relation, now, direct)
                if block["lag"]:
                    limit = min(limit, now - block["lag"])
                count = count_of(walk, parent, relation, limit)
            for span in range(block["spans"]):
                start = min(limit, now - block["lag"] - plan.spans[number, span])
                counts[span] = count - count_of(walk, parent, relation, start)

            depth = min(count if block["span"] < 0 else counts[block["span"]], block["rows"])
            if depth:
                added = count - seen
                if parent != holder or not 0 <= added <= min(depth, head) or held + added < depth:
                    head = len(recent.nodes)
                    held = 0
                    added = depth
                holder = int(parent)
                head -= added
                held += added
                seen = count
                if added:
                    scratch.edges[1, 0] = node
                    if relation >= 0:
                        newest_of(walk, parent, relation, limit, added, scratch.edges[0], scratch.edges[1])
                    nodes = scratch.edges[0 if block["far"] else 1][:added]
                    if not read_rows(wanted, rule, graph, base, overlay, nodes, block["far"] > 0, now, recent, head):
                        holder = -1
            viewer = Viewer(located.examples[item], now, head, head + depth)

            series = scratch.series
            made = NO_SERIES, 0, 0
            for at in range(block["first"], block["stop"]):
                summary = plan.summaries[at]
                kind = summary["series"]
                of = summary["of"]
                statistic = summary["statistic"]
                rows = count if summary["span"] < 0 else counts[summary["span"]]
                rows_read = min(rows, summary["rows"])

                if kind != NO_SERIES and (kind, of, summary["within"]) != made:
                    made = kind, of, summary["within"]
                    series = scratch.series[: depth if kind == OWN_PARENT_LABEL else rows_read]
                    length = len(series)
                    if kind == CELL:
                        series = recent.values[wanted.cell_columns[of]][head : head + length]
                    elif kind in (AGE, NEW_TIME, SINCE_DATE):
                        column = wanted.cell_columns[of] if kind == SINCE_DATE else 0
                        length = of_times(kind, recent, column, viewer, plan.tick, series)
                    elif kind in (NEW_PARENT, OWN_PARENT, OWN_PARENT_LABEL):
                        own_parent = located.own_parents[item, of]
                        if wanted.link_columns[of] < 0:
                            of_lists(kind, rule, graph, recent, of, own_parent, viewer, scratch.met, series)
                        else:
                            parents = recent.parents[wanted.link_columns[of]][head:]
                            of_parents(kind, parents, own_parent, scratch.met, series)
                        if kind == OWN_PARENT_LABEL:
                            length = keep_labels(rule, recent, viewer, rows_read, series)
                    else:
                        length = of_labels(kind, rule, recent, of, summary["within"], viewer, plan.tick, series)
                    series = series[:length]

                value = math.nan
                if kind != NO_SERIES:
                    own = math.nan
                    if statistic >= RATIO:
                        _, values, row = layer_of(graph, base, overlay, version_in_force(graph, viewer.node, now))
                        own = _cell(values.cells, row, of)
                    value = _of_series(series[:rows_read], statistic, rows_read, rows, own)
                elif statistic == ROWS and parent >= 0:
                    value = float(rows)
                elif statistic == PACE and counts[block["spans"] - 1]:
                    value = rows / counts[block["spans"] - 1]
                elif statistic in (SINCE_FIRST, RATE) and count:
                    age = max(now - oldest_visible(walk, parent, relation), 0) / plan.tick
                    value = age if statistic == SINCE_FIRST else count / (age + plan.spans[number, 0] / plan.tick)
                if not math.isnan(value):
                    out[item, summary["column"]] = min(max(value, -1e38), 1e38)
