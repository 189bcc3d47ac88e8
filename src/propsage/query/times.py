"""Times and lengths of time on the graph's clock, which counts microseconds in UTC, or steps."""

import numpy as np
import polars as pl

from propsage.values.numeric_times import DAY, HOUR, SECOND

MINUTE = 60 * SECOND
WEEK = 7 * DAY
LENGTHS = {"seconds": SECOND, "minutes": MINUTE, "hours": HOUR, "days": DAY, "weeks": WEEK, "steps": 1}
MONTHS = {"months": 1, "years": 12}  # these follow the calendar
UNITS = (*LENGTHS, *MONTHS)


def shifted(times: np.ndarray, count: int, unit: str) -> np.ndarray:
    """int64 times, so many units later.

    >>> january_31 = np.array([30 * DAY])
    >>> spell_time(int(shifted(january_31, 1, "months")[0]), steps=False)
    '1970-02-28'
    """
    if unit in LENGTHS:
        return times + count * LENGTHS[unit]
    moments = pl.Series(times).cast(pl.Datetime("us"))
    return moments.dt.offset_by(f"{count * MONTHS[unit]}mo").cast(pl.Int64).to_numpy()


def later(time: int, count: int, unit: str) -> int:
    """`shifted` for one time."""
    return int(shifted(np.array([time], np.int64), count, unit)[0])


def rough_length(count: int, unit: str) -> int:
    """A length of time, with each month at its longest."""
    return count * (LENGTHS[unit] if unit in LENGTHS else MONTHS[unit] * 31 * DAY)


def as_column(name: str, times: np.ndarray, *, steps: bool) -> pl.Series:
    """Times as users get them."""
    return pl.Series(name, times, pl.Int64).cast(pl.Int64 if steps else pl.Datetime("us"))


def spell_time(time: int, *, steps: bool) -> str:
    if steps:
        return f"step {time}"
    if time % DAY == 0:
        return str(np.datetime64(time // DAY, "D"))
    return f"{np.datetime64(time // SECOND, 's')} UTC".replace("T", " ", 1)
