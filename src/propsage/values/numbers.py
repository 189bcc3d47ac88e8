"""Numbers, yes/no values and vectors."""

import numpy as np
import polars as pl

from propsage.errors import DataError, Note, plural
from propsage.schema import DECIMAL_COMMA, DECIMAL_POINT
from propsage.values.arrays import FEW, present
from propsage.values.text import MISSING, apply, as_categories, is_list, spelling

_TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(("0", "false", "f", "no", "n"), False)
_NOTHING = [*MISSING, "NA", "na"]

_GAP = "[ '\u2019]"  # thousands separators that are never a decimal mark
_CURRENCY = r"(?:R\$|US\$|\p{Sc}|USD|EUR|GBP|CHF)"
_CLOCK = r"^-?(?:(?<hours>\d+):)?(?<minutes>\d+):(?<seconds>[0-5]\d(?:\.\d+)?)$"

_value = pl.first()


def _bare(text: pl.Expr) -> pl.Expr:
    """Without a currency or percent sign, and with any minus in front."""
    return (
        text.str.normalize("NFKC")
        .str.replace_all(rf"\s*{_CURRENCY}\s*|\s*%\s*$", "")
        .str.strip_chars()
        .str.replace("\u2212", "-", literal=True)
        .str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,]+)-$", "-${1}${2}")
    )


def _with_marks(text: pl.Expr, decimal: str, thousands: str) -> pl.Expr:
    """Plain digits for the values that are well formed with these marks; Indian grouping counts."""
    group = f"(?:[{thousands}]|{_GAP})"
    whole = rf"(?:\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    number = rf"^[-+]?{whole}(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?$"
    well_formed = text.str.contains(number) & text.str.contains(r"\d")
    return pl.when(well_formed).then(text.str.replace_all(group, "").str.replace(decimal, ".", literal=True))


def readings(text: pl.Series) -> pl.DataFrame:
    """Each value's plain digits with a decimal point and with a decimal comma, null where it cannot be so read."""
    bare = apply(text, _bare(_value)).to_frame("value")
    return bare.select(
        _with_marks(_value, ".", ",").alias(DECIMAL_POINT), _with_marks(_value, ",", ".").alias(DECIMAL_COMMA)
    )


def decimal_mark(both: pl.DataFrame) -> str | None:
    """The format that reads more of the `readings`, or None when they do not tell."""
    point = both[DECIMAL_POINT].count()
    comma = both[DECIMAL_COMMA].count()
    if point == comma:
        return None
    return DECIMAL_POINT if point > comma else DECIMAL_COMMA


def other_mark(mark: str) -> str:
    return DECIMAL_POINT if mark == DECIMAL_COMMA else DECIMAL_COMMA


def two_way(both: pl.DataFrame) -> pl.Series:
    """Which of the `readings` are different numbers in the two formats, such as 1,234."""
    return (both[DECIMAL_POINT] != both[DECIMAL_COMMA]).fill_null(False)


def _seconds(text: pl.Expr) -> pl.Expr:
    """A clock reading or a lap time, such as 1:26.572, in seconds."""
    parts = text.str.extract_groups(_CLOCK)
    hours, minutes, seconds = (parts.struct[name].cast(pl.Float64) for name in ("hours", "minutes", "seconds"))
    hours_and_minutes = hours.is_null() & ~text.str.contains(".", literal=True)
    length = hours.fill_null(0) * 3600 + minutes * 60 + seconds
    length = pl.when(hours_and_minutes).then(length * 60).otherwise(length)
    return pl.when(text.str.starts_with("-")).then(-length).otherwise(length)


def _choose_mark(text: pl.Series, both: pl.DataFrame, place: str, fmt: str | None, notes: list[Note]) -> str:
    """The column's recorded mark. If its values show the other, the whole column is read that way, with a warning."""
    shown = decimal_mark(both)
    unsure = text.filter(two_way(both))
    mark = shown or fmt
    if not len(unsure):
        return mark or DECIMAL_POINT
    if mark is None:
        raise DataError(
            f"{place} holds {unsure[0]!r}, where the comma could mark decimals or thousands. Write the number "
            f"without it, or set the column's format to '{DECIMAL_COMMA}' or '{DECIMAL_POINT}' in the schema."
        )
    if mark != (fmt or DECIMAL_POINT):
        warning = f"its other values have a {mark}, so {unsure[0]!r} and its like are read with one too"
        notes.append(Note("warning", place, warning, len(unsure)))
    return mark


def _from_text(text: pl.Series, place: str, fmt: str | None, notes: list[Note]) -> pl.Series:
    plain = text.cast(pl.Float64, strict=False)
    if fmt != DECIMAL_COMMA:
        if plain.null_count() == text.null_count():
            return plain
        if not text.str.contains(r"\d,\d").any():  # so plain numbers are right, and only the rest needs work
            text = text.set(plain.is_not_null(), None)
        if (plain != plain.floor()).any():
            fmt = DECIMAL_POINT
    both = readings(text)
    first = _choose_mark(text, both, place, fmt if fmt in (DECIMAL_COMMA, DECIMAL_POINT) else None, notes)
    second = other_mark(first)
    stripped = pl.col("text").str.strip_chars()
    number = pl.coalesce(
        pl.coalesce(first, second).cast(pl.Float64, strict=False),
        pl.col("plain"),
        _seconds(stripped),
        stripped.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None),
    )
    return both.with_columns(text=text, plain=plain).select(number).to_series().alias(text.name)


def _note_unread(series: pl.Series, read: pl.Series, place: str, what: str, notes: list[Note]) -> None:
    """Count the values of `series` that are null in `read`, other than the words that mean "empty"."""
    if read.null_count() == series.null_count():
        return
    lost = series.filter(read.is_null()).drop_nulls()
    if lost.dtype.is_float():
        lost = lost.cast(pl.String)
    else:
        lost = spelling(lost).str.strip_chars()
        lost = lost.filter(~lost.is_in([word for word in _NOTHING if word.lower() != "nan"]))
    if count := len(lost):
        values = plural(count, "value is", "values are")
        notes.append(Note("coerced", place, f"{values} not {what} and left empty, such as {lost[0][:40]!r}", count))


def as_numbers(series: pl.Series, place: str, fmt: str | None, notes: list[Note]) -> pl.Series:
    """Finite Float64 values, and null for the rest. Clock readings and durations are seconds.

    >>> as_numbers(pl.Series(["12,5", "1,234.5", "$3", "inf"]), "sales.price", None, []).to_list()
    [12.5, 1234.5, 3.0, None]
    """
    dtype = series.dtype
    if dtype == pl.Float64:
        if np.count_nonzero(np.isfinite(series.to_numpy())) == len(series) - series.null_count():
            return series
        numbers = series
    elif dtype.is_integer() or dtype == pl.Boolean:
        return series.cast(pl.Float64)
    else:
        # A Float32 or a decimal goes through its digits, so that it equals the same number read from a file.
        text = series.cast(pl.String) if dtype.is_numeric() else spelling(series)
        numbers = _from_text(text, place, fmt if dtype == pl.String else DECIMAL_POINT, notes)
    if not np.isfinite(present(numbers)[1].to_numpy()).all():
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    _note_unread(series, numbers, place, "a finite number", notes)
    return numbers


def as_booleans(series: pl.Series, place: str, notes: list[Note]) -> pl.Series:
    """True or false from 1/0, true/false, yes/no, t/f or y/n in any letter case, and null for the rest."""
    if series.dtype == pl.Boolean:
        return series
    words = as_categories(series)
    if len(words) <= FEW:
        truth = pl.Series(series.name, [_TRUTH.get(word) for word in words.to_list()], pl.Boolean)
    else:
        truth = words.replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
    _note_unread(series.fill_nan(None) if series.dtype.is_float() else series, truth, place, "yes or no", notes)
    return truth


def is_boolean(series: pl.Series) -> bool:
    """Whether every value that is not empty is one that `as_booleans` reads."""
    return not series.dtype.is_nested() and bool(as_categories(series.unique()).drop_nulls().is_in(list(_TRUTH)).all())


def as_vectors(series: pl.Series, place: str, notes: list[Note]) -> pl.Series:
    """Lists of finite numbers, from typed lists or text such as `[0.1, 0.2]`. A list with anything else is null."""
    items = series if is_list(series) else spelling(series).str.extract_all(r"[^\s,;\[\]{}]+")
    lists = items.cast(pl.List(pl.Float64), strict=False)
    usable = _value.list.eval(pl.element().is_finite().fill_null(False)).list.all() & (_value.list.len() > 0)
    vectors = apply(lists, pl.when(usable).then(_value))
    _note_unread(series, vectors, place, "a list of finite numbers", notes)
    return vectors
