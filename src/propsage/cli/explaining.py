"""The `explain` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
import typer.core

import propsage
from propsage.cli.options import ModelPath, MoreData, check_paths
from propsage.cli.terminal import say
from propsage.errors import Note


def explain(
    model: ModelPath,
    key: Annotated[
        str, typer.Argument(metavar="KEY", help="The row's key. Join several parts, or a time, with commas.")
    ],
    data: MoreData = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    draw: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the subgraph in this .svg file.")] = None,
) -> None:
    """Say which columns, links and nearby rows moved one score."""
    from propsage.report.explanation import explanation_lines, write_picture
    from propsage.report.summary import note_lines

    check_paths(draw)
    notes: list[Note] = []
    explanation = propsage.load(model).explain(key, data or None, notes=notes)
    if draw:
        write_picture(explanation, draw)
    say(note_lines(notes), error=True)
    say([json.dumps(asdict(explanation), indent=1)] if as_json else explanation_lines(explanation))
