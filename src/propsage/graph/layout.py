"""How a schema becomes a graph: node types and relations. It is worked out once, in `fit`, and saved."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propsage.schema.records import Collation, Link, Period, RowType


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    name: str
    salt: int  # of its rows' digests
    collation: Collation = "exact"  # which spellings of a key name the same row
    edges: bool = False  # its rows are edges between its two links, not nodes
    dated: bool = False  # its rows have times, of their own or inherited
    period: Period | None = None  # what a row covers, from its time on


@dataclass(frozen=True, kw_only=True)
class LinkLayout:
    table: int
    columns: tuple[str, ...]
    parent: int
    dates: bool = False  # the child takes its time from this parent
    with_parent: bool = False  # the child is written together with this parent, which sees it at its own instant
    late: bool = False  # the link is empty until the parent is visible
    history: bool = False  # the children are versions of this parent, and the newest is in force
    category: bool = False  # it is a category column, whose values are entities to the summaries alone
    many: bool = False  # a row has any number of parents, which are distinct and in the order of their digests
    when: RowType | None = None  # only these rows have the link

    @cached_property
    def source(self) -> Link:
        """Where a frame holds its keys. The parent is not named here."""
        return Link(columns=self.columns, table="", many=self.many, when=self.when)

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True, kw_only=True)
class Relation:
    """Messages along one link, in one direction."""

    link: int
    source: int
    target: int
    upward: bool  # toward the link's parent


@dataclass(frozen=True, kw_only=True)
class Layout:
    tables: tuple[TableLayout, ...]  # node types first, then tables of edges
    links: tuple[LinkLayout, ...]
    relations: tuple[Relation, ...]
    dating_order: tuple[int, ...]  # tables that inherit times, parents first

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {table.name: number for number, table in enumerate(self.tables)}

    @cached_property
    def node_types(self) -> int:
        return sum(not table.edges for table in self.tables)

    @cached_property
    def is_edge(self) -> np.ndarray:
        """bool [tables]."""
        return np.array([table.edges for table in self.tables])

    @cached_property
    def relation_of(self) -> np.ndarray:
        """int32 [2, links]: each link's downward relation, which edge tables lack, and its upward one."""
        relations = np.full((2, len(self.links)), -1, np.int32)
        for number, relation in enumerate(self.relations):
            relations[int(relation.upward), relation.link] = number
        return relations

    @cached_property
    def owner_of(self) -> np.ndarray:
        """int32 [relations]: the table whose rows make the relation's edges."""
        return np.array([self.links[relation.link].table for relation in self.relations], np.int32)

    @cached_property
    def is_history(self) -> np.ndarray:
        """bool [relations]: whether it leads from versions of an entity up to that entity."""
        return np.array([relation.upward and self.links[relation.link].history for relation in self.relations], bool)

    @cached_property
    def category_relations(self) -> tuple[int, ...]:
        return tuple(number for number, relation in enumerate(self.relations) if self.links[relation.link].category)

    @cached_property
    def links_into(self) -> np.ndarray:
        """int64 [tables]: how many links point at each table."""
        return np.bincount([link.parent for link in self.links], minlength=len(self.tables))

    def link_name(self, link: int) -> str:
        return f"{self.tables[self.links[link].table].name}.{self.links[link].name}"
