"""Predicates, lists and compound terms alike, as relations over constants."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from propsage.logic.engine import Grounding, Predicate, positions

# The relations between a list, a position in it and the item there: for lists of other items, and for lists of lists.
LISTS = ("list", "lists")


@dataclass(frozen=True, eq=False)
class Relation:
    name: str
    rows: pl.DataFrame  # a column per argument: "1", "2", ...
    types: tuple[tuple[str, ...], ...]  # per argument, as declared
    values: tuple[bool, ...]  # per argument, whether its modes mark it with #
    derived: bool = False  # by a rule

    @property
    def arity(self) -> int:
        return len(self.types)


def as_relation(predicate: Predicate) -> Relation:
    rows = predicate.rows[positions(predicate.arity)]
    return Relation(predicate.name, rows, predicate.types, predicate.values, derived=predicate.status == "derived")


def relations_in(grounding: Grounding) -> list[Relation]:
    """A relation for each grounded predicate that has arguments, and for each kind of term in them."""
    predicates = [predicate for predicate in grounding.predicates if predicate.is_grounded and predicate.types]
    return [*map(as_relation, predicates), *_term_relations(grounding.terms)]


def _term_relations(terms: pl.DataFrame) -> Iterator[Relation]:
    """A term f(a,b) is the relation `f/2 term` between itself, a and b."""
    for (functor,), parts in sorted(terms.partition_by("functor", as_dict=True).items()):
        if functor in LISTS:
            name = functor
            columns = [parts["term"], parts["position"], parts["part"]]
        else:
            name = f"{functor} term"
            by_position = parts.partition_by("position")
            columns = [by_position[0]["term"], *(frame["part"] for frame in by_position)]
        rows = pl.DataFrame(dict(zip(positions(len(columns)), columns, strict=True)))
        yield Relation(name, rows, types=((),) * len(columns), values=(False,) * len(columns))
