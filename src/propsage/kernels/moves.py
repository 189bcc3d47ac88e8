"""From an entity to its neighbours, as of an example's time, reading a bounded number of rows.

A move goes up a relation to the newest rows that link to the entity, or follows a link to a parent, or does one and
then the other: from a user, through logins, to devices. The example's own row is never on the way.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.anchors import Values, layer_of
from propsage.kernels.launch import kernel
from propsage.kernels.neighbors import Walk, newest_of
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Layers, row_of
from propsage.kernels.visibility import (
    TIMELESS,
    Rule,
    children_limit,
    first_version,
    link_is_shown,
    row_is_visible,
    version_in_force,
)

MOST_ROWS = 256  # that one move reads
MOST_NEIGHBOURS = 1024  # of one entity
_MOVE_WORK = 6  # finding a move's rows takes as long as reading so many
UNDATED = TIMELESS  # the time of a row that has none: it is never too old
SIMILAR = 0.3  # the greatest `difference` between similar numbers

# The columns of an array of moves. A relation or a link of -1 is left out. WITH_LINKS is 1 for a move that follows
# the direction of rows that join a table to itself, and 0 for any other.
FROM_TABLE, RELATION, LINK, WITH_LINKS = range(4)
# The columns of an array of neighbours. All but the first describe the newest row that leads there.
NODE, ROW, TIME, VISIBLE, MOVE, NEIGHBOUR_COLUMNS = range(6)


@by_reference
class View(NamedTuple):
    """A graph, and what may be seen of it."""

    rule: Rule
    graph: Layers
    walk: Walk
    base: Values
    overlay: Values


class Asker(NamedTuple):
    """The example that is looking."""

    example: np.int32
    now: int
    direct: int  # its `direct_limit`


class Wanted(NamedTuple):
    """Which of the visible rows a move takes."""

    most_rows: int | np.int64  # the newest so many are read
    since: int | np.int64  # the oldest time to take
    until: int | np.int64  # the newest time to take
    visible_by: int | np.int64  # rows that became visible after this are not read
    slot: int | np.int64  # a cell that must be similar to `value`, or -1
    value: float


@by_reference
class Gathered(NamedTuple):
    """Working space for `gather`, which leaves its answer in `neighbours`."""

    sources: ndarray  # int32 [MOST_ROWS]
    owners: ndarray  # int32 [MOST_ROWS]
    places: ndarray  # a node map: each neighbour's row in `neighbours`
    neighbours: ndarray  # int64 [MOST_NEIGHBOURS, NEIGHBOUR_COLUMNS]


def node_map(most: int) -> ndarray:
    """A hash table from nodes to numbers, with room for `most`, a power of two. Call `clear` before its first use.

    Each row is a stamped node and its number. The last row holds the present stamp, so clearing costs nothing.
    """
    return np.zeros((2 * most + 1, 2), np.int64)


def gathering_space() -> Gathered:
    return Gathered(
        sources=np.empty(MOST_ROWS, np.int32),
        owners=np.empty(MOST_ROWS, np.int32),
        places=node_map(MOST_NEIGHBOURS),
        neighbours=np.empty((MOST_NEIGHBOURS, NEIGHBOUR_COLUMNS), np.int64),
    )


@kernel
def clear(table: ndarray) -> None:
    table[len(table) - 1, 0] += 1 << 32


@kernel
def place_of(table: ndarray, node: int) -> int:
    """The row of a node map that holds a node. A node that is new is added, with the number -1."""
    stamp = table[len(table) - 1, 0]
    mask = len(table) - 2
    place = (node * 2654435761 >> 15) & mask
    while table[place, 0] != stamp + node:
        if table[place, 0] < stamp:
            table[place, 0] = stamp + node
            table[place, 1] = -1
            break
        place = (place + 1) & mask
    return place


@kernel
def cell_value(view: View, node: np.int32, slot: int, now: int) -> float:
    """One number of a readable row, or NaN."""
    _, values, row = layer_of(view.graph, view.base, view.overlay, version_in_force(view.graph, node, now))
    cells = values.cells
    for at in range(cells.offsets[row], cells.offsets[row + 1]):
        if cells.slots[at] == slot:
            return float(cells.values[at])
    return math.nan


@kernel
def difference(one: float, other: float) -> float:
    """How far apart two numbers are, as a share of the larger."""
    return 0.0 if one == other else abs(one - other) / max(abs(one), abs(other))


@kernel
def is_readable(view: View, asker: Asker, node: np.int32, is_next_to_example: bool) -> bool:
    """Whether a parent has a row that the example may read, and is not only a key."""
    rows, row = row_of(view.graph, node)
    direct = asker.direct if is_next_to_example else asker.now
    return node == asker.example or (row_is_visible(view.rule, rows, row, asker.now, direct) and not rows.stub[row])


@kernel
def gather(
    view: View, asker: Asker, moves: ndarray, node: np.int32, is_end: bool, wanted: Wanted, space: Gathered
) -> tuple[int, int]:
    """Find an entity's distinct neighbours, move by move and newest first. Returns their number, and the work done.

    `is_end` says that the entity is the example or a parent of it. A unit of work is about one row read.
    """
    rule, graph = view.rule, view.graph
    now = asker.now
    neighbours = space.neighbours
    rows, row = row_of(graph, node)
    table = rows.table[row]
    clear(space.places)
    count = 0
    work = 0
    for move in range(len(moves)):
        if moves[move, FROM_TABLE] != table:
            continue
        relation, link = moves[move, RELATION], moves[move, LINK]
        if relation >= 0:
            limit = children_limit(rule, graph, node, relation, now, asker.direct if node == asker.example else now)
            limit = min(limit, wanted.visible_by + 1)
            taken = newest_of(view.walk, np.int64(node), relation, limit, wanted.most_rows, space.sources, space.owners)
            taken = min(taken, wanted.most_rows)
        else:
            space.owners[0] = node
            taken = 1 if is_readable(view, asker, node, is_end) else 0
        work += _MOVE_WORK + taken

        for position in range(taken):
            rows, row = row_of(graph, space.owners[position])
            time = rows.time[row] if abs(rows.time[row]) < TIMELESS else UNDATED
            visible = rows.visible[row] if time != UNDATED else UNDATED
            owner = first_version(graph, space.owners[position])
            if (relation >= 0 and owner == asker.example) or time < wanted.since or wanted.until < time < UNDATED:
                continue
            if wanted.slot >= 0 and not difference(cell_value(view, owner, wanted.slot, now), wanted.value) <= SIMILAR:
                continue
            rows, row = row_of(graph, version_in_force(graph, owner, now))
            offsets, links, parents = rows.links
            # With no link to follow, the row is itself the one neighbour.
            for at in range(offsets[row], offsets[row + 1] if link >= 0 else offsets[row] + 1):
                if link >= 0 and (links[at] != link or not link_is_shown(rule, graph, links[at], parents[at], now)):
                    continue
                neighbour = np.int64(parents[at] if link >= 0 else owner)
                if neighbour == node or count == MOST_NEIGHBOURS:
                    continue
                place = place_of(space.places, neighbour)
                entry = space.places[place, 1]
                if entry < 0:
                    entry = space.places[place, 1] = count
                    count += 1
                elif neighbours[entry, TIME] >= time:
                    continue
                neighbours[entry, NODE] = neighbour
                neighbours[entry, ROW] = owner
                neighbours[entry, TIME] = time
                neighbours[entry, VISIBLE] = visible
                neighbours[entry, MOVE] = move
    return count, max(work, count)
