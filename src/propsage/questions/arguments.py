"""The files of examples, and the times, that a user gives beside the data."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from propsage import ingest, sources, values
from propsage.errors import DataError, Note, SettingError, argument
from propsage.schema import STEPS, TableSchema


def read_examples(source: Any, stated: TableSchema | None, notes: list[Note]) -> pl.DataFrame:
    """A labels file or a list of keys, from a path or a frame."""
    frame, read = sources.read_table(source, stated)
    notes += read
    return frame


def read_dates(given: Any, *, steps: bool) -> list[int]:
    """The time or times that a user gave for `as_of`, in order, on the graph's clock."""
    times = set()
    for one in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        time = None
        with suppress(DataError):
            text = pl.Series([str(values.plain_value(one, None))])
            time = ingest.read_times(text, "as_of", STEPS if steps else None, [])[0]
        if time is None:
            wanted = (
                "a whole number, as the data's times are" if steps else "a time such as 2024-01-31 or 2024-01-31T10:00Z"
            )
            raise SettingError(f"{argument('as_of')} takes {wanted}, and not {one!r}.")
        times.add(time)
    if not times:
        raise SettingError(f"{argument('as_of')} names no time.")
    return sorted(times)


def name_of(source: Any, otherwise: str) -> str:
    """What to call a file in a message; a frame is called by its argument."""
    return Path(sources.redact(source)).name if isinstance(source, str | os.PathLike) else otherwise
