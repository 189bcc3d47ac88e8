"""Questions to a model of a logic program."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from propsage import logic, prediction
from propsage.bundle import NODE, Bundle
from propsage.errors import DataError, Note, SettingError
from propsage.logic import examples


def ask(
    bundle: Bundle, program: logic.Program, data: Any, at: Any, unlabelled: bool, notes: list[Note]
) -> prediction.Questions:
    """The atoms in `at`, or else the data's examples, or else its new constants; with neither, remembered ones."""
    if data is None and at is None:
        return _about_constants(program, prediction.about_rows(bundle, bundle.graph, {}, {}, unlabelled, notes))
    problem = _extend(program, data, {"asked": at}, notes)
    rows, arity = problem.examples, len(program.mapping.target)
    if at is not None and not (rows["sign"] == "asked").any():
        raise DataError(
            f"There is no atom of {program.target} to score in {at if isinstance(at, str | Path) else 'at'}."
        )
    if rows.height:
        return replace(
            _about(bundle, problem, examples.as_keys(rows, program.mapping), notes), keys=rows.select("example")
        )
    if arity > 1:
        raise DataError(f"Say which atoms of {program.target} to score, with --at FILE.")
    constants = problem.tabulated.frames[program.mapping.target[0]][:, 0]
    new = constants.filter(~constants.is_in(bundle.keys.drop(NODE).to_series().implode()))
    if new.is_empty():
        raise DataError(
            f"The data has no example and no new constant to score. Name atoms of {program.target} with --at FILE."
        )
    return _about_constants(program, _about(bundle, problem, new.to_frame("1"), notes))


def ask_labelled(
    bundle: Bundle, program: logic.Program, data: Any, given: Mapping[str, Any], notes: list[Note]
) -> tuple[prediction.Questions, pl.DataFrame]:
    problem = _extend(program, data, given, notes)
    labels = problem.labels(notes)
    if labels.is_empty():
        raise DataError(
            f"There is no example of {program.target} to evaluate on. Give some with --pos FILE --neg FILE."
        )
    return _about(bundle, problem, labels, notes), labels


def _extend(program: logic.Program, data: Any, given: Mapping[str, Any], notes: list[Note]) -> logic.Problem:
    paths, others = logic.separate(data, surely=True)
    if others:
        name = others[0] if isinstance(others[0], str | Path) else f"a {type(others[0]).__name__}"
        raise SettingError(
            f"This model was fitted on a logic program, and {name} is not a Prolog file or a folder of them."
        )
    return logic.extend_problem(program, logic.name_files(paths, notes, **given), notes)


def _about(bundle: Bundle, problem: logic.Problem, keys: pl.DataFrame, notes: list[Note]) -> prediction.Questions:
    frames, tables = problem.tabulated.frames, problem.tabulated.tables
    whole = [name for name in frames if not tables[name].key]
    graph = prediction.receive(bundle.description, bundle.graph, frames, notes, whole=whole)[0].tidied()
    return prediction.about_keys(bundle.description, graph, keys, problem.program.target, notes)


def _about_constants(program: logic.Program, questions: prediction.Questions) -> prediction.Questions:
    return replace(
        questions, keys=questions.keys.select(example=pl.lit(f"{program.functor}(") + pl.first() + pl.lit(")"))
    )
