"""What a reader is asked for, and where it puts what it has to say."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from propsage.errors import Note
from propsage.schema import KEEP_NULL, PartialSchema, PartialTable, Schema, TableSchema
from propsage.sources.limits import Budget
from propsage.tables import match_name, squash
from propsage.values.text import MISSING

NamedFrames = Iterator[tuple[str, pl.DataFrame]]


@dataclass(frozen=True)
class Request:
    schema: Schema | PartialSchema | None = None  # a fitted model's, or what the user has stated so far
    ignore: Sequence[str] = ()  # TABLE or TABLE.COLUMN
    target: str = ""  # TABLE.COLUMN
    needed: Sequence[str] = ()  # names of columns that a query reads, though they may be no inputs
    notes: list[Note] = field(default_factory=list)
    declared: dict[str, PartialTable] = field(default_factory=dict)
    triples: list[pl.DataFrame] = field(default_factory=list)  # RDF, which becomes tables once all of it is in
    alias: str | None = None  # the name that the user gave to the one table being read, whatever its file is called
    formats: dict[str, dict[str, str]] = field(default_factory=dict)  # what reading settled, by table and column
    emptied: Counter[str] = field(default_factory=Counter)  # words such as NULL in typed sources, by TABLE.COLUMN
    budget: Budget = field(default_factory=Budget)

    @property
    def always_empty(self) -> tuple[str, ...]:
        """The words that a parser may take for empty before it knows the table and column."""
        tables = self.schema.tables.values() if self.schema else ()
        return ("",) if any(KEEP_NULL in table.formats.values() for table in tables) else MISSING

    def all_notes(self) -> tuple[Note, ...]:
        """The notes, with one for each column in which words were emptied, however many parts it came in."""
        text = "words such as NULL and N/A are read as empty ({:,} in all); the format '{}' keeps them"
        counts = (+self.emptied).items()
        return (*self.notes, *(Note("coerced", place, text.format(n, KEEP_NULL), n) for place, n in counts))

    def encoding(self, table: str) -> str | None:
        stated = self.stated(table)
        return stated.encoding if stated else None

    def stated(self, table: str) -> TableSchema | PartialTable | None:
        return self._in_schema(self.alias or table)

    def _in_schema(self, table: str) -> TableSchema | PartialTable | None:
        if self.schema is None:
            return None
        name = match_name(table, self.schema.tables)
        return None if name is None else self.schema.tables[name]

    def names(self, table: str) -> bool:
        """Whether the schema or the target mentions a table."""
        return self._in_schema(table) is not None or self.is_target(table)

    def is_target(self, table: str) -> bool:
        return self.target.casefold().startswith(f"{table.casefold()}.")

    def wants(self, table: str) -> bool:
        stated = self._in_schema(table)
        if isinstance(self.schema, Schema):
            return stated is not None
        return not (isinstance(stated, PartialTable) and stated.ignored)

    def skips(self, table: str, column: str) -> bool:
        """Whether the user has said to leave a column out. Reading one too many is harmless, so names must be exact."""
        place = f"{table}.{column}"
        stated = self.stated(table)
        said = table in self.ignore or place in self.ignore or (stated and stated.columns.get(column) == "ignore")
        is_needed = any(squash(column).endswith(squash(name)) for name in self.needed)  # a column's name may have dots
        return bool(said) and not is_needed and match_name(self.target, [place]) is None
