"""The scaling of a model's outputs that lowers its loss most on the validation rows."""

from dataclasses import replace

import numpy as np

from propsage.tasks import Task, activate, choose_stretch, is_balanced

_PULL = 5.0  # toward leaving outputs as they are, in rows' worth of loss; it matters only when there are few
_MOST_STEPS = 50
_LONGEST_STEP = 0.5
_CLOSE_ENOUGH = 1e-7


def calibrate(task: Task, given: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Task:
    """Platt scaling for a rare yes, and temperature scaling otherwise. Neither changes the order of scores.

    For a number, only the width of the interval is calibrated.
    """
    if task.kind == "regression":
        return replace(task, stretch=choose_stretch(task, given, truth))
    outputs = given.astype(np.float64)
    weights = weights[:, None] / (weights.mean(dtype=np.float64) or 1)
    if task.kind == "multilabel":
        weights = weights / task.outputs
    free = 2 if task.kind == "binary" and not is_balanced(task) else 1
    change = np.zeros(2)  # the logarithm of the slope, and the shift
    for _ in range(_MOST_STEPS):
        gradient, curvature = _derivatives(_changed(task, change), outputs, truth, weights)
        gradient += 2 * _PULL * change
        curvature += 2 * _PULL * np.eye(2)
        step = np.linalg.solve(curvature[:free, :free], gradient[:free])
        length = np.abs(step).max()
        change[:free] -= step / max(1, length / _LONGEST_STEP)
        if length < _CLOSE_ENOUGH:
            break
    return _changed(task, change)


def _changed(task: Task, change: np.ndarray) -> Task:
    return replace(task, slope=float(np.exp(change[0])), shift=float(change[1]))


def _derivatives(
    task: Task, outputs: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cross-entropy's gradient in the slope's logarithm and the shift, and its curvature, for Newton's method."""
    chances = activate(task, outputs)
    scaled = outputs * task.slope
    errors = weights * (chances - truth)
    gradient = np.array([np.sum(errors * scaled), np.sum(errors)])
    if task.kind == "multiclass":
        scaled = scaled - np.sum(chances * scaled, 1, keepdims=True)
        variances = weights * chances
    else:
        variances = weights * chances * (1 - chances)
    mixed = np.sum(variances * scaled)
    in_slope = np.sum(variances * scaled**2) + max(gradient[0], 0)
    return gradient, np.array([[in_slope, mixed], [mixed, np.sum(variances)]])
