"""What the benchmarks share: where the data is, runs that are saved and resumed, and tables.

Under `tiny.py`, data is cut down, nothing is kept, and scripts run in the calling process.
"""

import argparse
import io
import json
import os
import re
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

T = TypeVar("T")

HERE = Path(__file__).parent
HGB = {"acm": "paper", "dblp": "author", "imdb": "movie"}  # each graph's target table
TINY = "PROPSAGE_TINY" in os.environ
_TINY_ROWS = 400
_SCRATCH = tempfile.TemporaryDirectory() if TINY else None
RUNS = Path(_SCRATCH.name) if _SCRATCH else HERE / "runs"


class MissingDataError(SystemExit):
    """A data set is not on this machine."""


def sized(full: T, tiny: T) -> T:
    """A size, a number of seeds or a list of cases: the real one, or that for a tiny run."""
    return tiny if TINY else full


def skip(part: str, reason: str) -> None:
    print(f"Skipped {part}: {reason}.")


def data(*parts: str) -> Path:
    if "PROPSAGE_DATA" not in os.environ:
        raise MissingDataError("Set PROPSAGE_DATA to the folder of data sets that docs/benchmarks.md describes.")
    path = Path(os.environ["PROPSAGE_DATA"], *parts)
    if not path.exists():
        raise MissingDataError(f"{path} is missing. docs/benchmarks.md says where it comes from.")
    return _cut_down(parts[1]).joinpath(*parts[2:]) if TINY and parts[0] == "tasks" else path


@cache
def _cut_down(task: str) -> Path:
    """A copy of a task with a few rows of each table. The first column picks them, so labels still match their rows."""
    import polars as pl

    source = Path(os.environ["PROPSAGE_DATA"], "tasks", task)
    for path in source.rglob("*.*"):
        is_parquet = path.suffix == ".parquet"
        frame = pl.read_parquet(path) if is_parquet else pl.read_csv(path, infer_schema=False)
        frame = frame.filter(pl.first().hash().rank("ordinal") <= _TINY_ROWS)
        copy = RUNS / "tasks" / task / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if is_parquet:
            frame.write_parquet(copy)
        else:
            frame.write_csv(copy, compression="gzip" if path.suffix == ".gz" else "uncompressed")
    return RUNS / "tasks" / task


def run_here(command: Sequence[object]) -> str:
    """Run a Python command in this process, which spares it the imports, and return what it printed."""
    arguments = [str(word) for word in command[1:]]
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            if arguments[:2] == ["-m", "propsage"]:
                from propsage.cli import main

                with patch.object(sys, "argv", arguments[1:]):
                    main()
            else:
                with patch.object(sys, "argv", arguments):
                    runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    return printed.getvalue()


def _runs_here(command: Sequence[object]) -> bool:
    return TINY and command[0] == sys.executable and command[1] != "-c"


def remembered(name: str, work: Callable[[], dict]) -> dict:
    """`work()`, unless an earlier start finished it. Delete benchmarks/runs to measure afresh."""
    path = RUNS / f"{name}.json"
    if not path.exists():
        result = work()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps(result))
        path.with_suffix(".part").replace(path)
        print(name, {key: round(value, 4) for key, value in result.items()}, file=sys.stderr, flush=True)
    return json.loads(path.read_text())


def in_new_process(command: Sequence[object], **environment: str) -> dict:
    """Run a script that ends with `finish`, and add the wall time of the whole process."""
    start = time.perf_counter()
    if _runs_here(command):
        printed = run_here(command)
    else:
        done = subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        printed = done.stdout
    return {"seconds": time.perf_counter() - start} | json.loads(printed.splitlines()[-1])


def watched(command: Sequence[object], *, quiet: bool = False) -> dict:
    """A command's seconds and peak memory on Linux: resident, and its own, which leaves out pages of files."""
    start = time.perf_counter()
    if _runs_here(command):
        run_here(command)
        return {"seconds": time.perf_counter() - start, "peak_mb": peak_mb(), "own_mb": peak_mb()}
    own = 0
    output = subprocess.DEVNULL if quiet else sys.stderr
    with subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            sizes = re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            own = max(own, sum(map(int, sizes)))
            time.sleep(0.01)
    if ended[1]:
        sys.exit(f"{' '.join(map(str, command))} failed.")
    return {"seconds": time.perf_counter() - start, "peak_mb": ended[2].ru_maxrss / 1024, "own_mb": own / 1024}


def propsage_command(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "propsage", *arguments]


def cpu_seconds() -> float:
    """Of this process and of its children that have ended."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def parts_parser(description: str, parts: Sequence[str], default: str = "all") -> argparse.ArgumentParser:
    """A parser whose `parts` are any of a script's."""

    def part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"the parts are {', '.join(parts)}")
        return name

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", type=part, help=f"some of {', '.join(parts)}; by default {default}")
    return parser


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def finish(result: dict) -> None:
    """End a script that `in_new_process` runs."""
    print(json.dumps({"peak_mb": peak_mb()} | result))


def standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0


def mean_and(spread: str, values: Iterable[float], scale: float = 100) -> str:
    """ "mean ± spread", where the spread is the standard "error" or "deviation"."""
    values = [value * scale for value in values]
    width = standard_error(values) * (1 if spread == "error" else len(values) ** 0.5)
    return f"{statistics.mean(values):.2f} ± {width:.2f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([header, ["---", *["--:"] * (len(header) - 1)]], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def time_epochs(run: Callable[[int], float], short: int, long: int) -> dict:
    """Seconds per epoch as the difference of two runs, so that start-up cancels. `run` returns a validation score."""
    start = time.perf_counter()
    run(1)
    first = time.perf_counter()
    run(short)
    second = time.perf_counter()
    score = run(long)
    epoch = (time.perf_counter() - second - (second - first)) / (long - short)
    return {"epoch": epoch, "start_up": first - start, "score": score}


def race_options(description: str) -> tuple[str | None, int]:
    """The peer's interpreter, if one is given, and the number of turns."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("python", nargs="?", help="the interpreter of the peer's environment")
    parser.add_argument("--turns", type=int, default=sized(3, 1))
    options = parser.parse_args()
    if options.python is None:
        skip("the peer", "no interpreter was given for it")
    return options.python, options.turns


def take_turns(ours: Sequence[object], theirs: Sequence[object], turns: int) -> list[list[dict]]:
    """Each side's results. The peer has none if its command has None for an interpreter."""
    commands = [ours] if theirs[0] is None else [ours, theirs]
    rounds = [[in_new_process(command) for command in commands] for _ in range(turns)]
    return [list(side) for side in zip(*rounds, strict=True)]


def race(name: str, ours: Sequence[object], theirs: Sequence[object], turns: int) -> list[str]:
    """A table row from commands that end with `time_epochs`, run in turn."""
    sides = take_turns(ours, theirs, turns)

    def both(key: str, scale: float, digits: int) -> str:
        return " / ".join(f"{statistics.median(run[key] for run in side) * scale:.{digits}f}" for side in sides)

    ratio = ""
    if len(sides) == 2:
        ratios = [peer["epoch"] / own["epoch"] for own, peer in zip(*sides, strict=True)]
        ratio = f"**{statistics.median(ratios):.1f}** ({min(ratios):.1f} to {max(ratios):.1f})"
    return [name, both("epoch", 1000, 0), ratio, both("score", 100, 1), both("start_up", 1, 1), both("peak_mb", 1, 0)]


RACE_HEADER = ["Ours / the peer", "Epoch, ms", "Ratio (range)", "Validation accuracy", "Start-up, s", "Peak, MB"]
