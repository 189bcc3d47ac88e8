"""Running sums for the few ids that one example touches, out of very many."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.references import by_reference

CHANNELS = 8


@by_reference
class Tally(NamedTuple):
    """Ids get slots from 1 on, in the order that they are met. Slot 0 takes those for which there is no room."""

    slots: ndarray  # int32 [all ids]: each one's slot, or 0
    ids: ndarray  # int32 [room]
    sums: ndarray  # float32 [room, CHANNELS]
    size: ndarray  # int64 [1]: the last slot in use


@kernel
def slot_of(tally: Tally, id_: int) -> np.int64:
    """An id's slot. A new one starts with sums of zero."""
    slot = np.int64(tally.slots[id_])
    if slot or tally.size[0] + 1 == len(tally.ids):
        return slot
    slot = tally.size[0] = tally.size[0] + 1
    tally.slots[id_] = slot
    tally.ids[slot] = id_
    for channel in range(CHANNELS):
        tally.sums[slot, channel] = 0
    return slot


@kernel
def clear(tally: Tally) -> None:
    for slot in range(1, tally.size[0] + 1):
        tally.slots[tally.ids[slot]] = 0
    tally.size[0] = 0


@kernel
def _is_worse(scores: ndarray, slot: int, other: int) -> bool:
    return scores[slot] < scores[other] or (scores[slot] == scores[other] and slot > other)


@kernel
def _sink(heap: ndarray, size: int, scores: ndarray, slot: int) -> None:
    """Put a slot in place of the root of a heap whose root is its worst."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _is_worse(scores, heap[child + 1], heap[child]):
            child += 1
        if not _is_worse(scores, heap[child], slot):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = slot


@kernel
def find_best(tally: Tally, channel: int, room: ndarray) -> int:
    """Fill `room` with the slots that have the largest sums above zero, best first. Returns how many there are.

    The first that was met wins a tie.
    """
    scores = tally.sums[:, channel]
    size = 0
    for slot in range(1, tally.size[0] + 1):
        if scores[slot] <= 0:
            continue
        if size < len(room):
            at = size
            while at and _is_worse(scores, slot, room[(at - 1) >> 1]):
                room[at] = room[(at - 1) >> 1]
                at = (at - 1) >> 1
            room[at] = slot
            size += 1
        elif size and scores[slot] > scores[room[0]]:
            _sink(room, size, scores, slot)
    for last in range(size - 1, 0, -1):
        worst = room[0]
        _sink(room, last, scores, room[last])
        room[last] = worst
    return size
