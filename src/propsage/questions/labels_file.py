"""The questions that a labels file asks: about rows of one table, or about rows as of a time or in combination."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from propsage import ingest
from propsage.arrays.digests import index_digests, number_distinct
from propsage.errors import DataError, Note, SettingError, argument, plural
from propsage.graph import NEVER, UNKNOWN, Graph
from propsage.ingest import Frames, IngestPlan, LabelColumns, Received
from propsage.query.times import as_column, spell_time
from propsage.questions.arguments import name_of, read_dates, read_examples
from propsage.questions.base import Question
from propsage.questions.examples import examples_of
from propsage.questions.keys import NODE, keyed_nodes
from propsage.questions.requests import Asked, Remembered, Request
from propsage.schema import STEPS, Schema, TableSchema
from propsage.tables import match_name


@dataclass(frozen=True, kw_only=True)
class _FileQuestion(Question):
    file: TableSchema  # the labels file's: a link for each row that an example is about, any time, and the label

    def label_schema(self, schema: Schema) -> TableSchema:
        return self.file

    def subject(self, schema: Schema) -> tuple[str, tuple[str, ...]]:
        return self.file.links[0].table, self.file.links[0].columns

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"file": self.file.model_dump(mode="json")}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], **own: Any) -> Self:
        return super().restored(stored, file=TableSchema.model_validate(stored["file"]), **own)


@dataclass(frozen=True, kw_only=True)
class LabelsQuestion(_FileQuestion):
    """The file gives some rows of one table a label each."""

    kind: ClassVar[str] = "labelled rows"

    def naming(self, schema: Schema) -> TableSchema:
        table = schema.tables.get(self.table, self.file)
        key = self.file.links[0].columns
        return TableSchema(key=key, time=table.time, time_parts=table.time_parts, formats=table.formats)

    def training_nodes(
        self, plan: IngestPlan, built: Received, labelled: pl.DataFrame, rows: np.ndarray, notes: list[Note]
    ) -> tuple[Graph, np.ndarray]:
        naming = self.naming(plan.schema)
        table = plan.layout.numbers[self.table]
        digests = ingest.named_digests(labelled, naming, plan.layout.tables[table], "The labels file")
        firsts = index_digests(digests)[1]
        repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
        if len(repeats):
            value = ", ".join(map(str, labelled.select(naming.key).row(int(repeats[0]))))
            raise DataError(
                f"The labels file names {'+'.join(naming.key)} {value!r} {np.sum(firsts == firsts[repeats[0]])} times. "
                "Give each row one label, or add a time column that tells them apart."
            )
        if unknown := int(np.sum(built.graph.find(digests[rows]) < 0)):
            notes.append(
                Note(
                    "unmatched",
                    self.place,
                    f"{plural(unknown, 'label names', 'labels name')} a key that the data lacks",
                    unknown,
                )
            )
        return ingest.add_keys(built.graph, table, digests[rows])


@dataclass(frozen=True, kw_only=True)
class ExamplesQuestion(_FileQuestion):
    """Examples have a time, or are about several rows, so they are rows of a table of their own."""

    kind: ClassVar[str] = "listed examples"
    examples_are_events: ClassVar[bool] = False

    @property
    def place(self) -> str:
        """The table of examples is our own, so its name would mean nothing to the user."""
        about = [link.name for link in self.file.links] + ([self.file.time] if self.file.time else [])
        return f"{self.column} for each {' and '.join(about)}"

    def graph_schema(self, schema: Schema) -> Schema:
        return Schema(tables=schema.tables | {self.table: self.file})

    @property
    def label_columns(self) -> LabelColumns:
        return LabelColumns(table=self.table, label=self.column, weight=self.weight)

    def naming(self, schema: Schema) -> TableSchema:
        key = tuple(column for link in self.file.links for column in link.columns)
        return TableSchema(key=key, time=self.file.time, formats=self.file.formats)

    def training_frames(self, frames: Frames, labelled: pl.DataFrame, rows: np.ndarray) -> Frames:
        return {**frames, self.table: labelled[rows]}

    def training_nodes(
        self, plan: IngestPlan, built: Received, labelled: pl.DataFrame, rows: np.ndarray, notes: list[Note]
    ) -> tuple[Graph, np.ndarray]:
        return built.graph, built.nodes[plan.layout.numbers[self.table]]

    def present(self, graph: Graph, notes: list[Note]) -> int:
        """The time to ask as of when none is given: just after everything."""
        layers = graph.base, graph.overlay
        return 1 + max(int(rows.visible.max(initial=0, where=rows.visible < UNKNOWN)) for rows in layers)

    def ask(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """With `as_of`, whoever would be asked about now is asked about at each of those times."""
        if request.as_of is None or self.file.time is None:
            return super().ask(model, request, notes, only_unlabelled=only_unlabelled)
        received = request.receive(request.data, notes)
        if request.at is None:
            keys = self._subject_keys(model, received)
        else:
            keys = read_examples(request.at, self.naming(model.plan.schema), notes)
        place = name_of(request.at, "at")
        if match_name(self.file.time, keys.columns):
            raise SettingError(f"{place} has times of its own, so leave out {argument('as_of')}.")
        times = as_column(self.file.time, np.array(read_dates(request.as_of, steps=self._steps)), steps=self._steps)
        return self.ask_keys(model.plan, received.graph, keys.join(times.to_frame(), how="cross"), place, notes)

    @property
    def _steps(self) -> bool:
        return self.file.formats.get(self.file.time or "") == STEPS

    def ask_rows(self, model: Remembered, received: Received, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """The subject's rows that have just come, or else all that are remembered, as of now."""
        name = self.subject(model.plan.schema)[0]
        return self.ask_keys(model.plan, received.graph, self._subject_keys(model, received), name, notes)

    def _subject_keys(self, model: Remembered, received: Received) -> pl.DataFrame:
        if len(self.file.links) > 1:
            raise DataError(f"This model scores combinations of rows, so say which with {argument('at', 'FILE')}.")
        name, key = self.subject(model.plan.schema)
        keys = keyed_nodes(received, model.plan.schema, name, key)
        keys = (model.keys[name] if keys is None else keys).drop(NODE)
        return keys.rename(dict(zip(keys.columns, key, strict=False)))

    def find_examples(
        self, plan: IngestPlan, graph: Graph, named: pl.DataFrame, place: str, notes: list[Note]
    ) -> Asked:
        """An example that training had is that row. Any other gets a row that nothing else can see."""
        time = self.file.time
        if time and time not in named.columns:
            now = self.present(graph, notes)
            named = named.with_columns(as_column(time, np.full(named.height, now), steps=self._steps))
            text = f"no time was given, so rows are scored as of {spell_time(now, steps=self._steps)}"
            notes.append(Note("guessed", place, f"{text}, just after the newest row"))
        table = plan.layout.numbers[self.table]
        digests = ingest.named_digests(named, self.file, plan.layout.tables[table], place)
        firsts = number_distinct(digests)[1]
        rows = ingest.parse(named[firsts[graph.find(digests[firsts]) < 0]], self.table, plan, notes)
        graph = ingest.add_tables(graph, [replace(rows, arrivals=np.full(len(rows), NEVER))], plan, notes)[0]
        return Asked(graph, examples_of(graph, table, graph.find(digests)), named)

    def subject_nodes(self, asked: Asked) -> tuple[np.ndarray, np.ndarray]:
        links = asked.graph.reader(asked.examples.nodes).get("links")
        return links.rows, links.values


def labels_question(
    file: TableSchema,
    schema: Schema,
    name: str = "examples",
    kinds: tuple[type[LabelsQuestion], type[ExamplesQuestion]] = (LabelsQuestion, ExamplesQuestion),
) -> Question:
    """The question that a labels file with this schema asks. A table of examples is called `name`, if that is free."""
    (column,) = (column for column, kind in file.columns.items() if kind != "ignore")
    if file.time is None and len(file.links) == 1:
        return kinds[0](table=file.links[0].table, column=column, file=file)
    taken = {*schema.tables, *(link.table for table in schema.tables.values() for link in table.links)}
    while name in taken:
        name += "_"
    linked = (column for link in file.links for column in link.columns)
    key = file.key or (*linked, *([file.time] if file.time else []))
    return kinds[1](table=name, column=column, file=file.model_copy(update={"key": key}))
