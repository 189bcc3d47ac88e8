"""Looks up a query's tables and columns, and says what type each column's values have."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

import polars as pl

from propsage import values
from propsage.errors import DataError, nearest
from propsage.ingest import RecordedColumn
from propsage.ingest.recording import RecordedType
from propsage.query.syntax import Name, Span, Word, Written
from propsage.schema import Schema
from propsage.tables import match_name, squash

_TYPES: dict[str, RecordedType] = {"number": "number", "boolean": "boolean", "date": "time"}
_SAMPLE = 10_000


@dataclass(frozen=True, eq=False)
class Catalog:
    """The tables that one query may name."""

    written: Written
    schema: Schema
    frames: Mapping[str, pl.DataFrame]

    @property
    def tables(self) -> dict[str, list[str]]:
        """Each table's columns. One that is made from an id column's values has only the names of its links."""
        tables = {name: self.frames[name].columns for name in self.schema.tables}
        for link in (link for table in self.schema.tables.values() for link in table.links):
            if link.table not in self.schema.tables:
                tables.setdefault(link.table, []).extend(link.columns)
        return tables

    def find_table(self, words: tuple[Word, ...]) -> str:
        given = _joined(words)
        if (table := match_name(given.text, self.tables)) is not None:
            return table
        problem = f"There is no table {given.text!r}. {nearest(given.text, self.tables)}"
        if match_name(given.text, self.frames):
            problem = f"The table {given.text} is left out of the schema, so a query cannot read it."
        raise self.written.error(problem, given.span)

    def find_column(self, name: Name) -> tuple[str, str]:
        tables = self.tables
        if name.is_star:
            raise self.written.error("Name a column here. TABLE.* is only for COUNT.", name.span)
        if len(name.parts) == 1:
            given = name.parts[0].text
            places = {squash(column): f"{table}.{column}" for table in reversed(tables) for column in tables[table]}
            close = get_close_matches(squash(given), places, n=1)
            advice = f"Did you mean {places[close[0]]!r}?" if close else f"If it is text, put it in quotes: '{given}'."
            raise self.written.error(f"A column is named as TABLE.COLUMN. {advice}", name.span)
        cuts = range(len(name.parts) - 1, 0, -1)
        cut = next((cut for cut in cuts if match_name(_joined(name.parts[:cut]).text, tables)), cuts[0])
        table = self.find_table(name.parts[:cut])
        word = _joined(name.parts[cut:])
        if (found := match_name(word.text, tables[table])) is None:
            problem = f"{table} has no column {word.text!r}. {nearest(word.text, tables[table])}"
            raise self.written.error(problem, word.span)
        return table, found

    def read_as(self, table: str, column: str, span: Span, *, ordered: bool) -> RecordedColumn:
        """How a column is read. Codes and ids are text, unless the query needs them `ordered` and they are numbers."""
        schema = self.schema.tables[table]
        kind = schema.never.get(column) or schema.columns.get(column)
        if kind in ("list", "vector") or self.frames[table][column].dtype.is_nested():
            raise self.written.error(f"{table}.{column} holds lists, which a query cannot read.", span)
        type_: RecordedType = "key" if kind is None else _TYPES.get(kind, "text")
        if column == schema.time and schema.time_parts:
            type_ = "number"
        elif column in (schema.time, schema.arrival):
            type_ = "time"
        elif kind == "ignore" or (ordered and type_ in ("key", "text")):
            type_ = self._type_of_values(table, column) or type_
        return RecordedColumn(table=table, column=column, type=type_)

    def _type_of_values(self, table: str, column: str) -> RecordedType | None:
        series = self.frames[table][column].drop_nulls()
        series = series.gather_every(len(series) // _SAMPLE + 1)
        spelling = self.schema.tables[table].formats.get(column)
        if series.dtype in (pl.Date, pl.Datetime):
            return "time"
        if not values.as_numbers(series, column, spelling, []).has_nulls():
            return "number"
        if values.is_boolean(series):
            return "boolean"
        try:
            return None if values.as_times(series, column, spelling, []).has_nulls() else "time"
        except DataError:
            return None


def _joined(words: tuple[Word, ...]) -> Word:
    return Word(Span(words[0].span.start, words[-1].span.end), ".".join(word.text for word in words))
