"""Which probabilities mean yes, as the validation rows settle it."""

from dataclasses import replace

import numpy as np

from propsage.config import Settings
from propsage.errors import Note
from propsage.tasks.labels import Task
from propsage.tasks.metrics import f1, ranked
from propsage.tasks.outputs import decide


def is_balanced(task: Task) -> bool:
    return task.kind == "binary" and 0.25 <= task.prior[0] <= 0.75


def choose_threshold(task: Task, scores: np.ndarray, truth: np.ndarray, settings: Settings, notes: list[Note]) -> float:
    """The cut that the settings ask for; or else that with the best F1, or one half if yes and no are alike common."""
    if settings.review_rate or settings.target_precision:
        return _cut_for(scores, truth, settings, notes)
    if settings.threshold or task.kind not in ("binary", "multilabel") or is_balanced(task) or not truth.any():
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
