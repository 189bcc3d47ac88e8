"""The ways from one table to another along links."""

from collections import defaultdict
from collections.abc import Callable

from propsage.query.terms import Path, Step
from propsage.schema import Schema

_MOST_PATHS = 4  # to one table. Two are enough to show that there is a choice


def steps_from(schema: Schema, name: str) -> list[Step]:
    """Every link to or from a table."""
    return [
        Step(table=child, link=link.name, parent=link.table, down=down)
        for child, table in schema.tables.items()
        for link in table.links
        for down, origin in ((True, link.table), (False, child))
        if origin == name
    ]


def paths_up(schema: Schema, start: str, end: str) -> list[Path]:
    """The shortest ways from a row to the one row of another table that it belongs to."""
    lists = {(name, link.name) for name, table in schema.tables.items() for link in table.links if link.many}
    if start == end:
        return [()]
    return _shortest(schema, start, end, lambda step: not step.down and (step.table, step.link) not in lists)


def paths_to_rows(schema: Schema, start: str, end: str) -> list[Path]:
    """The shortest ways from an entity to its rows in a table: straight down if there is one, or else by any links."""
    down = _shortest(schema, start, end, lambda step: step.down)
    return down if down or start == end else _shortest(schema, start, end, lambda step: True)


def spell_path(path: Path) -> str:
    return " and then ".join(f"{step.table}.{step.link}" for step in path)


def _shortest(schema: Schema, start: str, end: str, allowed: Callable[[Step], bool]) -> list[Path]:
    frontier: dict[str, list[Path]] = {start: [()]}
    seen = {start} - {end}
    while frontier:
        reached: dict[str, list[Path]] = defaultdict(list)
        for name, paths in frontier.items():
            for step in filter(allowed, steps_from(schema, name)):
                if step.destination not in seen:
                    reached[step.destination] += [(*path, step) for path in paths[:_MOST_PATHS]]
        if end in reached:
            return reached[end]
        seen |= reached.keys()
        frontier = reached
    return []
