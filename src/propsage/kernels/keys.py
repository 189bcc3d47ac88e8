"""Rows' identities: 128-bit digests of their keys, and a hash table over those that can be memory-mapped.

Saved models hold these digests, so the arithmetic here is part of the model format.
"""

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def digest_texts(start: int, stop: int, offsets: ndarray, text: ndarray, salt: np.uint64, out: ndarray) -> None:
    """out[row] = two words that depend on the salt and on the bytes text[offsets[row] : offsets[row + 1]]."""
    for row in range(start, stop):
        first = scramble(salt + np.uint64(0x9E3779B97F4A7C15))
        second = scramble(first + np.uint64(offsets[row + 1] - offsets[row]))
        for at in range(offsets[row], offsets[row + 1], 8):
            word = np.uint64(0)
            for byte in text[at : min(at + 8, offsets[row + 1])]:
                word = word << np.uint64(8) | np.uint64(byte)
            first = scramble(first ^ word) + second
            second = scramble(second + word) ^ first
        out[row, 0] = scramble(first)
        out[row, 1] = second


@kernel
def _probe(index: ndarray, digests: ndarray, first: np.uint64, second: np.uint64) -> int:
    """The slot that holds this digest, or else the empty one where it would go."""
    mask = len(index) - 1
    slot = np.int64(first >> np.uint64(1)) & mask
    while index[slot] >= 0 and (digests[index[slot], 0] != first or digests[index[slot], 1] != second):
        slot = (slot + 1) & mask
    return int(slot)


@kernel
def fill_index(index: ndarray, digests: ndarray, firsts: ndarray) -> None:
    """Enter the digests in `index` (all -1, a power of two long). firsts[row] is the first row with its digest."""
    for row in range(len(digests)):
        slot = _probe(index, digests, digests[row, 0], digests[row, 1])
        if index[slot] < 0:
            index[slot] = row
        firsts[row] = index[slot]


@kernel
def look_up(start: int, stop: int, index: ndarray, digests: ndarray, wanted: ndarray, out: ndarray) -> None:
    """out[item] = the row of `digests` that equals wanted[item], or -1."""
    for item in range(start, stop):
        out[item] = index[_probe(index, digests, wanted[item, 0], wanted[item, 1])]


@kernel
def number_new(index: ndarray, digests: ndarray, count: int, first: int, wanted: ndarray, out: ndarray) -> int:
    """Where out[item] < 0, make it `first` plus the row of wanted[item] in `digests`, which gains those that it lacks.

    `digests` has `count` rows so far, and room for the rest. Returns how many it has afterwards.
    """
    for item in range(len(wanted)):
        if out[item] < 0:
            slot = _probe(index, digests, wanted[item, 0], wanted[item, 1])
            if index[slot] < 0:
                index[slot] = count
                digests[count, 0] = wanted[item, 0]
                digests[count, 1] = wanted[item, 1]
                count += 1
            out[item] = first + index[slot]
    return count
