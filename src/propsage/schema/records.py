"""The schema as a value: complete once discovery has run, partial as people and databases state it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

Kind = Literal["number", "category", "boolean", "date", "text", "list", "vector", "ignore"]
Collation = Literal["exact", "any ascii case", "any case", "any case or accent"]
Period = Literal["hour", "day", "week", "month", "quarter", "year"]

STEPS = "steps"  # the format of a time column of whole numbers, which are used as given
DAY_FIRST, MONTH_FIRST = "day first", "month first"  # how to read 01/02/2024
DECIMAL_COMMA, DECIMAL_POINT = "decimal comma", "decimal point"  # how to read 1,234
KEEP_NA = "keep NA"  # the text NA is a value here, such as Namibia's code
KEEP_NULL = "keep NULL"  # so are NULL, N/A and the other words for "no value"
HEX = "hex"  # 16 bytes are spelt as 32 hex digits, and not as a UUID
SPACED = "separated by spaces"  # the keys in a list link are
NUMERIC_TIMES = (
    *("epoch seconds", "epoch milliseconds", "epoch microseconds", "epoch nanoseconds", "epoch days"),
    *("YYYY", "YYYYMM", "YYYYWW", "YYMMDD", "YYMMDDHH", "YYYYMMDDHH", "YYYYMMDDHHMM"),
)
FORMATS = (
    *(STEPS, DAY_FIRST, MONTH_FIRST, DECIMAL_COMMA, DECIMAL_POINT, KEEP_NA, KEEP_NULL, HEX, SPACED),
    *NUMERIC_TIMES,
)
TIMING_ENTRIES = ("arrival", "period", "known", "late_links", "with_parent", "history")
NEVER = "never"  # under `known` in the file: a value that no dated example may read


class DateFormat(NamedTuple):
    """The parts of a date column's format."""

    spelling: str | None
    earliest: date | None = None  # dates before this count as empty


def split_format(fmt: str | None) -> DateFormat:
    """Read the parts of a date column's format.

    >>> split_format("epoch seconds, empty before 1971-01-01")
    DateFormat(spelling='epoch seconds', earliest=datetime.date(1971, 1, 1))
    """
    match = re.fullmatch(r"(?:(.+), *)?empty before (\d{4}-\d\d-\d\d)", fmt) if fmt else None
    return DateFormat(match[1], date.fromisoformat(match[2])) if match else DateFormat(fmt)


def join_format(parts: DateFormat) -> str:
    """The inverse of `split_format`."""
    earliest = f"empty before {parts.earliest}" if parts.earliest else None
    return ", ".join(filter(None, [parts.spelling, earliest]))


class RowType(NamedTuple):
    """The rows in which a column, such as `owner_type`, has one value."""

    column: str
    value: str


class Link(BaseModel):
    """A foreign key. A table that the data lacks is made from the values, and has no features."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: tuple[str, ...]
    table: str
    many: bool = False  # the column holds lists of keys
    when: RowType | None = None  # only these rows link to this table; each other type has a link of its own

    @property
    def column_name(self) -> str:
        """Its columns as one name, by which `TableSchema.known` dates it."""
        return "+".join(self.columns)

    @property
    def name(self) -> str:
        """Distinct within its table, as in `user_id`, `order_id+line_no` or `owner_id[Post]`."""
        return f"{self.column_name}[{self.when.value}]" if self.when else self.column_name

    @property
    def used(self) -> tuple[str, ...]:
        """Its columns, and any that gives its type."""
        return (*self.columns, self.when.column) if self.when else self.columns


class TableSchema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: tuple[str, ...] = ()  # empty when rows have no key
    time: str | None = None
    time_parts: tuple[str, ...] = ()  # where `time` holds a year: the `columns` with its month, and perhaps its day
    links: tuple[Link, ...] = ()
    columns: dict[str, Kind] = {}  # every column that is not part of the key, the time or a link
    formats: dict[str, str] = {}  # how a column's values are spelt, where that had to be guessed
    encoding: str | None = None  # of the table's text files, where the user states it
    collation: Collation = "exact"  # how its key is compared, by its own rows and by every link to it

    # When values became known, where that is later than `time`. Links are given by `Link.name`.
    arrival: str | None = None  # a column like `time`: no example sees the row before it. Empty means at its time
    period: Period | None = None  # the row covers this long from its time, and is seen once that has ended
    known: dict[str, str] = {}  # a column or link -> the `date` column from which it is known; until then it is empty
    late_links: tuple[str, ...] = ()  # links that are empty until the row that they name can be seen
    with_parent: tuple[str, ...] = ()  # links whose rows are written with their parent, which sees them at its instant
    history: str | None = None  # the link to the entity of which each row is a version, in force from its time

    # Only the schema file needs these, so that it says again what was found and what was asked for.
    never: dict[str, Kind] = {}  # columns that are ignored only because examples have times, with their own kinds
    kept: tuple[str, ...] = ()  # columns and links that the user wants read, whatever the evidence against them
    declined: tuple[str, ...] = ()  # the entries above, such as `arrival`, of which the user says there is none

    @property
    def used(self) -> tuple[str, ...]:
        """Every column that is not ignored."""
        linked = (column for link in self.links for column in link.used)
        features = (column for column, kind in self.columns.items() if kind != "ignore")
        times = (column for column in (self.time, self.arrival) if column)
        return tuple(dict.fromkeys([*self.key, *times, *linked, *features]))

    def is_late(self, link: Link, dated: Collection[str]) -> bool:
        """Whether a link is empty until its parent is visible. A list may have grown, so each dated row in it waits."""
        return link.name in self.late_links or (link.many and link.table in dated)


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: dict[str, TableSchema] = {}


@dataclass(frozen=True)
class ListOf:
    """States that a column holds lists of a table's keys."""

    table: str


@dataclass(frozen=True)
class ByType:
    """States that another column says which table each key is of."""

    column: str
    tables: tuple[tuple[str, str], ...]  # each value of that column, with its table


LinkTarget = str | ListOf | ByType


@dataclass(frozen=True, kw_only=True)
class PartialTable:
    """What has been stated about a table. The rest is inferred."""

    key: tuple[str, ...] | None = None  # () says that there is none
    time: tuple[str, ...] | None = None  # one column, or those of a year, a month and a day, or () for none
    links: dict[tuple[str, ...], LinkTarget | None] = field(default_factory=dict)  # None says "not a link"
    columns: dict[str, Kind] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    collation: Collation | None = None
    ignored: bool = False
    arrival: str | None = None
    period: Period | None = None
    known: dict[str, str | None] = field(default_factory=dict)  # a date column, NEVER, or None for "with its row"
    late_links: tuple[str, ...] | None = None
    with_parent: tuple[str, ...] | None = None
    history: str | None = None
    declined: tuple[str, ...] = ()  # which TIMING_ENTRIES are stated to be null


@dataclass(frozen=True)
class PartialSchema:
    tables: dict[str, PartialTable] = field(default_factory=dict)
    origin: str = "The schema"  # where it came from, for messages
