"""A grounded program, as `inspect` returns it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from propsage.errors import Note
from propsage.logic.columns import table_predicates
from propsage.logic.engine import Predicate
from propsage.logic.node_types import Argument
from propsage.logic.program import GroundedProblem, note_omissions
from propsage.logic.rules import Derivation
from propsage.schema import Discovery, LinkFacts, TableFacts, TableSchema
from propsage.schema.findings import LogicDiscovery, PredicateFacts


def describe_problem(problem: GroundedProblem, notes: list[Note]) -> LogicDiscovery:
    """A program's predicates, and the tables that they become."""
    mapping = problem.program.mapping
    grounding = problem.grounding
    tabulated = problem.tabulated
    arguments = {placement.name: placement.arguments for placement in mapping.placements}
    compared = Counter(grounding.comparisons.filter(position="0")["predicate"])
    predicates = []
    for predicate in grounding.predicates:
        described = _describe(predicate, arguments.get(predicate.name, ()))
        if predicate.status == "derived":
            described = replace(described, count=predicate.count + compared[predicate.name])
        predicates.append(described)
    if grounding.target:
        target = _describe(grounding.target, [Argument(node_type) for node_type in mapping.target])
        predicates.insert(0, replace(target, count=problem.labels(notes).height))
    note_omissions(grounding.predicates, notes)
    return LogicDiscovery(
        schema=tabulated.schema,
        notes=(*grounding.failures, *notes),
        facts={name: _table_facts(table, tabulated.frames[name]) for name, table in tabulated.tables.items()},
        leaks=(),
        reading=(),
        predicates=tuple(predicates),
        failures=tuple(grounding.failures),
        remarks=tuple(notes),
    )


def describe_rules(tables: Discovery, derivation: Derivation, notes: list[Note]) -> LogicDiscovery:
    """What was discovered of the tables, with the predicates that rules may call and those that they derive."""
    grounding = derivation.grounding
    arguments = derivation.rules.derived
    callees = table_predicates(derivation.rules.context).values()
    note_omissions(grounding.predicates, notes)
    return LogicDiscovery(
        **vars(tables),
        offered=tuple(f"{callee.name}/{len(callee.types)}" for callee in callees if callee.is_callable),
        predicates=tuple(_describe(predicate, arguments.get(predicate.name, ())) for predicate in grounding.predicates),
        failures=tuple(grounding.failures),
        remarks=tuple(notes),
    )


def _describe(predicate: Predicate, arguments: Sequence[Argument]) -> PredicateFacts:
    return PredicateFacts(
        name=predicate.name,
        place=predicate.place,
        types=tuple(argument.type or ("number" if argument.number else "value") for argument in arguments),
        count=predicate.count,
        status=predicate.status,
        problem=predicate.problem,
    )


def _table_facts(table: TableSchema, frame: pl.DataFrame) -> TableFacts:
    links = tuple(
        LinkFacts(link=link, reason="an argument", matched=None, busiest=None, busiest_share=0, is_hub=False)
        for link in table.links
    )
    return TableFacts(rows=frame.height, sampled=False, columns={}, links=links)
