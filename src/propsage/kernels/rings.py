"""The ring around an example: the entities that are connected to its ends without passing a hub."""

import math

import numpy as np
from numpy import ndarray

from propsage.kernels.anchors import label_output, layer_of
from propsage.kernels.launch import kernel
from propsage.kernels.moves import MOST_NEIGHBOURS, NODE, Asker, View, clear, gather, place_of
from propsage.kernels.rows import row_of
from propsage.kernels.searches import (
    DEGREE,
    DEPTH,
    DISTANCE,
    ENTITY,
    LABEL_MEAN,
    LABEL_TOTAL,
    LABELS,
    LIKE_THE_END,
    MOST_ENTITIES,
    SIZE,
    WORK,
    Scratch,
    Searches,
    any_rows,
    rows_to_tell,
)
from propsage.kernels.visibility import ALWAYS, is_instant, label_is_known, row_is_visible, version_in_force

_LABELLED_ROWS = 16  # that are read for each entity of a ring


@kernel
def measure_ring(view: View, asker: Asker, searches: Searches, at: int, scratch: Scratch, out: ndarray) -> int:
    """Search breadth first from all the ends, and leave hubs out. Returns how many rows of `met` hold the ring."""
    met, places = scratch.met, scratch.places
    count = 0
    table = -1
    for end in scratch.ends[: searches.end_count[at]]:
        if end >= 0 and places[place_of(places, end), 1] < 0:
            places[place_of(places, end), 1] = 0
            met[count, ENTITY], met[count, DISTANCE] = end, 0
            count += 1
            if table < 0:
                rows, row = row_of(view.graph, np.int32(end))
                table = rows.table[row]
    is_recent = searches.window[at] > 0 and is_instant(asker.now)
    wanted = any_rows(rows_to_tell(searches.hub[at]), asker.now - searches.window[at] if is_recent else ALWAYS)
    moves = searches.moves[at, 0]
    size = alike = depth = degrees = work = current = 0
    while current < count and work < searches.budget[at]:
        node = np.int32(met[current, ENTITY])
        distance = met[current, DISTANCE]
        current += 1
        degree, cost = gather(view, asker, moves, node, distance == 0, wanted, scratch.gathered)
        work += cost
        if degree > searches.hub[at]:
            continue
        rows, row = row_of(view.graph, node)
        if rows.table[row] == table:
            alike += 1
        met[size, ENTITY] = node
        size += 1
        depth = distance
        degrees += degree
        for neighbour in scratch.gathered.neighbours[: min(degree, MOST_ENTITIES - count), NODE]:
            place = place_of(places, neighbour)
            if places[place, 1] < 0:
                places[place, 1] = 0
                met[count, ENTITY], met[count, DISTANCE] = neighbour, distance + 1
                count += 1
    out[WORK] = work
    if size:
        out[SIZE] = size
        out[LIKE_THE_END] = alike
        out[DEPTH] = depth
        out[DEGREE] = degrees / size
    return size


@kernel
def measure_labels(view: View, asker: Asker, moves: ndarray, size: int, scratch: Scratch, out: ndarray) -> None:
    """Total the first output of the known labels of a ring's entities, and of the newest rows that link to them."""
    graph = view.graph
    neighbours = scratch.gathered.neighbours
    wanted = any_rows(np.int64(_LABELLED_ROWS), np.int64(ALWAYS))
    clear(scratch.places)
    known = 0
    total = 0.0
    read = 0
    for entity in scratch.met[:size, ENTITY]:
        count, cost = gather(view, asker, moves, np.int32(entity), np.bool_(False), wanted, scratch.gathered)
        out[WORK] += cost
        count = min(count, MOST_NEIGHBOURS - 1)
        neighbours[count, NODE] = entity
        for node in neighbours[: count + 1, NODE]:
            rows, row = row_of(graph, np.int32(node))
            if rows.table[row] != view.rule.table or node == asker.example or read == MOST_ENTITIES:
                continue
            if node == entity and not row_is_visible(view.rule, rows, row, asker.now, asker.now):
                continue
            place = place_of(scratch.places, node)
            if scratch.places[place, 1] >= 0:
                continue
            scratch.places[place, 1] = 0
            read += 1
            version = version_in_force(graph, np.int32(node), asker.now)
            rows, values, row = layer_of(graph, view.base, view.overlay, version)
            has_label = values.labels.offsets[row] < values.labels.offsets[row + 1]
            if has_label and label_is_known(view.rule, rows.time[row], values.label_time[row], asker.now):
                known += 1
                total += label_output(values.labels, row, np.int64(0))
    out[LABELS] = known
    out[LABEL_TOTAL] = total
    out[LABEL_MEAN] = total / known if known else math.nan
