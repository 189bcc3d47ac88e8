"""Which arguments name entities and which hold values, and which of them name entities of one type."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import polars as pl

from propsage.errors import Note
from propsage.logic.constants import INTEGER, is_number
from propsage.logic.relations import LISTS, Relation

ArgumentKey = tuple[str, int]  # a relation's name, and an argument's index

# A type's constants are categories if each recurs: a few names twice over, or a vocabulary many times over.
_FEW = 64
_USES_OF_FEW = 2
_MANY = 4096
_USES_OF_MANY = 10
_LIST_POSITIONS = {(name, 1) for name in LISTS}


@dataclass(frozen=True)
class Argument:
    """How one argument of a relation is read. It may be read in several of these ways."""

    type: str | None = None  # its constants are nodes of this type
    number: bool = False
    category: bool = False


@dataclass(frozen=True)
class NodeType:
    categorical: bool  # its constants, such as colours, are also categories of the entities that they describe
    numeric: bool  # some are numbers, whose size is a feature
    names: tuple[str, ...]  # if they are categorical and few, all of them: which one a node is, is then a feature


@dataclass(frozen=True, eq=False)
class _Column:
    """The constants in one argument of a relation."""

    relation: Relation
    index: int
    distinct: pl.Series
    numeric: bool
    integer: bool

    @property
    def key(self) -> ArgumentKey:
        return self.relation.name, self.index

    @property
    def declared(self) -> tuple[str, ...]:
        return self.relation.types[self.index]

    @property
    def marked(self) -> bool:
        """Whether its modes mark it with #."""
        return self.relation.values[self.index]


class _Overlap(NamedTuple):
    """Constants that stand in just the same columns."""

    columns: list[int]
    numeric: bool
    constants: int


class _DisjointSets:
    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def find(self, member: Hashable) -> Hashable:
        while (parent := self._parent.get(member, member)) != member:
            grandparent = self._parent.get(parent, parent)
            self._parent[member] = grandparent
            member = grandparent
        return member

    def join(self, first: Hashable, second: Hashable) -> None:
        self._parent[self.find(second)] = self.find(first)


def find_node_types(
    relations: Sequence[Relation], target: Relation | None, notes: list[Note]
) -> tuple[dict[ArgumentKey, Argument], dict[str, NodeType]]:
    """How each argument is read, and the node types that this gives, by name."""
    everything = [target, *relations] if target else relations
    columns = [column for relation in everything for column in _columns(relation)]
    identifiers = _integer_identifiers(columns, target, notes)
    entities = [
        column
        for column in columns
        if column.relation is target or column in identifiers or not (column.numeric or column.marked)
    ]
    arguments = {column.key: Argument(number=column.numeric, category=_is_category(column)) for column in columns}
    node_types = {}
    for name, members in _group_by_type(entities, identifiers, notes).items():
        node_types[name] = _node_type(members, target)
        for column in members:
            arguments[column.key] = Argument(name, category=node_types[name].categorical and column.index > 0)
    return arguments, node_types


def _columns(relation: Relation) -> list[_Column]:
    columns = []
    for index, series in enumerate(relation.rows):
        distinct = series.unique()
        numeric = bool(len(distinct) and is_number(distinct).all())
        integer = numeric and distinct.str.contains(INTEGER).all()
        columns.append(_Column(relation, index, distinct, numeric, integer))
    return columns


def _is_category(column: _Column) -> bool:
    is_code = column.marked and column.integer and len(column.distinct) <= _FEW
    return is_code or not column.numeric


def _compares_numbers(relation: Relation) -> bool:
    """Whether it is a rule such as `gteq(+age, #int)` or `older(+age, +age)`, whose first argument is an amount."""
    if not relation.derived or relation.arity < 2 or not all(is_number(series).all() for series in relation.rows):
        return False
    others = zip(relation.values[1:], relation.types[1:], strict=True)
    return all(marked or set(types) & set(relation.types[0]) for marked, types in others)


def _integer_identifiers(columns: list[_Column], target: Relation | None, notes: list[Note]) -> set[_Column]:
    """The columns of whole numbers that name entities: those that examples or facts are about, and their like."""
    integers = [column for column in columns if column.integer and not column.marked]
    integers = [column for column in integers if column.key not in _LIST_POSITIONS]
    asked = [column for column in integers if column.relation is target]
    with_names = {column.relation.name for column in columns if not column.numeric}

    def is_described(column: _Column) -> bool:
        relation = column.relation
        if column.index > 0 or _compares_numbers(relation):
            return False
        has_other_types = len(set(relation.types)) > 1
        like_examples = bool(asked) and not column.declared
        return relation.name in with_names or has_other_types or relation.arity == 1 or like_examples

    subjects = [*asked, *filter(is_described, integers)]
    if not subjects:
        return set()
    types = {name for column in subjects for name in column.declared}
    identifiers = {*subjects, *(column for column in integers if types & set(column.declared))}
    known = pl.concat([column.distinct for column in subjects]).unique().implode()
    for column in integers:
        if column in identifiers or column.declared or not column.distinct.is_in(known).all():
            continue
        if any(_holds_half_of(column, subject) for subject in subjects):
            identifiers.add(column)
            text = f"the numbers in argument {column.index + 1} name things. If they are amounts, declare its types"
            notes.append(Note("guessed", column.relation.name, text))
    return identifiers


def _holds_half_of(column: _Column, other: _Column) -> bool:
    shared = other.distinct.is_in(column.distinct.implode()).sum()
    return len(other.distinct) > 2 and 2 * shared >= len(other.distinct)


def _group_by_type(entities: list[_Column], identifiers: set[_Column], notes: list[Note]) -> dict[str, list[_Column]]:
    """Arguments share a type if they are declared to, or if one is undeclared and they share a constant.

    Two declared types are merged if they share half the names of the smaller.
    """
    sets = _DisjointSets()
    for number, column in enumerate(entities):
        for name in column.declared:
            sets.join(name, number)
    declared_type = [sets.find(number) for number in range(len(entities))]
    shared: Counter[tuple[Hashable, ...]] = Counter()
    sizes: Counter[Hashable] = Counter()
    for overlap in _overlaps(entities, identifiers):
        if undeclared := [number for number in overlap.columns if not entities[number].declared]:
            for number in overlap.columns:
                sets.join(undeclared[0], number)
        declared = sorted({declared_type[number] for number in overlap.columns if entities[number].declared}, key=str)
        if not overlap.numeric:  # user 7 and film 7 are two entities
            sizes.update(dict.fromkeys(declared, overlap.constants))
            shared.update(dict.fromkeys(combinations(declared, 2), overlap.constants))
    for (first, second), count in shared.items():
        if 2 * count >= min(sizes[first], sizes[second]):
            sets.join(first, second)

    groups: dict[Hashable, list[_Column]] = {}
    for number, column in enumerate(entities):
        groups.setdefault(sets.find(number), []).append(column)
    return {_type_name(columns, notes): columns for columns in groups.values()}


def _type_name(columns: list[_Column], notes: list[Note]) -> str:
    declared = sorted({name for column in columns for name in column.declared})
    name = "+".join(declared) or f"{columns[0].relation.name}[{columns[0].index + 1}]"
    if len(declared) > 1:
        notes.append(Note("guessed", name, "these declared types share their constants, and are one node type"))
    return name


def _overlaps(entities: list[_Column], identifiers: set[_Column]) -> list[_Overlap]:
    """The empty list, and numbers that are amounts, stand anywhere by chance and so are not counted."""
    frames = []
    for number, column in enumerate(entities):
        frame = pl.DataFrame({"constant": column.distinct, "numeric": is_number(column.distinct), "column": number})
        frame = frame.filter(pl.col("constant") != "[]")
        frames.append(frame if column in identifiers else frame.filter(~pl.col("numeric")))
    if not frames:
        return []
    columns_of_constant = pl.concat(frames).group_by("constant", "numeric").agg("column")
    counts = columns_of_constant.group_by("column", "numeric").len()
    return sorted(_Overlap(*row) for row in counts.iter_rows())


def _node_type(members: list[_Column], target: Relation | None) -> NodeType:
    constants = pl.concat([column.distinct for column in members]).unique()
    facts = [column for column in members if column.relation is not target]
    asked = [column for column in members if column.relation is target]
    about_it = [column.relation for column in facts if column.index == 0 and column.relation.arity > 1]
    is_subject = not all(map(_compares_numbers, about_it))
    has_numbers = bool(is_number(constants).any())
    few = len(constants) <= _FEW
    if asked:
        # The name or number of what an example is about would only let the model memorise it.
        categorical = few and not is_subject and all(column.index > 0 for column in asked)
        numeric = has_numbers and not is_subject
    else:
        uses = sum(column.relation.rows.height for column in facts if column.index > 0) / max(len(constants), 1)
        is_vocabulary = len(constants) <= _MANY and not is_subject and uses >= _USES_OF_MANY
        categorical = uses >= _USES_OF_FEW if few else is_vocabulary
        numeric = has_numbers and not (is_subject and all(column.integer for column in members))
    return NodeType(categorical, numeric, tuple(constants.sort()) if categorical and few else ())
