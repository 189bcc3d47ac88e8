"""Samples of rows with their times, followed along links. Times are floats, with NaN where there is none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.discovery.dates import OPEN_END
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.measures import share
from propsage.discovery.profiles import SAMPLE_ROWS, as_codes, sample_rows
from propsage.errors import DataError
from propsage.schema import STEPS, Link
from propsage.values import as_keys, as_times, has_type, with_month_and_day
from propsage.values.numeric_times import DAY

EMPTY = pl.Series([""]).hash().to_numpy()[0]  # the code of an empty value

_MOST_LINKS = 3  # how far a time is followed through undated tables
_RARE = 500  # rows of a kind that are added to a sample which has few of them


def rows_of(draft: Draft, *columns: str) -> np.ndarray:
    """The table's sample, with more of the rows where one of `columns` is empty, or filled, if those are rare."""
    rows = sample_rows(draft.frame.height)
    for name in columns if len(rows) < draft.frame.height else ():
        empty = draft.frame[name].is_null()
        for kind in (empty, ~empty):
            if kind.gather(rows).sum() < _RARE:
                more = kind.arg_true()
                rows = np.union1d(rows, more.gather_every(len(more) // _RARE + 1).to_numpy())
    return rows


def times_at(draft: Draft, column: str, rows: np.ndarray) -> np.ndarray:
    """Read some rows of a column of times. An open end is empty, and so is a column that cannot be read."""
    time_format = draft.dates[column].format
    try:
        read = as_times(draft.frame[column].gather(rows), column, time_format, [])
        if column == draft.time and draft.time_parts:
            read = with_month_and_day(read, draft.frame[list(draft.time_parts)][rows], draft.time_parts, column)
        times = read.cast(pl.Float64).to_numpy()
    except DataError:  # reported when the whole column is read
        return np.full(len(rows), np.nan)
    return times if time_format == STEPS else np.where(times < OPEN_END, times, np.nan)


def without_zero_dates(times: np.ndarray) -> np.ndarray:
    """Empty the times that stand for "no date", such as 1970-01-01 or 0001-01-01, if all others are well after them."""
    zeros = (np.abs(times) < DAY) | (times < -69 * 365 * DAY)
    return times if (times[~zeros] < 366 * DAY).any() else np.where(zeros, np.nan, times)


def keys_at(draft: Draft, columns: Sequence[str], rows: np.ndarray) -> pl.Series:
    return as_keys(pl.DataFrame([draft.frame[name].gather(rows) for name in columns]), columns)


def codes_at(draft: Draft, column: str, rows: np.ndarray) -> np.ndarray:
    """A number for each row's value, which is equal for equal values in any table. Empty is a value too."""
    if draft.frame.height <= SAMPLE_ROWS:  # all are in the sample, and a table with many links is asked once for each
        return draft.columns[column].sampled_codes[rows]
    return as_codes(keys_at(draft, [column], rows))


def rows_with(draft: Draft, columns: Sequence[str], keys: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the whole table that hold one of some distinct keys, and the place of each one's key among them."""
    first = draft.columns[columns[0]]
    plain = first.series.dtype.is_integer() or first.sample.equals(first.sampled_keys, check_dtypes=True)
    if len(columns) == 1 and plain:  # which spares spelling every row
        keys = keys.cast(first.series.dtype, strict=False)
    wanted = keys.to_frame("key").with_row_index("place").drop_nulls()
    matches = [pl.DataFrame(schema={"row": pl.Int64, "place": pl.Int64})]
    for span in spool.spans(draft.frame.height):
        held = first.series[span] if len(columns) == 1 and plain else as_keys(draft.frame[span], columns)
        numbered = held.to_frame("key").with_row_index("row", span.start)
        matches.append(numbered.join(wanted, "key", maintain_order="left").select("row", "place").cast(pl.Int64))
    matched = pl.concat(matches)
    return matched["row"].to_numpy(), matched["place"].to_numpy()


def of_type(draft: Draft, link: Link | None, rows: np.ndarray) -> np.ndarray:
    """Which of the rows a link applies to: all, unless it is a link by type."""
    if link is None or link.when is None:
        return np.ones(len(rows), bool)
    return has_type(draft.frame[link.when.column].gather(rows).to_frame(), link.when).to_numpy()


def rows_naming(draft: Draft, link: Link | None, keys: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """`rows_with` for a link, or with none, for the table's own key."""
    rows, places = rows_with(draft, link.columns if link else draft.key, keys)
    applies = of_type(draft, link, rows)
    return rows[applies], places[applies]


def parent_rows(draft: Draft, link: Link, parent: Draft, rows: np.ndarray) -> np.ndarray:
    """The row of the parent that each of `rows` names, or -1."""
    keys = keys_at(draft, link.columns, rows)
    if link.when:
        keys = keys.set(pl.Series(~of_type(draft, link, rows)), None)
    distinct = keys.drop_nulls().unique(maintain_order=True)
    held, places = rows_with(parent, parent.key, distinct)
    if not len(held):
        return np.full(len(rows), -1)
    return keys.replace_strict(distinct.gather(places), held, default=-1, return_dtype=pl.Int64).to_numpy()


def naming_share(draft: Draft, link: Link, parent: Draft) -> float:
    """The share of the rows whose link names a row. A placeholder such as 0 is as good as empty."""
    rows = rows_of(draft)
    return share(parent_rows(draft, link, parent, rows[of_type(draft, link, rows)]) >= 0)


@dataclass(frozen=True, eq=False)
class Mentions:
    """Rows of a table that dated rows point at, with the times at which they do."""

    rows: np.ndarray  # int64 [mentions]
    times: np.ndarray  # float64 [mentions]
    child: Draft
    link: Link  # the last one on the way
    is_usual: bool  # whether most of the child's rows have that link


@dataclass(eq=False)
class Database:
    """The drafts with their links, and the table whose rows are the examples, where that is known."""

    drafts: Drafts
    examples: Draft | None = None  # a labels file with times is not among the drafts
    target: str | None = None  # the column of `examples` that is predicted
    has_question: bool = False

    @cached_property
    def children(self) -> dict[str, list[tuple[Draft, Link]]]:
        """For each table, real or made from values, the links to it. Those of a labels file are among them."""
        children = defaultdict(list)
        for draft in dict.fromkeys(filter(None, [*self.drafts.values(), self.examples])):
            for link in draft.links:
                children[link.table].append((draft, link))
        return children

    @cached_property
    def in_steps(self) -> bool:
        tables = filter(None, [*self.drafts.values(), self.examples])
        return any(draft.time and draft.dates[draft.time].format == STEPS for draft in tables)

    def times(self, draft: Draft, rows: np.ndarray, *, depth: int = _MOST_LINKS, but: Link | None = None) -> np.ndarray:
        """The rows' own times, or else the latest that they take from the rows that they link to, `but` for one."""
        if draft.time:
            return times_at(draft, draft.time, rows)
        latest = np.full(len(rows), np.nan)
        for link in draft.links if depth else ():
            parent = self.drafts.get(link.table)
            if parent is draft or link == but or link.name in draft.late_links:
                continue
            if parent is None or not self.is_dated(parent):
                continue
            named = parent_rows(draft, link, parent, rows)
            latest[named >= 0] = np.fmax(latest[named >= 0], self.times(parent, named[named >= 0], depth=depth - 1))
        return latest

    def is_dated(self, draft: Draft) -> bool:
        """Whether a table has a time, or takes one from a table that it links to."""
        waiting = [draft]
        seen = {draft}
        while waiting:
            table = waiting.pop()
            if table.time:
                return True
            parents = {self.drafts.get(link.table) for link in table.links if link.name not in table.late_links}
            waiting += [parent for parent in parents - seen if parent]
            seen.update(waiting)
        return False

    def mentions(self, draft: Draft, depth: int = _MOST_LINKS) -> list[Mentions]:
        """For each way that dated rows reach a table, directly or through undated ones, a sample of them."""
        mentions = []
        for child, link in self.children[draft.name]:
            if child is draft or link.name in child.late_links:
                continue
            if child.time or child is self.examples:
                rows = rows_of(child, link.columns[0])
                samples = [(rows, self.times(child, rows))]
            else:
                samples = [(lower.rows, lower.times) for lower in self.mentions(child, depth - 1)] if depth > 1 else []
            is_usual = bool(samples) and naming_share(child, link, draft) >= 0.5
            for rows, times in samples:
                named = parent_rows(child, link, draft, rows)
                usable = (named >= 0) & ~np.isnan(times)
                if usable.any():
                    mentions.append(Mentions(named[usable], times[usable], child, link, is_usual))
        return mentions

    def example_times(self) -> np.ndarray:
        """A sample of the examples' times; with no question yet, of every table's."""
        tables = [self.examples] if self.examples else [draft for draft in self.drafts.values() if draft.time]
        times = np.concatenate([[], *(self.times(draft, rows_of(draft)) for draft in tables)])
        return times[~np.isnan(times)]
