"""The questions that a query asks: what an entity's next window will hold, or what a row's own columns will come to.

The graph keeps the columns that the query reads, so it can be evaluated again over remembered and later rows alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from propsage import ingest
from propsage.errors import DataError, Note, argument, plural
from propsage.graph import Graph
from propsage.ingest import IngestPlan, LabelColumns
from propsage.query import Query, examples, outcomes, windows
from propsage.query.evaluating import Entities
from propsage.query.extent import Clock, measure_extent, times_of
from propsage.query.times import as_column, rough_length, spell_time
from propsage.query.windows import PLACE, Spacing
from propsage.questions.arguments import read_dates
from propsage.questions.base import Question
from propsage.questions.column import ColumnQuestion
from propsage.questions.keys import NODE, every_key
from propsage.questions.labels_file import ExamplesQuestion
from propsage.questions.requests import Asked, Remembered, Request
from propsage.schema import STEPS, Schema, TableSchema
from propsage.tables import match_name
from propsage.tasks import Task

KNOWN_AT = "label known at"  # the column beside a label that a query made

_TIME_NAMES = "as_of", "date", "time", "timestamp"


@dataclass(frozen=True, kw_only=True)
class QueryQuestion(Question):
    """A question that the user wrote as a query."""

    query: Query
    unread: frozenset[tuple[str, str]]  # the columns that only the query reads, each with its table

    @property
    def place(self) -> str:
        return PLACE

    @property
    def text(self) -> str:
        return " ".join(self.query.text.split())

    def hidden(self, table: str) -> set[str]:
        return super().hidden(table) | {column for name, column in self.unread if name == table}

    def adapt(self, plan: IngestPlan) -> IngestPlan:
        return replace(plan, recorded=self.query.columns, unread=self.unread)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"query": self.query.model_dump(mode="json"), "unread": sorted(self.unread)}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], **own: Any) -> Self:
        unread = frozenset(map(tuple, stored["unread"]))
        return super().restored(stored, query=Query.model_validate(stored["query"]), unread=unread, **own)


@dataclass(frozen=True, kw_only=True)
class ForecastQuestion(QueryQuestion, ExamplesQuestion):
    """Examples are entities as of dates. None reads an earlier one's label, so the model has no label to go stale."""

    kind: ClassVar[str] = "forecast"
    reads_labels: ClassVar[bool] = False

    clock: Clock
    end: int  # just after the newest row that was fitted on
    spacing: Spacing  # of the dates

    @property
    def label_columns(self) -> LabelColumns:
        return replace(super().label_columns, time=KNOWN_AT)

    def optional(self, table: str) -> set[str]:
        return set()

    def to_remember(self, graph: Graph) -> Graph:
        """Labels were made from rows, and would outlive a row that is deleted. So the examples are not kept."""
        listed = np.flatnonzero(graph.base.table == graph.layout.numbers[self.table]).astype(np.int32)
        return ingest.forget_rows(graph, listed)

    def present(self, graph: Graph, notes: list[Note]) -> int:
        return self.clock.now(self.query, graph, notes)

    def newest_closed_date(self, graph: Graph) -> int | None:
        if self.present(graph, []) < self.query.closes(self.end):  # which is told without reading every row
            return None
        end = measure_extent(self.query, graph, []).probable
        recent = max(self._first_date(graph, []), end - self.query.horizon - 2 * rough_length(*self.spacing))
        first = windows.date_after(recent, self.end, self.spacing)
        return max(windows.closed_dates(self.query, first, self.spacing, end), default=None)

    def ask(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """The keys in `at`, or else everyone who qualifies, be they remembered or new."""
        if request.at is not None:
            return super().ask(model, request, notes, only_unlabelled=only_unlabelled)
        received = request.receive(request.data, notes)
        graph = received.graph
        keys = every_key(model.keys, received, model.plan.schema, self.query.entity, self.query.key)
        nodes = keys[NODE].to_numpy(writable=True)
        now = self.present(graph, notes)
        frames = []
        for time in [now] if request.as_of is None else read_dates(request.as_of, steps=self.query.steps):
            asked = keys.filter(windows.qualifying(self.query, graph, nodes, time, is_present=time >= now))
            when = self._spell(time) + (", just after the newest data" if request.as_of is None else "")
            text = f"{asked.height:,} of {keys.height:,} {self.query.entity} qualify, and are scored as of {when}"
            notes.append(Note("guessed" if asked.height else "warning", PLACE, text, asked.height))
            if time > now + self.clock.pace.silence:
                text = f"the data ends at {self._spell(now)}, so as of {self._spell(time)} everyone looks idle"
                notes.append(Note("warning", PLACE, text))
            frames.append(asked.drop(NODE).with_columns(self._column(np.full(asked.height, time))))
        return self.find_examples(model.plan, graph, pl.concat(frames), PLACE, notes)

    def ask_keys(self, plan: IngestPlan, graph: Graph, frame: pl.DataFrame, place: str, notes: list[Note]) -> Asked:
        """Any key is answered, with a warning for those that the query would not have asked about."""
        time = next(filter(None, (match_name(name, frame.columns) for name in _TIME_NAMES)), None)
        named = frame if time is None or time == self.query.key else frame.rename({time: examples.AS_OF})
        asked = super().ask_keys(plan, graph, named, place, notes)
        places, nodes = self.subject_nodes(asked)
        if count := int(np.sum(~Entities(self.query, asked.graph, nodes).qualify(asked.examples.times[places]))):
            text = (
                f"{plural(count, 'key does', 'keys do')} not meet the query's WHERE, and the model has learned "
                "from no such key"
            )
            notes.append(Note("warning", place, text, count))
        return asked

    def ask_own_labels(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        """Labels for the dates, from the end of the fitted data on, whose windows the later data closes."""
        received = request.receive(request.data, notes)
        graph = received.graph
        extent = measure_extent(self.query, graph, notes)
        if request.as_of is not None:
            times = windows.check_dates(self.query, read_dates(request.as_of, steps=self.query.steps), extent)
        else:
            first = self._first_date(graph, notes)
            times = windows.closed_dates(self.query, first, self.spacing, extent.probable)
            if not times:
                raise DataError(
                    f"No window has closed since the model was fitted. The one from {self._spell(first)} needs data up "
                    f"to {self._spell(self.query.closes(first))}, and it is complete up to "
                    f"{self._spell(extent.probable)}. Give later rows, or an earlier date with "
                    f"{argument('as_of', 'TIME')}."
                )
        keys = every_key(model.keys, received, model.plan.schema, self.query.entity, self.query.key)
        dated = windows.label(self.query, graph, keys[NODE].to_numpy(writable=True), times, notes)
        frame = examples.as_frame(self.query, keys.to_series(), dated, received.frames, _classes(model.plan))
        span = " to ".join(dict.fromkeys(map(self._spell, (times[0], times[-1]))))
        if frame.is_empty():
            raise DataError(
                f"Nobody qualifies and has an answer as of {span}, so there is nothing to evaluate against."
            )
        notes.append(
            Note("guessed", PLACE, f"{plural(frame.height, 'label is', 'labels are')} made as of {span}", frame.height)
        )
        return self.find_examples(model.plan, graph, frame.drop(self.column), PLACE, notes), frame

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"clock": self.clock.model_dump(), "end": self.end, "spacing": self.spacing}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], **own: Any) -> Self:
        clock = Clock.model_validate(stored["clock"])
        return super().restored(stored, clock=clock, end=stored["end"], spacing=tuple(stored["spacing"]), **own)

    def _first_date(self, graph: Graph, notes: list[Note]) -> int:
        """The end of the fitted data, unless rows are missing from then on, which would read as everyone leaving."""
        first = self.end
        for name in dict.fromkeys(aggregate.table for aggregate in self.query.ahead):
            times = times_of(graph, name)
            known = times.searchsorted(self.end)
            usual = max(self.clock.pace.silence, 2 * int(np.diff(times[known // 2 : known]).max(initial=0)))
            if known < len(times) and times[known] - self.end > usual:
                first = max(first, windows.date_after(int(times[known]), self.end, self.spacing))
                text = (
                    f"it has no rows from {self._spell(self.end)} to {self._spell(int(times[known]))}, so labels are "
                    "made only from then on, and scores lack that history"
                )
                notes.append(Note("warning", name, text))
        return first

    def _column(self, times: np.ndarray) -> pl.Series:
        return as_column(examples.AS_OF, times, steps=self.query.steps)

    def _spell(self, time: int) -> str:
        return spell_time(time, steps=self.query.steps)


@dataclass(frozen=True, kw_only=True)
class ExpressionQuestion(QueryQuestion, ColumnQuestion):
    """Examples are rows, each at its own time. A row gets its label whenever it is written, from its own columns."""

    kind: ClassVar[str] = "expression"

    def graph_schema(self, schema: Schema) -> Schema:
        table = schema.tables[self.table]
        columns = table.columns | {self.column: self.query.answer}
        formats = table.formats | ({KNOWN_AT: STEPS} if self.query.steps else {})
        return Schema(
            tables=schema.tables | {self.table: table.model_copy(update={"columns": columns, "formats": formats})}
        )

    def naming(self, schema: Schema) -> TableSchema:
        """It has no time: asked as of a later one, a row would see what its answer is made from."""
        return super().naming(schema).model_copy(update={"time": None, "time_parts": ()})

    def optional(self, table: str) -> set[str]:
        late = {*self.query.outcomes, *(date.column for date in self.query.late_dates), *self.label_columns.names}
        return late if table == self.table else set()

    def adapt(self, plan: IngestPlan) -> IngestPlan:
        return replace(super().adapt(plan), make_labels=partial(_observed_labels, self.query))

    def ask(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """Of the rows that a column's question would score, those that meet the WHERE. Keys in `at` all are."""
        asked = super().ask(model, request, notes, only_unlabelled=only_unlabelled)
        if request.at is not None:
            return asked
        kept = np.flatnonzero(Entities(self.query, asked.graph, asked.examples.nodes).qualify(asked.examples.times))
        if count := len(asked.examples) - len(kept):
            notes.append(
                Note(
                    "dropped",
                    PLACE,
                    f"{plural(count, 'row does', 'rows do')} not meet its WHERE, and will not be scored",
                    count,
                )
            )
        return Asked(asked.graph, asked.examples.take(kept), asked.keys[kept])

    def ask_own_labels(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        received = request.receive(request.data, notes)
        if self.table not in received.frames:
            raise DataError(f"The data has no table {self.table!r} to make labels from. Give its later rows.")
        asked = self.ask_rows(model, received, notes, only_unlabelled=False)
        frame = received.frames[self.table]
        if all(frame[column].null_count() == frame.height for column in self.query.outcomes):
            raise DataError(f"The data has no {self.table}.{self.query.outcomes[0]} to make labels from. Add it.")
        settled = outcomes.settled_outcomes(self.query, asked.graph, asked.examples.nodes, asked.examples.times, notes)
        labels = examples.as_labels(self.query, settled.labels, received.frames, _classes(model.plan))
        if not model.plan.dated:  # undated rows read none of these labels, as they would arrive without any
            asked = self.ask_rows(model, request.receive(request.data, [], labels=False), [], only_unlabelled=False)
        return asked, frame.with_columns(labels.alias(self.column))


def _observed_labels(query: Query, task: Task, graph: Graph, nodes: np.ndarray) -> tuple[pl.Series, np.ndarray]:
    answers, times = outcomes.observed_outcomes(query, graph, nodes)
    return examples.as_labels(query, answers, {}, task.classes), times


def _classes(plan: IngestPlan) -> tuple[str, ...]:
    return plan.task.classes if plan.task else ()
