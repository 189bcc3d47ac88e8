"""From tables and a query to a question and its labelled examples. None of this needs torch."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from propsage import discovery, ingest, query, questions
from propsage.api import rankings
from propsage.api.inspecting import read_with_schema
from propsage.errors import DataError, Note, SettingError, argument
from propsage.graph import NEVER
from propsage.ingest import Received
from propsage.query import Catalog, Query, Statement, Written, examples, outcomes, windows
from propsage.query.extent import measure_extent
from propsage.query.rankings import find_listed
from propsage.query.times import as_column, spell_time
from propsage.query.windows import Dated
from propsage.questions import NODE, ExpressionQuestion, ForecastQuestion, WindowRanking
from propsage.questions.query import KNOWN_AT, QueryQuestion
from propsage.questions.ranking_queries import RankingQuery
from propsage.schema import (
    STEPS,
    Discovery,
    Hidden,
    Kind,
    Link,
    ListOf,
    PartialSchema,
    PartialTable,
    Schema,
    TableSchema,
)
from propsage.tables import Tables, find_column, match_name

_EXAMPLES = 100_000  # about how many are made at medium effort
_Columns = frozenset[tuple[str, str]]  # each with its table
_KINDS: dict[str, Kind] = {"number": "number", "boolean": "boolean", "time": "date"}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `fit` and `labels` that bear on the examples."""

    schema: Any
    ignore: list[str]
    keep: list[str]
    time: list[str]
    label_time: str | None = None
    as_of: Any = None
    effort_scale: float = 1.0

    @property
    def budget(self) -> int:
        return round(_EXAMPLES * self.effort_scale)


@dataclass(frozen=True, kw_only=True, eq=False)
class Posed:
    """A query, put to some tables."""

    tables: Tables
    stated: PartialSchema | None
    schema: Schema
    hidden: tuple[Hidden, ...]
    question: QueryQuestion
    built: Received  # a graph of the tables, with no features
    labelled: pl.DataFrame  # what a fit learns from
    statement: Statement

    def labels_file(self) -> pl.DataFrame:
        """The examples that have a label: the key, any date, and the label. A ranking's has a row for each link."""
        question = self.question
        if isinstance(question, RankingQuery):
            return rankings.links_file(question, self.built, self.schema, self.labelled)
        dates = [examples.AS_OF] if question.query.ahead else []
        labels = pl.col(question.column).alias(examples.LABEL)
        return self.labelled.select(question.query.key, *dates, labels).drop_nulls(examples.LABEL)


def pose(data: Any, written: Written, options: Options, notes: list[Note]) -> Posed:
    """Read tables, discover their schema as the query needs it, and make the query's examples."""
    named = [name.parts[-1].text for name in written.names if name.parts]
    tables, stated = read_with_schema(data, options.schema, options.ignore, needed=named)
    notes += tables.notes
    discovered, bound = _discover(tables, stated, written, options, notes)
    if bound.key in (examples.AS_OF, examples.LABEL):
        raise written.error(f"The examples need the name {bound.key} for a column. Rename it.", written.entity.span)
    schema, unread, hidden = _hide(bound, discovered.schema, tables)
    examples.note_unread(bound, tables.frames, schema, notes)
    built = examples.bare_graph(bound, tables.frames, schema, tables.versions)
    make = _forecast if bound.ahead else rankings.missing_links if bound.ranking else _expression
    question, labelled, statement = make(bound, built, schema, unread, options, notes)
    return Posed(
        tables=tables,
        stated=stated,
        schema=schema,
        hidden=(*hidden, *(one for one in discovered.hidden if all(one.place != own.place for own in hidden))),
        question=question,
        built=built,
        labelled=labelled,
        statement=statement,
    )


def _discover(
    tables: Tables, stated: PartialSchema | None, written: Written, options: Options, notes: list[Note]
) -> tuple[Discovery, Query]:
    """The query and the schema each settle something of the other, so discovery may run again."""
    kept = {find_column(tables, name) for name in options.keep}

    def discover(**question: Any) -> tuple[Discovery, Catalog]:
        found = discovery.discover(
            tables, stated, ignore=options.ignore, times=options.time, keep=options.keep, **question
        )
        return found, Catalog(written, found.schema, tables.frames)

    discovered, catalog = discover()
    if query.find_entity(catalog) is None:
        stated = _with_entity(stated, catalog)
        discovered, catalog = discover()
    if written.top is not None and find_listed(catalog)[2] is None:
        stated = _with_items(stated, catalog)
        discovered, catalog = discover()
    bound = query.bind(catalog, kept, [])
    if (bound.ahead or bound.ranking) and options.label_time:
        raise SettingError(
            f"A window's label is known when it closes, so this query takes no {argument('label_time')}."
        )
    if not bound.ahead and not bound.ranking:
        table = discovered.schema.tables[bound.entity]
        known = _outcome_dates(bound, table, tables, options.label_time)
        stated = _with_outcomes(stated, bound, table, known)
        dates = {field.column.column for field in bound.fields if field.column.type == "time"}
        target = next(((bound.entity, name) for name in bound.outcomes if name not in dates), None)
        discovered, catalog = discover(target=target, examples_table=bound.entity)
        # Discovery dates no target, as it takes that to be a label.
        table = discovered.schema.tables[bound.entity]
        table = table.model_copy(update={"known": table.known | known})
        discovered = replace(discovered, schema=Schema(tables=discovered.schema.tables | {bound.entity: table}))
        catalog = replace(catalog, schema=discovered.schema)
    notes += discovered.notes
    return discovered, query.bind(catalog, kept, notes)


def _with_entity(stated: PartialSchema | None, catalog: Catalog) -> PartialSchema:
    """FOR EACH names a plain column. It is its table's key if no value repeats, and otherwise an entity's id."""
    name, column = catalog.find_column(catalog.written.entity)
    table = catalog.schema.tables[name]
    series = catalog.frames[name][column]
    if column == table.time or table.columns.get(column) in ("date", "list", "vector") or series.dtype.is_nested():
        raise catalog.written.error("FOR EACH takes a table's key, or a column of ids.", catalog.written.entity.span)
    is_named = any(link.table == name for other in catalog.schema.tables.values() for link in other.links)
    own = _stated_table(stated, name)
    if not is_named and not series.has_nulls() and series.n_unique() == len(series):
        return _restated(stated, name, replace(own, key=(column,), columns=_without(own.columns, [column])))
    links = own.links | {(column,): _free_name(f"{column} values", catalog.tables)}
    return _restated(stated, name, replace(own, links=links, columns=_without(own.columns, [column])))


def _with_items(stated: PartialSchema | None, catalog: Catalog) -> PartialSchema:
    """LIST_DISTINCT names a plain column, whose values become a table."""
    name, column, _ = find_listed(catalog)
    own = _stated_table(stated, name)
    items = _free_name(f"{column} values", catalog.tables)
    is_list = catalog.schema.tables[name].columns.get(column) == "list"
    links = own.links | {(column,): ListOf(items) if is_list else items}
    return _restated(stated, name, replace(own, links=links, columns=_without(own.columns, [column])))


def _outcome_dates(bound: Query, table: TableSchema, tables: Tables, label_time: str | None) -> dict[str, str]:
    """For each column that the answer is made from, any date that says when it was known."""
    if label_time is None:
        return {name: table.known[name] for name in bound.outcomes if name in table.known}
    name, column = find_column(tables, f"{bound.entity}.{label_time.removeprefix(f'{bound.entity}.')}")
    if column in (*table.key, table.time):
        raise SettingError(f"{argument('label_time')} names {name}.{column}, which is known from the start.")
    return dict.fromkeys(bound.outcomes, column)


def _with_outcomes(
    stated: PartialSchema | None, bound: Query, table: TableSchema, known: Mapping[str, str]
) -> PartialSchema:
    """What the answer is made from is neither a link nor the row's arrival, as those are seen from the start."""
    own = _stated_table(stated, bound.entity)
    unlinked = dict.fromkeys(link.columns for link in table.links if set(link.columns) & set(bound.outcomes))
    own = replace(own, key=table.key, links=own.links | unlinked, known={**own.known, **known})
    if table.arrival in (*bound.outcomes, *known.values()):
        own = replace(own, arrival=None, declined=(*own.declined, "arrival"))
    return _restated(stated, bound.entity, own)


def _stated_table(stated: PartialSchema | None, name: str) -> PartialTable:
    tables = stated.tables if stated else {}
    return tables.get(match_name(name, tables) or name, PartialTable())


def _restated(stated: PartialSchema | None, name: str, table: PartialTable) -> PartialSchema:
    stated = stated or PartialSchema()
    return replace(stated, tables=stated.tables | {match_name(name, stated.tables) or name: table})


def _without(kinds: Mapping[str, Kind], columns: Sequence[str]) -> dict[str, Kind]:
    return {name: kind for name, kind in kinds.items() if name not in columns}


def _free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _hide(bound: Query, schema: Schema, tables: Tables) -> tuple[Schema, _Columns, list[Hidden]]:
    """The schema as the model needs it, the columns that only the query reads, and what is hidden for the answer.

    A column that the model ignores gets a kind all the same, so that later rows and a store bring it.
    """
    schemas = dict(schema.tables)
    unread = set()
    for read in bound.columns:
        table = schemas[read.table]
        if table.columns.get(read.column) == "ignore":
            unread.add((read.table, read.column))
            kinds = table.columns | {read.column: _KINDS.get(read.type, "category")}
            schemas[read.table] = table.model_copy(update={"columns": kinds})
    hidden = []
    dates = {field.column.column: field.known for field in bound.fields if not field.path}
    for column in bound.outcomes:
        table = schemas[bound.entity]
        date = dates[column]
        place = f"{bound.entity}.{column}"
        if date in bound.late_dates and date and _never_precedes(tables.frames[bound.entity], table, date.column):
            schemas[bound.entity] = table.model_copy(update={"known": table.known | {column: date.column}})
            what = f"empty until {date.column} has passed, and always to its own row"
        else:
            unread.add((bound.entity, column))
            what = "never an input"
        remedy = f"If it is known from the start, give {argument('keep', place)}."
        hidden.append(Hidden(place=place, what=what, evidence="the answer is made from it", remedy=remedy))
    return Schema(tables=schemas), frozenset(unread), hidden


def _never_precedes(frame: pl.DataFrame, table: TableSchema, column: str) -> bool:
    """Whether no row has a date that is before its own time, and so would be seen by its own example."""
    if table.time is None or table.time_parts:
        return False
    times, dates = (ingest.read_times(frame[name], name, table.formats.get(name), []) for name in (table.time, column))
    return not (pl.Series(ingest.known_from(dates, table, NEVER)) < times).any()


def _forecast(
    bound: Query, built: Received, schema: Schema, unread: _Columns, options: Options, notes: list[Note]
) -> tuple[ForecastQuestion, pl.DataFrame, Statement]:
    graph = built.graph
    keys = questions.keyed_nodes(built, schema, bound.entity, (bound.key,))
    assert keys is not None
    nodes = keys[NODE].to_numpy(writable=True)
    extent = measure_extent(bound, graph, notes)
    if options.as_of is None:
        times, spacing = windows.choose_dates(bound, graph, nodes, extent, options.budget)
    else:
        times = windows.check_dates(bound, questions.read_dates(options.as_of, steps=bound.steps), extent)
        spacing = windows.widest_spacing(bound, extent)
    dated = windows.label(bound, graph, nodes, times, notes)
    if bound.ranking:  # no ranking is better than another for those who link to nothing
        dated = [Dated(one.time, one.entities[one.labels > 0], one.labels[one.labels > 0]) for one in dated]
    labelled = examples.as_frame(bound, keys.to_series(), dated, built.frames)
    if labelled.is_empty():
        span = " to ".join(dict.fromkeys(spell_time(time, steps=bound.steps) for time in (times[0], times[-1])))
        raise DataError(f"The query has no examples: as of {span}, nobody exists, meets its WHERE and has an answer.")
    # A window excludes its end, so it is whole at the last instant before that.
    closed = np.repeat([bound.closes(time) - 1 for time in times], [len(one.labels) for one in dated])
    file = TableSchema(
        key=(bound.key, examples.AS_OF),
        time=examples.AS_OF,
        links=(Link(columns=(bound.key,), table=bound.entity),),
        columns={examples.LABEL: bound.answer},
        formats=dict.fromkeys([examples.AS_OF, KNOWN_AT], STEPS) if bound.steps else {},
    )
    question = (WindowRanking if bound.ranking else ForecastQuestion)(
        table=_free_name("examples", graph.layout.numbers),
        column=examples.LABEL,
        file=file,
        query=bound,
        unread=unread,
        clock=extent.clock,
        end=extent.clock.now(bound, graph, []),
        spacing=spacing,
    )
    labelled = labelled.with_columns(as_column(KNOWN_AT, closed, steps=bound.steps))
    return question, labelled, examples.state_dates(bound, dated)


def _expression(
    bound: Query, built: Received, schema: Schema, unread: _Columns, options: Options, notes: list[Note]
) -> tuple[ExpressionQuestion, pl.DataFrame, Statement]:
    if options.as_of is not None:
        raise SettingError(f"This query asks about each row at its own time, so it takes no {argument('as_of')}.")
    table = built.graph.layout.numbers[bound.entity]
    rows = questions.examples_of(built.graph, table, built.nodes[table])
    settled = outcomes.settled_outcomes(bound, built.graph, rows.nodes, rows.times, notes)
    frame = built.frames[bound.entity]
    column = _free_name(examples.LABEL, frame.columns)
    labelled = frame.with_columns(examples.as_labels(bound, settled.labels, built.frames).alias(column))
    if labelled[column].null_count() == labelled.height:
        raise DataError(f"The query has no examples: no row of {bound.entity} meets its WHERE and has an answer yet.")
    if settled.times is not None:
        known = as_column(KNOWN_AT, settled.times, steps=bound.steps)
        labelled = labelled.with_columns(known.set(pl.Series(settled.times == NEVER), None))
    label_time = None if settled.times is None else KNOWN_AT
    question = ExpressionQuestion(table=bound.entity, column=column, label_time=label_time, query=bound, unread=unread)
    return question, labelled, examples.state_rows(bound, rows.times, settled.labels)
