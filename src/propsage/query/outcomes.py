"""The answers of a query about rows' own columns, some of which may be dates that are still to come.

An empty return date means "not yet". A rental that has been out for ten days is late whenever it comes back, and one
that has been out for two has no answer. Rentals that young are left out even if they are back, since those that are
back are the early ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from propsage.errors import Note, plural
from propsage.graph import ALWAYS, NEVER, UNKNOWN, Graph, is_moment
from propsage.ingest import RecordedColumn
from propsage.query.evaluating import Columns, Entities
from propsage.query.extent import Pace
from propsage.query.terms import COMPARISONS, Operation, Query, fields_of, walk
from propsage.query.windows import PLACE

_USUAL_WAIT = 0.95  # the share of dates that come within it
_PROBE = 2.0**36  # a length of time over which a comparison's slope is measured


@dataclass(frozen=True, eq=False)
class Outcomes:
    labels: np.ndarray  # float64 [rows], NaN where there is none
    times: np.ndarray | None  # int64 [rows]: when each became known, or NEVER; if dates say so


def settled_outcomes(query: Query, graph: Graph, nodes: np.ndarray, times: np.ndarray, notes: list[Note]) -> Outcomes:
    """The labels to learn from or be judged on, for rows at their `times`."""
    columns = Columns(query, graph, graph.versions_at(nodes))
    dates = {date: columns.recorded(date, columns.nodes) for date in query.late_dates}
    pending = replace(columns, replaced={date: np.where(np.isnan(own), np.inf, own) for date, own in dates.items()})
    labels = pending.value(query.target)
    labels[~np.isfinite(labels)] = np.nan
    is_asked = Entities(query, graph, nodes).qualify(times)
    if query.hindsight is not None:
        is_asked &= Entities(query, graph, nodes).value(query.hindsight, NEVER) == 1
    if count := int(np.sum(~is_asked)):
        notes.append(Note("dropped", PLACE, f"{plural(count, 'row does', 'rows do')} not meet its WHERE", count))
    labels[~is_asked] = np.nan
    is_placed = is_moment(times)
    if not dates or not is_placed.any():
        return Outcomes(labels, None)

    deadlines = times.copy()  # by then the answer is known, whatever it is
    known = times.copy()
    for date, own in dates.items():
        crossing = _crossing(pending, date, times)
        is_decided = np.isfinite(crossing) & is_placed
        waits = (own - times)[is_placed & ~np.isnan(own)]
        wait = int(np.quantile(waits, _USUAL_WAIT, method="higher")) if len(waits) else 0
        decided = np.where(is_decided, crossing, 0).clip(ALWAYS // 2, UNKNOWN // 2).round().astype(np.int64)
        deadlines = np.maximum(deadlines, np.where(is_decided, decided, times + wait))
        known = np.maximum(known, np.where(is_decided | np.isnan(own), ALWAYS, columns.known_from(own)))
    is_open = np.isnan(list(dates.values())).any(0)
    is_young = is_placed & is_asked & (deadlines >= _end(times[is_placed], list(dates.values())))
    names = " or ".join(date.column for date, own in dates.items() if np.isnan(own).any())
    if (is_young & is_open).any():
        labels[is_young] = np.nan
        count = int(is_young.sum())
        text = f"{count:,} rows are so recent that some still wait for their {names}, so none of those has a label"
        notes.append(Note("dropped", PLACE, text, count))
    if count := int(np.sum(~np.isnan(labels) & np.isnan(columns.value(query.target)))):
        text = (
            f"{plural(count, 'row still has', 'rows still have')} no {names}, and will be answered as if it "
            "were yet to come"
        )
        notes.append(Note("coerced", PLACE, text, count))
    return Outcomes(labels, np.where(is_placed & ~np.isnan(labels), np.maximum(deadlines, known), NEVER))


def observed_outcomes(query: Query, graph: Graph, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels that other examples may read: those of versions whose values are all there, from when they were.

    An answer that reads another table could go stale, and one that is only partly dated could be read too soon. So
    neither is ever read.
    """
    columns = Columns(query, graph, nodes)
    labels = columns.value(query.target)
    labels[~np.isfinite(labels)] = np.nan
    fields = fields_of(query.target)
    times = np.full(len(nodes), ALWAYS)
    for date in query.late_dates:
        times = np.maximum(times, columns.known_from(columns.recorded(date, nodes)))
    is_undated = [field.known not in query.late_dates for field in fields if field.column.column in query.outcomes]
    if any(field.path for field in fields) or (query.late_dates and any(is_undated)):
        times[:] = NEVER
    return labels, np.where(times >= UNKNOWN, NEVER, times)


def _crossing(columns: Columns, date: RecordedColumn, times: np.ndarray) -> np.ndarray:
    """float64 [rows]: the last value of a date at which any comparison with it turns. Not finite if none does."""
    latest = np.full(len(times), np.nan)
    for term in walk(columns.query.target):
        if not isinstance(term, Operation) or term.operator not in COMPARISONS:
            continue
        if any(field.column == date for field in fields_of(term)):
            difference = Operation(operator="-", operands=term.operands)
            early, late = (
                replace(columns, replaced={**columns.replaced, date: times + offset}).value(difference)
                for offset in (0.0, _PROBE)
            )
            with np.errstate(all="ignore"):
                latest = np.fmax(latest, times - early * _PROBE / (late - early))
    return latest


def _end(times: np.ndarray, dates: list[np.ndarray]) -> int:
    """When the data was taken: after its newest row, and after the newest of the dates that stop first."""

    def newest(instants: np.ndarray) -> int:
        instants = np.sort(instants).astype(np.int64)
        if not len(instants):
            return ALWAYS
        span = int(instants[len(instants) * 9 // 10] - instants[len(instants) // 10])
        return int(Pace.of(instants, span // 20).without_strays(instants)[-1])

    return max(newest(times), min(newest(own[~np.isnan(own)]) for own in dates))
