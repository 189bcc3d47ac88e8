"""Statistics of sampled times and numbers, which are float arrays with NaN where a value is empty."""

import numpy as np
import polars as pl

from propsage.values.numeric_times import DAY

NEARLY_ALL = 0.95
SOME = 0.05  # of the rows: more than slips and clock skew explain
ENOUGH = 10  # rows or entities; fewer can agree by chance


def share(flags: np.ndarray) -> float:
    """The share that are true, which is 0 of none."""
    return float(flags.mean()) if len(flags) else 0.0


def both_filled(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filled = ~np.isnan(first) & ~np.isnan(second)
    return first[filled], second[filled]


def spread(times: np.ndarray) -> float:
    """The width of the middle nine tenths."""
    filled = times[~np.isnan(times)]
    return float(np.ptp(np.quantile(filled, [0.05, 0.95]))) if len(filled) else 0.0


def standard_ranks(values: np.ndarray) -> np.ndarray:
    """Ranks, centred and of length one, so that the dot product of two is their rank correlation."""
    ranks = pl.Series(values).rank().to_numpy() - (len(values) + 1) / 2
    return ranks / (np.linalg.norm(ranks) or 1.0)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Rank correlation over the rows that both fill, which is 0 if either is constant."""
    first, second = both_filled(first, second)
    return float(standard_ranks(first) @ standard_ranks(second))


def commonest(values: np.ndarray) -> np.generic:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


def top_share(values: np.ndarray, count: int) -> float:
    """The share of filled rows that hold one of the `count` commonest values."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return float(np.sort(counts)[-count:].sum() / max(counts.sum(), 1))


def whole_days(times: np.ndarray) -> bool:
    filled = times[~np.isnan(times)]
    return len(filled) > 0 and bool((filled % DAY == 0).all())


def is_bulk(stamps: np.ndarray, events: np.ndarray) -> bool:
    """Whether stamps sit at a few instants after their rows' events, and do not follow those events."""
    stamps, events = both_filled(stamps, events)
    if len(stamps) < ENOUGH or share(stamps >= events) < NEARLY_ALL:
        return False
    narrow = spread(stamps) < min(7 * DAY, spread(events) / 20)
    few_days = top_share(stamps // DAY, 5) >= 0.9 and top_share(events // DAY, 5) < 0.5
    return narrow or (few_days and correlation(stamps, events) < 0.5)
