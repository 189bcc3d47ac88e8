"""Test scores, time and memory of the default model, with three seeds. Each fit is a process of its own.

python benchmarks/accuracy.py [TASK]...
"""

import statistics
import sys
import time

import datasets
import polars as pl
from harness import HGB, data, finish, in_new_process, mean_and, print_table, remembered, sized

F1 = ["driver-dnf", "driver-top3", "driver-position"]
TASKS = [*HGB, *(f"{name}+features" for name in HGB), "cloudwalk", "cloudwalk+labels", "flights", *F1]


def arguments(name):
    """Those of `fit`, and those of `evaluate`."""
    stem, _, extra = name.partition("+")
    task = data("tasks", stem)
    if stem in HGB:
        tables = datasets.hgb_with_features(stem) if extra else task / "tables"
        schema = (
            {"tables": {table: {"columns": {"x": "vector"}} for table in tables if "x" in tables[table]}}
            if extra
            else None
        )
        return {"data": tables, "target": f"{HGB[stem]}.label", "schema": schema}, {"labels": task / "truth.parquet"}
    if name in F1:
        labels = data("tasks", "f1", f"{name}.csv")
        return {"data": data("tasks", "f1", "db"), "labels": labels}, {"labels": labels}
    if name == "flights":
        fit = {"data": task / "history", "target": "flights.late", "label_time": "late_known_at"}
        return fit, {"data": task / "new", "labels": task / "truth.csv"}
    # A replay: each label becomes an input a day after its payment, or never if there is no delay.
    new = (
        pl.read_csv(task / "new" / "transactions.csv")
        .drop("has_cbk")
        .join(pl.read_csv(task / "truth.csv"), "transaction_id")
    )
    fit = {"data": task / "history", "target": "transactions.has_cbk", "label_delay": "1d" if extra else None}
    return fit, {"data": {"transactions": new}}


def fit_and_test(name, seed):
    import propsage

    (fitting, testing), start = arguments(name), time.perf_counter()
    model = propsage.fit(**fitting, seed=seed)
    found, report = {"fit": time.perf_counter() - start}, model.report
    found |= {"score": next(iter(model.evaluate(**testing).metrics.values()))}
    found |= {"validation": next(iter(report.validation.metrics.values()))}
    found |= {run.name: run.epochs[run.best_epoch - 1].score for run in report.networks}
    return found | ({"trees": report.trees.score, "share": report.trees.share} if report.trees else {})


def runs(name):
    command = [sys.executable, __file__, "--one", name]
    return [
        remembered(f"accuracy/{name} {seed}", lambda seed=seed: in_new_process([*command, seed]))
        for seed in range(sized(3, 1))
    ]


def main(names):
    scores, parts = [], []
    for name in names:
        found, scale = runs(name), 1 if name == "driver-position" else 100
        seconds, memory = (max(run[field] for run in found) for field in ("fit", "peak_mb"))
        scores.append(
            [name, mean_and("deviation", (run["score"] for run in found), scale), f"{seconds:.0f}", f"{memory:.0f}"]
        )
        means = {field: statistics.mean(run[field] for run in found) for field in found[0]}
        cells = [
            f"{means[field] * scale:.2f}" if field in means else ""
            for field in (
                "with PropInit",
                "without PropInit",
                "on labels alone",
                "on columns alone",
                "trees",
                "validation",
            )
        ]
        parts.append([name, *cells, f"{means['share']:.0%}" if "share" in means else ""])
    print_table(["Task", "Test score", "Slowest fit, s", "Peak, MB"], scores)
    print_table(
        [
            "Validation score",
            "Network with PropInit",
            "Network without",
            "On labels alone",
            "On columns alone",
            "Trees",
            "Blend",
            "Trees' share",
        ],
        parts,
    )


if __name__ == "__main__":
    finish(fit_and_test(sys.argv[2], int(sys.argv[3]))) if sys.argv[1:2] == ["--one"] else main(
        sys.argv[1:] or sized(TASKS, ["acm", "cloudwalk+labels", "flights"])
    )
