"""Times every feature by command, in Python and over HTTP, on inputs of six shapes at one and ten times their size.

python benchmarks/features.py [start] [kernel] [SHAPE]...
"""

import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from harness import data, finish, in_new_process, print_table, propsage_command, remembered, watched
from shapes import SHAPES


def seconds(work, turns=1):
    found = []
    for _ in range(turns):
        start = time.perf_counter()
        work()
        found.append(time.perf_counter() - start)
    return statistics.median(found)


def in_python(folder):
    import live_server

    import propsage

    warnings.simplefilter("ignore", propsage.PropsageWarning)
    history, new, rows = folder / "history", folder / "new", pl.read_csv(folder / "new" / "events.csv")
    found = {"inspect": seconds(lambda: propsage.inspect(history), 3)}
    found["fit"] = seconds(lambda: propsage.fit(history, "events.label", label_delay="1d").save(folder / "model"))
    model, key, one = propsage.load(folder / "model"), rows["event_id"][0], {"events": rows.head(1)}
    found |= {name: seconds(lambda name=name: getattr(model, name)(new)) for name in ("predict", "evaluate", "embed")}
    found["explain"] = seconds(lambda: model.explain(key, one))
    with propsage.Live(folder / "model") as live:
        found["score one row"] = seconds(lambda: live.score(one), 21)
    found = {f"Python {name}": value for name, value in found.items()}
    live_server.RUNS = folder
    with live_server.empty_store(), live_server.Server(folder / "model") as server:
        found["HTTP score and store one row"] = statistics.median(server.one_by_one("events", rows[:50])[1]) / 1000
        body = live_server.as_body({"events": rows[50:300].to_dicts()})
        found["HTTP store 250 rows"] = seconds(lambda: server.ask("/rows", body))
        found["HTTP explain"] = seconds(lambda: server.ask("/explain", f'{{"key": "{key}"}}'.encode()))
    return found


def measure(shape, size):
    with tempfile.TemporaryDirectory() as name:
        folder, tables = Path(name), SHAPES[shape](size, np.random.default_rng(0))
        history, new, model = folder / "history", folder / "new", folder / "model"
        history.mkdir()
        new.mkdir()
        tables["events"], later = tables["events"].iter_slices(len(tables["events"]) * 9 // 10)
        later.write_csv(new / "events.csv")
        for table, frame in tables.items():
            frame.write_csv(history / f"{table}.csv")
        found = in_new_process([sys.executable, __file__, "python", folder])
        found["Python, peak MB"], _ = found.pop("peak_mb"), found.pop("seconds")
        commands = {
            "inspect": [history],
            "fit": [history, "--target", "events.label", "--epochs", 1, "-o", folder / "other"],
            "predict": [model, new, "-o", folder / "scores.csv"],
            "evaluate": [model, new],
            "embed": [model, new, "-o", folder / "vectors.parquet"],
            "explain": [model, later["event_id"][0], new],
        }
        runs = {name: watched(propsage_command(name, *rest), quiet=True) for name, rest in commands.items()}
        found |= {f"Command {name}" + " one epoch" * (name == "fit"): run["seconds"] for name, run in runs.items()}
        return found | {"Commands, peak MB": max(run["peak_mb"] for run in runs.values())}


def shapes(names):
    runs = [
        [remembered(f"features/{name} {size}", lambda name=name, size=size: measure(name, size)) for size in (1, 10)]
        for name in names
    ]

    def spelt(value):
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"

    rows = [[key, *(" / ".join(spelt(run[key]) for run in pair) for pair in runs)] for key in runs[0][0]]
    worst = [max((large[key] / small[key], key) for key in small) for small, large in runs]
    rows.append(["Steepest growth", *(f"{ratio:.1f} times, {key}" for ratio, key in worst)])
    print_table(["Seconds, at one / ten times the size", *names], rows)


def start():
    """With kernels cached, as the median of five; and the README's commands with none."""

    def median(command):
        return statistics.median(watched(command, quiet=True)["seconds"] for _ in range(5))

    with tempfile.TemporaryDirectory() as name:
        demo, model, scores = Path(name), Path(name, "model"), Path(name, "scores.csv")
        steps = [
            ["example", demo],
            ["fit", demo / "history", "--target", "payments.is_fraud", "--label-delay", "3d", "-o", model],
            ["predict", model, demo / "new", "-o", scores],
            ["evaluate", model, demo / "new", "--labels", demo / "truth.csv"],
        ]
        os.environ["NUMBA_CACHE_DIR"] = str(demo / "kernels")
        found = {"The README's first run": sum(watched(propsage_command(*step))["seconds"] for step in steps)}
        pl.read_csv(demo / "new" / "payments.csv").head(1).write_csv(one := demo / "payments.csv")
        found["`predict` for one row"] = median(propsage_command("predict", model, one, "-o", scores))
        del os.environ["NUMBA_CACHE_DIR"]
    found["`inspect` on flights"] = median(propsage_command("inspect", data("tasks", "flights", "history")))
    found["`--help`"], found["`import propsage`"] = map(
        median, (propsage_command("--help"), [sys.executable, "-c", "import propsage"])
    )
    print_table(["From a new process", "Seconds"], [[name, f"{value:.2f}"] for name, value in found.items()])


def kernel(nodes=2_000_000, degree=10):
    """Bytes that the aggregation must move, against a copy of as large an array on as many threads."""
    import torch

    from propsage.arrays.ragged import Ragged, Sparse
    from propsage.kernels.launch import launch
    from propsage.nn import ops

    generator, rows = np.random.default_rng(0), []
    for width in (16, 64):
        states, targets = torch.randn(nodes, width), nodes // 4
        copy, sources = (
            np.zeros((nodes, width), np.float32),
            generator.integers(nodes, size=targets * degree, dtype="i4"),
        )
        edges = Sparse(Ragged(np.arange(targets + 1) * degree, sources, np.ones(len(sources), np.float32)), nodes)

        def copy_rows(start, stop, copy=copy, states=states):
            copy[start:stop] = states.numpy()[start:stop]

        bandwidth = 2 * copy.nbytes / seconds(lambda: launch(copy_rows, nodes), 7)
        moved = len(sources) * (4 * width + 8) + targets * (4 * width + 8)
        speed = moved / seconds(lambda edges=edges, states=states: ops.aggregate(edges, states), 7)
        rows.append([f"Width {width}", f"{speed / 1e9:.1f}", f"{bandwidth / 1e9:.1f}", f"{speed / bandwidth:.0%}"])
    print_table([f"Sums of {degree} random rows of {nodes:,}", "GB a second", "A plain copy", "Share"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["python"]:
        finish(in_python(Path(sys.argv[2])))
    else:
        wanted = sys.argv[1:] or ["start", "kernel", *SHAPES]
        for part in (start, kernel):
            if part.__name__ in wanted:
                part()
        if names := [name for name in SHAPES if name in wanted]:
            shapes(names)
