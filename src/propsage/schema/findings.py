"""A discovered schema with the evidence for it, which is what `inspect` shows."""

from dataclasses import dataclass

from propsage.errors import Note
from propsage.schema.records import Link, Schema


@dataclass(frozen=True, kw_only=True)
class ColumnFacts:
    empty: float  # share of the rows
    example: str | None
    reason: str  # why it has its role or kind


@dataclass(frozen=True, kw_only=True)
class LinkFacts:
    link: Link
    reason: str
    matched: float | None  # share of its filled values that the other table has; None if there is nothing to match
    busiest: str | None  # the value that most rows hold
    busiest_share: float
    is_hub: bool


@dataclass(frozen=True, kw_only=True)
class TableFacts:
    rows: int
    sampled: bool  # whether the shares are estimates
    columns: dict[str, ColumnFacts]  # in the table's own order
    links: tuple[LinkFacts, ...]


@dataclass(frozen=True, kw_only=True)
class Hidden:
    """Something that examples do not see, or see only later than its row's time."""

    place: str  # a table or TABLE.COLUMN
    what: str  # what is hidden, and until when
    evidence: str
    remedy: str  # how to have it back

    def __str__(self) -> str:
        return f"{self.place}: {self.what}, as {self.evidence}. {self.remedy}"


@dataclass(frozen=True, kw_only=True)
class Discovery:
    schema: Schema
    notes: tuple[Note, ...]  # the readers' notes are not among them; those are in `reading`
    facts: dict[str, TableFacts]
    reading: tuple[Note, ...]
    hidden: tuple[Hidden, ...] = ()
    leaks: tuple[Note, ...] = ()  # what may tell of the future, and that no rule can date


@dataclass(frozen=True, kw_only=True)
class PredicateFacts:
    name: str
    place: str
    types: tuple[str, ...]
    count: int
    status: str  # stated, derived, target, unlisted, left or failed
    problem: str  # why it is not in the graph


@dataclass(frozen=True, kw_only=True)
class LogicDiscovery(Discovery):
    predicates: tuple[PredicateFacts, ...]
    failures: tuple[Note, ...]  # predicates that were refused, or ran out of budget
    remarks: tuple[Note, ...]
    offered: tuple[str, ...] = ()  # for rules over tables, the predicates that they may call
