"""LIST_DISTINCT: which rows make the links that are ranked, and how they lead to the entity and to the item."""

from dataclasses import replace
from itertools import takewhile

from propsage.query import paths
from propsage.query.expressions import Binder, Typed
from propsage.query.names import Catalog
from propsage.query.syntax import Call, Name, conjuncts
from propsage.query.terms import Aggregate, Path, Ranking, Step, all_of, fields_of


def find_listed(catalog: Catalog) -> tuple[str, str, Path | None]:
    """The table and column that LIST_DISTINCT names, and the way from there to the item.

    That way is empty for a key. It is None for a plain column, whose values must first be made a table.
    """
    written = catalog.written
    assert isinstance(written.target, Call)
    name = written.target.argument
    if not isinstance(name, Name) or name.is_star:
        raise written.error("LIST_DISTINCT takes the column that names the items, such as lines.product_id.", name.span)
    table, column = catalog.find_column(name)
    schema = catalog.schema.tables.get(table)
    links = [link for link in schema.links if column in link.columns] if schema else []
    if len(links) > 1 or (links and len(links[0].columns) > 1):
        problem = f"{table}.{column} does not name a row by itself, so its values cannot be ranked."
        raise written.error(problem, name.span)
    if links:
        return table, column, (Step(table=table, link=links[0].name, parent=links[0].table, down=False),)
    if schema is None or schema.key == (column,):
        return table, column, ()
    is_measure = schema.columns.get(column) == "number" and catalog.frames[table][column].dtype.is_float()
    if is_measure or column in (schema.time, schema.arrival) or schema.columns.get(column) in ("date", "vector"):
        raise written.error("LIST_DISTINCT takes a column of ids or of categories.", name.span)
    return table, column, None


def bind_ranking(binder: Binder) -> tuple[Typed, Ranking]:
    """The count of the rows that make the links, and what is ranked. `binder` is that of the entity's table."""
    catalog = binder.catalog
    written = catalog.written
    call = written.target
    assert isinstance(call, Call) and written.top is not None
    table, _, last = find_listed(catalog)
    assert last is not None
    route = _route(binder, table, last)
    down = tuple(takewhile(lambda step: step.down, route))
    items = (*route[len(down) :], *last)
    if not items or any(step.down for step in items) or (route and not down):
        problem = f"LIST_DISTINCT needs rows that each link to one of {binder.table} and to the item, and has none."
        raise written.error(problem, call.argument.span)
    rows = items[0].table
    start, end, unit = replace(binder, looks_ahead=call.end is not None).window(call, rows)
    if call.end is not None and (end <= 0 or start is None or start < 0 or not down):
        problem = (
            f"A ranking's window looks ahead, as in 0, 30, {unit}, at rows that link to {binder.table}. With no "
            "window, the links that are missing are ranked."
        )
        raise written.error(problem, call.span)

    of_rows = replace(binder, table=rows, via=None, looks_ahead=True, in_window=True)
    of_items = replace(of_rows, table=items[-1].parent)
    parts = {part: of_rows.condition(part) for part in (conjuncts(call.condition) if call.condition else ())}
    reached = {part: {field.path[: len(items)] for field in fields_of(term)} for part, term in parts.items()}
    condition = all_of(list(parts.values()))
    count = Aggregate(function="COUNT", path=down, value=None, condition=condition, start=start, end=end, unit=unit)
    return Typed(count, "number"), Ranking(
        top=int(written.top.text),
        entities=tuple(step.model_copy(update={"down": False}) for step in reversed(down)),
        items=items,
        counted=all_of([term for part, term in parts.items() if reached[part] == {()}]),
        allowed=all_of([of_items.condition(part) for part in parts if reached[part] == {items}]),
    )


def _route(binder: Binder, table: str, last: Path) -> Path:
    """From the entity to the table that LIST_DISTINCT names, by any way but the item's own link."""
    written = binder.catalog.written
    assert isinstance(written.target, Call)
    span = written.target.argument.span
    own = {(step.table, step.link) for step in last}
    routes = paths.paths_to_rows(binder.catalog.schema, binder.table, table)
    routes = [route for route in routes if (route[-1].table, route[-1].link) not in own]
    if table == binder.table and not routes:
        return ()
    if not routes:
        problem = f"No other links lead from {binder.table} to {table}. If some should, add them to the schema."
        raise written.error(problem, span)
    return binder.choose(routes, span)
