"""Constants as Prolog spells them, in columns of text."""

import re

import polars as pl

INTEGER = r"^(0|-?[1-9]\d*)$"
_NUMBER = r"^-?\d+(\.\d+)?(e[-+]?\d+|Inf|NaN|r\d+)?$"
_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]+)\\|u([0-9A-Fa-f]{4})|U([0-9A-Fa-f]{8})|([0-7]+)\\|(.))")
_LETTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def is_number(constants: pl.Series) -> pl.Series:
    return constants.str.contains(_NUMBER)


def as_numbers(constants: pl.Series) -> pl.Series:
    """Null for a name, and for a number that is not finite.

    >>> as_numbers(pl.Series(["-0.5", "1r4", "inf", "1.0Inf", "'7'"])).to_list()
    [-0.5, 0.25, None, None, None]
    """
    parts = pl.first().str.split_exact("r", 1)
    top, bottom = (parts.struct[side].cast(pl.Float64, strict=False) for side in (0, 1))
    number = top / bottom.fill_null(1)
    return constants.to_frame().select(pl.when(pl.first().str.contains(_NUMBER) & number.is_finite()).then(number))[
        :, 0
    ]


def quote(text: pl.Expr) -> pl.Expr:
    """Text as an atom, or as an integer if it is spelt like one."""
    escaped = text.str.replace_many(["\\", "'", "\n", "\r", "\0"], ["\\\\", "\\'", "\\n", "\\r", "\\0\\"])
    return pl.when(text.str.contains(INTEGER)).then(text).otherwise(pl.lit("'") + escaped + pl.lit("'"))


def unquote(constants: pl.Series) -> pl.Series:
    r"""
    >>> unquote(pl.Series(["u1", "'007'", r"'O\'Neil\n'"])).to_list()
    ['u1', '007', "O'Neil\n"]
    """
    inner = constants.str.replace(r"""^'(.*)'$|^"(.*)"$""", "${1}${2}")
    escaped = inner.filter(constants.str.contains(r"""^['"].*\\""")).unique()
    return inner.replace(escaped, [_ESCAPE.sub(_character, text) for text in escaped]) if len(escaped) else inner


def _character(escape: re.Match[str]) -> str:
    if digits := escape[1] or escape[2] or escape[3]:
        return chr(int(digits, 16))
    return chr(int(escape[4], 8)) if escape[4] else _LETTERS.get(escape[5], escape[5])
