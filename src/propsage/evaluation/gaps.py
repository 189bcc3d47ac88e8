"""Stretches of time for which the data that is scored has no rows, as when only today's are given."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from propsage.bundle import Bundle
from propsage.errors import Note, plural
from propsage.graph import Graph, Rows, is_moment
from propsage.sampling import Examples

_FEWEST_TIMES = 30  # that a table's pace can be judged from
_USUAL_SHARE = 0.9  # of the time; so weekends are usual, and a yearly holiday is not


class _Pace(NamedTuple):
    """How a table's rows came, up to the fit."""

    recent: np.ndarray  # int64, rising: the times of the remembered rows from the cutoff on, and one before those
    gap: int  # a silence this long is a gap
    first_gap: int  # the same for the one silence that follows the remembered rows, which is tested only once


_paces: WeakKeyDictionary[Graph, dict[int, _Pace]] = WeakKeyDictionary()


def note_gaps(bundle: Bundle, graph: Graph, examples: Examples, notes: list[Note]) -> None:
    """Warn of each table that is silent for far longer than it ever was, between the fit and the newest example."""
    description = bundle.description
    times = examples.times[is_moment(examples.times)]
    if description.cutoff is None or not len(times) or times.max() <= description.cutoff:
        return
    if bundle.graph not in _paces:
        _paces[bundle.graph] = _measure_paces(bundle, description.cutoff)
    later = {table: _later_times(graph, len(bundle.graph), table) for table in _paces[bundle.graph]}
    newest = max((int(own.max()) for own in later.values() if len(own)), default=None)
    if newest is None:
        return
    end = min(newest, int(times.max()))
    for table, pace in _paces[bundle.graph].items():
        own = later[table]
        own = np.sort(np.concatenate([pace.recent, own[own > pace.recent[0]], [end]]))
        own = own[: own.searchsorted(end, "right")]
        silences = np.diff(own)
        limits = np.where(own[:-1] == pace.recent[-1], pace.first_gap, pace.gap)
        gaps = np.flatnonzero(silences >= limits)
        gaps = gaps[~np.isin(own[gaps + 1], pace.recent)]  # the fit had those too
        if len(gaps):
            worst = gaps[silences[gaps].argmax()]
            span = " to ".join(description.spell_time(int(time)) for time in own[worst : worst + 2])
            others = f", nor for {plural(len(gaps) - 1, 'shorter span')}" if len(gaps) > 1 else ""
            text = (
                f"it has no rows from {span}{others}, so later scores lack that history. Give every row since the fit"
            )
            notes.append(Note("warning", graph.layout.tables[table].name, text))


def _measure_paces(bundle: Bundle, cutoff: int) -> dict[int, _Pace]:
    """Of the tables that have times of their own, and were still gaining rows at the cutoff."""
    paces = {}
    for name, schema in bundle.description.schema.tables.items():
        table = bundle.graph.layout.numbers[name]
        times = np.sort(_times(bundle.graph.base, table)) if schema.time else np.empty(0, np.int64)
        fitted = int(times.searchsorted(cutoff, "right"))
        silences = np.diff(times[fitted // 2 : fitted])
        silences = np.sort(silences[silences > 0])
        if len(silences) < _FEWEST_TIMES // 2 or cutoff - times[fitted - 1] >= 2 * silences[-1]:
            continue
        elapsed = np.cumsum(silences)
        usual = int(silences[elapsed.searchsorted(_USUAL_SHARE * elapsed[-1])])
        gap = 2 * int(silences[-1])
        paces[table] = _Pace(times[fitted - 1 :].copy(), gap, min(gap, 4 * usual))
    return paces


def _times(rows: Rows, table: int, first: int = 0) -> np.ndarray:
    times = rows.time[first:][rows.table[first:] == table]
    return times[is_moment(times)]


def _later_times(graph: Graph, remembered: int, table: int) -> np.ndarray:
    """The times of a table's rows that came after the first `remembered` nodes, or replaced some of those."""
    return np.concatenate([_times(graph.base, table, remembered), _times(graph.overlay, table)])
