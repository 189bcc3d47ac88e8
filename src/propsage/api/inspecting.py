"""Reading data and working out its schema, which needs no torch."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from propsage import discovery, logic, sources
from propsage.api import bare_frames
from propsage.errors import Note, SettingError, argument
from propsage.schema import Discovery, PartialSchema, read_schema
from propsage.sources.stores import split_store
from propsage.tables import Tables


def inspect(
    data: Any,
    *,
    schema: Any = None,
    ignore: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    time: str | Sequence[str] = (),
    pos: Any = None,
    neg: Any = None,
    budget: Mapping[str, Any] | None = None,
) -> Discovery:
    """Work out the tables' keys, links, times and column kinds, without fitting anything.

    Args:
        data: As for `fit`.
        schema: A YAML file, or a dict of the same shape. Whatever it leaves out is inferred.
        ignore: Tables, or columns as "TABLE.COLUMN", to leave out.
        keep: Columns, as "TABLE.COLUMN", to read even though they look like leaks.
        time: Tables' time columns, as "TABLE.COLUMN".
        pos: A logic program's positive examples, as for `fit`.
        neg: Its negative examples.
        budget: Limits on grounding a logic program, as for `fit`.

    Returns:
        The `schema`, the `notes` with the reason for each guess, and what is `hidden` until it was known. For a logic
        program or rules over tables, `predicates` has each one's types and count, or why it has none.

    Example:
        `propsage.inspect("shop/").schema.tables["payments"].time`
    """
    limits = logic.choose_budget(budget)
    data = bare_frames.for_target(data, None)[0]
    notes: list[Note] = []
    rules, rest = logic.split_programs(data, expect_program=pos is not None or neg is not None)
    check_logic(rules, rest, pos=pos, neg=neg, budget=budget, for_tables=(schema, time or None))
    if rules and not rest:
        problem = logic.read_problem(logic.list_files(rules, notes, pos=pos, neg=neg), limits, as_list(ignore), notes)
        return logic.describe_problem(problem, notes)
    tables, stated = read_with_schema(rest if rules else data, schema, as_list(ignore))
    discovered = discovery.discover(tables, stated, ignore=as_list(ignore), times=as_list(time), keep=as_list(keep))
    discovered = replace(discovered, notes=tuple(dict.fromkeys([*tables.notes, *discovered.notes])))
    if not rules:
        return discovered
    is_dated = any(table.time for table in discovered.schema.tables.values())
    context = logic.RuleContext(schema=discovered.schema, timed=is_dated)
    derivation = logic.derive(logic.list_files(rules, notes), tables.frames, context, limits, notes)
    return logic.describe_rules(discovered, derivation, notes)


def read_with_schema(
    data: Any, schema: Any, ignore: Sequence[str] = (), target: str | None = None, needed: Sequence[str] = ()
) -> tuple[Tables, PartialSchema | None]:
    """The data's tables with any store's rows applied, and what the user's schema states. See `sources.read`."""
    if isinstance(schema, str | os.PathLike):
        schema = sources.local_path(schema, "A schema")
    stated = None if schema is None else read_schema(schema)
    stored, data = split_store(data)
    if stored is None:
        return sources.read(data, stated, ignore=ignore, target=target, needed=needed), stated
    from propsage import store  # it needs Numba, which reading otherwise does not

    tables = Tables({}) if data is None else sources.read(data, stated, ignore=ignore, target=target, needed=needed)
    return store.merge(tables, stored), stated


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def check_logic(
    rules: Sequence[Any], tables: Sequence[Any], *, pos: Any, neg: Any, budget: Any, for_tables: Sequence[Any]
) -> None:
    """Refuse a logic program's options where there is none, and those `for_tables` where there are no tables."""
    if (pos is not None or neg is not None) and (tables or not rules):
        raise SettingError(
            f"{argument('pos')} and {argument('neg')} are for a logic program alone: .pl or .b files, or a folder "
            "of them."
        )
    if budget and not rules:
        raise SettingError(f"{argument('budget')} limits the grounding of rules, and the data has no .pl or .b file.")
    if rules and not tables and any(option is not None for option in for_tables):
        names = ", ".join(map(argument, ("target", "query", "labels", "schema", "time", "label_time")))
        raise SettingError(
            f"A logic program's examples and declarations say what to predict, so it takes no {names} or "
            f"{argument('label_delay')}. For rules over tables, name the tables too."
        )
