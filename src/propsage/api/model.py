"""A fitted model, as Python programs use it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from propsage import bundle, evaluation, nightly, questions, scoring, sources
from propsage.api import bare_frames, evaluating
from propsage.api.answering import Answering
from propsage.api.exporting import without_data
from propsage.api.requests import conformed, is_plain_tables, receive
from propsage.api.returning import Frame, like_given, table_in, tell, with_index
from propsage.bundle import Bundle, Evaluation, Report
from propsage.cluster import Cluster
from propsage.config import Settings
from propsage.errors import DataError, Note, SettingError, argument, plural
from propsage.evaluation import Explanation
from propsage.evaluation.ranking_reasons import base_score, explain_pair
from propsage.report.page import render_page
from propsage.schema import Schema

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model, made by `propsage.fit` or `propsage.load`. Nothing changes it, so threads can share one.

    Attributes:
        report: What the fit found: its metrics, audit and notes.
    """

    _bundle: Bundle
    report: Report
    _origin: nightly.Origin | None = None

    def __repr__(self) -> str:
        name, value = next(iter(self.report.validation.metrics.items()))
        return (
            f"<propsage model of {self.report.target}: validation {name} {value if value is None else round(value, 4)}>"
        )

    @property
    def schema(self) -> Schema:
        """The tables' keys, times, links and column kinds, as the model reads them."""
        return self._bundle.description.input_schema

    @property
    def settings(self) -> Settings:
        """Every setting, as the fit resolved it."""
        return self._bundle.description.settings

    @property
    def base(self) -> dict[str, float]:
        """The score of a typical row, from which effects add up, by the column of answers that holds such a score."""
        if self._bundle.description.task.kind == "ranking":
            return {"score": base_score(self._bundle)}
        return evaluation.base_scores(self._bundle)

    def predict(
        self,
        data: Any = None,
        *,
        at: Any = None,
        as_of: Any = None,
        top: int | None = None,
        among: Any = None,
        repeats: bool = True,
        reasons: int = 0,
        fail_on_drift: bool = False,
        notes: list[Note] | None = None,
    ) -> Frame:
        """Score the data's rows of the target table, the keys in `at`, or else the remembered rows with no label.

        A forecast scores everyone who qualifies instead, be they remembered or new.

        Args:
            data: Rows to add to the remembered graph, for this call alone, in any form that `fit` takes. A bare
                frame is of the table that is scored. For a logic program, more Prolog files.
            at: A path or a frame with the keys to score, and optionally the time to score each as of. For a logic
                program, a file of atoms or a list of them as strings.
            as_of: For a forecast, a time or a list of them to ask as of. By default it is just after the newest data.
            top: For a ranking, how many items each example gets. Popular ones fill any places beyond its candidates.
            among: For a ranking, the only items that it may hold: a list of keys, a frame or a path.
            repeats: For a ranking, whether it may hold items that the entity has linked to already.
            reasons: Also give this many reasons for each score, as `reason_1`, `effect_1` and so on, largest first.
                All of a row's effects add up to its score less that of a typical row, which is `model.base`.
            fail_on_drift: Raise `DriftError`, and not only warn, if columns, links or scores are unlike the fit's.
            notes: A list that collects whatever was dropped, coerced or unmatched. Without it, unmatched keys and
                values are logged, and the rest raise a `PropsageWarning`.

        Returns:
            The key, `prediction` and any probabilities. It is a pandas or Arrow frame if one was passed in, and
            otherwise a Polars frame. A pandas frame has the index of the rows that were given. A ranking has a row
            for each place, with `rank`, `prediction` and `score`.

        Example:
            `model.predict({"payments": new_payments})`
        """
        collected: list[Note] = []
        answering = Answering(reasons=reasons, fail_on_drift=fail_on_drift)
        request = self._request(data=data, at=at, as_of=as_of, top=top, among=among, repeats=repeats)
        answers = pl.concat(self._answer(answering, request, collected))
        tell(collected, notes)
        return self._as_given(request, answers)

    def embed(
        self,
        data: Any = None,
        *,
        at: Any = None,
        as_of: Any = None,
        summaries: bool = False,
        notes: list[Note] | None = None,
    ) -> Frame:
        """Give the vectors that the networks read scores from. With no data or `at`, those of every remembered row.

        Args:
            data: As for `predict`.
            at: As for `predict`.
            as_of: As for `predict`.
            summaries: Give the window summaries that the trees read instead, by name.
            notes: As for `predict`.

        Returns:
            The key, then `vector_0` and so on, in the same kind of frame as `predict` gives.
        """
        collected: list[Note] = []
        answering = Answering(wanted="summaries" if summaries else "vectors")
        request = self._request(data=data, at=at, as_of=as_of)
        answers = pl.concat(self._answer(answering, request, collected))
        tell(collected, notes)
        return self._as_given(request, answers)

    def write(
        self,
        output: str | os.PathLike[str],
        data: Any = None,
        *,
        what: scoring.Wanted = "scores",
        at: Any = None,
        as_of: Any = None,
        top: int | None = None,
        among: Any = None,
        repeats: bool = True,
        replace: bool = False,
        append: bool = False,
        reasons: int = 0,
        fail_on_drift: bool = False,
        workers: int = 1,
        ray_address: str | None = None,
        ray_storage: str | os.PathLike[str] | None = None,
        notes: list[Note] | None = None,
    ) -> int:
        """Stream what `predict` or `embed` gives to a file or a database table, without holding it all in memory.

        Args:
            output: A .csv, .tsv, .parquet or .xlsx file, or a database URL that ends in `?table=NAME`.
            data: As for `predict`.
            what: "scores", "vectors" or "summaries".
            at: As for `predict`.
            as_of: As for `predict`.
            top: As for `predict`.
            among: As for `predict`.
            repeats: As for `predict`.
            replace: Replace the rows of a database table that exists already.
            append: Score only what the output lacks, and add that with `model_id` and `scored_at`. It is safe to run
                twice, or to stop. A model that was loaded from a folder keeps a cache beside that.
            reasons: As for `predict`.
            fail_on_drift: As for `predict`. The output is then left as it was.
            workers: How many Ray processes share out the rows.
            ray_address: A Ray cluster to use, as HOST:PORT, instead of this machine.
            ray_storage: A folder that all of that cluster's nodes share.
            notes: As for `predict`.

        Returns:
            The number of rows written.
        """
        cluster = Cluster(workers, ray_address, ray_storage)
        answering = Answering(wanted=what, cluster=cluster, reasons=reasons, fail_on_drift=fail_on_drift)
        collected: list[Note] = []
        if append and what != "scores":
            raise SettingError(f"{argument('append', True)} adds scores, and not {what}.")
        schema = self._bundle.description.schema
        destination = sources.check_output(
            output, replace=replace, append=append, inputs=[data, at, among], schema=schema
        )
        request = self._request(data=data, at=at, as_of=as_of, top=top, among=among, repeats=repeats)
        if append:
            night = nightly.Night(
                bundle=self._bundle,
                origin=self._origin,
                request=request,
                is_cacheable=is_plain_tables(self._bundle, request.data),
                conform=partial(conformed, self._bundle),
                answer=partial(self._answer_asked, answering, notes=collected),
            )
            count = nightly.append_scores(night, destination, collected)
        else:
            keys = self._question.key_origins(self._bundle.remembered)
            count = sources.write_table(self._answer(answering, request, collected), destination, collected, keys=keys)
        tell(self._news(collected), notes)
        return count

    def evaluate(
        self,
        data: Any = None,
        *,
        labels: Any = None,
        as_of: Any = None,
        top: int | None = None,
        among: Any = None,
        repeats: bool = True,
        pos: Any = None,
        neg: Any = None,
        against: "Model | str | os.PathLike[str] | None" = None,
        notes: list[Note] | None = None,
    ) -> Evaluation:
        """Measure the model on labelled rows, beside a trivial baseline.

        Dated rows read earlier labels once those were known, as they would live. Undated rows read none of these.

        Args:
            data: As for `predict`. Its target column has the labels, unless `labels` is given. A query
                makes its own from it.
            labels: A labels file, as a path or a frame. If it has test rows, only those are used.
            as_of: For a forecast, a time or a list of them. By default they start where the fitted data ends.
            top: For a ranking, the K of its metrics.
            among: As for `predict`. Only links to these items are to be found.
            repeats: As for `predict`. Without repeats, only first links are to be found.
            pos: A logic program's positive examples: a path, or a list of paths or of atoms as strings.
            neg: Its negative examples, likewise.
            against: Another model of the same question, or its folder. The result's `against` then has the differences,
                with paired intervals, by period and slice, and the decisions that change.
            notes: As for `predict`.

        Example:
            `model.evaluate("later/").metrics["auroc"]`
        """
        collected: list[Note] = []
        other = against if against is None or isinstance(against, Model) else load(against)
        if other is not None:
            evaluation.check_same_task(self._bundle.description.task, other._bundle.description.task)
        atoms = {sign: given for sign, given in (("pos", pos), ("neg", neg)) if given is not None}
        request = self._request(
            data=data, labels=labels, as_of=as_of, atoms=atoms, top=top, among=among, repeats=repeats
        )
        result = evaluating.evaluate(self._bundle, request, other._bundle if other else None, collected)
        tell(self._news(collected), notes)
        return result

    def explain(self, key: Any, data: Any = None, *, notes: list[Note] | None = None) -> Explanation:
        """Say which columns, links and nearby rows moved one score.

        Args:
            key: The row's key; a tuple if it has several parts or a time. For a logic program, an atom. For a
                ranking, the item's key comes before any time; with none, the best item is explained.
            data: As for `predict`. It must hold the row, unless the model remembers it.
            notes: As for `predict`.

        Example:
            `model.explain("p6848", "new/").factors[0].text`
        """
        collected: list[Note] = []
        parts = list(key) if isinstance(key, tuple | list) else [key]
        asked, received = self._question.ask_one(self._bundle.remembered, self._request(data=data), parts, collected)
        tell(self._news(collected), notes)
        if asked.shortlist is not None:
            return explain_pair(self._bundle, asked)
        find_keys = partial(questions.known_keys, self._bundle.keys.values(), received, self.schema)
        title = ", ".join(map(str, parts))
        return evaluation.explain(self._bundle, asked.graph, asked.examples.take(slice(1)), title, find_keys)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's folder, whole or not at all.

        Args:
            path: A new or empty folder, or that of a model to replace. Your own files in it are kept.
        """
        folder = sources.local_path(path, "A model")
        bundle.save(self._bundle, self.report, render_page(self.report, self.schema), folder)

    def export(self, output: str | os.PathLike[str]) -> "Model":
        """Write the model with no row or key of its data. It then scores whatever data it is given.

        Args:
            output: A folder, as for `save`, but not this model's own.

        Returns:
            The exported model. Its `report.notes` say what still tells of the data, and `report.node_state` how far
            scores move without what was kept for each node.
        """
        folder = sources.local_path(output, "An exported model")
        if self._origin is not None and folder.resolve() == self._origin.folder:
            raise SettingError(f"{folder} is the model itself, whose rows would be lost. Export it to another folder.")
        Model(*without_data(self._bundle, self.report)).save(folder)
        return load(folder)

    def to_hetero_data(self) -> "HeteroData":
        """Give the remembered graph, with its encoded features, labels and partitions, as a PyG `HeteroData`."""
        from propsage.interchange.exporting import to_hetero_data

        return to_hetero_data(self._bundle)

    def _repr_html_(self) -> str:
        return render_page(self.report, self.schema, "summary.html")

    @property
    def _question(self) -> questions.Question:
        return self._bundle.description.question

    def _request(self, *, data: Any = None, **arguments: Any) -> questions.Request:
        data = bare_frames.for_model(data, self._bundle.description)
        if data is None and self._bundle.is_exported:
            raise DataError("This model was exported, so it remembers no rows. Give it the data to score.")
        request = questions.Request(receive=partial(receive, self._bundle), data=data, **arguments)
        self._question.check_request(request)
        return request

    def _as_given(self, request: questions.Request, answers: pl.DataFrame) -> Frame:
        """Answers in the library of the given frames and, for pandas, under their index."""
        frame = like_given([request.data, request.at], answers)
        schema = self._bundle.description.ingest_plan.schema
        if request.at is not None:
            return with_index(frame, request.at, self._question.naming(schema).key)
        name = self._question.subject(schema)[0]
        return with_index(frame, table_in(request.data, name), schema.tables[name].key if name in schema.tables else ())

    def _answer(self, answering: Answering, request: questions.Request, notes: list[Note]) -> Iterator[pl.DataFrame]:
        collected: list[Note] = []
        asked = self._question.ask(
            self._bundle.remembered, request, collected, only_unlabelled=answering.wanted == "scores"
        )
        notes += self._news(collected)
        return self._answer_asked(answering, asked, notes)

    def _answer_asked(self, answering: Answering, asked: questions.Asked, notes: list[Note]) -> Iterator[pl.DataFrame]:
        evaluation.note_gaps(self._bundle, asked.graph, asked.examples, notes)
        if answering.wanted == "scores" and (count := evaluation.count_in_sample(self._bundle, asked.examples)):
            reason = f"no later than {self.report.cutoff}" if self.report.cutoff else "that had labels in the fit"
            verbs = ("score may be", "scores may be") if self._bundle.is_exported else ("score is", "scores are")
            text = f"{plural(count, *verbs)} in-sample, being of rows {reason}"
            notes.append(Note("warning", self._question.place, text, count))
        return answering.answer(self._bundle, asked, notes)

    def _news(self, notes: list[Note]) -> list[Note]:
        """Remembered facts are grounded again with the new ones, and `fit` has said what there was to say of them."""
        return [note for note in notes if note not in self.report.notes] if self._bundle.logic else notes


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `fit` or `Model.save` wrote, in this release or an earlier one.

    Args:
        path: The model's folder. Its graph is memory-mapped, not read, and nothing in it is changed.

    Example:
        `propsage.load("fraud.model").predict("new/")`
    """
    folder = sources.local_path(path, "A model")
    stamps = bundle.read_stamp(folder)
    loaded, report = bundle.load(folder)
    if stamps is None or stamps != bundle.read_stamp(folder):  # it was replaced just now, so no cache can be trusted
        return Model(loaded, report)
    return Model(loaded, report, nightly.Origin(folder.resolve(), stamp=stamps[1]))
