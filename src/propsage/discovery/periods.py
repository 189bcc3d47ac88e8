"""Rows that cover an hour, a day or longer, and so are complete only at its end."""

import numpy as np

from propsage.discovery import clocks
from propsage.discovery.draft import Draft
from propsage.discovery.measures import NEARLY_ALL, both_filled, share
from propsage.discovery.samples import Database, rows_of, times_at
from propsage.schema import Period
from propsage.values.numeric_times import DAY, HOUR

_MONTHS: dict[Period, int] = {"year": 12, "quarter": 3, "month": 1}
_LONGEST: dict[Period, int] = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_LONGEST.update((period, 31 * DAY * months) for period, months in _MONTHS.items())


def _starts(times: np.ndarray, period: Period) -> np.ndarray:
    """Which times begin a calendar month, quarter or year."""
    moments = times.astype(np.int64).astype("datetime64[us]")
    months = moments.astype("datetime64[M]")
    return (moments == months) & (months.astype(np.int64) % _MONTHS[period] == 0)


def grain(times: np.ndarray) -> Period | None:
    """The longest period that all of some times begin, or None if they are finer than an hour."""
    distinct = np.unique(times[~np.isnan(times)])
    clock_times = np.unique(distinct % DAY)
    if not len(distinct) or (clock_times % (HOUR // 4)).any():
        return None
    # Midnight in another zone is one time of day, or two an hour apart. It takes several days to show that.
    one_time_of_day = len(clock_times) <= 2 and set(np.diff(clock_times)) <= {HOUR, 23 * HOUR}
    if not one_time_of_day or (clock_times.any() and len(distinct) < 5):
        return None if (clock_times % HOUR).any() else "hour"
    days = np.unique(np.round(distinct / DAY) * DAY)
    for period in _MONTHS:
        if len(days) > 1 and _starts(days, period).all():
            return period
    gaps = np.diff(days)
    return "week" if len(gaps) >= 3 and not (gaps % (7 * DAY)).any() and share(gaps == 7 * DAY) >= 0.7 else "day"


def _falls_inside(examples: np.ndarray, starts: np.ndarray, period: Period) -> bool:
    """Whether any example lies within a period, and not just at its start."""
    if period in _MONTHS:
        return not _starts(examples, period).all()
    offsets = np.unique(examples % _LONGEST[period])
    return not np.isin(offsets, starts % _LONGEST[period]).all()


def _proven_by_children(database: Database, draft: Draft, time: str, period: Period) -> bool:
    """Whether finer-dated rows point at these rows, and so show that they exist before their period has ended."""
    for mentions in database.mentions(draft):
        own, theirs = both_filled(times_at(draft, time, mentions.rows), mentions.times)
        sums_them_up = period not in ("hour", "day") and share(theirs - own < _LONGEST[period]) >= NEARLY_ALL
        is_finer = mentions.child is database.examples or _falls_inside(theirs, own, period)
        if len(own) and is_finer and not sums_them_up:
            return True
    return False


def find_periods(database: Database) -> None:
    """Give a period to each table whose times are coarser than the examples'."""
    examples = database.example_times()
    for draft in database.drafts.values():
        if draft.time is None or draft.time in draft.kept or "period" in draft.stated.declined:
            continue
        evidence = "the schema says so"
        draft.period = draft.stated.period
        if draft.period is None and draft is not database.examples and not clocks.in_steps(draft):
            starts = times_at(draft, draft.time, rows_of(draft))
            period = grain(starts)
            if (
                period
                and _falls_inside(examples, starts, period)
                and not _proven_by_children(database, draft, draft.time, period)
            ):
                draft.period = period
                evidence = f"its times are whole {period}s, and examples fall within them"
        if draft.period:
            draft.report(draft.time, f"a row is seen once its {draft.period} has ended", evidence)
