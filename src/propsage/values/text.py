"""Keys, categories, lists and words: one spelling for each value, whatever type it arrived in."""

import re
from collections.abc import Sequence
from uuid import UUID

import polars as pl

from propsage.values.arrays import FEW

KEY_SEPARATOR = "\x1f"  # between the parts of a two-column key

# Ways to write "no value" that no real value shares. "NA" is apart, as it is also Namibia and North America.
MISSING = ("", "\\N", "NULL", "null", "Null", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT")

# What a type adds to a value's spelling: 12.0 for 12, and midnight for a date.
_PADDING = r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d)[T ]00:00:00$"
_PLAIN = re.compile(r"(?!.*(?:\.0+|00:00:00)$)[!-~](?:[ -~]*[!-~])?")  # ASCII, with nothing to trim and no padding
_UUID_DIGITS = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_LIST_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,;|\s][^,;|]*"""

_value = pl.first()


def is_list(series: pl.Series) -> bool:
    return isinstance(series.dtype, pl.List | pl.Array)


def apply(series: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate an expression of `pl.first()`. One query costs less than a chain of Series methods."""
    return series.to_frame("value").select(expression).to_series().alias(series.name)


def spell_bytes(value: bytes) -> str:
    """Sixteen bytes as a UUID, and any others in hexadecimal."""
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def spelling(series: pl.Series) -> pl.Series:
    """Any column as the text that a file would hold. Keys are digested from this, so saved models depend on it."""
    dtype = series.dtype
    if dtype == pl.String:
        return series
    if dtype.is_float():
        number = _value.fill_nan(None)
        whole = number.cast(pl.Int128, strict=False)
        return apply(series, pl.when(number == number.floor()).then(whole.cast(pl.String)).fill_null(number.cast(str)))
    if dtype.is_decimal():
        return series.cast(pl.String).str.replace(r"(\.\d*[1-9])0+$", "$1")
    if isinstance(dtype, pl.Datetime):
        return series.cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    if dtype == pl.Duration:
        return spelling(series.dt.total_microseconds() / 1e6)
    if dtype == pl.Binary:
        return series.bin.encode("hex").str.replace(_UUID_DIGITS, "$1-$2-$3-$4-$5")
    if dtype.is_nested():
        wrapped = apply(series, pl.when(_value.is_not_null()).then(pl.struct(v=_value).struct.json_encode()))
        return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
    return series.cast(pl.String)


def trimmed(text: pl.Expr) -> pl.Expr:
    stripped = text.str.strip_chars()
    return pl.when(stripped != "").then(stripped)


def _canonical(text: pl.Expr) -> pl.Expr:
    return trimmed(text).str.replace(_PADDING, "${1}${2}")


_KEY = _canonical(_value)
_TEXT = _KEY.str.normalize("NFC")
_CATEGORY = _TEXT.str.to_lowercase().str.replace_all("ß", "ss", literal=True)
_WORDS = trimmed(_value).str.normalize("NFKC").str.to_lowercase().str.extract_all(r"[\p{Han}]|[\w&&[^_\p{Han}]]+")


def is_plain(text: str) -> bool:
    """Whether a text is a key and a text as it stands, and a category once it is in lower case."""
    return _PLAIN.fullmatch(text) is not None


def _normalized(series: pl.Series, expression: pl.Expr) -> pl.Series:
    """A column's spelling under `_KEY`, `_TEXT` or `_CATEGORY`. A few plain values, as in a live row, need no query."""
    if series.dtype.is_integer():
        return series.cast(pl.String)
    series = spelling(series)
    if len(series) > FEW or not all(text is None or is_plain(text) for text in series.to_list()):
        return apply(series, expression)
    if expression is _CATEGORY:
        return pl.Series(series.name, [text and text.lower() for text in series.to_list()], pl.String)
    return series


def as_keys(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """One string for each row's key, or null where any part of it is empty.

    >>> as_keys(pl.DataFrame({"id": ["12.0", "007", "12E3", " "]}), ["id"]).to_list()
    ['12', '007', '12E3', None]
    """
    key, *others = (_normalized(frame[column], _KEY) for column in columns)
    for part in others:
        key = key + KEY_SEPARATOR + part
    return key


def as_text(series: pl.Series) -> pl.Series:
    """Trimmed text, with 3.0 as 3, and null where empty."""
    return _normalized(series, _TEXT)


def as_categories(series: pl.Series) -> pl.Series:
    """As `as_text`, in one letter case."""
    return _normalized(series, _CATEGORY)


def as_lists(series: pl.Series) -> pl.Series:
    """Lists of `as_text` items, from typed lists or from text. Empty items are left out.

    >>> as_lists(pl.Series(['["a", "b, c"]', "['d']", "e|f", "[]", None])).to_list()
    [['a', 'b, c'], ['d'], ['e', 'f'], [], None]
    """
    return apply(list_items(series), _value.list.eval(pl.element().str.normalize("NFC")))


def list_items(series: pl.Series) -> pl.Series:
    """As `as_lists`, with each item spelt as a key is."""
    inner = trimmed(_value).str.replace(r"(?s)^\[(.*)\]$|^\{(.*)\}$", "${1}${2}")
    item = pl.element().str.strip_chars()
    unquoted: pl.Expr = (
        pl.when(item.str.contains('(?s)^".*"$'))
        .then(item.str.json_path_match("$"))
        .when(item.str.contains("(?s)^'.*'$"))
        .then(item.str.slice(1).str.strip_suffix("'").str.replace_all(r"\\(.)", "$1"))
        .when(~item.is_in(["None", *MISSING]))
        .then(item)
    )
    if is_list(series) and not series.dtype.inner.is_nested():  # type: ignore[attr-defined]
        lists = series.cast(pl.List(pl.String))
        unquoted = pl.when(~item.is_in(MISSING)).then(item)
    else:
        lists = apply(spelling(series), inner.str.extract_all(_LIST_ITEM))
    return apply(lists, _value.list.eval(_canonical(unquoted)).list.drop_nulls())


def as_words(series: pl.Series) -> pl.Series:
    """Each value's words in lower case. Chinese characters count as a word each.

    >>> as_words(pl.Series(["Card was STOLEN, twice!"])).to_list()
    [['card', 'was', 'stolen', 'twice']]
    """
    return apply(spelling(series), _WORDS)
