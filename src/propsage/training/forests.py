"""Grows a forest for a task: a booster for each of its heads, side by side in LightGBM's process."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from propsage import trees
from propsage.questions import Labelled
from propsage.tasks import Task
from propsage.tasks.task import QUANTILES
from propsage.training.sharing import Boost
from propsage.trees import Booster, Start, Trees

Params = Mapping[str, Any]

_ALWAYS = {
    "deterministic": True,
    "force_col_wise": True,
    "bin_construct_sample_cnt": 30_000,  # sorting LightGBM's default of 200,000 rows takes as long as 40 rounds
    "is_enable_sparse": False,  # summaries are mostly dense, and sparse storage of the rest is slower
    "enable_bundle": False,
}
_RARE = 0.05
# The power is between a count's variance and that of an amount, with room for many zeros.
_TWEEDIE = {"objective": "tweedie", "tweedie_variance_power": 1.3, "max_delta_step": 2}


class Sample(NamedTuple):
    inputs: np.ndarray  # float32 [rows, columns]
    rows: Labelled

    def take(self, picks: np.ndarray | slice) -> "Sample":
        return Sample(self.inputs[picks], self.rows.take(picks))

    def only(self, columns: Sequence[int] | np.ndarray) -> "Sample":
        return Sample(self.inputs[:, columns], self.rows)


class _Head(NamedTuple):
    params: Params
    labels: np.ndarray


@dataclass(frozen=True)
class Growing:
    """A forest whose boosters may still be in training."""

    task: Task
    boosters: tuple[Future[Booster], ...]  # one for all classes, or one for each head, in order
    start: Start | None = None

    @property
    def rounds(self) -> list[int]:
        return [booster.result().best_iteration for booster in self.boosters]

    @property
    def gains(self) -> np.ndarray:
        """Each column's share of each booster's gain, summed."""
        gains = [booster.result().gains for booster in self.boosters]
        return np.sum([gain / (gain.sum() or 1) for gain in gains], 0)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return as_trees([self], ()).outputs(inputs)


def grow(
    task: Task,
    params: Params,
    train: Sample,
    rounds: int | Sequence[int],
    check: Sample | None = None,
    *,
    heads: int | None = None,
    categorical: Sequence[int] = (),
    patience: int = 25,
    start: Start | None = None,
    boost: Boost = trees.boost,
) -> Growing:
    """Start training the first `heads` boosters, or all. With rows to `check` on, each stops when it is best."""
    trained = _heads(task, train.rows)[:heads]
    checked = _heads(task, check.rows) if check else []
    limits = [rounds] * len(trained) if isinstance(rounds, int) else rounds

    def initial_scores(sample: Sample, head: int) -> np.ndarray | None:
        if start is None:
            return None
        logits = start.logits(sample.inputs)
        return logits if task.kind == "multiclass" else logits[:, head].copy()

    boosters = [
        boost(
            {**_ALWAYS, **params, **head.params},
            train.inputs,
            head.labels,
            limit,
            weights=_weights(train.rows),
            init_scores=initial_scores(train, place),
            categorical=categorical,
            check=(check.inputs, checked[place].labels, _weights(check.rows), initial_scores(check, place))
            if check
            else None,
            patience=patience,
        )
        for place, (head, limit) in enumerate(zip(trained, limits, strict=True))
    ]
    return Growing(task, tuple(boosters), start)


def as_trees(forests: Sequence[Growing], columns: Sequence[int]) -> Trees:
    """Wait for some forests, and average each head over those that have it. They share one start, if any."""
    task = forests[0].task
    heads = [
        tuple(forest.boosters[head].result().text for forest in forests if head < len(forest.boosters))
        for head in range(len(forests[0].boosters))
    ]
    return Trees(
        share=1.0, columns=tuple(columns), boosters=tuple(heads), log_floor=_log_floor(task), start=forests[0].start
    )


def _log_floor(task: Task) -> float | None:
    """The mean of a number that is never negative is modelled as a product, which suits skew and many zeros."""
    return task.floor if task.heads > 1 else None


def _heads(task: Task, rows: Labelled) -> list[_Head]:
    truth = rows.truth
    if task.kind == "multiclass":
        return [_Head({"objective": "multiclass", "num_class": task.outputs}, truth.argmax(1))]
    if task.kind != "regression":
        # Without a bound on a leaf's step, a few rare positives throw their leaves far out.
        is_rare = task.kind == "binary" and min(task.prior[0], 1 - task.prior[0]) < _RARE
        params = {"objective": "binary", "max_delta_step": 2 if is_rare else 0}
        return [_Head(params, truth[:, output].copy()) for output in range(task.outputs)]
    numbers = truth[:, 0].copy()
    median = _Head({"objective": "l1"}, numbers)
    if task.heads == 1:
        return [median]
    mean = _Head({"objective": "l2"}, numbers)
    if (floor := _log_floor(task)) is not None:
        mean = _Head(_TWEEDIE, (numbers - np.float32(floor)).clip(min=0))
    return [mean, median, *(_Head({"objective": "quantile", "alpha": share}, numbers) for share in QUANTILES[1:])]


def _weights(rows: Labelled) -> np.ndarray:
    return rows.weights / (rows.weights.mean() or 1)
