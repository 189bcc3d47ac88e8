"""What drift and reasons are measured against: averages and quantiles of a fit's rows, and no row itself."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Check:
    """One share of the rows, such as those whose amount is above 100, and the range that is no cause for alarm."""

    place: str  # TABLE.COLUMN, or a table
    what: str  # ends a sentence that begins "20% of 1,000"
    reading: int  # which of an example's readings it is of
    counted: tuple[float, float] | None  # the readings from one to the other; or, if None, the empty ones
    usual: float  # over all the periods of the fit
    seen: tuple[float, float]  # the least and the greatest in any one period
    allowed: tuple[float, float]


@dataclass(frozen=True)
class Profile:
    """What later rows are checked against."""

    horizon: int  # a key is old if a row had it this long before the example, in the unit of times
    checks: tuple[Check, ...]

    @cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each check's reading, and the ends of what it counts. An empty reading is minus infinity."""
        ends = np.array([check.counted or (-np.inf, -np.inf) for check in self.checks]).reshape(-1, 2)
        return np.array([check.reading for check in self.checks], np.int64), ends[:, 0], ends[:, 1]


@dataclass(frozen=True, kw_only=True)
class ShapeEffect:
    """How the networks' outputs follow one measure of a subgraph's shape, as a straight line fitted to typical rows."""

    path: tuple[int, ...]  # the relations that lead to some edges
    measure: int  # a slot of those edges' attributes or, below zero, whether there are any and how many
    mean: float
    slopes: tuple[float, ...]  # for each output


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """Means over typical rows, which reasons are measured from. A part of the model that has no share has none."""

    outputs: tuple[float, ...]  # the model's, before the softmax or sigmoid
    credit: tuple[tuple[float, ...], ...] = ()  # the trees', by output and then by summary
    terms: tuple[tuple[float, ...], ...] = ()  # of the linear scores, by term and then by output
    # The networks' inputs, by kind: the weight of each slot in other rows of its table, and then in an example's own.
    inputs: dict[str, tuple[tuple[float, ...], ...]] = field(default_factory=dict)
    shapes: tuple[ShapeEffect, ...] = ()
