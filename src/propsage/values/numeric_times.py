"""Times that are written as numbers: a count since 1970, or the digits of a date run together."""

import polars as pl

SECOND = 1_000_000  # times are microseconds
HOUR = 3600 * SECOND
DAY = 24 * HOUR

# The nanoseconds in one unit of each format.
EPOCH_UNITS = {
    "epoch seconds": 10**9,
    "epoch milliseconds": 10**6,
    "epoch microseconds": 10**3,
    "epoch nanoseconds": 1,
    "epoch days": 1000 * DAY,
}
# For each format, the digits that complete a value and the strptime pattern that then reads it.
DIGIT_PATTERNS = {
    "YYYY": ("0101", "%Y%m%d"),
    "YYYYMM": ("01", "%Y%m%d"),
    "YYYYWW": ("1", "%G%V%u"),
    "YYMMDD": ("", "%y%m%d"),
    "YYMMDDHH": ("00", "%y%m%d%H%M"),
    "YYYYMMDDHH": ("00", "%Y%m%d%H%M"),
    "YYYYMMDDHHMM": ("", "%Y%m%d%H%M"),
}
_YEAR_10000 = 253_402_300_800 * SECOND


def _from_epoch(text: pl.Expr, unit: int) -> pl.Expr:
    """Whole and fraction are read apart, since a float cannot hold a count of nanoseconds."""
    parts = text.str.extract_groups(r"^(?<sign>[-+]?)(?<whole>\d{1,21})(?:[.,](?<fraction>\d*))?$")
    whole = parts.struct["whole"].cast(pl.Int128)
    billionths = parts.struct["fraction"].fill_null("").str.pad_end(9, "0").str.head(9).cast(pl.Int128)
    size = (whole * unit + billionths * unit // 10**9) // 1000
    exact = pl.when(parts.struct["sign"] == "-").then(0 - size).otherwise(size)
    scientific = (text.cast(pl.Float64, strict=False) * (unit / 1000)).round().cast(pl.Int128, strict=False)
    time = pl.coalesce(exact, scientific)
    return pl.when(time.is_between(-_YEAR_10000, _YEAR_10000)).then(time).cast(pl.Int64)


def _from_digits(text: pl.Expr, time_format: str) -> pl.Expr:
    completion, pattern = DIGIT_PATTERNS[time_format]
    width = len(time_format)
    lost_zeros = 0 if time_format.startswith("YYYY") else 3  # as a number, 000105 is 105
    digits = text.str.extract(rf"^(\d{{{width - lost_zeros},{width}}})$").str.zfill(width)
    return (digits + completion).str.to_datetime(pattern, time_unit="us", strict=False).dt.epoch("us")


def whole_epochs(series: pl.Series, time_format: str) -> pl.Series | None:
    """A shortcut for `numeric_times` where every value is a whole count since 1970, and None where one is not."""
    if not (series.dtype.is_integer() or series.dtype == pl.String):
        return None
    counts = series.cast(pl.Int64, strict=False)
    unit = EPOCH_UNITS[time_format]
    if counts.null_count() > series.null_count():
        return None
    if not counts.is_between(0, min(_YEAR_10000 * 1000 // unit, 2**63 - 1)).all():
        return None
    return counts // 1000 if unit == 1 else counts * (unit // 1000)


def numeric_times(text: pl.Series, time_format: str) -> pl.Series:
    """Read numbers, given as text, as microseconds since 1970. Whatever does not fit the format is null.

    >>> numeric_times(pl.Series(["86400.25", "soon"]), "epoch seconds").to_list()
    [86400250000, None]
    >>> numeric_times(pl.Series(["197002", "197013"]), "YYYYMM").to_list()
    [2678400000000, None]
    """
    if time_format in EPOCH_UNITS:
        times = _from_epoch(pl.first(), EPOCH_UNITS[time_format])
    else:
        times = _from_digits(pl.first(), time_format)
    return text.to_frame("value").select(times).to_series().alias(text.name)
