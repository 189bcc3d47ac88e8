"""Decides from the data what a ranker reads: whose history, which columns, and on what scales of time."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from propsage.errors import Note
from propsage.features import Encoder, Encoding
from propsage.graph import UNKNOWN, Graph, Layout
from propsage.kernels.ranking import HALF_LIVES, ROOM
from propsage.ranking.ends import destination, follow
from propsage.ranking.features import name_of
from propsage.ranking.links import rows_of
from propsage.ranking.plan import End, RankerPlan, Reading, Route, Trait
from propsage.schema import Schema

_MOST_ATTRIBUTES = 12  # of the asker, and of the item, whose values are tokens
_MOST_COLUMNS = 48  # of each, that the trees read as they are
_MOST_LINK_NUMBERS = 3
_MOST_CATEGORIES = 32  # trees would only memorise a column with more
_POPULAR_LINKS_FOR_A_ROW = 512  # rows each have a time of their own, so they read only a few


def plan_ranker(graph: Graph, encoding: Encoding, reading: Reading, now: int, horizon: int | None) -> RankerPlan:
    """Complete a reading that says only which links are ranked, from the rows that were visible before `now`."""
    layout = graph.layout
    rows = rows_of(graph, reading.table)
    rows = rows[graph.reader(rows).get("visible") < now]
    if reading.rows_ask:
        reading = reading.model_copy(update={"entity": _choose_entity(graph, rows, reading)})
    askers = reading.table if reading.rows_ask else destination(layout, reading.table, reading.entity or ())
    of_askers = list(_ends(layout, encoding, askers, reading, depth=2 if reading.rows_ask else 1))
    of_items = list(_ends(layout, encoding, reading.items, reading, depth=1))
    is_entity = End(route=reading.entity) if reading.rows_ask and reading.entity else None
    contexts = [end for end, encoder in of_askers if end != is_entity and _has_tokens(encoder, vectors=False)]
    traits = [Trait(table=reading.items, item=(), value=end) for end, one in of_items if _has_tokens(one, vectors=True)]
    traits = sorted([*traits, *_joined_traits(layout, reading)], key=lambda trait: len(trait.value.route) > 1)
    reading = reading.model_copy(
        update={"contexts": tuple(contexts[:_MOST_ATTRIBUTES]), "traits": tuple(traits[:_MOST_ATTRIBUTES])}
    )
    numbers = [one.first for one in encoding.encoders if one.table == reading.table and one.kind == "number"]
    calendar = {encoder.first for encoder in encoding.encoders if encoder.calendar}
    half_lives = _half_lives(graph, rows, reading, horizon)
    return RankerPlan(
        reading=reading,
        half_lives=half_lives,
        link_numbers=tuple([slot for slot in numbers if slot not in calendar][:_MOST_LINK_NUMBERS]),
        item_columns=tuple(
            [one.first for end, one in of_items if one and not end.route and _is_plain(one)][:_MOST_COLUMNS]
        ),
        asker_columns=tuple([end for end, one in of_askers if one and _is_plain(one)][:_MOST_COLUMNS]),
        popular_links=_POPULAR_LINKS_FOR_A_ROW if reading.rows_ask else ROOM // 4,
        popular_span=horizon or half_lives[2],
        popular_step=1 if horizon else half_lives[1],
        quotas={},
    )


def note_unread(plan: RankerPlan, schema: Schema, layout: Layout, encoding: Encoding, notes: list[Note]) -> None:
    """Name the tables and columns that the ranker does not read."""
    reading = plan.reading
    ends = [*reading.contexts, *plan.asker_columns, *(trait.value for trait in reading.traits)]
    slots = {*plan.link_numbers, *plan.item_columns, *(end.slot for end in ends)}
    routes = [reading.item, reading.entity or (), *(end.route for end in ends), *(one.item for one in reading.traits)]
    links = [layout.links[link] for route in routes for link in route]
    tables = {table for link in links for table in (link.table, link.parent)}
    for number, table in enumerate(layout.tables):
        own = [one for one in encoding.encoders if one.table == number and not one.calendar]
        unread = [encoder.column for encoder in own if encoder.first not in slots]
        if table.name not in schema.tables:
            continue
        if number not in tables:
            notes.append(
                Note("dropped", table.name, "a ranker reads only the links, their two ends and those ends' parents")
            )
        elif unread:
            notes.append(Note("dropped", table.name, f"the ranker does not read {', '.join(unread)}", len(unread)))
    if reading.rows_ask and reading.entity:
        place = name_of(End(route=reading.entity), layout, encoding)
        notes.append(Note("guessed", place, "a row's history is that of the earlier rows with the same value here"))


def _routes(layout: Layout, table: int, reading: Reading, depth: int) -> list[Route]:
    """From a table, the shortest first. None takes the link that is predicted, and none goes on from a list."""
    level: list[Route] = [()]
    routes: list[Route] = [()]
    for _ in range(depth):
        level = [
            (*route, number)
            for route in level
            for number, link in enumerate(layout.links)
            if link.table == destination(layout, table, route) and number != reading.item[0]
            if not any(layout.links[earlier].many for earlier in route)
        ]
        routes += level
    return routes


def _ends(
    layout: Layout, encoding: Encoding, table: int, reading: Reading, depth: int
) -> Iterator[tuple[End, Encoder | None]]:
    """The parents and columns that a table's rows lead to, the nearest first."""
    routes = _routes(layout, table, reading, depth)
    for length in range(depth + 1):
        yield from ((End(route=route), None) for route in routes if len(route) == length + 1)
        for route in (route for route in routes if len(route) == length):
            if any(layout.links[link].many for link in route):
                continue
            is_own_row = not route and table == reading.table and reading.rows_ask
            for encoder in encoding.encoders:
                if encoder.table == destination(layout, table, route) and (is_own_row or not encoder.calendar):
                    yield End(route=route, slot=encoder.first), encoder


def _has_tokens(encoder: Encoder | None, *, vectors: bool) -> bool:
    if encoder is None:
        return True
    if encoder.kind in ("category", "text", "list"):
        return bool(encoder.vocabulary) and not encoder.calendar
    return encoder.kind != "date" and not encoder.calendar and (vectors or encoder.kind != "vector")


def _is_plain(encoder: Encoder) -> bool:
    if encoder.kind == "category":
        return 0 < len(encoder.vocabulary) <= _MOST_CATEGORIES
    return encoder.kind in ("number", "boolean", "date")


def _joined_traits(layout: Layout, reading: Reading) -> Iterator[Trait]:
    """What other tables join items to, such as their tags."""
    for number, link in enumerate(layout.links):
        if link.parent == reading.items and link.table not in (reading.table, reading.items):
            for other, second in enumerate(layout.links):
                if second.table == link.table and other != number:
                    yield Trait(table=link.table, item=(number,), value=End(route=(other,)))


def _choose_entity(graph: Graph, rows: np.ndarray, reading: Reading) -> Route | None:
    """For a link as the target: the finest of the things that a row belongs to, of those that mostly have a history.

    That is its user rather than its user's country, and rather than an order whose rows all come at one instant.
    """
    layout = graph.layout
    times = graph.reader(rows).get("visible") if reading.is_dated else np.arange(len(rows))
    measures = {}
    for route in _routes(layout, reading.table, reading, depth=2)[1:]:
        if not any(layout.links[link].many for link in route):
            reached = follow(graph, rows, times + 1 if reading.is_dated else np.full(len(rows), UNKNOWN), route)
            frame = pl.DataFrame({"entity": reached.ids, "time": times[reached.places]})
            later = frame.select((pl.col("time") > pl.col("time").min().over("entity")).sum()).item()
            measures[route] = later or 0, frame["entity"].n_unique()
    most = max((later for later, _ in measures.values()), default=0)
    with_history = [route for route, (later, _) in measures.items() if later and later >= 0.6 * most]
    return max(with_history, key=lambda route: measures[route][1], default=None)


def _half_lives(graph: Graph, rows: np.ndarray, reading: Reading, horizon: int | None) -> tuple[int, ...]:
    """Evenly spread in their logarithms: around a window's length, or from an entity's short waits to all the past."""
    times = graph.reader(rows).get("visible")
    rows = rows[np.abs(times) < UNKNOWN]
    times = times[np.abs(times) < UNKNOWN]
    if not reading.is_dated or not len(rows):
        return (1,) * HALF_LIVES
    span = float(np.ptp(np.quantile(times, [0.01, 1], method="nearest")))
    if horizon is not None:
        shortest = horizon / 4
        longest = max(16.0 * horizon, span / 2)
    else:
        reached = follow(graph, rows, times + 1, reading.entity or ())
        frame = pl.DataFrame({"entity": reached.ids, "time": times[reached.places]}).sort("entity", "time")
        waits = frame.select(pl.col("time").diff().filter(pl.col("entity").diff() == 0)).to_series()
        shortest = waits.filter(waits > 0).quantile(0.4) or span / 256
        longest = max(span / 2, 8 * shortest)
    return tuple(int(length) for length in np.geomspace(max(shortest, 1), max(longest, 8), HALF_LIVES).round())
