"""The question that a logic program's examples ask: is this atom true? Its data are Prolog files, not tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from propsage import ingest, logic
from propsage.errors import DataError, Note, SettingError, argument
from propsage.ingest import Received
from propsage.logic import examples
from propsage.questions.base import Question
from propsage.questions.keys import NODE
from propsage.questions.labels_file import ExamplesQuestion, LabelsQuestion, labels_question
from propsage.questions.requests import Asked, Remembered, Request
from propsage.schema import Schema, TableSchema


class _AtomsQuestion(Question):
    """Grounds the request's files with the remembered program, and then asks as a labels file would."""

    def ask(self, model: Remembered, request: Request, notes: list[Note], *, only_unlabelled: bool) -> Asked:
        """The atoms in `at`, or else the data's examples, or else its new constants; with neither, remembered ones."""
        program = _program(model)
        if request.data is None and request.at is None:
            nothing = Received(model.graph, {}, {})
            return _as_atoms(program, self.ask_rows(model, nothing, notes, only_unlabelled=only_unlabelled))
        problem = _extend(program, request.data, {"asked": request.at}, notes)
        atoms = problem.examples
        if request.at is not None and not (atoms["sign"] == "asked").any():
            place = request.at if isinstance(request.at, str | Path) else "at"
            raise DataError(f"There is no atom of {program.target} to score in {place}.")
        if atoms.height:
            asked = self._ask_grounded(model, problem, examples.as_keys(atoms, program.mapping), notes)
            return replace(asked, keys=atoms.select("example"))
        how = argument("at", "FILE")
        if len(program.mapping.target) > 1:
            raise DataError(f"Say which atoms of {program.target} to score, with {how}.")
        (table,) = program.mapping.target
        constants = problem.tabulated.frames[table][:, 0]
        new = constants.filter(~constants.is_in(model.keys[table].drop(NODE).to_series().implode()))
        if new.is_empty():
            raise DataError(
                f"The data has no example and no new constant to score. Name atoms of {program.target} with {how}."
            )
        return _as_atoms(program, self._ask_grounded(model, problem, new.to_frame("1"), notes))

    def ask_labelled(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        program = _program(model)
        how = f"{argument('pos', 'FILE')} and {argument('neg', 'FILE')}"
        if request.labels is not None:
            raise SettingError(f"This model was fitted on a logic program, so give {how}, not {argument('labels')}.")
        problem = _extend(program, request.data, request.atoms, notes)
        labels = problem.labels(notes)
        if labels.is_empty():
            raise DataError(f"There is no example of {program.target} to evaluate on. Give some with {how}.")
        return self._ask_grounded(model, problem, labels, notes), labels

    def ask_one(
        self, model: Remembered, request: Request, parts: list[object], notes: list[Note]
    ) -> tuple[Asked, Received]:
        asked = self.ask(model, replace(request, at=parts), notes, only_unlabelled=False)
        return asked, Received(asked.graph, {}, {})

    def _ask_grounded(
        self, model: Remembered, problem: logic.GroundedProblem, keys: pl.DataFrame, notes: list[Note]
    ) -> Asked:
        frames = problem.tabulated.frames
        relations = [name for name in frames if not problem.tabulated.tables[name].key]
        graph = ingest.receive(model.plan, model.graph, frames, notes, complete=relations).graph
        return self.ask_keys(model.plan, graph.compacted_if_slow(), keys, problem.program.target, notes)


@dataclass(frozen=True, kw_only=True)
class ConstantsQuestion(_AtomsQuestion, LabelsQuestion):
    """The target predicate has one argument."""

    kind: ClassVar[str] = "atoms of one argument"


@dataclass(frozen=True, kw_only=True)
class TuplesQuestion(_AtomsQuestion, ExamplesQuestion):
    """The target predicate has several arguments."""

    kind: ClassVar[str] = "atoms of several arguments"

    @property
    def place(self) -> str:
        return self.table  # the predicate


def program_question(file: TableSchema, schema: Schema, predicate: str) -> Question:
    """The question that a predicate's examples ask, given their schema as a labels file."""
    return labels_question(file, schema, predicate, (ConstantsQuestion, TuplesQuestion))


def _program(model: Remembered) -> logic.Program:
    assert isinstance(model.program, logic.Program)
    return model.program


def _extend(program: logic.Program, data: Any, atoms: Mapping[str, Any], notes: list[Note]) -> logic.GroundedProblem:
    paths, others = logic.split_programs(data, expect_program=True)
    if others:
        name = others[0] if isinstance(others[0], str | Path) else f"a {type(others[0]).__name__}"
        raise SettingError(
            f"This model was fitted on a logic program, and {name} is not a Prolog file or a folder of them."
        )
    return logic.extend_problem(program, logic.list_files(paths, notes, **atoms), notes)


def _as_atoms(program: logic.Program, asked: Asked) -> Asked:
    return replace(asked, keys=asked.keys.select(example=pl.lit(f"{program.functor}(") + pl.first() + pl.lit(")")))
