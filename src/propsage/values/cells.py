"""Which values stand for "empty", and how bytes are spelt: for a whole column, and for one live value."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from propsage.schema import HEX, KEEP_NA, KEEP_NULL
from propsage.values.text import MISSING, spell_bytes

_EMPTY_WORDS = {KEEP_NULL: ("",), KEEP_NA: MISSING}


def empty_words(fmt: str | None) -> tuple[str, ...]:
    """The texts that stand for no value in a column of this format."""
    return _EMPTY_WORDS.get(fmt or "", (*MISSING, "NA"))


def plain_column(column: pl.Series, fmt: str | None, *, keep_na: bool = False) -> pl.Series:
    """The column with null for each word that means "empty", and with its bytes as text if the format is HEX.

    `keep_na` leaves NA alone whatever the format, for data of which that is still to be decided.
    """
    if column.dtype == pl.Binary and fmt == HEX:
        return column.bin.encode("hex")
    if column.dtype != pl.String:
        return column
    empty = column.is_in([word for word in empty_words(fmt) if not (keep_na and word == "NA")])
    return column.set(empty, None) if empty.any() else column


def plain_value(value: Any, fmt: str | None) -> Any:
    """One Python value by the same rules as a column: None if empty, bytes and UUIDs as text, and a time in UTC.

    >>> plain_value("N/A", None), plain_value("N/A", KEEP_NULL), plain_value(b"ab", None)
    (None, 'N/A', '6162')
    """
    if isinstance(value, str):
        return None if value in empty_words(fmt) else value
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.float32):
        value = float(str(value))  # through its digits, as a column of them is
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, UUID):
        value = value.bytes
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex() if fmt == HEX else spell_bytes(bytes(value))
    # pandas' NA is not equal to itself, like NaN and NaT, but its comparisons are neither true nor false.
    if (value == value) is not True:
        return None
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value
