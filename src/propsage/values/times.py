"""Dates and times in any usual spelling, on one scale: microseconds since 1970 in UTC."""

import re
from fractions import Fraction

import polars as pl

from propsage.errors import DataError, Note, SettingError
from propsage.schema import DAY_FIRST, MONTH_FIRST, STEPS
from propsage.values.text import MISSING, apply, as_text, spelling

_SECOND = 1_000_000
_UNITS = {"s": 1, "second": 1, "sec": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_UNITS |= {"d": 86400, "day": 86400, "w": 604800, "week": 604800}
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES, 1)}
_ZONE_HOURS = {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "cet": 1, "cest": 2}
_YEAR_1000 = -30_610_224_000 * _SECOND
_NO_TIME = [*MISSING, "NA", "0000-00-00", "0000-00-00 00:00:00"]  # the zeros are MySQL's

_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
# Other layouts, rewritten as three parts and a clock: 20240131T101500, 2024-01, Jan 2024, and C's asctime.
_REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3"),
    (r"^((?:19|20)\d\d)[-/](\d\d)$", "$1-$2-01"),
    (rf"^({_MONTH})[- ](\d{{4}})$", "1 $1 $2"),
    (rf"^({_MONTH}) +(\d\d?) ([\d:]+(?: \S+)?) (\d{{4}})$", "$1 $2 $4 $3"),
    (rf"^(\d\d?)({_MONTH})(\d{{2,4}})", "$1 $2 $3"),
    (r"^(\d{4})年(\d\d?)月(\d\d?)日", "$1-$2-$3"),
)
_LAYOUT = (
    rf"^(?<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?:[-/. ] ?| of )(?<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?"
    r"(?:[-/., ] ?)(?<c>\d{4}|\d\d?)"
    r"(?:(?:t|:|,? +(?:at )?)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?)?"
    rf"\s*(?:z|utc|gmt|(?<zone>{'|'.join(_ZONE_HOURS)}))?"
    r"(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?(?: utc)?)?$"
)

_COMMON = re.compile(
    r"(?:\d{4}-\d\d-\d\d|\d\d?([-/.])\d\d?\1\d{4})(?:([T ])\d\d?:\d\d(:\d\d)?(\.\d+)?(Z|[-+][\d:]+)?)?"
)

_value = pl.first()


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _midnight(year: str, month: str, day: str) -> pl.Expr:
    short = _whole(year) + pl.when(_whole(year) < 69).then(2000).otherwise(1900)  # the POSIX rule
    full = (
        pl.when(pl.col(year).str.len_bytes() == 2)
        .then(short)
        .when(pl.col(year).str.len_bytes() == 4)
        .then(_whole(year))
    )
    named = pl.col(month).str.head(3).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)
    date = pl.format("{}-{}-{}", full.cast(pl.String).str.zfill(4), pl.coalesce(_whole(month), named), _whole(day))
    return date.str.to_date("%Y-%m-%d", strict=False).dt.epoch("us")


def _clock() -> pl.Expr:
    hour, minute, second = (_whole(name).fill_null(0) for name in ("hour", "minute", "second"))
    valid = (hour <= 24) & (minute < 60) & (second <= 60)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + (pl.col("half") == "p") * 12)
    offset = (_whole("zone_hour") * 60 + _whole("zone_minute").fill_null(0)) * pl.when(sign="-").then(-1).otherwise(1)
    named = pl.col("zone").replace_strict(_ZONE_HOURS, default=0, return_dtype=pl.Int64) * 60
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    return pl.when(valid).then(((hour * 60 + minute - offset.fill_null(named)) * 60 + second) * _SECOND + fraction)


def readings(text: pl.Series) -> pl.DataFrame:
    """Each value's time with the day first and with the month first, null where it cannot be so read.

    The two are equal where the order is plain, as it is with the year in front or the month named.
    """
    lowered = _value.str.strip_chars().str.to_lowercase()
    for pattern, replacement in _REWRITES:
        lowered = lowered.str.replace(pattern, replacement)
    parts = apply(text, lowered.str.extract_groups(_LAYOUT)).struct.unnest()
    parts = parts.select(
        "a",
        "b",
        ymd=_midnight("a", "b", "c"),
        dmy=_midnight("c", "b", "a"),
        mdy=_midnight("c", "a", "b"),
        clock=_clock(),
    )
    year_first = pl.col("a").str.contains(r"^\d{4}$")
    named = _whole("a").is_null() | _whole("b").is_null()
    plain = pl.when(year_first).then("ymd").when(named).then(pl.coalesce("dmy", "mdy"))
    return parts.select(
        (plain.otherwise("dmy") + pl.col("clock")).alias(DAY_FIRST),
        (plain.otherwise("mdy") + pl.col("clock")).alias(MONTH_FIRST),
    )


def day_order(both: pl.DataFrame) -> str | None:
    """The order that reads more of the `readings`, or None when they do not tell."""
    day, month = both[DAY_FIRST].count(), both[MONTH_FIRST].count()
    return None if day == month else DAY_FIRST if day > month else MONTH_FIRST


def two_way(both: pl.DataFrame) -> pl.Series:
    """Which of the `readings` are different times in the two orders, such as 01/02/2024."""
    return (both[DAY_FIRST] != both[MONTH_FIRST]).fill_null(False)


def unsettled_order(place: str, value: str) -> str:
    return (
        f"{place} holds dates such as {value!r}, and nothing shows whether the day or the month comes first. "
        f"Write them as YYYY-MM-DD, or set the column's format to '{DAY_FIRST}' or '{MONTH_FIRST}' in the schema."
    )


def _shortcut(text: pl.Series, order: str | None) -> str | None:
    """The strptime pattern of the first value, if it is a common one. It gives what `readings` would, far sooner."""
    if not (match := _COMMON.fullmatch(next(iter(text.drop_nulls().head(1)), ""))):
        return None
    mark, gap, second, fraction, zone = match.groups()
    if mark and not order:
        return None
    date = mark.join(["%d", "%m", "%Y"] if order == DAY_FIRST else ["%m", "%d", "%Y"]) if mark else "%Y-%m-%d"
    clock = f"{gap}%H:%M" if gap else ""
    return f"{date}{clock}{':%S' if second else ''}{'%.f' if fraction else ''}{'%#z' if zone else ''}"


def _stated_order(fmt: str | None) -> str | None:
    if fmt in (DAY_FIRST, MONTH_FIRST):
        return fmt
    start = re.match(r"%-?([dm])\W%-?[dm]\W", fmt or "")
    return start and (DAY_FIRST if start[1] == "d" else MONTH_FIRST)


def _by_pattern(text: pl.Series, pattern: str | None, place: str) -> pl.Series:
    if pattern is None:
        return pl.Series(text.name, dtype=pl.Int64).extend_constant(None, len(text))
    times = _value.str.to_datetime(pattern.replace(".%f", "%.f"), time_unit="us", strict=False).dt.epoch("us")
    try:
        return apply(text, pl.when(times >= _YEAR_1000).then(times))  # %Y also takes the 01 of 01-02-03
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{place} has the format {pattern!r}, which is not a date pattern: {error}") from None


def _by_layout(text: pl.Series, place: str, order: str | None, notes: list[Note]) -> pl.Series:
    both = readings(text)
    shown = day_order(both)
    if shown and shown != order:
        if order and not both[shown].null_count():
            notes.append(Note("coerced", place, f"these dates are {shown}, though the schema says {order}", len(text)))
        if not order or not both[shown].null_count():
            order = shown
    if order is None and (unsure := text.filter(two_way(both))).len():
        raise DataError(unsettled_order(place, unsure[0]))
    return both[order or DAY_FIRST]


def _refuse_unread(text: pl.Series, times: pl.Series, place: str, what: str) -> None:
    unread = text.filter(times.is_null()).drop_nulls()
    unread = unread.filter(~unread.str.strip_chars().is_in(_NO_TIME))
    if count := len(unread):
        others = f", and {count - 1:,} more like it" if count > 1 else ""
        raise DataError(f"{place} holds {unread[0][:60]!r}{others}, which is not {what}. Correct it or leave it empty.")


def as_times(series: pl.Series, place: str, fmt: str | None, notes: list[Note]) -> pl.Series:
    """Int64 microseconds in UTC, or whole numbers as given when `fmt` is STEPS. A time with no zone is UTC.

    >>> as_times(pl.Series(["1970-01-01T01:00:01+01:00", "Jan 2, 1970", None]), "sales.at", None, []).to_list()
    [1000000, 86400000000, None]
    """
    if fmt == STEPS:
        steps = (
            series.cast(pl.Int64, strict=False)
            if series.dtype.is_integer()
            else as_text(series).cast(pl.Int64, strict=False)
        )
        if steps.null_count() > series.null_count():
            _refuse_unread(spelling(series), steps, place, "a whole number, as this column's times are")
        return steps
    if isinstance(series.dtype, pl.Datetime) and series.dtype.time_unit == "us":
        return series.cast(pl.Int64)
    if series.dtype in (pl.Datetime, pl.Date):
        return series.dt.epoch("us")
    text = spelling(series) if series.dtype == pl.String else as_text(series)
    order = _stated_order(fmt)
    times = _by_pattern(text, fmt if fmt and "%" in fmt else _shortcut(text, order), place)
    if times.null_count() > text.null_count():
        # If some dates do not fit the stated order, those that do may be misread, so all are looked at again.
        rest = (text if order else text.filter(times.is_null())).drop_nulls().unique(maintain_order=True)
        rest = rest.filter(~rest.str.strip_chars().is_in(_NO_TIME))
        if len(rest):
            read = _by_layout(rest, place, order, notes)
            times = text.replace_strict(rest, read, default=None, return_dtype=pl.Int64).fill_null(times)
            _refuse_unread(text, times, place, "a date or time" + (f" ({fmt})" if fmt else ""))
    return times


def parse_delay(text: str, steps: bool) -> int:
    """A length of time, on the scale of `as_times`.

    >>> parse_delay("90m", steps=False), parse_delay("30", steps=True)
    (5400000000, 30)
    """
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *([a-z]*)", str(text).strip().lower())
    amount, unit = match.groups() if match else ("", "?")
    if steps:
        if unit or not amount.isdigit():
            raise SettingError(f"The times are whole numbers, so a delay is one too, such as 30, and not {text!r}.")
        return int(amount)
    if amount == "0" and not unit:
        return 0
    seconds = _UNITS.get(unit.removesuffix("s") if len(unit) > 2 else unit)
    if seconds is None:
        raise SettingError(f"{text!r} is not a delay. Give a number and a unit (s, m, h, d or w), such as 30d or 12h.")
    if Fraction(amount) * seconds > 1000 * 366 * 86400:
        raise SettingError(f"The delay {text!r} is over a thousand years. Check its unit.")
    return round(Fraction(amount) * seconds * _SECOND)
