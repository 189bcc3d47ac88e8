"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

import propsage
from propsage.cli.options import ModelPath
from propsage.cli.terminal import say


def export(
    model: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="The folder to write.")],
) -> None:
    """Write the model with no rows of data, and say what still tells of them."""
    from propsage.report.summary import note_lines

    exported = propsage.load(model).export(output)
    say([*note_lines(exported.report.notes), f"Wrote {output}. It scores any data that it is given."])
