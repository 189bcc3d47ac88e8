"""A database's tables and views, as its catalog describes them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from propsage.sources.databases.columns import Column

Kind = Literal["table", "partition", "view"]


class Name(NamedTuple):
    schema: str
    table: str


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...]  # empty where the parent's key is implied


@dataclass
class Relation:
    name: Name
    kind: Kind
    on_search_path: bool  # whether the database finds it by its bare name
    columns: dict[str, Column] = field(default_factory=dict)  # those that the user may read
    unreadable: dict[str, Column] = field(default_factory=dict)  # the other columns
    key: tuple[str, ...] = ()
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    ancestors: list[Name] = field(default_factory=list)  # tables whose queries return these rows too, nearest first
    holds_results: bool = False  # it is marked as a table that a model wrote
    source: str | None = None  # where something stands in for the table: that, as FROM takes it

    @property
    def all_columns(self) -> dict[str, Column]:
        return self.columns | self.unreadable
