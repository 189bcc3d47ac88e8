"""Rules over tables: each derived predicate becomes one more table, whose rows link to the rows that they are about."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from propsage.errors import DataError, Note, nearest
from propsage.logic import columns
from propsage.logic.budget import Budget
from propsage.logic.columns import RuleContext, TablePredicate
from propsage.logic.constants import as_numbers, is_number, unquote
from propsage.logic.engine import STAMP, Grounding, GroundingOptions, Predicate, ground, positions
from propsage.logic.files import ProgramFile, Source
from propsage.logic.loader import SourceLoader
from propsage.logic.node_types import Argument
from propsage.logic.stamps import ARRIVAL, ROW, TIME
from propsage.logic.tabulation import note_not_finite
from propsage.schema import STEPS, Kind, Link, TableSchema

Frames = Mapping[str, pl.DataFrame]

_BEGINNING = -(2**55)  # the time of a fact that rests on no dated row: the year 828, or as many steps


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What a model remembers of its rules."""

    sources: tuple[Source, ...]
    budget: Budget
    context: RuleContext
    precomputed: tuple[str, ...]
    called: tuple[str, ...]  # the tables' predicates that the rules read
    derived: dict[str, tuple[Argument, ...]]  # the predicates that are tables, and how each argument is read


@dataclass(frozen=True, eq=False)
class Derivation:
    """The tables that rules derive."""

    rules: Rules
    grounding: Grounding
    frames: dict[str, pl.DataFrame]
    tables: dict[str, TableSchema]
    rows: dict[str, pl.DataFrame]  # the normalised rows that the rules read, to join later ones to


def derive(
    files: Sequence[ProgramFile], frames: Frames, context: RuleContext, budget: Budget, notes: list[Note]
) -> Derivation:
    """Ground the rules in `files` over `frames`, and plan a table for each predicate that names their rows."""
    tables = {name: columns.normalise(name, frames[name], context) for name in context.schema.tables}
    loader = SourceLoader((), files, notes)
    grounding = _ground(loader, tables, context, GroundingOptions(budget=budget), notes)
    callees = columns.table_predicates(context).values()
    _refuse_misspelt_columns(grounding.undefined, callees)
    derived = {}
    predicates = []
    for predicate in grounding.predicates:
        if predicate.is_grounded:
            arguments = tuple(_plan_argument(predicate, index, tables, callees) for index in range(predicate.arity))
            if problem := _why_no_table(predicate, arguments, context):
                predicates.append(replace(predicate, status="left", problem=problem))
                continue
            derived[predicate.name] = arguments
        predicates.append(predicate)
    rules = Rules(
        sources=tuple(source for source in loader.sources if source.role != "column"),
        budget=budget,
        context=context,
        precomputed=grounding.precomputed,
        called=tuple(source.name for source in loader.sources if source.role == "column"),
        derived=derived,
    )
    return _derivation(rules, replace(grounding, predicates=tuple(predicates)), _rows_to_keep(tables, rules), notes)


def derive_again(
    rules: Rules, remembered: Frames, files: Sequence[ProgramFile], frames: Frames, notes: list[Note]
) -> Derivation:
    """All that the rules derive once `frames` have joined the remembered rows, or replaced those with their keys."""
    tables = dict(remembered)
    for name in tables.keys() & frames.keys():
        new = columns.normalise(name, frames[name], rules.context)
        for predicate in columns.table_predicates(rules.context).values():
            if predicate.value_column in tables[name].columns and predicate.value_column not in new.columns:
                lacking = "+".join(predicate.columns)
                raise DataError(f"{name} lacks the column {lacking!r}, which the model's rules read.")
        joined = pl.concat([tables[name], new[tables[name].columns]], how="vertical_relaxed")
        tables[name] = joined.unique(ROW, keep="last", maintain_order=True)
    options = GroundingOptions(budget=rules.budget, precomputed=rules.precomputed, required=tuple(rules.derived))
    remarks = notes if files else []  # those on the remembered rules were made at fit
    grounding = _ground(SourceLoader(rules.sources, files, notes), tables, rules.context, options, remarks)
    grounding.check(rules.derived)
    return _derivation(rules, grounding, tables, notes)


def _ground(
    loader: SourceLoader, tables: Frames, context: RuleContext, options: GroundingOptions, notes: list[Note]
) -> Grounding:
    predicates = columns.table_predicates(context)
    times = cache(partial(columns.row_times, tables, context))

    def facts(name: str) -> str:
        predicate = predicates[name]
        if predicate.table not in tables or predicate.value_column not in tables[predicate.table].columns:
            raise DataError(f"A new rule calls {name}, which the model did not keep. Fit again with that rule.")
        return columns.as_facts(predicate, tables[predicate.table], context, times)

    listed = [(predicate.name, predicate.use, predicate.types) for predicate in predicates.values()]
    return ground(loader, replace(options, columns=listed, column_facts=facts), notes)


def _refuse_misspelt_columns(undefined: Mapping[str, str], callees: Collection[TablePredicate]) -> None:
    """An undefined predicate is usually just empty, but not one whose name starts with a table's."""
    for name, place in undefined.items():
        functor = name.rpartition("/")[0].strip("'")
        if any(functor == callee.name or functor.startswith(f"{callee.name}_") for callee in callees):
            hint = nearest(functor, [callee.name for callee in callees if callee.columns])
            raise DataError(
                f"{place}, calls {name}. A table is table(Row), and a column table_column(Row, Value). {hint}"
            )


def _rows_to_keep(tables: Frames, rules: Rules) -> dict[str, pl.DataFrame]:
    """The columns that the rules call, and those that give their rows a time."""
    predicates = columns.table_predicates(rules.context)
    kept: dict[str, set[str]] = {}
    waiting = [predicates[name] for name in rules.called]
    while waiting:
        predicate = waiting.pop()
        parents = {predicate.parent} if predicate.late else set()
        if predicate.table not in kept:
            kept[predicate.table] = {ROW, TIME, ARRIVAL}
            links = columns.dating_links(predicate.table, rules.context)
            waiting += links
            parents |= {link.parent for link in links}
        waiting += [other for other in predicates.values() if other.table in parents and not other.columns]
        kept[predicate.table] |= {predicate.value_column, predicate.known_column}
    return {
        name: tables[name].select(column for column in tables[name].columns if column in kept[name])
        for name in sorted(kept)
    }


def _plan_argument(predicate: Predicate, index: int, tables: Frames, callees: Collection[TablePredicate]) -> Argument:
    """An argument links to the one table that its values are traced to, or else to a table that holds them as keys.

    Untraced numbers are amounts, unless they are the first argument.
    """
    constants = predicate.rows[:, index].unique()
    numeric = bool(len(constants) and is_number(constants).all())
    traced = [name for name in predicate.types[index] if any(name in callee.types for callee in callees)]
    table: str | None = None
    if len(traced) == 1:
        table = traced[0]
    elif traced:
        table = _table_holding(unquote(constants), tables, [callee for callee in callees if callee.types[-1] in traced])
    elif not numeric or index == 0:
        table = _table_holding(unquote(constants), tables, callees)
    return Argument(table) if table else Argument(number=numeric, category=not numeric)


def _values_of(predicate: TablePredicate, tables: Frames) -> pl.Series:
    column = tables[predicate.table][predicate.value_column]
    return column.explode() if predicate.holds_lists else column


def _table_holding(keys: pl.Series, tables: Frames, callees: Collection[TablePredicate]) -> str | None:
    """The table whose key, or a link to which, has most of these keys, if that is half of them."""
    counts = [
        (int(keys.is_in(_values_of(callee, tables).implode()).sum()), table)
        for callee in callees
        if (table := callee.types[-1])
    ]
    count, table = max(counts, default=(0, ""))
    return table if 2 * count >= len(keys) > 0 else None


def _why_no_table(predicate: Predicate, arguments: Sequence[Argument], context: RuleContext) -> str | None:
    linked = [argument.type for argument in arguments if argument.type]
    for name in linked:
        if name in context.schema.tables and not context.schema.tables[name].key:
            return f"is about rows of {name}, which has no key to link to"
    if not predicate.count:
        return "has no answers"
    return None if linked else "names no row of any table"


def _derivation(rules: Rules, grounding: Grounding, rows: dict[str, pl.DataFrame], notes: list[Note]) -> Derivation:
    frames = {}
    tables = {}
    for predicate in grounding.predicates:
        if predicate.name in rules.derived:
            frames[predicate.name], tables[predicate.name] = _as_table(predicate, rules, notes)
    return Derivation(rules, grounding, frames, tables, rows)


def _as_table(predicate: Predicate, rules: Rules, notes: list[Note]) -> tuple[pl.DataFrame, TableSchema]:
    """A row for each distinct answer. A dated one has the time of its earliest derivation."""
    context = rules.context
    arguments = dict(zip(positions(predicate.arity), rules.derived[predicate.name], strict=True))
    rows = predicate.rows
    dated = STAMP in rows.columns
    scored = [name for name, argument in arguments.items() if argument.type == context.target]
    if dated:
        rows = rows.group_by(list(arguments)).agg(_known_from(scored).min().alias(TIME)).sort(list(arguments))
        if not context.steps:
            rows = rows.with_columns(pl.col(TIME).cast(pl.Datetime("us")))
    frame = rows.with_columns(
        as_numbers(rows[name]) if argument.number else unquote(rows[name]) for name, argument in arguments.items()
    )
    note_not_finite(predicate.name, sum(frame[name].null_count() for name in arguments), notes)
    kinds: dict[str, Kind] = {
        name: "number" if argument.number else "category" for name, argument in arguments.items() if not argument.type
    }
    links = tuple(Link(columns=(name,), table=argument.type) for name, argument in arguments.items() if argument.type)
    table = TableSchema(
        time=TIME if dated else None,
        links=links,
        columns=kinds,
        formats={TIME: STEPS} if dated and context.steps else {},
        with_parent=tuple(link.name for link in links),
        # An example sees what comes with its row up to the end of its period, so a fact about it covers one too.
        period=context.schema.tables[context.target].period if dated and context.target and scored else None,
    )
    return frame, table


def _known_from(scored: list[str]) -> pl.Expr:
    """When a derivation became known: at the time of the latest row that it rests on, or just after.

    An example sees the facts of its own instant that are about it, so only those that rest on its own row alone may
    keep that instant. `scored` names the arguments that hold the examples' rows.
    """
    stamp = pl.col(STAMP).str.splitn(" ", 2)
    time = stamp.struct[0].cast(pl.Int64, strict=False)
    witness = stamp.struct[1]
    if scored:
        on_own_row = pl.any_horizontal(witness == pl.col(name) for name in scored)
        time = pl.when(on_own_row).then(time).otherwise(time + 1)
    return time.fill_null(_BEGINNING)
