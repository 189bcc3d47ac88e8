"""What a reader is asked for, and where it puts what it has to say."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from propsage.errors import Note
from propsage.schema import PartialSchema, PartialTable, Schema, TableSchema
from propsage.tables import match_name


@dataclass(frozen=True)
class Request:
    schema: Schema | PartialSchema | None = None  # a fitted model's, or what the user has stated so far
    ignore: Sequence[str] = ()  # TABLE or TABLE.COLUMN
    target: str = ""  # TABLE.COLUMN
    notes: list[Note] = field(default_factory=list)
    declared: dict[str, PartialTable] = field(default_factory=dict)
    triples: list[pl.DataFrame] = field(default_factory=list)  # RDF, which becomes tables once all of it is in

    def stated(self, table: str) -> TableSchema | PartialTable | None:
        name = match_name(table, self.schema.tables) if self.schema else None
        return None if self.schema is None or name is None else self.schema.tables[name]

    def names(self, table: str) -> bool:
        return self.stated(table) is not None or self.target.casefold().startswith(f"{table.casefold()}.")

    def wants(self, table: str) -> bool:
        stated = self.stated(table)
        if isinstance(self.schema, Schema):
            return stated is not None
        return not (isinstance(stated, PartialTable) and stated.ignored)

    def skips(self, table: str, column: str) -> bool:
        """Whether the user has said to leave a column out. Reading one too many is harmless, so names must be exact."""
        place, stated = f"{table}.{column}", self.stated(table)
        said = table in self.ignore or place in self.ignore or (stated and stated.columns.get(column) == "ignore")
        return bool(said) and match_name(self.target, [place]) is None
