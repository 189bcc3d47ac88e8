"""Predicates, lists and compound terms alike, as relations over constants."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from propsage.logic.engine import Grounding, Predicate, positions

LISTS = ("list", "lists")  # of other things, and of lists: a list, a position in it, and the item there


@dataclass(frozen=True, eq=False)
class Relation:
    name: str
    rows: pl.DataFrame  # a column per argument: "1", "2", ...
    types: tuple[tuple[str, ...], ...]  # per argument, as declared
    values: tuple[bool, ...]  # per argument, whether its modes mark it with #

    @property
    def arity(self) -> int:
        return len(self.types)


def of_predicate(predicate: Predicate) -> Relation:
    return Relation(predicate.name, predicate.rows[positions(len(predicate.types))], predicate.types, predicate.values)


def relations(grounding: Grounding) -> list[Relation]:
    grounded = [one for one in grounding.predicates if one.status in ("stated", "derived") and one.types]
    return [*map(of_predicate, grounded), *_structures(grounding.terms)]


def _structures(terms: pl.DataFrame) -> Iterator[Relation]:
    """A term f(a,b) is the relation `f/2 term` between itself, a and b."""
    for (functor,), parts in sorted(terms.partition_by("functor", as_dict=True).items()):
        if functor in LISTS:
            name, columns = functor, [parts["term"], parts["position"], parts["part"]]
        else:
            by_position = parts.partition_by("position")
            name, columns = f"{functor} term", [by_position[0]["term"], *(frame["part"] for frame in by_position)]
        rows = pl.DataFrame(dict(zip(positions(len(columns)), columns, strict=True)))
        yield Relation(name, rows, ((),) * len(columns), (False,) * len(columns))
