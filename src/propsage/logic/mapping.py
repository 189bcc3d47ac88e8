"""Decides, once, where each relation goes in the graph: into an entity's columns, into edges, or into nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import polars as pl

from propsage.errors import Note
from propsage.logic.comparisons import Comparison
from propsage.logic.node_types import Argument, NodeType, find_node_types
from propsage.logic.relations import LISTS, Relation


@dataclass(frozen=True)
class ImpliedArgument:
    """An argument that needs no link, as another relation gives it from a second one: a bond's molecule by its atom."""

    index: int
    by: int  # the index of the argument that implies it
    relation: str
    indices_there: tuple[int, int]  # of the same two arguments in that relation


@dataclass(frozen=True)
class Placement:
    """Where one relation's facts go."""

    name: str
    arguments: tuple[Argument, ...]
    owner: int | None = None  # each entity at this index has one fact, whose values become its columns
    implied: ImpliedArgument | None = None

    @property
    def entities(self) -> list[int]:
        """The indices of the arguments whose constants are nodes."""
        return [index for index, argument in enumerate(self.arguments) if argument.type]

    @property
    def links(self) -> list[int]:
        return [index for index in self.entities if not self.implied or index != self.implied.index]

    @property
    def has_table(self) -> bool:
        """Whether it needs a table of its own, as an entity's columns cannot hold all that it says."""
        if len(self.entities) > 1:
            return True
        is_set_of_names = len(self.arguments) == 2 and not any(argument.number for argument in self.arguments)
        return self.owner is None and not is_set_of_names


@dataclass(frozen=True)
class GraphMapping:
    """How ground facts become tables. It is planned at fit and replayed on later facts."""

    node_types: dict[str, NodeType]
    placements: tuple[Placement, ...]
    target: tuple[str, ...]  # the type of each of its arguments
    comparisons: tuple[Comparison, ...] = ()

    @property
    def used(self) -> set[str]:
        """The names of the relations that the model reads."""
        compared = {comparison.predicate for comparison in self.comparisons}
        return compared | {placement.name for placement in self.placements}


def plan_mapping(
    relations: Sequence[Relation], target: Relation | None, comparisons: tuple[Comparison, ...], notes: list[Note]
) -> GraphMapping:
    """A relation with no facts, or with no argument that names an entity, gets no placement."""
    by_name = {relation.name: relation for relation in relations if relation.rows.height}
    arguments, node_types = find_node_types(list(by_name.values()), target, notes)
    placements = []
    for name, relation in by_name.items():
        placement = Placement(name, tuple(arguments[name, index] for index in range(relation.arity)))
        if placement.entities:
            placements.append(replace(placement, owner=_find_owner(placement, relation)))
    pairs = [placement for placement in placements if len(placement.entities) == 2 and placement.name not in LISTS]
    placements = [replace(placement, implied=_find_implied(placement, pairs, by_name)) for placement in placements]
    target_types = [arguments[target.name, index].type or "" for index in range(target.arity)] if target else []
    return GraphMapping(node_types, tuple(placements), tuple(target_types), comparisons)


def _find_owner(placement: Placement, relation: Relation) -> int | None:
    if placement.name in LISTS:
        return None
    unique = [index for index in placement.entities if relation.rows[:, index].is_unique().all()]
    owners = [index for index in unique if not placement.arguments[index].category]
    if not owners and len(placement.entities) < relation.arity:
        owners = unique  # an entity that acts as a value, such as a colour, is an owner only as a last resort
    return owners[0] if owners else None


def _find_implied(
    placement: Placement, pairs: list[Placement], relations: dict[str, Relation]
) -> ImpliedArgument | None:
    """For a relation of three entities, one that a relation of two implies, so that the other two can be an edge."""
    if len(placement.entities) != 3:
        return None
    rows = relations[placement.name].rows
    for index, by in permutations(placement.entities, 2):
        types = (placement.arguments[index].type, placement.arguments[by].type)
        for pair in pairs:
            pair_rows = relations[pair.name].rows
            for index_there, by_there in permutations(pair.entities):
                if (pair.arguments[index_there].type, pair.arguments[by_there].type) != types:
                    continue
                implied = ImpliedArgument(index, by, pair.name, (index_there, by_there))
                if pair_rows[:, by_there].is_unique().all() and not count_not_implied(implied, rows, pair_rows):
                    return implied
    return None


def count_not_implied(implied: ImpliedArgument, rows: pl.DataFrame, other: pl.DataFrame) -> int:
    """How many of `rows` have a pair of arguments that the other relation lacks."""
    here = [rows.columns[implied.index], rows.columns[implied.by]]
    there = [other.columns[index] for index in implied.indices_there]
    return rows.join(other, left_on=here, right_on=there, how="anti").height
