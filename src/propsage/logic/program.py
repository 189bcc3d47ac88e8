"""A logic program as a learning problem: read for `fit`, and again with more facts for a fitted model."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from propsage.errors import DataError, Note, nearest, plural
from propsage.logic import examples
from propsage.logic.budget import Budget
from propsage.logic.comparisons import plan_comparisons
from propsage.logic.constants import unquote
from propsage.logic.engine import Grounding, GroundingOptions, Predicate, ground, positions
from propsage.logic.files import ProgramFile, Source
from propsage.logic.loader import SourceLoader
from propsage.logic.mapping import GraphMapping, plan_mapping
from propsage.logic.relations import Relation, as_relation, relations_in
from propsage.logic.tabulation import Tabulated, constants_of_type, tabulate
from propsage.logic.wording import listing


@dataclass(frozen=True, kw_only=True)
class Program:
    """What a model remembers of the program that it was fitted on."""

    sources: tuple[Source, ...]
    budget: Budget
    target: str  # with its arity
    precomputed: tuple[str, ...]
    mapping: GraphMapping
    ignored: tuple[str, ...]
    within_examples: bool  # false in a model that was fitted on every combination of a rule's inputs

    @property
    def functor(self) -> str:
        return _without_arity(self.target)


@dataclass(frozen=True, eq=False)
class GroundedProblem:
    """A grounded program, its tables and its examples."""

    program: Program
    grounding: Grounding
    tabulated: Tabulated
    examples: pl.DataFrame  # as `Grounding.target` has them

    def labels(self, notes: list[Note]) -> pl.DataFrame:
        assert self.grounding.target is not None
        return examples.labelled(self.examples, self.grounding.target, self.program.mapping, notes)

    def kept_columns(self, keep: Collection[str]) -> frozenset[tuple[str, str]]:
        """The tables' columns that the leak check keeps, however well they give the label.

        They come from rules, from predicates that the declarations list, or from those that `keep` names. Any of these
        may rightly define the target.
        """
        kept = set(map(predicate_in, keep))
        _check_names(kept, self.grounding.predicates)
        checked = {
            predicate.name
            for predicate in self.grounding.predicates
            if predicate.status != "derived" and not predicate.listed
            if predicate.name not in kept and _without_arity(predicate.name) not in kept
        }
        return frozenset(column for column, name in self.tabulated.origins.items() if name not in checked)


def read_problem(
    files: Sequence[ProgramFile], budget: Budget, ignore: Collection[str], notes: list[Note]
) -> GroundedProblem:
    """Ground a program and plan its tables. Predicates that failed are left for `Grounding.check` to raise."""
    loader = SourceLoader((), files, notes)
    options = GroundingOptions(budget=budget, ignored=tuple(map(predicate_in, ignore)), within_examples=True)
    grounding = ground(loader, options, notes)
    _check_names(options.ignored, grounding.predicates)
    target = grounding.target
    relations = relations_in(grounding)
    comparisons = plan_comparisons(grounding.comparisons)
    mapping = plan_mapping(relations, as_relation(target) if target else None, comparisons, notes)
    program = Program(
        sources=tuple(loader.sources),
        budget=budget,
        target=target.name if target else "",
        precomputed=grounding.precomputed,
        mapping=mapping,
        ignored=options.ignored,
        within_examples=options.within_examples,
    )
    predicates = tuple(_mark_if_unused(predicate, mapping) for predicate in grounding.predicates)
    rows = examples.examples_from(target, 0, notes) if target else pl.DataFrame()
    return _problem(program, replace(grounding, predicates=predicates), relations, rows, notes)


def extend_problem(program: Program, files: Sequence[ProgramFile], notes: list[Note]) -> GroundedProblem:
    """The remembered program with more files, in the tables that were planned for it. Its examples are the new ones."""
    loader = SourceLoader(program.sources, files, notes)
    options = GroundingOptions(
        budget=program.budget,
        target=(unquote(pl.Series([program.functor]))[0], len(program.mapping.target)),
        precomputed=program.precomputed,
        ignored=program.ignored,
        within_examples=program.within_examples,
    )
    remarks: list[Note] = []
    grounding = ground(loader, options, remarks)
    used = program.mapping.used
    grounding.check(used)
    assert grounding.target is not None
    new_files = {source.name for source in loader.sources[len(program.sources) :]}
    notes += [note for note in remarks if note.place.split(", line")[0] in new_files]
    for predicate in grounding.predicates:
        if predicate.name not in used and predicate.count and predicate.place.split(", line")[0] in new_files:
            text = (
                f"{plural(predicate.count, 'fact is', 'facts are')} not in the graph, as the model was not "
                "trained on this predicate"
            )
            notes.append(Note("dropped", predicate.name, text, predicate.count))
    rows = examples.examples_from(grounding.target, len(program.sources), notes)
    return _problem(program, grounding, relations_in(grounding), rows, notes)


def _problem(
    program: Program, grounding: Grounding, relations: list[Relation], rows: pl.DataFrame, notes: list[Note]
) -> GroundedProblem:
    _note_unmentioned(program, relations, rows, notes)
    return GroundedProblem(program, grounding, tabulate(program.mapping, grounding, relations, notes), rows)


def _note_unmentioned(program: Program, relations: list[Relation], rows: pl.DataFrame, notes: list[Note]) -> None:
    """Report the examples' constants that no fact mentions, which are often misspelt."""
    mapping = program.mapping
    # A rule such as `light(X) :- \+ heavy(X)` holds for any constant, even a misspelt one.
    facts = {relation.name: relation.rows for relation in relations if not (relation.derived and relation.arity == 1)}
    for column, name in zip(positions(len(mapping.target)), mapping.target, strict=True):
        node_type = mapping.node_types[name]
        known = pl.concat([pl.Series(dtype=pl.String), *constants_of_type(name, mapping, facts)])
        if known.is_empty() or node_type.categorical or node_type.numeric:
            continue
        if unknown := rows[column].filter(~rows[column].is_in(known.implode())).unique(maintain_order=True).to_list():
            text = f"no usable fact mentions {plural(len(unknown), 'constant')} of its examples: {listing(unknown)}"
            notes.append(Note("unmatched", program.target, text, len(unknown)))


def predicate_in(name: str) -> str:
    """The predicate that a user means, who may name it or a column that came from it.

    >>> [predicate_in(name) for name in ("act", "act/2", "drug.act/2[2]", "f/1[1].act/2[2] name", "near/2.1")]
    ['act', 'act/2', 'act/2', 'act/2', 'near/2']
    """
    indicators = re.findall(r"(?:^|\.)(\w+/\d+)", name)
    return indicators[-1] if indicators else name


def _without_arity(indicator: str) -> str:
    return indicator.rpartition("/")[0]


def _check_names(wanted: Collection[str], predicates: Sequence[Predicate]) -> None:
    names = [predicate.name for predicate in predicates]
    for name in wanted:
        if name not in names and name not in map(_without_arity, names):
            raise DataError(f"The program has no predicate {name!r}. {nearest(name, names)}")


def _mark_if_unused(predicate: Predicate, mapping: GraphMapping) -> Predicate:
    """The predicate, marked as left out and with the reason, if the mapping has no place for it."""
    if not predicate.is_grounded or predicate.name in mapping.used:
        return predicate
    if not predicate.types:
        problem = "has no arguments, and so is the same for every example"
    elif predicate.count:
        problem = "relates only values, which the model reads directly"
    elif predicate.has_several_inputs:
        problem = "has no answers for inputs that meet in one example. Modes must lead to them within set(i, N) steps"
    else:
        problem = "has no answers"
    return replace(predicate, status="left", problem=problem)


def note_omissions(predicates: Sequence[Predicate], notes: list[Note]) -> None:
    """Report the predicates that are not in the graph."""
    for predicate in predicates:
        if predicate.status == "left":
            text = f"{predicate.name} {predicate.problem}"
            notes.append(Note("dropped", predicate.place, text, predicate.count or None))
    if unlisted := [predicate for predicate in predicates if predicate.status == "unlisted"]:
        text = f"not listed as usable, so only rules read them: {listing([predicate.name for predicate in unlisted])}"
        notes.append(Note("dropped", "The declarations", text, sum(predicate.count for predicate in unlisted)))
