"""From a model's outputs to probabilities or estimates, and to the columns that users get."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from propsage.tasks.task import HIGH, LOW, MEDIAN, Task

_TYPES: dict[str, tuple[pl.DataType, Callable[[str], object]]] = {
    "text": (pl.String(), str),
    "integer": (pl.Int64(), int),
    "boolean": (pl.Boolean(), "true".__eq__),
}


def activate(task: Task, outputs: ArrayLike) -> np.ndarray:
    """float64 [rows, heads]: probabilities, or a number's estimates on the task's scale."""
    scaled = np.asarray(outputs).astype(np.float64) * task.slope + task.shift
    if task.kind == "regression":
        return _ordered_estimates(task, scaled)
    if task.kind != "multiclass":
        return np.exp(-np.logaddexp(0, -scaled))
    powers = np.exp(scaled - scaled.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def _ordered_estimates(task: Task, estimates: np.ndarray) -> np.ndarray:
    """The interval is calibrated and holds the median, and nothing is below the floor."""
    if task.heads > HIGH:
        median = estimates[:, MEDIAN]
        estimates[:, LOW] = median - task.stretch[0] * (median - estimates[:, LOW]).clip(min=0)
        estimates[:, HIGH] = median + task.stretch[1] * (estimates[:, HIGH] - median).clip(min=0)
    return estimates if task.floor is None else estimates.clip(min=task.floor)


def leading_heads(task: Task, scores: np.ndarray) -> np.ndarray:
    """int64 [rows]: the head that stands for each row's answer: yes, the likeliest class, or the prediction."""
    return np.zeros(len(scores), np.int64) if task.kind == "regression" else scores.argmax(1)


def leading_scores(task: Task, scores: np.ndarray) -> np.ndarray:
    """float64 [rows]: what `leading_heads` give, in the user's units."""
    return scores[np.arange(len(scores)), leading_heads(task, scores)] * task.scale + task.center


def decide(task: Task, scores: np.ndarray) -> np.ndarray:
    """bool [rows, outputs]: the classes that are predicted."""
    likeliest = np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
    if task.kind == "multiclass":
        return likeliest
    return (scores >= task.threshold) | (likeliest & task.never_empty)


def score_names(task: Task) -> list[str]:
    """The columns that follow the key in an answer."""
    if task.kind == "regression":
        return list(task.estimates)
    if task.kind == "ranking":  # which follow the rank
        return ["prediction", "score"]
    return [
        "prediction",
        *(["probability"] if task.kind == "binary" else (f"probability_{name}" for name in task.classes)),
    ]


def output_names(task: Task) -> list[str]:
    """Of those, the one that holds each output: a probability or, for a number, the prediction."""
    names = score_names(task)
    return names[:1] if task.kind == "regression" else names[1:]


def score_values(task: Task, scores: np.ndarray) -> dict[str, np.ndarray | list[Any]]:
    """The columns that users get, by name."""
    if task.kind == "regression":
        # Counting from the floor gives exactly zero there, where adding the center might not.
        numbers = scores * task.scale + task.center if task.floor is None else (scores - task.floor) * task.scale
        return dict(zip(task.estimates, numbers.T, strict=True))
    classes = np.array([*map(_TYPES[task.typed][1], task.classes)], object)
    chosen = decide(task, scores)
    if task.kind == "binary":
        prediction = classes[chosen[:, 0].astype(np.int64)].tolist()
    elif task.kind == "multilabel":
        prediction = [classes[row].tolist() for row in chosen]
    else:
        prediction = classes[chosen.argmax(1)].tolist()
    return dict(zip(score_names(task), [prediction, *scores.T], strict=True))


def score_columns(task: Task, scores: np.ndarray) -> list[pl.Series]:
    """`score_values` as typed columns."""
    kind = pl.Float64() if task.kind == "regression" else _TYPES[task.typed][0]
    kinds = {"prediction": pl.List(kind) if task.kind == "multilabel" else kind}
    return [pl.Series(name, column, kinds.get(name)) for name, column in score_values(task, scores).items()]
