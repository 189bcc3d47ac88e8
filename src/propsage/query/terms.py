"""A query whose names have been looked up and whose types agree. These records are saved in a model as they stand."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict

from propsage.ingest import RecordedColumn
from propsage.query.times import later, rough_length

Function = Literal["COUNT", "COUNT_DISTINCT", "SUM", "AVG", "MIN", "MAX", "FIRST", "LAST"]
COMPARISONS = "=", "!=", "<", "<=", ">", ">="


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Step(_Record):
    """One link, followed down to the rows that hold it, or up to the row that it names."""

    table: str
    link: str
    parent: str
    down: bool

    @property
    def destination(self) -> str:
        return self.table if self.down else self.parent


Path = tuple[Step, ...]


class Constant(_Record):
    value: float  # text is its digest, as in a recorded column
    words: str


class Field(_Record):
    """A column of the row at hand, or of a row that it links to."""

    column: RecordedColumn
    path: Path = ()
    known: RecordedColumn | None = None  # the date before which it reads as empty


class Operation(_Record):
    operator: str  # and, or, not, in, is null, a comparison, or + - * /
    operands: tuple["Term", ...]


class Aggregate(_Record):
    """One value from an entity's rows in a window, which includes its start and excludes its end."""

    function: Function
    path: Path
    value: "Term | None"  # None for whole rows
    condition: "Term | None"
    start: int | None  # None for all the past
    end: int
    unit: str

    @property
    def table(self) -> str:
        return self.path[-1].destination

    @property
    def looks_ahead(self) -> bool:
        return self.end > 0


Term = Constant | Field | Operation | Aggregate


def walk(*terms: Term | None) -> Iterator[Term]:
    """The terms, and all that they are made of."""
    for term in terms:
        if term is not None:
            yield term
        if isinstance(term, Operation):
            yield from walk(*term.operands)
        elif isinstance(term, Aggregate):
            yield from walk(term.value, term.condition)


def fields_of(*terms: Term | None) -> list[Field]:
    return [term for term in walk(*terms) if isinstance(term, Field)]


def all_of(terms: list[Term]) -> Term | None:
    return Operation(operator="and", operands=tuple(terms)) if len(terms) > 1 else next(iter(terms), None)


class Ranking(_Record):
    """What LIST_DISTINCT ranks. The query's target then counts the rows that make the links."""

    top: int
    entities: Path  # up from such a row to whoever is asked about
    items: Path  # and up to the item
    counted: Term | None = None  # the part of the inner WHERE that reads that row alone
    allowed: Term | None = None  # the part that reads the item alone, as a term about items


class Query(_Record):
    text: str
    entity: str  # the table whose rows are asked about
    key: str  # the column that names one of them
    target: Term
    answer: Literal["boolean", "number", "category"]
    answer_unit: str | None = None  # of a length of time
    condition: Term | None = None  # who is asked about, as of the example's time
    hindsight: Term | None = None  # the part of WHERE that reads the outcome, and so only picks the rows to learn from
    steps: bool = False  # times are whole numbers
    outcomes: tuple[str, ...] = ()  # with no window ahead: the entity's columns that the answer is made from
    late_dates: tuple[RecordedColumn, ...] = ()  # its dates that are filled in later, and by which those are known
    ranking: Ranking | None = None

    @cached_property
    def aggregates(self) -> list[Aggregate]:
        terms = walk(self.target, self.condition, self.hindsight)
        # A ranking of a list in the entity's own row leads to no other rows.
        return [term for term in terms if isinstance(term, Aggregate) and term.path]

    @cached_property
    def ahead(self) -> list[Aggregate]:
        """The windows that the answer waits for. With none, the query is about each row's own columns."""
        return [aggregate for aggregate in self.aggregates if aggregate.looks_ahead]

    @cached_property
    def horizon(self) -> int:
        """About how long the answer takes to be known."""
        return max(rough_length(aggregate.end, aggregate.unit) for aggregate in self.ahead) if self.ahead else 0

    @cached_property
    def fields(self) -> list[Field]:
        return fields_of(self.target, self.condition, self.hindsight)

    @cached_property
    def columns(self) -> tuple[RecordedColumn, ...]:
        """All that it reads, in the order of their slots in the graph."""
        read = [column for field in self.fields for column in (field.column, field.known) if column]
        return tuple(dict.fromkeys([*read, *self.late_dates]))

    @cached_property
    def links(self) -> set[tuple[str, str]]:
        """Those that it follows, each with the table that holds it."""
        paths = [field.path for field in self.fields] + [aggregate.path for aggregate in self.aggregates]
        paths += [self.ranking.items] if self.ranking else []
        return {(step.table, step.link) for path in paths for step in path}

    def closes(self, time: int) -> int:
        """When the last window that opens at a time has ended."""
        return max(later(time, aggregate.end, aggregate.unit) for aggregate in self.ahead)


Operation.model_rebuild()
Aggregate.model_rebuild()
Ranking.model_rebuild()
