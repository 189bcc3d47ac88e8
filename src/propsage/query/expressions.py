"""Turns what was written into terms: looks up each name, follows links, and checks that types agree."""

import math
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from propsage import ingest, values
from propsage.errors import DataError, Note, argument, nearest
from propsage.graph import dated_tables
from propsage.ingest import RecordedColumn
from propsage.query import paths
from propsage.query.names import Catalog
from propsage.query.syntax import (
    Call,
    Expression,
    Literal,
    Name,
    Operator,
    QueryError,
    Span,
    Word,
    lists_items,
    names_in,
)
from propsage.query.terms import COMPARISONS, Aggregate, Constant, Field, Function, Operation, Path, Term, fields_of
from propsage.query.times import DAY, LENGTHS, UNITS, rough_length

_WORDS = {
    "number": "a number",
    "boolean": "a yes or no",
    "time": "a time",
    "duration": "a length of time",
    "text": "text",
    "key": "an id",
}
_ARITHMETIC = {
    **{("number", sign, "number"): "number" for sign in "+-*/"},
    **{(kind, sign, "duration"): kind for kind in ("time", "duration") for sign in "+-"},
    **{("duration", sign, "number"): "duration" for sign in "*/"},
    ("time", "-", "time"): "duration",
    ("duration", "+", "time"): "time",
    ("number", "*", "duration"): "duration",
    ("duration", "/", "duration"): "number",
}
_LONGEST_WINDOW = 1000 * 366 * DAY
_MOST_HINTS = 1000  # distinct values, among which the nearest to a misspelt one is looked for


@dataclass(frozen=True)
class Typed:
    term: Term
    type: str  # one of _WORDS

    @property
    def quantity(self) -> str:
        """The type in arithmetic, where yes is 1 and no is 0."""
        return "number" if self.type == "boolean" else self.type


@dataclass(frozen=True, kw_only=True, eq=False)
class Binder:
    """Binds expressions about the rows of one table."""

    catalog: Catalog
    table: str
    steps: bool
    notes: list[Note]
    via: tuple[str, str] | None = None  # the link that FOR EACH named, which settles a choice of paths
    looks_ahead: bool = False  # windows may
    in_window: bool = False

    def bind(self, expression: Expression, *, ordered: bool = False) -> Typed:
        """With `ordered`, a column of codes or ids is read as the numbers that it holds."""
        if isinstance(expression, Name):
            return self._field(expression, ordered=ordered)
        if isinstance(expression, Literal):
            return self._literal(expression)
        if isinstance(expression, Call):
            return self._aggregate(expression, ordered=ordered)
        if expression.name in (*COMPARISONS, "in"):
            return self._comparison(expression)
        if expression.name == "is null":
            return Typed(Operation(operator="is null", operands=(self.bind(expression.operands[0]).term,)), "boolean")
        if expression.name in ("and", "or", "not"):
            operands = tuple(map(self.condition, expression.operands))
            return Typed(Operation(operator=expression.name, operands=operands), "boolean")
        return self._arithmetic(expression)

    def condition(self, expression: Expression) -> Term:
        typed = self.bind(expression)
        if typed.type != "boolean":
            problem = f"This is {_WORDS[typed.type]}, and a yes or no is needed. Compare it with something."
            raise self._error(problem, expression.span)
        return typed.term

    def _error(self, problem: str, span: Span) -> QueryError:
        return self.catalog.written.error(problem, span)

    def _field(self, name: Name, *, ordered: bool) -> Typed:
        table, column = self.catalog.find_column(name)
        schema = self.catalog.schema.tables.get(table)
        if schema is None:
            holders = [step.table for step in paths.steps_from(self.catalog.schema, table)]
            problem = f"{table} is made from an id column, and has no values to read. Use {holders[0]}.{column}."
            raise self._error(problem, name.span)
        routes = paths.paths_up(self.catalog.schema, self.table, table)
        if not routes:
            advice = "" if self.in_window else f" Use an aggregate, such as LAST({table}.{column}, -INF, 0)."
            raise self._error(f"A row of {self.table} does not belong to one row of {table}.{advice}", name.span)
        if column in schema.never and not self.looks_ahead:
            raise self._error(
                f"{table}.{column} holds today's values, which were not known at the dates asked about. Use a window "
                f"that looks back instead, or give {argument('keep', f'{table}.{column}')}.",
                name.span,
            )
        recorded = self.catalog.read_as(table, column, name.span, ordered=ordered)
        date = schema.known.get(column, column if recorded.type == "time" and column != schema.time else None)
        known = None if date is None else RecordedColumn(table=table, column=date, type="time")
        return Typed(Field(column=recorded, path=self.choose(routes, name.span), known=known), recorded.type)

    def choose(self, routes: list[Path], span: Span) -> Path:
        """The only route, or the one that FOR EACH named."""
        named = [path for path in routes if path and (path[0].table, path[0].link) == self.via]
        first, *others = named or routes
        if others:
            advice = f"Leave one link out with {argument('ignore', 'TABLE.COLUMN')}"
            if first[0].down and first[0] != others[0][0] and not self.in_window:
                advice = f"Name the link, as in FOR EACH {first[0].table}.{first[0].link}"
            raise self._error(
                f"{first[-1].destination} can be reached from {self.table} by {paths.spell_path(first)}, or by "
                f"{paths.spell_path(others[0])}. {advice}.",
                span,
            )
        return first

    def _literal(self, literal: Literal) -> Typed:
        if literal.kind == "null":
            raise self._error("Nothing equals NULL. Write IS NULL or IS NOT NULL.", literal.span)
        if literal.kind != "number":
            return self._constant(literal, literal.kind, None)
        number = float(literal.text)
        if abs(number) > 1e290:
            raise self._error("This number is too large.", literal.span)
        if literal.unit is None:
            return Typed(Constant(value=number, words=literal.text), "number")
        unit = self._unit(literal.unit)
        if unit not in LENGTHS:
            raise self._error(f"Outside a window, {unit} have no fixed length. Use days or weeks.", literal.unit.span)
        words = f"{literal.text} {literal.unit.text.lower()}"
        return Typed(Constant(value=number * LENGTHS[unit], words=words), "duration")

    def _constant(self, literal: Literal, type_: str, column: RecordedColumn | None) -> Typed:
        """A literal, read as a value of the column that it is compared with."""
        spelling = None
        if type_ == "time":
            spelling = self.catalog.schema.tables[column.table].formats.get(column.column) if column else None
        try:
            value = ingest.read_recorded(pl.Series([literal.text]), type_, "The query", spelling, [])[0]
        except DataError:
            value = None
        if value is None:
            advice = "Write IS NULL for an empty value." if not literal.text.strip() else ""
            beside = f", as {column.table}.{column.column} is" if column else ""
            raise self._error(f"{literal.text!r} is not {_WORDS[type_]}{beside}. {advice}".strip(), literal.span)
        if column and type_ in ("text", "key"):
            self._note_if_absent(literal.text, column)
        return Typed(Constant(value=value, words=repr(literal.text) if literal.kind == "text" else literal.text), type_)

    def _note_if_absent(self, text: str, column: RecordedColumn) -> None:
        distinct = values.as_text(self.catalog.frames[column.table][column.column].unique()).drop_nulls()
        if values.as_categories(pl.Series([text]))[0] not in values.as_categories(distinct):
            hint = nearest(text, distinct.sort()) if column.type == "text" and len(distinct) <= _MOST_HINTS else ""
            problem = f"no row has the value {text!r} that the query names. {hint}".rstrip(". ")
            self.notes.append(Note("warning", f"{column.table}.{column.column}", problem))

    def _comparison(self, operator: Operator) -> Typed:
        operands = operator.operands
        ordered = operator.name not in ("=", "!=", "in")
        bound = {at: self.bind(one, ordered=ordered) for at, one in enumerate(operands) if not isinstance(one, Literal)}
        if {typed.quantity for typed in bound.values()} > {"number"}:
            bound = {at: self.bind(operands[at], ordered=True) for at in bound}
        leader = next(iter(bound.values()), None) or self.bind(operands[0])
        if ordered and leader.type in ("text", "key"):
            raise self._error("Text has no order here. Compare it with =, != or IN.", operator.span)
        terms = []
        for at, operand in enumerate(operands):
            typed = self._beside(operand, leader) if isinstance(operand, Literal) else bound[at]
            if self._comparable(typed) != self._comparable(leader):
                advice = " Give it a unit, as in 7 days." if (leader.type, typed.type) == ("duration", "number") else ""
                problem = f"This is {_WORDS[typed.type]}, and is compared with {_WORDS[leader.type]}.{advice}"
                raise self._error(problem, operand.span)
            terms.append(typed.term)
        return Typed(Operation(operator=operator.name, operands=tuple(terms)), "boolean")

    def _beside(self, literal: Literal, other: Typed) -> Typed:
        is_plain_number = literal.kind == "number" and self._comparable(other) == "number"
        if literal.kind == "null" or literal.unit or other.type == "duration" or is_plain_number:
            return self._literal(literal)
        source = other.term.value if isinstance(other.term, Aggregate) else other.term
        is_column = isinstance(source, Field) and source.column.type == other.type
        return self._constant(literal, other.type, fields_of(source)[0].column if is_column else None)

    def _comparable(self, typed: Typed) -> str:
        """Where times are steps, they and their lengths are plain numbers."""
        return "number" if self.steps and typed.type in ("time", "duration") else typed.quantity

    def _arithmetic(self, operator: Operator) -> Typed:
        left, right = (self.bind(operand, ordered=True) for operand in operator.operands)
        result = _ARITHMETIC.get((self._comparable(left), operator.name, self._comparable(right)))
        if result is None:
            advice = " Give it a unit, as in 7 days." if {left.type, right.type} == {"time", "number"} else ""
            problem = f"{operator.name} cannot join {_WORDS[left.type]} and {_WORDS[right.type]}.{advice}"
            raise self._error(problem, operator.span)
        return Typed(Operation(operator=operator.name, operands=(left.term, right.term)), result)

    def _aggregate(self, call: Call, *, ordered: bool) -> Typed:
        functions: tuple[Function, ...] = get_args(Function)
        function = next((name for name in functions if name == call.function.text.upper()), None)
        if lists_items(call):
            raise self._error("LIST_DISTINCT must stand alone after PREDICT, followed by RANK TOP.", call.function.span)
        if function is None:
            hint = nearest(call.function.text, [*functions, "LIST_DISTINCT"])
            raise self._error(f"There is no function {call.function.text!r}. {hint}", call.function.span)
        if self.in_window:
            raise self._error("One aggregate cannot be inside another.", call.span)
        table = self._rows_of(call)
        routes = paths.paths_to_rows(self.catalog.schema, self.table, table)
        if not routes:
            problem = f"No links lead from {self.table} to {table}. If some should, add them to the schema."
            if table == self.table:
                problem = f"{table} is what FOR EACH names. An aggregate is of rows that link to it."
            raise self._error(problem, call.argument.span)
        start, end, unit = self.window(call, table)
        inner = replace(self, table=table, via=None, looks_ahead=end > 0, in_window=True)
        value = None
        if not (function == "COUNT" and isinstance(call.argument, Name) and call.argument.is_star):
            needs_order = function in ("SUM", "AVG", "MIN", "MAX") or (ordered and function in ("FIRST", "LAST"))
            value = inner.bind(call.argument, ordered=needs_order)
        aggregate = Aggregate(
            function=function,
            path=self.choose(routes, call.argument.span),
            value=None if value is None else value.term,
            condition=None if call.condition is None else inner.condition(call.condition),
            start=start,
            end=end,
            unit=unit,
        )
        if value is None or function in ("COUNT", "COUNT_DISTINCT"):
            return Typed(aggregate, "number")
        if function in ("FIRST", "LAST"):
            return Typed(aggregate, value.type)
        if value.type in ("text", "key") or (value.type == "time" and function == "SUM"):
            raise self._error(f"{function} needs numbers, and this is {_WORDS[value.type]}.", call.argument.span)
        return Typed(aggregate, value.quantity if function in ("SUM", "AVG") else value.type)

    def _rows_of(self, call: Call) -> str:
        """The table whose rows are aggregated: of those that are named, the one whose rows belong to all the others."""
        if isinstance(call.argument, Name) and call.argument.is_star:
            return self.catalog.find_table(call.argument.parts)
        named = [self.catalog.find_column(name)[0] for name in names_in(call) if not name.is_star]
        if not named:
            raise self._error("An aggregate needs a column, or TABLE.* to count rows.", call.argument.span)
        schema = self.catalog.schema
        return next((one for one in named if all(paths.paths_up(schema, one, other) for other in named)), named[0])

    def window(self, call: Call, table: str) -> tuple[int | None, int, str]:
        """With none written, it is all the past."""
        unit = ("steps" if self.steps else "days") if call.unit is None else self._unit(call.unit)
        if call.start is None or call.end is None:
            if self.looks_ahead:
                problem = f"This needs a window before its closing bracket, such as: , 0, 30, {unit}"
                raise self._error(problem, call.span)
            return None, 0, unit
        if table not in dated_tables(self.catalog.schema):
            how = argument("time", f"{table}.COLUMN")
            raise self._error(f"{table} has no time, so it has no windows. Name its time with {how}.", call.span)
        start = None if call.start.text.upper() == "-INF" else self._bound(call.start, unit)
        end = self._bound(call.end, unit)
        span = Span(call.start.span.start, call.end.span.end)
        if start is not None and start >= end:
            raise self._error("A window must start before it ends: 0, 30 looks ahead, and -30, 0 looks back.", span)
        if end > 0 and not self.looks_ahead:
            raise self._error(
                f"The WHERE after FOR EACH picks who is asked about, so it can only look back, as in -{end}, 0. "
                "To pick the rows that are counted, put a WHERE inside the aggregate.",
                span,
            )
        return start, end, unit

    def _bound(self, word: Word, unit: str) -> int:
        number = float(word.text) if word.text.lstrip("-")[0].isdigit() else math.inf
        if not number.is_integer() or rough_length(int(abs(number)), unit) > _LONGEST_WINDOW:
            raise self._error("A window's ends are whole numbers within 1,000 years, or -INF for its start.", word.span)
        return int(number)

    def _unit(self, word: Word) -> str:
        unit = word.text.lower().removesuffix("s") + "s"
        if unit not in UNITS:
            raise self._error(f"There is no unit {word.text!r}. {nearest(word.text, UNITS)}", word.span)
        if self.steps and unit != "steps":
            raise self._error("The data's times are whole numbers, so the unit is steps.", word.span)
        if unit == "steps" and not self.steps:
            raise self._error("The data's times are dates, so use a unit such as days.", word.span)
        return unit
