"""Printing."""

import re
import shlex
import sys
from collections.abc import Iterable

import typer


def command_as_typed() -> str:
    """The command that is running, with the password of every URL hidden."""
    from propsage.sources import redact

    words = []
    for word in sys.argv[1:]:
        flag = re.match(r"(--[\w-]+=)?", word)[0]  # type: ignore[index]
        words.append(flag + redact(word.removeprefix(flag)))
    return shlex.join(["propsage", *words])


def say(lines: Iterable[str], *, error: bool = False) -> None:
    """Print lines. Names and values in them come from users' files, so control characters are replaced."""
    for line in lines:
        typer.echo("".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in line), err=error)
