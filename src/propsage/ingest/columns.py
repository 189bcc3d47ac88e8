"""One column of a frame as typed values, by its kind and format in the schema. Nothing is learned here."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from propsage import tasks, values
from propsage.arrays import spool
from propsage.errors import DataError, Note
from propsage.schema import STEPS, Kind, TableSchema

_HOUR = 3_600_000_000
TIME_LIMIT = 2**61  # leaves room to add a delay without reaching the markers in `graph`

Columns = dict[str, tuple[Kind, pl.Series]]


def read_times(series: pl.Series, place: str, spelling: str | None, notes: list[Note]) -> pl.Series:
    """Int64 times on the graph's clock, null where there is none."""
    instants = values.as_times(series, place, spelling, notes).alias(series.name)
    present = values.present(instants)[1].to_numpy()
    if (np.abs(present) >= TIME_LIMIT).any():
        raise DataError(f"{place} holds the time {max(present, key=abs)}, and the limit is 2^61. Use a coarser unit.")
    return instants


def read_labels(frame: pl.DataFrame, name: str, table: TableSchema, column: str, notes: list[Note]) -> pl.Series:
    """A column of labels, typed, and null where a row has none."""
    place = f"{name}.{column}"
    kind = tasks.task_kind(table.columns[column], place)
    return tasks.read_labels(frame[column], kind, place, table.formats.get(column), notes)


def read_features(
    frame: pl.DataFrame, name: str, table: TableSchema, hidden: Collection[str], notes: list[Note]
) -> Columns:
    """The columns that are neither ignored nor `hidden`, in order of their names."""
    kinds = {
        column: kind for column, kind in sorted(table.columns.items()) if kind != "ignore" and column not in hidden
    }
    typed = (
        read_column(frame[column], kind, f"{name}.{column}", table.formats.get(column), notes)
        for column, kind in kinds.items()
    )
    return _collected(kinds, typed, frame.height)


def calendar(instants: pl.Series, spelling: str | None) -> Columns:
    """What a row's own time says: the date itself, and unless times are steps, the hour and weekday."""
    kinds: dict[str, Kind] = {instants.name: "date"}
    parts = [instants]
    if spelling != STEPS:
        hours, weekdays = hour_and_weekday(values.filled(instants, 0))
        kinds |= {f"{instants.name} (hour)": "number", f"{instants.name} (weekday)": "category"}
        for part in (pl.Series(hours), pl.Series(weekdays).cast(pl.String)):
            parts.append(part.set(instants.is_null(), None) if instants.has_nulls() else part)
    return _collected(kinds, parts, len(instants))


def hour_and_weekday(instants: Any) -> tuple[Any, Any]:
    """Of one time or an array of them: the hour with its fraction, and the day of the week from 0 for Monday."""
    days, rest = divmod(instants, 24 * _HOUR)
    return rest / _HOUR, (days + 3) % 7


def _collected(kinds: Mapping[str, Kind], columns: Iterable[pl.Series], rows: int) -> Columns:
    """A large table is typed one column at a time, and each is spooled."""
    if rows > values.FEW:
        columns = [frame.to_series() for frame in spool.frames(series.to_frame() for series in columns)]
    return {name: (kinds[name], series) for name, series in zip(kinds, columns, strict=True)}


def read_column(series: pl.Series, kind: Kind, place: str, spelling: str | None, notes: list[Note]) -> pl.Series:
    """One column as the values of its kind."""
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
