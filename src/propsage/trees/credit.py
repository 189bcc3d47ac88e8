"""How much each summary adds to what the trees give for a row, beside what they give for the average training row."""

from dataclasses import dataclass

import numpy as np

from propsage.arrays.ragged import offsets_of
from propsage.kernels.credit import BLOCK, CountedSplits, credit_columns
from propsage.kernels.launch import launch
from propsage.trees.forest import Forest, Trees


@dataclass(frozen=True, eq=False)
class _CountedForest:
    splits: CountedSplits
    means: np.ndarray  # float64 [outputs], over the training rows

    @classmethod
    def of(cls, forest: Forest) -> "_CountedForest":
        """A forest that has no categorical splits, with what is known of the training rows at each split."""
        splits = forest.splits
        has_splits = forest.roots >= 0
        sizes = np.zeros(len(forest.roots), np.int64)
        sizes[has_splits] = np.diff(forest.roots[has_splits], append=len(splits.column))
        offsets = offsets_of(sizes)
        tree = np.arange(len(sizes)).repeat(sizes)
        counts = forest.counts.sum(1)
        shares = forest.counts / counts[:, None]

        # A child that is `~leaf` counts back from the end. Each round settles one more level of splits.
        means = np.concatenate([np.zeros(len(tree)), forest.leaves[::-1]])
        while not np.array_equal(settled := (shares * means[splits.children]).sum(1), means[: len(tree)]):
            means[: len(tree)] = settled

        is_leaf = splits.children < 0
        first_leaf = offsets[tree] + tree
        places = np.where(
            is_leaf, ~splits.children + (sizes[tree] - first_leaf)[:, None], splits.children - offsets[tree, None]
        )
        counted = CountedSplits(
            offsets=offsets,
            column=splits.column,
            threshold=splits.threshold,
            missing_goes_right=splits.missing_goes_right,
            children=places.astype(np.uint32),
            is_leaf=is_leaf,
            means=means[splits.children].astype(np.float32),
            reached=(counts / counts[offsets[tree]]).astype(np.float32),
            right_share=shares[:, 1].astype(np.float32),
        )
        return cls(counted, means[forest.roots].reshape(-1, forest.output_count).sum(0))

    def credit(self, inputs: np.ndarray) -> np.ndarray:
        """float [rows, columns] -> float64 [rows, outputs, columns], which add up to each output less its mean."""
        rows, columns = inputs.shape
        width = min(rows, BLOCK)
        padded = np.pad(inputs, ((0, -rows % width), (0, 0))).reshape(-1, width, columns)
        blocks = np.ascontiguousarray(padded.transpose(0, 2, 1), np.float32)
        nodes = 2 * int(np.diff(self.splits.offsets).max()) + 1
        scratch = np.empty((len(blocks), 2, nodes, width), np.float32)
        out = np.zeros((len(blocks), len(self.means), columns, width), np.float32)
        launch(credit_columns, len(blocks), self.splits, blocks, scratch, out, cost=len(self.splits.column))
        return out.transpose(0, 3, 1, 2).astype(np.float64, order="C").reshape(-1, len(self.means), columns)[:rows]


class TreeCredit:
    """Shares out a model's first `outputs` heads among its summaries."""

    def __init__(self, trees: Trees, outputs: int) -> None:
        self._trees = trees
        self._heads = [list(map(_CountedForest.of, forests)) for forests in trees.forests[:outputs]]

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        """float64 [rows, outputs, summaries], for at least one row. With a constant, they add up to the outputs."""
        heads = [sum(self._of_forest(forest, summaries) for forest in own) / len(own) for own in self._heads]
        credit = np.concatenate(heads, 1)
        if start := self._trees.start:
            for slope, columns in zip(start.slopes, start.columns, strict=True):
                credit[:, range(len(columns)), columns] += slope * summaries[:, columns]
        return credit

    def _of_forest(self, forest: _CountedForest, summaries: np.ndarray) -> np.ndarray:
        credit = forest.credit(summaries)
        if self._trees.log_floor is None:
            return credit
        moved = credit.sum(2, keepdims=True)  # in the logarithm
        return (
            credit
            * np.exp(forest.means)[:, None]
            * np.divide(np.expm1(moved), moved, np.ones_like(moved), where=moved != 0)
        )
