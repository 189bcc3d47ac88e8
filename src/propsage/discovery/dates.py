"""Which columns hold times, and how each is written."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage.discovery import names
from propsage.discovery.profiles import Column
from propsage.schema import DAY_FIRST, MONTH_FIRST, STEPS
from propsage.values import times
from propsage.values.numeric_times import DAY, EPOCH_UNITS, HOUR, numeric_times

OPEN_END = 120 * 365 * DAY  # from about 2090 on, a date stands for "not yet", as 9999-12-31 does

_OPEN_ORDER = r"^\D*\d\d?[-/. ]+\d\d?[-/. ]+\d"  # neither the year in front nor a named month
_COMPACT_DATE = r"^(?:(?:19|20)\d\d|2999|9999)(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6})?$"
_YEAR = 365.25 * DAY
# Run-together digits, in the order that they are tried, with the distinct values that must fit where no name helps.
_DIGIT_EVIDENCE = {"YYYYMM": 4, "YYMMDD": 40, "YYYYWW": 60, "YYYYMMDDHH": 5, "YYYYMMDDHHMM": 5, "YYMMDDHH": 40}


@dataclass(frozen=True)
class Spelling:
    """How a column of times is written."""

    format: str | None = None
    evidence: str = ""
    doubt: str | None = None  # a value that has a second reading, which nothing rules out


def _fits_digits(distinct: pl.Series, time_format: str) -> bool:
    lengths = distinct.str.len_bytes()
    if lengths.max() != len(time_format):
        return False
    read = numeric_times(distinct, time_format).to_numpy()
    plausible = (read > -20 * _YEAR) & (read < 80 * _YEAR)
    return bool((plausible | distinct.str.starts_with("9999").to_numpy()).all() and plausible.any())


def _epoch_format(column: Column, numbers: np.ndarray, *, named: bool) -> str | None:
    """The unit in which the numbers are recent times. With no name to go by, they must not look like ids."""
    first, last = (4, 120) if named else (32, 68)  # years after 1970
    for time_format, nanoseconds in EPOCH_UNITS.items():
        read = numbers * (nanoseconds / 1000)
        read = read[(read < OPEN_END) | (read < read.max()) | (read > 8031 * _YEAR)]
        if not len(read) or np.mean((read > first * _YEAR) & (read < last * _YEAR)) < 0.98:
            continue
        if time_format == "epoch days":  # a count of days is as often a step, or a spreadsheet's date
            return time_format if "date" in names.words(column.name) and 10_000 < numbers.min() < 25_569 else None
        spread_out = len(read) >= 20 and np.ptp(read) > HOUR and np.ptp(numbers) > 10 * len(column.series)
        on_the_hour = len(read) > 1 and not (read % HOUR).any()
        return time_format if named or spread_out or on_the_hour else None
    return None


def is_otherwise_named(column: Column) -> bool:
    """Whether a column's name says that its numbers identify or measure something."""
    identifies = names.is_id(column.name) or names.shared_thing(column.name) or names.is_coded(column.name)
    return bool(identifies) or names.is_measure(column.name)


def numeric_spelling(column: Column, *, named: bool) -> Spelling | None:
    """How a column of numbers reads as times, if it does. The values must show more unless it is `named` as a time."""
    if column.shape not in ("whole", "decimal", "string") or column.series.dtype in (pl.Time, pl.Duration):
        return None
    distinct = column.distinct.filter(column.distinct != "0")
    numbers = distinct.cast(pl.Float64, strict=False).to_numpy()
    if not len(numbers) or not np.isfinite(numbers).all() or numbers.max() < 10_000:
        return None
    if not named and is_otherwise_named(column):
        return None
    if distinct.str.contains(_COMPACT_DATE).all():
        return Spelling() if named or len(distinct) >= 5 else None
    for time_format, enough in _DIGIT_EVIDENCE.items():
        if len(distinct) >= (2 if named else enough) and _fits_digits(distinct, time_format):
            return Spelling(time_format, "every value is a real date when so read")
    if epoch := _epoch_format(column, numbers, named=named):
        return Spelling(epoch, "its values are recent times in that unit alone")
    return None


def _day_order(column: Column) -> tuple[str | None, str | None]:
    """Whether the day or the month is first, if the values show it; and a value for which that matters."""
    if column.series.dtype != pl.String or not column.distinct.str.contains(_OPEN_ORDER).any():
        return None, None
    dates = column.distinct
    both = times.readings(dates)
    if times.day_order(both) is None and len(column.sample) < len(column.series):
        dates = column.series.str.head(10).unique(maintain_order=True).str.extract(r"^(\S+)").drop_nulls()
        both = times.readings(dates)
    return times.day_order(both), next(iter(dates.filter(times.two_way(both))), None)


def _order_of_months(column: Column) -> str | None:
    """The order in which all dates begin a month. In the other they are days of January, which is absurd over years."""
    for order in times.readings(column.distinct).cast(pl.Datetime("us")):
        over_years = order.dt.year().n_unique() > 1 or (order.name == DAY_FIRST and column.share(r"^\d+\.") == 1)
        if (order.dt.day() == 1).all() and order.dt.month().n_unique() >= 3 and over_years:
            return order.name
    return None


def _text_spelling(column: Column, neighbours: list[Column]) -> Spelling:
    order, unsure = _day_order(column)
    if order or unsure is None:
        return Spelling(order, "no other order reads all of its dates")
    shown = {_day_order(other)[0] for other in neighbours if other.shape == "date"} - {None}
    if len(shown) == 1:
        return Spelling(shown.pop(), "the table's other dates are")
    if order := _order_of_months(column):
        return Spelling(order, "each date is then the first of a month")
    return Spelling(MONTH_FIRST, doubt=unsure)


def stated_spelling(column: Column, neighbours: list[Column]) -> Spelling:
    """How a column that is known to hold times is written."""
    if numeric := numeric_spelling(column, named=True):
        return numeric
    if column.shape == "whole":
        return Spelling(STEPS)
    if column.shape == "decimal":
        return Spelling("epoch seconds", "its numbers have fractions, so they are no steps")
    return _text_spelling(column, neighbours)
