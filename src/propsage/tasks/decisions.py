"""What validation rows settle after training: how outputs become probabilities, and which of those mean yes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from propsage.config import Settings
from propsage.errors import Note
from propsage.tasks.labels import Task
from propsage.tasks.metrics import f1, ranked
from propsage.tasks.outputs import decide, loss

_PULL = 5.0  # toward leaving outputs as they are, in rows' worth of loss; it matters only when there are few


def _balanced(task: Task) -> bool:
    return task.kind == "binary" and 0.25 <= task.prior[0] <= 0.75


def calibrate(task: Task, outputs: Tensor, truth: np.ndarray, weights: np.ndarray) -> Task:
    """Platt scaling for a rare yes, and temperature scaling otherwise. Neither changes the order of scores."""
    if task.kind == "regression":
        return task
    shifts = task.kind == "binary" and not _balanced(task)
    outputs = outputs.double().clone()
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


def choose_threshold(task: Task, scores: np.ndarray, truth: np.ndarray, settings: Settings, notes: list[Note]) -> float:
    """The cut that the settings ask for; or else that with the best F1, or one half if yes and no are alike common."""
    if settings.review_rate or settings.target_precision:
        return _cut_for(scores, truth, settings, notes)
    if settings.threshold or task.kind not in ("binary", "multilabel") or _balanced(task) or not truth.any():
        return settings.threshold or 0.5
    cuts = 1 / (1 + np.exp(-np.linspace(-8, 3, 111)))
    found = np.array([f1(decide(replace(task, threshold=cut), scores), truth > 0) for cut in cuts])
    # The curve is jagged on few rows, so take the top of a smoothed one, and the middle of a plateau.
    smooth = np.convolve(np.pad(found, 4, "edge"), np.bartlett(11)[1:-1], "valid")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(cuts[best[len(best) // 2]])


def _cut_for(scores: np.ndarray, truth: np.ndarray, settings: Settings, notes: list[Note]) -> float:
    cuts, rows, hits = ranked(scores, truth)
    if settings.review_rate:
        name, allowed, nearest = "review_rate", rows <= settings.review_rate * rows[-1], 0
    else:
        precision = hits / rows
        name, allowed, nearest = "target_precision", precision >= settings.target_precision, int(precision.argmax())
        allowed &= np.diff(hits, prepend=0) > 0  # a lower cut that finds no more only adds false alarms
    if not allowed.any():
        notes.append(Note("warning", name, "no threshold meets it on the validation rows, so the nearest is used"))
    last = np.flatnonzero(allowed)[-1] if allowed.any() else nearest
    return float((cuts[last] + np.append(cuts, 0)[last + 1]) / 2)
