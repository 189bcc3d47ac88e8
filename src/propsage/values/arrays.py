"""Columns as arrays. Most Polars methods run a query, which takes longer than all the arithmetic on a live row."""

import numpy as np
import polars as pl

FEW = 64  # up to this many values, a Python loop is quicker than one query


def present(series: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """The rows that have a value, and those values."""
    if not series.has_nulls():
        return np.arange(len(series)), series
    if series.null_count() == len(series):
        return np.arange(0), series.clear()
    return np.flatnonzero(series.is_not_null().to_numpy()), series.drop_nulls()


def filled(series: pl.Series, otherwise: int) -> np.ndarray:
    """A column of whole numbers as an int64 array, with `otherwise` in place of each null."""
    rows, values = present(series)
    numbers = np.full(len(series), otherwise, np.int64)
    numbers[rows] = values.to_numpy()
    return numbers
