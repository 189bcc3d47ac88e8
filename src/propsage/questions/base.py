"""A question: what is asked, about what, as of when, and how its answers are judged."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from propsage import ingest, sources, tasks, values
from propsage.errors import DataError, Note, SettingError, argument, nearest, plural
from propsage.graph import UNKNOWN, UNPLACED, Graph
from propsage.ingest import Frames, IngestPlan, LabelColumns, Received
from propsage.questions.arguments import name_of, read_examples
from propsage.questions.examples import TEST, Labelled, examples_of, read_split
from propsage.questions.keys import NODE, key_origins, keyed_nodes
from propsage.questions.requests import Asked, Remembered, Request
from propsage.sampling import Examples
from propsage.schema import Link, Schema, TableSchema
from propsage.tables import match_name, match_names

_LARGE_SNAPSHOT = 100  # examples to a date that make snapshots, however many dates there are


@dataclass(frozen=True, kw_only=True)
class Question(ABC):
    """Unless a kind says otherwise, examples are rows of one table, each at its own time and named by its key.

    Methods take the schema of the graph, which `graph_schema` gives.
    """

    kind: ClassVar[str]  # its name in a model's folder
    examples_are_events: ClassVar[bool] = True  # if not, they are rows of a table that only lists them
    reads_labels: ClassVar[bool] = True  # other examples' labels may be inputs

    table: str  # whose rows are the examples
    column: str  # the label
    weight: str | None = None  # a column beside the label: how much each row counts in the loss
    amount: str | None = None  # likewise: what recall is also weighted by

    @property
    def place(self) -> str:
        return f"{self.table}.{self.column}"

    @property
    def text(self) -> str | None:
        """The question on one line, if the user wrote it out. Reports and explanations are headed with it."""
        return None

    # What is asked, and about what.

    def adapt(self, plan: IngestPlan) -> IngestPlan:
        """The plan, with whatever else the question needs of rows as they enter the graph."""
        return plan

    def graph_schema(self, schema: Schema) -> Schema:
        """The user's tables, and any that the question adds."""
        return schema

    @property
    def label_columns(self) -> LabelColumns | None:
        """Where labels are, if they are in a table of the graph."""
        return None

    @abstractmethod
    def label_schema(self, schema: Schema) -> TableSchema:
        """The schema of a frame of labelled examples."""

    @abstractmethod
    def subject(self, schema: Schema) -> tuple[str, tuple[str, ...]]:
        """The table whose rows examples are about, and the columns that name one of them."""

    @abstractmethod
    def naming(self, schema: Schema) -> TableSchema:
        """The columns by which a user names an example: a key, and any time to ask as of."""

    def returned_tables(self, schema: Schema) -> dict[str, tuple[str, ...]]:
        """The tables whose keys answers hold, with the names that they have there. A model keeps no other keys."""
        return dict([self.subject(schema)])

    def key_origins(self, model: Remembered) -> dict[str, sources.KeyOrigin]:
        """The columns of answers that hold keys, so that a database gets them in their own types."""
        schema = model.plan.schema
        returned = [Link(columns=columns, table=table) for table, columns in self.returned_tables(schema).items()]
        return key_origins([*returned, *self.naming(schema).links], model.keys, schema)

    def hidden(self, table: str) -> set[str]:
        """The table's columns that are never features."""
        labels = self.label_columns
        return labels.names if labels is not None and labels.table == table else set()

    def optional(self, table: str) -> set[str]:
        """The table's columns that later rows may come without."""
        return self.hidden(table)

    # The examples to train on.

    def read_split(self, labelled: pl.DataFrame) -> np.ndarray:
        """TRAIN, VALIDATION or TEST for each labelled row."""
        return read_split(labelled, "The labels file")

    def training_frames(self, frames: Frames, labelled: pl.DataFrame, rows: np.ndarray) -> Frames:
        """The frames that the graph is built from, given which of the labelled rows a fit may read."""
        return frames

    @abstractmethod
    def training_nodes(
        self, plan: IngestPlan, built: Received, labelled: pl.DataFrame, rows: np.ndarray, notes: list[Note]
    ) -> tuple[Graph, np.ndarray]:
        """A graph that has a node for each of those labelled rows, and the nodes."""

    def to_remember(self, graph: Graph) -> Graph:
        """What a model keeps of the compacted graph that it was trained on."""
        return graph

    # How answers are judged.

    def read_labels(self, frame: pl.DataFrame, schema: Schema, notes: list[Note]) -> pl.Series:
        """The frame's labels, typed, and null where it has none."""
        return ingest.read_labels(frame, self.table, self.label_schema(schema), self.column, notes)

    def label(
        self, examples: Examples, truth: np.ndarray, frame: pl.DataFrame, schema: Schema, notes: list[Note]
    ) -> Labelled:
        """The examples with their labels, and with the weights and amounts of the frame, which has a row for each."""
        weights = self._numbers(frame, self.weight, 1, schema, notes)
        amounts = self._numbers(frame, self.amount, 0, schema, notes)
        if weights is None:
            weights = np.ones(len(truth))
        elif weights.min() < 0 or not weights.any():
            raise DataError(
                f"{self.table}.{self.weight} holds the weight {weights.min():g}. None may be below 0, nor all 0."
            )
        return Labelled(examples, truth, weights.astype(np.float32), None if amounts is None else np.abs(amounts))

    def judged_within(self, task: tasks.Task, examples: Examples) -> np.ndarray | None:
        """Each example's date, numbered from 0, if examples come in snapshots and are chosen among within each.

        A figure that pooled them would reward a model for telling one date from another.
        """
        times, dates = np.unique(examples.times, return_inverse=True)
        are_snapshots = len(times) > 1 and len(examples) >= len(times) * min(2 * len(times), _LARGE_SNAPSHOT)
        return dates if are_snapshots and task.kind == "binary" else None

    def judge(self, task: tasks.Task, scores: np.ndarray, rows: Labelled, dates: np.ndarray | None) -> tasks.Metrics:
        """The metrics of some scores, the headline first. `dates` is what `judged_within` gave."""
        return tasks.measure(task, scores, rows.truth, rows.amounts, dates)

    def newest_closed_date(self, graph: Graph) -> int | None:
        """If the question makes labels from windows: the last date since the fit whose window the graph has whole."""
        return None

    # What to score.

    def check_request(self, request: Request) -> None:
        """Refuse, before any data is read, the arguments that are for another kind of question."""
        if request.top is not None or request.among is not None or not request.repeats:
            raise SettingError(
                f"{argument('top')}, {argument('among')} and {argument('repeats')} are for a model that ranks items, "
                f"and this one predicts {self.text or self.place}."
            )

    def ask(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """The examples that `predict` or `embed` means: those in `at`, or else the data's, or else remembered ones."""
        self._refuse_as_of(request)
        received = request.receive(request.data, notes)
        if request.at is None:
            return self.ask_rows(model, received, notes, only_unlabelled=only_unlabelled)
        frame = read_examples(request.at, self.naming(model.plan.schema), notes)
        return self.ask_keys(model.plan, received.graph, frame, name_of(request.at, "at"), notes)

    def ask_labelled(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        """The examples that `evaluate` means, and a frame with a label for each."""
        if request.atoms:
            raise SettingError(
                f"{argument('pos')} and {argument('neg')} are for a model of a logic program, and this one is "
                "of tables."
            )
        if request.labels is not None or self.examples_are_events:
            self._refuse_as_of(request)
        if request.labels is None:
            return self.ask_own_labels(model, request, notes)
        received = request.receive(request.data, notes, labels=model.plan.dated)
        place = name_of(request.labels, "labels")
        frame = read_examples(request.labels, self.label_schema(model.plan.schema), notes)
        label = match_name(self.column, frame.columns) or match_name("label", frame.columns)
        if label is None:
            raise DataError(f"{place} needs a column called 'label'. It has {', '.join(frame.columns)}.")
        is_test = read_split(frame, place) == TEST
        frame = (frame.filter(is_test) if is_test.any() else frame).rename({label: self.column})
        return self.ask_keys(model.plan, received.graph, frame, place, notes), frame

    def ask_own_labels(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        """`ask_labelled` when no labels file is given."""
        raise SettingError(
            f"This model was fitted on a labels file, so give one to evaluate on with {argument('labels', 'FILE')}."
        )

    def ask_one(
        self, model: Remembered, request: Request, parts: list[object], notes: list[Note]
    ) -> tuple[Asked, Received]:
        """The example that `explain` means, and the rows that came with it."""
        received = request.receive(request.data, notes)
        return self.ask_key(model.plan, received.graph, parts, notes), received

    def ask_rows(self, model: Remembered, received: Received, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """The rows of the subject that have just come; if no frames have, the remembered ones."""
        name, key = self.subject(model.plan.schema)
        keys = keyed_nodes(received, model.plan.schema, name, key) if received.frames else model.keys[name]
        if keys is None:
            raise DataError(
                f"The data has no table {name!r}, whose rows this model scores; it has {', '.join(received.frames)}. "
                f"Add that table, or name the rows to score with {argument('at', 'FILE')}."
            )
        graph = received.graph
        if only_unlabelled and not received.frames:
            newest = graph.versions_at(keys[NODE].to_numpy(writable=True))
            keys = keys.filter(graph.reader(newest).get("labels").lengths == 0)
            if keys.is_empty():
                text = f"every remembered row has a label. Give new rows to score, or {argument('at', 'FILE')}"
                notes.append(Note("warning", name, text))
        examples = examples_of(graph, graph.layout.numbers[self.table], keys[NODE].to_numpy(writable=True))
        return Asked(graph, examples, keys.drop(NODE))

    def ask_keys(self, plan: IngestPlan, graph: Graph, frame: pl.DataFrame, place: str, notes: list[Note]) -> Asked:
        """The examples that a frame names by key, each as of the time beside it, if there is one."""
        naming = self.naming(plan.schema)
        if not naming.key:
            raise DataError(f"{self.table} has no key, so {place} cannot name its rows. Give them as data instead.")
        given = match_names(naming.key, frame.columns)
        if missing := [column for column in naming.key if column not in given]:
            raise DataError(f"{place} lacks the key column {missing[0]!r}. {nearest(missing[0], frame.columns)}")
        if naming.time and (time := match_name(naming.time, frame.columns)):
            given[naming.time] = time
        keys = frame[list(dict.fromkeys(given.values()))]
        if others := [column for column in frame.columns if column not in {*keys.columns, self.column, "split"}]:
            text = f"the columns {', '.join(others)} are neither the key nor the time"
            notes.append(Note("dropped", place, text, len(others)))
        named = pl.DataFrame({ours: frame[theirs] for ours, theirs in given.items()})
        asked = self.find_examples(plan, graph, named, place, notes)
        self._note_absent(plan, asked, len(graph), place, notes)
        return replace(asked, keys=keys.hstack(asked.keys.drop(named.columns)))

    def ask_key(self, plan: IngestPlan, graph: Graph, parts: list[object], notes: list[Note]) -> Asked:
        """One example, by the parts of its key and perhaps a time. A key that names nothing is an error."""
        naming = self.naming(plan.schema)
        columns = list(dict.fromkeys([*naming.key, *([naming.time] if naming.time else [])]))
        has_parts = len(naming.key) > 1 or not self.examples_are_events
        if has_parts and len(parts) == 1 < len(columns) and isinstance(parts[0], str):
            parts = list(parts[0].split(",", len(columns) - 1))
        if not 0 < len(naming.key) <= len(parts) <= len(columns):
            wanted = f"is named by {', '.join(naming.key)}" if naming.key else "has no key to be named by"
            raise DataError(f"A row of {self.table} {wanted}, and {len(parts)} values were given.")
        frame = pl.DataFrame({column: [part] for column, part in zip(columns, parts, strict=False)})
        asked = self.ask_keys(plan, graph, frame, "The key", notes)
        subjects = self.subject_nodes(asked)[1]
        has_own_rows = self.examples_are_events and self.table in plan.schema.tables
        if (subjects >= len(graph)).any() or (has_own_rows and not graph.has_rows(subjects).all()):
            raise DataError(
                f"The model remembers no row {', '.join(map(str, parts))!r} of {self.subject(plan.schema)[0]}. "
                "If it is new, give its data."
            )
        return asked

    def find_examples(
        self, plan: IngestPlan, graph: Graph, named: pl.DataFrame, place: str, notes: list[Note]
    ) -> Asked:
        """`ask_keys` for a frame of just the `naming` columns. Its keys are that frame, and any time that it lacked."""
        naming = self.naming(plan.schema)
        table = plan.layout.numbers[self.table]
        digests = ingest.named_digests(named, naming, plan.layout.tables[table], place)
        graph, nodes = ingest.add_keys(graph, table, digests)
        times = None
        if naming.time and naming.time in named.columns and not naming.time_parts:  # a year alone is no time to ask at
            spelling = naming.formats.get(naming.time)
            times = values.filled(
                ingest.read_times(named[naming.time], f"{place}.{naming.time}", spelling, notes), UNKNOWN
            )
        return Asked(graph, examples_of(graph, table, nodes, times), named)

    def subject_nodes(self, asked: Asked) -> tuple[np.ndarray, np.ndarray]:
        """The rows that some examples are about: for each, which example that is, and its node."""
        return np.arange(len(asked.examples)), asked.examples.nodes

    # Its place in a model's folder.

    def stored(self) -> dict[str, Any]:
        """The question as JSON. A kind adds its own entries, which are then part of the model format."""
        return {
            "kind": self.kind,
            "table": self.table,
            "column": self.column,
            "weight": self.weight,
            "amount": self.amount,
        }

    @classmethod
    def restored(cls, stored: Mapping[str, Any], **own: Any) -> Self:
        """The inverse of `stored`."""
        return cls(
            table=stored["table"], column=stored["column"], weight=stored["weight"], amount=stored["amount"], **own
        )

    def _refuse_as_of(self, request: Request) -> None:
        if request.as_of is not None:
            raise SettingError(
                f"{argument('as_of')} is for a model that is asked as of dates, such as a forecast, where no file "
                "gives those. Here each example has its own time."
            )

    def _numbers(
        self, frame: pl.DataFrame, name: str | None, otherwise: float, schema: Schema, notes: list[Note]
    ) -> np.ndarray | None:
        if name is None or (column := match_name(name, frame.columns)) is None:
            return None
        place = f"{self.table}.{name}"
        numbers = values.as_numbers(frame[column], place, self.label_schema(schema).formats.get(name), notes)
        if empty := numbers.null_count():
            notes.append(
                Note(
                    "coerced",
                    place,
                    f"{plural(empty, 'value is', 'values are')} empty, and counted as {otherwise:g}",
                    empty,
                )
            )
        return numbers.fill_null(otherwise).to_numpy()

    def _note_absent(self, plan: IngestPlan, asked: Asked, known_nodes: int, place: str, notes: list[Note]) -> None:
        """Count the examples that are about a key that the data lacks, or about a row from after their time."""
        examples, nodes = self.subject_nodes(asked)
        rows = asked.graph.reader(nodes)
        has_own_rows = np.array([table.name in plan.schema.tables for table in plan.layout.tables])
        is_unknown = (nodes >= known_nodes) | (rows.get("stub") & has_own_rows[rows.get("table")])
        times = rows.get("time")
        nows = asked.examples.times[examples]
        is_early = (nows != UNPLACED) & (nows < times) & (times < UNKNOWN)
        name = self.subject(plan.schema)[0]
        if count := len(np.unique(examples[is_unknown])):
            notes.append(
                Note(
                    "warning",
                    place,
                    f"{plural(count, 'key names', 'keys name')} no row of {name}, and will be scored as new",
                    count,
                )
            )
        if count := len(np.unique(examples[is_early])):
            text = (
                f"{plural(count, 'example asks', 'examples ask')} about a row of {name} as of a time before it existed"
            )
            notes.append(Note("warning", place, text, count))
