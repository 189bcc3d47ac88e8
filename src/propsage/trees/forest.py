"""Boosted trees, kept as LightGBM's text and scored without LightGBM."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from propsage.kernels.forest import CATEGORICAL, NUMERIC, ZERO_IS_MISSING, Splits, sum_leaves
from propsage.kernels.launch import launch
from propsage.trees.starts import Start

# A split's `decision_type` has two flags, and above them says which values are missing.
_CATEGORICAL_FLAG = 1
_DEFAULT_LEFT_FLAG = 2
_MISSING_SHIFT = 2
_MISSING_NONE = 0
_MISSING_ZERO = 1


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees of one booster, as flat arrays."""

    input_count: int
    output_count: int
    roots: np.ndarray  # int32 [trees]
    splits: Splits
    leaves: np.ndarray  # float64 [leaves]
    counts: np.ndarray  # float64 [splits, 2]: the training rows that went left and right

    @classmethod
    def parse(cls, text: str, *, typical_gaps: bool = False) -> "Forest":
        """Read what LightGBM's `model_to_string` wrote. Its leaves must be constants, not linear models.

        Where training met no empty value, LightGBM reads one as zero. With `typical_gaps` it goes the way of most rows.
        """
        if "\nis_linear=1" in text:
            raise ValueError("Trees with linear leaves cannot be scored.")
        leaf_counts = _field(text, "num_leaves", np.int32)
        split_counts = leaf_counts - 1
        first_leaf = np.cumsum(leaf_counts) - leaf_counts
        first_split = np.cumsum(split_counts) - split_counts
        splits = _parse_splits(text, split_counts, first_split, first_leaf)
        # A child that is `~leaf` counts back from the end.
        counts = np.append(_field(text, "internal_count", np.float64), _field(text, "leaf_count", np.float64)[::-1])
        counts = counts[splits.children].clip(min=1)
        if typical_gaps:
            met_none = _field(text, "decision_type", np.int32) >> _MISSING_SHIFT == _MISSING_NONE
            splits.missing_goes_right[met_none] = counts[met_none, 1] > counts[met_none, 0]
        return cls(
            input_count=_field(text, "max_feature_idx", np.int32).item() + 1,
            output_count=_field(text, "num_tree_per_iteration", np.int32).item(),
            roots=np.where(split_counts > 0, first_split, ~first_leaf).astype(np.int32),
            splits=splits,
            leaves=_field(text, "leaf_value", np.float64),
            counts=counts,
        )

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """LightGBM's raw scores: float [rows, inputs] -> float64 [rows, outputs]."""
        if inputs.ndim != 2 or inputs.shape[1] != self.input_count:
            raise ValueError(f"These trees read {self.input_count} columns, not an array of shape {inputs.shape}.")
        inputs = np.ascontiguousarray(inputs, np.float64 if inputs.dtype == np.float64 else np.float32)
        out = np.zeros((len(inputs), self.output_count))
        scratch = np.empty((2, len(inputs)), np.int32)
        arguments = self.roots, self.splits, self.leaves, inputs, scratch, out
        launch(sum_leaves, len(inputs), *arguments, cost=len(self.roots))
        return out


@dataclass(frozen=True, kw_only=True)
class Trees:
    """A model's boosters."""

    share: float  # of the model's outputs; the networks have the rest
    columns: tuple[int, ...]  # the summaries that they read
    boosters: tuple[tuple[str, ...], ...]  # for each head, or once for all classes: some whose outputs are averaged
    log_floor: float | None = None  # if set, the first head's boosters give the logarithm of its height above this
    start: Start | None = None  # what the boosters add to
    typical_gaps: bool = True  # a summary that was never empty in training acts as a typical one when it is

    @cached_property
    def forests(self) -> list[list[Forest]]:
        return [[Forest.parse(text, typical_gaps=self.typical_gaps) for text in texts] for texts in self.boosters]

    def outputs(self, summaries: np.ndarray) -> np.ndarray:
        """float32 [examples, heads], on the network's scale, from the summaries in `columns`."""
        heads = [[forest.outputs(summaries) for forest in forests] for forests in self.forests]
        if self.log_floor is not None:
            heads[0] = [np.exp(logarithms) + self.log_floor for logarithms in heads[0]]
        means = np.hstack([sum(outputs) / len(outputs) for outputs in heads])
        return (means + self.start.logits(summaries) if self.start else means).astype(np.float32)

    def blend(self, own: np.ndarray, networks: np.ndarray) -> np.ndarray:
        return self.share * own + (1 - self.share) * networks


def _lines(text: str, name: str) -> list[str]:
    return re.findall(f"\n{name}=(.+)", text)


def _field(text: str, name: str, dtype: DTypeLike) -> np.ndarray:
    """The numbers on every `name=...` line, end to end."""
    return np.fromstring(" ".join(_lines(text, name)), dtype, sep=" ")


def _parse_splits(text: str, split_counts: np.ndarray, first_split: np.ndarray, first_leaf: np.ndarray) -> Splits:
    """The text numbers splits, leaves and sets of categories within each tree. Here they are numbered across trees."""
    tree = np.repeat(np.arange(len(split_counts)), split_counts)
    children = np.column_stack([_field(text, "left_child", np.int32), _field(text, "right_child", np.int32)])
    children += np.where(children >= 0, first_split[tree, None], -first_leaf[tree, None])

    decision = _field(text, "decision_type", np.int32)
    is_categorical = decision & _CATEGORICAL_FLAG != 0
    missing = decision >> _MISSING_SHIFT
    kind = np.select([is_categorical, missing == _MISSING_ZERO], [CATEGORICAL, ZERO_IS_MISSING], NUMERIC)
    threshold = _field(text, "threshold", np.float64)
    # Where training met no empty value, one is read as zero.
    missing_goes_right = np.where(missing == _MISSING_NONE, threshold < 0, decision & _DEFAULT_LEFT_FLAG == 0)

    set_counts = _field(text, "num_cat", np.int64)
    first_set = np.cumsum(set_counts) - set_counts
    threshold[is_categorical] += first_set[tree[is_categorical]]
    # Each tree's boundaries rise from zero, so the steps that do not rise are those between trees.
    steps = np.diff(_field(text, "cat_boundaries", np.int64))
    return Splits(
        kind=kind.astype(np.uint8),
        column=_field(text, "split_feature", np.uint32),
        threshold=threshold,
        missing_goes_right=missing_goes_right,
        children=children,
        set_offsets=np.append(0, np.cumsum(steps[steps > 0])),
        set_words=_field(text, "cat_threshold", np.uint32),
    )
