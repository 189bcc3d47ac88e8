"""A fitted model, as Python programs use it."""

import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl

from propsage import bundle, construct, interchange, logic, prediction, sources
from propsage.api import programs
from propsage.bundle import Bundle, Held, Report
from propsage.cluster import Cluster
from propsage.config import Settings
from propsage.errors import DataError, Note, PropsageWarning, SettingError, nearest
from propsage.graph import Graph
from propsage.live import Form, replay
from propsage.report.page import render_page
from propsage.schema import Schema
from propsage.sources import store
from propsage.tables import conform, match_name

_log = logging.getLogger("propsage")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `propsage.fit` or `propsage.load`. Nothing changes it, so threads can share one.

    Each method takes `notes`, a list that collects whatever was dropped, coerced or unmatched. Without it,
    unmatched keys and values are logged, and the rest raise a `PropsageWarning`.
    """

    _bundle: Bundle
    report: Report

    def __repr__(self) -> str:
        name, value = next(iter(self.report.validation.metrics.items()))
        return (
            f"<propsage model of {self.report.target}: validation {name} {value if value is None else round(value, 4)}>"
        )

    @property
    def schema(self) -> Schema:
        return self._bundle.description.schema

    @property
    def settings(self) -> Settings:
        return self._bundle.description.settings

    def predict(self, data: Any = None, *, at: Any = None, notes: list[Note] | None = None) -> Any:
        """Scores for the data's rows of the target table, for the keys in `at`, or for remembered rows with no label.

        The frame is of the kind that was passed in: pandas, Arrow, or otherwise Polars. For a logic
        program, `data` is more Prolog files, and `at` a file of atoms or a list of them as strings.
        """
        found: list[Note] = []
        pieces = self._answer("scores", data, at, Cluster(), found)
        _tell(found, notes)
        return _like([data, at], pl.concat(pieces))

    def embed(
        self, data: Any = None, *, at: Any = None, summaries: bool = False, notes: list[Note] | None = None
    ) -> Any:
        """The vectors that scores are read from, as `vector_0` and so on. With no data, of each remembered row.

        With `summaries`, it gives the window summaries instead, by name.
        """
        found: list[Note] = []
        pieces = self._answer("summaries" if summaries else "vectors", data, at, Cluster(), found)
        _tell(found, notes)
        return _like([data, at], pl.concat(pieces))

    def write(
        self,
        output: str | os.PathLike[str],
        data: Any = None,
        *,
        what: prediction.Wanted = "scores",
        at: Any = None,
        replace: bool = False,
        workers: int = 1,
        ray_address: str | None = None,
        ray_storage: str | os.PathLike[str] | None = None,
        notes: list[Note] | None = None,
    ) -> int:
        """Stream what `predict` or `embed` gives to a file or a database table, and return the number of rows.

        `what` is "scores", "vectors" or "summaries". A table that exists is overwritten only with `replace`.
        With several `workers`, or a `ray_address`, Ray Data shares out the rows.
        """
        if what not in (choices := get_args(prediction.Wanted)):
            raise SettingError(f"There are no {what!r} to write. {nearest(str(what), choices)}")
        cluster, found = Cluster(workers, ray_address, ray_storage), list[Note]()
        sources.check_output(output, replace=replace, inputs=_leaves([data, at]))
        count = sources.write_table(self._answer(what, data, at, cluster, found), output, found, replace=replace)
        _tell(found, notes)
        return count

    def evaluate(
        self, data: Any = None, *, labels: Any = None, pos: Any = None, neg: Any = None, notes: list[Note] | None = None
    ) -> Held:
        """Metrics on the data's labelled rows or examples, or on a labels file (its test rows, if it has a split).

        Dated rows read earlier labels once those were known, as they would live. Undated rows read none of these.
        """
        found: list[Note] = []
        if isinstance(self._logic, logic.Program):
            if labels is not None:
                raise SettingError("This model was fitted on a logic program, so give --pos and --neg, not --labels.")
            questions, frame = programs.ask_labelled(self._bundle, self._logic, data, {"pos": pos, "neg": neg}, found)
        elif pos is not None or neg is not None:
            raise SettingError("--pos and --neg are for a model of a logic program, and this one is of tables.")
        else:
            questions, frame = self._ask_labelled(data, labels, found)
        held = prediction.evaluate(self._bundle, questions, frame, found)
        _tell(self._news(found), notes)
        return held

    def explain(self, key: Any, data: Any = None, *, notes: list[Note] | None = None) -> prediction.Explanation:
        """Which columns, links and nearby rows moved one score. `key` is a tuple if it has several parts or a time."""
        found: list[Note] = []
        parts, description = list(key) if isinstance(key, tuple | list) else [key], self._bundle.description
        title, frames, nodes = ", ".join(map(str, parts)), dict[str, pl.DataFrame](), dict[int, np.ndarray]()
        if isinstance(self._logic, logic.Program):
            questions = programs.ask(self._bundle, self._logic, data, parts, False, found)
        else:
            graph, frames, nodes = self._receive(data, found)
            questions = prediction.about_key(description, graph, parts, found)
        keys = partial(prediction.known_keys, self._bundle, questions.graph, frames, nodes)
        _tell(self._news(found), notes)
        return prediction.explain(self._bundle, questions.graph, questions.examples.take(slice(1)), title, keys)

    def _repr_html_(self) -> str:
        return render_page(self.report, self.schema, "summary.html")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's folder, whole or not at all."""
        bundle.save(self._bundle, self.report, render_page(self.report, self.schema), Path(path).expanduser())

    def to_hetero_data(self) -> Any:
        """The remembered graph, with its encoded features, labels and partitions, as a PyG `HeteroData`."""
        from propsage.interchange.exporting import to_hetero_data

        return to_hetero_data(self._bundle)

    def _answer(
        self, wanted: prediction.Wanted, data: Any, at: Any, cluster: Cluster, notes: list[Note]
    ) -> Iterator[pl.DataFrame]:
        found: list[Note] = []
        questions = self._ask(data, at, wanted == "scores", found)
        if wanted == "scores" and (count := prediction.count_in_sample(self._bundle, questions.examples)):
            reason = f"are no later than {self.report.cutoff}" if self.report.cutoff else "had labels in fit"
            text = f"{count:,} scores are in-sample, as their rows {reason}"
            found.append(Note("warning", self.report.target, text, count))
        notes += self._news(found)
        return prediction.answer(self._bundle, questions, wanted, cluster)

    def _frames(self, data: Any, notes: list[Note]) -> dict[str, pl.DataFrame]:
        if data is None:
            return {}
        if interchange.is_hetero_data(data):
            data = interchange.graph_tables(data, notes, self.schema.tables)[0]
        target, tables = self._bundle.description.target, sources.read(data, self.schema)
        notes += tables.notes
        return conform(tables, self.schema, {(target.table, column) for column in target.hidden(target.table)}, notes)

    @cached_property
    def _logic(self) -> logic.Program | logic.KeptRules | None:
        return logic.unpack(self._bundle.logic) if self._bundle.logic else None

    def _news(self, notes: list[Note]) -> list[Note]:
        """Remembered facts are grounded again with the new ones, and `fit` has said what there was to say of them."""
        return [note for note in notes if note not in self.report.notes] if self._logic else notes

    def _receive(
        self, data: Any, notes: list[Note], labels: bool = True
    ) -> tuple[Graph, dict[str, pl.DataFrame], dict[int, np.ndarray]]:
        """The graph with the data and all that rules derive from it, the data's frames, and their nodes."""
        derived: dict[str, pl.DataFrame] = {}
        description, graph, (stored, data) = self._bundle.description, self._bundle.graph, store.separate(data)
        if stored is not None:
            if self._logic is not None:
                raise SettingError("A model with rules cannot be served, so it cannot read a store of live rows.")
            with store.reading(stored) as connection:
                graph = construct.remove_rows(graph, replay.deleted_nodes(description, graph, connection))
                graph, frames, nodes = replay.replay(Form(description), graph, connection, 0, notes)
            if data is None:
                return graph.tidied(), frames, nodes
        if isinstance(kept := self._logic, logic.KeptRules) and data is not None:
            rules, rest = logic.separate(data)
            frames = self._frames(rest or None, notes)
            derived = logic.derive_again(kept.rules, kept.rows, logic.name_files(rules, notes), frames, notes).frames
        else:
            frames = self._frames(data, notes)
        graph, nodes = prediction.receive(description, graph, frames | derived, notes, labels, whole=derived)
        return graph.tidied(), frames, nodes

    def _ask_labelled(self, data: Any, labels: Any, notes: list[Note]) -> tuple[prediction.Questions, pl.DataFrame]:
        description, target = self._bundle.description, self._bundle.description.target
        if labels is None and target.examples is not None:
            raise SettingError("This model was fitted on a labels file, so give one to evaluate on with --labels FILE.")
        graph, frames, nodes = self._receive(data, notes, labels=description.cutoff is not None)
        if labels is not None:
            frame = _test_rows(labels, target.column, notes)
            return prediction.about_keys(description, graph, frame, name_of(labels, "labels"), notes), frame
        frame = frames.get(target.table, pl.DataFrame())
        if target.column not in frame.columns:
            raise DataError(f"The data has no {target.place} to evaluate against. Add it, or give --labels FILE.")
        return prediction.about_rows(self._bundle, graph, frames, nodes, False, notes), frame

    def _ask(self, data: Any, at: Any, unlabelled: bool, notes: list[Note]) -> prediction.Questions:
        if isinstance(self._logic, logic.Program):
            return programs.ask(self._bundle, self._logic, data, at, unlabelled, notes)
        graph, frames, nodes = self._receive(data, notes)
        if at is None:
            return prediction.about_rows(self._bundle, graph, frames, nodes, unlabelled, notes)
        frame, read = sources.read_table(at)
        notes += read
        return prediction.about_keys(self._bundle.description, graph, frame, name_of(at, "at"), notes)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model's folder. Its graph is memory-mapped, not read."""
    return Model(*bundle.load(Path(path).expanduser()))


def name_of(source: Any, argument: str) -> str:
    return Path(sources.redact(source)).name if isinstance(source, str | os.PathLike) else argument


def _test_rows(source: Any, column: str, notes: list[Note]) -> pl.DataFrame:
    frame, read = sources.read_table(source)
    notes += read
    label = match_name(column, frame.columns) or match_name("label", frame.columns)
    if label is None:
        raise DataError(
            f"{name_of(source, 'labels')} needs a column called 'label'. It has {', '.join(frame.columns)}."
        )
    test = prediction.read_parts(frame, name_of(source, "labels")) == prediction.TEST
    return (frame.filter(test) if test.any() else frame).rename({label: column})


def _tell(found: list[Note], notes: list[Note] | None) -> None:
    if notes is not None:
        notes.extend(dict.fromkeys(found))
        return
    for note in dict.fromkeys(found):
        if note.kind in ("guessed", "unmatched"):
            _log.info("%s", note)
        else:
            warnings.warn(str(note), PropsageWarning, stacklevel=3)


def _like(given: Any, frame: pl.DataFrame) -> Any:
    """The frame, in the library of the first frame that the user gave."""
    libraries = [type(source).__module__.partition(".")[0] for source in _leaves(given)]
    library = next((name for name in libraries if name in ("pandas", "pyarrow", "polars")), "polars")
    return frame.to_pandas() if library == "pandas" else frame.to_arrow() if library == "pyarrow" else frame


def _leaves(given: Any) -> list[Any]:
    if isinstance(given, Mapping):
        given = list(given.values())
    return [leaf for part in given for leaf in _leaves(part)] if isinstance(given, list | tuple) else [given]
