"""One table's schema while it is being worked out."""

from dataclasses import dataclass, field

import polars as pl

from propsage.discovery.dates import Spelling
from propsage.discovery.profiles import Column, Profile
from propsage.errors import Note, argument
from propsage.schema import NEVER, Hidden, Link, PartialTable, Period


@dataclass(frozen=True)
class Versions:
    """The columns that make a table a history: whose version each row is, and when it starts and ends."""

    entity: str
    start: str
    end: str | None
    evidence: str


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
    time_parts: tuple[str, ...] = ()
    links: dict[Link, str] = field(default_factory=dict)  # each with its evidence
    lists: dict[Link, str] = field(default_factory=dict)  # list links, which take no part in finding times
    formats: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # by column
    dates: dict[str, Spelling] = field(default_factory=dict)  # the columns that hold times
    versions: Versions | None = None

    # When values are known, as in `TableSchema`.
    arrival: str | None = None
    period: Period | None = None
    known: dict[str, str] = field(default_factory=dict)
    late_links: list[str] = field(default_factory=list)
    with_parent: list[str] = field(default_factory=list)
    history: str | None = None
    never: set[str] = field(default_factory=set)  # columns that no dated example may read
    unread: set[str] = field(default_factory=set)  # columns that no example at all may read
    kept: set[str] = field(default_factory=set)  # columns that the user wants read
    singled_out: set[str] = field(default_factory=set)  # columns to which a partial schema gives a kind
    hidden: list[Hidden] = field(default_factory=list)

    @property
    def linked(self) -> set[str]:
        return {column for link in self.all_links for column in link.columns}

    @property
    def all_links(self) -> dict[Link, str]:
        return self.links | self.lists

    @property
    def open(self) -> list[Column]:
        """The columns whose meaning is left to discovery."""
        closed = self.reserved | self.stated.columns.keys() | {*(self.stated.time or ()), self.stated.arrival}
        return [column for name, column in self.columns.items() if name not in closed]

    @property
    def unlinked(self) -> list[Column]:
        """The columns that may yet be found to be links of any kind."""
        stated = {name for names in self.stated.links if len(names) == 1 for name in names}
        closed = {*self.linked, *stated, *self.unread, self.time}
        return [column for column in self.open if column.name not in closed]

    @property
    def linkable(self) -> list[Column]:
        """Those of them that could hold one key in each row."""
        return [column for column in self.unlinked if column.shape in ("whole", "string", "empty")]

    @property
    def ignored(self) -> set[str]:
        return {name for name, kind in self.stated.columns.items() if kind == "ignore"} - self.reserved

    @property
    def version_end(self) -> str | None:
        return self.versions.end if self.versions else None

    @property
    def features(self) -> list[Column]:
        """The inputs that are neither links nor dates."""
        others = {*self.linked, *self.dates}
        return [column for column in self.inputs if column.name not in others]

    @property
    def inputs(self) -> list[Column]:
        """The features and one-column links that a model would read, as things stand."""
        paired = {name for link in self.links if len(link.columns) > 1 for name in link.columns}
        closed = {
            *self.key,
            self.time,
            *self.time_parts,
            self.arrival,
            *self.reserved,
            *self.never,
            *self.unread,
            *self.ignored,
            *paired,
        }
        return [column for name, column in self.columns.items() if name not in closed and column.shape != "empty"]

    def guess(self, columns: tuple[str, ...], claim: str, evidence: str) -> None:
        self.notes.append(Note("guessed", f"{self.name}.{'+'.join(columns)}", f"{claim}: {evidence}"))
        for column in columns:
            self.reasons.setdefault(column, evidence)

    def add_link(self, link: Link, evidence: str) -> None:
        (self.lists if link.many else self.links)[link] = evidence

    def guess_link(self, link: Link, evidence: str) -> None:
        self.add_link(link, evidence)
        claim = f"lists rows of {link.table}" if link.many else f"links to {link.table}"
        where = f" where {link.when.column} is {link.when.value}" if link.when else ""
        self.guess(link.columns, claim + where, evidence)

    def warn(self, column: str | None, text: str, count: int | None = None) -> None:
        self.notes.append(Note("warning", self.name if column is None else f"{self.name}.{column}", text, count))

    def may_hide(self, column: str) -> bool:
        """Whether a rule may hide a column or link. It may not if it is the target, or if the user has said."""
        return column not in {*self.reserved, *self.kept} and self.stated.known.get(column, NEVER) == NEVER

    def report(self, column: str, what: str, evidence: str) -> None:
        """Record that something is hidden on account of a column, which is the one to keep to have it back."""
        place = f"{self.name}.{column}"
        remedy = f"To undo that, give {argument('keep', place)}."
        self.hidden.append(Hidden(place=place, what=what, evidence=evidence, remedy=remedy))

    def set_arrival(self, column: str, evidence: str) -> None:
        self.arrival = column
        self.reasons[column] = evidence
        self.report(column, "a row is seen only after this time, its arrival", evidence)

    def set_known(self, column: str, date: str, evidence: str) -> None:
        self.known[column] = date
        self.report(column, f"empty until {'it has passed' if column == date else date}", evidence)

    def set_never(self, column: str, evidence: str, *, undated_too: bool = False) -> None:
        """Ignore a column, and whatever would be known from it, for dated examples or for all."""
        (self.unread if undated_too else self.never).add(column)
        self.known.pop(column, None)
        self.hidden = [entry for entry in self.hidden if entry.place != f"{self.name}.{column}"]
        self.report(column, "never read", evidence)
        self.reasons[column] = evidence
        for dependent in [name for name, date in self.known.items() if date == column]:
            self.set_never(dependent, f"it is filled in with {column}, which is not read")

    def hide_until(self, column: str, date: str, evidence: str) -> None:
        """`set_known` for a rule, which yields to the user and to earlier rules."""
        if self.may_hide(column) and "known" not in self.stated.declined and column not in self.known:
            self.set_known(column, date, evidence)

    def hide(self, column: str, evidence: str, *, undated_too: bool = False) -> None:
        """`set_never` for a rule, which yields to the user and to earlier rules."""
        if not self.may_hide(column) or "known" in self.stated.declined or column in self.never | self.unread:
            return
        if column in self.singled_out:
            self.kept.add(column)
        else:
            self.set_never(column, evidence, undated_too=undated_too)


Drafts = dict[str, Draft]
