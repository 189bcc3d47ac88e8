"""The types in which values are stored: reading one value into its type, and stored rows into a frame.

Each value is read on its own, so it means the same whichever rows it is sent or replayed with.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import polars as pl

from propsage import ingest, values
from propsage.errors import DataError, Note, StoreError, plural
from propsage.schema import DAY_FIRST, STEPS, TableSchema

Row = dict[str, Any]
ColumnType = Literal["key", "keys", "text", "boolean", "number", "time", "steps", "list", "vector"]

_DTYPES: dict[ColumnType, pl.DataType] = {
    "key": pl.String(),
    "keys": pl.List(pl.String),
    "text": pl.String(),
    "boolean": pl.String(),  # as it was spelt, so that a refit gives predictions in the user's words
    "number": pl.Float64(),
    "time": pl.Datetime("us"),  # ISO text in a row
    "steps": pl.Int64(),
    "list": pl.List(pl.String),
    "vector": pl.List(pl.Float64),
}
_TYPE_OF_KIND: dict[str, ColumnType] = {
    "category": "text",
    "text": "text",
    "boolean": "boolean",
    "number": "number",
    "date": "time",
    "list": "list",
    "vector": "vector",
}
# The usual spelling of a live time, which Python reads a hundred times sooner than a query over a column of one.
_ISO_IN_UTC = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?(?=Z?$)", re.ASCII)
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class AmbiguousDate(ValueError):
    """A date such as 01/02/2024, in a column whose order the schema does not give."""


class RoundedId(ValueError):
    """An id in a float that is too narrow for it."""


class Unreadable(Note):
    """A note on stored values that a model cannot read. Unlike other notes, it quotes none, so it may be logged."""


@dataclass(frozen=True)
class Column:
    """How one column's values are read and stored."""

    type: ColumnType
    format: str | None = None  # as in the schema
    size: int | None = None  # of a vector, if it is known

    def read(self, value: object) -> Any:
        """The value as it is stored. Raises ValueError or OverflowError if it is not of the column's type."""
        if type(value) is str and self.type in ("key", "text") and value.isascii() and value.isalnum():
            return values.plain_value(value, self.format)  # the usual value, which the rest would leave as it is
        if self.type in ("key", "keys"):
            _check_digits(value)
        value = values.plain_value(value, self.format)
        if value is None:
            return None
        if isinstance(value, bool) and self.type in ("key", "time"):
            raise ValueError
        match self.type:
            case "key":
                return _key(value)
            case "keys":
                return self._keys(value)
            case "boolean":
                return _yes_or_no(_text(value))
            case "number" if isinstance(value, str):
                return _read_cell(values.as_numbers, _text(value), self.format)
            case "number":
                return _number(value)
            case "time":
                return self._time(value)
            case "steps":
                return _read_cell(ingest.read_times, _text(value), STEPS)
            case "list":
                return _list(value)
            case "vector":
                return self._vector(value)
        return _text(value)

    def _keys(self, value: object) -> list[str]:
        items = value if isinstance(value, list) else values.listed_values(pl.Series([_text(value)]), self.format)[1]
        keys = map(Column("key", self.format).read, items)
        return [key for key in keys if key is not None]

    def _time(self, value: object) -> str | None:
        text = _text(value)
        has_pattern = "%" in (self.format or "") and not isinstance(value, date)
        if not has_pattern and (usual := _ISO_IN_UTC.match(text)):
            return datetime.fromisoformat(usual[0]).isoformat()
        try:
            instant = _read_cell(ingest.read_times, text, self.format)
        except ValueError:
            _read_cell(ingest.read_times, text, DAY_FIRST)  # raises again, unless only the order was lacking
            raise AmbiguousDate from None
        return None if instant is None else str(np.datetime64(instant, "us"))

    def _vector(self, value: object) -> list[float] | None:
        numbers = _read_cell(values.as_vectors, _text(value)) if isinstance(value, str) else value
        if not isinstance(numbers, list | None):
            raise ValueError
        if not numbers:
            return None
        if self.size is not None and len(numbers) != self.size:
            raise ValueError
        return [_number(number) for number in numbers]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | Decimal | date) or (isinstance(value, float) and math.isinf(value)):
        raise ValueError
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
    text.encode()  # half a surrogate pair is no text
    return text


def _key(value: object) -> str | None:
    key = _text(value)
    return key if key.strip() else None


def _check_digits(value: object) -> None:
    """Raises ValueError for an id that has lost digits, which would name the wrong row."""
    if isinstance(value, float | np.floating | np.ndarray) or (isinstance(value, str) and "+" in value):
        try:
            values.check_digits(pl.Series(np.atleast_1d(value)), "")
        except DataError:
            raise RoundedId from None


def _number(value: object) -> float:
    if not isinstance(value, int | float | Decimal) or not math.isfinite(value):
        raise ValueError
    return float(value)


def _list(value: object) -> list[str] | None:
    items = values.as_lists(pl.Series([_text(value)])).to_list()[0] if isinstance(value, str) else value
    if not isinstance(items, list | None):
        raise ValueError
    return items and [_text(item) for item in items if item is not None]


@lru_cache(maxsize=64)
def _yes_or_no(text: str) -> str | None:
    return None if _read_cell(values.as_booleans, text) is None else text


def _read_cell(read: Callable[..., pl.Series], text: str, *formats: str | None) -> Any:
    """Read text as a file's cell is read, but raise ValueError where a file's cell would be left empty."""
    notes: list[Note] = []
    try:
        (value,) = read(pl.Series([text], dtype=pl.String), "", *formats, notes).to_list()
    except DataError:
        raise ValueError from None
    if notes and value is None:
        raise ValueError
    return value


def microseconds(stored: str) -> int:
    """A stored time on the graph's clock. Raises ValueError if it is not spelt as times are stored.

    >>> microseconds("1970-01-01T00:00:01")
    1000000
    """
    if not _ISO_IN_UTC.fullmatch(stored):
        raise ValueError
    return (datetime.fromisoformat(stored) - _EPOCH) // _MICROSECOND


def columns_of(table: TableSchema) -> dict[str, Column]:
    """The table's columns that are in use, which are those that are stored."""
    columns = {}
    lists = {link.column_name for link in table.links if link.many}
    for name in table.used:
        kind = "date" if name in (table.time, table.arrival) else table.columns.get(name, "")
        stored_as = "keys" if name in lists else _TYPE_OF_KIND.get(kind, "key")
        if stored_as == "time" and table.formats.get(name) == STEPS:
            stored_as = "steps"
        columns[name] = Column(stored_as, table.formats.get(name))
    return columns


def as_frame(
    rows: Sequence[Row], columns: Mapping[str, Column], table: str, notes: list[Note] | None = None
) -> pl.DataFrame:
    """Stored rows as a frame. Values that were stored for a model with other kinds of column are read again.

    One that cannot be is a StoreError; or with `notes`, it is counted there and left empty.
    """
    return pl.DataFrame([_as_series(rows, name, column, table, notes) for name, column in columns.items()])


def _as_series(rows: Sequence[Row], name: str, column: Column, table: str, notes: list[Note] | None) -> pl.Series:
    def typed(cells: list[Any]) -> pl.Series:
        if column.type != "time":
            return pl.Series(name, cells, _DTYPES[column.type])
        if any(not _ISO_IN_UTC.match(cell) for cell in cells if cell is not None):
            raise ValueError
        return pl.Series(name, np.array(cells, "datetime64[us]"))

    cells = [row.get(name) for row in rows]
    with suppress(TypeError, ValueError):
        return typed(cells)
    unread = 0
    for place, cell in enumerate(cells):
        try:
            cells[place] = column.read(cell)
        except (TypeError, ValueError, OverflowError):
            cells[place] = None
            unread += 1
    if not unread:
        with suppress(TypeError, ValueError):
            return typed(cells)
    elif notes is not None:
        text = f"{plural(unread, 'value')} that another model stored cannot be read as {column.type}, and will be empty"
        notes.append(Unreadable("coerced", f"{table}.{name}", text, unread))
        return typed(cells)
    raise StoreError(
        f"The store holds values of {table}.{name} that cannot be read as {column.type}. "
        "Give the column its former kind in the schema, or ignore it."
    )


def checked_frame(rows: Sequence[Row], columns: Mapping[str, Column]) -> pl.DataFrame:
    """`as_frame` in a single call that checks no types, for rows that these same columns have just read."""
    times = [name for name, column in columns.items() if column.type == "time"]
    counted = [
        row | {name: int(np.datetime64(row[name], "us").view(np.int64)) for name in times if row.get(name)}
        for row in rows
    ]
    return pl.DataFrame(counted, _polars_schema(tuple((name, column.type) for name, column in columns.items())))


@lru_cache(maxsize=256)
def _polars_schema(types: tuple[tuple[str, ColumnType], ...]) -> pl.Schema:
    return pl.Schema({name: _DTYPES[stored_as] for name, stored_as in types})
