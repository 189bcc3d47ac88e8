"""The aggregates of an entity's rows that another column might restate, each as it grew row by row."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
import polars as pl

from propsage.discovery.families import Members
from propsage.discovery.measures import ENOUGH
from propsage.discovery.profiles import Column
from propsage.discovery.samples import keys_at
from propsage.errors import DataError
from propsage.values import as_numbers

FEW_VALUES = 8  # in a column that rows are filtered by
_MOST_COLUMNS = 30
_MOST_FILTERS = 40
_MOST_FILTERED_SUMS = 4


@dataclass(frozen=True, eq=False)
class Aggregate:
    kind: Literal["count", "sum", "mean", "maximum"]
    description: str
    running: np.ndarray  # float64 [members], over each entity's rows up to this one
    columns: tuple[str, ...] = ()  # those that it is made from
    counted: np.ndarray | None = None  # bool [members], for a count


def numbers_at(members: Members, column: Column) -> np.ndarray | None:
    """The members' values as floats, if the column holds numbers."""
    if column.shape not in ("whole", "decimal") or column.name in {*members.draft.linked, *members.draft.dates}:
        return None
    try:
        return as_numbers(column.series.gather(members.rows), column.place, column.decimal_mark, []).to_numpy()
    except DataError:
        return None


def variation(members: Members, codes: np.ndarray) -> float | None:
    """Of the entities with several rows and an uncommon value, the share whose rows differ; None if they are few."""
    values, counts = np.unique(codes, return_counts=True)
    several = np.bincount(members.owners) > 1
    uncommon = np.bincount(members.owners, codes != values[counts.argmax()]) > 0
    differing = np.bincount(members.owners, codes != codes[members.firsts]) > 0
    telling = several & uncommon
    return float(differing[telling].mean()) if telling.sum() >= ENOUGH else None


def _running_sum(members: Members, values: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(values.astype(np.float64))
    totals = np.cumsum(values)
    return totals - (totals - values)[members.firsts]


def _count(members: Members, description: str, counted: np.ndarray, *columns: str) -> Aggregate:
    return Aggregate("count", description, _running_sum(members, counted), columns, counted)


def _filters(members: Members, column: Column) -> Iterator[tuple[str, np.ndarray]]:
    values = keys_at(members.draft, [column.name], members.rows)
    if 1 < values.n_unique() <= FEW_VALUES:
        for value in values.drop_nulls().unique().sort():
            yield f"{column.name} is {value}", values.eq_missing(value).to_numpy()
            if values.n_unique() > 2:
                yield f"{column.name} is not {value}", values.ne_missing(value).to_numpy()
    elif 0 < values.null_count() < len(values):
        yield f"{column.name} is filled", values.is_not_null().to_numpy()


def aggregates(members: Members, entities: int, label: str | None) -> Iterator[Aggregate]:
    """Counts, sums, means and maxima of a table's rows, whole and filtered. `label` is its target column, if any."""
    draft = members.draft
    table = draft.name
    everyone = np.ones(len(members.rows), bool)
    yield _count(members, f"the number of rows of {table}", everyone)
    columns = ([draft.columns[label]] if label else []) + draft.inputs[:_MOST_COLUMNS]
    varies = {column: (variation(members, members.codes(column.name)) or 0) > 0.02 for column in columns}
    # A column that is only copied from the entity would match its original, unless some entities have no rows.
    some_have_none = members.is_first.sum() < 0.9 * entities
    columns = [column for column in columns if varies[column] or some_have_none or column.name == label]
    numbers = {column: values for column in columns if (values := numbers_at(members, column)) is not None}
    for column, values in numbers.items():
        total = _running_sum(members, values)
        yield Aggregate("sum", f"the sum of {column.place}", total, (column.name,))
        if varies[column]:
            filled = _running_sum(members, ~np.isnan(values))
            highest = pl.DataFrame({"value": values, "owner": members.owners}).fill_nan(None)
            highest = highest.select(pl.col("value").cum_max().forward_fill().over("owner"))
            yield Aggregate("mean", f"the mean of {column.place}", total / np.maximum(filled, 1), (column.name,))
            yield Aggregate("maximum", f"the maximum of {column.place}", highest.to_series().to_numpy(), (column.name,))
    for column in columns:
        if varies[column] and (column.name in draft.linked or column.shape == "string"):
            pairs = pl.DataFrame({"owner": members.owners, "value": members.codes(column.name)})
            is_new = pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
            yield _count(members, f"the number of different values of {column.place}", is_new, column.name)
    filters = ((column, *condition) for column in columns for condition in _filters(members, column))
    for column, condition, passed in islice(filters, _MOST_FILTERS):
        count = _count(members, f"the number of rows of {table} where {condition}", passed, column.name)
        yield count
        if varies[column]:
            rate = count.running / _running_sum(members, everyone)
            yield Aggregate("mean", f"the share of rows of {table} where {condition}", rate, (column.name,))
        summed = (entry for entry in numbers.items() if entry[0] is not column and not entry[0].is_boolean)
        for other, values in islice(summed, _MOST_FILTERED_SUMS):
            total = _running_sum(members, np.where(passed, values, 0))
            yield Aggregate("sum", f"the sum of {other.place} where {condition}", total, (column.name, other.name))
