"""Which routes lead from an example to the tables that the windows do not cover."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from propsage.graph import Layout, Visibility
from propsage.trees.anchors import Anchor

MOST_LINKS = 12  # in one route
_MOST_ROUTES = 32
_MOST_CHAINS = 64  # of parents alone, that are looked at
_MOST_DETOURS = 4
_LONGEST_DETOUR = 5


class Step(NamedTuple):
    link: int
    to: Literal["parent", "children", "newest child"]


Route = tuple[Step, ...]


def table_after(layout: Layout, step: Step) -> int:
    link = layout.links[step.link]
    return link.parent if step.to == "parent" else link.table


def leads_to_one(layout: Layout, route: Route) -> bool:
    """Whether a route ends at one row at most."""
    return not any(step.to == "children" or (step.to == "parent" and layout.links[step.link].many) for step in route)


def covered_routes(layout: Layout, anchors: tuple[Anchor, ...], windows: tuple[tuple[int, int], ...]) -> set[Route]:
    """The routes whose rows the windows read."""
    to_anchors: list[Route] = []
    for anchor in anchors:
        route = to_anchors[anchor.origin] if anchor.origin >= 0 else ()
        if anchor.newest >= 0:
            route += (Step(layout.relations[anchor.newest].link, "newest child"),)
        to_anchors.append((*route, Step(anchor.link, "parent")) if anchor.link >= 0 else route)
    covered = set(to_anchors)
    for at, relation in windows:
        link = layout.relations[relation].link
        route = (*to_anchors[at], Step(link, "children"))
        covered |= {route, (*to_anchors[at], Step(link, "newest child"))}
        table = layout.links[link].table
        if layout.tables[table].edges and not layout.tables[table].dated:
            far_ends = (end for end, other in enumerate(layout.links) if other.table == table and end != link)
            covered |= {(*route, Step(end, "parent")) for end in far_ends}
    return covered


def choose_routes(
    visibility: Visibility, covered: Collection[Route], with_columns: Collection[int], *, dated: bool
) -> tuple[tuple[Route, ...], tuple[int, ...]]:
    """The routes to summarise, and the tables that are still out of reach.

    The shortest route to each table that has none comes first. Then come other direct routes, such as the receiver's
    beside the sender's, and last a few detours, such as to the users who share a device.
    """
    layout = visibility.layout
    read = {visibility.table, *(table_after(layout, route[-1]) for route in covered if route)}
    # A window on the newest child's parent reads one of many, so it does not settle the matter for that table.
    settled = {table_after(layout, route[-1]) for route in covered if route and _ignores_order(layout, route)}
    settled.add(visibility.table)
    routes = [route for route in _shortest_routes(visibility) if route not in covered]
    routes = [route for route in routes if table_after(layout, route[-1]) in with_columns or _counts_rows(route)]
    routes = [route for route in routes if not (dated and _is_written_with_example(visibility, route))]

    firsts: dict[int, Route] = {}
    for route in routes:
        if table_after(layout, route[-1]) not in settled:
            firsts.setdefault(table_after(layout, route[-1]), route)
    direct = [route for route in routes if _is_direct(route)]
    detours = [route for route in routes if route[-1].to == "parent" and len(route) <= _LONGEST_DETOUR]
    detours = [route for route in detours if route not in direct and route not in firsts.values()]
    chosen = list(dict.fromkeys([*firsts.values(), *direct, *detours[:_MOST_DETOURS]]))
    for route in list(chosen):
        table = table_after(layout, route[-1])
        is_ordered = dated and layout.tables[table].dated and table in with_columns
        if is_ordered and route[-1].to == "children" and leads_to_one(layout, route[:-1]):
            chosen.append((*route[:-1], Step(route[-1].link, "newest child")))
    chosen = chosen[:_MOST_ROUTES]

    read |= {table_after(layout, route[-1]) for route in chosen}
    passed = {table_after(layout, step) for route in (*chosen, *covered) for step in route}
    linked = [link for number, link in enumerate(layout.links) if visibility.rule.followed[number]]
    # A table with no columns has only the number of its rows to give, and only if it is the last of its branch.
    worth_reading = {table for link in linked for table in (link.table, link.parent) if table in with_columns}
    worth_reading |= {link.table for link in linked if not layout.links_into[link.table]} - passed
    return tuple(chosen), tuple(sorted(worth_reading - read))


def _counts_rows(route: Route) -> bool:
    """Whether it ends at children that it has not just come from, so that their number tells something."""
    return route[-1].to == "children" and (len(route) < 2 or route[-2].link != route[-1].link)


def _is_written_with_example(visibility: Visibility, route: Route) -> bool:
    """Whether it starts with children's children that take their time from the example, which cannot see them yet."""
    inherits = [step.to == "children" and visibility.layout.links[step.link].dates for step in route[:2]]
    return visibility.events and inherits == [True, True]


def _ignores_order(layout: Layout, route: Route) -> bool:
    return all(step.to != "newest child" or layout.links[step.link].history for step in route)


def _is_direct(route: Route) -> bool:
    """Whether it goes to parents and then to children, without turning back along a link."""
    ways = [step.to == "parent" for step in route]
    return ways == sorted(ways, reverse=True) and len({step.link for step in route}) == len(set(route))


def _shortest_routes(visibility: Visibility) -> Iterator[Route]:
    """Shortest first: the chains of parents, and one route for each first step and last step."""
    met: set[tuple[Step, Step]] = set()
    chains = 0
    frontier: list[Route] = [()]
    for _ in range(MOST_LINKS):
        longer = []
        for route in frontier:
            for step in _steps_after(visibility, route):
                ends = (route[0] if route else step, step)
                is_chain = chains < _MOST_CHAINS and all(one.to == "parent" for one in (*route, step))
                if is_chain:
                    chains += 1
                if is_chain or ends not in met:
                    met.add(ends)
                    longer.append((*route, step))
        yield from longer
        frontier = longer


def _steps_after(visibility: Visibility, route: Route) -> Iterator[Step]:
    layout = visibility.layout
    table = table_after(layout, route[-1]) if route else visibility.table
    came_down = route[-1].link if route and route[-1].to != "parent" else -1
    for number, link in enumerate(layout.links):
        if link.table == table and visibility.rule.followed[number] and number != came_down:
            yield Step(number, "parent")
    for number, link in enumerate(layout.links):
        # Other examples that share a parent are left to the windows.
        is_example = link.table == visibility.table and link.parent != link.table
        if link.parent == table and visibility.rule.open[layout.relation_of[1, number]] and not is_example:
            yield Step(number, "newest child" if link.history else "children")
