"""SQL column types: what each holds, and what its values need on the way in and out."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import polars as pl

from propsage.errors import DataError
from propsage.values.text import spelling
from propsage.values.times import as_times

Family = Literal["integer", "number", "boolean", "date", "timestamp", "zoned", "binary", "uuid", "text", "other"]

# The names that the engines' catalogs give their types.
_TYPE_NAMES: dict[Family, str] = {
    "integer": r"u?(tiny|small|medium|big|huge)?int(eger|\d)?",
    "number": r"float\d?|real|double( precision)?|numeric|decimal|money",
    "boolean": r"bool(ean)?",
    "date": r"date",
    "timestamp": r"datetime|timestamp(_.*)?",
    "zoned": r"timestamptz(_ns)?|timestamp with time zone",
    "binary": r"bytea|(var)?binary|(tiny|medium|long)?blob",
    "uuid": r"uuid",
    "text": r"(ci|tiny|medium|long)?text|(var|bp)?char",
}
_WHOLE_DECIMAL = re.compile(r"(?i)(numeric|decimal)\(\d+, ?0\)")
_UUID = r"^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$"
_FLOAT_DIGITS = 15  # any decimal of this many digits comes back from a 64-bit float as it was
_FIRST_TIME = datetime.min.replace(tzinfo=UTC)
_LAST_TIME = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Column:
    type_name: str  # in lower case, with no length
    declaration: str  # how CREATE TABLE would give another column the same type

    @classmethod
    def declared(cls, type_name: str, declaration: str) -> "Column":
        """A column of a type that is named as a catalog names it."""
        return cls(type_name.lower().partition("(")[0].strip(), declaration)

    @property
    def family(self) -> Family:
        if _WHOLE_DECIMAL.match(self.declaration):
            return "integer"
        for family, names in _TYPE_NAMES.items():
            if re.fullmatch(names, self.type_name):
                return family
        return "other"


def typed(series: pl.Series, family: Family) -> pl.Series:
    """A fetched column in the type that it was declared with, where the driver gave text.

    A time that is none, such as 'infinity' or MySQL's zero date, becomes null.
    """
    if series.dtype in (pl.Date, pl.Datetime):
        return _real_times(series)
    if series.dtype != pl.String:
        return series
    if family in ("date", "timestamp", "zoned"):
        return _real_times(_parse_times(series, family))
    if family == "binary":
        return series.str.decode("hex")
    if family == "number":
        is_short = (series.str.strip_chars("-0.").str.len_bytes() <= _FLOAT_DIGITS).all()
        if is_short and series.str.contains(".", literal=True).any():
            return series.cast(pl.Float64)
    return series


def _parse_times(text: pl.Series, family: Family) -> pl.Series:
    if family == "date":
        return text.str.to_date("%Y-%m-%d", strict=False)
    times = text.str.strip_suffix("+00").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    return times.dt.replace_time_zone("UTC") if family == "zoned" else times


def _real_times(times: pl.Series) -> pl.Series:
    if times.dtype == pl.Datetime:
        times = times.dt.cast_time_unit("us")
    first, last = pl.Series([_FIRST_TIME, _LAST_TIME]).cast(times.dtype).to_physical()
    return times.set(~times.to_physical().is_between(first, last).fill_null(True), None)


def family_of(dtype: pl.DataType) -> Family:
    """The family of SQL types that a new column of this type gets."""
    if isinstance(dtype, pl.Datetime):
        return "zoned" if dtype.time_zone else "timestamp"
    if dtype.is_integer():
        return "integer"
    if dtype.is_numeric():
        return "number"
    others: dict[type, Family] = {pl.Boolean: "boolean", pl.Date: "date", pl.Binary: "binary"}
    return others.get(dtype.base_type(), "text")


def for_family(series: pl.Series, family: Family) -> pl.Series | None:
    """A column's values as a SQL column of this family takes them, or None if that would change or lose any.

    >>> for_family(pl.Series(["12", None]), "integer").to_list(), for_family(pl.Series([0.5]), "integer")
    (['12', None], None)
    """
    if family_of(series.dtype) == "zoned":
        series = series.dt.convert_time_zone("UTC")
    if family in ("text", "other"):
        return spelling(series)
    if series.dtype.is_float():
        series = series.cast(pl.Float64).fill_nan(None)
    if series.dtype == pl.Boolean and family in ("integer", "number"):  # MySQL's BOOLEAN is an integer
        return series.cast(pl.Int8)
    if family == family_of(series.dtype) or (family == "number" and series.dtype.is_integer()):
        return series
    text = spelling(series)
    match family:
        case "integer" if text.cast(pl.Int64, strict=False).cast(pl.String).equals(text):
            return text
        case "number" if text.cast(pl.Float64, strict=False).null_count() == text.null_count():
            return text
        case "boolean" if text.str.contains(r"(?i)^(true|false|0|1)$").all():
            return text.str.contains(r"(?i)true|1")
        case "date" | "timestamp" | "zoned" if not series.dtype.is_numeric():
            return _for_times(text, family)
        case "uuid" if text.str.contains(_UUID).all():
            return text
        case "binary" if text.str.contains(f"{_UUID}|^([[:xdigit:]]{{2}})*$").all():
            return text.str.replace_all("-", "").str.decode("hex")
    return None


def _for_times(text: pl.Series, family: Family) -> pl.Series | None:
    try:
        times = as_times(text, text.name, None, []).cast(pl.Datetime("us")).alias(text.name)
    except DataError:
        return None
    if family != "date":
        return times
    return times.dt.date() if (times == times.dt.truncate("1d")).all() else None
