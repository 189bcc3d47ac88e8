"""Dates and times in any usual spelling, on one scale: microseconds since 1970 in UTC."""

import re
from collections.abc import Sequence
from datetime import date

import polars as pl

from propsage.errors import DataError, Note
from propsage.schema import DAY_FIRST, MONTH_FIRST, NUMERIC_TIMES, STEPS, split_format
from propsage.values.numeric_times import DAY, EPOCH_UNITS, SECOND, numeric_times, whole_epochs
from propsage.values.text import MISSING, apply, as_text, spelling

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES, 1)}
_ZONE_HOURS = {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "cet": 1, "cest": 2}
_YEAR_1000 = -30_610_224_000 * SECOND
# Ways to write "no time": the usual words, MySQL's zero dates, and PostgreSQL's end that never comes.
_NO_TIME = rf"^(?:{'|'.join(map(pl.escape_regex, MISSING))}|NA|0+|0000-00-00(?:[ T][0:.]+)?|(?i:\+?infinity))$"

MONTH_NAME = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
# Other layouts, rewritten as three parts and a clock: 20240131T101500, 2024-01, Jan 2024, and C's asctime.
_REWRITES = (
    (r"^-infinity$", "0001-01-01"),
    (r"\[[a-z_/+-]+\]$", ""),  # a zone's name after its offset
    (r"^q([1-4])[- /](\d{4})$", "${2}q$1"),
    *((rf"^(\d{{4}})[- ]?q{quarter}$", f"$1-{month}") for quarter, month in enumerate((1, 4, 7, 10), 1)),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"^(\d{4})(\d\d)(\d\d)[t ]?(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^((?:19|2\d|99)\d\d)(\d\d)(\d\d)$", "$1-$2-$3"),
    (r"^((?:19|20)\d\d)[-/m年](\d\d?)月?$", "$1-$2-01"),
    (r"^(\d\d?)[-/]((?:19|20)\d\d)$", "$2-$1-01"),
    (rf"^({MONTH_NAME})[- ](\d{{4}})$", "1 $1 $2"),
    (rf"^({MONTH_NAME}) +(\d\d?) ([\d:]+(?: \S+)?) (\d{{4}})$", "$1 $2 $4 $3"),
    (rf"^(\d\d?)({MONTH_NAME})(\d{{2,4}})", "$1 $2 $3"),
    (r"^(\d{4})年(\d\d?)月(\d\d?)日", "$1-$2-$3"),
)
_LAYOUT = (
    rf"^(?<a>\d{{4}}|\d\d?|{MONTH_NAME})(?:st|nd|rd|th)?(?:[-/. ] ?| of )(?<b>\d\d?|{MONTH_NAME})(?:st|nd|rd|th)?"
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


class AmbiguousDateError(DataError):
    """A date such as 01/02/2024, where nothing shows whether the day or the month comes first."""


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
    written = pl.format("{}-{}-{}", full.cast(pl.String).str.zfill(4), pl.coalesce(_whole(month), named), _whole(day))
    return written.str.to_date("%Y-%m-%d", strict=False).dt.epoch("us")


def _clock() -> pl.Expr:
    hour, minute, second = (_whole(name).fill_null(0) for name in ("hour", "minute", "second"))
    valid = (hour <= 24) & (minute < 60) & (second <= 60)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + pl.when(half="p").then(12).otherwise(0))
    offset = (_whole("zone_hour") * 60 + _whole("zone_minute").fill_null(0)) * pl.when(sign="-").then(-1).otherwise(1)
    named = pl.col("zone").replace_strict(_ZONE_HOURS, default=0, return_dtype=pl.Int64) * 60
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    return pl.when(valid).then(((hour * 60 + minute - offset.fill_null(named)) * 60 + second) * SECOND + fraction)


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
    weeks = numeric_times(apply(text, _value.str.extract(r"^(\d{4}-?W\d\d)$").str.replace("-?W", "")), "YYYYWW")
    return parts.select(
        (plain.otherwise("dmy") + pl.col("clock")).fill_null(weeks).alias(DAY_FIRST),
        (plain.otherwise("mdy") + pl.col("clock")).fill_null(weeks).alias(MONTH_FIRST),
    )


def day_order(both: pl.DataFrame) -> str | None:
    """The order that reads more of the `readings`, or None when they do not tell."""
    day = both[DAY_FIRST].count()
    month = both[MONTH_FIRST].count()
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
    day = mark.join(["%d", "%m", "%Y"] if order == DAY_FIRST else ["%m", "%d", "%Y"]) if mark else "%Y-%m-%d"
    clock = f"{gap}%H:%M" if gap else ""
    return f"{day}{clock}{':%S' if second else ''}{'%.f' if fraction else ''}{'%#z' if zone else ''}"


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


def _by_layout(text: pl.Series, place: str, order: str | None, notes: list[Note], *, as_recorded: bool) -> pl.Series:
    """Read distinct values in one day order: the recorded one, or the other if only that reads them all."""
    both = readings(text)
    shown = None if as_recorded else day_order(both)
    if shown and order is None:
        order = shown
    elif shown and shown != order and not both[shown].has_nulls():
        warning = f"all its dates are read {shown}, since some cannot be {order} as the schema says"
        notes.append(Note("warning", place, warning, len(text)))
        order = shown
    if order:
        return both[order]
    if len(unsure := text.filter(two_way(both))):
        raise AmbiguousDateError(unsettled_order(place, unsure[0]))
    return both[DAY_FIRST].fill_null(both[MONTH_FIRST])


def _is_blank(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.contains(_NO_TIME)


def _refuse_unread(text: pl.Series, times: pl.Series, place: str, what: str) -> None:
    unread = text.filter(times.is_null()).drop_nulls()
    unread = unread.filter(~_is_blank(unread))
    if count := len(unread):
        others = f", and {count - 1:,} more like it" if count > 1 else ""
        raise DataError(f"{place} holds {unread[0][:60]!r}{others}, which is not {what}. Correct it or leave it empty.")


def _as_steps(series: pl.Series, place: str) -> pl.Series:
    steps = (series if series.dtype.is_integer() else as_text(series)).cast(pl.Int64, strict=False)
    if steps.null_count() > series.null_count():
        _refuse_unread(spelling(series), steps, place, "a whole number, as this column's times are")
    return steps


def _from_text(series: pl.Series, place: str, fmt: str | None, notes: list[Note], *, as_recorded: bool) -> pl.Series:
    order = _stated_order(fmt)
    if fmt in EPOCH_UNITS and (times := whole_epochs(series, fmt)) is not None:
        return times
    if fmt in NUMERIC_TIMES:
        text = as_text(series)
        times = numeric_times(text, fmt)
    else:
        text = spelling(series) if series.dtype == pl.String else as_text(series)
        times = _by_pattern(text, fmt if fmt and "%" in fmt else _shortcut(text, order), place)
    if times.null_count() == text.null_count():
        return times
    # If some dates do not fit the stated order, those that do may be misread, so all are looked at again.
    rest = (text if order else text.filter(times.is_null())).drop_nulls().unique(maintain_order=True)
    rest = rest.filter(~_is_blank(rest))
    if len(rest):
        read = _by_layout(rest, place, order, notes, as_recorded=as_recorded)
        times = text.replace_strict(rest, read, default=None, return_dtype=pl.Int64).fill_null(times)
        _refuse_unread(text, times, place, "a date or time" + (f" ({fmt})" if fmt else ""))
    return times


def as_times(
    series: pl.Series, place: str, fmt: str | None, notes: list[Note], *, as_recorded: bool = False
) -> pl.Series:
    """Read times as Int64 microseconds in UTC, or as the whole numbers given when `fmt` is STEPS.

    A time with no zone is UTC. Typed dates and ISO text are read whatever numeric format the column has. Dates that
    cannot be in the recorded day order are all read in the other, with a warning. `as_recorded` refuses them instead,
    so that no value depends on those beside it, as live rows need.

    >>> as_times(pl.Series(["1970-01-01T01:00:01+01:00", "Jan 2, 1970", None]), "sales.at", None, []).to_list()
    [1000000, 86400000000, None]
    """
    if fmt == STEPS:
        return _as_steps(series, place)
    fmt, earliest = split_format(fmt)
    if isinstance(series.dtype, pl.Datetime) and series.dtype.time_unit == "us":
        times = series.cast(pl.Int64)
    elif series.dtype in (pl.Datetime, pl.Date):
        times = series.dt.epoch("us")
    else:
        times = _from_text(series, place, fmt, notes, as_recorded=as_recorded)
    if earliest is None:
        return times
    return apply(times, pl.when(_value >= (earliest - date(1970, 1, 1)).days * DAY).then(_value))


def with_month_and_day(years: pl.Series, frame: pl.DataFrame, parts: Sequence[str], place: str) -> pl.Series:
    """Move times that are the starts of years on to the month, and perhaps the day, in other columns of their rows.

    >>> with_month_and_day(pl.Series([0, 0]), pl.DataFrame({"m": ["Feb", None]}), ["m"], "t").to_list()
    [2678400000000, None]
    """
    if not parts:
        return years
    month, *days = (
        as_text(frame[name]) if name in frame.columns else years.clear(len(years)).cast(str) for name in parts
    )
    year = years.cast(pl.Datetime("us")).dt.year().cast(pl.String)
    written = (days[0] if days else "1") + " " + month + " " + year
    return as_times(written.alias(years.name), f"{place}+{'+'.join(parts)}", DAY_FIRST, [], as_recorded=True)
