"""A linear model for the mean of a number that is never negative, which is averaged with the trees'.

Next month's spend rises in step with last month's. Trees follow that in steps, and their last step holds the few
largest customers, who make most of a total and of its error.
"""

from dataclasses import dataclass

import numpy as np
import scipy

_RIDGE = 10.0  # in rows, for inputs with a standard deviation of one
_HEADROOM = 2.0  # an input counts up to this many times the greatest in training
_AT_ONCE = 16_384  # rows


@dataclass(frozen=True, kw_only=True)
class Line:
    share: float  # of the mean; the boosters have the rest
    columns: tuple[int, ...]  # among the trees' inputs
    slopes: tuple[float, ...]  # none is negative
    fills: tuple[float, ...]  # what an empty input counts as
    limits: tuple[float, ...]  # the most that an input counts as
    usual: tuple[float, ...]  # each term's mean in training
    offset: float

    def terms(self, inputs: np.ndarray) -> np.ndarray:
        """float [rows, the trees' inputs] -> float64 [rows, columns], which with the offset add up to the mean."""
        own = inputs[:, list(self.columns)].astype(np.float64)
        return np.where(np.isnan(own), self.fills, own).clip(0, self.limits) * self.slopes

    def means(self, inputs: np.ndarray) -> np.ndarray:
        """float64 [rows, 1]. The terms are added one by one, so that a row's batch changes no bit."""
        return sum(self.terms(inputs).T, np.full(len(inputs), self.offset))[:, None]


def fit_line(inputs: np.ndarray, numbers: np.ndarray, weights: np.ndarray, floor: float, share: float) -> Line:
    """Non-negative least squares on the inputs that are never negative. No number is below the `floor`."""
    greatest = np.fmax.reduce(inputs).astype(np.float64)
    usable = np.flatnonzero((np.fmin.reduce(inputs) >= 0) & (greatest > 0))
    weights = weights / (weights.mean() or 1)
    products = np.zeros((len(usable) + 2, len(usable) + 2))  # of the inputs, a column of ones, and the numbers
    for start in range(0, len(inputs), _AT_ONCE):
        rows = slice(start, start + _AT_ONCE)
        scaled = np.nan_to_num(inputs[rows, usable]) / greatest[usable]
        block = np.column_stack([scaled, np.ones(len(scaled)), numbers[rows] - floor])
        products += block.T @ (block * weights[rows, None])
    gram = products[:-1, :-1]
    variances = gram.diagonal() / len(inputs) - (gram[-1] / len(inputs)) ** 2
    root = np.linalg.cholesky(gram + np.diag(_RIDGE * variances.clip(min=0) + 1e-9 * gram.diagonal() + 1e-12))
    fitted = scipy.optimize.nnls(root.T, np.linalg.solve(root, products[:-1, -1]), maxiter=100 * len(root))[0]
    is_used = fitted[:-1] > 0
    columns = usable[is_used]
    # A summary of no rows is empty, and was fitted as zero. A gap that training never saw acts as a typical value.
    fills = np.nan_to_num(np.median(inputs[:, columns], 0)) if len(columns) else np.empty(0)
    return Line(
        share=share,
        columns=tuple(columns.tolist()),
        slopes=tuple((fitted[:-1][is_used] / greatest[columns]).tolist()),
        fills=tuple(fills.tolist()),
        limits=tuple((_HEADROOM * greatest[columns]).tolist()),
        usual=tuple((fitted * gram[-1] / len(inputs))[:-1][is_used].tolist()),
        offset=float(fitted[-1] + floor),
    )
