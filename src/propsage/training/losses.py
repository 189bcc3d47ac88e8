"""What training lowers, and the scaling of outputs that lowers it most on the validation rows."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from propsage.tasks import Task, choose_stretch, is_balanced
from propsage.tasks.task import MEAN, MEDIAN, QUANTILES

_PULL = 5.0  # toward leaving outputs as they are, in rows' worth of loss; it matters only when there are few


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


def calibrate(task: Task, given: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Task:
    """Platt scaling for a rare yes, and temperature scaling otherwise. Neither changes the order of scores.

    For a number, only the width of the interval is calibrated.
    """
    if task.kind == "regression":
        return replace(task, stretch=choose_stretch(task, given, truth))
    shifts = task.kind == "binary" and not is_balanced(task)
    outputs = torch.tensor(given, dtype=torch.float64)
    change = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=50, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        optimizer.zero_grad()
        total = len(truth) * loss(task, outputs * change[0].exp() + change[1] * shifts, truth, weights)
        total = total + _PULL * change.square().sum()
        total.backward()
        return total

    optimizer.step(cost)
    return replace(task, slope=change[0].exp().item(), shift=change[1].item())
