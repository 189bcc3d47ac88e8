"""Statistics of the rows at the far ends of routes. Sums run in a fixed order, so every graph gives identical bits.

A route is an earlier route and one more step: a link to parents, or a relation up to the newest children.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.anchors import layer_of
from propsage.kernels.launch import kernel
from propsage.kernels.moves import Asker, View, clear, is_readable, node_map, place_of
from propsage.kernels.neighbors import newest_of
from propsage.kernels.rows import row_of
from propsage.kernels.visibility import (
    children_limit,
    date_is_known,
    direct_limit,
    first_version,
    link_is_shown,
    version_in_force,
)

MOST_KEPT = 256  # rows at the end of one route

ORIGIN, RELATION, LINK, EACH = range(4)  # the columns of `Routes.steps`
ROUTE, MEASURE, STATISTIC = range(3)  # and of `Routes.summaries`
COUNT, TOTAL, LEAST, GREATEST, MEAN, SHARE, ROWS = range(7)  # the statistics; a tally holds the first four


class Routes(NamedTuple):
    """Some routes and their summaries, as arrays. The first route has no steps, and ends at the example."""

    steps: ndarray  # int64 [routes, 4]: the route before, a relation or -1, a link, and the most children of each row
    summaries: ndarray  # int64 [summaries, 3], each route's together
    measures: ndarray  # int64 [slots]: each cell's row in the tally, or -1
    is_date: ndarray  # bool [slots]
    kept: int  # the most rows at the end of a route
    tick: int


class Scratch(NamedTuple):
    """Working space for one example at a time."""

    nodes: ndarray  # int32 [routes, MOST_KEPT]: the rows at each route's end
    readable: ndarray  # bool [routes, MOST_KEPT]
    sizes: ndarray  # int64 [routes]: how many are kept
    totals: ndarray  # int64 [routes]: how many the last step could have taken
    sources: ndarray  # int32 [MOST_KEPT]
    owners: ndarray  # int32 [MOST_KEPT]
    places: ndarray  # a node map
    tally: ndarray  # float64 [measures, 4]


def scratch_space(routes: int, measures: int) -> Scratch:
    return Scratch(
        nodes=np.empty((routes, MOST_KEPT), np.int32),
        readable=np.empty((routes, MOST_KEPT), bool),
        sizes=np.empty(routes, np.int64),
        totals=np.empty(routes, np.int64),
        sources=np.empty(MOST_KEPT, np.int32),
        owners=np.empty(MOST_KEPT, np.int32),
        places=node_map(MOST_KEPT),
        tally=np.empty((max(measures, 1), 4)),
    )


@kernel
def _step_to_parents(view: View, asker: Asker, step: ndarray, kept: int, route: int, scratch: Scratch) -> None:
    origin = step[ORIGIN]
    size = 0
    clear(scratch.places)
    for number in range(scratch.sizes[origin]):
        if not scratch.readable[origin, number]:
            continue
        rows, row = row_of(view.graph, version_in_force(view.graph, scratch.nodes[origin, number], asker.now))
        offsets, links, parents = rows.links
        for at in range(offsets[row], offsets[row + 1]):
            if size == kept or links[at] != step[LINK]:
                continue
            if link_is_shown(view.rule, view.graph, links[at], parents[at], asker.now):
                place = place_of(scratch.places, np.int64(parents[at]))
                if scratch.places[place, 1] < 0:
                    scratch.places[place, 1] = size
                    scratch.nodes[route, size] = parents[at]
                    scratch.readable[route, size] = is_readable(view, asker, parents[at], origin == 0)
                    size += 1
    scratch.sizes[route] = scratch.totals[route] = size


@kernel
def _step_to_children(view: View, asker: Asker, step: ndarray, kept: int, route: int, scratch: Scratch) -> None:
    """Each row may keep an equal share of the room that those before it have left."""
    origin = step[ORIGIN]
    direct = asker.direct if origin == 0 else asker.now
    size = total = 0
    for number in range(scratch.sizes[origin]):
        left = scratch.sizes[origin] - number
        most = min((kept - size + left - 1) // left, step[EACH])
        node = scratch.nodes[origin, number]
        limit = children_limit(view.rule, view.graph, node, step[RELATION], asker.now, direct)
        count = newest_of(view.walk, np.int64(node), step[RELATION], limit, most, scratch.sources, scratch.owners)
        total += count
        for owner in scratch.owners[: min(count, most)]:
            scratch.nodes[route, size] = first_version(view.graph, owner)
            scratch.readable[route, size] = True
            size += 1
    scratch.sizes[route] = size
    scratch.totals[route] = total


@kernel
def _tally(view: View, routes: Routes, route: int, now: int, scratch: Scratch) -> int:
    """Tally the cells of a route's readable rows. Returns their number."""
    tally = scratch.tally
    for measure in range(len(tally)):
        tally[measure, COUNT] = tally[measure, TOTAL] = 0
        tally[measure, LEAST] = math.inf
        tally[measure, GREATEST] = -math.inf
    read = 0
    for number in range(scratch.sizes[route]):
        if not scratch.readable[route, number]:
            continue
        read += 1
        version = version_in_force(view.graph, scratch.nodes[route, number], now)
        _, values, row = layer_of(view.graph, view.base, view.overlay, version)
        cells = values.cells
        for at in range(cells.offsets[row], cells.offsets[row + 1]):
            slot = np.int64(cells.slots[at])
            value = cells.values[at]
            measure = routes.measures[slot]
            if measure < 0 or (routes.is_date[slot] and not date_is_known(value, now)):
                continue
            if routes.is_date[slot]:
                value = (now - value) / routes.tick
            tally[measure, COUNT] += 1
            tally[measure, TOTAL] += value
            tally[measure, LEAST] = min(tally[measure, LEAST], value)
            tally[measure, GREATEST] = max(tally[measure, GREATEST], value)
    return read


@kernel
def _statistic(tally: ndarray, statistic: int, rows: int) -> float:
    if statistic == SHARE:
        value = tally[TOTAL] / rows
    elif statistic == MEAN:
        value = tally[TOTAL] / tally[COUNT]
    else:
        value = tally[statistic] if tally[COUNT] or statistic == TOTAL else math.nan
    return value if math.isnan(value) else min(max(value, -1e38), 1e38)


@kernel
def summarize_routes(
    view: View, routes: Routes, examples: ndarray, nows: ndarray, scratch: Scratch, out: ndarray
) -> None:
    """Fill out[example, summary], with NaN where there is no value."""
    for item in range(len(examples)):
        asker = Asker(examples[item], nows[item], direct_limit(view.rule, view.graph, examples[item], nows[item]))
        scratch.nodes[0, 0] = asker.example
        scratch.readable[0, 0] = True
        scratch.sizes[0] = 1
        for route in range(1, len(routes.steps)):
            if routes.steps[route, RELATION] >= 0:
                _step_to_children(view, asker, routes.steps[route], routes.kept, route, scratch)
            else:
                _step_to_parents(view, asker, routes.steps[route], routes.kept, route, scratch)
        tallied = -1
        rows = 0
        for column in range(len(routes.summaries)):
            route, statistic = routes.summaries[column, ROUTE], routes.summaries[column, STATISTIC]
            if statistic == ROWS:
                out[item, column] = scratch.totals[route]
                continue
            if route != tallied:
                rows = _tally(view, routes, route, asker.now, scratch)
                tallied = route
            out[item, column] = _statistic(scratch.tally[routes.summaries[column, MEASURE]], statistic, rows)
