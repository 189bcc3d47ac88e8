"""One table's schema while it is being worked out."""

from dataclasses import dataclass, field

import polars as pl

from propsage.discovery.profiles import Column, Profile
from propsage.errors import Note
from propsage.schema import Link, PartialTable


@dataclass(eq=False)
class Draft:
    name: str
    frame: pl.DataFrame
    columns: Profile
    stated: PartialTable  # by the user, or else by the source
    reserved: set[str]  # the target and its label time, which are never a key, a link or the time
    notes: list[Note]  # shared by all drafts
    key: tuple[str, ...] = ()
    time: str | None = None
    links: dict[Link, str] = field(default_factory=dict)  # each with its evidence
    formats: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # by column

    @property
    def linked(self) -> set[str]:
        return {column for link in self.links for column in link.columns}

    @property
    def open(self) -> list[Column]:
        """The columns whose meaning is left to discovery."""
        closed = self.reserved | self.stated.columns.keys() | set(self.stated.time or ())
        return [column for name, column in self.columns.items() if name not in closed]

    @property
    def linkable(self) -> list[Column]:
        """The columns that may yet be found to be links."""
        closed = self.linked | {name for names in self.stated.links if len(names) == 1 for name in names}
        possible = (column for column in self.open if column.name not in closed and column.name != self.time)
        return [column for column in possible if column.shape in ("whole", "string", "empty")]

    def guess(self, columns: tuple[str, ...], claim: str, evidence: str) -> None:
        self.notes.append(Note("guessed", f"{self.name}.{'+'.join(columns)}", f"{claim}: {evidence}"))
        for column in columns:
            self.reasons.setdefault(column, evidence)

    def guess_link(self, columns: tuple[str, ...], table: str, evidence: str) -> None:
        self.links[Link(columns=columns, table=table)] = evidence
        self.guess(columns, f"links to {table}", evidence)

    def warn(self, column: str | None, text: str, count: int | None = None) -> None:
        self.notes.append(Note("warning", self.name if column is None else f"{self.name}.{column}", text, count))


Drafts = dict[str, Draft]
