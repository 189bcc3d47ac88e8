"""The `inspect` command."""

from pathlib import Path
from typing import Annotated

import typer
import typer.core

import propsage
from propsage.cli.options import Budget, Data, Ignore, Keep, Neg, Pos, SchemaFile, Time, assignments, check_paths
from propsage.cli.terminal import say
from propsage.errors import SettingError


def inspect(
    data: Data,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the schema here.")
    ] = None,
    schema: SchemaFile = None,
    ignore: Ignore = None,
    keep: Keep = None,
    time: Time = None,
    pos: Pos = None,
    neg: Neg = None,
    budget: Budget = None,
    drawing: Annotated[
        Path | None, typer.Option("--draw", metavar="FILE", help="Draw the schema: .svg or .dot.")
    ] = None,
) -> None:
    """Show the tables, keys, links and column kinds, or a program's predicates, and any warnings."""
    from rich.console import Console

    from propsage.report import inspection, predicates
    from propsage.report.inspection_drawing import check_drawing, draw
    from propsage.schema import write_schema
    from propsage.sources import check_not_an_input

    check_paths(output, drawing)
    if output:
        check_not_an_input(output, schema)
    if drawing:
        check_drawing(drawing)
    if output and output.suffix.lower() not in (".yaml", ".yml"):
        raise SettingError(f"{output} should end in .yaml, as the schema is written there.")
    limits = assignments("--budget", "seconds=600", budget)
    discovery = propsage.inspect(
        data, schema=schema, ignore=ignore or (), keep=keep or (), time=time or (), pos=pos, neg=neg, budget=limits
    )
    if not isinstance(discovery, predicates.LogicDiscovery):
        inspection.show(discovery, Console())
    elif output and not discovery.offered:
        raise SettingError("A logic program has no schema file. Its modes or types say what its arguments are.")
    else:
        predicates.show(discovery, Console())
    if drawing:
        draw(discovery, drawing)
        say([f"Wrote {drawing}."])
    if output:
        write_schema(discovery.schema, output)
        say([f"Wrote {output}. Edit it, and give it to fit with --schema."])
