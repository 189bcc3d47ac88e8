"""Tables as facts for rules to read: `payments(Row)`, and `payments_amount(Row, Value)` for each column."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from propsage import values
from propsage.logic.constants import quote
from propsage.schema import STEPS, Kind, Schema, TableSchema

ROW, TIME = "row", "time"


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The tables, and what is predicted from them."""

    schema: Schema
    target: str | None = None  # the table whose rows are scored at their own times
    hidden: tuple[tuple[str, str], ...] = ()  # the label and its time
    timed: bool = False  # examples have times, so each fact must have one

    @property
    def dated(self) -> set[str]:
        return dated_tables(self.schema) if self.timed else set()

    @property
    def steps(self) -> bool:
        return any(table.formats.get(table.time) == STEPS for table in self.schema.tables.values() if table.time)


@dataclass(frozen=True)
class Offer:
    """A predicate that rules may call."""

    name: str
    table: str
    columns: tuple[str, ...]  # none for the predicate that lists the table's rows
    use: Literal["plain", "dated", "label", "ignored"]
    parent: str | None = None  # the table that a link points at
    kind: Kind | None = None

    @property
    def types(self) -> list[str | None]:
        return [self.table, self.parent] if self.columns else [self.table]


def dated_tables(schema: Schema) -> set[str]:
    """Those with a time, and those that link to one of them."""
    dated = {name for name, table in schema.tables.items() if table.time}
    while more := {name for name, table in schema.tables.items() if _parents(table) & dated} - dated:
        dated |= more
    return dated


def _parents(table: TableSchema) -> set[str]:
    return {link.table for link in table.links}


def offers(setting: Setting) -> dict[str, Offer]:
    found: dict[str, Offer] = {}
    dated = setting.dated
    for name, table in setting.schema.tables.items():
        for offer in _table_offers(name, table, setting, "dated" if name in dated else "plain"):
            found.setdefault(offer.name, offer)
    return found


def _table_offers(name: str, table: TableSchema, setting: Setting, use: Literal["plain", "dated"]) -> Iterator[Offer]:
    def called(*parts: str) -> str:
        return re.sub(r"\W+", "_", "_".join((name, *parts))).lower()

    yield Offer(called(), name, (), use)
    for link in table.links:
        yield Offer(called(*link.columns), name, link.columns, use, parent=link.table)
    for column, kind in ({table.time: "date"} if table.time else {}).items() | table.columns.items():
        if (name, column) in setting.hidden:
            yield Offer(called(column), name, (column,), "label")
        elif kind in ("ignore", "vector"):
            yield Offer(called(column), name, (column,), "ignored")
        else:  # a date is not known until it has passed
            own = "dated" if kind == "date" and setting.timed else use
            yield Offer(called(column), name, (column,), own, kind=kind)  # type: ignore[arg-type]


def normalise(name: str, frame: pl.DataFrame, setting: Setting) -> pl.DataFrame:
    """ROW, TIME if it has its own, and a typed column under each predicate's name, whatever form the rows came in."""
    table = setting.schema.tables[name]
    found = [
        _typed(frame, offer, table).alias(f":{offer.name}")
        for offer in sorted(offers(setting).values(), key=lambda offer: offer.name)
        if offer.table == name
        and offer.use in ("plain", "dated")
        and offer.columns
        and {*offer.columns} <= {*frame.columns}
    ]
    if table.time:
        instants = values.as_times(frame[table.time], f"{name}.{table.time}", table.formats.get(table.time), [])
        frame, found = frame.with_columns(instants.alias(table.time)), [*found, instants.alias(TIME)]
    rows = values.as_keys(frame, table.key) if table.key else _by_content(pl.DataFrame(found), frame.height)
    return pl.DataFrame([rows.alias(ROW), *found])


def _typed(frame: pl.DataFrame, offer: Offer, table: TableSchema) -> pl.Series:
    """The graph reads the same columns, and reports what cannot be read."""
    series, place = frame[offer.columns[0]], f"{offer.table}.{offer.columns[0]}"
    match offer.kind:
        case None:
            return values.as_keys(frame, offer.columns)
        case "number":
            return values.as_numbers(series, place, table.formats.get(series.name), [])
        case "date":
            return values.as_times(series, place, table.formats.get(series.name), [])
        case "boolean":
            return values.as_booleans(series, place, [])
        case "list":
            return values.as_lists(series).list.eval(pl.element().str.to_lowercase())
    return values.as_categories(series)


def _by_content(columns: pl.DataFrame, height: int) -> pl.Series:
    """A row with no key is known by its content, and by how many equal rows came before it."""
    contents = columns.iter_rows() if columns.width else [()] * height
    digests = pl.Series(
        [hashlib.blake2b(repr(row).encode(), digest_size=12).hexdigest() for row in contents], dtype=pl.String
    )
    return digests.to_frame(ROW).select(pl.format("r{}_{}", ROW, pl.int_range(pl.len()).over(ROW))).to_series()


def as_facts(offer: Offer, tables: Mapping[str, pl.DataFrame], setting: Setting) -> str:
    """A predicate's clauses, in the order of their keys. A dated one ends with the stamp that guard.pl describes."""
    rows, value = tables[offer.table], pl.col(f":{offer.name}")
    arguments = [quote(pl.col(ROW))]
    if offer.use == "dated":
        rows = _stamped(offer.table, tables, setting)
    if offer.columns:
        rows = (rows.explode(value.meta.output_name()) if offer.kind == "list" else rows).filter(value.is_not_null())
        arguments.append(_spelt(value, offer.kind, setting.steps))
    if offer.use == "dated":
        time = pl.max_horizontal(TIME, value) if offer.kind == "date" else pl.col(TIME)
        witness = pl.when(time == pl.col(TIME)).then("witness").otherwise(pl.lit("several(rows)"))
        arguments.append(pl.format("at({},{})", time, witness).fill_null("always"))
    name = pl.select(quote(pl.lit(offer.name))).item()
    clauses = pl.lit(f"{name}(") + pl.concat_str(arguments, separator=",") + pl.lit(").\n")
    return rows.select(clauses.drop_nulls().sort().str.join("")).item() if rows.height else ""


def _spelt(value: pl.Expr, kind: Kind | None, steps: bool) -> pl.Expr:
    if kind == "boolean":
        return value.cast(pl.String)
    if kind not in ("number", "date"):
        return quote(value)
    number = value / 1e6 if kind == "date" and not steps else value
    whole = number.cast(pl.Int64, strict=False)
    return pl.when(whole == number).then(whole.cast(pl.String)).otherwise(number.cast(pl.String))


def _stamped(
    name: str, tables: Mapping[str, pl.DataFrame], setting: Setting, via: tuple[str, ...] = ()
) -> pl.DataFrame:
    """The rows whose time is known, with TIME (null for always) and the `witness` that stands for the row."""
    table, rows = setting.schema.tables[name], tables[name]
    own = quote(pl.col(ROW))
    if name != setting.target:
        own = pl.format("row({},{})", pl.lit(list(setting.schema.tables).index(name)), own)
    if table.time:
        return rows.filter(pl.col(TIME).is_not_null()).with_columns(witness=own)
    rows = rows.with_columns(pl.lit(None, pl.Int64).alias(TIME), witness=own)
    links = [offer for offer in dating_links(name, setting) if offer.parent not in via]
    for link in sorted(links, key=lambda link: link.parent == setting.target):
        key = pl.col(f":{link.name}")
        parents = _stamped(link.parent or "", tables, setting, (*via, name))
        parents = parents.select(parent=ROW, then=TIME, arrived=pl.lit(True))
        rows = rows.join(parents, left_on=key, right_on="parent", how="left", coalesce=False)
        rows = rows.filter(key.is_null() | pl.col("arrived")).with_columns(pl.max_horizontal(TIME, "then").alias(TIME))
        if link.parent == setting.target:  # an example sees the rows of its own instant that link to it
            rows = rows.with_columns(
                witness=pl.when(pl.col(TIME) == pl.col("then")).then(quote(key)).otherwise("witness")
            )
        rows = rows.drop("parent", "then", "arrived")
    return rows


def dating_links(name: str, setting: Setting) -> list[Offer]:
    """The links by which a table with no time of its own takes one."""
    dated = setting.dated - {name}
    inherits = not setting.schema.tables[name].time
    return [offer for offer in offers(setting).values() if inherits and offer.table == name and offer.parent in dated]
