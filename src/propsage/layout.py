"""How a schema becomes a graph: node types, relations, and where each column's inputs sit in the network.

It is worked out once, in `fit`, and saved, so that a model is always fed as it was trained.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from propsage.kernels.features import KNOTS, SPREAD_DATE, SPREAD_NUMBER


@dataclass(frozen=True)
class TableLayout:
    name: str
    edges: bool = False  # its rows are edges between its two links, not nodes
    dated: bool = False  # its rows have times, of their own or inherited


@dataclass(frozen=True)
class LinkLayout:
    table: int
    columns: tuple[str, ...]
    parent: int
    dates: bool = False  # the child takes its time from this parent


@dataclass(frozen=True)
class Relation:
    """Messages along one link, in one direction."""

    link: int
    source: int
    target: int
    upward: bool  # toward the link's parent


@dataclass(frozen=True)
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
        found = np.full((2, len(self.links)), -1, np.int32)
        for number, relation in enumerate(self.relations):
            found[int(relation.upward), relation.link] = number
        return found

    @cached_property
    def owner_of(self) -> np.ndarray:
        """int32 [relations]: the table whose rows make the relation's edges."""
        return np.array([self.links[relation.link].table for relation in self.relations], np.int32)

    @cached_property
    def links_into(self) -> np.ndarray:
        """int64 [tables]: how many links point at each table."""
        return np.bincount([link.parent for link in self.links], minlength=len(self.tables))

    def link_name(self, link: int) -> str:
        return f"{self.tables[self.links[link].table].name}.{'+'.join(self.links[link].columns)}"


@dataclass(frozen=True)
class Encoder:
    """One column's slots. The first stands for a missing value.

    A number or date then has a slot for its normal score, followed, if `bent`, by one for each bend of a
    piecewise-linear curve. A category, text or list has a slot for unknown tokens, then its vocabulary.
    A boolean has one slot, and a vector one per component.
    """

    table: int
    column: str
    kind: Literal["number", "date", "boolean", "category", "text", "list", "vector"]
    first: int
    size: int
    calendar: bool = False  # made from the row's own time
    bent: bool = False
    knots: tuple[float, ...] = ()  # rising values; for a date under a dated target, distances in time
    scores: tuple[float, ...] = ()  # the normal score at each knot
    vocabulary: tuple[str, ...] = ()
    scale: float = 1.0  # for a vector

    @cached_property
    def token_slots(self) -> dict[str, int]:
        """Each known token's slot, counted from the one for unknown tokens."""
        return {token: slot for slot, token in enumerate(self.vocabulary, 1)}


@dataclass(frozen=True)
class Encoding:
    """Every input of a node or edge is a few weighted slots of one table of vectors."""

    encoders: tuple[Encoder, ...]
    age_slots: tuple[int, ...]  # per table, where its rows' ages start, or -1
    count_slots: tuple[int, ...]  # per relation, where its degree starts, or -1
    spans: tuple[tuple[int, int], ...]  # per table, its first and one past its last slot
    size: int
    tick: int  # one second, or one step, in the unit of times
    dated: bool  # examples have times

    @cached_property
    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """For the kernel. Per slot: how to spread it, if bent, its curve and that curve's length; then the curves."""
        rules = np.zeros((self.size, 4), np.int32)
        curved = [encoder for encoder in self.encoders if encoder.knots]
        curves = np.zeros((len(curved), 2, KNOTS))
        for row, encoder in enumerate(curved):
            spread = SPREAD_DATE if encoder.kind == "date" and self.dated else SPREAD_NUMBER
            rules[encoder.first + 1] = spread, encoder.bent, row, len(encoder.knots)
            curves[row, :, : len(encoder.knots)] = encoder.knots, encoder.scores
        return rules, curves

    def channel_offsets(self, layout: Layout) -> np.ndarray:
        """int64 [relations + 1]. An edge has a channel for its relation, then, from here, its attributes' slots."""
        sizes = np.array([stop - start for start, stop in self.spans])[layout.owner_of]
        return len(layout.relations) + np.concatenate([[0], np.cumsum(sizes * layout.is_edge[layout.owner_of])])
