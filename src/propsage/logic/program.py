"""A logic program as a task: for `fit`, and again with more facts for a fitted model."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from propsage.errors import DataError, Note, nearest
from propsage.logic import examples
from propsage.logic.budget import Budget
from propsage.logic.constants import unquote
from propsage.logic.engine import Grounding, Order, Predicate, ground, listing, positions
from propsage.logic.files import Named, Shelf, Source
from propsage.logic.mapping import Mapping, plan
from propsage.logic.relations import Relation, of_predicate, relations
from propsage.logic.tabulation import Tabulated, mentioned, tabulate


@dataclass(frozen=True, kw_only=True)
class Program:
    """What a model remembers of the program that it was fitted on."""

    sources: tuple[Source, ...]
    budget: Budget
    target: str  # with its arity
    precomputed: tuple[str, ...]
    mapping: Mapping
    ignored: tuple[str, ...]

    @property
    def functor(self) -> str:
        return self.target.rpartition("/")[0]


@dataclass(frozen=True, eq=False)
class Problem:
    program: Program
    grounding: Grounding
    tabulated: Tabulated
    examples: pl.DataFrame  # as `Grounding.target` has them

    def labels(self, notes: list[Note]) -> pl.DataFrame:
        assert self.grounding.target is not None
        return examples.labelled(self.examples, self.grounding.target, self.program.mapping, notes)

    def insisted(self, keep: Collection[str]) -> frozenset[tuple[str, str]]:
        """What is no leak. A rule, or a predicate that the declarations list, may well define the target exactly."""
        predicates, meant = self.grounding.predicates, set(map(predicate_in, keep))
        check_named(meant, predicates)
        meant |= {one.name for one in predicates if one.status == "derived" or one.listed}
        stated = {one.name for one in predicates if not {one.name, one.name.rpartition("/")[0]} & meant}
        return frozenset(place for place, name in self.tabulated.origins.items() if name not in stated)


def read_problem(named: Sequence[Named], budget: Budget, ignore: Collection[str], notes: list[Note]) -> Problem:
    shelf = Shelf((), named, notes)
    ignored = tuple(map(predicate_in, ignore))
    grounding = ground(shelf, Order(budget=budget, ignored=ignored), notes)
    check_named(ignored, grounding.predicates)
    target, found = grounding.target, relations(grounding)
    mapping = plan(found, of_predicate(target) if target else None, notes)
    rows = examples.written_since(target, 0, notes) if target else pl.DataFrame()
    program = Program(
        sources=tuple(shelf.sources),
        budget=budget,
        target=target.name if target else "",
        precomputed=grounding.precomputed,
        mapping=mapping,
        ignored=ignored,
    )
    grounding = replace(grounding, predicates=tuple(_settled(one, program) for one in grounding.predicates))
    return _problem(program, grounding, found, rows, notes)


def extend_problem(program: Program, named: Sequence[Named], notes: list[Note]) -> Problem:
    """The remembered program with more files, in the tables that were planned for it."""
    target = unquote(pl.Series([program.functor]))[0], len(program.mapping.target)
    shelf, remarks = Shelf(program.sources, named, notes), list[Note]()
    order = Order(budget=program.budget, target=target, precomputed=program.precomputed, ignored=program.ignored)
    grounding = ground(shelf, order, remarks)
    placed = {placement.name for placement in program.mapping.placements}
    grounding.check(placed)
    assert grounding.target is not None
    new = tuple(source.name for source in shelf.sources[len(program.sources) :])
    notes += [note for note in remarks if note.place.split(", line")[0] in new]
    for predicate in grounding.predicates:
        if predicate.name not in placed and predicate.count and predicate.place.split(", line")[0] in new:
            text = f"{predicate.count:,} facts are not in the graph, as the model was not trained on this predicate"
            notes.append(Note("dropped", predicate.name, text, predicate.count))
    rows = examples.written_since(grounding.target, len(program.sources), notes)
    return _problem(program, grounding, relations(grounding), rows, notes)


def _problem(
    program: Program, grounding: Grounding, found: list[Relation], rows: pl.DataFrame, notes: list[Note]
) -> Problem:
    # A rule such as `light(X) :- \+ heavy(X)` holds for any constant, even a misspelt one.
    vacuous = {one.name for one in grounding.predicates if one.status == "derived" and len(one.types) == 1}
    mapping, facts = program.mapping, {one.name: one.rows for one in found if one.name not in vacuous}
    for column, name in zip(positions(len(mapping.target)), mapping.target, strict=True):
        known = pl.concat([pl.Series(dtype=pl.String), *mentioned(name, mapping, facts)])
        strangers = rows[column].filter(~rows[column].is_in(known.implode())).unique(maintain_order=True).to_list()
        if strangers and len(known) and not (mapping.sorts[name].named or mapping.sorts[name].measured):
            text = f"no usable fact mentions {len(strangers):,} constants of its examples: {listing(strangers)}"
            notes.append(Note("unmatched", program.target, text, len(strangers)))
    asked = of_predicate(grounding.target).rows if grounding.target else pl.DataFrame()
    return Problem(program, grounding, tabulate(mapping, found, asked, notes), rows)


def predicate_in(name: str) -> str:
    """A predicate may be named as such, or by a column that a warning gave.

    >>> [predicate_in(name) for name in ("act", "act/2", "drug.act/2[2]", "f/1[1].act/2[2] name", "near/2.1")]
    ['act', 'act/2', 'act/2', 'act/2', 'near/2']
    """
    return (re.findall(r"(?:^|\.)(\w+/\d+)", name) or [name])[-1]


def check_named(wanted: Collection[str], predicates: Sequence[Predicate]) -> None:
    names = [predicate.name for predicate in predicates]
    for name in wanted:
        if not any(name in (known, known.rpartition("/")[0]) for known in names):
            raise DataError(f"The program has no predicate {name!r}. {nearest(name, names)}")


def _settled(predicate: Predicate, program: Program) -> Predicate:
    """The predicate, with the reason if it has no place in the graph."""
    placed = any(placement.name == predicate.name for placement in program.mapping.placements)
    if placed or predicate.status not in ("stated", "derived"):
        return predicate
    if not predicate.types:
        return replace(predicate, status="left", problem="has no arguments, and so is the same for every example")
    problem = "relates only values, which the model reads directly" if predicate.count else "has no answers"
    return replace(predicate, status="left", problem=problem)


def note_omissions(predicates: Sequence[Predicate], notes: list[Note]) -> None:
    for predicate in predicates:
        if predicate.status == "left":
            text = f"{predicate.name} {predicate.problem}"
            notes.append(Note("dropped", predicate.place, text, predicate.count or None))
    if unlisted := [one for one in predicates if one.status == "unlisted"]:
        text = f"not listed as usable, so only rules read them: {listing([one.name for one in unlisted])}"
        notes.append(Note("dropped", "The declarations", text, sum(one.count for one in unlisted)))
