"""Searches through the graph, as records; the names of their results; and the way to run them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from propsage.features import kernel_values
from propsage.graph import Graph, Layout
from propsage.kernels import searches as kernel
from propsage.kernels.moves import View
from propsage.kernels.searches import ITSELF
from propsage.kernels.structure import search_examples
from propsage.sampling import Examples
from propsage.trees.families import Context, Source

Kind = Literal["ring", "closing", "newest"]
Direction = Literal["forward", "backward", "either"]

_KINDS = {"ring": kernel.RING, "closing": kernel.CLOSING, "newest": kernel.NEWEST}
DAY = 86_400  # seconds


class Connection(NamedTuple):
    """Rows that join two entities, by two of their links. A row that is an entity joins ITSELF to one parent."""

    first: int
    second: int

    def tables(self, layout: Layout) -> tuple[int, int]:
        """Those of the two entities."""
        second = layout.links[self.second]
        return second.table if self.first == ITSELF else layout.links[self.first].parent, second.parent

    def is_flow(self, layout: Layout) -> bool:
        """Whether it joins a table to itself, as transfers join accounts, so that paths have a direction."""
        return len(set(self.tables(layout))) == 1


@dataclass(frozen=True, kw_only=True)
class Search:
    kind: Kind
    ends: tuple[int, ...]  # the example's links, or ITSELF. A path starts at the first and ends at the last
    connections: tuple[Connection, ...]
    budget: int  # about how many rows it may read
    direction: Direction = "either"  # forward is from a connection's first to its second
    hub: int = 32  # an entity with more neighbours than this is a hub
    window: int = 0  # the age of the oldest row that a ring takes, in seconds or steps; 0 for any
    fewest_steps: int = 1  # of a newest path
    similar: int = -1  # the slot of a number in which each row of a newest path is like the example


class Result(NamedTuple):
    number: int  # its place among the kernel's results
    name: str
    source: Source


def view_of(context: Context, graph: Graph) -> View:
    rule = context.visibility.without_categories.rule
    return View(rule, graph.layers, graph.walk, kernel_values(graph.base), kernel_values(graph.overlay))


def run_searches(context: Context, searches: kernel.Searches, graph: Graph, examples: Examples) -> np.ndarray:
    """float64 [examples, searches, results], NaN where there is none."""
    out = np.full((len(examples), len(searches.kind), kernel.WORK + 1), np.nan)
    scratch = kernel.scratch_space(searches.ends.shape[1] + 1)
    search_examples(view_of(context, graph), searches, examples.nodes, examples.times, scratch, out)
    return out


def as_arrays(context: Context, searches: Sequence[Search], labelled: Sequence[bool]) -> kernel.Searches:
    """The searches as the kernel reads them. `labelled` says for which rings the labels are wanted."""

    def column(values: Sequence[int]) -> np.ndarray:
        return np.array(values, np.int64)

    move_lists = [np.ravel(moves).tolist() for search in searches for moves in _move_lists(context, search)]
    moves = _padded(move_lists)  # no node is of table -1, so the padding is never a move
    return kernel.Searches(
        kind=column([_KINDS[search.kind] for search in searches]),
        end_count=column([len(search.ends) for search in searches]),
        ends=_padded([search.ends for search in searches]),
        moves=moves.reshape(len(searches), 2, -1, 4),
        budget=column([search.budget for search in searches]),
        hub=column([search.hub for search in searches]),
        window=column([search.window * context.encoding.tick for search in searches]),
        directed=np.array([search.direction != "either" for search in searches], bool),
        fewest_steps=column([search.fewest_steps for search in searches]),
        labelled=np.array(labelled, bool),
        slot=column([search.similar for search in searches]),
        tick=context.encoding.tick,
    )


def _padded(lists: Sequence[Sequence[int]]) -> np.ndarray:
    width = max(map(len, lists))
    return np.array([[*values, *[-1] * (width - len(values))] for values in lists], np.int64)


_Move = tuple[int, int, int, int]


def _move_lists(context: Context, search: Search) -> tuple[list[_Move], list[_Move]]:
    layout = context.layout

    def upward(link: int) -> int:
        return -1 if link == ITSELF else int(layout.relation_of[1, link])

    forward = []
    backward = []
    for connection in search.connections:
        start, stop = connection.tables(layout)
        forward.append((start, upward(connection.first), connection.second, int(start == stop)))
        backward.append((stop, upward(connection.second), connection.first, 0))
    if search.direction == "forward":
        return forward, backward
    if search.direction == "backward":
        return backward, forward
    to_labels = [
        (link.parent, upward(number), -1, 0)
        for number, link in enumerate(layout.links)
        if link.table == context.visibility.table and not link.category
    ]
    return forward + backward, to_labels


def results_of(context: Context, search: Search) -> list[Result]:
    """Those of a search's results that are summaries, in the order that saved trees rely on."""
    describe = {"ring": _ring_results, "closing": _closing_results, "newest": _newest_results}[search.kind]
    return list(describe(context, search))


def _ring_results(context: Context, search: Search) -> Iterator[Result]:
    title = f"ring by {_route_name(context.layout, search)}, with no hub of over {search.hub}"
    if search.window:
        count, unit = (search.window, "step") if context.encoding.tick == 1 else (search.window // DAY, "day")
        title += f", last {unit}" if count == 1 else f", last {count} {unit}s"
    source = _source(context.layout, search)
    yield Result(kernel.SIZE, f"{title}: entities", source)
    if not all(connection.is_flow(context.layout) for connection in search.connections):
        table = context.layout.tables[end_table(context, search.ends[0])]
        yield Result(kernel.LIKE_THE_END, f"{title}: count of {table.name}", source)
    yield Result(kernel.DEPTH, f"{title}: steps to the furthest", source)
    yield Result(kernel.DEGREE, f"{title}: mean neighbours", source)
    if context.visibility.labels and context.encoding.dated and len(context.outputs) == 1:
        source = Source(context.visibility.table, context.label)
        yield Result(kernel.LABELS, f"{title}: known labels", source)
        yield Result(kernel.LABEL_TOTAL, f"{title}: total of known {context.outputs[0]}", source)
        yield Result(kernel.LABEL_MEAN, f"{title}: known {context.outputs[0]}", source)


def _closing_results(context: Context, search: Search) -> Iterator[Result]:
    title = f"paths {_ends_name(context, search)} by {_route_name(context.layout, search)}"
    source = _source(context.layout, search)
    is_pair = len(search.ends) > 1
    has_direction = search.direction != "either"
    shortest = 1 if is_pair else 2 if has_direction else 3
    for steps in range(shortest, shortest + 4):
        name = "count of 1 step" if steps == 1 else f"count of {steps} steps"
        if not has_direction and steps == (2 if is_pair else 3):
            name = "shared neighbours" if is_pair else "triangles"
        yield Result(kernel.PATHS + steps - 1, f"{title}: {name}", source)
    yield Result(kernel.FEWEST_STEPS, f"{title}: fewest steps", source)
    if not has_direction:
        name = "share of neighbours that are shared" if is_pair else "share of triangles that close"
        yield Result(kernel.SHARE, f"{title}: {name}", source)
        if is_pair:
            yield Result(kernel.WEIGHTED, f"{title}: shared neighbours, each divided by its own", source)


def _newest_results(context: Context, search: Search) -> Iterator[Result]:
    title = "newest path" if search.direction == "either" else "newest path back in time"
    title += f" {_ends_name(context, search)} by {_route_name(context.layout, search)}"
    source = _source(context.layout, search)
    if search.similar >= 0:
        column = next(one.column for one in context.encoding.encoders if one.first + 1 == search.similar)
        title += f", of similar {column}"
        source = Source(source.table, column)
        yield Result(kernel.DIFFERENCE, f"{title}: greatest difference", source)
    yield Result(kernel.STEPS, f"{title}: steps", source)
    yield Result(kernel.AGE, f"{title}: time since its oldest row", source)
    yield Result(kernel.RECENT_PATHS, f"{title}: paths nearly as new", source)
    if search.direction == "either" and any(connection.is_flow(context.layout) for connection in search.connections):
        yield Result(kernel.STEPS_WITH_LINKS, f"{title}: steps forward", source)


def end_table(context: Context, end: int) -> int:
    return context.visibility.table if end == ITSELF else context.layout.links[end].parent


def _source(layout: Layout, search: Search) -> Source:
    """A search through several tables is put down to an undated one, if it has any, as those are most in doubt."""
    tables = [layout.links[connection.second].table for connection in search.connections]
    return Source(min(tables, key=lambda table: layout.tables[table].dated))


def title_of(context: Context, search: Search, searches: Sequence[Search]) -> str:
    """What reasons call a search's rows. To a person, all of a model's rings are the one around the example."""
    layout = context.layout
    alike = [other for other in searches if other.kind == "ring"] if search.kind == "ring" else [search]
    numbers = sorted({link for one in alike for connection in one.connections for link in connection} - {ITSELF})
    tables = ", ".join(dict.fromkeys(layout.tables[layout.links[link].table].name for link in numbers))
    if search.kind != "ring":
        return f"the paths {_ends_name(context, search)} through {tables}"
    return f"the ring of {tables} around it ({', '.join(dict.fromkeys(layout.links[link].name for link in numbers))})"


def _ends_name(context: Context, search: Search) -> str:
    layout = context.layout
    names = [
        layout.tables[context.visibility.table].name if end == ITSELF else layout.links[end].name for end in search.ends
    ]
    return f"from {names[0]} to {names[1] if len(names) > 1 else 'itself'}"


def _route_name(layout: Layout, search: Search) -> str:
    """Such as "transfers (sender_id > receiver_id)" or, for several connections, "cards, logins"."""
    tables = [layout.tables[layout.links[connection.second].table].name for connection in search.connections]
    if len(tables) > 1:
        return ", ".join(dict.fromkeys(tables))
    links = ["row" if link == ITSELF else layout.links[link].name for link in search.connections[0]]
    sign = {"forward": " > ", "backward": " < ", "either": ", "}[search.direction]
    return f"{tables[0]} ({sign.join(links)})"
