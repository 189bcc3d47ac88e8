"""Times every feature by command, in Python and over HTTP, on inputs of six shapes at one and ten times their size.

python benchmarks/features.py [start] [kernel] [SHAPE]... [questions]

`questions` times forecasts and rankings, on the shapes whose events have a second link.
"""

import json
import statistics
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import data, finish, in_new_process, print_table, propsage_command, remembered, sized, watched
from shapes import SHAPES

ITEMS = {"strings": "device_id", "hubs": "ip_id"}  # what is ranked in each shape


def seconds(work, turns=1):
    timings = []
    for _ in range(turns):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return statistics.median(timings)


def in_python(folder):
    import live_server

    import propsage

    warnings.simplefilter("ignore", propsage.PropsageWarning)
    history = folder / "history"
    new = folder / "new"
    rows = pl.read_csv(folder / "new" / "events.csv")
    timings = {"inspect": seconds(lambda: propsage.inspect(history), 3)}
    timings["fit"] = seconds(lambda: propsage.fit(history, "events.label", label_delay="1d").save(folder / "model"))
    model = propsage.load(folder / "model")
    key = rows["event_id"][0]
    one = {"events": rows.head(1)}
    timings |= {name: seconds(lambda name=name: getattr(model, name)(new)) for name in ("predict", "evaluate", "embed")}
    timings["predict with reasons"] = seconds(lambda: model.predict(new, reasons=3))
    timings["explain"] = seconds(lambda: model.explain(key, one))
    timings["export"] = seconds(lambda: model.export(folder / "exported"))
    with propsage.Live(folder / "model") as live:
        timings["score one row"] = seconds(lambda: live.score(one), 21)
    timings = {f"Python {name}": value for name, value in timings.items()}
    with live_server.Server(folder / "model") as server:
        milliseconds = live_server.one_by_one([server], "events", rows[:50])[1]
        timings["HTTP score and store one row"] = statistics.median(milliseconds) / 1000
        body = live_server.as_body({"events": rows[50:300].to_dicts()})
        timings["HTTP store 250 rows"] = seconds(lambda: server.ask("/rows", body))
        timings["HTTP explain"] = seconds(lambda: server.ask("/explain", f'{{"key": "{key}"}}'.encode()))
    return timings


def write(shape, size, folder):
    """Put a shape's tables in `history`, but for the last tenth of its events. Those go in `new`, and are returned."""
    tables = SHAPES[shape](size, np.random.default_rng(0))
    tables["events"] = sized(tables["events"], tables["events"].sample(600, seed=0).sort("created_at"))
    (folder / "history").mkdir()
    (folder / "new").mkdir()
    tables["events"], later = tables["events"].iter_slices(len(tables["events"]) * 9 // 10)
    later.write_csv(folder / "new" / "events.csv")
    for table, frame in tables.items():
        frame.write_csv(folder / "history" / f"{table}.csv")
    return later


def measure_scores(shape, size):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        history = folder / "history"
        new = folder / "new"
        model = folder / "model"
        later = write(shape, size, folder)
        timings = in_new_process([sys.executable, __file__, "python", folder])
        timings["Python, peak MB"] = timings.pop("peak_mb")
        del timings["seconds"]
        commands = {
            "inspect": [history],
            "predict": [model, new, "-o", folder / "scores.csv"],
            "evaluate": [model, new],
            "embed": [model, new, "-o", folder / "vectors.parquet"],
            "explain": [model, later["event_id"][0], new],
        }
        runs = {name: watched(propsage_command(name, *rest), quiet=True) for name, rest in commands.items()}
        timings |= {f"Command {name}": run["seconds"] for name, run in runs.items()}
        return timings | {"Commands, peak MB": max(run["peak_mb"] for run in runs.values())}


def measure_questions(shape, size):
    import live_server

    import propsage

    queries = {
        "forecast": "PREDICT COUNT(events.*, 0, 7, days) = 0 FOR EACH events.user_id",
        "ranking": f"PREDICT LIST_DISTINCT(events.{ITEMS[shape]}, 0, 7, days) RANK TOP 10 FOR EACH events.user_id",
    }
    timings = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        history = folder / "history"
        model = folder / "model"
        write(shape, size, folder)
        users = pl.read_csv(history / "events.csv")["user_id"].unique(maintain_order=True)
        bodies = [json.dumps({"at": [{"user_id": user}]}).encode() for user in users[:21]]
        for kind, query in queries.items():
            commands = {
                "labels": [history, "--query", query, "-o", folder / "labels.parquet"],
                "fit": [history, "--query", query, "-o", model],
                "predict": [model, "-o", folder / "answers.parquet"],
            }
            for command, rest in commands.items():
                timings[f"Command {command}, {kind}"] = watched(propsage_command(command, *rest), quiet=True)["seconds"]
            predict = partial(propsage.load(model).predict, notes=[])
            timings[f"Python predict, {kind}"] = min(seconds(predict) for _ in range(2))
            with live_server.Server(model) as server:
                asks = (partial(server.ask, "/score", body) for body in bodies)
                timings[f"HTTP one user, {kind}"] = statistics.median(map(seconds, asks))
    return timings


def compare_sizes(measure, names):
    runs = [
        [
            remembered(f"features/{measure.__name__} {name} {size}", partial(measure, name, size))
            for size in sized((1, 10), (1, 1))
        ]
        for name in names
    ]

    def spelt(value):
        return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"

    rows = [[key, *(" / ".join(spelt(run[key]) for run in pair) for pair in runs)] for key in runs[0][0]]
    worst = [max((large[key] / small[key], key) for key in small) for small, large in runs]
    rows.append(["Steepest growth", *(f"{ratio:.1f} times, {key}" for ratio, key in worst)])
    print_table(["Seconds, at one / ten times the size", *names], rows)


def start():
    """With kernels cached, as the median of five."""

    def median(command):
        return statistics.median(watched(command, quiet=True)["seconds"] for _ in range(sized(5, 1)))

    timings = {}
    timings["`inspect` on flights"] = median(propsage_command("inspect", data("tasks", "flights", "history")))
    timings["`--help`"], timings["`import propsage`"] = map(
        median, (propsage_command("--help"), [sys.executable, "-c", "import propsage"])
    )
    print_table(["From a new process", "Seconds"], [[name, f"{value:.2f}"] for name, value in timings.items()])


def kernel(degree=10):
    """Bytes that the aggregation must move, against a copy of as large an array on as many threads."""
    import torch

    from propsage.arrays.ragged import Ragged, Sparse
    from propsage.kernels.launch import launch
    from propsage.nn import ops

    nodes = sized(2_000_000, 2000)
    generator = np.random.default_rng(0)
    rows = []
    for width in (16, 64):
        states = torch.randn(nodes, width)
        targets = nodes // 4
        copy = np.zeros((nodes, width), np.float32)
        sources = generator.integers(nodes, size=targets * degree, dtype="i4")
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
        wanted = sys.argv[1:] or ["start", "kernel", *sized(SHAPES, ["relations"]), "questions"]
        if "start" in wanted:
            start()
        if names := [name for name in SHAPES if name in wanted]:
            compare_sizes(measure_scores, names)
        if "questions" in wanted:
            compare_sizes(measure_questions, sized(list(ITEMS), ["hubs"]))
        if "kernel" in wanted:  # last, since a child process inherits its parent's peak memory
            kernel()
