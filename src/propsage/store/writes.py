"""The one rule of what a write does to a row, and when writes arrived."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import polars as pl

from propsage import values
from propsage.errors import DataError, StoreError
from propsage.graph import ALWAYS
from propsage.schema import STEPS, TableSchema
from propsage.store.columns import Row
from propsage.store.log import Write


def next_values(before: Write | None, given: Row, kept_if_empty: Collection[str]) -> Row:
    """A row's values after a write, which sets the columns that it names and leaves the others.

    A whole row names every column but an empty label, so its `kept_if_empty` are the label's columns. A patch has none.
    Nothing comes before the first write after a deletion.
    """
    named = {column: value for column, value in given.items() if value is not None or column not in kept_if_empty}
    return named if before is None else before.values | named


def arrival_times(writes: Sequence[Write], tables: Iterable[TableSchema]) -> np.ndarray:
    """int64 [writes]: their arrivals, on the clock of these tables.

    An earlier model may have counted in steps what these read as times, such as seconds since 1970.
    """
    received = np.array([write.received for write in writes], np.int64)
    formats = [table.formats.get(table.time) for table in tables if table.time]
    counted = np.array([write.steps for write in writes], bool) & (received != ALWAYS)
    if formats and STEPS not in formats and counted.any():
        try:
            received[counted] = values.as_times(pl.Series(received[counted]), "", formats[0], []).to_numpy()
        except DataError:
            raise StoreError("The store's times are steps, and this model's are dates. Choose another store.") from None
    return received
