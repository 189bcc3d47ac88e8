"""The types of a request's rows, made from the model's schema.

Pydantic checks rows against them, for HTTP and Python alike, and the server's OpenAPI document is made from them too.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal, NotRequired, get_args

import polars as pl
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    with_config,
)
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12

from propsage.bundle import Description
from propsage.errors import Note, RequestError, nearest
from propsage.schema import TableSchema
from propsage.sources.frames import from_frame, is_frame
from propsage.store import AmbiguousDate, Column, ColumnType, RoundedId, Row, as_frame, columns_of
from propsage.tables import match_name

MOST_ROWS = 10_000
_LONGEST_NAME = 80  # of those that a message quotes

Action = Literal["add", "change", "remove"]
RowsByTable = dict[str, list[Row]]

# What each type of column takes: in words, and as JSON types with the usual one first. Text is spelt as in a file.
_ACCEPTED: dict[ColumnType, tuple[str, list[str]]] = {
    "key": ("text or a whole number", ["string", "number"]),
    "keys": ("a list of keys", ["array", "string", "number"]),
    "text": ("text", ["string", "number", "boolean"]),
    "boolean": ("true or false", ["boolean", "number", "string"]),
    "number": ("a finite number", ["number", "string", "boolean"]),
    "time": ("a date or time, such as 2024-01-31T10:15:00Z", ["string", "number"]),
    "steps": ("a whole number, as this column's times are", ["integer", "string"]),
    "list": ("a list of texts", ["array", "string"]),
    "vector": ("a list of finite numbers", ["array", "string"]),
}


@dataclass(frozen=True, eq=False)
class RowValidator:
    """Checks requests' rows for one model, and gives them under the schema's names with their values as stored."""

    description: Description

    @cached_property
    def columns(self) -> dict[str, dict[str, Column]]:
        """Per table, the columns that the model reads."""
        columns = {name: columns_of(table) for name, table in self.description.schema.tables.items()}
        for encoder in self.description.encoding.encoders:
            own = columns.get(self.description.layout.tables[encoder.table].name)
            if encoder.kind == "vector" and own is not None:
                own[encoder.column] = replace(own[encoder.column], size=encoder.size - 1)
        return columns

    @cached_property
    def asked(self) -> TableSchema:
        """The columns that name something to score: the key, and any time."""
        return self.description.question.naming(self.description.ingest_plan.schema)

    @cached_property
    def at_type(self) -> Any:
        """The type of the keys to score."""
        return _rows_type("at", self.asked, columns_of(self.asked), self.asked.key, "add")

    @cached_property
    def rows_types(self) -> dict[Action, Any]:
        """The type of a request's `rows`, for each thing that can be done with them."""
        return {action: self._tables_type(action) for action in get_args(Action)}

    @cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any]]:
        return {name: TypeAdapter(kind) for name, kind in [("at", self.at_type), *self.rows_types.items()]}

    def check(self, tables: object, action: Action, notes: list[Note]) -> RowsByTable:
        """Raises a RequestError that names the first wrong value. Tables with no rows are left out."""
        try:
            return self._adapters[action].validate_python(self._as_lists(tables, action), context=notes)
        except ValidationError as error:
            raise _request_error(error) from None

    def check_at(self, rows: object, notes: list[Note]) -> pl.DataFrame:
        """The keys to score, with their times if any is given."""
        rows = as_list(rows, "at")
        _check_count(len(rows), "at")
        try:
            checked = self._adapters["at"].validate_python(rows, context=notes)
        except ValidationError as error:
            raise _request_error(error, "at") from None
        given = {*self.asked.key, *(column for row in checked for column in row)}
        return as_frame(checked, {name: kind for name, kind in columns_of(self.asked).items() if name in given}, "at")

    def _tables_type(self, action: Action) -> Any:
        tables = {}
        for name, table in self.description.schema.tables.items():
            if table.key or action != "change":
                rows = _rows_type(name, table, self.columns[name], self._required(name, action), action)
                tables[name] = NotRequired[rows]
        return typed_dict(f"Rows to {action}", tables, "forbid")

    def _required(self, name: str, action: Action) -> Sequence[str]:
        """A whole row may lack only its label and its arrival. A row with no key is always named by all of it."""
        table = self.description.schema.tables[name]
        if table.key and action != "add":
            return table.key
        optional = {*self.description.question.optional(name), table.arrival}
        return [column for column in table.used if column not in optional]

    def _as_lists(self, tables: object, action: Action) -> RowsByTable:
        """The request's tables under the schema's names, with frames as lists of rows."""
        if not isinstance(tables, Mapping):
            raise RequestError('rows should map names of tables to lists of rows: {"rows": {"TABLE": [{...}]}}.')
        lists: RowsByTable = {}
        for given, rows in tables.items():
            name = match_name(str(given), self.columns)
            if name is None:
                quoted = str(given)[:_LONGEST_NAME]
                raise RequestError(f"There is no table {quoted!r}. {nearest(quoted, self.columns)}", table=quoted)
            if name in lists:
                raise RequestError(f"The table {name} is given twice.", table=name)
            lists[name] = as_list(rows, name)
            if action == "change" and lists[name] and not self.description.schema.tables[name].key:
                raise RequestError(f"{name} has no key, so its rows can only be added and deleted.", table=name)
        _check_count(sum(map(len, lists.values())), "The request")
        return {name: rows for name, rows in lists.items() if rows}


def as_list(rows: object, name: str) -> list[Any]:
    if isinstance(rows, list):
        return rows
    if not is_frame(rows):
        raise RequestError(f"{name} should be a list of rows.", table=name)
    frame = from_frame(rows, name)
    # As Python's own floats, these would no longer show that they are too narrow for an id.
    narrow = [column for column in frame if column.dtype in (pl.Float32, pl.List(pl.Float32))]
    listed = frame.to_dicts()
    for column in narrow:
        for row, value in zip(listed, column.to_numpy(), strict=True):
            row[column.name] = value
    return listed


def typed_dict(title: str, fields: Mapping[str, Any], extra: Literal["ignore", "forbid"]) -> Any:
    """A type of dictionary. Unlike a Pydantic model's fields, its keys may have any names."""
    return with_config(ConfigDict(extra=extra))(TypedDict(title, dict(fields)))  # type: ignore[operator]


def json_types(column: Column) -> list[str]:
    return _ACCEPTED[column.type][1]


def _check_count(count: int, subject: str) -> None:
    if count > MOST_ROWS:
        raise RequestError(f"{subject} has {count:,} rows, and the limit is {MOST_ROWS:,}. Split it.", 413)


def _rows_type(
    name: str, table: TableSchema, columns: Mapping[str, Column], required: Collection[str], action: Action
) -> Any:
    fields = {}
    for column_name, column in columns.items():
        value = _value_type(column, is_key=column_name in table.key)
        fields[column_name] = value if column_name in required else NotRequired[value]
    row: Any = Annotated[
        typed_dict(f"{name} to {action}", fields, "forbid" if action == "change" else "ignore"),
        BeforeValidator(partial(_match_columns, name, table, columns, action)),
    ]
    if action == "change":
        row = Annotated[row, AfterValidator(partial(_check_together, _changed_together(table)))]
    return Annotated[list[row], Field(description=f"A request has at most {MOST_ROWS:,} rows.", fail_fast=True)]


def _value_type(column: Column, *, is_key: bool) -> Any:
    expected = _ACCEPTED[column.type][0] + (f", {column.size} long" if column.size else "")

    def read(value: object) -> Any:
        try:
            stored = column.read(value)
        except AmbiguousDate:
            raise _problem("could have the day or the month first. Write it as YYYY-MM-DD.") from None
        except RoundedId:
            raise _problem("has lost digits in floating point. Send it as an integer or as text.") from None
        except (ValueError, OverflowError):
            raise _problem(f"should be {expected}{'' if is_key else ', or null'}.") from None
        if is_key and stored is None:
            raise _problem("is the key, so it cannot be empty.")
        return stored

    described: dict[str, Any] = {"type": json_types(column) + ([] if is_key else ["null"])}
    if is_key:
        described["minLength"] = 1
    if column.type == "time":  # the usual spelling comes first, for whatever makes examples from the document
        described = {"anyOf": [{"type": "string", "format": "date-time"}, described]}
    described["description"] = f"Takes {expected}."
    return Annotated[Any, PlainValidator(read), WithJsonSchema(described)]


def _match_columns(
    name: str, table: TableSchema, columns: Mapping[str, Column], action: Action, given: object, info: ValidationInfo
) -> object:
    """The row under the schema's names, without the columns that the model ignores or does not know."""
    if not isinstance(given, dict):
        raise _problem("should be an object.")
    if given.keys() <= columns.keys():
        return given
    row = {}
    for spelt, value in given.items():
        column = spelt if spelt in columns else match_name(str(spelt), {*columns, *table.columns})
        quoted = str(spelt)[:_LONGEST_NAME]
        if column is None and action == "change":
            raise _problem(f"is not a column. {nearest(quoted, columns)}", quoted)
        if column is None and info.context is not None:
            info.context.append(Note("dropped", name, f"the model does not know the column {quoted}"))
        elif column in row:
            raise _problem("is given twice.", column)
        elif column in columns:
            row[column] = value
    return row


def _changed_together(table: TableSchema) -> list[tuple[str, ...]]:
    """Columns of which a patch names all or none: a link's or a time's parts, and a date with what it dates."""
    links = {link.column_name: link.used for link in table.links}
    dated: dict[str, tuple[str, ...]] = {}
    for name, date in table.known.items():
        dated[date] = (*dated.get(date, (date,)), *links.get(name, (name,)))
    together = (*links.values(), *dated.values(), (table.time, *table.time_parts))
    groups = [[column for column in group if column in table.used] for group in together]
    return [tuple(group) for group in groups if len(group) > 1]


def _check_together(groups: Sequence[tuple[str, ...]], row: Row) -> Row:
    for group in groups:
        given = [column for column in group if column in row]
        absent = [column for column in group if column not in row]
        if given and absent:
            raise _problem(f"is missing, and has to be changed together with {given[0]}.", absent[0])
    return row


def _problem(text: str, column: str | None = None) -> PydanticCustomError:
    """The rest of a sentence that starts with a value's place. `column` is for a check of the whole row."""
    return PydanticCustomError("row", "{text}", {"text": text, "column": column})


def _request_error(error: ValidationError, *outer: str) -> RequestError:
    first = error.errors(include_input=False)[0]
    place = [*outer, *first["loc"]]
    table, row, *inner = place
    column = inner[0] if inner else first.get("ctx", {}).get("column")
    text = "is missing. Send it, as null if it has no value." if first["type"] == "missing" else first["msg"]
    if column is None:
        return RequestError(f"{table}[{row}] {text}", table=table, row=row)
    return RequestError(f"{table}[{row}].{column} {text}", table=table, row=row, field=column)
