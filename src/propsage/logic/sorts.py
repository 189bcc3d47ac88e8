"""Which arguments name things and which hold values, and which of them name things of one type."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from propsage.errors import Note
from propsage.logic.constants import INTEGER, is_number
from propsage.logic.relations import LISTS, Relation

Slot = tuple[str, int]  # a relation's name, and an argument's index

# A type's names are features if each recurs: a few names twice over, or a vocabulary many times over.
_FEW, _MANY = 64, 4096
_RECURS, _RECURS_OFTEN = 2, 10


@dataclass(frozen=True)
class Argument:
    type: str | None = None  # its constants are nodes of this type
    number: bool = False
    category: bool = False


@dataclass(frozen=True)
class Sort:
    """A node type."""

    named: bool  # its constants act as values, so those of the facts about a thing are its features
    measured: bool  # some are numbers, whose size is a feature
    names: tuple[str, ...]  # if it is named and they are few, which of them a node is, is a feature too


@dataclass(frozen=True, eq=False)
class _Column:
    relation: Relation
    index: int
    distinct: pl.Series
    numeric: bool
    whole: bool

    @property
    def slot(self) -> Slot:
        return self.relation.name, self.index

    @property
    def declared(self) -> tuple[str, ...]:
        return self.relation.types[self.index]

    @property
    def marked(self) -> bool:
        return self.relation.values[self.index]


class _Groups:
    """Disjoint sets."""

    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def find(self, member: Hashable) -> Hashable:
        while (parent := self._parent.get(member, member)) != member:
            self._parent[member] = member = self._parent.get(parent, parent)
        return member

    def join(self, first: Hashable, second: Hashable) -> None:
        self._parent[self.find(second)] = self.find(first)


def find_sorts(
    relations: Sequence[Relation], target: Relation | None, notes: list[Note]
) -> tuple[dict[Slot, Argument], dict[str, Sort]]:
    columns = [column for relation in [*([target] if target else []), *relations] for column in _columns(relation)]
    identifiers = _identifiers(columns, target, notes)
    things = [
        column
        for column in columns
        if column.relation is target or column in identifiers or not (column.numeric or column.marked)
    ]
    arguments = {
        column.slot: Argument(
            number=column.numeric, category=not column.numeric or (column.marked and _is_code(column))
        )
        for column in columns
    }
    sorts = {}
    for name, members in _types(things, identifiers, notes).items():
        sorts[name] = _sort(members, target)
        for column in members:
            arguments[column.slot] = Argument(name, category=sorts[name].named and column.index > 0)
    return arguments, sorts


def _columns(relation: Relation) -> list[_Column]:
    found = []
    for index, series in enumerate(relation.rows):
        distinct = series.unique()
        numeric = bool(len(distinct) and is_number(distinct).all())
        found.append(_Column(relation, index, distinct, numeric, numeric and distinct.str.contains(INTEGER).all()))
    return found


def _is_code(column: _Column) -> bool:
    return column.whole and len(column.distinct) <= _FEW


def _identifiers(columns: list[_Column], target: Relation | None, notes: list[Note]) -> set[_Column]:
    """Whole numbers name things where facts are about them, or where examples are."""
    whole = [
        column for column in columns if column.whole and not column.marked and column.slot not in map(_index_of, LISTS)
    ]
    asked = [column for column in whole if column.relation is target]
    described = {column.relation.name for column in columns if not column.numeric}
    described |= {column.relation.name for column in columns if len(set(column.relation.types)) > 1}
    subjects = asked + [
        column
        for column in whole
        if column.index == 0
        and (column.relation.name in described or column.relation.arity == 1 or (asked and not column.declared))
    ]
    types = {name for column in subjects for name in column.declared}
    found = {*subjects, *(column for column in whole if types & set(column.declared))}
    everyone = pl.concat([column.distinct for column in subjects]).unique().implode() if subjects else None
    for column in whole:
        if everyone is None or column in found or column.declared or not column.distinct.is_in(everyone).all():
            continue
        if any(2 * one.distinct.is_in(column.distinct.implode()).sum() >= len(one.distinct) > 2 for one in subjects):
            found.add(column)
            text = f"the numbers in argument {column.index + 1} name things. If they are amounts, declare its types"
            notes.append(Note("guessed", column.relation.name, text))
    return found


def _index_of(kind: str) -> Slot:
    return kind, 1


def _types(things: list[_Column], identifiers: set[_Column], notes: list[Note]) -> dict[str, list[_Column]]:
    """Arguments share a type if they are declared to, or else if they share a constant."""
    groups = _Groups()
    for number, column in enumerate(things):
        for name in column.declared:
            groups.join(name, number)
    by_declaration = [groups.find(number) for number in range(len(things))]
    shared: Counter[tuple[Hashable, ...]] = Counter()
    sizes: Counter[Hashable] = Counter()
    for members, numeric, count in _company(things, identifiers):
        if loose := [number for number in members if not things[number].declared]:
            for number in members:
                groups.join(loose[0], number)
        declared = sorted({by_declaration[number] for number in members if things[number].declared}, key=str)
        if not numeric:  # user 7 and film 7 are two things
            sizes.update(dict.fromkeys(declared, count))
            shared.update(dict.fromkeys(combinations(declared, 2), count))
    for (first, second), count in shared.items():
        if 2 * count >= min(sizes[first], sizes[second]):
            groups.join(first, second)

    grouped: dict[Hashable, list[_Column]] = {}
    for number, column in enumerate(things):
        grouped.setdefault(groups.find(number), []).append(column)
    types: dict[str, list[_Column]] = {}
    for columns in grouped.values():
        names = sorted({name for column in columns for name in column.declared})
        name = "+".join(names) or f"{columns[0].relation.name}[{columns[0].index + 1}]"
        if len(names) > 1:
            notes.append(Note("guessed", name, "these declared types share their constants, and are one node type"))
        types[name] = columns
    return types


def _company(things: list[_Column], identifiers: set[_Column]) -> list[tuple[list[int], bool, int]]:
    """Each set of columns that some constants share, whether those are numbers, and how many they are."""
    frames = [
        pl.DataFrame({"constant": column.distinct, "numeric": numeric, "column": number})
        .filter(pl.col("constant") != "[]")
        .filter(~pl.col("numeric") | (column in identifiers))
        for number, column in enumerate(things)
        for numeric in [is_number(column.distinct)]
    ]
    if not frames:
        return []
    sets = pl.concat(frames).group_by("constant", "numeric").agg("column")
    return sorted(sets.group_by("column", "numeric").len().iter_rows())


def _sort(members: list[_Column], target: Relation | None) -> Sort:
    constants = pl.concat([column.distinct for column in members]).unique()
    facts = [column for column in members if column.relation is not target]
    is_subject = any(column.index == 0 and column.relation.arity > 1 for column in facts)
    has_numbers = bool(is_number(constants).any())
    few = len(constants) <= _FEW
    if asked := [column for column in members if column.relation is target]:
        # The name or number of what an example is about would only let the model memorise it.
        named = few and not is_subject and all(column.index > 0 for column in asked)
        measured = has_numbers and not is_subject
    else:
        uses = sum(column.relation.rows.height for column in facts if column.index > 0) / max(len(constants), 1)
        named = uses >= _RECURS if few else len(constants) <= _MANY and not is_subject and uses >= _RECURS_OFTEN
        measured = has_numbers and not (is_subject and all(column.whole for column in members))
    return Sort(named, measured, tuple(constants.sort()) if named and few else ())
