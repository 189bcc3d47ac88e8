"""The aggregates of an entity's rows that another column might restate, each as it grew row by row."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
import polars as pl

from propsage.discovery.families import Members
from propsage.discovery.profiles import Column
from propsage.discovery.samples import EMPTY, keys_at

FEW_VALUES = 8  # in a column that rows are filtered by
_MOST_COLUMNS = 30
_MOST_FILTERS = 40
_MOST_FILTERED_SUMS = 4


@dataclass(frozen=True, eq=False)
class Aggregate:
    members: Members
    kind: Literal["count", "sum", "mean", "maximum"]
    description: str
    running: np.ndarray  # float64 [members], over each entity's rows up to this one
    columns: tuple[str, ...] = ()  # those that it is made from

    @cached_property
    def final(self) -> np.ndarray:
        """float64 [entities], which is 0 for an entity with no rows."""
        return np.nan_to_num(self.members.by_entity(self.running, self.members.is_last))

    @cached_property
    def long_ago(self) -> np.ndarray:
        """bool [entities]: which had a counted row so early that even a stale column has taken it in."""
        return self.members.has((self.running > 0) & self.members.is_old)

    @cached_property
    def time_span(self) -> tuple[np.ndarray, np.ndarray]:
        """For each entity, the times of its first and its last counted row."""
        members = self.members
        counted = self.running > np.where(members.is_first, 0, np.roll(self.running, 1))
        first = members.by_entity(members.times, counted & (self.running == 1))
        last = members.by_entity(members.times, counted & (self.running == self.final[members.owners]))
        return first, last


def _running_sum(members: Members, values: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(values.astype(np.float64))
    totals = np.cumsum(values)
    return totals - (totals - values)[members.firsts]


def _running_maximum(members: Members, values: np.ndarray) -> np.ndarray:
    """NaN until an entity has a value. Each entity's ranks are lifted above the last one's, so one pass does all."""
    levels, ranks = np.unique(np.nan_to_num(values, nan=-np.inf), return_inverse=True)
    lift = members.owners * len(levels)
    highest = levels[np.maximum.accumulate(ranks + lift) - lift]
    return np.where(highest == -np.inf, np.nan, highest)


def _of_numbers(members: Members, column: Column, values: np.ndarray) -> Iterator[Aggregate]:
    total = _running_sum(members, values)
    yield Aggregate(members, "sum", f"the sum of {column.place}", total, (column.name,))
    if members.varies(column.name):
        mean = total / np.maximum(_running_sum(members, ~np.isnan(values)), 1)
        yield Aggregate(members, "mean", f"the mean of {column.place}", mean, (column.name,))
        highest = _running_maximum(members, values)
        yield Aggregate(members, "maximum", f"the maximum of {column.place}", highest, (column.name,))


def _distinct_count(members: Members, column: Column) -> Aggregate:
    pairs = members.codes(column.name) + members.owners.astype(np.uint64)  # codes are hashes, and so far apart
    is_new = pl.Series(pairs).is_first_distinct().to_numpy()
    description = f"the number of different values of {column.place}"
    return Aggregate(members, "count", description, _running_sum(members, is_new), (column.name,))


def _filters(members: Members, column: Column) -> Iterator[tuple[str, np.ndarray]]:
    codes = members.codes(column.name)
    if len(np.unique(codes)) > FEW_VALUES and EMPTY not in codes:
        return
    values = keys_at(members.draft, [column.name], members.rows)
    distinct = values.unique().sort()
    if 1 < len(distinct) <= FEW_VALUES:
        for value in distinct.drop_nulls():
            yield f"{column.name} is {value}", values.eq_missing(value).to_numpy()
            if len(distinct) > 2:
                yield f"{column.name} is not {value}", values.ne_missing(value).to_numpy()
    elif 0 < values.null_count() < len(values):
        yield f"{column.name} is filled", values.is_not_null().to_numpy()


def aggregates(members: Members, label: str | None) -> Iterator[Aggregate]:
    """Counts, sums, means and maxima of a table's rows, whole and filtered. `label` is its target column, if any."""
    draft = members.draft
    sizes = _running_sum(members, np.ones(len(members.rows)))
    yield Aggregate(members, "count", f"the number of rows of {draft.name}", sizes)
    # A column that is only copied from the entity would match its original, unless some entities have no rows.
    some_have_none = members.present.mean() < 0.9
    columns = [column for column in draft.inputs[:_MOST_COLUMNS] if some_have_none or members.varies(column.name)]
    if label:
        columns.insert(0, draft.columns[label])
    numbers = {column: members.numbers(column) for column in columns}
    numbers = {column: values for column, values in numbers.items() if not np.isnan(values).all()}
    for column in columns:
        if column in numbers:
            yield from _of_numbers(members, column, numbers[column])
        elif members.varies(column.name) and (column.name in draft.linked or column.shape == "string"):
            yield _distinct_count(members, column)
    filters = ((column, *condition) for column in columns for condition in _filters(members, column))
    for column, condition, passed in islice(filters, _MOST_FILTERS):
        rows = f"rows of {draft.name} where {condition}"
        count = _running_sum(members, passed)
        yield Aggregate(members, "count", f"the number of {rows}", count, (column.name,))
        if members.varies(column.name):
            yield Aggregate(members, "mean", f"the share of {rows}", count / sizes, (column.name,))
        summed = (other for other in numbers if other is not column and not other.is_boolean)
        for other in islice(summed, _MOST_FILTERED_SUMS):
            total = _running_sum(members, np.where(passed, numbers[other], 0))
            description = f"the sum of {other.place} where {condition}"
            yield Aggregate(members, "sum", description, total, (column.name, other.name))
