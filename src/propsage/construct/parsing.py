"""One table's keys, links, times and columns as typed values. Nothing is learned here."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from propsage import values
from propsage.digests import digest_keys, index_digests
from propsage.errors import DataError, Note
from propsage.graph import ALWAYS, UNKNOWN
from propsage.layout import Layout
from propsage.schema import STEPS, Kind, TableSchema

_HOUR = 3_600_000_000
_LATEST = 2**61  # leaves room to add a delay without reaching the markers in `graph`


@dataclass(frozen=True, eq=False)
class Parsed:
    table: int
    digests: np.ndarray  # uint64 [rows, 2]
    times: np.ndarray  # int64 [rows]
    links: dict[int, tuple[np.ndarray, np.ndarray]]  # link -> the rows that fill it, and their parents' digests
    columns: dict[str, tuple[Kind, pl.Series]]
    calendar: dict[str, tuple[Kind, pl.Series]]  # what the row's own time says

    def __len__(self) -> int:
        return len(self.times)


def parse(
    frame: pl.DataFrame, name: str, schema: TableSchema, layout: Layout, hidden: Collection[str], notes: list[Note]
) -> Parsed:
    """`hidden` names the columns that are not features: the label, and when it was known."""
    table = layout.numbers[name]
    columns: dict[str, tuple[Kind, pl.Series]] = {
        column: (kind, _typed(frame[column], kind, f"{name}.{column}", schema.formats.get(column), notes))
        for column, kind in sorted(schema.columns.items())
        if kind != "ignore" and column not in hidden
    }
    times, calendar = np.full(frame.height, ALWAYS), {}
    content = [series for _, series in columns.values()]
    spelt = frame
    if schema.time:
        place, spelling = f"{name}.{schema.time}", schema.formats.get(schema.time)
        instants = read_times(frame[schema.time], place, spelling, notes)
        if empty := instants.null_count():
            notes.append(Note("warning", place, f"{empty:,} rows have no time, so no dated example sees them", empty))
        times, calendar = values.filled(instants, UNKNOWN), _calendar(instants, spelling)
        content.append(instants)
        # A key that holds the time is then the same in any spelling.
        spelt = frame.clone().replace_column(frame.get_column_index(schema.time), instants)

    links = {}
    for number, link in enumerate(layout.links):
        if link.table == table:
            keys = values.as_keys(spelt, link.columns)
            rows, named = values.present(keys)
            links[number] = rows, digest_keys(named, link.parent)
            content.append(keys)
    if schema.key:
        digests = _key_digests(frame, values.as_keys(spelt, schema.key), name, schema.key, table)
    else:
        digests = _content_digests(content, frame.height, table)
    return Parsed(table, digests, times, links, columns, calendar)


def identify(
    frame: pl.DataFrame, name: str, schema: TableSchema, layout: Layout, hidden: Collection[str]
) -> np.ndarray:
    """The rows' digests alone, for which a table with a key needs no other column."""
    if schema.key:
        time = schema.time if schema.time in schema.key else None
        schema, layout = TableSchema(key=schema.key, time=time, formats=schema.formats), replace(layout, links=())
    return parse(frame, name, schema, layout, hidden, []).digests


def read_times(series: pl.Series, place: str, spelling: str | None, notes: list[Note]) -> pl.Series:
    instants = values.as_times(series, place, spelling, notes).alias(series.name)
    if (np.abs(found := values.present(instants)[1].to_numpy()) >= _LATEST).any():
        raise DataError(f"{place} holds the time {max(found, key=abs)}, and the limit is 2^61. Use a coarser unit.")
    return instants


def _typed(series: pl.Series, kind: Kind, place: str, spelling: str | None, notes: list[Note]) -> pl.Series:
    match kind:
        case "number":
            return values.as_numbers(series, place, spelling, notes)
        case "date":
            return values.as_times(series, place, spelling, notes)
        case "boolean":
            return values.as_booleans(series, place, notes)
        case "text":
            return values.as_words(series)
        case "list":
            return values.as_lists(series).list.eval(pl.element().str.to_lowercase())
        case "vector":
            return values.as_vectors(series, place, notes)
    return values.as_categories(series)


def _calendar(instants: pl.Series, spelling: str | None) -> dict[str, tuple[Kind, pl.Series]]:
    parts: dict[str, tuple[Kind, pl.Series]] = {instants.name: ("date", instants)}
    if spelling != STEPS:
        days, rest = np.divmod(values.filled(instants, 0), 24 * _HOUR)
        hours, weekdays = pl.Series(rest / _HOUR), pl.Series((days + 3) % 7).cast(pl.String)
        for name, kind, part in (("hour", "number", hours), ("weekday", "category", weekdays)):
            part = part.set(instants.is_null(), None) if instants.has_nulls() else part
            parts[f"{instants.name} ({name})"] = kind, part  # type: ignore[assignment]
    return parts


def _key_digests(frame: pl.DataFrame, keys: pl.Series, name: str, key: tuple[str, ...], table: int) -> np.ndarray:
    place = f"{name}.{'+'.join(key)}"
    if keys.has_nulls():
        raise DataError(
            f"{place} is the key, but it is empty in {keys.null_count():,} rows, first in row "
            f"{keys.is_null().arg_true()[0] + 1}. Fill it in or remove those rows."
        )
    digests = digest_keys(keys, table)
    firsts = index_digests(digests)[1]
    if len(repeats := np.flatnonzero(firsts != np.arange(len(firsts)))):
        value = ", ".join(map(str, frame.select(key).row(int(repeats[0]))))
        raise DataError(
            f"{place} is the key, but {value!r} appears {np.sum(firsts == firsts[repeats[0]])} times. "
            "Remove the repeats or choose another key in the schema."
        )
    return digests


def _content_digests(content: list[pl.Series], rows: int, table: int) -> np.ndarray:
    """A row with no key is known by its content, and by how many equal rows came before it."""
    text = pl.repeat("", rows, eager=True)
    for series in content:
        if isinstance(series.dtype, pl.List):
            series = series.cast(pl.List(pl.String)).list.join("\x1e")
        text = text + series.cast(pl.String).fill_null("") + "\x1f"
    digests = digest_keys(text, table)
    firsts = index_digests(digests)[1]
    if (firsts != np.arange(rows)).any():
        earlier = pl.DataFrame({"first": firsts}).select(pl.int_range(pl.len()).over("first")).to_series()
        digests = digest_keys(text + earlier.cast(pl.String).replace("0", ""), table)
    return digests
