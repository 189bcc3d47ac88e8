"""A query as it was written, before its names are looked up. Each part knows its place, for errors to point at."""

from dataclasses import dataclass
from typing import NamedTuple

from propsage.errors import SettingError


class Span(NamedTuple):
    start: int
    end: int


class QueryError(SettingError):
    """A query is malformed, or does not fit the data."""

    def __init__(self, problem: str, text: str, span: Span) -> None:
        line_start = text.rfind("\n", 0, span.start) + 1
        line = text[line_start:].partition("\n")[0].replace("\t", " ").replace("\r", "")
        column = span.start - line_start
        width = max(1, min(span.end - span.start, len(line) - column))
        super().__init__(f"{problem}\n  {line}\n  {' ' * column}{'^' * width}")
        self.parts = problem, text, span

    def __reduce__(self) -> tuple[type, tuple[str, str, Span]]:
        return type(self), self.parts


@dataclass(frozen=True)
class Word:
    span: Span
    text: str


@dataclass(frozen=True)
class Name:
    """TABLE.COLUMN, or TABLE.*. Either part may have dots of its own, so the data decides where they divide."""

    span: Span
    parts: tuple[Word, ...]
    is_star: bool = False


@dataclass(frozen=True)
class Literal:
    span: Span
    text: str  # without any quotes
    kind: str  # number, text, boolean or null
    unit: Word | None = None  # of a length of time


@dataclass(frozen=True)
class Operator:
    span: Span
    name: str  # one of `terms.Operation`'s
    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Call:
    span: Span
    function: Word
    argument: "Expression"
    condition: "Expression | None"
    start: Word | None
    end: Word | None
    unit: Word | None


Expression = Name | Literal | Operator | Call


@dataclass(frozen=True)
class Written:
    text: str
    target: Expression
    entity: Name
    condition: Expression | None
    top: Word | None = None  # the number after RANK TOP

    @property
    def names(self) -> list[Name]:
        """Every column that is named: first in the answer, then as the entity, and then in the condition."""
        return [name for part in (self.target, self.entity, self.condition) if part for name in names_in(part)]

    def error(self, problem: str, span: Span) -> QueryError:
        return QueryError(problem, self.text, span)


def names_in(expression: Expression) -> list[Name]:
    if isinstance(expression, Name):
        return [expression]
    return [name for part in parts_of(expression) for name in names_in(part)]


def parts_of(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Call):
        return (expression.argument,) if expression.condition is None else (expression.argument, expression.condition)
    return expression.operands if isinstance(expression, Operator) else ()


def lists_items(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function.text.upper() == "LIST_DISTINCT"


def conjuncts(condition: Expression) -> tuple[Expression, ...]:
    """The parts that AND joins, or else the whole."""
    return condition.operands if isinstance(condition, Operator) and condition.name == "and" else (condition,)
