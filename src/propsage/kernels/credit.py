"""Shares out what decision trees give for a row among the columns that they split on.

A split that is not told the row's value sends it both ways, in the shares that training rows went. Its credit is how
far the tree's expected output moves when it is told. That is taken in two orders, from the root down and from the
leaves up, and averaged. For two splits this is their Shapley value, and for any number the credits add up exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel

BLOCK = 128  # rows that pass through one tree together

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


class CountedSplits(NamedTuple):
    """The numeric splits of all the trees, end to end. A split comes before those below it."""

    offsets: ndarray  # int64 [trees + 1]
    column: ndarray  # uint32 [splits]
    threshold: ndarray  # float64 [splits]
    missing_goes_right: ndarray  # bool [splits]
    children: ndarray  # uint32 [splits, 2]: places among the tree's splits and then its leaves
    is_leaf: ndarray  # bool [splits, 2]
    means: ndarray  # float32 [splits, 2]: each child's mean output over training rows
    reached: ndarray  # float32 [splits]: the share of training rows that come to it
    right_share: ndarray  # float32 [splits]: of those, the share that go right


@kernel
def _credit_from_root(
    splits: CountedSplits, tree: int, block: ndarray, turns: ndarray, on_path: ndarray, out: ndarray
) -> None:
    """Credit the splits on each row's own path, and leave in `turns` which way it goes at every split."""
    first = splits.offsets[tree]
    for row in range(block.shape[1]):
        on_path[0, row] = _ONE
    for split in range(first, splits.offsets[tree + 1]):
        node = np.uint32(split - first)
        column = splits.column[split]
        threshold = splits.threshold[split]
        missing_goes_right = splits.missing_goes_right[split]
        left = splits.children[split, 0]
        right = splits.children[split, 1]
        usual_turn = splits.right_share[split]
        weight = _HALF * (splits.means[split, 1] - splits.means[split, 0])
        for row in range(block.shape[1]):
            value = block[column, row]
            turns[node, row] = _ONE if (value > threshold) | (np.isnan(value) & missing_goes_right) else _ZERO
        for row in range(block.shape[1]):
            out[column, row] += weight * on_path[node, row] * (turns[node, row] - usual_turn)
        if not splits.is_leaf[split, 0]:
            for row in range(block.shape[1]):
                on_path[left, row] = on_path[node, row] * (_ONE - turns[node, row])
        if not splits.is_leaf[split, 1]:
            for row in range(block.shape[1]):
                on_path[right, row] = on_path[node, row] * turns[node, row]


@kernel
def _credit_from_leaves(splits: CountedSplits, tree: int, turns: ndarray, below: ndarray, out: ndarray) -> None:
    """Credit every split, given the leaves that each row would reach below it."""
    first = splits.offsets[tree]
    for split in range(splits.offsets[tree + 1] - 1, first - 1, -1):
        node = np.uint32(split - first)
        column = splits.column[split]
        left = splits.children[split, 0]
        right = splits.children[split, 1]
        usual_turn = splits.right_share[split]
        weight = _HALF * splits.reached[split]
        for side in range(2):
            if splits.is_leaf[split, side]:
                leaf = splits.children[split, side]
                value = splits.means[split, side]
                for row in range(out.shape[1]):
                    below[leaf, row] = value
        for row in range(out.shape[1]):
            out[column, row] += weight * (below[right, row] - below[left, row]) * (turns[node, row] - usual_turn)
        for row in range(out.shape[1]):
            below[node, row] = below[left, row] + turns[node, row] * (below[right, row] - below[left, row])


@kernel
def credit_columns(
    start: int, stop: int, splits: CountedSplits, blocks: ndarray, scratch: ndarray, out: ndarray
) -> None:
    """Add each column's credit to `out`: float32 [blocks, outputs, columns, rows]. Trees take turns at the outputs.

    `blocks` is float32 [blocks, columns, rows], and `scratch` float32 [blocks, 2, a tree's nodes, rows].
    """
    for block in range(start, stop):
        turns = scratch[block, 0]
        values = scratch[block, 1]
        for tree in range(len(splits.offsets) - 1):
            credit = out[block, tree % out.shape[1]]
            _credit_from_root(splits, tree, blocks[block], turns, values, credit)
            _credit_from_leaves(splits, tree, turns, values, credit)
