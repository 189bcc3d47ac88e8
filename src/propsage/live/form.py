"""What a request's rows must look like, from the model's schema; and those rows as plain values and as frames.

Each value is checked and spelt on its own, so it reads the same whichever rows it is stored or replayed with.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import polars as pl

from propsage import ingest, values
from propsage.bundle import Description
from propsage.errors import DataError, Note, RequestError, nearest
from propsage.schema import STEPS, TableSchema
from propsage.sources.frames import from_frame
from propsage.sources.store import DTYPES, Row, as_frame, column_types
from propsage.tables import match_name

MOST_ROWS = 10_000

Purpose = Literal["add", "change", "remove"]
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?(?=Z?$)", re.ASCII)
_WANTED = {
    "key": "text or a whole number",
    "text": "text",
    "boolean": "true or false",
    "number": "a finite number",
    "time": "a date or time, such as 2024-01-31T10:15:00Z",
    "steps": "a whole number, as this column's times are",
    "list": "a list of texts",
    "vector": "a list of finite numbers",
}


class _Ambiguous(ValueError):
    """A date such as 01/02/2024, in a column whose order the schema does not give."""


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | Decimal | date) or (isinstance(value, float) and math.isinf(value)):
        raise ValueError
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
    text.encode()  # half a surrogate pair is no text
    return text


def _number(value: object) -> float:
    if not isinstance(value, int | float | Decimal) or not math.isfinite(value):
        raise ValueError
    return float(value)


@dataclass(frozen=True)
class Field:
    type: str  # one of `_WANTED`
    spelling: str | None  # the column's format
    size: int | None = None  # of a vector

    def read(self, value: object) -> Any:
        """The value as it is stored. Raises ValueError or OverflowError if it is not of this type."""
        if value is None or value != value:
            return None
        match self.type:
            case "key":
                if isinstance(value, bool):
                    raise ValueError
                return _text(value) if _text(value).strip() else None
            case "boolean":
                return _yes_or_no(_text(value))
            case "number":
                return (
                    _parse(values.as_numbers, _text(value), self.spelling) if isinstance(value, str) else _number(value)
                )
            case "time":
                return self._time(value)
            case "steps":
                return _parse(ingest.read_times, _text(value), STEPS)
            case "list":
                items = values.as_lists(pl.Series([_text(value)])).to_list()[0] if isinstance(value, str) else value
                if not isinstance(items, list | None):
                    raise ValueError
                return items and [_text(item) for item in items if item is not None]
            case "vector":
                numbers = _parse(values.as_vectors, _text(value)) if isinstance(value, str) else value
                if not isinstance(numbers, list | None) or (numbers and len(numbers) != (self.size or len(numbers))):
                    raise ValueError
                return [_number(number) for number in numbers] if numbers else None
        return _text(value)

    def _time(self, value: object) -> str | None:
        if isinstance(value, bool):
            raise ValueError
        text = value.isoformat() if isinstance(value, date) else _text(value)
        if (plain := _ISO.match(text)) and "%" not in (self.spelling or ""):
            return datetime.fromisoformat(plain[0]).isoformat()
        instant = _parse(ingest.read_times, text, self.spelling)
        return None if instant is None else str(np.datetime64(instant, "us"))


def _parse(read: Callable[..., pl.Series], text: str, *spelling: str | None) -> Any:
    """As a file's cell is read, except that one which cannot be is refused, and not left empty."""
    notes: list[Note] = []
    try:
        (value,) = read(pl.Series([text], dtype=pl.String), "", *spelling, notes).to_list()
    except DataError as error:
        raise _Ambiguous if "the day or the month" in str(error) else ValueError from None
    if notes and value is None:
        raise ValueError
    return value


@lru_cache(maxsize=64)
def _yes_or_no(text: str) -> str | None:
    """It is stored as it was spelt, so that a refit gives predictions in the user's words."""
    return None if _parse(values.as_booleans, text) is None else text


@dataclass(frozen=True, eq=False)
class Form:
    description: Description

    @cached_property
    def fields(self) -> dict[str, dict[str, Field]]:
        """Per table, the columns that the model reads."""
        return {name: self._fields(name, table) for name, table in self.description.schema.tables.items()}

    @cached_property
    def asked(self) -> TableSchema:
        """The columns that name something to score: the key, and any time."""
        schema, target = self.description.schema, self.description.question
        table = target.examples or schema.tables[target.table]
        key = tuple(column for link in table.links for column in link.columns) if target.examples else table.key
        timed = schema.tables.get(target.table, table)
        return TableSchema(key=key, time=timed.time, formats=timed.formats)

    @cached_property
    def asked_fields(self) -> dict[str, Field]:
        return self._fields("", self.asked)

    def required(self, name: str, purpose: Purpose) -> list[str]:
        """The label may be left out. A row with no key is named by all of its values."""
        table, optional = self.description.schema.tables[name], self.description.question.hidden(name)
        if purpose == "add" or not table.key:
            return [column for column in table.used if column not in optional]
        return list(table.key)

    def check(self, tables: object, purpose: Purpose, notes: list[Note]) -> dict[str, list[Row]]:
        """A request's rows under the schema's names, with plain values. Tables with no rows are left out."""
        if not isinstance(tables, Mapping):
            raise RequestError('rows should map names of tables to lists of rows: {"rows": {"TABLE": [{...}]}}.')
        listed = {str(name): as_list(rows, str(name)) for name, rows in tables.items()}
        if (count := sum(map(len, listed.values()))) > MOST_ROWS:
            raise RequestError(f"The request has {count:,} rows, and the limit is {MOST_ROWS:,}. Split it.", 413)
        checked: dict[str, list[Row]] = {}
        for given, rows in listed.items():
            if (name := match_name(given, self.fields)) is None or name in checked:
                problem = f"There is no table {given[:80]!r}. {nearest(given[:80], self.fields)}"
                raise RequestError(f"The table {name} is given twice." if name else problem, table=given[:80])
            table = self.description.schema.tables[name]
            if purpose == "change" and rows and not table.key:
                raise RequestError(f"{name} has no key, so its rows can only be added and deleted.", table=name)
            reader = _Reader(name, table, self.fields[name], self.required(name, purpose), purpose, notes)
            checked[name] = [reader.read(row, number) for number, row in enumerate(rows)]
        return {name: rows for name, rows in checked.items() if rows}

    def check_asked(self, rows: object, notes: list[Note]) -> pl.DataFrame:
        if len(listed := as_list(rows, "at")) > MOST_ROWS:
            raise RequestError(f"at has {len(listed):,} rows, and the limit is {MOST_ROWS:,}. Split it.", 413)
        reader = _Reader("at", self.asked, self.asked_fields, list(self.asked.key), "add", notes)
        checked = [reader.read(row, number) for number, row in enumerate(listed)]
        columns = [name for name in self.asked_fields if name in self.asked.key or any(name in row for row in checked)]
        return as_frame(checked, {name: self.asked_fields[name].type for name in columns})

    def checked_frame(self, name: str, rows: Sequence[Row]) -> pl.DataFrame:
        """`frame` in a single call, which checks no types, for rows that `check` has just given."""
        schema, times = self._schemas[name]
        typed = [
            row | {column: int(np.datetime64(row[column], "us").view(np.int64)) for column in times if row.get(column)}
            for row in rows
        ]
        return pl.DataFrame(typed, schema)

    @cached_property
    def _schemas(self) -> dict[str, tuple[pl.Schema, list[str]]]:
        return {
            name: (
                pl.Schema({column: DTYPES[field.type] for column, field in fields.items()}),
                [column for column, field in fields.items() if field.type == "time"],
            )
            for name, fields in self.fields.items()
        }

    def frame(self, name: str, rows: Sequence[Row], columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Rows that were checked, perhaps for an earlier model whose columns were of other kinds."""
        fields = self.fields[name]
        types = {column: fields[column].type for column in fields if columns is None or column in columns}
        try:
            return as_frame(rows, types)
        except (TypeError, ValueError):
            reader = _Reader(f"The stored {name}", self.description.schema.tables[name], fields, [], "add", [])
            return as_frame([reader.read(row, number) for number, row in enumerate(rows)], types)

    def _fields(self, name: str, table: TableSchema) -> dict[str, Field]:
        number = self.description.layout.numbers.get(name)
        encoders = (encoder for encoder in self.description.encoding.encoders if encoder.table == number)
        sizes = {encoder.column: encoder.size - 1 for encoder in encoders if encoder.kind == "vector"}
        types = column_types(table)
        return {column: Field(kind, table.formats.get(column), sizes.get(column)) for column, kind in types.items()}


def as_list(rows: object, name: str) -> list[Any]:
    if isinstance(rows, list):
        return rows
    if not hasattr(rows, "__arrow_c_stream__"):
        raise RequestError(f"{name[:80]} should be a list of rows.", table=name[:80])
    return from_frame(rows, name).to_dicts()


@dataclass(frozen=True)
class _Reader:
    name: str
    table: TableSchema
    fields: dict[str, Field]
    required: list[str]
    purpose: Purpose
    notes: list[Note]

    def read(self, given: object, number: int) -> Row:
        def refuse(column: str, problem: str) -> RequestError:
            text = f"{self.name}[{number}].{column[:80]} {problem}"
            return RequestError(text.strip(), table=self.name, row=number, field=column[:80])

        if not isinstance(given, dict):
            raise RequestError(f"{self.name}[{number}] should be an object.", table=self.name, row=number)
        row: Row = {}
        for name, value in given.items():
            column = name if name in self.fields else match_name(str(name), {*self.fields, *self.table.columns})
            if column is None and self.purpose == "change":
                raise refuse(name, f"is not a column. {nearest(name[:80], self.fields)}")
            if column is None:
                self.notes.append(Note("dropped", self.name, f"the model does not know the column {name!s:.80}"))
            elif column in row:
                raise refuse(column, "is given twice.")
            elif field := self.fields.get(column):
                try:
                    row[column] = field.read(value)
                except _Ambiguous:
                    raise refuse(column, "could have the day or the month first. Write it as YYYY-MM-DD.") from None
                except (ValueError, OverflowError):
                    size = f", {field.size} long" if field.size else ""
                    raise refuse(column, f"should be {_WANTED[field.type]}{size}, or null.") from None
        for column in self.required:
            if column not in row:
                raise refuse(column, f"is missing.{'' if column in self.table.key else ' It may be null.'}")
            if row[column] is None and column in self.table.key:
                raise refuse(column, "is the key, so it cannot be empty.")
        for link in self.table.links if self.purpose == "change" else ():
            if 0 < len(absent := [column for column in link.columns if column not in row]) < len(link.columns):
                raise refuse(absent[0], f"is missing, and is needed with the rest of the link {link.name}.")
        return row
