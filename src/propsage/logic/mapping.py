"""Decides, once, where each relation goes: into its subject's columns, into edges, or into nodes of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import polars as pl

from propsage.errors import Note
from propsage.logic.relations import LISTS, Relation
from propsage.logic.sorts import Argument, Sort, find_sorts


@dataclass(frozen=True)
class Shortcut:
    """An argument that needs no link, as another relation already ties it to a second one: a bond's molecule."""

    index: int
    by: int
    relation: str
    there: tuple[int, int]  # the indices of the same two in that relation


@dataclass(frozen=True)
class Placement:
    name: str
    arguments: tuple[Argument, ...]
    host: int | None = None  # each thing at this index has one fact, whose values become its columns
    shortcut: Shortcut | None = None

    @property
    def things(self) -> list[int]:
        return [index for index, argument in enumerate(self.arguments) if argument.type]

    @property
    def links(self) -> list[int]:
        return [index for index in self.things if not self.shortcut or index != self.shortcut.index]

    @property
    def has_table(self) -> bool:
        only_a_name = len(self.arguments) == 2 and not any(argument.number for argument in self.arguments)
        return len(self.things) > 1 or not (self.host is not None or only_a_name)


@dataclass(frozen=True)
class Mapping:
    sorts: dict[str, Sort]
    placements: tuple[Placement, ...]
    target: tuple[str, ...]  # the type of each of its arguments


def plan(relations: Sequence[Relation], target: Relation | None, notes: list[Note]) -> Mapping:
    relations = [relation for relation in relations if relation.rows.height]
    arguments, sorts = find_sorts(relations, target, notes)
    by_name = {relation.name: relation for relation in relations}
    placements = [
        _hosted(Placement(name, tuple(arguments[name, index] for index in range(relation.arity))), relation)
        for name, relation in by_name.items()
    ]
    placements = [placement for placement in placements if placement.things]
    pairs = [placement for placement in placements if len(placement.things) == 2]
    placements = [replace(placement, shortcut=_shortcut(placement, pairs, by_name)) for placement in placements]
    asked = [arguments[target.name, index].type or "" for index in range(target.arity)] if target else []
    return Mapping(sorts, tuple(placements), tuple(asked))


def _hosted(placement: Placement, relation: Relation) -> Placement:
    unique = [index for index in placement.things if relation.rows[:, index].is_unique().all()]
    # A thing that acts as a value, such as a colour, is a host only as a last resort.
    hosts = [index for index in unique if not placement.arguments[index].category]
    hosts = hosts or (unique if len(placement.things) < relation.arity else [])
    return replace(placement, host=hosts[0]) if hosts and placement.name not in LISTS else placement


def _shortcut(placement: Placement, pairs: list[Placement], relations: dict[str, Relation]) -> Shortcut | None:
    if len(placement.things) != 3:
        return None
    rows = relations[placement.name].rows
    for index, by in permutations(placement.things, 2):
        wanted = placement.arguments[index].type, placement.arguments[by].type
        for pair in pairs:
            for there in permutations(pair.things):
                if tuple(pair.arguments[at].type for at in there) != wanted or pair.name in LISTS:
                    continue
                shortcut, other = Shortcut(index, by, pair.name, (there[0], there[1])), relations[pair.name].rows
                if other[:, there[1]].is_unique().all() and not count_untied(shortcut, rows, other):
                    return shortcut
    return None


def count_untied(shortcut: Shortcut, rows: pl.DataFrame, other: pl.DataFrame) -> int:
    """How many facts have a pair of arguments that the other relation lacks."""
    here = [rows.columns[shortcut.index], rows.columns[shortcut.by]]
    return rows.join(other, left_on=here, right_on=[other.columns[at] for at in shortcut.there], how="anti").height
