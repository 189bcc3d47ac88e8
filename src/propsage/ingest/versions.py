"""The versions that a table's rows had over time: as a store received them, and as columns were filled in."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from propsage.graph import ALWAYS, NEVER, UNKNOWN
from propsage.graph.visibility import may_have_been_read


@dataclass(frozen=True, eq=False)
class VersionList:
    """Each row's first version, in the rows' order; then the later versions, row by row and oldest first."""

    sources: np.ndarray  # int64 [versions]: the write that has its values
    rows: np.ndarray  # int64 [versions]
    since: np.ndarray  # int64 [versions]: from when it is in force; ALWAYS for a first version
    filled: dict[str, np.ndarray]  # for each date column, bool [versions]: whether what it dates is filled in yet


def list_versions(
    rows: np.ndarray, received: np.ndarray, times: np.ndarray, dates: Mapping[str, np.ndarray]
) -> VersionList:
    """Split some writes of whole rows into versions, one for each time that a value became known.

    Every array has an entry for each write, and a row's writes are oldest first. `rows` numbers the rows from 0,
    `times` has their events' times, and `dates` says when some columns were filled in, or NEVER.
    """
    order = np.argsort(rows, kind="stable")
    has_next = rows[order[1:]] == rows[order[:-1]]
    superseded = np.full(len(rows), NEVER)
    superseded[order[:-1][has_next]] = received[order[1:][has_next]]
    # Once one write of a row may have been read, so may each later one, whatever time that gives the row.
    was_read = ((superseded == NEVER) | may_have_been_read(times, superseded))[order]
    writes = order[np.maximum.accumulate(np.where(was_read, rows[order], -1)) == rows[order]]
    starts = received.copy()
    starts[writes[is_first(rows[writes])]] = ALWAYS
    writes = writes[starts[writes] < superseded[writes]]

    # A column that was filled in before the row's event was there from the start.
    dates = {name: np.where((date < times) & (times < UNKNOWN), ALWAYS, date) for name, date in dates.items()}
    sources = [writes]
    since = [starts[writes]]
    for date in dates.values():
        during = writes[(starts[writes] < date[writes]) & (date[writes] < superseded[writes])]
        sources.append(during)
        since.append(date[during])
    all_sources = np.concatenate(sources)
    all_since = np.concatenate(since)
    order = np.lexsort((all_since, rows[all_sources], all_since > ALWAYS))
    order = order[is_first(all_sources[order]) | is_first(all_since[order])]
    all_sources = all_sources[order]
    all_since = all_since[order]
    filled = {name: date[all_sources] <= all_since for name, date in dates.items()}
    return VersionList(all_sources, rows[all_sources], all_since, filled)


def is_first(values: np.ndarray) -> np.ndarray:
    """Whether each value begins a run of equal ones.

    >>> is_first(np.array([4, 4, 7])).tolist()
    [True, False, True]
    """
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def places_in_runs(values: np.ndarray) -> np.ndarray:
    """How far each value is from the start of its run of equal ones.

    >>> places_in_runs(np.array([4, 4, 7])).tolist()
    [0, 1, 0]
    """
    places = np.arange(len(values))
    return places - np.maximum.accumulate(np.where(is_first(values), places, 0))
