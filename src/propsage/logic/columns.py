"""Tables as facts for rules to read: `payments(Row)`, and `payments_amount(Row, Value)` for each column.

`graph` and `ingest` are imported where they are used. They load Numba, which `inspect` needs only for dated rules.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from propsage import values
from propsage.logic.constants import quote
from propsage.logic.stamps import ARRIVAL, ROW, TIME, RowTimes
from propsage.schema import STEPS, Kind, Link, Schema, TableSchema


@dataclass(frozen=True, kw_only=True)
class RuleContext:
    """The tables that rules read, and what is predicted from them."""

    schema: Schema
    target: str | None = None  # the table whose rows are scored at their own times
    hidden: tuple[tuple[str, str], ...] = ()  # the label and its time, each as table and column
    timed: bool = False  # examples have times, so each fact must have one

    @property
    def dated(self) -> set[str]:
        """The tables whose rows became visible at some time."""
        arriving = {name for name, table in self.schema.tables.items() if self.timed and table.arrival}
        return {*self.dating, *arriving}

    @property
    def dating(self) -> Mapping[str, tuple[Link, ...]]:
        """For each table whose rows have a time, the links by which it takes one."""
        if not self.timed:
            return {}
        from propsage.graph import dated_tables

        return dated_tables(self.schema)

    @property
    def steps(self) -> bool:
        """Whether times are whole numbers, not instants."""
        return any(table.formats.get(table.time) == STEPS for table in self.schema.tables.values() if table.time)


@dataclass(frozen=True)
class TablePredicate:
    """A predicate that stands for a table's rows, for a column or for a link. Rules may call a plain or dated one."""

    name: str
    table: str
    columns: tuple[str, ...]  # none for the predicate that lists the table's rows
    use: Literal["plain", "dated", "label", "ignored"]
    parent: str | None = None  # the table that a link points at
    kind: Kind | None = None
    known: str | None = None  # the date column from which its value is known
    late: bool = False  # it is a link that is empty until its parent is visible
    link: Link | None = None

    @property
    def types(self) -> list[str | None]:
        """For each argument, the table whose keys it holds."""
        return [self.table, self.parent] if self.columns else [self.table]

    @property
    def is_callable(self) -> bool:
        return self.use in ("plain", "dated")

    @property
    def holds_lists(self) -> bool:
        return self.kind == "list" or bool(self.link and self.link.many)

    @property
    def is_filled_later(self) -> bool:
        return bool(self.known or self.late)

    @property
    def identifies(self) -> bool:
        """Whether it is part of the content by which a row with no key is known. What is filled in later is not."""
        return not self.known and (self.holds_lists or not self.late)

    @property
    def value_column(self) -> str:
        """The column of a normalised table that holds its last argument."""
        return f":{self.name}" if self.columns else ROW

    @property
    def known_column(self) -> str:
        """The column of a normalised table that says when its value became known, if it has `known`."""
        return f"@{self.name}"


def table_predicates(context: RuleContext) -> dict[str, TablePredicate]:
    """All the predicates that stand for the tables, by name. Of two with one name, the first is kept."""
    predicates: dict[str, TablePredicate] = {}
    dated = context.dated
    for name, table in context.schema.tables.items():
        for predicate in _predicates_of(name, table, context, "dated" if name in dated else "plain"):
            predicates.setdefault(predicate.name, predicate)
    return predicates


def _predicates_of(
    name: str, table: TableSchema, context: RuleContext, use: Literal["plain", "dated"]
) -> Iterator[TablePredicate]:
    def functor(*columns: str) -> str:
        return re.sub(r"\W+", "_", "_".join((name, *columns))).lower()

    def column_predicate(column: str, kind: Kind) -> TablePredicate:
        known = table.known.get(column) if context.timed else None
        has_own_time = known or (context.timed and kind == "date")  # a date is not known until it has passed
        return TablePredicate(
            functor(column), name, (column,), "dated" if has_own_time else use, kind=kind, known=known
        )

    def link_predicate(link: Link) -> TablePredicate:
        known = table.known.get(link.column_name) if context.timed else None
        late = context.timed and table.is_late(link, context.dating)
        called = functor(*link.columns, link.when.value) if link.when else functor(*link.columns)
        own_use = "dated" if known or late else use
        return TablePredicate(called, name, link.columns, own_use, link.table, known=known, late=late, link=link)

    yield TablePredicate(functor(), name, (), use)
    yield from map(link_predicate, table.links)
    kinds: dict[str, Kind] = {table.time: "date"} if table.time else {}
    for column, kind in (kinds | table.columns).items():
        if (name, column) in context.hidden:
            yield TablePredicate(functor(column), name, (column,), "label")
        elif kind in ("ignore", "vector"):
            yield TablePredicate(functor(column), name, (column,), "ignored")
        else:
            yield column_predicate(column, kind)


def normalise(name: str, frame: pl.DataFrame, context: RuleContext) -> pl.DataFrame:
    """A table as rules read it, whatever form its rows came in.

    It has ROW; TIME and ARRIVAL if it has its own; and each predicate's `value_column` and `known_column`.
    """
    table = context.schema.tables[name]

    def times(column: str) -> pl.Series:
        given = frame[column] if column in frame.columns else pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        return values.as_times(given, f"{name}.{column}", table.formats.get(column), []).alias(column)

    readable = [
        predicate
        for _, predicate in sorted(table_predicates(context).items())
        if predicate.table == name and predicate.is_callable
        if predicate.columns and set(predicate.columns) <= set(frame.columns)
    ]
    content = [_typed(frame, predicate, table) for predicate in readable if predicate.identifies]
    later = [_typed(frame, predicate, table) for predicate in readable if not predicate.identifies]
    if context.timed:
        from propsage.graph import NEVER
        from propsage.ingest.parsing import known_from

        for predicate in readable:
            if predicate.known:
                later.append(pl.Series(predicate.known_column, known_from(times(predicate.known), table, NEVER)))
        if table.arrival:
            arrivals = times(table.arrival)
            later.append(pl.Series(ARRIVAL, known_from(arrivals, table, 0)).set(arrivals.is_null(), None))
    if table.time:
        frame = frame.with_columns(times(table.time))
        content.append(frame[table.time].alias(TIME))
    keys = values.as_keys(frame, table.key) if table.key else _keys_by_content(pl.DataFrame(content), frame.height)
    return pl.DataFrame([keys.alias(ROW), *content, *later])


def row_times(tables: Mapping[str, pl.DataFrame], context: RuleContext) -> RowTimes:
    """When the rows of some normalised tables became visible."""
    dating = {
        name: [Link(columns=(link.value_column,), table=link.parent or "") for link in dating_links(name, context)]
        for name in tables
    }
    return RowTimes(tables, context.schema, dating, context.target)


def _typed(frame: pl.DataFrame, predicate: TablePredicate, table: TableSchema) -> pl.Series:
    """The predicate's `value_column`. What cannot be read is not reported here, as the graph reads the same column."""
    series = frame[predicate.columns[0]]
    place = f"{predicate.table}.{series.name}"
    match predicate.kind:
        case None if predicate.link:
            typed = values.link_keys(frame, predicate.link, table.formats.get(series.name))
        case "number":
            typed = values.as_numbers(series, place, table.formats.get(series.name), [])
        case "date":
            typed = values.as_times(series, place, table.formats.get(series.name), [])
        case "boolean":
            typed = values.as_booleans(series, place, [])
        case "list":
            typed = values.as_lists(series).list.eval(pl.element().str.to_lowercase())
        case _:
            typed = values.as_categories(series)
    return typed.alias(predicate.value_column)


def _keys_by_content(columns: pl.DataFrame, height: int) -> pl.Series:
    """A row with no key is known by its content, and by how many equal rows came before it."""
    contents = columns.iter_rows() if columns.width else [()] * height
    digests = [hashlib.blake2b(repr(row).encode(), digest_size=12).hexdigest() for row in contents]
    repeat = pl.int_range(pl.len()).over(ROW)
    return pl.DataFrame({ROW: digests}, schema={ROW: pl.String}).select(pl.format("r{}_{}", ROW, repeat)).to_series()


def as_facts(predicate: TablePredicate, rows: pl.DataFrame, context: RuleContext, times: Callable[[], RowTimes]) -> str:
    """A predicate's clauses, in the order of their keys. A dated one ends with the stamp that guard.pl describes."""
    arguments = [quote(pl.col(ROW))]
    if predicate.holds_lists:
        rows = rows.explode(predicate.value_column)
    if predicate.use == "dated":
        rows = _stamped(predicate, rows, context, times())
    if predicate.columns:
        value = pl.col(predicate.value_column)
        rows = rows.filter(value.is_not_null())
        arguments.append(_as_constants(value, predicate.kind, context))
    if predicate.use == "dated":
        arguments.append(pl.format("at({},{})", TIME, "witness").fill_null("always"))
    functor = pl.select(quote(pl.lit(predicate.name))).item()
    clauses = pl.lit(f"{functor}(") + pl.concat_str(arguments, separator=",") + pl.lit(").\n")
    return rows.select(clauses.drop_nulls().sort().str.join("")).item() if rows.height else ""


def _as_constants(value: pl.Expr, kind: Kind | None, context: RuleContext) -> pl.Expr:
    """Values as Prolog spells them. An instant is in seconds, and a whole number has no point."""
    if kind == "boolean":
        return value.cast(pl.String)
    if kind not in ("number", "date"):
        return quote(value)
    number = value / 1e6 if kind == "date" and not context.steps else value
    integer = number.cast(pl.Int64, strict=False)
    return pl.when(integer == number).then(integer.cast(pl.String)).otherwise(number.cast(pl.String))


def _stamped(predicate: TablePredicate, rows: pl.DataFrame, context: RuleContext, times: RowTimes) -> pl.DataFrame:
    """The rows whose value ever became known, with TIME (null for always) and the `witness` that stands for the row."""
    from propsage.graph import UNKNOWN

    name = predicate.table
    visible = times.visible(name, rows[ROW])
    witness = quote(pl.col(ROW))
    if name != context.target:
        witness = pl.format("row({},{})", pl.lit(list(context.schema.tables).index(name)), witness)
    for link in dating_links(name, context):
        if link.parent == context.target:  # an example sees the rows of its own instant that link to it
            keys = rows[link.value_column]
            comes_with_parent = visible == times.visible(link.parent or "", keys)
            witness = pl.when(comes_with_parent).then(quote(pl.lit(keys))).otherwise(witness)
    row_time = pl.lit(visible)
    value_times = []
    is_later = [pl.lit(False)]
    if predicate.kind == "date":
        date = pl.col(predicate.value_column)
        value_times.append(date)
        is_later.append(date > row_time)
    if predicate.is_filled_later:
        own = pl.col(predicate.known_column) if predicate.known else None
        parents = times.visible(predicate.parent or "", rows[predicate.value_column]) if predicate.late else None
        filled = pl.max_horizontal(own, pl.lit(parents, pl.Int64))
        value_times.append(filled)
        is_later.append(filled >= row_time)
    # What became known apart from its row does not rest on that row alone.
    witness = pl.when(pl.any_horizontal(is_later).fill_null(True)).then(pl.lit("several(rows)")).otherwise(witness)
    rows = rows.with_columns(pl.max_horizontal(row_time, *value_times).alias(TIME), witness=witness)
    return rows.filter((pl.col(TIME) < UNKNOWN).fill_null(True))


def dating_links(name: str, context: RuleContext) -> list[TablePredicate]:
    """The links by which a table with no time of its own takes one."""
    dating = context.dating.get(name, ())
    predicates = table_predicates(context).values()
    return [predicate for predicate in predicates if predicate.table == name and predicate.link in dating]
