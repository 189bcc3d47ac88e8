"""Runs the command line in this process, which spares each test the import of torch."""

import contextlib
import io
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from string import Template

from propsage.cli import main


@dataclass
class Result:
    status: int
    out: str
    error: str


def run(*arguments):
    out, error, before = io.StringIO(), io.StringIO(), sys.argv
    sys.argv = ["propsage", *map(str, arguments)]
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(error):
            main()
    except SystemExit as stop:
        return Result(stop.code or 0, out.getvalue(), error.getvalue())
    finally:
        sys.argv = before
    return Result(0, out.getvalue(), error.getvalue())


def follow(page, **variables):
    """Runs the commands of a page of the manual, each of which must succeed, and returns all that they printed."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "").splitlines()
    assert lines
    printed = []
    for line in lines:
        program, *arguments = (Template(word).substitute(variables) for word in shlex.split(line))
        result = run(*arguments)
        assert (program, result.status) == ("propsage", 0), (line, result.error)
        printed += [result.out, result.error]
    return "".join(printed)
