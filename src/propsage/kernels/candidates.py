"""The items that are worth scoring for an example. Each source votes for a bounded number, and its best are taken."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.link_lists import NO_ROW, Lists, View, add_counts, count_seen, newest
from propsage.kernels.ranking import (
    ASKERS_OWN,
    CONTEXT,
    COSINE_SQUARED,
    EVERYTHING,
    HISTORY,
    NOBODY,
    OF_PEERS,
    RARITY,
    USUAL,
    WANTED,
    Askers,
    Index,
    Scratch,
    find_neighbors,
    find_profile,
    liking,
    tally_next_items,
    view_of,
)
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Layers, row_of
from propsage.kernels.tallies import clear, find_best, slot_of

SOURCES = (
    "frequent",
    "recent",
    "reverse",
    "next",
    "contacts",
    "context",
    "paths",
    "similar",
    "similar and new",
    "popular",
    "newest",
)
FREQUENT, RECENT, REVERSE, NEXT, CONTACTS, CONTEXTS, PATHS, SIMILAR, SIMILAR_NEW, POPULAR, NEWEST_ITEMS = range(11)

_MARK = np.int64(1)  # Numba would compile a kernel again for each plain constant that it is given
_VOTERS = 200  # the neighbours that are most alike
_VOTES = 128  # each one's newest links
_CONTACTS = 64
_TOKENS = 16
_HOLDER_STEPS = 8192
_NEWEST_ITEMS = np.int64(1024)


@by_reference
class Catalog(NamedTuple):
    """Which items may be ranked."""

    graph: Layers
    has_rows: bool  # items are rows of a table. If not, one exists from the first link to it
    allowed: ndarray  # bool [nodes], or empty to allow all
    repeats: bool  # an item that the entity has linked to already may be ranked


@kernel
def _exists(index: Index, catalog: Catalog, item: int, view: View) -> bool:
    if not catalog.has_rows:
        return count_seen(index.by_item, item, view) > 0
    rows, row = row_of(catalog.graph, np.int32(item))
    return not rows.stub[row] and rows.visible[row] < view.now


@kernel
def _is_open(catalog: Catalog, item: int, linked: ndarray) -> bool:
    return item != NOBODY and linked[item] == 0 and (not len(catalog.allowed) or catalog.allowed[item])


@kernel
def _mark_linked(index: Index, catalog: Catalog, askers: Askers, example: int, sign: int, linked: ndarray) -> None:
    """Mark, or with a sign of -1 unmark, the items that are closed to one example alone."""
    if not catalog.repeats:
        add_counts(index.by_entity, askers.entities[example], view_of(askers, example), sign, linked)
    if not (catalog.repeats and askers.nodes[example] == askers.entities[example]):  # a row never names itself
        linked[askers.nodes[example]] += sign


@kernel
def _vote_by_age(lists: Lists, key: int, view: View, half_life: float, scratch: Scratch) -> None:
    links, _ = newest(lists, key, view, scratch.rooms[0, :HISTORY])
    for at in range(len(links) - 1, -1, -1):
        lag = (links[-1].visible - links[at].visible) / half_life
        scratch.items.sums[slot_of(scratch.items, links[at].other), 0] += liking(links[at].weight) / (1 + lag * lag)


@kernel
def _vote_in_order(lists: Lists, key: int, view: View, most: int, scratch: Scratch) -> None:
    """All votes are equal, so the newest wins."""
    links, _ = newest(lists, key, view, scratch.rooms[0, :most])
    for at in range(len(links) - 1, -1, -1):
        scratch.items.sums[slot_of(scratch.items, links[at].other), 0] = 1


@kernel
def _vote_for_each(links: ndarray, weight: float, scratch: Scratch) -> None:
    items = scratch.items
    for at in range(len(links) - 1, -1, -1):
        items.sums[slot_of(items, links[at].other), 0] += weight * liking(links[at].weight)


@kernel
def _vote_by_contacts(index: Index, entity: int, view: View, scratch: Scratch) -> None:
    """Where both ends are one table: the contacts of the entity's contacts, whichever way the links point."""
    for first in (index.by_entity, index.by_item):
        contacts, _ = newest(first, entity, view, scratch.rooms[0, :_CONTACTS])
        for at in range(len(contacts) - 1, -1, -1):
            for second in (index.by_entity, index.by_item):
                links, _ = newest(second, contacts[at].other, view, scratch.rooms[1, :_CONTACTS])
                _vote_for_each(links, 1 / math.sqrt(1 + len(links)), scratch)


@kernel
def _vote_by_context(index: Index, askers: Askers, example: int, scratch: Scratch) -> None:
    """A value of the asker's columns counts for more the more its links agree."""
    items = scratch.items
    view = view_of(askers, example)
    for token in askers.tokens.values[askers.tokens.offsets[example] : askers.tokens.offsets[example + 1]]:
        links, _ = newest(index.links, token, view, scratch.rooms[0, :CONTEXT])
        for at in range(len(links) - 1, -1, -1):
            items.sums[slot_of(items, links[at].other), 1] += liking(links[at].weight) / (len(links) + 1)
        for at in range(len(links)):
            slot = items.slots[links[at].other]
            items.sums[slot, 0] += items.sums[slot, 1] ** 2
            items.sums[slot, 1] = 0


@kernel
def _vote_by_paths(index: Index, entity: int, view: View, scratch: Scratch) -> None:
    neighbors = scratch.neighbors
    find_neighbors(index, entity, view, scratch)
    voters = scratch.heaps[1, :_VOTERS]
    for slot in voters[: find_best(neighbors, np.int64(COSINE_SQUARED), voters)]:
        links, _ = newest(index.by_entity, np.int64(neighbors.ids[slot]), view, scratch.rooms[0, :_VOTES])
        _vote_for_each(links, math.sqrt(neighbors.sums[slot, COSINE_SQUARED]), scratch)
    clear(neighbors)
    clear(scratch.seeds)


@kernel
def _vote_by_traits(index: Index, askers: Askers, example: int, scratch: Scratch) -> None:
    tokens = scratch.tokens
    items = scratch.items
    find_profile(index, askers, example, scratch)
    for slot in range(1, tokens.size[0] + 1):
        sums = tokens.sums[slot]
        sums[WANTED] = (sums[USUAL] + sums[ASKERS_OWN] + sums[OF_PEERS] / 2) * sums[RARITY]
    wanted = scratch.heaps[1, :_TOKENS]
    view = View(askers.nows[example], np.int64(NO_ROW))
    steps = _HOLDER_STEPS
    for slot in wanted[: find_best(tokens, np.int64(WANTED), wanted)]:
        holders, _ = newest(index.holders, np.int64(tokens.ids[slot]), view, scratch.rooms[0, : steps // 2])
        steps -= len(holders)
        for at in range(len(holders) - 1, -1, -1):
            items.sums[slot_of(items, holders[at].other), 0] += tokens.sums[slot, WANTED] * holders[at].weight
    clear(tokens)


@kernel
def _vote(source: int, index: Index, askers: Askers, example: int, popular_links: int, scratch: Scratch) -> None:
    """Fill channel 0 of the tally of items."""
    entity = askers.entities[example]
    view = view_of(askers, example)
    if source == FREQUENT:
        _vote_by_age(index.by_entity, entity, view, index.half_lives[2], scratch)
    elif source == RECENT:
        _vote_in_order(index.by_entity, entity, view, np.int64(HISTORY), scratch)
    elif source == REVERSE:
        _vote_in_order(index.by_item, entity, view, np.int64(HISTORY), scratch)
    elif source == NEXT:
        tally_next_items(index, entity, view, scratch)
    elif source == CONTACTS:
        _vote_by_contacts(index, entity, view, scratch)
    elif source == CONTEXTS:
        _vote_by_context(index, askers, example, scratch)
    elif source == PATHS:
        _vote_by_paths(index, entity, view, scratch)
    elif source == POPULAR:
        links, _ = newest(index.links, np.int64(EVERYTHING), view, scratch.rooms[0, :popular_links])
        _vote_for_each(links, 1.0, scratch)
    elif source == NEWEST_ITEMS:
        _vote_in_order(index.holders, np.int64(EVERYTHING), View(view.now, np.int64(NO_ROW)), _NEWEST_ITEMS, scratch)
    else:
        _vote_by_traits(index, askers, example, scratch)
    if source == SIMILAR_NEW:
        for slot in range(1, scratch.items.size[0] + 1):
            scratch.items.sums[slot, 0] /= 1 + count_seen(index.by_item, np.int64(scratch.items.ids[slot]), view)


@kernel
def propose(
    start: int,
    stop: int,
    scratch: Scratch,
    index: Index,
    askers: Askers,
    catalog: Catalog,
    quotas: ndarray,
    popular_links: int,
    out: ndarray,
) -> None:
    """Fill `out`, int32 [examples, the sum of the quotas], with each source's best items in turn; it starts as -1."""
    items = scratch.items
    linked = scratch.counts
    for example in range(start, stop):
        view = view_of(askers, example)
        _mark_linked(index, catalog, askers, example, _MARK, linked)
        first = 0
        for source in range(len(quotas)):
            if not quotas[source]:
                continue
            _vote(source, index, askers, example, popular_links, scratch)
            for slot in range(1, items.size[0] + 1):
                if not _is_open(catalog, np.int64(items.ids[slot]), linked):
                    items.sums[slot, 0] = 0
            taken = 0
            best = scratch.heaps[0, : quotas[source]]
            for slot in best[: find_best(items, np.int64(0), best)]:
                if _exists(index, catalog, np.int64(items.ids[slot]), view):
                    out[example, first + taken] = items.ids[slot]
                    taken += 1
            first += quotas[source]
            clear(items)
        _mark_linked(index, catalog, askers, example, -_MARK, linked)


@kernel
def drop_repeats(start: int, stop: int, scratch: Scratch, proposed: ndarray) -> None:
    """Put -1 in place of each item that comes earlier in its row."""
    items = scratch.items
    for example in range(start, stop):
        for place in range(proposed.shape[1]):
            item = proposed[example, place]
            if item >= 0 and items.slots[item]:
                proposed[example, place] = -1
            elif item >= 0:
                slot_of(items, np.int64(item))
        clear(items)


@kernel
def find_repeats(
    start: int,
    stop: int,
    scratch: Scratch,
    index: Index,
    askers: Askers,
    offsets: ndarray,
    items: ndarray,
    out: ndarray,
) -> None:
    """For each example's items, which may be any nodes: whether its entity has linked to them already."""
    linked = scratch.counts
    for example in range(start, stop):
        add_counts(index.by_entity, askers.entities[example], view_of(askers, example), _MARK, linked)
        for at in range(offsets[example], offsets[example + 1]):
            out[at] = items[at] < len(linked) and linked[items[at]] > 0
        add_counts(index.by_entity, askers.entities[example], view_of(askers, example), -_MARK, linked)


@kernel
def fill_up(
    start: int,
    stop: int,
    scratch: Scratch,
    index: Index,
    askers: Askers,
    catalog: Catalog,
    examples: ndarray,
    spare: ndarray,
    ranked: ndarray,
) -> None:
    """Fill the places at the end of some rows of `ranked`, which hold -1, with the first `spare` items that may."""
    linked = scratch.counts
    for example in examples[start:stop]:
        row = ranked[example]
        view = view_of(askers, example)
        _mark_linked(index, catalog, askers, example, _MARK, linked)
        size = 0
        while size < len(row) and row[size] >= 0:
            linked[row[size]] += 1
            size += 1
        given = size
        for item in spare:
            if size == len(row):
                break
            if _is_open(catalog, np.int64(item), linked) and _exists(index, catalog, np.int64(item), view):
                row[size] = item
                size += 1
        for place in range(given):
            linked[row[place]] -= 1
        _mark_linked(index, catalog, askers, example, -_MARK, linked)
