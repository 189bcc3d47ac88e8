"""The `predict` and `embed` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

import propsage
from propsage.cli.options import (
    Among,
    AsOf,
    At,
    ModelPath,
    MoreData,
    Output,
    RayAddress,
    RayStorage,
    Repeats,
    Replace,
    Top,
    Workers,
)
from propsage.cli.terminal import say
from propsage.errors import Note, plural


def _write(what: Any, model: Path, output: str, data: list[str] | None, **options: Any) -> None:
    """Write a model's scores, vectors or summaries, and say how many."""
    from propsage.report.explanation import base_line
    from propsage.report.summary import note_lines
    from propsage.sources import redact

    notes: list[Note] = []
    loaded = propsage.load(model)
    count = loaded.write(output, data or None, what=what, notes=notes, **options)
    noun = {"scores": "score", "vectors": "vector", "summaries": "row"}[what]
    verb = "Added" if options.get("append") else "Wrote"
    say([*note_lines(notes), f"{verb} {plural(count, noun)} to {redact(output)}."])
    if options.get("reasons"):
        say([base_line(loaded.base)])


def predict(
    model: ModelPath,
    output: Output,
    data: MoreData = None,
    at: At = None,
    as_of: AsOf = None,
    top: Top = None,
    among: Among = None,
    repeats: Repeats = True,
    replace: Replace = False,
    append: Annotated[bool, typer.Option("--append", help="Score only what the output lacks, and add it.")] = False,
    reasons: Annotated[int, typer.Option(metavar="N", help="Write each score's N largest reasons beside it.")] = 0,
    fail_on_drift: Annotated[
        bool, typer.Option("--fail-on-drift", help="If the rows or scores have drifted, write nothing and exit with 3.")
    ] = False,
    workers: Workers = 1,
    ray_address: RayAddress = None,
    ray_storage: RayStorage = None,
) -> None:
    """Score DATA's rows, or with no DATA the remembered rows that have no label. A forecast scores all who qualify."""
    cluster = {"workers": workers, "ray_address": ray_address, "ray_storage": ray_storage}
    _write(
        "scores",
        model,
        output,
        data,
        at=at,
        as_of=as_of or None,
        top=top,
        among=among,
        repeats=repeats,
        replace=replace,
        append=append,
        reasons=reasons,
        fail_on_drift=fail_on_drift,
        **cluster,
    )


def embed(
    model: ModelPath,
    output: Output,
    data: MoreData = None,
    at: At = None,
    as_of: AsOf = None,
    replace: Replace = False,
    summaries: Annotated[bool, typer.Option("--summaries", help="Write the summaries, by name, instead.")] = False,
    workers: Workers = 1,
    ray_address: RayAddress = None,
    ray_storage: RayStorage = None,
) -> None:
    """Write a vector for each of DATA's rows, or with no DATA for each remembered row."""
    cluster = {"workers": workers, "ray_address": ray_address, "ray_storage": ray_storage}
    _write(
        "summaries" if summaries else "vectors",
        model,
        output,
        data,
        at=at,
        as_of=as_of or None,
        replace=replace,
        **cluster,
    )
