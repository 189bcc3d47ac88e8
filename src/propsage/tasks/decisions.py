"""What the validation rows settle: which probabilities mean yes, and how wide a number's interval is."""

from dataclasses import replace

import numpy as np

from propsage.config import Settings
from propsage.errors import Note
from propsage.tasks.metrics import coverage, f1, ranked
from propsage.tasks.outputs import activate, decide
from propsage.tasks.task import Task

_COVERAGE = 0.8
_STRETCHES = np.geomspace(1 / 8, 8, 121)
_UNBOUNDED = 1e12


def choose_stretch(task: Task, outputs: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Each end's stretch. The lower leaves out a tenth of the rows, and the upper then makes the interval hold 80%.

    Where many rows are zero and so is the lower end, fewer lie below it, and the upper end leaves out the rest.
    """

    def nearest(goal: float, stretches: list[tuple[float, float]]) -> float:
        covered = [coverage(activate(replace(task, stretch=ends), outputs), truth[:, 0]) for ends in stretches]
        misses = np.abs(np.array(covered) - goal)
        noise = (goal * (1 - goal) / len(truth)) ** 0.5 / 2
        candidates = _STRETCHES[misses <= misses.min() + noise]
        return float(candidates[np.abs(np.log(candidates)).argmin()])

    lower = nearest((1 + _COVERAGE) / 2, [(one, _UNBOUNDED) for one in _STRETCHES])
    return lower, nearest(_COVERAGE, [(lower, one) for one in _STRETCHES])


def is_balanced(task: Task) -> bool:
    """Whether yes and no each have at least a quarter of the rows."""
    return task.kind == "binary" and 0.25 <= task.prior[0] <= 0.75


def choose_threshold(task: Task, scores: np.ndarray, truth: np.ndarray, settings: Settings, notes: list[Note]) -> float:
    """The cut that the settings ask for; or else that with the best F1, or one half if yes and no are alike common."""
    if settings.review_rate or settings.target_precision:
        return _cut_for(scores, truth, settings, notes)
    if settings.threshold or task.kind not in ("binary", "multilabel") or is_balanced(task) or not truth.any():
        return settings.threshold or 0.5
    cuts = 1 / (1 + np.exp(-np.linspace(-8, 3, 111)))
    scores_at = np.array([f1(decide(replace(task, threshold=cut), scores), truth > 0) for cut in cuts])
    # The curve is jagged on few rows, so take the top of a smoothed one, and the middle of a plateau.
    smooth = np.convolve(np.pad(scores_at, 4, "edge"), np.bartlett(11)[1:-1], "valid")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(cuts[best[len(best) // 2]])


def _cut_for(scores: np.ndarray, truth: np.ndarray, settings: Settings, notes: list[Note]) -> float:
    cuts, rows, hits = ranked(scores, truth)
    if settings.review_rate:
        name = "review_rate"
        allowed = rows <= settings.review_rate * rows[-1]
        nearest = 0
    else:
        name = "target_precision"
        precision = hits / rows
        # A lower cut that finds no more only adds false alarms.
        allowed = (precision >= settings.target_precision) & (np.diff(hits, prepend=0) > 0)
        nearest = int(precision.argmax())
    if not allowed.any():
        notes.append(Note("warning", name, "no threshold meets it on the validation rows, so the nearest is used"))
    last = np.flatnonzero(allowed)[-1] if allowed.any() else nearest
    return float((cuts[last] + np.append(cuts, 0)[last + 1]) / 2)
