"""One table's keys, links, times and columns as typed values. Nothing is learned here."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays import spool
from propsage.arrays.digests import digest_keys, index_digests
from propsage.errors import DataError, Note
from propsage.graph import ALWAYS, UNKNOWN
from propsage.layout import Layout, LinkLayout
from propsage.schema import STEPS, Kind, TableSchema

_HOUR = 3_600_000_000
_LATEST = 2**61  # leaves room to add a delay without reaching the markers in `graph`

Columns = dict[str, tuple[Kind, pl.Series]]


@dataclass(frozen=True, eq=False)
class Parsed:
    table: int
    digests: np.ndarray  # uint64 [rows, 2]
    times: np.ndarray  # int64 [rows]
    links: dict[int, tuple[np.ndarray, np.ndarray]]  # link -> the rows that fill it, and their parents' digests
    columns: Columns
    calendar: Columns  # what the row's own time says

    def __len__(self) -> int:
        return len(self.times)


def parse(
    frame: pl.DataFrame, name: str, schema: TableSchema, layout: Layout, hidden: Collection[str], notes: list[Note]
) -> Parsed:
    """`hidden` names the columns that are not features: the label, and when it was known.

    A large table is worked on one column at a time, and what comes of each is spooled.
    """
    table, large = layout.numbers[name], frame.height > values.FEW
    kinds = {one: kind for one, kind in sorted(schema.columns.items()) if kind != "ignore" and one not in hidden}
    typed = (_typed(frame[one], kind, f"{name}.{one}", schema.formats.get(one), notes) for one, kind in kinds.items())
    content = _spooled(typed) if large else list(typed)
    columns: Columns = {column: (kinds[column], series) for column, series in zip(kinds, content, strict=True)}
    times, calendar, spelt = np.full(frame.height, ALWAYS), Columns(), frame
    if schema.time:
        place, spelling = f"{name}.{schema.time}", schema.formats.get(schema.time)
        instants = read_times(frame[schema.time], place, spelling, notes)
        if empty := instants.null_count():
            notes.append(Note("warning", place, f"{empty:,} rows have no time, so no dated example sees them", empty))
        times, calendar = values.filled(instants, UNKNOWN), _calendar(instants, spelling)
        if large:
            parts = zip(calendar.items(), _spooled(series for _, series in calendar.values()), strict=True)
            calendar = {part: (kind, series) for (part, (kind, _)), series in parts}
        content.append(instants)
        # A key that holds the time is then the same in any spelling.
        spelt = frame.clone().replace_column(frame.get_column_index(schema.time), instants)

    own = {number: link for number, link in enumerate(layout.links) if link.table == table}
    pieces = [spelt[span] for span in spool.spans(frame.height)] if large else [spelt]
    links = {number: _link_digests(pieces, link) for number, link in own.items()}
    if schema.key:
        digests = _key_digests(frame, pieces, name, schema.key, table)
    else:
        digests = _content_digests(content, pieces, list(own.values()), table)
    return Parsed(table, digests, spool.kept(times), links, columns, calendar)


def _spooled(columns: Iterable[pl.Series]) -> list[pl.Series]:
    return [frame.to_series() for frame in spool.frames(series.to_frame() for series in columns)]


def _link_digests(pieces: list[pl.DataFrame], link: LinkLayout) -> tuple[np.ndarray, np.ndarray]:
    filled, digests, start = spool.Spool(), spool.Spool(), 0
    for piece in pieces:
        rows, named = values.present(values.as_keys(piece, link.columns))
        filled.add((rows + start).astype(np.int32))
        digests.add(digest_keys(named, link.parent))
        start += piece.height
    return filled.close(), digests.close()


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


def _calendar(instants: pl.Series, spelling: str | None) -> Columns:
    parts: Columns = {instants.name: ("date", instants)}
    if spelling != STEPS:
        days, rest = np.divmod(values.filled(instants, 0), 24 * _HOUR)
        hours, weekdays = pl.Series(rest / _HOUR), pl.Series((days + 3) % 7).cast(pl.String)
        for name, kind, part in (("hour", "number", hours), ("weekday", "category", weekdays)):
            part = part.set(instants.is_null(), None) if instants.has_nulls() else part
            parts[f"{instants.name} ({name})"] = kind, part  # type: ignore[assignment]
    return parts


def _key_digests(
    frame: pl.DataFrame, pieces: list[pl.DataFrame], name: str, key: tuple[str, ...], table: int
) -> np.ndarray:
    place = f"{name}.{'+'.join(key)}"

    def digest(piece: pl.DataFrame) -> np.ndarray:
        if not (keys := values.as_keys(piece, key)).has_nulls():
            return digest_keys(keys, table)
        empty = pl.concat(values.as_keys(one, key).is_null() for one in pieces).arg_true()
        raise DataError(
            f"{place} is the key, but it is empty in {len(empty):,} rows, first in row {empty[0] + 1}. "
            "Fill it in or remove those rows."
        )

    digests = spool.collect(map(digest, pieces))
    firsts = index_digests(digests)[1]
    if len(repeats := np.flatnonzero(firsts != np.arange(len(firsts), dtype=np.int32))):
        value = ", ".join(map(str, frame.select(key).row(int(repeats[0]))))
        raise DataError(
            f"{place} is the key, but {value!r} appears {np.sum(firsts == firsts[repeats[0]])} times. "
            "Remove the repeats or choose another key in the schema."
        )
    return digests


def _content_digests(
    content: list[pl.Series], pieces: list[pl.DataFrame], links: list[LinkLayout], table: int
) -> np.ndarray:
    """A row with no key is known by its content, and by how many equal rows came before it."""

    def spell(piece: pl.DataFrame, start: int) -> pl.Series:
        text, own = pl.repeat("", piece.height, eager=True), (part.slice(start, piece.height) for part in content)
        for series in (*own, *(values.as_keys(piece, link.columns) for link in links)):
            if isinstance(series.dtype, pl.List):
                series = series.cast(pl.List(pl.String)).list.join("\x1e")
            text = text + series.cast(pl.String).fill_null("") + "\x1f"
        return text

    placed = list(zip(pieces, accumulate((piece.height for piece in pieces), initial=0), strict=False))
    digests = spool.collect(digest_keys(spell(*piece), table) for piece in placed)
    firsts = index_digests(digests)[1]
    if (firsts != np.arange(len(firsts), dtype=np.int32)).any():
        earlier = pl.DataFrame({"first": firsts}).select(pl.int_range(pl.len()).over("first")).to_series()
        digests = spool.collect(
            digest_keys(spell(piece, at) + earlier.slice(at, piece.height).cast(pl.String).replace("0", ""), table)
            for piece, at in placed
        )
    return digests
