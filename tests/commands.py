"""Runs the command line in this process, which spares each test the import of torch."""

import contextlib
import io
import sys
from dataclasses import dataclass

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
