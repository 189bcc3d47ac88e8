"""The list of commands, and how errors end them. A command imports what it needs only when it runs."""

import io
import re
import sys
from typing import Annotated, Any

import typer
import typer.core

from propsage.cli import evaluating, example, explaining, exporting, fitting, inspecting, labelling, predicting, serving
from propsage.cli.terminal import say
from propsage.errors import DriftError, PropsageError, command_line
from propsage.interrupts import raise_if_interrupted


def _without_passwords(message: str) -> str:
    """Hide the password of every URL. A message may quote any argument, and a URL may be given as the wrong one."""
    from propsage.sources import redact

    return re.sub(r"\w+://\S+", lambda url: redact(url[0]), message)


class _Commands(typer.core.TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "format_message"):  # a usage error, whose class differs between Typer's versions
                error.message = _without_passwords(error.message)  # type: ignore[attr-defined]
            raise


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say([f"propsage {version('propsage')}"])
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train a small graph model on related tables, and score rows that it has never seen."""


for command in (
    inspecting.inspect,
    fitting.fit,
    labelling.labels,
    predicting.predict,
    predicting.embed,
    evaluating.evaluate,
    explaining.explain,
    exporting.export,
    serving.serve,
    example.example,
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell is no reason to fail
    try:
        with command_line():
            app()
    except PropsageError as error:
        raise_if_interrupted()  # which a reader may have taken for a fault of its file
        say([f"Error: {_without_passwords(str(error))}"], error=True)
        sys.exit(3 if isinstance(error, DriftError) else 2)
