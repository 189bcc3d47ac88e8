"""Columns that a question reads itself, kept beside each row. They are no features, and go when the row does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays.digests import digest_keys
from propsage.arrays.ragged import Ragged
from propsage.errors import Note
from propsage.ingest.columns import read_times
from propsage.schema import TableSchema

RecordedType = Literal["number", "boolean", "time", "text", "key"]


@dataclass(frozen=True, kw_only=True)
class RecordedColumn:
    table: str
    column: str
    type: RecordedType


def read_recorded(series: pl.Series, type_: str, place: str, spelling: str | None, notes: list[Note]) -> pl.Series:
    """Float64, null where empty. Text and keys become digests of 53 bits, so that they can be compared but not read.

    >>> read_recorded(pl.Series(["Paid", " paid", "due", ""]), "text", "orders.status", None, []).n_unique()
    3
    """
    if type_ == "number":
        return values.as_numbers(series, place, spelling, notes)
    if type_ == "boolean":
        return values.as_booleans(series, place, notes).cast(pl.Float64)
    if type_ == "time":
        return read_times(series, place, spelling, notes).cast(pl.Float64)
    spelt = values.as_keys(series.to_frame(), [series.name]) if type_ == "key" else values.as_categories(series)
    rows, texts = values.present(spelt)
    digests = np.full(len(series), np.nan)
    digests[rows] = digest_keys(texts, 0)[:, 0] >> np.uint64(11)
    return pl.Series(digests, nan_to_null=True)


def record(
    frame: pl.DataFrame, name: str, table: TableSchema, wanted: Sequence[RecordedColumn], notes: list[Note]
) -> dict[int, pl.Series]:
    """Those of the wanted columns that a table's frame has, by their slots."""
    return {
        slot: read_recorded(frame[one.column], one.type, f"{name}.{one.column}", table.formats.get(one.column), notes)
        for slot, one in enumerate(wanted)
        if one.table == name and one.column in frame.columns
    }


def as_entries(columns: Mapping[int, pl.Series], rows: slice) -> Ragged:
    """Some of the rows, as slot -> value."""
    count = rows.stop - rows.start
    if not columns:
        return Ragged.empty(count, np.float64)
    numbers = np.column_stack([series[rows].to_numpy() for series in columns.values()])
    owners, places = np.nonzero(~np.isnan(numbers))
    return Ragged.from_entries(count, owners, np.array(list(columns))[places], numbers[owners, places])
