"""Lists of links by key, oldest first, read as of a time from a base and the changes to it.

The work is a few binary searches plus the entries taken, however long a list is. What is read does not depend on how
the entries are divided among the layers.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.references import by_reference
from propsage.kernels.rows import first_at_least
from propsage.kernels.visibility import ALWAYS, NEVER, WHENEVER

ENTRY = np.dtype(
    [
        ("other", np.int64),  # what the key is linked to
        ("visible", np.int64),
        ("tie", np.int64),  # orders the entries of one instant. All but its TIE_BITS lowest bits stand for the row
        ("row", np.int32),  # the node of the row, or of the version of it, that made the link
        ("weight", np.float32),
    ]
)
TIE_BITS = 20
NO_ROW = -1


@by_reference
class Layer(NamedTuple):
    keys: ndarray  # int64 [keys], rising
    offsets: ndarray  # int64 [keys + 1]
    entries: ndarray  # ENTRY [entries]: within a key by `visible`, and then by `tie`


@by_reference
class Lists(NamedTuple):
    base: Layer
    added: Layer
    removed: Layer  # entries of the base that no longer hold


class View(NamedTuple):
    """What one example sees: the entries that became visible before `now`, less those of its own row."""

    now: int | np.int64
    own: int | np.int64  # the upper bits of that row's ties, or NO_ROW. Only undated lists, in order of ties, need it


@kernel
def _first_from(entries: ndarray, start: int, stop: int, time: int) -> int:
    if start == stop or entries[stop - 1].visible < time:
        return stop
    while start < stop:
        middle = (start + stop) >> 1
        if entries[middle].visible < time:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def _span(layer: Layer, key: int, since: int, now: int) -> tuple[int, int]:
    """Where a key's entries lie that became visible from `since` on, and before `now`."""
    keys = layer.keys
    if not len(keys):
        return 0, 0
    at = key - keys[0]
    if not (0 <= at < len(keys) and keys[at] == key):
        at = first_at_least(keys, np.int64(0), len(keys), key)
        if at == len(keys) or keys[at] != key:
            return 0, 0
    start = layer.offsets[at]
    stop = layer.offsets[at + 1]
    if now < WHENEVER:  # an undated example sees everything, and need not fetch an entry to know it
        stop = _first_from(layer.entries, start, stop, now)
    return (start if since <= ALWAYS else _first_from(layer.entries, start, stop, since)), stop


@kernel
def _count_own(entries: ndarray, start: int, stop: int, own: int) -> int:
    end = stop
    while start < stop:
        middle = (start + stop) >> 1
        if entries[middle].tie >> TIE_BITS < own:
            start = middle + 1
        else:
            stop = middle
    while stop < end and entries[stop].tie >> TIE_BITS == own:
        stop += 1
    return stop - start


@kernel
def _count_in(layer: Layer, key: int, since: int, view: View) -> int:
    start, stop = _span(layer, key, since, view.now)
    return stop - start - (0 if view.own == NO_ROW else _count_own(layer.entries, start, stop, view.own))


@kernel
def count_since(lists: Lists, key: int, since: int, view: View) -> int:
    """How many of a key's entries are seen that became visible from `since` on."""
    count = _count_in(lists.base, key, since, view)
    if len(lists.added.keys) or len(lists.removed.keys):
        count += _count_in(lists.added, key, since, view) - _count_in(lists.removed, key, since, view)
    return count


@kernel
def count_seen(lists: Lists, key: int, view: View) -> int:
    return count_since(lists, key, np.int64(ALWAYS), view)


@kernel
def _is_newer(first: ndarray, at_first: int, second: ndarray, at_second: int) -> bool:
    one, other = first[at_first], second[at_second]
    return one.visible > other.visible or (one.visible == other.visible and one.tie > other.tie)


@kernel
def newest(lists: Lists, key: int, view: View, room: ndarray) -> tuple[ndarray, int]:
    """As many of a key's newest entries as `room` could hold, oldest first, and how many are seen in all.

    They are copied to `room` only if the base alone does not have them.
    """
    base, added, removed = lists.base.entries, lists.added.entries, lists.removed.entries
    old_start, old = _span(lists.base, key, np.int64(ALWAYS), view.now)
    new_start, new = _span(lists.added, key, np.int64(ALWAYS), view.now)
    gone_start, gone = _span(lists.removed, key, np.int64(ALWAYS), view.now)
    if new == new_start and gone == gone_start and view.own == NO_ROW:
        return base[max(old_start, old - len(room)) : old], old - old_start
    free = len(room)
    while free and (old > old_start or new > new_start):
        if gone > gone_start and not _is_newer(base, old - 1, removed, gone - 1):
            gone -= 1
            old -= 1
            continue
        if new == new_start or (old > old_start and _is_newer(base, old - 1, added, new - 1)):
            old -= 1
            room[free - 1] = base[old]
        else:
            new -= 1
            room[free - 1] = added[new]
        if room[free - 1].tie >> TIE_BITS != view.own:
            free -= 1
    return room[free:], count_seen(lists, key, view)


@kernel
def first_instant(lists: Lists, key: int, since: int | np.int64, view: View) -> np.int64:
    """When the first of a key's entries that are seen became visible, from `since` on; NEVER if there is none."""
    while True:
        instant = np.int64(NEVER)
        for layer in (lists.base, lists.added):
            start, stop = _span(layer, key, since, view.now)
            if start < stop:
                instant = min(instant, layer.entries[start].visible)
        if instant == NEVER or not len(lists.removed.keys):
            return instant
        if count_since(lists, key, instant, View(instant + 1, view.own)):
            return instant
        since = instant + 1


@kernel
def add_counts(lists: Lists, key: int, view: View, sign: int, counts: ndarray) -> None:
    """Add `sign` to counts[other] for every entry of a key that is seen, however many there are."""
    for layer, step in ((lists.base, sign), (lists.added, sign), (lists.removed, -sign)):
        start, stop = _span(layer, key, np.int64(ALWAYS), view.now)
        for at in range(start, stop):
            if layer.entries[at].tie >> TIE_BITS != view.own:
                counts[layer.entries[at].other] += step


@kernel
def count_each(lists: Lists, keys: ndarray, since: int, view: View, out: ndarray) -> None:
    for at in range(len(keys)):
        out[at] = count_since(lists, keys[at], since, view)
