"""What to fit, from a logic program or from rules over tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from propsage import logic, training
from propsage.bundle import Target
from propsage.errors import DataError, Note
from propsage.logic import examples
from propsage.schema import Schema


def job_from_program(
    paths: Sequence[Path],
    given: Mapping[str, Any],
    budget: logic.Budget,
    ignore: list[str],
    keep: list[str],
    notes: list[Note],
) -> training.Job:
    problem = logic.read_problem(logic.name_files(paths, notes, **given), budget, ignore, notes)
    grounding, mapping = problem.grounding, problem.program.mapping
    grounding.check()
    if grounding.target is None:
        raise DataError(
            "The program has no examples. Give them with --pos FILE --neg FILE, or beside it as exs.pl, pos.pl and "
            "neg.pl, or .f and .n files. To predict a table's column, give --target TABLE.COLUMN."
        )
    labels = problem.labels(notes)
    examples.check_both_signs(labels, grounding.target)
    logic.note_omissions(grounding.predicates, notes)
    if not mapping.used:
        raise DataError(
            f"No usable fact says anything about the examples of {grounding.target.name}. Run inspect to see why."
        )
    table = mapping.target[0] if len(mapping.target) == 1 else grounding.target.name
    return training.Job(
        frames=problem.tabulated.frames,
        schema=problem.tabulated.schema,
        target=Target(table=table, column=examples.LABEL, examples=examples.schema_of(mapping)),
        labelled=labels,
        insisted=problem.insisted(keep),
        logic=logic.pack(problem.program),
        may_be_apart=True,
    )


def with_rules(job: training.Job, paths: Sequence[Path], budget: logic.Budget, notes: list[Note]) -> training.Job:
    target = job.target
    setting = logic.Setting(
        schema=job.schema,
        target=None if target.listed else target.table,
        hidden=tuple((target.table, column) for column in sorted(target.hidden(target.table))),
        timed=target.table in logic.dated_tables(target.widen(job.schema)),
    )
    derived = logic.derive(logic.name_files(paths, notes), job.frames, setting, budget, notes)
    derived.grounding.check()
    logic.note_omissions(derived.grounding.predicates, notes)
    # The user wrote these rules to say something of the label, so a strong one is named but kept.
    insisted = {(name, column) for name, table in derived.tables.items() for column in table.used}
    return replace(
        job,
        frames={**job.frames, **derived.frames},
        schema=Schema(tables=job.schema.tables | derived.tables),
        insisted=job.insisted | insisted,
        logic=logic.pack(logic.KeptRules(derived.rules, derived.rows)),
    )
