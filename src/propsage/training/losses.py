"""What training lowers."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from propsage.questions import Labelled
from propsage.tasks import Task
from propsage.tasks.task import MEAN, MEDIAN, QUANTILES


def row_losses(task: Task, outputs: Tensor, truth: Tensor | np.ndarray) -> Tensor:
    """[rows]: cross-entropy; or for a number, the mean's squared error and each quantile's pinball loss."""
    truth = torch.as_tensor(truth, dtype=outputs.dtype, device=outputs.device)
    if task.kind == "multiclass":
        return functional.cross_entropy(outputs, truth, reduction="none")
    if task.kind != "regression":
        return functional.binary_cross_entropy_with_logits(outputs, truth, reduction="none").mean(1)
    errors = truth - outputs
    shares = outputs.new_tensor(QUANTILES)
    pinball = torch.maximum(shares * errors[:, MEDIAN:], (shares - 1) * errors[:, MEDIAN:])
    return errors[:, MEAN].square() / (2 * task.variance) + pinball.sum(1)


def weighted_losses(task: Task, outputs: Tensor, rows: Labelled) -> Tensor:
    """[rows], whose plain mean is the `loss`."""
    return row_losses(task, outputs, rows.truth) * torch.from_numpy(rows.weights / (rows.weights.mean() or 1))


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
