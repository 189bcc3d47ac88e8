"""From the network's outputs to a loss, to probabilities, and to the columns that users get."""

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional

from propsage.tasks.labels import Task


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
    classes, chosen = pl.Series("prediction", task.classes), decide(task, scores)
    if task.typed != "text":
        classes = classes.cast(pl.Int64) if task.typed == "integer" else classes == "true"
    if task.kind == "binary":
        return [classes.gather(chosen[:, 0].astype(np.int64)), pl.Series("probability", scores[:, 0])]
    if task.kind == "multiclass":
        prediction = classes.gather(chosen.argmax(1))
    else:
        names = classes.to_numpy()
        prediction = pl.Series("prediction", [names[row].tolist() for row in chosen], pl.List(classes.dtype))
    return [
        prediction,
        *(pl.Series(f"probability_{name}", column) for name, column in zip(task.classes, scores.T, strict=True)),
    ]
