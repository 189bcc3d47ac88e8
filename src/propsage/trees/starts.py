"""Where boosting starts for a label with classes: from a logistic regression on the summaries that are linear scores.

Trees that had to rebuild such a score out of steps would lose some of what it knows.
"""

from dataclasses import dataclass

import numpy as np
import scipy

_PENALTY = 0.01  # in rows; it keeps a slope finite where a score separates the classes


@dataclass(frozen=True, kw_only=True)
class Start:
    columns: tuple[tuple[int, ...], ...]  # for each score, the trees' input that holds it for each output
    slopes: tuple[float, ...]  # for each score
    offsets: tuple[float, ...]  # for each output

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """float [rows, the trees' inputs] -> float64 [rows, outputs]."""
        terms = (
            slope * inputs[:, own].astype(np.float64) for slope, own in zip(self.slopes, self.columns, strict=True)
        )
        return sum(terms, np.array(self.offsets))


def fit_start(
    inputs: np.ndarray, columns: np.ndarray, truth: np.ndarray, weights: np.ndarray, *, exclusive: bool
) -> Start:
    """Fit to the inputs in `columns`, int [scores, outputs]. With `exclusive`, a row has exactly one class.

    No slope is negative: a score that runs against held-out labels does so by chance.
    """
    scores = inputs[:, columns].astype(np.float64)
    spreads = scores.std(0).mean(1)
    spreads[spreads == 0] = 1
    scores /= spreads[:, None]
    count = len(columns)
    weights = weights[:, None] / (weights.mean() or 1)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.einsum("rso,s->ro", scores, parameters[:count]) + parameters[count:]
        normalisers = scipy.special.logsumexp(logits, 1, keepdims=True) if exclusive else np.logaddexp(0, logits)
        errors = weights * (np.exp(logits - normalisers) - truth)
        total = (weights * normalisers).sum() - (weights * truth * logits).sum() + _PENALTY * (parameters**2).sum()
        return total, np.append(np.einsum("rso,ro->s", scores, errors), errors.sum(0)) + 2 * _PENALTY * parameters

    bounds = [(0, None)] * count + [(None, None)] * truth.shape[1]
    fitted = scipy.optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B").x
    return Start(
        columns=tuple(map(tuple, columns.tolist())),
        slopes=tuple((fitted[:count] / spreads).tolist()),
        offsets=tuple(fitted[count:].tolist()),
    )
