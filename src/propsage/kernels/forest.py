"""Walks rows down decision trees, by the rules of LightGBM's `Tree::Decision`."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel

NUMERIC = 0
ZERO_IS_MISSING = 1  # numeric, and a zero goes the way of an empty value
CATEGORICAL = 2

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as zero
_BLOCK = 64  # rows that pass through one tree while it is in the nearest cache


class Splits(NamedTuple):
    """The splits of all the trees, end to end. A child or a root is a split's index, or `~index` of a leaf."""

    kind: ndarray  # uint8 [splits]
    column: ndarray  # uint32 [splits]
    threshold: ndarray  # float64 [splits]; for a categorical split, the index of its set of categories
    missing_goes_right: ndarray  # bool [splits]
    children: ndarray  # int32 [splits, 2], left and right
    set_offsets: ndarray  # int64 [sets + 1]
    set_words: ndarray  # uint32 [words]; a category goes left if its bit is set


@kernel
def _is_in_set(splits: Splits, split: int, value: float) -> bool:
    index = int(splits.threshold[split])
    first = splits.set_offsets[index]
    if not -1 < value < 32 * (splits.set_offsets[index + 1] - first):
        return False
    category = int(value)
    return (splits.set_words[first + category // 32] >> (category % 32)) & 1 == 1


@kernel
def _child(splits: Splits, split: np.uint32, value: float) -> int:
    value = 0.0 if abs(value) <= _ZERO else value
    # `|` and `&` do not branch, and a branch on the data would often be mispredicted.
    right = (value > splits.threshold[split]) | (np.isnan(value) & splits.missing_goes_right[split])
    if splits.kind[split] != NUMERIC:
        if splits.kind[split] == CATEGORICAL:
            right = not _is_in_set(splits, split, value)
        elif value == 0:
            right = splits.missing_goes_right[split]
    return splits.children[split, np.uint8(right)]


@kernel
def sum_leaves(
    start: int,
    stop: int,
    roots: ndarray,
    splits: Splits,
    leaves: ndarray,
    inputs: ndarray,
    scratch: ndarray,
    out: ndarray,
) -> None:
    """Add to `out[row]` the leaf that the row reaches in each tree. The trees take turns at the outputs.

    A block of rows descends a level at a time, so that the processor works on several rows while it waits for one.
    `scratch` is int32 [2, rows].
    """
    for first in range(start, stop, _BLOCK):
        last = min(first + _BLOCK, stop)
        block = inputs[first:last]
        nodes = scratch[0, first:last]
        descending = scratch[1, first:last]  # the rows that are not yet at a leaf
        for tree in range(len(roots)):
            for place in range(len(block)):
                nodes[place] = roots[tree]
                descending[place] = place
            count = len(block) if roots[tree] >= 0 else 0
            while count:
                kept = 0
                for place in range(count):
                    row = np.uint32(descending[place])
                    split = np.uint32(nodes[row])
                    child = _child(splits, split, block[row, splits.column[split]])
                    nodes[row] = child
                    descending[np.uint32(kept)] = row
                    kept += 1 if child >= 0 else 0
                count = kept
            output = tree % out.shape[1]
            for place in range(len(block)):
                out[first + place, output] += leaves[np.uint32(~nodes[place])]
