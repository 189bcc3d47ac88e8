"""A query's examples as a frame, which is a labels file, and a summary of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from propsage import ingest, values
from propsage.errors import Note, plural
from propsage.features import empty_graph
from propsage.graph import is_moment, plan_layout
from propsage.ingest import Frames, IngestPlan, Received
from propsage.query.terms import Query, fields_of
from propsage.query.times import DAY, as_column, spell_time
from propsage.query.windows import Dated
from propsage.query.wording import DateSummary, Statement, say
from propsage.schema import Schema, TableSchema
from propsage.tables import Versions

AS_OF = "as_of"
LABEL = "label"

_ROW = "propsage row"
_MOST_PERIODS = 12
_OTHER_CLASS = "(another)"


def bare_graph(query: Query, frames: Frames, schema: Schema, versions: Mapping[str, Versions]) -> Received:
    """A graph of the tables with all that the query reads, and no features."""
    tables = {name: _bare(table) for name, table in schema.tables.items()}
    numbered = {
        name: frames[name].with_row_index(_ROW) if _ROW in tables[name].key else frames[name] for name in tables
    }
    formats = {f"{name}.{table.time}": table.formats.get(table.time) for name, table in tables.items() if table.time}
    values.common_clock(formats, dated=bool(query.aggregates))
    bare = Schema(tables=tables)
    plan = IngestPlan(schema=bare, layout=plan_layout(bare, nodes=tables), dated=True, recorded=query.columns)
    parsed = [replace(rows, calendar={}) for rows in ingest.parse_tables(numbered, plan, versions, [])]
    graph, nodes = ingest.add_tables(empty_graph(plan.layout), parsed, plan, [])
    del parsed
    return Received(graph.compacted(), frames, nodes)


def _bare(table: TableSchema) -> TableSchema:
    """Rows with no key are told apart by their numbers, which is quicker than by their content."""
    known = {name: date for name, date in table.known.items() if name not in table.columns}
    return table.model_copy(update={"key": table.key or (_ROW,), "columns": {}, "known": known})


def note_unread(query: Query, frames: Frames, schema: Schema, notes: list[Note]) -> None:
    """Count the values that the query cannot read, and the rows that no window holds as they have no time."""
    for name, table in schema.tables.items():
        if any(frames[name][one.column].dtype == pl.String for one in query.columns if one.table == name):
            ingest.record(frames[name], name, table, query.columns, notes)
        if table.time and any(aggregate.table == name for aggregate in query.aggregates):
            place = f"{name}.{table.time}"
            times = ingest.read_times(frames[name][table.time], place, table.formats.get(table.time), notes)
            if empty := times.null_count():
                notes.append(
                    Note(
                        "dropped",
                        place,
                        f"{plural(empty, 'row has', 'rows have')} no time, and can be in no window",
                        empty,
                    )
                )


def as_labels(query: Query, answers: np.ndarray, frames: Frames, classes: Iterable[str] = ()) -> pl.Series:
    """Answers as users get them. A class is spelt as it is among the `classes`, or else in the frames."""
    labels = pl.Series(LABEL, answers, nan_to_null=True)
    if query.answer != "category":
        return labels.cast(pl.Int8) if query.answer == "boolean" else labels
    source = fields_of(query.target)[0].column
    spellings = [pl.Series(list(classes), dtype=pl.String)]
    if source.column in frames.get(source.table, ()):
        spellings.append(values.as_text(frames[source.table][source.column].unique()).drop_nulls().sort())
    texts = pl.concat(spellings)
    digests = ingest.read_recorded(texts, source.type, source.column, None, [])
    is_first = digests.is_first_distinct()
    spelt = labels.replace_strict(
        digests.filter(is_first), texts.filter(is_first), default=_OTHER_CLASS, return_dtype=pl.String
    )
    return spelt.set(labels.is_null(), None)


def as_frame(
    query: Query, keys: pl.Series, examples: Sequence[Dated], frames: Frames, classes: Iterable[str] = ()
) -> pl.DataFrame:
    """The key, the date and the label of each example."""
    times = np.repeat([dated.time for dated in examples], [len(dated.labels) for dated in examples])
    return pl.DataFrame(
        [
            keys.gather(np.concatenate([dated.entities for dated in examples])).alias(query.key),
            as_column(AS_OF, times, steps=query.steps),
            as_labels(query, np.concatenate([dated.labels for dated in examples]), frames, classes),
        ]
    )


def state_dates(query: Query, examples: Sequence[Dated]) -> Statement:
    """The query in words, with the examples of each date that has any."""
    dates = [(spell_time(dated.time, steps=query.steps), dated.labels) for dated in examples if len(dated.labels)]
    return _statement(query, dates, np.concatenate([dated.labels for dated in examples]))


def state_rows(query: Query, times: np.ndarray, answers: np.ndarray) -> Statement:
    """The query in words, with its labelled rows in a few periods of equal length."""
    times = times[~np.isnan(answers)]
    answers = answers[~np.isnan(answers)]
    placed = times[is_moment(times)]
    if not len(placed):
        return _statement(query, [], answers)
    starts = np.linspace(placed.min(), placed.max(), _MOST_PERIODS, endpoint=False).astype(np.int64)
    if not query.steps and np.ptp(placed) > _MOST_PERIODS * DAY:
        starts -= starts % DAY
    periods = starts.searchsorted(times, "right") - 1
    dates = [
        (f"from {spell_time(int(starts[period]), steps=query.steps)}", answers[periods == period])
        for period in np.unique(periods[periods >= 0])
    ]
    return _statement(query, dates, answers)


def _statement(query: Query, dates: list[tuple[str, np.ndarray]], answers: np.ndarray) -> Statement:
    def summarise(date: str, own: np.ndarray) -> DateSummary:
        return DateSummary(date, len(own), float(own.mean()) if len(own) and query.answer != "category" else None)

    return Statement(
        query=" ".join(query.text.split()),
        sentences=tuple(say(query)),
        dates=tuple(summarise(*date) for date in dates),
        total=summarise("in all", answers),
        is_share=query.answer == "boolean",
    )
