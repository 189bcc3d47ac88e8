"""Reading data and working out its schema, which needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from propsage import discovery, logic, sources
from propsage.errors import Note, SettingError
from propsage.schema import Discovery, PartialSchema, read_schema
from propsage.tables import Tables


def read_with_schema(
    data: Any, schema: Any, ignore: str | Sequence[str] = (), target: str | None = None
) -> tuple[Tables, PartialSchema | None]:
    given = None if schema is None else read_schema(schema)
    return sources.read(data, given, ignore=as_list(ignore), target=target), given


def as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def check_logic(has_rules: bool, has_tables: bool, pos: Any, neg: Any, budget: Any, for_tables: Sequence[Any]) -> None:
    if (pos is not None or neg is not None) and (has_tables or not has_rules):
        raise SettingError("--pos and --neg are for a logic program alone: .pl or .b files, or a folder of them.")
    if budget and not has_rules:
        raise SettingError("--budget limits the grounding of rules, and the data has no .pl or .b file.")
    if has_rules and not has_tables and any(option is not None for option in for_tables):
        raise SettingError(
            "A logic program's examples and declarations say what to predict, so it takes no --target, --labels, "
            "--schema, --time, --label-time or --label-delay. For rules over tables, name the tables too."
        )


def inspect(
    data: Any,
    *,
    schema: Any = None,
    ignore: str | Sequence[str] = (),
    time: str | Sequence[str] = (),
    pos: Any = None,
    neg: Any = None,
    budget: Mapping[str, Any] | None = None,
) -> Discovery:
    """The tables' keys, links, times and column kinds (`.schema`), with the reasons for each guess (`.notes`).

    For a logic program or rules over tables, `.predicates` has each one's types and count, or why it has none.
    """
    limits, notes = logic.choose_budget(budget), list[Note]()
    rules, rest = logic.separate(data, surely=pos is not None or neg is not None)
    check_logic(bool(rules), bool(rest), pos, neg, budget, (schema, time or None))
    if rules and not rest:
        problem = logic.read_problem(logic.name_files(rules, notes, pos=pos, neg=neg), limits, as_list(ignore), notes)
        return logic.describe_problem(problem, notes)
    tables, given = read_with_schema(rest if rules else data, schema, ignore)
    found = discovery.discover(tables, given, ignore=as_list(ignore), times=as_list(time))
    found = replace(found, notes=tuple(dict.fromkeys([*tables.notes, *found.notes])))
    if not rules:
        return found
    setting = logic.Setting(schema=found.schema, timed=bool(logic.dated_tables(found.schema)))
    derivation = logic.derive(logic.name_files(rules, notes), tables.frames, setting, limits, notes)
    return logic.describe_rules(found, derivation, notes)
