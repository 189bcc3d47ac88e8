"""How good scores are. The first metric of each task is its headline, which is cheap enough for every epoch."""

from dataclasses import replace

import numpy as np

from propsage.tasks.labels import Task
from propsage.tasks.outputs import decide

Metrics = dict[str, float | None]  # None where the labels leave a metric undefined


def _f1(chosen: np.ndarray, actual: np.ndarray, axis: int | None = None) -> np.ndarray:
    return 2 * (chosen & actual).sum(axis) / np.maximum(chosen.sum(axis) + actual.sum(axis), 1)


def headline(task: Task, scores: np.ndarray, truth: np.ndarray) -> tuple[str, float | None]:
    if task.kind == "regression":
        return "mae", float(np.abs(scores - truth).mean() * task.scale)
    if task.kind == "binary":
        from sklearn.metrics import roc_auc_score  # a second to import, which scoring need not pay

        return "auroc", float(roc_auc_score(truth[:, 0], scores[:, 0])) if 0 < truth.sum() < len(truth) else None
    chosen, actual = decide(task, scores), truth > 0
    if task.kind == "multiclass":
        return "accuracy", float((chosen & actual).any(1).mean())
    return "micro_f1", float(_f1(chosen, actual))


def measure(task: Task, scores: np.ndarray, truth: np.ndarray) -> Metrics:
    from sklearn import metrics

    name, value = headline(task, scores, truth)
    found: Metrics = {name: value}
    if task.kind == "regression":
        found["rmse"] = float(metrics.root_mean_squared_error(truth, scores) * task.scale)
        found["r2"] = float(metrics.r2_score(truth, scores)) if np.ptp(truth) else None
        return found
    chosen, actual = decide(task, scores), truth > 0
    if task.kind == "binary":
        hits = int((chosen & actual).sum())
        found["average_precision"] = float(metrics.average_precision_score(truth, scores)) if actual.any() else None
        found["accuracy"] = float((chosen == actual).mean())
        found["precision"] = hits / int(chosen.sum()) if chosen.any() else None
        found["recall"] = hits / int(actual.sum()) if actual.any() else None
        return found | {"f1": float(_f1(chosen, actual))}
    met = (chosen | actual).any(0)
    found.setdefault("micro_f1", value)  # with one class a row, it equals accuracy
    return found | {"macro_f1": float(_f1(chosen, actual, 0)[met].mean()) if met.any() else None}


def measure_baseline(task: Task, truth: np.ndarray) -> Metrics:
    """The metrics of giving every row the training rows' class shares, or their median."""
    return measure(replace(task, threshold=0.5), np.tile(task.prior, (len(truth), 1)), truth)


def choose_threshold(task: Task, scores: np.ndarray, truth: np.ndarray) -> float:
    """The cut with the best F1 on validation rows. Yes and no in similar shares are cut at one half."""
    balanced = task.kind == "binary" and 0.25 <= task.prior[0] <= 0.75
    if task.kind not in ("binary", "multilabel") or balanced or not truth.any():
        return 0.5
    cuts = 1 / (1 + np.exp(-np.linspace(-8, 3, 111)))
    found = np.array([_f1(decide(replace(task, threshold=cut), scores), truth > 0) for cut in cuts])
    # The curve is jagged on few rows, so take the top of a smoothed one, and the middle of a plateau.
    smooth = np.convolve(np.pad(found, 4, "edge"), np.bartlett(11)[1:-1], "valid")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(cuts[best[len(best) // 2]])
