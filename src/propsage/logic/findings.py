"""A grounded program, as `inspect` returns it."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from propsage.errors import Note
from propsage.logic.columns import offers
from propsage.logic.engine import Grounding
from propsage.logic.node_types import Argument
from propsage.logic.program import Problem, note_omissions
from propsage.logic.rules import Derivation
from propsage.schema import Discovery, LinkFacts, TableFacts, TableSchema
from propsage.schema.findings import LogicDiscovery, PredicateFacts


def describe_problem(problem: Problem, notes: list[Note]) -> LogicDiscovery:
    mapping, tabulated = problem.program.mapping, problem.tabulated
    arguments = {placement.name: placement.arguments for placement in mapping.placements}
    arguments[problem.program.target] = tuple(map(Argument, mapping.target))
    counted = {problem.program.target: problem.labels(notes).height} if problem.grounding.target else {}
    listed = _listed(problem.grounding, arguments, counted, notes)
    facts = {name: _facts(table, tabulated.frames[name]) for name, table in tabulated.tables.items()}
    everything = (*listed["failures"], *notes)
    return LogicDiscovery(schema=tabulated.schema, notes=everything, facts=facts, leaks=(), reading=(), **listed)


def describe_rules(tables: Discovery, derivation: Derivation, notes: list[Note]) -> LogicDiscovery:
    usable = (offer for offer in offers(derivation.rules.setting).values() if offer.use in ("plain", "dated"))
    offered = tuple(f"{offer.name}/{len(offer.types)}" for offer in usable)
    listed = _listed(derivation.grounding, derivation.rules.derived, {}, notes)
    return LogicDiscovery(**vars(tables), offered=offered, **listed)


def _listed(
    grounding: Grounding, arguments: Mapping[str, Sequence[Argument]], counted: Mapping[str, int], notes: list[Note]
) -> dict[str, Any]:
    note_omissions(grounding.predicates, notes)
    predicates = tuple(
        PredicateFacts(
            name=one.name,
            place=one.place,
            types=tuple(
                argument.type or ("number" if argument.number else "value") for argument in arguments.get(one.name, ())
            ),
            count=counted.get(one.name, one.count),
            status=one.status,
            problem=one.problem,
        )
        for one in [*([grounding.target] if grounding.target else []), *grounding.predicates]
    )
    return {"predicates": predicates, "failures": tuple(grounding.failures), "remarks": tuple(notes)}


def _facts(table: TableSchema, frame: pl.DataFrame) -> TableFacts:
    links = tuple(
        LinkFacts(link=link, reason="an argument", matched=None, busiest=None, busiest_share=0, is_hub=False)
        for link in table.links
    )
    return TableFacts(rows=frame.height, sampled=False, columns={}, links=links)
