"""Where the data ends: up to when it is complete enough to make labels from, and what time it is now."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel, ConfigDict

from propsage.discovery.periods import grain
from propsage.errors import DataError, Note, plural
from propsage.graph import UNKNOWN, Graph, Rows
from propsage.query.terms import Query
from propsage.query.times import DAY, HOUR, MINUTE, SECOND, later, spell_time

_MOST_STRAYS = 10_000
_STRAY_SHARE = 0.02  # of a table's rows, and of those that its usual pace would have put in the gap before them
_THIN = 0.6  # of the rows that a quiet stretch of the same length has
_OVERSHOOT = 0.05  # of the horizon: how far the newest time may be rounded up
_GRAINS = {
    "hour": (1, "hours"),
    "day": (1, "days"),
    "week": (1, "weeks"),
    "month": (1, "months"),
    "quarter": (3, "months"),
    "year": (1, "years"),
}

_newest_nodes: WeakKeyDictionary[Rows, dict[tuple[int, ...], np.ndarray]] = WeakKeyDictionary()


class Pace(BaseModel):
    """How rows usually follow one another, by which a few that are dated far too late can be told."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    silence: int  # a longer gap between two rows is out of the ordinary
    rate: float  # rows for each unit of the clock
    most_strays: int

    @classmethod
    def of(cls, times: np.ndarray, least_silence: int) -> "Pace":
        """From times in order."""
        most = min(_MOST_STRAYS, max(1, int(len(times) * _STRAY_SHARE)))
        bulk = times[len(times) // 10 : len(times) - most]
        if len(bulk) < 2 or bulk[0] == bulk[-1]:
            return cls(silence=UNKNOWN, rate=0, most_strays=0)
        silence = max(least_silence, 2 * int(np.diff(bulk).max()))
        return cls(silence=silence, rate=len(bulk) / int(bulk[-1] - bulk[0]), most_strays=most)

    def without_strays(self, times: np.ndarray) -> np.ndarray:
        """Times in order, less the last few if they follow a long gap."""
        gaps = np.diff(times[-self.most_strays - 1 :])
        beyond = np.arange(len(gaps), 0, -1)
        cuts = np.flatnonzero((gaps > self.silence) & (beyond <= np.maximum(3, gaps * self.rate * _STRAY_SHARE)))
        return times[: -beyond[cuts[0]]] if len(cuts) else times


class Clock(BaseModel):
    """Tells the time from a graph's newest rows. It is set in `fit`, and saved."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tables: tuple[str, ...]  # those that do not run ahead of the rest, as a calendar does
    pace: Pace
    grain: tuple[int, str] | None  # the length of time that a row's date stands for

    def now(self, query: Query, graph: Graph, notes: list[Note]) -> int:
        """The round time just after the newest row. Its cost does not grow with the remembered graph."""
        numbers = tuple(graph.layout.numbers[name] for name in self.tables)
        cached = _newest_nodes.setdefault(graph.base, {})
        if numbers not in cached:
            nodes = np.flatnonzero(_is_dated(graph.base, numbers))
            older = max(0, len(nodes) - 2 * self.pace.most_strays - 1000)
            cached[numbers] = nodes[np.argpartition(graph.base.visible[nodes], older)[older:]] if older else nodes
        rows = graph.reader(np.union1d(cached[numbers], graph.overlaid[_is_dated(graph.overlay, numbers)]))
        times = np.sort(rows.get("time"))
        times = times[times < UNKNOWN]
        if not len(times):
            raise DataError(f"No row of {' or '.join(self.tables)} has a time, so say what time to ask as of.")
        usual = self.pace.without_strays(times)
        _note_strays(", ".join(self.tables), times, usual, query, notes)
        now = rounded_up(int(usual[-1]), self.grain, query)
        # A row that was received late, or a column that was filled in, may be known only after every event.
        visible = rows.get("visible")
        return now if query.steps else max(now, int(visible.max(initial=0, where=visible < now + DAY)) + 1)


@dataclass(frozen=True)
class Extent:
    """The span of the tables that labels are made from."""

    start: int
    complete: int  # a window that ends by this time is whole
    probable: int  # the same, if quiet hours after the newest row are taken to be just that
    last: int  # the same, with any ragged end
    clock: Clock


def measure_extent(query: Query, graph: Graph, notes: list[Note]) -> Extent:
    """The counted table that ends first sets the end. Notes say why, if that is not at the newest row of all."""
    tables = {table.name: times_of(graph, table.name) for table in graph.layout.tables if table.dated}
    usual = {name: Pace.of(times, query.horizon // 4).without_strays(times) for name, times in tables.items()}
    sources = list(dict.fromkeys(aggregate.table for aggregate in query.ahead))
    for name in sources:
        if not len(tables[name]):
            raise DataError(f"No row of {name} has a time, so there is nothing to make labels from.")
        _note_strays(name, tables[name], usual[name], query, notes)
    first_to_end = min(sources, key=lambda name: usual[name][-1])
    times = usual[first_to_end]
    period = None if query.steps else grain(times[:: len(times) // 100_000 + 1].astype(np.float64))
    length = None if period is None else _GRAINS[period]

    ends = {name: int(own[-1]) for name, own in usual.items() if len(own)}
    newest = ends[first_to_end]
    gaps = np.diff(np.unique(times[-100_000:]))
    quiet = 2 * int(np.quantile(gaps, 0.9)) if len(gaps) else 0  # a wait for its next row that is no surprise
    in_step = [name for name, end in ends.items() if end <= newest + max(quiet, query.horizon // 4)]
    for name in (name for name in ends if name not in in_step):
        text = (
            f"it ends at {spell_time(newest, steps=query.steps)}, but {name} goes on to "
            f"{spell_time(ends[name], steps=query.steps)}. The earlier is taken for the end of the data"
        )
        notes.append(Note("warning", first_to_end, text))
    pooled = np.sort(np.concatenate([tables[name] for name in in_step]), kind="stable")
    clock = Clock(tables=tuple(in_step), pace=Pace.of(pooled, query.horizon // 4), grain=length)

    complete = newest + 1 if length is None else later(newest, *length)
    last = max(complete, rounded_up(max(end for end in ends.values() if end <= newest + quiet), length, query))
    probable = last
    for name in sources:
        if (thin := _thin_from(usual[name], complete, length, query)) is not None:
            count = len(usual[name]) - int(usual[name].searchsorted(thin))
            text = (
                f"it has far fewer rows than usual from {spell_time(thin, steps=query.steps)} on ({count:,}), as if "
                "some were still to come. Labels are made from before then, and scores as of later may be too low"
            )
            notes.append(Note("warning", name, text, count))
            probable = min(probable, thin)
    start = max(_start_of(usual[name], query) for name in sources)
    return Extent(start, min(complete, probable), probable, last, clock)


def times_of(graph: Graph, name: str) -> np.ndarray:
    """The times of a table's rows, in order."""
    number = (graph.layout.numbers[name],)
    in_base = _is_dated(graph.base, number) & (graph.base.version_of < 0)
    in_base[graph.overlaid[graph.overlaid < len(in_base)]] = False
    in_overlay = _is_dated(graph.overlay, number) & (graph.overlay.version_of < 0)
    times = np.concatenate([graph.base.time[in_base], graph.overlay.time[in_overlay]])
    times.sort()
    return times


def rounded_up(newest: int, length: tuple[int, str] | None, query: Query) -> int:
    """The roundest time that is only a little after a row's, or else the end of the period that the row stands for."""
    after = newest + 1 if length is None else later(newest, *length)
    if query.steps or (length is not None and length[1] != "hours"):
        return after
    candidates = (after + -after % unit for unit in (DAY, HOUR, MINUTE, SECOND))
    return next((time for time in candidates if time - after <= _OVERSHOOT * query.horizon), after)


def _is_dated(rows: Rows, tables: tuple[int, ...]) -> np.ndarray:
    return np.isin(rows.table, tables) & (rows.time > -UNKNOWN) & (rows.time < UNKNOWN)


def _start_of(times: np.ndarray, query: Query) -> int:
    """The time of the oldest row, but for strays such as those dated 1970."""
    backwards = -times[::-1]
    return -int(Pace.of(backwards, query.horizon).without_strays(backwards)[-1])


def _note_strays(place: str, times: np.ndarray, usual: np.ndarray, query: Query, notes: list[Note]) -> None:
    if count := len(times) - len(usual):
        end = spell_time(int(usual[-1]), steps=query.steps)
        text = (
            f"{plural(count, 'row is', 'rows are')} dated far later than all the others, so the data is taken "
            f"to end at {end}"
        )
        notes.append(Note("warning", place, text, count))


def _thin_from(times: np.ndarray, end: int, length: tuple[int, str] | None, query: Query) -> int | None:
    """Where a ragged end begins: a last stretch with far fewer rows than even the quiet ones of its length before it.

    Comparing with quiet stretches, and not with the mean, lets nights, weekends and closed seasons pass.
    """
    if length is None or length[1] == "hours":
        length = (1, "days") if query.horizon >= DAY else (1, "hours") if query.horizon >= HOUR else (1, "minutes")
        end -= end % (1 if query.steps else later(0, *length))
    count, unit = (max(1, query.horizon // 30), "steps") if query.steps else length
    longest = min(120, max(7, 2 * query.horizon // later(0, count, unit)))
    edges = np.array([later(end, -back * count, unit) for back in range(9 * longest + 1)])
    edges = edges[edges >= times[0]]
    since = times.searchsorted(end) - times.searchsorted(edges)  # rows from each edge to the end, newest edge first
    start = None
    worst = 0.0
    for size in range(1, min(longest, len(edges) // 4) + 1):
        earlier = (since[2 * size :] - since[size:-size])[: max(7 * size, 28)]
        quiet = float(np.quantile(earlier, 0.1))
        shortfall = _THIN * earlier.mean() - since[size]
        if shortfall > worst and since[size] < min(_THIN * quiet, quiet - 3 * quiet**0.5):
            start = int(edges[size])
            worst = shortfall
    return start
