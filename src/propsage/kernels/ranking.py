"""What the kernels of a ranker read, and the two walks that finding candidates and describing them have in common."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.link_lists import NO_ROW, Lists, View, count_seen, first_instant, newest
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Entries
from propsage.kernels.tallies import Tally, clear, slot_of
from propsage.kernels.visibility import NEVER

EVERYTHING = -1  # the key of the list of all links, and of the list of all items
NOBODY = -1  # the entity of a link or an example that has none. Arrays by node have a spare last place for it
ID_BITS = 32  # a token has its attribute's number, from 1, above these bits, and its value's id in them
ID_MASK = (1 << ID_BITS) - 1
HALF_LIVES = 4
LONG_AGO = 1e30  # the age of what never happened

HISTORY = 1024  # an entity's newest links that are read
CONTEXT = 256  # the same for each value of the asker's columns
TRAITS = 1024  # an item's tokens
ROOM = 16_384  # the most entries of any list that are read
_SEEDS = 128  # an entity's newest distinct items, from which paths start
_SEED_STEPS = 12_000  # entries that are read of all their lists together
_PROFILE_ITEMS = 64
_CONTEXT_STEPS = 256
_FOLLOWED = 3  # an entity's newest links, for which others' next links are looked up
_FOLLOWERS = 48
_NEXT_LINKS = 8

# The channels of a neighbour, an entity that has an item in common with the asker's: its likeness in several senses.
SHARED, RARE, RAREST, COSINE_SQUARED, COSINE_CUBED, SWING, COSINE, STAMP = range(8)
# The channels of a seed.
SEED_WEIGHT, SEED_DEGREE, SEED_SHARED = range(3)
# The channels of a token: its weight among the entity's items, in its newest, in the asker's own row, and among the
# items of askers like it; then how rare it is, and the weight by which it proposes items.
USUAL, NEWEST, ASKERS_OWN, OF_PEERS, RARITY, WANTED = range(6)


@by_reference
class Index(NamedTuple):
    """The links that a ranker reads."""

    by_entity: Lists  # entity -> item
    by_item: Lists  # item -> entity, or NOBODY
    links: Lists  # EVERYTHING or a token of the asker's columns -> item
    traits: Lists  # item -> token
    holders: Lists  # EVERYTHING or the id of a token -> item
    is_dated: bool
    half_lives: ndarray  # int64 [HALF_LIVES], rising
    node_ids: int  # a token that stands for a row has this id plus the row's node


@by_reference
class Askers(NamedTuple):
    """The examples."""

    entities: ndarray  # int64 [examples]: the node whose history each reads, or NOBODY
    nodes: ndarray  # int64 [examples]: its own, or NOBODY
    nows: ndarray  # int64 [examples]
    owns: ndarray  # int64 [examples], for `View`
    tokens: Entries  # attribute -> int64 token


@by_reference
class Scratch(NamedTuple):
    """One thread's working memory. A kernel leaves the tallies and `counts` empty."""

    items: Tally
    seeds: Tally
    neighbors: Tally
    tokens: Tally
    masks: ndarray  # uint64 [neighbours' slots]: which of the first 64 seeds each has
    counts: ndarray  # int32 [nodes]
    rooms: ndarray  # ENTRY [3, ROOM]
    heaps: ndarray  # int64 [2, ROOM]


@kernel
def view_of(askers: Askers, example: int) -> View:
    return View(askers.nows[example], askers.owns[example])


@kernel
def liking(weight: float) -> float:
    """A link that the question would not count, such as a poor rating, still says a little."""
    return 0.25 + 0.75 * weight


@kernel
def _find_seeds(index: Index, entity: int, view: View, scratch: Scratch, most: int) -> None:
    """Tally an entity's newest distinct items. The older a link is beside the newest, the less it weighs."""
    seeds = scratch.seeds
    history, _ = newest(index.by_entity, entity, view, scratch.rooms[0, : 4 * most])
    for at in range(len(history) - 1, -1, -1):
        if seeds.size[0] == most:
            break
        lag = (history[-1].visible - history[at].visible) / index.half_lives[2]
        slot = slot_of(seeds, history[at].other)
        seeds.sums[slot, SEED_WEIGHT] = max(seeds.sums[slot, SEED_WEIGHT], liking(history[at].weight) / (1 + lag))


@kernel
def find_neighbors(index: Index, entity: int, view: View, scratch: Scratch) -> None:
    """Fill the tallies of seeds and of neighbours.

    The first three likenesses are those of LinkProp (Fu et al. 2022), with different powers of the degrees.
    """
    _find_seeds(index, entity, view, scratch, np.int64(_SEEDS))
    seeds = scratch.seeds
    neighbors = scratch.neighbors
    sums = neighbors.sums
    room = scratch.rooms[1, : min(_SEED_STEPS // max(seeds.size[0], 1), 512)]
    total = 0.0
    for seed in range(1, seeds.size[0] + 1):
        others, degree = newest(index.by_item, np.int64(seeds.ids[seed]), view, room)
        seeds.sums[seed, SEED_DEGREE] = degree
        weight = seeds.sums[seed, SEED_WEIGHT]
        total += weight
        rarity = 1 / math.sqrt(max(degree, 1))
        bit = np.uint64(1) << np.uint64(seed - 1) if seed <= 64 else np.uint64(0)
        for at in range(len(others) - 1, -1, -1):
            if others[at].other == entity or others[at].other == NOBODY:
                continue
            slot = slot_of(neighbors, others[at].other)
            if sums[slot, STAMP] != seed:
                scratch.masks[slot] = scratch.masks[slot] | bit if sums[slot, STAMP] else bit
                sums[slot, STAMP] = seed
                shared = weight * liking(others[at].weight)
                sums[slot, SHARED] += shared
                sums[slot, RARE] += shared * rarity
                sums[slot, RAREST] += shared * rarity * rarity
    for slot in range(1, neighbors.size[0] + 1):
        degree = max(count_seen(index.by_entity, np.int64(neighbors.ids[slot]), view), 1)
        root = math.sqrt(degree)
        shared = sums[slot, SHARED]
        rare = sums[slot, RARE]
        cosine = shared / (root * math.sqrt(total))
        sums[slot, SHARED] = shared / root
        sums[slot, RARE] = rare / (root * math.sqrt(root))
        sums[slot, RAREST] /= degree
        sums[slot, COSINE_SQUARED] = rare * rare / degree
        sums[slot, COSINE_CUBED] = cosine * cosine * cosine
        sums[slot, SWING] = rare * max(shared - 1, 0) / degree
        sums[slot, COSINE] = cosine
        sums[slot, STAMP] = 0


@kernel
def _add_traits(index: Index, item: int, now: int, scratch: Scratch, channel: int, weight: float) -> None:
    traits, _ = newest(index.traits, item, View(now, np.int64(NO_ROW)), scratch.rooms[2, :TRAITS])
    for at in range(len(traits)):
        scratch.tokens.sums[slot_of(scratch.tokens, traits[at].other & ID_MASK), channel] += weight * traits[at].weight


@kernel
def find_profile(index: Index, askers: Askers, example: int, scratch: Scratch) -> None:
    """Fill the tally of tokens with what the asker's items are like, and with the asker's own values."""
    view = view_of(askers, example)
    entity = askers.entities[example]
    seeds = scratch.seeds
    tokens = scratch.tokens
    _find_seeds(index, entity, view, scratch, np.int64(_PROFILE_ITEMS))
    total = 0.0
    for seed in range(1, seeds.size[0] + 1):
        total += seeds.sums[seed, SEED_WEIGHT]
    for seed in range(1, seeds.size[0] + 1):
        item = np.int64(seeds.ids[seed])
        _add_traits(index, item, view.now, scratch, np.int64(USUAL), seeds.sums[seed, SEED_WEIGHT] / total)
        if seed == 1:
            _add_traits(index, item, view.now, scratch, np.int64(NEWEST), 1.0)
    clear(seeds)

    if entity != NOBODY:
        tokens.sums[slot_of(tokens, index.node_ids + entity), ASKERS_OWN] = 1
    own = askers.tokens.values[askers.tokens.offsets[example] : askers.tokens.offsets[example + 1]]
    for token in own:
        tokens.sums[slot_of(tokens, token & ID_MASK), ASKERS_OWN] = 1
        links, _ = newest(index.links, token, view, scratch.rooms[1, : min(max(_CONTEXT_STEPS // len(own), 4), 64)])
        for at in range(len(links)):
            weight = liking(links[at].weight) / (len(links) * len(own))
            _add_traits(index, links[at].other, view.now, scratch, np.int64(OF_PEERS), weight)
    for slot in range(1, tokens.size[0] + 1):
        holders = count_seen(index.holders, np.int64(tokens.ids[slot]), View(view.now, np.int64(NO_ROW)))
        tokens.sums[slot, RARITY] = 1 / math.sqrt(holders) if holders else 0


@kernel
def tally_next_items(index: Index, entity: int, view: View, scratch: Scratch) -> None:
    """Tally what others linked to right after the entity's newest items in channel 0, and after its last in 1."""
    items = scratch.items
    history, _ = newest(index.by_entity, entity, view, scratch.rooms[0, :_FOLLOWED])
    for back in range(len(history)):
        item = history[len(history) - 1 - back].other
        others, _ = newest(index.by_item, item, view, scratch.rooms[1, : _FOLLOWERS // (1 + back)])
        for at in range(len(others) - 1, -1, -1):
            instant = first_instant(index.by_entity, others[at].other, others[at].visible + 1, view)
            if instant == NEVER:
                continue
            following, _ = newest(
                index.by_entity, others[at].other, View(instant + 1, view.own), scratch.rooms[2, :_NEXT_LINKS]
            )
            first = len(following) - 1
            while first and following[first - 1].visible == instant:
                first -= 1
            share = 1 / ((len(following) - first) * (len(others) + 1))
            for place in range(first, len(following)):
                slot = slot_of(items, following[place].other)
                items.sums[slot, 0] += share / (1 + back)
                if not back:
                    items.sums[slot, 1] += share
