"""How good scores are. The first metric of each task is its headline, which is cheap enough for every epoch."""

from dataclasses import replace

import numpy as np

from propsage.tasks.labels import Task
from propsage.tasks.outputs import decide

Metrics = dict[str, float | None]  # None where the labels leave a metric undefined


def f1(chosen: np.ndarray, actual: np.ndarray, axis: int | None = None) -> np.ndarray:
    return 2 * (chosen & actual).sum(axis) / np.maximum(chosen.sum(axis) + actual.sum(axis), 1)


def ranked(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each distinct score, falling: the score, how many rows have at least that, and how many of them are yes."""
    order = np.argsort(-scores.ravel(), kind="stable")
    ends = np.flatnonzero(np.diff(scores.ravel()[order], append=-np.inf))
    return scores.ravel()[order][ends], ends + 1, np.cumsum(truth.ravel()[order] > 0)[ends]


def _ranking(scores: np.ndarray, truth: np.ndarray) -> Metrics:
    """scikit-learn's checks on its input would cost more than an epoch does, and intervals need hundreds of these."""
    _, rows, hits = ranked(scores, truth)
    if not 0 < hits[-1] < rows[-1]:
        return {"auroc": None, "average_precision": None}
    recall, alarms = (np.append(0, counts / counts[-1]) for counts in (hits, rows - hits))
    return {"auroc": float(np.trapezoid(recall, alarms)), "average_precision": float(np.diff(recall) @ (hits / rows))}


def headline(task: Task, scores: np.ndarray, truth: np.ndarray) -> tuple[str, float | None]:
    return next(iter(measure(task, scores, truth).items()))


def measure(task: Task, scores: np.ndarray, truth: np.ndarray, amounts: np.ndarray | None = None) -> Metrics:
    if task.kind == "regression":
        errors, spread = scores - truth, truth.var(dtype=np.float64)
        mae, squared = float(np.abs(errors).mean()), float(np.square(errors).mean())
        return {
            "mae": mae * task.scale,
            "rmse": squared**0.5 * task.scale,
            "r2": float(1 - squared / spread) if spread else None,
        }
    chosen, actual = decide(task, scores), truth > 0
    if task.kind == "binary":
        found = _ranking(scores, truth) | {
            "accuracy": float((chosen == actual).mean()),
            "precision": _share(actual, chosen),
            "recall": _share(chosen, actual),
            "f1": float(f1(chosen, actual)),
        }
        return found if amounts is None else found | {"amount_recall": _share(chosen, actual * amounts[:, None])}
    met = (chosen | actual).any(0)
    found = {"accuracy": float((chosen & actual).any(1).mean())} if task.kind == "multiclass" else {}
    # With one class a row, micro-F1 is accuracy.
    micro = found.get("accuracy", float(f1(chosen, actual)))
    return found | {"micro_f1": micro, "macro_f1": float(f1(chosen, actual, 0)[met].mean()) if met.any() else None}


def _share(marks: np.ndarray, weights: np.ndarray) -> float | None:
    return float((marks * weights).sum() / weights.sum()) if weights.any() else None


def measure_baseline(task: Task, truth: np.ndarray, amounts: np.ndarray | None = None) -> Metrics:
    """The metrics of giving every row the training rows' class shares, or their median."""
    return measure(replace(task, threshold=0.5), np.tile(task.prior, (len(truth), 1)), truth, amounts)


def intervals(
    task: Task, scores: np.ndarray, truth: np.ndarray, amounts: np.ndarray | None
) -> dict[str, tuple[float, float]]:
    """Each metric's 95% interval, from a seeded bootstrap of the rows."""
    generator, draws = np.random.default_rng(0), []
    for _ in range(int(np.clip(4_000_000 // truth.size, 40, 400))):
        rows = generator.integers(len(truth), size=len(truth))
        draws.append(measure(task, scores[rows], truth[rows], None if amounts is None else amounts[rows]))
    columns = {name: [value for draw in draws if (value := draw[name]) is not None] for name in draws[0]}
    return {name: tuple(np.quantile(found, [0.025, 0.975]).tolist()) for name, found in columns.items() if found}
