"""Printing."""

from collections.abc import Iterable

import typer


def say(lines: Iterable[str], *, error: bool = False) -> None:
    """Print lines. Names and values in them come from users' files, so control characters are replaced."""
    for line in lines:
        typer.echo("".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in line), err=error)
