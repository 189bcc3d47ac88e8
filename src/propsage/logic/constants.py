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
    """Constants as floats. A name, or a number that is not finite, gives null.

    >>> as_numbers(pl.Series(["-0.5", "1r4", "inf", "1.0Inf", "'7'"])).to_list()
    [-0.5, 0.25, None, None, None]
    """
    fraction = pl.first().str.split_exact("r", 1)  # Prolog writes a quarter as 1r4
    numerator = fraction.struct[0].cast(pl.Float64, strict=False)
    denominator = fraction.struct[1].cast(pl.Float64, strict=False).fill_null(1)
    number = numerator / denominator
    is_finite = pl.first().str.contains(_NUMBER) & number.is_finite()
    return constants.to_frame().select(pl.when(is_finite).then(number)).to_series()


def quote(text: pl.Expr) -> pl.Expr:
    """Text as an atom, or as an integer if it is spelt like one."""
    escaped = text.str.replace_many(["\\", "'", "\n", "\r", "\0"], ["\\\\", "\\'", "\\n", "\\r", "\\0\\"])
    return pl.when(text.str.contains(INTEGER)).then(text).otherwise(pl.lit("'") + escaped + pl.lit("'"))


def unquote(constants: pl.Series) -> pl.Series:
    r"""The text of each atom or string, without its quotes and escapes.

    >>> unquote(pl.Series(["u1", "'007'", r"'O\'Neil\n'"])).to_list()
    ['u1', '007', "O'Neil\n"]
    """
    inner = constants.str.replace(r"""^'(.*)'$|^"(.*)"$""", "${1}${2}")
    escaped = inner.filter(constants.str.contains(r"""^['"].*\\""")).unique()
    if escaped.is_empty():
        return inner
    return inner.replace(escaped, [_ESCAPE.sub(_character, text) for text in escaped])


def _character(escape: re.Match[str]) -> str:
    *hexadecimal, octal, letter = escape.groups()
    if digits := "".join(filter(None, hexadecimal)):
        return chr(int(digits, 16))
    if octal:
        return chr(int(octal, 8))
    return _LETTERS.get(letter, letter)
