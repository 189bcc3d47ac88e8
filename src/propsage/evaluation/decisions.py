"""What acting on some scores would have done: the confusion matrix, and what other thresholds would flag."""

import numpy as np

from propsage import tasks
from propsage.bundle import Confusion, Cut

_MOST_CLASSES = 20
_FLAGGED_SHARES = np.array([0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1])


def count_confusion(task: tasks.Task, scores: np.ndarray, truth: np.ndarray) -> Confusion | None:
    """None unless each row has one of a few classes. Rows of a class that training never saw are left out."""
    if task.kind not in ("binary", "multiclass") or len(task.classes) > _MOST_CLASSES:
        return None
    actual = truth > 0
    chosen = tasks.decide(task, scores)
    if task.kind == "binary":
        actual = np.hstack([~actual, actual])
        chosen = np.hstack([~chosen, chosen])
    return Confusion(task.classes, tuple(map(tuple, (actual.T.astype(np.int64) @ chosen).tolist())))


def try_thresholds(task: tasks.Task, scores: np.ndarray, truth: np.ndarray) -> tuple[Cut, ...]:
    """For yes or no: the model's own threshold, and those that flag round shares of the rows, the highest first."""
    if task.kind != "binary":
        return ()
    ranking = tasks.ranked(scores, truth)
    thresholds = ranking.scores[ranking.rows.searchsorted(_FLAGGED_SHARES * len(scores))]
    cuts = []
    for threshold in np.unique([*thresholds, task.threshold])[::-1].tolist():
        is_flagged = scores >= threshold
        cuts.append(Cut(threshold, int(is_flagged.sum()), int(truth[is_flagged].sum())))
    return tuple(cuts)
