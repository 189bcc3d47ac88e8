"""What the benchmarks share: where the data is, runs that are saved and resumed, and tables."""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

HERE = Path(__file__).parent
HGB = {"acm": "paper", "dblp": "author", "imdb": "movie"}  # each graph's target table


def data(*parts: str) -> Path:
    if "PROPSAGE_DATA" not in os.environ:
        sys.exit("Set PROPSAGE_DATA to the folder of data sets that docs/benchmarks.md describes.")
    return Path(os.environ["PROPSAGE_DATA"], *parts)


def remembered(name: str, work: Callable[[], dict]) -> dict:
    """`work()`, unless an earlier start finished it. Delete benchmarks/runs to measure afresh."""
    path = HERE / "runs" / f"{name}.json"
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
    done = subprocess.run(list(map(str, command)), env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return {"seconds": time.perf_counter() - start} | json.loads(done.stdout.splitlines()[-1])


def watched(command: Sequence[object], quiet: bool = False) -> dict:
    """A command's seconds and peak memory on Linux: resident, and its own, which leaves out pages of files."""
    start, own, output = time.perf_counter(), 0, subprocess.DEVNULL if quiet else sys.stderr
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


def finish(result: dict) -> None:
    print(json.dumps({"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024} | result))


def mean_and(spread: str, values: Iterable[float], scale: float = 100) -> str:
    """ "mean ± spread", where the spread is the standard "error" or "deviation"."""
    values = [value * scale for value in values]
    width = statistics.stdev(values) / (len(values) ** 0.5 if spread == "error" else 1) if len(values) > 1 else 0
    return f"{statistics.mean(values):.2f} ± {width:.2f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---", *["--:"] * (len(header) - 1)], *rows]:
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


def race_options(description: str) -> tuple[str, int]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("python", help="the interpreter of the peer's environment")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    return options.python, options.turns


def race(name: str, ours: Sequence[object], theirs: Sequence[object], turns: int) -> list[str]:
    """A table row from commands that end with `time_epochs`, run in turn."""
    pairs = [(in_new_process(ours), in_new_process(theirs)) for _ in range(turns)]
    ratios = [peer["epoch"] / own["epoch"] for own, peer in pairs]

    def both(key: str, scale: float, digits: int) -> str:
        return " / ".join(
            f"{statistics.median(run[key] for run in side) * scale:.{digits}f}" for side in zip(*pairs, strict=True)
        )

    ratio = f"**{statistics.median(ratios):.1f}** ({min(ratios):.1f} to {max(ratios):.1f})"
    return [name, both("epoch", 1000, 0), ratio, both("score", 100, 1), both("start_up", 1, 1), both("peak_mb", 1, 0)]


RACE_HEADER = ["Ours / the peer", "Epoch, ms", "Ratio (range)", "Validation accuracy", "Start-up, s", "Peak, MB"]
