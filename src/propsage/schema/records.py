"""The schema as a value: complete once discovery has run, partial as people and databases state it."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict

Kind = Literal["number", "category", "boolean", "date", "text", "list", "vector", "ignore"]
Period = Literal["hour", "day", "week", "month", "quarter", "year"]

STEPS = "steps"  # the format of a time column of whole numbers, which are used as given
DAY_FIRST, MONTH_FIRST = "day first", "month first"  # how to read 01/02/2024
DECIMAL_COMMA, DECIMAL_POINT = "decimal comma", "decimal point"  # how to read 1,234
KEEP_NA = "keep NA"  # the text NA is a value here, such as Namibia's code
FORMATS = (STEPS, DAY_FIRST, MONTH_FIRST, DECIMAL_COMMA, DECIMAL_POINT, KEEP_NA)


class Link(BaseModel):
    """A foreign key. A table that the data lacks is made from the values, and has no features."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[str, ...]
    table: str

    @property
    def name(self) -> str:
        return "+".join(self.columns)


class TableSchema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: tuple[str, ...] = ()  # empty when rows have no key
    time: str | None = None
    links: tuple[Link, ...] = ()
    columns: dict[str, Kind] = {}  # every column that is not part of the key, the time or a link
    formats: dict[str, str] = {}  # how a column's values are spelt, where that had to be guessed

    # When values became known, where that is later than `time`. Links are given by `Link.name`.
    arrival: str | None = None  # a column like `time`: no example sees the row before it. Empty means at its time
    period: Period | None = None  # the row covers this long from its time, and is seen once that has ended
    known: dict[str, str] = {}  # a column or link -> the `date` column from which it is known; until then it is empty
    late_links: tuple[str, ...] = ()  # links that are empty until the row that they name can be seen
    with_parent: tuple[str, ...] = ()  # links whose rows are written with their parent, which sees them at its instant
    history: str | None = None  # the link to the entity of which each row is a version, in force from its time

    @property
    def used(self) -> tuple[str, ...]:
        """Every column that is not ignored."""
        linked = (column for link in self.links for column in link.columns)
        features = (column for column, kind in self.columns.items() if kind != "ignore")
        times = (column for column in (self.time, self.arrival) if column)
        return tuple(dict.fromkeys([*self.key, *times, *linked, *features]))


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: dict[str, TableSchema] = {}


@dataclass(frozen=True, kw_only=True)
class PartialTable:
    """What has been stated about a table. The rest is inferred."""

    key: tuple[str, ...] | None = None  # () says that there is none
    time: tuple[str, ...] | None = None  # one column, or () for none
    links: dict[tuple[str, ...], str | None] = field(default_factory=dict)  # None says "not a link"
    columns: dict[str, Kind] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)
    ignored: bool = False


@dataclass(frozen=True)
class PartialSchema:
    tables: dict[str, PartialTable] = field(default_factory=dict)
    origin: str = "The schema"  # where it came from, for messages
