"""Ridge regression on sparse inputs, once for each fold. It weighs many weak inputs together, which trees do badly."""

import numpy as np
import scipy

from propsage.trees.folds import FOLDS

_PENALTIES = 30.0, 10.0, 3.0, 1.0, 0.3  # for inputs whose rows have a length of about one
_ENOUGH_HELD_OUT = 3000  # rows, to choose a penalty on
_TOLERANCE = 1e-3
_MOST_ITERATIONS = 50


def rarity_scales(inputs: "scipy.sparse.csr_array") -> np.ndarray:
    """float64 [columns]: inverse document frequencies, scaled so that the rows have a length of about one."""
    rows = max(np.count_nonzero(np.diff(inputs.indptr)), 1)
    frequencies = np.bincount(inputs.indices, minlength=inputs.shape[1])
    scales = 1 + np.log(rows / np.maximum(frequencies, 1))
    length = np.sqrt(np.square(inputs.data * scales[inputs.indices]).sum() / rows)
    return scales / (length or 1)


def choose_penalty(inputs: "scipy.sparse.csr_array", truth: np.ndarray, folds: np.ndarray) -> float:
    """The penalty under which the ranks of held-out scores correlate best with the labels; for yes or no, by AUROC.

    The search ends once they get worse.
    """
    used = np.flatnonzero(np.bincount(folds, minlength=FOLDS))[: 1 + FOLDS * _ENOUGH_HELD_OUT // len(folds)]
    held = np.isin(folds, used)
    labels = truth[held] - truth[held].mean(0)
    chosen = _PENALTIES[0]
    best = -np.inf
    for penalty in _PENALTIES:
        scores = np.zeros_like(truth)
        for fold in used:
            is_own = folds == fold
            scores[is_own] = inputs[is_own] @ _solve(inputs[~is_own], truth[~is_own], penalty)
        correlation = (scipy.stats.rankdata(scores[held], axis=0) * labels).sum()
        if correlation <= best:
            break
        chosen = penalty
        best = correlation
    return chosen


def fit_folds(inputs: "scipy.sparse.csr_array", truth: np.ndarray, folds: np.ndarray, penalty: float) -> np.ndarray:
    """float64 [columns, folds, outputs]: for each fold, the coefficients from the rows of the others."""
    return np.stack([_solve(inputs[folds != fold], truth[folds != fold], penalty) for fold in range(FOLDS)], axis=1)


def _solve(inputs: "scipy.sparse.csr_array", truth: np.ndarray, penalty: float) -> np.ndarray:
    """float64 [columns, outputs]: each column's sum of the rows' residuals, over the penalty.

    An intercept is fitted and then left out. It is the other folds' mean, which would give this fold's own away.
    """
    if not len(truth):
        return np.zeros((inputs.shape[1], truth.shape[1]))
    transposed = inputs.T

    def apply(flat: np.ndarray) -> np.ndarray:
        residuals = flat.reshape(truth.shape)
        scores = inputs @ (transposed @ residuals)
        return (scores - scores.mean(0) + penalty * residuals).ravel()

    system = scipy.sparse.linalg.LinearOperator((truth.size, truth.size), apply, dtype=np.float64)
    centred = (truth - truth.mean(0)).ravel()
    residuals = scipy.sparse.linalg.cg(system, centred, rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS)[0]
    return np.asarray(transposed @ residuals.reshape(truth.shape))
