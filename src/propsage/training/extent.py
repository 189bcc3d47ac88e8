"""Where the data ends, which decides whose labels may still turn."""

import numpy as np

from propsage.errors import Note, plural
from propsage.graph import UNKNOWN, Graph

_MOST_STRAYS = 0.01  # of the dated rows
_SAMPLE = 1_000_000


def end_of_data(graph: Graph, notes: list[Note]) -> int:
    """The time of the newest row, leaving out and reporting a few stray ones that are far later than the rest."""
    rows = graph.base
    is_dated = np.abs(rows.time) < UNKNOWN
    dated = int(np.count_nonzero(is_dated))
    if not dated:
        return -UNKNOWN
    times = rows.time[is_dated]
    newest = max(1, int(dated * _MOST_STRAYS)) + 1
    if dated <= 2 * newest:
        return int(times.max())
    times.partition([dated // 10, dated - newest])
    tail = np.sort(times[dated - newest :])
    # A gap counts when it is a good part of the time that the rest span, and far longer than those between them.
    span = tail[0] - times[dated // 10]
    instants = np.unique(times[: dated - newest + 1][:: dated // _SAMPLE + 1])
    longest_usual = np.quantile(np.diff(instants), 0.9) if len(instants) > 1 else np.inf
    gaps = np.flatnonzero(np.diff(tail) > max(span / 4, 10 * longest_usual))
    if not len(gaps):
        return int(tail[-1])
    end = int(tail[gaps[0]])
    strays = np.bincount(rows.table[is_dated & (rows.time > end) & (rows.version_of < 0)])
    for table in np.flatnonzero(strays):
        text = (
            f"{plural(strays[table], 'row is', 'rows are')} dated far later than all the others, and not taken "
            "for the end of the data"
        )
        notes.append(Note("warning", graph.layout.tables[table].name, text, int(strays[table])))
    return end
