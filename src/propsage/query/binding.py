"""A whole query, checked against the data: whom it is about, what its answer is, and what must be hidden for it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from propsage import ingest
from propsage.errors import Note
from propsage.graph import dated_tables
from propsage.ingest import RecordedColumn
from propsage.query.expressions import Binder, Typed
from propsage.query.names import Catalog
from propsage.query.rankings import bind_ranking
from propsage.query.syntax import conjuncts
from propsage.query.terms import Constant, Operation, Query, Term, all_of, fields_of
from propsage.query.times import DAY
from propsage.schema import STEPS

_SAMPLE = 100_000


def find_entity(catalog: Catalog) -> tuple[str, str, tuple[str, str] | None] | None:
    """The table that FOR EACH means, its key's name, and any link that was named. None if it names neither."""
    table, column = catalog.find_column(catalog.written.entity)
    schema = catalog.schema.tables.get(table)
    if schema is None or schema.key == (column,):
        return table, column, None
    link = next((link for link in schema.links if link.columns == (column,)), None)
    return None if link is None else (link.table, column, (table, link.name))


def bind(catalog: Catalog, kept: Collection[tuple[str, str]], notes: list[Note]) -> Query:
    """`kept` has the columns that the user says are known from the start."""
    written = catalog.written
    entity = find_entity(catalog)
    if entity is None:
        raise written.error("FOR EACH takes a table's key, or a column of ids.", written.entity.span)
    table, key, via = entity
    steps = any(one.formats.get(one.time) == STEPS for one in catalog.schema.tables.values() if one.time)
    binder = Binder(catalog=catalog, table=table, via=via, steps=steps, notes=notes)
    ranking = None
    if written.top is None:
        target = replace(binder, looks_ahead=True).bind(written.target)
    else:
        target, ranking = bind_ranking(binder)
    query = Query(
        text=written.text, entity=table, key=key, target=target.term, answer="number", steps=steps, ranking=ranking
    )
    query = _with_answer(catalog, query, target)
    if not query.ahead and ranking is None:
        query = _with_outcomes(catalog, query, kept)
    if written.condition is None:
        return query

    beforehand: list[Term] = []
    afterwards: list[Term] = []
    for term in map(binder.condition, conjuncts(written.condition)):
        reads_outcome = any(
            field.column.table == table and field.column.column in query.outcomes for field in fields_of(term)
        )
        (afterwards if reads_outcome else beforehand).append(term)
    return _changed(query, condition=all_of(beforehand), hindsight=all_of(afterwards))


def _changed(query: Query, **changes: Any) -> Query:
    """A copy that has none of the original's cached properties."""
    return Query(**{name: getattr(query, name) for name in Query.model_fields} | changes)


def _with_answer(catalog: Catalog, query: Query, target: Typed) -> Query:
    if target.type == "time" and not query.steps:
        problem = "A time cannot be predicted. Subtract another from it, for a length of time."
        raise catalog.written.error(problem, catalog.written.target.span)
    if target.type == "duration" and not query.steps:
        in_days = Operation(operator="/", operands=(target.term, Constant(value=DAY, words="1 day")))
        return _changed(query, target=in_days, answer_unit="days")
    answer = {"boolean": "boolean", "text": "category", "key": "category"}.get(target.type, "number")
    return _changed(query, answer=answer)


def _with_outcomes(catalog: Catalog, query: Query, kept: Collection[tuple[str, str]]) -> Query:
    """For a query about rows' own columns: those that are not known when a row is made."""
    written = catalog.written
    schema = catalog.schema.tables.get(query.entity)
    if query.aggregates:
        problem = "This only looks back, so its answer is known already. A window such as 0, 30 looks ahead."
        raise written.error(problem, written.target.span)
    own = {field.column.column: field for field in query.fields if not field.path}
    if schema is not None:
        given = {*schema.key, schema.time, *schema.time_parts}
        own = {name: field for name, field in own.items() if name not in given and (query.entity, name) not in kept}
    if schema is None or not own:
        raise written.error(
            f"There is nothing here to learn about a row of {query.entity}. Name one of its own columns that is filled "
            "in later, or a window that looks ahead.",
            written.target.span,
        )
    dates = []
    if query.entity in dated_tables(catalog.schema):
        dates = [field.known for field in own.values() if field.known and _comes_later(catalog, field.known)]
    return _changed(query, outcomes=tuple(own), late_dates=tuple(dict.fromkeys(dates)))


def _comes_later(catalog: Catalog, date: RecordedColumn) -> bool:
    """Whether a date mostly follows its row's time, as a return does and a birth does not."""
    schema = catalog.schema.tables[date.table]
    if schema.time is None or date.column in schema.known.values():
        return True
    frame = catalog.frames[date.table].select(schema.time, date.column).drop_nulls()
    frame = frame.gather_every(frame.height // _SAMPLE + 1)
    times, dates = (ingest.read_times(column, column.name, schema.formats.get(column.name), []) for column in frame)
    return (dates > times).sum() >= (dates < times).sum()
