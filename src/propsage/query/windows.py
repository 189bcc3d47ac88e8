"""The examples of a query that looks ahead: who is asked about, as of which dates, and with what answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from propsage.arrays import spool
from propsage.errors import DataError, Note, plural
from propsage.graph import UNKNOWN, Graph
from propsage.query.evaluating import Entities, first_mentions
from propsage.query.extent import Extent
from propsage.query.terms import Path, Query, Step
from propsage.query.times import DAY, MONTHS, later, rough_length, spell_time

PLACE = "The query"  # what notes and errors call it

Spacing = tuple[int, str]

_ENTITIES_AT_ONCE = 250_000
_FEWEST_DATES = 12  # if the history has room for them, whatever the budget
_MOST_DATES = 1000
_MOST_OVERLAP = 8  # windows that share a moment. Closer dates than that only repeat one another
_PROBED_ENTITIES = 5000
_PROBED_DATES = 8
# From a week on they are whole weeks, so that every example has the same weekday.
_SPACINGS = [(1, "seconds"), (10, "seconds"), (1, "minutes"), (10, "minutes"), (1, "hours"), (6, "hours"), (1, "days")]
_SPACINGS += [(weeks, "weeks") for weeks in (1, 2, 3, 4, 6, 8, 13, 26, 52)]
_MONTHLY_SPACINGS = [(months, "months") for months in (1, 3, 6, 12)]
_STEP_SPACINGS = [(digit * 10**power, "steps") for power in range(17) for digit in (1, 2, 5)]


@dataclass(frozen=True, eq=False)
class Dated:
    """The examples of one date."""

    time: int
    entities: np.ndarray  # int32 [examples]: places among the entities that were given
    labels: np.ndarray  # float64 [examples]


def qualifying(query: Query, graph: Graph, nodes: np.ndarray, time: int, *, is_present: bool) -> np.ndarray:
    """bool [nodes]: who exists by a time and meets the outer WHERE. In the present, an undated row exists."""
    pieces = [
        ((starts < time) | ((starts == UNKNOWN) & is_present & graph.has_rows(entities.nodes))) & entities.qualify(time)
        for _, entities, starts in _in_pieces(query, graph, nodes)
    ]
    return np.concatenate(pieces)


def label(query: Query, graph: Graph, nodes: np.ndarray, times: Sequence[int], notes: list[Note]) -> list[Dated]:
    """The examples at each time, which must be one whose windows have closed. Those with no answer are counted."""
    places: list[list[np.ndarray]] = [[] for _ in times]
    labels: list[list[np.ndarray]] = [[] for _ in times]
    unanswered = 0
    for first, entities, starts in _in_pieces(query, graph, nodes):
        for at, time in enumerate(times):
            is_asked = (starts < time) & entities.qualify(time)
            answers = entities.value(query.target, time)
            kept = np.flatnonzero(is_asked & np.isfinite(answers))
            unanswered += int(is_asked.sum()) - len(kept)
            places[at].append((first + kept).astype(np.int32))
            labels[at].append(answers[kept])
    if unanswered:
        text = (
            f"{plural(unanswered, 'example has', 'examples have')} no answer, as a window or a value is empty, "
            "and must be left out"
        )
        notes.append(Note("dropped", PLACE, text, unanswered))
    return [Dated(time, np.concatenate(places.pop(0)), np.concatenate(labels.pop(0))) for time in times]


def choose_dates(
    query: Query, graph: Graph, nodes: np.ndarray, extent: Extent, budget: int
) -> tuple[list[int], Spacing]:
    """Evenly spaced dates, oldest first, up to the last whose window is whole, for about `budget` examples.

    Where even dates a window apart would give too many, the oldest are left out.
    """
    last = min(later(extent.complete, -aggregate.end, aggregate.unit) for aggregate in query.ahead)
    if last <= extent.start:
        first, end = (spell_time(time, steps=query.steps) for time in (extent.start, extent.complete))
        raise DataError(
            f"The data runs from {first} to {end}, which leaves no room for some history and then a whole window. "
            "Ask about a shorter window, or give more data."
        )
    # The first examples have a window's length of history, unless that would take too much of the data.
    first_date = extent.start + min(query.horizon, (last - extent.start) // 4)
    span = last - first_date
    spacings = _spacings(query, extent)
    widest = min(query.horizon, span // (_FEWEST_DATES - 1))
    spacings = [spacing for spacing in spacings if rough_length(*spacing) <= widest] or spacings[:1]
    probes = np.linspace(first_date + 1, last, _PROBED_DATES).astype(np.int64).tolist()
    affordable = min(_MOST_DATES, max(_FEWEST_DATES, round(budget / _examples_a_date(query, graph, nodes, probes))))
    narrowest = max(query.horizon // _MOST_OVERLAP, span // affordable)
    count, unit = next((spacing for spacing in spacings if rough_length(*spacing) >= narrowest), spacings[-1])
    if extent.clock.grain is None or extent.clock.grain[1] == "hours":
        last -= last % (1 if query.steps else min(DAY, rough_length(count, unit)))
    else:  # dates fall where the data's own periods begin
        periods, period = extent.clock.grain
        ends = (later(extent.complete, -back * periods, period) for back in range(10**6))
        last = next(time for time in ends if query.closes(time) <= extent.complete)
    dates = [later(last, -back * count, unit) for back in range(affordable)]
    return [date for date in reversed(dates) if date >= first_date or date == last], (count, unit)


def closed_dates(query: Query, first: int, spacing: Spacing, end: int) -> list[int]:
    """Evenly spaced dates from the first on, whose windows have closed by the end."""
    count, unit = spacing
    dates = (later(first, step * count, unit) for step in range(_MOST_DATES))
    return [date for date in dates if date < end and query.closes(date) <= end]


def check_dates(query: Query, times: list[int], extent: Extent) -> list[int]:
    """The dates that a user chose, once it is known that their windows have closed."""
    if query.closes(times[-1]) > extent.last:
        date, close, end = (
            spell_time(time, steps=query.steps) for time in (times[-1], query.closes(times[-1]), extent.last)
        )
        raise DataError(f"The window from {date} runs to {close}, and the data ends at {end}, so it has no labels yet.")
    return times


def date_after(time: int, origin: int, spacing: Spacing) -> int:
    """The first date from a time on, among those that are evenly spaced from an origin."""
    count, unit = spacing
    steps = (time - origin) // rough_length(count, unit)
    while later(origin, steps * count, unit) < time:
        steps += 1
    return later(origin, steps * count, unit)


def widest_spacing(query: Query, extent: Extent) -> Spacing:
    """The one that comes nearest to a date for each window."""
    spacings = _spacings(query, extent)
    return next((spacing for spacing in reversed(spacings) if rough_length(*spacing) <= query.horizon), spacings[0])


def _spacings(query: Query, extent: Extent) -> list[Spacing]:
    """Those that suit the clock, narrowest first."""
    if query.steps:
        return _STEP_SPACINGS
    grain = extent.clock.grain or (1, "seconds")
    finest = max(rough_length(*grain), DAY if query.horizon >= DAY else 0)
    spacings = _MONTHLY_SPACINGS if grain[1] in MONTHS else _SPACINGS
    return [spacing for spacing in spacings if rough_length(*spacing) >= finest]


def _examples_a_date(query: Query, graph: Graph, nodes: np.ndarray, times: list[int]) -> float:
    """An estimate, from entities that are picked by their digests so that the order of rows has no say."""
    sample = nodes[np.argsort(graph.reader(nodes).get("digest")[:, 0])[:_PROBED_ENTITIES]]
    found = sum(len(dated.labels) for dated in label(query, graph, sample, times, []))
    return max(1.0, found / len(times) * len(nodes) / max(1, len(sample)))


def _in_pieces(query: Query, graph: Graph, nodes: np.ndarray) -> Iterator[tuple[int, Entities, np.ndarray]]:
    """Each piece's first place, its entities, and the time after which each exists.

    One with no time of its own exists from the first dated row that mentions it. To ask about it any earlier would be
    to know that it is coming.
    """
    for span in spool.spans(len(nodes), _ENTITIES_AT_ONCE):
        entities = Entities(query, graph, nodes[span])
        starts = graph.reader(entities.nodes).get("visible")
        if (has_no_time := np.abs(starts) >= UNKNOWN).any():
            starts = np.where(has_no_time, first_mentions(entities, _mentioning_paths(query, graph)), starts)
        yield span.start, entities, starts


def _mentioning_paths(query: Query, graph: Graph) -> list[Path]:
    layout = graph.layout
    direct = [
        (Step(table=layout.tables[link.table].name, link=link.name, parent=query.entity, down=True),)
        for link in layout.links
        if link.parent == layout.numbers[query.entity] and layout.tables[link.table].dated
    ]
    return list(dict.fromkeys([*direct, *(aggregate.path for aggregate in query.aggregates)]))
