"""Forecasts from one-line queries: their accuracy, their time beside Kumo Engine's, and labels at scale.

python benchmarks/forecast.py [accuracy | timing | labels]... [--kumo PYTHON] [--task NAME]... [--backtest]

Accuracy is remembered between starts. Times are always measured afresh, so take them on an idle machine.
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from harness import (
    HERE,
    cpu_seconds,
    data,
    parts_parser,
    print_table,
    propsage_command,
    remembered,
    sized,
    skip,
    watched,
)
from sklearn.metrics import roc_auc_score


class Task(NamedTuple):
    folder: str
    table: str
    time: str
    as_of: datetime
    days: int
    is_churn: bool  # among buyers of the last three windows. Otherwise it is everyone's spend

    @property
    def query(self):
        each = "FOR EACH customers.customer_id"
        if not self.is_churn:
            return f"PREDICT SUM({self.table}.amount, 0, {self.days}, days) {each}"
        buyers = f"COUNT({self.table}.*, -{3 * self.days}, 0, days) > 0"
        return f"PREDICT COUNT({self.table}.*, 0, {self.days}, days) = 0 {each} WHERE {buyers}"


RETAIL = partial(Task, "retail", "lines", "bought_at", datetime(2011, 11, 9), 30)
CDNOW = partial(Task, "cdnow", "purchases", "date", datetime(1998, 4, 1), 90)
TASKS = {
    "retail-churn": RETAIL(is_churn=True),
    "retail-spend": RETAIL(is_churn=False),
    "cdnow-churn": CDNOW(is_churn=True),
    "cdnow-spend": CDNOW(is_churn=False),
}
PARTS = "accuracy", "timing", "labels"


def cut(task, scratch, backtest):
    """The task, its history's folder, and all its rows. A backtest ends a window earlier, and reads no later row."""
    history = data("tasks", task.folder, "history")
    rows = pl.read_parquet(history / f"{task.table}.parquet")
    if not backtest:
        return task, history, rows.vstack(pl.read_parquet(data("tasks", task.folder, "later", f"{task.table}.parquet")))
    task = task._replace(as_of=task.as_of - timedelta(days=task.days))
    earlier = scratch / "history"
    earlier.mkdir()
    for path in history.iterdir():
        frame = pl.read_parquet(path)
        frame.filter(pl.all_horizontal(True, pl.selectors.datetime() < task.as_of)).write_parquet(earlier / path.name)
    return task, earlier, rows


def judge(task, rows, scores):
    """The truth is worked out here, and not by the code that is being measured."""
    at = pl.col(task.time)
    window = timedelta(days=task.days)
    ahead = at.is_between(task.as_of, task.as_of + window, "left")
    is_asked = at.is_between(task.as_of - 3 * window, task.as_of, "left") if task.is_churn else at < task.as_of
    label = ~ahead.any() if task.is_churn else pl.col("amount").filter(ahead).sum()
    truth = rows.group_by("customer_id").agg(asked=is_asked.any(), label=label).filter("asked")
    joined = truth.join(scores.cast({"customer_id": pl.Int64}), "customer_id")
    result = {"unanswered": truth.height - joined.height}
    if task.is_churn:
        return result | {"AUROC": 100 * roc_auc_score(joined["label"], joined["score"])}
    error = joined["score"] - joined["label"]
    return result | {"RMSE": (error**2).mean() ** 0.5, "total / true": joined["score"].sum() / joined["label"].sum()}


def run_ours(task, history, output, seed=0):
    model = output.with_name("model")
    watched(propsage_command("fit", history, "--query", task.query, "--seed", seed, "-o", model), quiet=True)
    watched(propsage_command("predict", model, "--as-of", task.as_of.date(), "-o", output), quiet=True)
    return pl.read_parquet(output).select("customer_id", score="probability" if task.is_churn else "prediction")


def run_kumo(python, limit, task, history, output):
    """None if it runs past the limit."""
    command = [python, HERE / "peers/kumo_forecast.py", history, task.query, task.as_of.isoformat(), output]
    with subprocess.Popen(command, stdout=sys.stderr, start_new_session=True) as process:
        try:
            if process.wait(limit):
                sys.exit("Kumo Engine failed.")
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None
    return pl.read_parquet(output)


def measure(name, run, *, backtest=False):
    """One run from files to scores, in new processes."""
    with tempfile.TemporaryDirectory() as folder:
        task, history, rows = cut(TASKS[name], Path(folder), backtest)
        start = time.perf_counter()
        used = cpu_seconds()
        scores = run(task, history, Path(folder, "scores.parquet"))
        times = {"seconds": time.perf_counter() - start, "CPU seconds": cpu_seconds() - used}
    return times if scores is None else times | judge(task, rows, scores)


def figures(runs):
    metrics = [metric for metric in ("AUROC", "RMSE", "total / true") if metric in runs[0]]
    spelt = [f"{metric} {statistics.mean(run[metric] for run in runs):.2f}" for metric in metrics]
    if unanswered := max(run.get("unanswered", 0) for run in runs):
        spelt.append(f"{unanswered} unanswered")
    return ", ".join(spelt) or "stopped at the limit"


def accuracy(names, seeds, backtest):
    rows = []
    for name in names:
        runs = [
            remembered(
                f"forecast/{name}-{'backtest-' if backtest else ''}{seed}",
                partial(measure, name, partial(run_ours, seed=seed), backtest=backtest),
            )
            for seed in range(seeds)
        ]
        each = " ".join(f"{run.get('AUROC', run.get('RMSE')):.1f}" for run in runs)
        rows.append([name, figures(runs), each, f"{statistics.median(run['CPU seconds'] for run in runs):.0f}"])
    print_table(["Task", "Mean", "Each seed", "CPU, s"], rows)


def timing(names, turns, kumo, limit):
    sides = {"propsage": run_ours}
    if kumo:
        sides["Kumo Engine"] = partial(run_kumo, kumo, limit)
    else:
        skip("Kumo Engine", "no interpreter was given for it")
    rows = []
    for name in names:
        rounds = [{side: measure(name, run) for side, run in sides.items()} for _ in range(turns)]
        for side in sides:
            runs = [one[side] for one in rounds]
            times = (f"{statistics.median(run[key] for run in runs):.0f}" for key in ("seconds", "CPU seconds"))
            rows.append([f"{name}, {side}", *times, figures(runs)])
    print_table(["From files to scores", "Seconds", "CPU, s", "Result"], rows)


def labels(entities):
    """Ten orders for each customer, in one table with no key, over 400 days."""
    generator = np.random.default_rng(0)
    size = 10 * entities
    seconds = generator.integers(400 * 86_400, size=size)
    seconds[:entities] //= 40  # so that everyone exists by the first date
    orders = pl.DataFrame(
        {
            "customer_id": np.append(np.arange(entities), generator.integers(entities, size=size - entities)),
            "ordered_at": np.datetime64("2024-01-01", "us") + seconds.astype("timedelta64[s]"),
            "amount": generator.lognormal(3, 1, size).round(2),
        }
    )
    query = "PREDICT SUM(orders.amount, 0, 30, days) FOR EACH customers.customer_id WHERE COUNT(orders.*, -365, 0) > 0"
    with tempfile.TemporaryDirectory() as folder:
        source, output = (Path(folder, name) for name in ("orders.parquet", "labels.parquet"))
        orders.write_parquet(source)
        used = cpu_seconds()
        run = watched(propsage_command("labels", source, "--query", query, "-o", output))
        made = pl.scan_parquet(output).select(pl.len(), pl.col("as_of").n_unique()).collect().row(0)
    row = [f"{size:,}", f"{made[0]:,}", made[1], f"{run['seconds']:.1f}", f"{cpu_seconds() - used:.1f}"]
    print_table(["Rows", "Labels", "Dates", "Seconds", "CPU, s", "Peak, MB"], [[*row, f"{run['peak_mb']:.0f}"]])


def main():
    parser = parts_parser(__doc__, PARTS)
    parser.add_argument("--task", action="append", choices=TASKS)
    parser.add_argument("--seeds", type=int, default=sized(3, 1))
    parser.add_argument("--backtest", action="store_true", help="judge accuracy on the history's last window")
    parser.add_argument("--kumo", metavar="PYTHON", help="the interpreter of Kumo Engine's environment")
    parser.add_argument("--limit", type=float, default=1800, help="the seconds that Kumo Engine may take")
    parser.add_argument("--turns", type=int, default=1)
    options = parser.parse_args()
    parts = options.parts or PARTS
    names = options.task or sized(list(TASKS), ["cdnow-spend"])
    if "accuracy" in parts:
        accuracy(names, options.seeds, options.backtest)
    if "timing" in parts:
        timing(names, options.turns, options.kumo, options.limit)
    if "labels" in parts:
        labels(sized(1_000_000, 300))


if __name__ == "__main__":
    main()
