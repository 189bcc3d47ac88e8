"""Tables as facts for rules to read: `payments(Row)`, and `payments_amount(Row, Value)` for each column."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from propsage import values
from propsage.graph import NEVER, UNKNOWN, dated_tables
from propsage.ingest.parsing import known_from
from propsage.logic.constants import quote
from propsage.logic.stamps import ARRIVAL, ROW, TIME, RowTimes
from propsage.schema import STEPS, Kind, Link, Schema, TableSchema


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The tables, and what is predicted from them."""

    schema: Schema
    target: str | None = None  # the table whose rows are scored at their own times
    hidden: tuple[tuple[str, str], ...] = ()  # the label and its time
    timed: bool = False  # examples have times, so each fact must have one

    @property
    def dated(self) -> set[str]:
        """The tables whose rows became visible at some time."""
        arriving = {name for name, table in self.schema.tables.items() if table.arrival}
        return {*dated_tables(self.schema), *arriving} if self.timed else set()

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
    known: str | None = None  # the date column from which its value is known
    late: bool = False  # it is a link that is empty until its parent is visible

    @property
    def types(self) -> list[str | None]:
        return [self.table, self.parent] if self.columns else [self.table]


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

    def value(columns: tuple[str, ...], parent: str | None = None, kind: Kind | None = None) -> Offer:
        known = table.known.get("+".join(columns)) if setting.timed else None
        late = setting.timed and "+".join(columns) in table.late_links
        has_own_time = known or late or (setting.timed and kind == "date")  # a date is not known until it has passed
        return Offer(called(*columns), name, columns, "dated" if has_own_time else use, parent, kind, known, late)

    yield Offer(called(), name, (), use)
    for link in table.links:
        yield value(link.columns, parent=link.table)
    kinds: dict[str, Kind] = {table.time: "date"} if table.time else {}
    for column, kind in (kinds | table.columns).items():
        if (name, column) in setting.hidden:
            yield Offer(called(column), name, (column,), "label")
        elif kind in ("ignore", "vector"):
            yield Offer(called(column), name, (column,), "ignored")
        else:
            yield value((column,), kind=kind)


def normalise(name: str, frame: pl.DataFrame, setting: Setting) -> pl.DataFrame:
    """A table as rules read it, whatever form its rows came in.

    It has ROW; TIME and ARRIVAL if it has its own; `:NAME`, typed, for each predicate; and `@NAME` for when that
    value became known, if it was filled in later.
    """
    table = setting.schema.tables[name]

    def times(column: str) -> pl.Series:
        given = frame[column] if column in frame.columns else pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        return values.as_times(given, f"{name}.{column}", table.formats.get(column), []).alias(column)

    usable = [
        offer
        for offer in sorted(offers(setting).values(), key=lambda offer: offer.name)
        if offer.table == name
        and offer.use in ("plain", "dated")
        and offer.columns
        and {*offer.columns} <= {*frame.columns}
    ]
    content = [
        _typed(frame, offer, table).alias(f":{offer.name}") for offer in usable if not (offer.known or offer.late)
    ]
    later = [_typed(frame, offer, table).alias(f":{offer.name}") for offer in usable if offer.known or offer.late]
    later += [
        pl.Series(f"@{offer.name}", known_from(times(offer.known), table, NEVER)) for offer in usable if offer.known
    ]
    if table.arrival and setting.timed:
        arrivals = times(table.arrival)
        later.append(pl.Series(ARRIVAL, known_from(arrivals, table, 0)).set(arrivals.is_null(), None))
    if table.time:
        frame = frame.with_columns(times(table.time))
        content.append(frame[table.time].alias(TIME))
    rows = values.as_keys(frame, table.key) if table.key else _by_content(pl.DataFrame(content), frame.height)
    return pl.DataFrame([rows.alias(ROW), *content, *later])


def row_times(tables: Mapping[str, pl.DataFrame], setting: Setting) -> RowTimes:
    """When the rows of some normalised tables became visible."""
    dating = {
        name: [Link(columns=(f":{link.name}",), table=link.parent or "") for link in dating_links(name, setting)]
        for name in tables
    }
    return RowTimes(tables, setting.schema, dating, setting.target)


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


def as_facts(offer: Offer, rows: pl.DataFrame, setting: Setting, times: Callable[[], RowTimes]) -> str:
    """A predicate's clauses, in the order of their keys. A dated one ends with the stamp that guard.pl describes."""
    value = pl.col(f":{offer.name}")
    arguments = [quote(pl.col(ROW))]
    if offer.use == "dated":
        rows = _stamped(offer, rows, setting, times())
    if offer.columns:
        rows = (rows.explode(value.meta.output_name()) if offer.kind == "list" else rows).filter(value.is_not_null())
        arguments.append(_spelt(value, offer.kind, setting.steps))
    if offer.use == "dated":
        arguments.append(pl.format("at({},{})", TIME, "witness").fill_null("always"))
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


def _stamped(offer: Offer, rows: pl.DataFrame, setting: Setting, times: RowTimes) -> pl.DataFrame:
    """The rows whose value ever became known, with TIME (null for always) and the `witness` that stands for the row."""
    name = offer.table
    visible = times.visible(name, rows[ROW])
    witness = quote(pl.col(ROW))
    if name != setting.target:
        witness = pl.format("row({},{})", pl.lit(list(setting.schema.tables).index(name)), witness)
    for link in dating_links(name, setting):
        if link.parent == setting.target:  # an example sees the rows of its own instant that link to it
            keys = rows[f":{link.name}"]
            witness = (
                pl.when(visible == times.visible(link.parent or "", keys)).then(quote(pl.lit(keys))).otherwise(witness)
            )
    is_later = [pl.lit(False)]
    known = [pl.lit(visible)]
    if offer.kind == "date":
        known.append(pl.col(f":{offer.name}"))
        is_later.append(known[-1] > known[0])
    if offer.known or offer.late:
        parents = times.visible(offer.parent or "", rows[f":{offer.name}"]) if offer.late else None
        known.append(pl.max_horizontal(pl.col(f"@{offer.name}") if offer.known else None, pl.lit(parents, pl.Int64)))
        is_later.append(known[-1] >= known[0])
    # What became known apart from its row does not rest on that row alone.
    witness = pl.when(pl.any_horizontal(is_later).fill_null(True)).then(pl.lit("several(rows)")).otherwise(witness)
    rows = rows.with_columns(pl.max_horizontal(known).alias(TIME), witness=witness)
    return rows.filter((pl.col(TIME) < UNKNOWN).fill_null(True))


def dating_links(name: str, setting: Setting) -> list[Offer]:
    """The links by which a table with no time of its own takes one."""
    links = dated_tables(setting.schema).get(name, ()) if setting.timed else ()
    dating = {(link.columns, link.table) for link in links}
    return [
        offer for offer in offers(setting).values() if offer.table == name and (offer.columns, offer.parent) in dating
    ]
