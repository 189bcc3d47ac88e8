"""From the network's outputs to probabilities, and to the columns that users get."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from propsage.tasks.labels import Task

_TYPES: dict[str, tuple[pl.DataType, Callable[[str], object]]] = {
    "text": (pl.String(), str),
    "integer": (pl.Int64(), int),
    "boolean": (pl.Boolean(), "true".__eq__),
}


def activate(task: Task, outputs: ArrayLike) -> np.ndarray:
    """float64 [rows, outputs]: probabilities, or for regression the scaled values."""
    scaled = np.asarray(outputs).astype(np.float64) * task.slope + task.shift
    if task.kind == "regression":
        return scaled
    if task.kind != "multiclass":
        return np.exp(-np.logaddexp(0, -scaled))
    powers = np.exp(scaled - scaled.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def decide(task: Task, scores: np.ndarray) -> np.ndarray:
    """bool [rows, outputs]: the classes that are predicted."""
    likeliest = np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
    if task.kind == "multiclass":
        return likeliest
    return (scores >= task.threshold) | (likeliest & task.never_empty)


def score_values(task: Task, scores: np.ndarray) -> dict[str, np.ndarray | list[Any]]:
    """The columns that users get, by name."""
    if task.kind == "regression":
        return {"prediction": scores[:, 0] * task.scale + task.center}
    classes, chosen = np.array([*map(_TYPES[task.typed][1], task.classes)], object), decide(task, scores)
    if task.kind == "binary":
        return {"prediction": classes[chosen[:, 0].astype(np.int64)].tolist(), "probability": scores[:, 0]}
    several = task.kind == "multilabel"
    prediction = [classes[row].tolist() for row in chosen] if several else classes[chosen.argmax(1)].tolist()
    return {"prediction": prediction} | {f"probability_{name}": scores[:, at] for at, name in enumerate(task.classes)}


def score_columns(task: Task, scores: np.ndarray) -> list[pl.Series]:
    kind = pl.Float64() if task.kind == "regression" else _TYPES[task.typed][0]
    kinds = {"prediction": pl.List(kind) if task.kind == "multilabel" else kind}
    return [pl.Series(name, column, kinds.get(name)) for name, column in score_values(task, scores).items()]
