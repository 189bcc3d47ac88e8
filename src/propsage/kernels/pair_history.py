"""Features of an example and a candidate item: their own past together, and the item's past with everyone.

Each kernel here and in the other `pair_` modules fills the columns from `first` on of `out`, float32 [pairs, features],
which starts as zeros. `ranking.features` names those columns.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.link_lists import Lists, View, count_seen, count_since, first_instant, newest
from propsage.kernels.ranking import EVERYTHING, HALF_LIVES, HISTORY, LONG_AGO, NOBODY, Askers, Index, Scratch, view_of
from propsage.kernels.tallies import clear, slot_of
from propsage.kernels.visibility import ALWAYS, NEVER

# An occasion is an instant at which an entity made links, such as a basket. Each undated link is one of its own.
(
    COUNT,
    COUNTED,
    SHARE,
    ENTITY_LINKS,
    ENTITY_ITEMS,
    ENTITY_REPEATS,
    AGE,
    SECOND_AGE,
    OLDEST_AGE,
    OVERDUE,
    OCCASIONS_SINCE,
    ITEMS_SINCE,
    SHARE_SINCE_FIRST,
    SHARE_OF_FEW,
    SHARE_OF_MANY,
    ENTITY_OCCASIONS,
    ENTITY_AGE,
    ENTITY_OLDEST_AGE,
    ENTITY_PACE,
    ENTITY_STAYS,
    LIFT,
    FADED,
) = range(22)
FADED_SHARE = FADED + HALF_LIVES

ITEM_LINKS, ITEM_COUNTED, ITEM_REPEATS, ITEM_OLDEST_AGE, ITEM_SILENCE, ITEM_AGES = range(6)
NEWEST_PLACES = 1, 2, 4, 16, 64
ITEM_SHARES = ITEM_AGES + len(NEWEST_PLACES)
ITEM_TRENDS = ITEM_SHARES + HALF_LIVES
ITEM_FEATURES = ITEM_TRENDS + HALF_LIVES

_ITEM_LINKS = 256  # an item's newest, which are read
_FEW = 0.7  # how much each occasion counts beside the one after it
_MANY = 0.92


class Pairs(NamedTuple):
    offsets: ndarray  # int64 [examples + 1]
    items: ndarray  # int32 [pairs], distinct within an example


@kernel
def number_candidates(pairs: Pairs, example: int, scratch: Scratch) -> int:
    """Give an example's candidates the first slots of the tally of items. A slot plus the result is the pair."""
    for pair in range(pairs.offsets[example], pairs.offsets[example + 1]):
        slot_of(scratch.items, np.int64(pairs.items[pair]))
    return int(pairs.offsets[example] - 1)


@kernel
def _note_occasion(row: ndarray, age: float, occasion: int, items_since: int, weights: ndarray) -> None:
    """Count one more occasion of a pair, which is older than those before. `weights` are the occasion's."""
    if row[COUNT] == 1:
        row[AGE] = age
        row[OCCASIONS_SINCE] = occasion - 1
        row[ITEMS_SINCE] = items_since
    elif row[COUNT] == 2:
        row[SECOND_AGE] = age
    row[OLDEST_AGE] = age
    row[SHARE_SINCE_FIRST] = row[COUNT] / (occasion + 1)
    for scale in range(HALF_LIVES):
        row[FADED + scale] += weights[scale]
    row[SHARE_OF_FEW] += weights[HALF_LIVES]
    row[SHARE_OF_MANY] += weights[HALF_LIVES + 1]


@kernel
def _describe_history(
    index: Index, lists: Lists, entity: int, view: View, scratch: Scratch, before: int, first: int, out: ndarray
) -> None:
    items = scratch.items
    candidates = items.size[0]
    links, count = newest(lists, entity, view, scratch.rooms[0, :HISTORY])
    weights = scratch.seeds.sums[1]
    totals = scratch.seeds.sums[2]
    totals[:] = 0
    for pair in range(before + 1, before + 1 + candidates if index.is_dated else 0):
        for column in (AGE, SECOND_AGE, OLDEST_AGE, OVERDUE, OCCASIONS_SINCE, ITEMS_SINCE):
            out[pair, first + column] = LONG_AGO
    occasions = distinct = distinct_before = repeats = stays = 0
    for at in range(len(links) - 1, -1, -1):
        age = view.now - links[at].visible
        if not index.is_dated or not occasions or links[at].visible != links[at + 1].visible:
            occasions += 1
            distinct_before = distinct
            for scale in range(HALF_LIVES):
                weights[scale] = np.exp2(-age / index.half_lives[scale])
            weights[HALF_LIVES] = weights[HALF_LIVES] * _FEW if occasions > 1 else 1
            weights[HALF_LIVES + 1] = weights[HALF_LIVES + 1] * _MANY if occasions > 1 else 1
            for scale in range(HALF_LIVES + 2):
                totals[scale] += weights[scale]
        slot = slot_of(items, links[at].other)
        last_met = items.sums[slot, 0]
        if slot <= candidates:
            out[before + slot, first + COUNTED] += links[at].weight
        if last_met == occasions:
            continue
        items.sums[slot, 0] = occasions
        if last_met:
            repeats += 1
            stays += 1 if last_met == occasions - 1 else 0
        else:
            distinct += 1
        if slot <= candidates:
            row = out[before + slot, first:]
            row[COUNT] += 1
            if index.is_dated:
                _note_occasion(row, age, occasions, distinct_before, weights)

    for pair in range(before + 1, before + 1 + candidates):
        row = out[pair, first:]
        row[SHARE] = row[COUNT] / (occasions + 1)
        row[ENTITY_LINKS] = count
        row[ENTITY_ITEMS] = distinct
        row[ENTITY_REPEATS] = repeats / (repeats + distinct + 1)
        if not index.is_dated:
            continue
        if row[COUNT] > 1:
            row[OVERDUE] = row[AGE] * (row[COUNT] - 1) / max(row[OLDEST_AGE] - row[AGE], 1)
        if row[COUNT]:  # how the item's popularity has moved since the pair last met
            item = np.int64(items.ids[pair - before])
            span = index.half_lives[1]
            then = min(view.now - np.int64(row[AGE]) + span // 2, view.now)
            lately = count_since(index.by_item, item, view.now - span, view)
            row[LIFT] = (lately + 2) / (count_since(index.by_item, item, then - span, View(then, view.own)) + 2)
        for scale in range(HALF_LIVES):
            row[FADED_SHARE + scale] = row[FADED + scale] / (totals[scale] + 0.25)
        row[SHARE_OF_FEW] /= totals[HALF_LIVES] + 0.5
        row[SHARE_OF_MANY] /= totals[HALF_LIVES + 1] + 0.5
        row[ENTITY_OCCASIONS] = occasions
        row[ENTITY_AGE] = view.now - links[-1].visible if occasions else LONG_AGO
        row[ENTITY_OLDEST_AGE] = view.now - links[0].visible if occasions else 0
        row[ENTITY_PACE] = totals[1]
        row[ENTITY_STAYS] = stays / (repeats + distinct + 1)


@kernel
def describe_history(
    start: int,
    stop: int,
    scratch: Scratch,
    index: Index,
    askers: Askers,
    pairs: Pairs,
    first: int,
    out: ndarray,
    lists: Lists,
) -> None:
    """The entity's links to the item, beside all its links. With `lists` by item, it is the item's to the entity."""
    for example in range(start, stop):
        before = number_candidates(pairs, example, scratch)
        _describe_history(index, lists, askers.entities[example], view_of(askers, example), scratch, before, first, out)
        clear(scratch.items)


@kernel
def _describe_item(index: Index, item: int, view: View, totals: ndarray, scratch: Scratch, row: ndarray) -> None:
    links, count = newest(index.by_item, item, view, scratch.rooms[0, :_ITEM_LINKS])
    row[ITEM_LINKS] = count
    counted = 0.0
    for at in range(len(links)):
        counted += links[at].weight
    row[ITEM_COUNTED] = 1 - (len(links) - counted) / (len(links) + 1)
    if index.is_dated:
        for place in range(len(NEWEST_PLACES)):
            at = len(links) - NEWEST_PLACES[place]
            row[ITEM_AGES + place] = view.now - links[at].visible if at >= 0 else LONG_AGO
        if len(links) > 1:  # the wait for its next link, in its usual waits
            waits = min(len(links) - 1, 16)
            row[ITEM_SILENCE] = row[ITEM_AGES] * waits / (links[-1].visible - links[-1 - waits].visible + 1)
        oldest = first_instant(index.by_item, item, np.int64(ALWAYS), view)
        row[ITEM_OLDEST_AGE] = 0 if oldest == NEVER else view.now - oldest
        # Shares of all links carry over to busier and quieter times, as counts would not.
        wider = (count + 1) / (totals[HALF_LIVES] + 1)
        for scale in range(HALF_LIVES - 1, -1, -1):
            recent = count_since(index.by_item, item, view.now - index.half_lives[scale], view)
            row[ITEM_SHARES + scale] = recent / (totals[scale] + 1)
            row[ITEM_TRENDS + scale] = (recent + 1) / (wider * totals[scale] + 1)
            wider = (recent + 1) / (totals[scale] + 1)
    named = 0
    for at in range(len(links)):
        if links[at].other != NOBODY:
            slot_of(scratch.neighbors, links[at].other)
            named += 1
    row[ITEM_REPEATS] = (named - scratch.neighbors.size[0]) / (named + 1)
    clear(scratch.neighbors)


@kernel
def describe_items(
    start: int, stop: int, scratch: Scratch, index: Index, askers: Askers, pairs: Pairs, first: int, out: ndarray
) -> None:
    """How popular the item is, and is becoming. Examples in a run that see the same links share the work."""
    done = scratch.items
    done_at = scratch.masks  # by slot: the pair that has the item's features
    totals = scratch.heaps[0]
    for example in range(start, stop):
        view = view_of(askers, example)
        if example == start or view != view_of(askers, example - 1):
            clear(done)
            totals[HALF_LIVES] = count_seen(index.links, np.int64(EVERYTHING), view)
            for scale in range(HALF_LIVES if index.is_dated else 0):
                totals[scale] = count_since(index.links, np.int64(EVERYTHING), view.now - index.half_lives[scale], view)
        for pair in range(pairs.offsets[example], pairs.offsets[example + 1]):
            item = np.int64(pairs.items[pair])
            slot = done.slots[item]
            if slot:
                for column in range(first, first + ITEM_FEATURES):
                    out[pair, column] = out[done_at[slot], column]
            else:
                _describe_item(index, item, view, totals, scratch, out[pair, first:])
                done_at[slot_of(done, item)] = pair
    clear(done)
