"""Sorts rows by several columns."""

import numpy as np
import polars as pl

_WORTH_POLARS = 20_000  # rows; it sorts faster than NumPy, but takes longer to start


def order_by(*columns: np.ndarray) -> np.ndarray:
    """The places of some rows, rising by the first column and then by the next. Rows that tie stay in order.

    >>> order_by(np.array([2, 1, 2]), np.array([9, 9, 3]))
    array([1, 2, 0])
    """
    if len(columns[0]) < _WORTH_POLARS:
        return np.lexsort(columns[::-1])
    varied = [column for column in columns[:-1] if column.min() < column.max()]
    frame = pl.DataFrame({str(place): column for place, column in enumerate([*varied, columns[-1]])})
    order = frame.select(pl.arg_sort_by(frame.columns, maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)
