"""How good scores are. The first metric of each task is its headline, which is cheap enough for every epoch."""

from typing import NamedTuple

import numpy as np

from propsage.tasks.outputs import decide
from propsage.tasks.task import HIGH, LOW, MEAN, MEDIAN, Task

Metrics = dict[str, float | None]  # None where the labels leave a metric undefined

_ROUNDING = 1e-6  # labels are float32, so one that equals an interval's end may seem to be just outside it


class Ranking(NamedTuple):
    """For each distinct score, falling."""

    scores: np.ndarray
    rows: np.ndarray  # how many rows have at least that score
    hits: np.ndarray  # how many of those are yes


def f1(chosen: np.ndarray, actual: np.ndarray, axis: int | None = None) -> np.ndarray:
    return 2 * (chosen & actual).sum(axis) / np.maximum(chosen.sum(axis) + actual.sum(axis), 1)


def ranked(scores: np.ndarray, truth: np.ndarray) -> Ranking:
    order = np.argsort(-scores.ravel(), kind="stable")
    ends = np.flatnonzero(np.diff(scores.ravel()[order], append=-np.inf))
    return Ranking(scores.ravel()[order][ends], ends + 1, np.cumsum(truth.ravel()[order] > 0)[ends])


def measure(
    task: Task,
    scores: np.ndarray,
    truth: np.ndarray,
    amounts: np.ndarray | None = None,
    dates: np.ndarray | None = None,
) -> Metrics:
    """Every metric of the task. With `dates`, which numbers each row's from 0, rows are ranked only within a date."""
    if task.kind == "regression":
        return _errors(task, scores, truth[:, 0].astype(np.float64))
    chosen = decide(task, scores)
    actual = truth > 0
    if task.kind == "binary":
        metrics = _ranking(scores, truth, dates)
        if dates is not None:
            metrics["pooled_auroc"] = _ranking(scores, truth, None)["auroc"]
        metrics["accuracy"] = float((chosen == actual).mean())
        metrics["precision"] = _share(actual, chosen)
        metrics["recall"] = _share(chosen, actual)
        metrics["f1"] = float(f1(chosen, actual))
        if amounts is not None:
            metrics["amount_recall"] = _share(chosen, actual * amounts[:, None])
        return metrics
    metrics = {"accuracy": float((chosen & actual).any(1).mean())} if task.kind == "multiclass" else {}
    metrics["micro_f1"] = metrics.get("accuracy", float(f1(chosen, actual)))  # the same, with one class a row
    met = (chosen | actual).any(0)
    metrics["macro_f1"] = float(f1(chosen, actual, 0)[met].mean()) if met.any() else None
    return metrics


def headline(metrics: Metrics) -> tuple[str, float | None]:
    """The first metric's name and value."""
    return next(iter(metrics.items()))


def gain(task: Task, score: float, over: float) -> float:
    """How much better one headline figure is than another: in points, or as a share of the error."""
    return (over - score) / (over or 1) if task.kind == "regression" else score - over


def _ranking(scores: np.ndarray, truth: np.ndarray, dates: np.ndarray | None) -> Metrics:
    """scikit-learn's checks on its input would cost more than an epoch does, and intervals need hundreds of these."""
    # Probabilities are at most 1, so adding twice the date sorts by date first.
    cuts, rows, hits = ranked(scores if dates is None else scores[:, 0] + 2.0 * dates, truth)
    new_hits = np.diff(hits, prepend=0)
    new_misses = np.diff(rows, prepend=0) - new_hits
    starts = np.flatnonzero(np.diff(cuts // 2, prepend=np.inf))
    lengths = np.diff(starts, append=len(cuts))
    hits = hits - np.append(0, hits)[starts].repeat(lengths)
    rows = rows - np.append(0, rows)[starts].repeat(lengths)
    pairs = float(np.add.reduceat(new_hits, starts) @ np.add.reduceat(new_misses, starts))
    if not pairs:
        return {"auroc": None, "average_precision": None}
    return {
        "auroc": float(new_misses @ (hits - new_hits / 2)) / pairs,
        "average_precision": float(new_hits @ (hits / rows) / new_hits.sum()),
    }


def _errors(task: Task, estimates: np.ndarray, truth: np.ndarray) -> Metrics:
    """Each estimate is judged by the error that it minimises."""
    squared = float(np.square(estimates[:, MEAN] - truth).mean())
    metrics: Metrics = {
        "mae": float(np.abs(estimates[:, min(MEDIAN, task.heads - 1)] - truth).mean()) * task.scale,
        "rmse": squared**0.5 * task.scale,
        "r2": float(1 - squared / truth.var()) if truth.var() else None,
    }
    if task.floor is not None:
        total = float(np.mean(truth - task.floor))
        metrics["total_ratio"] = float(np.mean(estimates[:, MEAN] - task.floor)) / total if total > _ROUNDING else None
    if task.heads > HIGH:
        metrics["coverage"] = coverage(estimates, truth)
    return metrics


def coverage(estimates: np.ndarray, truth: np.ndarray) -> float:
    """The share of some numbers that lie in their intervals."""
    return float(np.mean((estimates[:, LOW] - _ROUNDING <= truth) & (truth <= estimates[:, HIGH] + _ROUNDING)))


def _share(marks: np.ndarray, weights: np.ndarray) -> float | None:
    return float((marks * weights).sum() / weights.sum()) if weights.any() else None
