"""Paths between an example's ends: how many there are of each length, and the newest."""

import math

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.moves import (
    MOST_ROWS,
    MOVE,
    NODE,
    ROW,
    TIME,
    UNDATED,
    VISIBLE,
    WITH_LINKS,
    Asker,
    View,
    Wanted,
    cell_value,
    difference,
    gather,
    place_of,
)
from propsage.kernels.searches import (
    AGE,
    DIFFERENCE,
    DISTANCE,
    ENTITY,
    FEWEST_STEPS,
    MET_COLUMNS,
    MOST_ENTITIES,
    MOST_STEPS,
    PATHS,
    RECENT_PATHS,
    SHARE,
    STEPS,
    STEPS_WITH_LINKS,
    WEIGHTED,
    WORK,
    Scratch,
    Searches,
    any_rows,
    rows_to_tell,
)
from propsage.kernels.visibility import ALWAYS, is_instant

_CLOSING_DEPTH = 2  # steps from an end that are enough to meet every path of `MOST_STEPS`
_END_ROWS = 32  # that a move of a newest path reads at its end; further on it reads `_INNER_ROWS`
_INNER_ROWS = 8
_HORIZON = 4  # a path counts as recent if it is at most this many times as old as the newest

# Further columns of `Scratch.met`, for closing paths and for the newest path.
BRANCH, CLOSES_IN = range(2, 4)
OLDEST, LAST_VISIBLE, LAST_ROW, PREVIOUS, FOLLOWED = range(2, MET_COLUMNS)
_OPEN = MOST_STEPS + 3  # more steps than any path that closes


@kernel
def count_closing_paths(view: View, asker: Asker, searches: Searches, at: int, scratch: Scratch, out: ndarray) -> None:
    """Search breadth first from two ends. Each entity joins one branch, and a step between branches closes a path.

    With one end and no direction, each of its neighbours starts a branch. A step is counted from the entity that was
    met first. A hub brings no new entities, and a path that closes at one is never the shortest.
    """
    met, places = scratch.met, scratch.places
    is_alone = searches.end_count[at] == 1 and not searches.directed[at]
    ends = 1 if is_alone else 2
    for end in range(ends):
        met[end, ENTITY], met[end, DISTANCE] = scratch.ends[end], 0
        met[end, BRANCH], met[end, CLOSES_IN] = end, _OPEN
        places[place_of(places, scratch.ends[end]), 1] = end
    hub, budget = searches.hub[at], searches.budget[at]
    for length in range(MOST_STEPS):
        out[PATHS + length] = 0
    out[WEIGHTED] = 0
    fewest = np.int64(_OPEN)
    count = ends
    work = current = end_degrees = 0
    while current < count:
        entry = met[current]
        current += 1
        distance = entry[DISTANCE]
        # One step more is worth a little work, as it finds longer paths where the graph is sparse.
        allowed = budget if distance <= _CLOSING_DEPTH else budget // 8 if distance == _CLOSING_DEPTH + 1 else 0
        explores = distance == 0 or work < allowed
        # Past the budget, an entity at which a path closed is still read, to learn whether it is a hub.
        if not explores and (entry[CLOSES_IN] >= max(fewest, 3) or work >= 2 * budget):
            continue
        moves = searches.moves[at, entry[BRANCH] if searches.directed[at] else 0]
        wanted = any_rows(rows_to_tell(hub) if distance else np.int64(MOST_ROWS), np.int64(ALWAYS))
        degree, cost = gather(view, asker, moves, np.int32(entry[ENTITY]), distance == 0, wanted, scratch.gathered)
        work += cost
        is_hub = distance > 0 and degree > hub
        if distance == 0:
            end_degrees += degree
        if not is_hub:
            fewest = min(fewest, entry[CLOSES_IN])
        if entry[CLOSES_IN] == 2:
            out[WEIGHTED] += 1 / max(degree, 1)
        for neighbour in scratch.gathered.neighbours[: degree if explores else 0, NODE]:
            place = place_of(places, neighbour)
            other = places[place, 1]
            if other < 0 and not is_hub and count < MOST_ENTITIES:
                places[place, 1] = count
                met[count, ENTITY], met[count, DISTANCE] = neighbour, distance + 1
                met[count, BRANCH] = count if is_alone and distance == 0 else entry[BRANCH]
                met[count, CLOSES_IN] = _OPEN
                count += 1
            elif other >= current and met[other, BRANCH] != entry[BRANCH]:
                steps = distance + met[other, DISTANCE] + 1
                if steps <= MOST_STEPS:
                    out[PATHS + steps - 1] += 1
                if steps > 1 and not is_hub:
                    met[other, CLOSES_IN] = min(met[other, CLOSES_IN], steps)
    out[WORK] = work
    out[FEWEST_STEPS] = fewest
    if is_alone:
        out[SHARE] = out[PATHS + 2] / (end_degrees * (end_degrees - 1) / 2)
    else:
        out[SHARE] = out[PATHS + 1] / (end_degrees - out[PATHS + 1] - 2 * out[PATHS])


@kernel
def _comes_first(met: ndarray, one: int, other: int) -> bool:
    """Paths are ordered by their oldest row, newest first; then by their steps; then as they were met."""
    if met[one, OLDEST] != met[other, OLDEST]:
        return bool(met[one, OLDEST] > met[other, OLDEST])
    return bool((met[one, DISTANCE], one) < (met[other, DISTANCE], other))


@kernel
def _push(met: ndarray, heap: ndarray, size: int, entry: int) -> None:
    """Add to a binary heap that has `size` entries."""
    while size and _comes_first(met, entry, heap[(size - 1) >> 1]):
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = entry


@kernel
def _pop(met: ndarray, heap: ndarray, size: int) -> int:
    """Take the first from a binary heap, which then has `size` entries."""
    first, last = heap[0], heap[size]
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and _comes_first(met, heap[child + 1], heap[child]):
            child += 1
        if _comes_first(met, last, heap[child]):
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = last
    return int(first)


@kernel
def find_newest_path(view: View, asker: Asker, searches: Searches, at: int, scratch: Scratch, out: ndarray) -> None:
    """Go back in time from the first end until the second is met, always extending the path whose oldest row is newest.

    A row of `met` is a path. An entity is left again only by a path with fewer steps than before.
    """
    met, places, heap = scratch.met, scratch.places, scratch.heap
    now = asker.now
    slot = searches.slot[at]
    value = cell_value(view, asker.example, slot, now) if slot >= 0 else 0.0
    if not is_instant(now) or math.isnan(value):
        return
    moves = searches.moves[at, 0]
    goal = scratch.ends[1]
    met[0, ENTITY], met[0, DISTANCE] = scratch.ends[0], 0
    met[0, OLDEST], met[0, LAST_VISIBLE], met[0, FOLLOWED] = now, UNDATED, 0
    heap[0] = 0
    count = waiting = np.int64(1)
    newest = np.int64(0)  # the first path has no steps, so 0 stands for none
    work = 0
    since = np.int64(ALWAYS)
    while waiting and work < searches.budget[at]:
        waiting -= 1
        current = _pop(met, heap, waiting)
        entry = met[current]
        if entry[OLDEST] < since:
            break
        place = place_of(places, entry[ENTITY])
        if 0 <= places[place, 1] <= entry[DISTANCE]:
            continue
        places[place, 1] = entry[DISTANCE]
        in_order = searches.directed[at]
        until = entry[OLDEST] if in_order else np.int64(UNDATED)
        visible_by = entry[LAST_VISIBLE] if in_order else np.int64(UNDATED)
        wanted = Wanted(np.int64(_INNER_ROWS if current else _END_ROWS), since, until, visible_by, slot, value)
        degree, cost = gather(view, asker, moves, np.int32(entry[ENTITY]), current == 0, wanted, scratch.gathered)
        work += cost
        steps = entry[DISTANCE] + 1
        for number in range(min(degree, MOST_ENTITIES - count)):
            neighbour = scratch.gathered.neighbours[number]
            has_arrived = neighbour[NODE] == goal
            if steps < searches.fewest_steps[at] if has_arrived else steps == MOST_STEPS:
                continue
            path = met[count]
            path[ENTITY], path[DISTANCE] = neighbour[NODE], steps
            path[OLDEST] = min(entry[OLDEST], neighbour[TIME])
            path[LAST_ROW], path[LAST_VISIBLE] = neighbour[ROW], neighbour[VISIBLE]
            path[PREVIOUS] = current
            path[FOLLOWED] = entry[FOLLOWED] + moves[neighbour[MOVE], WITH_LINKS]
            if not has_arrived:
                _push(met, heap, np.int64(waiting), np.int64(count))
                waiting += 1
            elif not newest or _comes_first(met, np.int64(count), np.int64(newest)):
                newest = count
                since = now - _HORIZON * (now - path[OLDEST])
            count += 1

    out[WORK] = work
    out[RECENT_PATHS] = 0
    if not newest:
        return
    for number in range(1, count):
        if met[number, ENTITY] == goal and met[number, OLDEST] >= since:
            out[RECENT_PATHS] += 1
    out[STEPS] = met[newest, DISTANCE]
    out[AGE] = (now - met[newest, OLDEST]) / searches.tick
    out[STEPS_WITH_LINKS] = met[newest, FOLLOWED]
    out[DIFFERENCE] = 0
    while newest and slot >= 0:
        other = cell_value(view, np.int32(met[newest, LAST_ROW]), slot, now)
        out[DIFFERENCE] = max(out[DIFFERENCE], difference(other, value))
        newest = met[newest, PREVIOUS]
