"""Features of an example and a candidate item: the short paths between them, through other entities' links."""

import math

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.link_lists import View, count_seen, newest
from propsage.kernels.pair_history import Pairs, number_candidates
from propsage.kernels.ranking import (
    CONTEXT,
    COSINE,
    COSINE_CUBED,
    LONG_AGO,
    NOBODY,
    SEED_DEGREE,
    SEED_SHARED,
    SEED_WEIGHT,
    STAMP,
    Askers,
    Index,
    Scratch,
    find_neighbors,
    liking,
    tally_next_items,
    view_of,
)
from propsage.kernels.tallies import clear, slot_of

LIKENESSES = COSINE  # the channels of a neighbour that are summed, which come first
PER_LINK = LIKENESSES  # the same sums, over the root of the item's degree
(
    NEAREST,
    NEIGHBOR_SHARE,
    RECENT_PATHS,
    NEWEST_PATHS,
    SEED_SHARE,
    BEST_SEED,
    SEED_COSINES,
    SEED_CHANCES,
    NEWEST_SEED,
    NEIGHBOR_AGE,
    OTHERS_SINCE,
) = range(2 * LIKENESSES, 2 * LIKENESSES + 11)
CONTEXT_FEATURES = 3

_OTHERS = 192  # an item's newest links that are read
_CONTACTS = 128
# Multiplied by this, each single bit has a different top six, by which its seed is looked up.
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_SEED_OF_BIT = 1 + np.argsort(_DE_BRUIJN << np.arange(64, dtype=np.uint64) >> np.uint64(58))


@kernel
def _describe_paths(index: Index, entity: int, item: int, view: View, scratch: Scratch, row: ndarray) -> None:
    neighbors = scratch.neighbors
    sums = neighbors.sums
    seeds = scratch.seeds.sums
    others, degree = newest(index.by_item, item, view, scratch.rooms[0, :_OTHERS])
    stamp = sums[0, STAMP] = sums[0, STAMP] + 1
    reached = np.uint64(0)
    met = 0
    if index.is_dated:
        row[NEIGHBOR_AGE] = row[OTHERS_SINCE] = LONG_AGO
    for at in range(len(others) - 1, -1, -1):
        slot = neighbors.slots[others[at].other]
        if index.is_dated and others[at].other == entity != NOBODY:
            row[OTHERS_SINCE] = min(row[OTHERS_SINCE], len(others) - 1 - at)
        if not slot or sums[slot, STAMP] == stamp:
            continue
        sums[slot, STAMP] = stamp
        met += 1
        weight = np.float32(liking(others[at].weight))
        for channel in range(LIKENESSES):
            row[channel] += weight * sums[slot, channel]
        row[NEAREST] = max(row[NEAREST], sums[slot, COSINE])
        if index.is_dated:
            age = view.now - others[at].visible
            row[RECENT_PATHS] += sums[slot, COSINE_CUBED] / (1 + (age / index.half_lives[1]) ** 2)
            row[NEWEST_PATHS] += sums[slot, COSINE_CUBED] / (1 + (age / index.half_lives[0]) ** 2)
            row[NEIGHBOR_AGE] = min(row[NEIGHBOR_AGE], age)
        mask = scratch.masks[slot]
        reached |= mask
        while mask:
            rest = mask & (mask - np.uint64(1))
            seeds[_SEED_OF_BIT[(mask ^ rest) * _DE_BRUIJN >> np.uint64(58)], SEED_SHARED] += 1
            mask = rest
    if not met:
        return
    sampled = degree / len(others)  # how many of the item's links each one that was read stands for
    for channel in range(LIKENESSES):
        row[channel] *= sampled
        row[PER_LINK + channel] = row[channel] / math.sqrt(degree)
    row[NEIGHBOR_SHARE] = met / (len(others) + 1)
    count = min(scratch.seeds.size[0], 64)
    for seed in range(1, count + 1):
        if not reached >> np.uint64(seed - 1) & np.uint64(1):
            continue
        shared = seeds[seed, SEED_SHARED] * sampled
        seeds[seed, SEED_SHARED] = 0
        if scratch.seeds.ids[seed] == item:
            continue
        cosine = shared / math.sqrt((degree + 2) * (seeds[seed, SEED_DEGREE] + 2))
        row[SEED_SHARE] += 1 / count
        row[BEST_SEED] = max(row[BEST_SEED], seeds[seed, SEED_WEIGHT] * cosine)
        row[SEED_COSINES] += seeds[seed, SEED_WEIGHT] * cosine**2
        row[SEED_CHANCES] += seeds[seed, SEED_WEIGHT] * (shared / (seeds[seed, SEED_DEGREE] + 4)) ** 2
        if seed == 1 and index.is_dated:
            row[NEWEST_SEED] = cosine


@kernel
def describe_paths(
    start: int, stop: int, scratch: Scratch, index: Index, askers: Askers, pairs: Pairs, first: int, out: ndarray
) -> None:
    """Paths of three links: from the entity to an item, back to another entity, and on to the candidate.

    They are walked from both ends, so the work does not depend on how many links the entities between have.
    """
    neighbors = scratch.neighbors
    for example in range(start, stop):
        view = view_of(askers, example)
        entity = askers.entities[example]
        find_neighbors(index, entity, view, scratch)
        neighbors.sums[0, STAMP] = 0
        for channel in range(LIKENESSES):  # each likeness becomes a share, so that all entities' features compare
            total = 1e-20
            for slot in range(1, neighbors.size[0] + 1):
                total += neighbors.sums[slot, channel]
            for slot in range(1, neighbors.size[0] + 1):
                neighbors.sums[slot, channel] /= total
        for pair in range(pairs.offsets[example], pairs.offsets[example + 1]):
            _describe_paths(index, entity, np.int64(pairs.items[pair]), view, scratch, out[pair, first:])
        clear(neighbors)
        clear(scratch.seeds)


@kernel
def describe_next(
    start: int, stop: int, scratch: Scratch, index: Index, askers: Askers, pairs: Pairs, first: int, out: ndarray
) -> None:
    """How often the item came right after the entity's newest items, and after the last of them."""
    items = scratch.items
    for example in range(start, stop):
        before = number_candidates(pairs, example, scratch)
        candidates = items.size[0]
        tally_next_items(index, askers.entities[example], view_of(askers, example), scratch)
        for slot in range(1, candidates + 1):
            out[before + slot, first] = items.sums[slot, 0]
            out[before + slot, first + 1] = items.sums[slot, 1]
        clear(items)


@kernel
def describe_contacts(
    start: int, stop: int, scratch: Scratch, index: Index, askers: Askers, pairs: Pairs, first: int, out: ndarray
) -> None:
    """Where both ends are one table: common contacts by each of the four directions, by any, and being the same row.

    Each contact counts by Adamic and Adar's weight. The last feature is the number of the item's own links.
    """
    contacts = scratch.neighbors
    directions = index.by_entity, index.by_item
    for example in range(start, stop):
        view = view_of(askers, example)
        for way in range(2):
            links, _ = newest(directions[way], askers.entities[example], view, scratch.rooms[0, : 4 * _CONTACTS])
            for at in range(len(links)):
                contact = links[at].other
                if contact == NOBODY:
                    continue
                degree = count_seen(index.by_entity, contact, view) + count_seen(index.by_item, contact, view)
                contacts.sums[slot_of(contacts, contact), way] = 1 / math.log(2 + degree)
        for pair in range(pairs.offsets[example], pairs.offsets[example + 1]):
            row = out[pair, first:]
            item = np.int64(pairs.items[pair])
            stamp = pair - pairs.offsets[example] + 1
            for way in range(2):
                links, _ = newest(directions[way], item, view, scratch.rooms[0, :_CONTACTS])
                for at in range(len(links)):
                    slot = contacts.slots[links[at].other]
                    sums = contacts.sums[slot]
                    if not slot or sums[2 + way] == stamp:
                        continue
                    row[2 * way] += sums[0]
                    row[2 * way + 1] += sums[1]
                    if sums[3 - way] != stamp:
                        row[4] += max(sums[0], sums[1])
                    sums[2 + way] = stamp
            row[5] = 1 if item == askers.entities[example] else 0
            row[6] = count_seen(index.by_entity, item, view)
        clear(contacts)


@kernel
def describe_contexts(
    start: int, stop: int, scratch: Scratch, index: Index, askers: Askers, pairs: Pairs, first: int, out: ndarray
) -> None:
    """For each of the asker's columns: the item's share of the links of those with the same value.

    The features are that share, its square, which favours a text's telling words, and the share of the newest links.
    """
    items = scratch.items
    offsets, attributes, tokens = askers.tokens
    for example in range(start, stop):
        before = number_candidates(pairs, example, scratch)
        view = view_of(askers, example)
        for place in range(offsets[example], offsets[example + 1]):
            column = first + CONTEXT_FEATURES * attributes[place]
            links, _ = newest(index.links, tokens[place], view, scratch.rooms[0, :CONTEXT])
            for at in range(len(links)):
                slot = items.slots[links[at].other]
                if slot:
                    items.sums[slot, 0] += liking(links[at].weight) / (len(links) + 1)
                    if index.is_dated:
                        out[before + slot, column + 2] += 1 / (len(links) - at + 1)
            for at in range(len(links)):
                slot = items.slots[links[at].other]
                if slot:
                    out[before + slot, column] += items.sums[slot, 0]
                    out[before + slot, column + 1] += items.sums[slot, 0] ** 2
                    items.sums[slot, 0] = 0
        clear(items)
