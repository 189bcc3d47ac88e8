"""Lengths of time, such as a label's delay, and the clock that they are counted on."""

import re
from fractions import Fraction

from propsage.errors import DataError, SettingError
from propsage.schema import STEPS, split_format
from propsage.values.numeric_times import DAY, EPOCH_UNITS, HOUR, SECOND

_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), SECOND),
    **dict.fromkeys(("m", "min", "minute"), 60 * SECOND),
    **dict.fromkeys(("h", "hour"), HOUR),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("w", "week"), 7 * DAY),
}
# What a bare number counts, by the format of the examples' times. A month or a year is taken at its longest.
_BARE_UNITS: dict[str | None, Fraction | int] = {
    **{name: Fraction(nanoseconds, 1000) for name, nanoseconds in EPOCH_UNITS.items()},
    "YYYY": 366 * DAY,
    "YYYYMM": 31 * DAY,
    "YYYYWW": 7 * DAY,
    "YYMMDD": DAY,
}


def common_clock(formats: dict[str, str | None], *, dated: bool) -> str | None:
    """From the format of each time column: steps, or else the first one's. Dated examples need all on one scale."""
    scales = {spelling == STEPS: place for place, spelling in formats.items()}
    if dated and len(scales) > 1:
        raise DataError(
            f"{scales[True]} holds whole numbers and {scales[False]} holds dates, so their rows cannot be put in "
            "order. Convert one to match the other."
        )
    return STEPS if True in scales else next(iter(formats.values()), None)


def parse_delay(text: str, time_format: str | None) -> int:
    """Read a length of time onto the scale of `as_times`.

    `time_format` is that of the examples' time column. Where that column holds numbers, a bare number is in its unit.

    >>> parse_delay("90m", None), parse_delay("30", "steps"), parse_delay("60", "epoch seconds")
    (5400000000, 30, 60000000)
    """
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *([a-z]*)", str(text).strip().lower())
    amount, unit = match.groups() if match else ("", "?")
    if time_format == STEPS:
        if unit or not amount.isdigit():
            raise SettingError(f"The times are whole numbers, so a delay is one too, such as 30, and not {text!r}.")
        return int(amount)
    if amount == "0" and not unit:
        return 0
    singular = unit.removesuffix("s") if len(unit) > 2 else unit
    length = _UNITS.get(singular) if unit else _BARE_UNITS.get(split_format(time_format).spelling)
    if length is None:
        raise SettingError(f"{text!r} is not a delay. Give a number and a unit (s, m, h, d or w), such as 30d or 12h.")
    if Fraction(amount) * length > 1000 * 366 * DAY:
        raise SettingError(f"The delay {text!r} is over a thousand years. Check its unit.")
    return round(Fraction(amount) * length)
