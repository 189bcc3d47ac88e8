"""Test scores, time and memory of the default model, with three seeds. Each fit is a process of its own."""

import statistics
import sys

from harness import HGB, data, finish, in_new_process, mean_and, print_table, remembered

TASKS = {name: (f"{name}/tables", f"{table}.label", {}) for name, table in HGB.items()} | {
    "cloudwalk": ("cloudwalk/history", "transactions.has_cbk", {}),
    "cloudwalk, --label-delay 1d": ("cloudwalk/history", "transactions.has_cbk", {"label_delay": "1d"}),
    "flights, --label-time": ("flights/history", "flights.late", {"label_time": "late_known_at"}),
}


def fit_and_test(name, seed):
    import propsage

    tables, target, options = TASKS[name]
    model, task = propsage.fit(data("tasks", tables), target, seed=seed, **options), data("tasks", tables).parent
    if name in HGB:
        return {"score": model.evaluate(labels=task / "truth.parquet").metrics["micro_f1"]}
    return {"score": model.evaluate(task / "new", labels=task / "truth.csv").metrics["auroc"]}


def row(name):
    runs = [
        remembered(
            f"accuracy/{name} {seed}", lambda seed=seed: in_new_process([sys.executable, __file__, "--one", name, seed])
        )
        for seed in range(3)
    ]
    seconds, memory = statistics.median(run["seconds"] for run in runs), max(run["peak_mb"] for run in runs)
    score = mean_and("deviation", (run["score"] for run in runs))
    return [name, "micro-F1" if name in HGB else "AUROC", score, f"{seconds:.0f}", f"{memory:.0f}"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        finish(fit_and_test(sys.argv[2], int(sys.argv[3])))
    else:
        print_table(
            ["Task", "Metric", "Test score", "Seconds", "Peak, MB"], [row(name) for name in sys.argv[1:] or TASKS]
        )
