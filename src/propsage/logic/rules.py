"""Rules over tables: each derived predicate becomes one more table, whose rows link to the rows that they are about."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from propsage.errors import DataError, Note, nearest
from propsage.logic import columns
from propsage.logic.budget import Budget
from propsage.logic.columns import Offer, Setting
from propsage.logic.constants import as_numbers, is_number, unquote
from propsage.logic.engine import STAMP, Grounding, Order, Predicate, ground, positions
from propsage.logic.files import Named, Shelf, Source
from propsage.logic.node_types import Argument
from propsage.logic.stamps import ARRIVAL, ROW, TIME
from propsage.schema import STEPS, Kind, Link, TableSchema

Frames = Mapping[str, pl.DataFrame]


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What a model remembers of its rules."""

    sources: tuple[Source, ...]
    budget: Budget
    setting: Setting
    precomputed: tuple[str, ...]
    called: tuple[str, ...]  # the columns' predicates that the rules read
    derived: dict[str, tuple[Argument, ...]]


@dataclass(frozen=True, eq=False)
class Derivation:
    rules: Rules
    grounding: Grounding
    frames: dict[str, pl.DataFrame]
    tables: dict[str, TableSchema]
    rows: dict[str, pl.DataFrame]  # the normalised rows that the rules read, to join later ones to


def derive(named: Sequence[Named], frames: Frames, setting: Setting, budget: Budget, notes: list[Note]) -> Derivation:
    offers = columns.offers(setting)
    tables = {name: columns.normalise(name, frames[name], setting) for name in setting.schema.tables}
    shelf = Shelf((), named, notes)
    grounding = _ground(shelf, tables, setting, Order(budget=budget), notes)
    for name, place in grounding.undefined.items():
        plain = name.rpartition("/")[0].strip("'")
        if any(plain == offer.name or plain.startswith(f"{offer.name}_") for offer in offers.values()):
            hint = nearest(plain, [offer.name for offer in offers.values() if offer.columns])
            raise DataError(
                f"{place}, calls {name}. A table is table(Row), and a column table_column(Row, Value). {hint}"
            )
    planned = [(predicate, *_plan(predicate, tables, offers, setting)) for predicate in grounding.predicates]
    rules = Rules(
        sources=tuple(source for source in shelf.sources if source.role != "column"),
        budget=budget,
        setting=setting,
        precomputed=grounding.precomputed,
        called=tuple(source.name for source in shelf.sources if source.role == "column"),
        derived={predicate.name: arguments for predicate, arguments, _ in planned if arguments},
    )
    predicates = tuple(replace(one, status="left", problem=why) if why else one for one, _, why in planned)
    return _derivation(rules, replace(grounding, predicates=predicates), _needed(tables, rules), notes)


def derive_again(
    rules: Rules, remembered: Frames, named: Sequence[Named], frames: Frames, notes: list[Note]
) -> Derivation:
    """All that the rules derive once `frames` have joined the remembered rows, or replaced those with their keys."""
    tables = dict(remembered)
    for name in tables.keys() & frames.keys():
        new = columns.normalise(name, frames[name], rules.setting)
        if missing := [column for column in tables[name].columns if column not in new.columns]:
            lacking = "+".join(columns.offers(rules.setting)[missing[0].removeprefix(":")].columns)
            raise DataError(f"{name} lacks the column {lacking!r}, which the model's rules read.")
        joined = pl.concat([tables[name], new[tables[name].columns]], how="vertical_relaxed")
        tables[name] = joined.unique(ROW, keep="last", maintain_order=True)
    order = Order(budget=rules.budget, precomputed=rules.precomputed)
    grounding = _ground(Shelf(rules.sources, named, notes), tables, rules.setting, order, notes if named else [])
    grounding.check(rules.derived)
    return _derivation(rules, grounding, tables, notes)


def _ground(shelf: Shelf, tables: Frames, setting: Setting, order: Order, notes: list[Note]) -> Grounding:
    offers = columns.offers(setting)
    times = cache(partial(columns.row_times, tables, setting))

    def facts(name: str) -> str:
        offer = offers[name]
        if offer.table not in tables or (offer.columns and f":{name}" not in tables[offer.table].columns):
            raise DataError(f"A new rule calls {name}, which the model did not keep. Fit again with that rule.")
        return columns.as_facts(offer, tables[offer.table], setting, times)

    listed = [(offer.name, offer.use, offer.types) for offer in offers.values()]
    return ground(shelf, replace(order, columns=listed, column_facts=facts), notes)


def _needed(tables: Frames, rules: Rules) -> dict[str, pl.DataFrame]:
    """The columns that the rules call, and those that give their rows a time."""
    offers, kept = columns.offers(rules.setting), dict[str, set[str]]()
    waiting = [offers[name] for name in rules.called]
    while waiting:
        offer = waiting.pop()
        if offer.table not in kept:
            links = columns.dating_links(offer.table, rules.setting)
            waiting += [
                *links,
                *(one for one in offers.values() if one.table in {link.parent for link in links} and not one.columns),
            ]
        if offer.late:
            waiting += [one for one in offers.values() if one.table == offer.parent and not one.columns]
        kept.setdefault(offer.table, {ROW, TIME, ARRIVAL}).update((f":{offer.name}", f"@{offer.name}"))
    return {name: tables[name].select(c for c in tables[name].columns if c in kept[name]) for name in sorted(kept)}


def _plan(
    predicate: Predicate, tables: Frames, offers: Mapping[str, Offer], setting: Setting
) -> tuple[tuple[Argument, ...], str]:
    """What each argument is, or else why the predicate is not a table."""
    if predicate.status not in ("stated", "derived"):
        return (), ""
    arguments = []
    for index, traced in enumerate(predicate.types):
        constants = predicate.rows[:, index].unique()
        numeric = bool(len(constants) and is_number(constants).all())
        known = [name for name in traced if any(name in offer.types for offer in offers.values())]
        if len(known) != 1 and (known or not numeric or index == 0):
            known = _holders(
                unquote(constants), tables, [o for o in offers.values() if not known or o.types[-1] in known]
            )
        if known and known[0] in tables and not setting.schema.tables[known[0]].key:
            return (), f"is about rows of {known[0]}, which has no key to link to"
        arguments.append(Argument(known[0]) if known else Argument(number=numeric, category=not numeric))
    if not predicate.count:
        return (), "has no answers"
    return (tuple(arguments), "") if any(one.type for one in arguments) else ((), "names no row of any table")


def _holders(keys: pl.Series, tables: Frames, offers: Collection[Offer]) -> list[str]:
    """The table that has most of these keys, if it has half of them."""
    counts = [
        (int(keys.is_in(tables[offer.table][f":{offer.name}" if offer.columns else ROW].implode()).sum()), table)
        for offer in offers
        if (table := offer.types[-1])
    ]
    count, table = max(counts, default=(0, ""))
    return [table] if 2 * count >= len(keys) > 0 else []


def _derivation(rules: Rules, grounding: Grounding, rows: dict[str, pl.DataFrame], notes: list[Note]) -> Derivation:
    frames, tables = {}, {}
    for predicate in grounding.predicates:
        if predicate.name in rules.derived:
            frames[predicate.name], tables[predicate.name] = _table(predicate, rules, notes)
    return Derivation(rules, grounding, frames, tables, rows)


def _table(predicate: Predicate, rules: Rules, notes: list[Note]) -> tuple[pl.DataFrame, TableSchema]:
    arguments = dict(zip(positions(len(predicate.types)), rules.derived[predicate.name], strict=True))
    rows = predicate.rows
    dated = STAMP in rows.columns
    target = rules.setting.target
    scored = [name for name, argument in arguments.items() if argument.type == target]
    if dated:
        rows = rows.group_by(list(arguments)).agg(_known_from(scored).min().alias(TIME)).sort(list(arguments))
        if not rules.setting.steps:
            rows = rows.with_columns(pl.col(TIME).cast(pl.Datetime("us")))
    frame = rows.with_columns(
        as_numbers(rows[name]) if one.number else unquote(rows[name]) for name, one in arguments.items()
    )
    if count := sum(frame[name].null_count() for name in arguments):
        notes.append(
            Note("coerced", predicate.name, f"{count:,} values are not finite numbers, and count as empty", count)
        )
    kinds: dict[str, Kind] = {
        name: "number" if one.number else "category" for name, one in arguments.items() if not one.type
    }
    links = tuple(Link(columns=(name,), table=one.type) for name, one in arguments.items() if one.type)
    formats = {TIME: STEPS} if dated and rules.setting.steps else {}
    table = TableSchema(
        time=TIME if dated else None,
        links=links,
        columns=kinds,
        formats=formats,
        with_parent=tuple(link.name for link in links),
        # An example sees what comes with its row up to the end of its period, so a fact about it covers one too.
        period=rules.setting.schema.tables[target].period if dated and target and scored else None,
    )
    return frame, table


def _known_from(scored: list[str]) -> pl.Expr:
    """A derivation is as old as the latest row that it rests on. One that rests on no dated row is as old as any.

    An example sees the facts of its own instant that are about it, so those may rest on its own row alone.
    """
    parts = pl.col(STAMP).str.splitn(" ", 2)
    time, witness = parts.struct[0].cast(pl.Int64, strict=False), parts.struct[1]
    alone = pl.any_horizontal(witness == pl.col(name) for name in scored) if scored else pl.lit(True)
    return (time + (~alone).cast(pl.Int64)).fill_null(_BEGINNING)


_BEGINNING = -(2**55)  # the year 828, or as many steps
