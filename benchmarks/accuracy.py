"""Test scores, time and memory of the default model on every task, with three seeds. Each fit is a process of its own.

python benchmarks/accuracy.py [TASK]... [--backtests N] [--seeds N]

With `--backtests`, one more fit is also tested on N folds of the history: rolling periods, where it has times. Judge a
change by those, across all tasks, and leave the test scores for last.
"""

import argparse
import statistics
import sys
import time

import datasets
import polars as pl
from harness import HGB, data, finish, in_new_process, mean_and, print_table, remembered, sized

F1 = ["driver-dnf", "driver-top3", "driver-position"]
# Tasks that are fitted on `history/` and replayed on `new/`: the target, and the label's delay.
REPLAYS = {
    "handbook": ("transactions.tx_fraud", "7d"),
    "ffsd": ("payments.fraud", "1000"),
    "reviews": ("reviews.unhappy", "1d"),
}
TASKS = [
    *(*HGB, *(f"{name}+features" for name in HGB)),
    *("cloudwalk", "cloudwalk+labels", "flights", *F1, *REPLAYS, "tolokers"),
]


def arguments(name, seed):
    """Those of `fit`, and those of `evaluate`."""
    stem, _, extra = name.partition("+")
    if name in F1:
        labels = data("tasks", "f1", f"{name}.csv")
        return {"data": data("tasks", "f1", "db"), "labels": labels}, {"labels": labels}
    task = data("tasks", stem)
    if stem in HGB:
        tables = datasets.hgb_with_features(stem) if extra else task / "tables"
        vectors = {table: {"columns": {"x": "vector"}} for table in tables if "x" in tables[table]} if extra else {}
        fit = {"data": tables, "target": f"{HGB[stem]}.label", "schema": {"tables": vectors}}
        return fit, {"labels": task / "truth.parquet"}
    if name == "tolokers":  # each seed has one of the official splits
        labels = task / f"labels{seed % 3}.parquet"
        return {"data": task / "tables", "labels": labels}, {"labels": labels}
    if name in REPLAYS:
        target, delay = REPLAYS[name]
        fit = {"data": task / "history", "target": target, "label_delay": delay}
        return fit, {"data": task / "new", "labels": task / "truth.parquet"}
    if name == "flights":
        fit = {"data": task / "history", "target": "flights.late", "label_time": "late_known_at"}
        return fit, {"data": task / "new", "labels": task / "truth.csv"}
    # Each label becomes an input a day after its payment, or never if there is no delay.
    new = pl.read_csv(task / "new" / "transactions.csv").drop("has_cbk")
    new = new.join(pl.read_csv(task / "truth.csv"), "transaction_id")
    fit = {"data": task / "history", "target": "transactions.has_cbk", "label_delay": "1d" if extra else None}
    return fit, {"data": {"transactions": new}}


def headline(evaluation):
    """Peers and papers pool all dates in one AUROC, so this does too."""
    return evaluation.metrics.get("pooled_auroc") or next(iter(evaluation.metrics.values()))


def fit_and_test(name, seed, folds):
    import propsage

    fitting, testing = arguments(name, seed)
    start = time.perf_counter()
    model = propsage.fit(**fitting, seed=seed, folds=folds)
    found = {"fit": time.perf_counter() - start}
    report = model.report
    tested = model.evaluate(**testing)
    found |= {"score": headline(tested), "validation": headline(report.validation)}
    found |= {name: tested.metrics[name] for name in ("average_precision", "coverage") if tested.metrics.get(name)}
    found |= {run.name: run.epochs[run.best_epoch - 1].score for run in report.networks}
    found |= {"trees": report.trees.score, "share": report.trees.share} if report.trees else {}
    backtests = [score for score in map(headline, report.folds) if score is not None]
    found |= {"backtest": statistics.mean(backtests)} if backtests else {}
    return {field: value for field, value in found.items() if value is not None}


def run(name, seed, folds=0):
    command = [sys.executable, __file__, "--one", name, seed, folds]
    return remembered(f"accuracy/{name} {seed} {folds}", lambda: in_new_process(command))


def cell(runs, field, scale):
    values = [one[field] for one in runs if field in one]
    return f"{statistics.mean(values) * scale:.2f}" if values else ""


def main(names, seeds, folds):
    members = ["with PropInit", "without PropInit", "on labels alone", "on columns alone"]
    scores, parts = [], []
    for name in names:
        runs = [run(name, seed) for seed in range(seeds)]
        backtests = [run(name, 0, folds)] if folds else []
        scale = 1 if name == "driver-position" else 100
        tested = mean_and("deviation", (one.get("score", float("nan")) for one in runs), scale)
        others = [cell(runs, "average_precision", 100), cell(runs, "coverage", 100), cell(backtests, "backtest", scale)]
        costs = [f"{max(one[field] for one in runs):.0f}" for field in ("fit", "peak_mb")]
        scores.append([name, tested, *others, *costs])
        alone = [cell(runs, field, scale) for field in (*members, "trees", "validation")]
        parts.append([name, *alone, cell(runs, "share", 100)])
    print_table(["Task", "Test", "Average precision", "Coverage", "Backtests", "Slowest fit, s", "Peak, MB"], scores)
    print_table(["Validation", *(f"Network {name}" for name in members), "Trees", "Blend", "Trees' share, %"], parts)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        finish(fit_and_test(sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("tasks", nargs="*", default=sized(TASKS, ["acm", "cloudwalk+labels", "flights"]))
        parser.add_argument("--seeds", type=int, default=sized(3, 1))
        parser.add_argument("--backtests", type=int, default=0)
        options = parser.parse_args()
        main(options.tasks, options.seeds, options.backtests)
