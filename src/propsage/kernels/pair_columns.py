"""Features of an example and a candidate item that come from the tables' columns."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.link_lists import NO_ROW, View, newest
from propsage.kernels.pair_history import Pairs, number_candidates
from propsage.kernels.ranking import (
    ASKERS_OWN,
    HISTORY,
    ID_BITS,
    ID_MASK,
    NEWEST,
    OF_PEERS,
    RARITY,
    TRAITS,
    USUAL,
    Askers,
    Index,
    Scratch,
    find_profile,
    view_of,
)
from propsage.kernels.rows import Entries, Layers, overlay_row, row_of
from propsage.kernels.tallies import clear, slot_of
from propsage.kernels.visibility import version_in_force

TRAIT_FEATURES = 5
NUMBER_FEATURES = 4

_ITEM_ROWS = 16  # an item's newest links whose numbers are read
_USUAL_ITEMS = 64


class Cells(NamedTuple):
    """A graph's rows with their encoded values."""

    graph: Layers
    base: Entries
    overlay: Entries


@kernel
def _number(cells: Cells, node: np.int32, slot: int) -> float:
    """A row's number, or NaN."""
    row = overlay_row(cells.graph.overlaid, len(cells.graph.base.time), node)
    layer, row = (cells.base, int(node)) if row < 0 else (cells.overlay, row)
    for at in range(layer.offsets[row], layer.offsets[row + 1]):
        if layer.slots[at] == slot:
            return float(layer.values[at])
    return np.nan


@kernel
def _number_as_of(cells: Cells, node: np.int32, slot: int, now: int) -> float:
    rows, row = row_of(cells.graph, node)
    return _number(cells, version_in_force(cells.graph, node, now), slot) if rows.visible[row] < now else np.nan


@kernel
def describe_traits(
    start: int, stop: int, scratch: Scratch, index: Index, askers: Askers, pairs: Pairs, first: int, out: ndarray
) -> None:
    """For each of the item's columns: how much of its value each channel of the asker's profile has.

    The first feature is the plain share of the entity's items. The other four count a rare value for more.
    """
    tokens = scratch.tokens
    for example in range(start, stop):
        find_profile(index, askers, example, scratch)
        view = View(askers.nows[example], np.int64(NO_ROW))
        for pair in range(pairs.offsets[example], pairs.offsets[example + 1]):
            traits, _ = newest(index.traits, np.int64(pairs.items[pair]), view, scratch.rooms[0, :TRAITS])
            for at in range(len(traits)):
                slot = tokens.slots[traits[at].other & ID_MASK]
                if slot:
                    row = out[pair, first + TRAIT_FEATURES * ((traits[at].other >> ID_BITS) - 1) :]
                    sums = tokens.sums[slot]
                    row[0] += traits[at].weight * sums[USUAL]
                    for channel in (USUAL, NEWEST, ASKERS_OWN, OF_PEERS):
                        row[1 + channel] += traits[at].weight * sums[channel] * sums[RARITY]
        clear(tokens)


@kernel
def _mean_of_rows(cells: Cells, links: ndarray, slot: int) -> float:
    total = 0.0
    count = 0
    for at in range(len(links)):
        value = _number(cells, links[at].row, slot)
        if not np.isnan(value):
            total += value
            count += 1
    return total / count if count else np.nan


@kernel
def describe_link_numbers(
    start: int,
    stop: int,
    scratch: Scratch,
    index: Index,
    askers: Askers,
    pairs: Pairs,
    first: int,
    out: ndarray,
    cells: Cells,
    slots: ndarray,
) -> None:
    """For each number of the links' rows, such as a rating or a quantity.

    The features are the item's mean, the pair's newest, and that over the item's mean and over the entity's.
    """
    items = scratch.items
    means = scratch.neighbors  # by item, for a run of examples that see the same links
    for example in range(start, stop):
        before = number_candidates(pairs, example, scratch)
        view = view_of(askers, example)
        if example == start or view != view_of(askers, example - 1):
            clear(means)
        for pair in range(pairs.offsets[example], pairs.offsets[example + 1]):
            item = np.int64(pairs.items[pair])
            place = np.int64(means.slots[item])
            if not place:
                place = slot_of(means, item)
                links, _ = newest(index.by_item, item, view, scratch.rooms[1, :_ITEM_ROWS])
                for number in range(len(slots)):
                    means.sums[place, number] = _mean_of_rows(cells, links, slots[number])
            for number in range(len(slots)):
                out[pair, first + NUMBER_FEATURES * number] = means.sums[place, number]
        history, _ = newest(index.by_entity, askers.entities[example], view, scratch.rooms[0, :HISTORY])
        for number in range(len(slots)):
            usual = abs(_mean_of_rows(cells, history[-_USUAL_ITEMS:], slots[number]))
            for at in range(len(history) - 1, -1, -1):
                slot = items.slots[history[at].other]
                if slot and items.sums[slot, 0] <= number:
                    items.sums[slot, 0] = number + 1
                    row = out[before + slot, first + NUMBER_FEATURES * number :]
                    row[1] = _number(cells, history[at].row, slots[number])
                    row[2] = row[1] / abs(row[0]) if row[0] else np.nan
                    row[3] = row[1] / usual if usual else np.nan
        clear(items)
    clear(means)


@kernel
def describe_nearness(
    start: int,
    stop: int,
    scratch: Scratch,
    index: Index,
    askers: Askers,
    pairs: Pairs,
    first: int,
    out: ndarray,
    cells: Cells,
    slots: ndarray,
) -> None:
    """For each number of the item's row: how far it is from the mean of the entity's items, and from the nearest."""
    usual = scratch.heaps[0].view(np.float64)
    for example in range(start, stop):
        view = view_of(askers, example)
        history, _ = newest(index.by_entity, askers.entities[example], view, scratch.rooms[0, :_USUAL_ITEMS])
        for number in range(len(slots)):
            count = 0
            total = 0.0
            for at in range(len(history)):
                value = _number_as_of(cells, np.int32(history[at].other), slots[number], view.now)
                if not np.isnan(value):
                    usual[count] = value
                    total += value
                    count += 1
            for pair in range(pairs.offsets[example], pairs.offsets[example + 1]):
                value = _number_as_of(cells, pairs.items[pair], slots[number], view.now)
                nearest = np.inf if count and not np.isnan(value) else np.nan
                for at in range(count):
                    if abs(value - usual[at]) < nearest:
                        nearest = abs(value - usual[at])
                out[pair, first + 2 * number] = abs(value - total / count) if count else np.nan
                out[pair, first + 2 * number + 1] = nearest
