"""The `evaluate` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
import typer.core

import propsage
from propsage.cli.options import Among, AsOf, Labels, ModelPath, MoreData, Neg, Pos, Repeats, Top
from propsage.cli.terminal import say
from propsage.errors import Note, plural


def evaluate(
    model: ModelPath,
    data: MoreData = None,
    labels: Labels = None,
    as_of: AsOf = None,
    top: Top = None,
    among: Among = None,
    repeats: Repeats = True,
    pos: Pos = None,
    neg: Neg = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OTHER_MODEL", help="Also compare it with this model, row for row.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Measure the model on labelled rows, beside a trivial baseline or another model."""
    from propsage.report.comparison import comparison_lines
    from propsage.report.summary import metric_lines, note_lines, slice_lines

    notes: list[Note] = []
    evaluation = propsage.load(model).evaluate(
        data or None,
        labels=labels,
        as_of=as_of or None,
        top=top,
        among=among,
        repeats=repeats,
        pos=pos,
        neg=neg,
        against=against,
        notes=notes,
    )
    if as_json:
        say([json.dumps(asdict(evaluation) | {"notes": list(map(asdict, notes))}, indent=1)])
        return
    if evaluation.against:
        say([*note_lines(notes), *comparison_lines(evaluation.against, str(against))])
        return
    say([*note_lines(notes), *metric_lines({"model": evaluation}), *slice_lines(evaluation)])
    if evaluation.in_sample:
        say([f"{plural(evaluation.in_sample, 'row is', 'rows are')} in-sample, so expect less on new ones."])
