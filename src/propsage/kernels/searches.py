"""Searches that start at an example's ends: the ring around them, the paths that close, and the newest such path.

An end is the example itself or one of its parents. Each search stops when its budget of work is spent. Neighbours
come in an order that only times and digests decide, so what it has found by then is the same in any graph.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.moves import MOST_ROWS, UNDATED, Gathered, Wanted, gathering_space, node_map
from propsage.kernels.references import by_reference

MOST_ENTITIES = 4096  # that one search meets
MOST_STEPS = 6  # of a newest path
_FEWEST_ROWS = 64  # that are read to tell a hub

RING, CLOSING, NEWEST = range(3)  # the kinds of search
ITSELF = -1  # an end that is the example; any other is a link

# The results of each kind. The last is the work done.
SIZE, LIKE_THE_END, DEPTH, DEGREE, LABELS, LABEL_TOTAL, LABEL_MEAN = range(7)
PATHS = 0  # of one step; those of two to `MOST_STEPS` follow
FEWEST_STEPS, WEIGHTED, SHARE = range(MOST_STEPS, MOST_STEPS + 3)
STEPS, AGE, RECENT_PATHS, STEPS_WITH_LINKS, DIFFERENCE = range(5)
WORK = SHARE + 1

ENTITY, DISTANCE = range(2)  # the first columns of `Scratch.met`
MET_COLUMNS = 7


@by_reference
class Searches(NamedTuple):
    """Some searches, as arrays with an entry for each."""

    kind: ndarray
    end_count: ndarray
    ends: ndarray  # [searches, most ends]
    moves: ndarray  # [searches, 2, most moves, 4]. The second list goes against the first, or up to a ring's labels
    budget: ndarray
    hub: ndarray  # an entity with more neighbours than this is a hub
    window: ndarray  # a ring takes no row that is older; 0 for no such limit
    directed: ndarray  # paths keep to one direction; a newest path is then in time order too
    fewest_steps: ndarray  # of a newest path
    labelled: ndarray  # a ring's labels are wanted
    slot: ndarray  # a number that each row of a newest path has nearly in common with the example, or -1
    tick: int


@by_reference
class Scratch(NamedTuple):
    """Working space for one search at a time."""

    gathered: Gathered
    ends: ndarray  # int64 [ends]: each one's node, or -1
    met: ndarray  # int64 [MOST_ENTITIES, MET_COLUMNS], in the order of meeting
    places: ndarray  # a node map
    heap: ndarray  # int64 [MOST_ENTITIES]: rows of `met`


def scratch_space(most_ends: int) -> Scratch:
    return Scratch(
        gathered=gathering_space(),
        ends=np.empty(most_ends, np.int64),
        met=np.empty((MOST_ENTITIES, MET_COLUMNS), np.int64),
        places=node_map(MOST_ENTITIES),
        heap=np.empty(MOST_ENTITIES, np.int64),
    )


@kernel
def any_rows(most: int, since: int) -> Wanted:
    """The newest so many rows, of those from a time on."""
    return Wanted(most, since, np.int64(UNDATED), np.int64(UNDATED), np.int64(-1), math.nan)


@kernel
def rows_to_tell(hub: int) -> int:
    """How many of an entity's newest rows are read to tell whether it has more than `hub` neighbours."""
    return min(max(2 * hub, _FEWEST_ROWS), MOST_ROWS)
