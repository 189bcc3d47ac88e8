"""Which searches an example gets. The layout suggests them, and a sample of examples decides. No label is read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, islice, permutations

import numpy as np

from propsage.kernels import searches as kernel
from propsage.kernels.searches import ITSELF
from propsage.sampling import Examples
from propsage.trees.families import Context, Training
from propsage.trees.searches import DAY, Connection, Direction, Kind, Search, as_arrays, end_table, run_searches

_MOST_CONNECTIONS = 24
_MOST_PATH_SEARCHES = 24
_MOST_RINGS = 8
_MOST_SIMILAR = 3  # columns
_HUBS = 32, 8, 128  # the limits that a ring is tried with
_WINDOWS = 30, 7, 1  # days or steps, to try for a ring that takes in most of the graph
_LARGE_RING = 64  # entities of one table; a smaller ring is not most of the graph, however small that is
_CROWDED = 128  # rows for each parent, on average, from which a link joins everything
_FEW, _MOST, _NEARLY_ALL = 0.1, 0.5, 0.97  # shares of the sample
_SAMPLED_EXAMPLES = 256
_SAMPLED_ROWS = 4096

# Work, in rows read: the most for one search, for all the searches of an example, and for all the training examples.
_BUDGETS = {"ring": kernel.MOST_ENTITIES, "closing": 2048, "newest": kernel.MOST_ENTITIES, "in time order": 1024}
_LEAST_BUDGET = 128
_WORK_EACH = 12_000
_WORK_IN_ALL = 100_000_000


def choose_searches(training: Training) -> tuple[Search, ...]:
    context = training.context
    connections = _find_connections(context)
    if not _can_branch(context, connections):
        return ()
    crowded = _crowded_links(training)
    sparse = [connection for connection in connections if not crowded & set(connection)]
    sample = _sample(training.examples)
    searches = _choose_rings(training, sample, sparse)
    paths = dict.fromkeys([*_flow_searches(context, connections), *_undirected_searches(context, sparse)])
    searches += [*paths][:_MOST_PATH_SEARCHES]
    return _within_allowance(training, sample, searches) if searches else ()


def _ends(context: Context) -> list[int]:
    """The example, and its links to single parents."""
    followed = context.visibility.without_categories.rule.followed
    links = enumerate(context.layout.links)
    table = context.visibility.table
    return [ITSELF, *(number for number, link in links if link.table == table and followed[number] and not link.many)]


def _find_connections(context: Context) -> list[Connection]:
    """Those that can be reached from the example, nearest first."""
    layout = context.layout
    visibility = context.visibility.without_categories
    links_from: dict[int, list[int]] = {}
    for number, link in enumerate(layout.links):
        is_listing = link.table == visibility.table and not visibility.events
        if visibility.rule.open[layout.relation_of[1, number]] and not is_listing:
            links_from.setdefault(link.table, []).append(number)

    # A table holds entities if a path can enter one of its rows and leave again: not if it only has children.
    entities = {end_table(context, end) for end in _ends(context) if end != ITSELF}
    entities |= {link.table for link in layout.links if link.many or link.table == link.parent}
    for _ in layout.tables:
        joining = [links for table, links in links_from.items() if len(links) > 1 or table in entities]
        entities |= {layout.links[link].parent for links in joining for link in links}
    connections = [
        Connection(*pair)
        for table, links in links_from.items()
        for pair in ([(ITSELF, link) for link in links] if table in entities else combinations(links, 2))
    ]
    # Rows that are entities have a direction too, if two of their links lead to one table.
    flows = [Connection(*pair) for links in links_from.values() for pair in combinations(links, 2)]
    connections += [flow for flow in flows if flow.is_flow(layout) and flow not in connections]
    return _reachable(context, connections, _ends(context))[:_MOST_CONNECTIONS]


def _reachable(context: Context, connections: Sequence[Connection], ends: Sequence[int]) -> list[Connection]:
    """The connections that paths from these ends can use, nearest first."""
    tables = {end_table(context, end) for end in ends}
    reached: list[Connection] = []
    while more := [one for one in connections if one not in reached and tables & set(one.tables(context.layout))]:
        reached += more
        tables |= {table for one in more for table in one.tables(context.layout)}
    return reached


def _can_branch(context: Context, connections: Sequence[Connection]) -> bool:
    """Whether rows can form anything but trees of parents and children, in which no path closes."""
    layout = context.layout
    tables = {table for connection in connections for table in connection.tables(layout)}
    joins_many = any(one.first != ITSELF or layout.links[one.second].many for one in connections)
    return joins_many or len(connections) >= len(tables) > 0


def _ends_among(context: Context, connections: Sequence[Connection]) -> list[int]:
    tables = {table for connection in connections for table in connection.tables(context.layout)}
    return [end for end in _ends(context) if end_table(context, end) in tables]


def _flow_searches(context: Context, connections: Sequence[Connection]) -> Iterator[Search]:
    """Paths that keep to one direction. Nothing says which link is the sender, so each way is tried."""
    layout = context.layout
    for flow in (connection for connection in connections if connection.is_flow(layout)):
        table = layout.links[flow.second].table
        is_own = table == context.visibility.table
        ends = _ends_among(context, [flow])
        routes: list[tuple[int, ...]] = [*permutations([end for end in ends if end != ITSELF], 2)]
        if not routes or ITSELF in ends:
            routes += [(end,) for end in ends[:1]]
        for route in routes:
            yield _search("closing", route, [flow], direction="forward")
            if not _is_dated(context, [flow]):
                continue
            first_links: dict[Direction, int] = {"forward": flow.first, "backward": flow.second}
            for direction, leaving_by in first_links.items():
                newest = _search("newest", route, [flow], direction=direction)
                if is_own and leaving_by == route[0]:  # one step would only be an earlier row like the example
                    yield replace(newest, fewest_steps=2)
                    continue
                yield newest
                if is_own:
                    yield from (replace(newest, similar=slot) for slot in _numbers(context, table))


def _undirected_searches(context: Context, connections: Sequence[Connection]) -> Iterator[Search]:
    """Paths by all the connections between each two ends, and from an end back to itself; then by each one alone."""
    layout = context.layout
    others = [one for one in connections if layout.links[one.second].table != context.visibility.table]
    for chosen in (connections, *([connection] for connection in connections)):
        ends = _ends_among(context, chosen)
        for pair in combinations([end for end in ends if end != ITSELF], 2):
            usable = _reachable(context, chosen, pair[:1])
            is_alike = end_table(context, pair[0]) == end_table(context, pair[1])
            if pair[1] in _ends_among(context, usable) and (is_alike or chosen is connections):
                yield _search("closing", pair, usable)
                if _is_dated(context, usable):
                    yield replace(_search("newest", pair, usable), fewest_steps=2)
        for end in ends:
            # The examples' own rows are covered by the paths between their ends.
            usable = _reachable(context, [one for one in chosen if end == ITSELF or one in others], [end])
            if _can_branch(context, usable) and (chosen is connections or chosen[0].is_flow(layout)):
                yield _search("closing", (end,), usable)


def _search(
    kind: Kind, ends: Sequence[int], connections: Sequence[Connection], direction: Direction = "either"
) -> Search:
    budget = _BUDGETS["in time order" if kind == "newest" and direction != "either" else kind]
    return Search(kind=kind, ends=tuple(ends), connections=tuple(connections), direction=direction, budget=budget)


def _numbers(context: Context, table: int) -> list[int]:
    """The slots of a table's numbers, those with the most different values first."""
    encoders = [one for one in context.encoding.encoders if one.table == table and one.kind == "number"]
    encoders = sorted((one for one in encoders if not one.calendar), key=lambda one: -len(one.knots))
    return [encoder.first + 1 for encoder in encoders[:_MOST_SIMILAR]]


def _choose_rings(training: Training, sample: Examples, connections: Sequence[Connection]) -> list[Search]:
    """For each limit on hubs, the ring by as many connections as keep rings apart, and the ring by each one alone."""
    context = training.context

    def ring(chosen: Sequence[Connection], hub: int, window: int = 0) -> Search:
        return replace(_search("ring", _ends_among(context, chosen), chosen), hub=hub, window=window)

    @cache
    def results(search: Search) -> np.ndarray:
        return _try(training, sample, [search])[:, 0]

    def swallowed(search: Search) -> float:
        """The share of the sample whose ring is too large to measure, or holds most of the entities."""
        most = max(_count_entities(training, search.ends[0]) / 2, _LARGE_RING)
        is_cut_short = results(search)[:, kernel.WORK] >= search.budget
        return float(np.mean(is_cut_short | (results(search)[:, kernel.LIKE_THE_END] > most)))

    singles = [[one] for one in connections if _can_branch(context, [one]) and _ends_among(context, [one])]
    unit = 1 if context.encoding.tick == 1 else DAY
    rings = []
    for hub in _HUBS:
        apart: list[Connection] = []
        for connection in connections:
            chosen = [*apart, connection]
            if connection in _reachable(context, chosen, _ends(context)) and swallowed(ring(chosen, hub)) < _MOST:
                apart = chosen
        if _can_branch(context, apart):
            rings.append(ring(apart, hub))
        for alone in singles:
            if swallowed(ring(alone, hub)) < _NEARLY_ALL:
                rings.append(ring(alone, hub))
            if hub == _HUBS[0] and _is_dated(context, alone) and swallowed(ring(alone, hub)) >= _MOST:
                recent = (ring(alone, hub, window * unit) for window in _WINDOWS)
                rings += islice((search for search in recent if swallowed(search) < _FEW), 2)

    # Of rings that have the same sizes in the sample, the first is enough. One with no size starts at hubs alone.
    distinct: dict[bytes, Search] = {}
    for search in rings:
        sizes = results(search)[:, kernel.SIZE]
        if np.isnan(sizes).mean() < _NEARLY_ALL:
            distinct.setdefault(sizes.tobytes(), search)
    return [*distinct.values()][:_MOST_RINGS]


def _is_dated(context: Context, connections: Sequence[Connection]) -> bool:
    """Whether the examples have times, and the rows of any of these connections."""
    layout = context.layout
    return context.encoding.dated and any(layout.tables[layout.links[one.second].table].dated for one in connections)


def _count_entities(training: Training, end: int) -> int:
    """How many different entities the newest training examples have at one end."""
    examples = training.examples.take(slice(-_SAMPLED_ROWS, None))
    if end == ITSELF:
        return len(training.examples)
    parents = training.context.visibility.parents(training.graph, examples.nodes, examples.times)
    return len(np.unique(parents.values[parents.slots == end]))


def _crowded_links(training: Training) -> set[int]:
    """Those with so few parents for their rows that every path would close, such as a flight's airline."""
    visibility = training.context.visibility
    rows = training.readable[:: len(training.readable) // _SAMPLED_ROWS + 1]
    now = training.examples.times.max()
    links = visibility.parents(training.graph, rows, np.full(len(rows), now))
    runs = visibility.children(training.graph, links.values, np.full(len(links.values), now))
    is_own = runs.relations == training.context.layout.relation_of[1][links.slots[runs.items]]
    sampled, counts = links.slots[runs.items[is_own]], runs.counts[is_own]
    # A parent is sampled once for each of its rows, so the harmonic mean is the mean over parents.
    return {int(link) for link in np.unique(sampled) if np.mean(1 / counts[sampled == link]) < 1 / _CROWDED}


def _sample(examples: Examples) -> Examples:
    """Some of the newer half, whose graph is most like that of later examples."""
    return examples.take(slice(len(examples) // 2, None, len(examples) // (2 * _SAMPLED_EXAMPLES) + 1))


def _try(training: Training, sample: Examples, searches: Sequence[Search]) -> np.ndarray:
    arrays = as_arrays(training.context, searches, labelled=[False] * len(searches))
    examples = Examples(np.ascontiguousarray(sample.nodes), np.ascontiguousarray(sample.times))
    return run_searches(training.context, arrays, training.graph, examples)


def _within_allowance(training: Training, sample: Examples, searches: Sequence[Search]) -> tuple[Search, ...]:
    """Halve the budget of the costliest search until all of them together are affordable."""
    allowance = min(_WORK_EACH, _WORK_IN_ALL / len(training.examples))
    work = np.nan_to_num(_try(training, sample, searches)[:, :, kernel.WORK])
    budgets = np.array([search.budget for search in searches])
    while (costs := np.minimum(work, budgets).mean(0)).sum() > allowance and budgets.max() > _LEAST_BUDGET:
        costliest = np.argmax(np.where(budgets > _LEAST_BUDGET, costs, -1))
        if costs[costliest] < _LEAST_BUDGET:
            break
        budgets[costliest] //= 2
    return tuple(replace(search, budget=int(budget)) for search, budget in zip(searches, budgets, strict=True))
