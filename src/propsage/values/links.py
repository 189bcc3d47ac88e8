"""The keys that a link holds: one in each row, a list of them, or one whose table another column names."""

import re

import numpy as np
import polars as pl

from propsage.errors import DataError
from propsage.schema import SPACED, Link, RowType
from propsage.values.arrays import FEW
from propsage.values.cells import plain_column
from propsage.values.text import as_categories, as_keys, is_list, list_items

# Below these, a float has room for every whole number.
EXACT_BELOW = {16: 2**11, 32: 2**24, 64: 2**53}

# As a spreadsheet writes a long number, and NumPy a large float32.
_WITH_EXPONENT = r"^\d[.,]\d+[eE]\+(?:0?[7-9]|[1-9]\d)$"


def has_type(frame: pl.DataFrame, when: RowType) -> pl.Series:
    """Whether each row is of a type. Types are compared as categories are, in any letter case."""
    wanted = as_categories(pl.Series([when.value]))[0]
    return (as_categories(frame[when.column]) == wanted).fill_null(False)


def listed_values(series: pl.Series, fmt: str | None) -> tuple[np.ndarray, pl.Series]:
    """The items of a column of lists, typed or in text, each with its row. Empty items are left out.

    >>> rows, items = listed_values(pl.Series(["[7, 8]", None, "9"]), None)
    >>> rows.tolist(), items.to_list()
    ([0, 0, 2], ['7', '8', '9'])
    """
    lists = series if is_list(series) else list_items(series)
    items = lists.to_frame("item").with_row_index("row").explode("item", empty_as_null=False)
    if fmt == SPACED and items["item"].dtype == pl.String:
        items = items.with_columns(pl.col("item").str.extract_all(r"\S+")).explode("item", empty_as_null=False)
    items = items.with_columns(plain_column(items["item"], fmt)).drop_nulls()
    return items["row"].to_numpy().astype(np.int64), items["item"].alias(series.name)


def link_values(frame: pl.DataFrame, link: Link, fmt: str | None) -> tuple[np.ndarray, pl.DataFrame]:
    """The values of a link's columns as they were given, each with its row. `fmt` is its first column's format."""
    if link.many:
        rows, items = listed_values(frame[link.columns[0]], fmt)
        return rows, items.to_frame()
    if link.when:
        is_of_type = has_type(frame, link.when)
        return np.flatnonzero(is_of_type.to_numpy()), pl.DataFrame([frame[link.columns[0]].filter(is_of_type)])
    return np.arange(frame.height), frame


def link_keys(frame: pl.DataFrame, link: Link, fmt: str | None) -> pl.Series:
    """For each row, a link's key or null; or for a list, its distinct keys in order of their spelling."""
    if not link.many:
        keys = as_keys(frame, link.columns)
        return keys.set(~has_type(frame, link.when), None) if link.when else keys
    rows, items = link_values(frame, link, fmt)
    pairs = pl.DataFrame({"row": rows, "key": as_keys(items, link.columns)})
    lists = pairs.drop_nulls().group_by("row").agg(pl.col("key").unique().sort())
    every_row = pl.DataFrame({"row": np.arange(frame.height)})
    return every_row.join(lists, "row", how="left", maintain_order="left")["key"]


def rounded_ids_error(place: str, evidence: str) -> DataError:
    return DataError(
        f"{place} holds ids that have been through floating point and lost their last digits: {evidence}. "
        "They would name the wrong rows. Export them again as integers or text, or ignore the column."
    )


def check_digits(series: pl.Series, place: str) -> None:
    """Refuse ids in a float that is too narrow for them, or written with an exponent in place of their last digits."""
    if series.dtype.is_float():
        bits = 32 if series.dtype == pl.Float32 else 64
        too_large = series.filter(series.is_finite() & (series.abs() >= EXACT_BELOW[bits]))
        if len(too_large):
            raise rounded_ids_error(place, f"{too_large[0]:.0f} is too large for a float of {bits} bits")
    elif series.dtype == pl.String and (written := _with_exponents(series)):
        raise rounded_ids_error(place, f"one is written {written[0]}")


def _with_exponents(texts: pl.Series) -> list[str]:
    if len(texts) <= FEW:
        return [text for text in texts.to_list() if text and re.match(_WITH_EXPONENT, text)]
    return texts.filter(texts.str.contains(_WITH_EXPONENT)).to_list()
