"""From the network's outputs to a loss, to probabilities, and to the columns that users get."""

from collections.abc import Callable

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional

from propsage.tasks.labels import Task

_TYPES: dict[str, tuple[pl.DataType, Callable[[str], object]]] = {
    "text": (pl.String(), str),
    "integer": (pl.Int64(), int),
    "boolean": (pl.Boolean(), "true".__eq__),
}


def row_losses(task: Task, outputs: Tensor, truth: Tensor | np.ndarray) -> Tensor:
    truth = torch.as_tensor(truth, dtype=outputs.dtype, device=outputs.device)
    if task.kind == "multiclass":
        return functional.cross_entropy(outputs, truth, reduction="none")
    measure = functional.smooth_l1_loss if task.kind == "regression" else functional.binary_cross_entropy_with_logits
    return measure(outputs, truth, reduction="none").mean(1)


def loss(task: Task, outputs: Tensor, truth: Tensor | np.ndarray, weights: Tensor | np.ndarray) -> Tensor:
    """The weighted mean over rows."""
    weights = torch.as_tensor(weights, dtype=outputs.dtype, device=outputs.device)
    return row_losses(task, outputs, truth) @ weights / weights.sum().clamp(min=1e-30)


def starting_outputs(task: Task) -> Tensor:
    """The outputs that give the trivial answer, which spares a rare label the first many steps."""
    prior = torch.tensor(task.prior)
    if task.kind == "regression":
        return prior
    return prior.log() if task.kind == "multiclass" else prior.logit(1e-4)


def activate(task: Task, outputs: Tensor) -> np.ndarray:
    """float64 [rows, outputs]: probabilities, or for regression the scaled values."""
    outputs = outputs.detach().cpu().double() * task.slope + task.shift
    if task.kind != "regression":
        outputs = outputs.softmax(1) if task.kind == "multiclass" else torch.sigmoid(outputs)
    return outputs.numpy()


def decide(task: Task, scores: np.ndarray) -> np.ndarray:
    """bool [rows, outputs]: the classes that are predicted."""
    likeliest = np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
    if task.kind == "multiclass":
        return likeliest
    return (scores >= task.threshold) | (likeliest & task.never_empty)


def score_columns(task: Task, scores: np.ndarray) -> list[pl.Series]:
    if task.kind == "regression":
        return [pl.Series("prediction", scores[:, 0] * task.scale + task.center)]
    kind, read = _TYPES[task.typed]
    classes, chosen = np.array([read(name) for name in task.classes], object), decide(task, scores)
    if task.kind == "multilabel":
        prediction = pl.Series("prediction", [classes[row].tolist() for row in chosen], pl.List(kind))
    else:
        picks = chosen[:, 0].astype(np.int64) if task.kind == "binary" else chosen.argmax(1)
        prediction = pl.Series("prediction", classes[picks].tolist(), kind)
    if task.kind == "binary":
        return [prediction, pl.Series("probability", scores[:, 0])]
    return [
        prediction,
        *(pl.Series(f"probability_{name}", column) for name, column in zip(task.classes, scores.T, strict=True)),
    ]
