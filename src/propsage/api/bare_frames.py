"""Frames that are given with no name, as a notebook has them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from propsage.sources.frames import column_names, is_frame
from propsage.tables import match_name, match_names

if TYPE_CHECKING:  # `inspect` imports this module, and starts sooner without these
    from propsage.bundle import Description
    from propsage.query import Written

UNNAMED = "rows"  # a table that nothing gives a name to


def named(data: Any, name_of: Callable[[list[str]], str]) -> Any:
    """The data, with each bare frame under the name that its columns give it."""
    if isinstance(data, list | tuple):
        return [named(part, name_of) for part in data] if any(map(is_frame, data)) else data
    return {name_of(column_names(data)): data} if is_frame(data) else data


def for_model(data: Any, description: "Description") -> Any:
    """A bare frame is of the table that the model scores, unless it has all the columns of another table instead."""
    question = description.question
    tables = description.schema.tables
    subject = question.subject(description.ingest_plan.schema)[0]

    def table_of(columns: list[str]) -> str:
        def likeness(name: str) -> tuple[bool, bool, int]:
            needed = set(tables[name].used) - question.optional(name)
            matched = match_names(tables[name].used, columns)
            return needed <= matched.keys(), name == subject and needed <= matched.keys(), len(matched)

        best = max(tables, key=likeness)
        return best if likeness(best)[0] or subject not in tables else subject

    return named(data, table_of)


def for_target(data: Any, target: str | None) -> tuple[Any, str | None]:
    """The data and the target of a fit. A bare frame is the target's table, which may then be a column's name alone."""
    frame = next(filter(is_frame, data if isinstance(data, list | tuple) else [data]), None)
    if frame is None or target is None:
        return named(data, lambda _: UNNAMED), target
    columns = column_names(frame)
    tables = [
        target[:dot] for dot, letter in enumerate(target) if letter == "." and match_name(target[dot + 1 :], columns)
    ]
    if target in columns or not (tables or "." in target):
        return named(data, lambda _: UNNAMED), f"{UNNAMED}.{target}"
    table = tables[0] if tables else target.rpartition(".")[0]
    return named(data, lambda _: table), target


def for_query(data: Any, written: "Written") -> Any:
    """A bare frame is the table that the answer is made from: the first that the query names."""
    name = written.names[0]
    table = ".".join(word.text for word in (name.parts if name.is_star else name.parts[:-1]))
    return named(data, lambda _: table or UNNAMED)
