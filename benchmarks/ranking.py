"""Rankings: their accuracy, new users and items, their time beside the peers', a live top ten, and growth.

python benchmarks/ranking.py [accuracy | absent | unsold | timing | live | growth]... [--task NAME]...
    [--implicit PYTHON] [--kumo PYTHON]

Accuracy is remembered between starts, and the models are kept in benchmarks/runs/ranking. Times are always measured
afresh, so take them on an idle machine.
"""

import statistics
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
    RUNS,
    cpu_seconds,
    data,
    parts_parser,
    print_table,
    propsage_command,
    remembered,
    sized,
    watched,
)

import propsage
from propsage.example_market import make_market, split_market

RETAIL_DATE = datetime(2011, 11, 9)
MARKET_QUERY = "PREDICT LIST_DISTINCT(purchases.product_id, 0, 30, days) RANK TOP 10 FOR EACH customers.customer_id"


class Task(NamedTuple):
    folder: str
    table: str
    question: tuple[str, str]
    key: str  # of an example
    item: str
    metric: str
    top: int


TASKS = {
    "retail": Task(
        "history",
        "lines",
        ("--query", "PREDICT LIST_DISTINCT(lines.product_id, 0, 30, days) RANK TOP 10 FOR EACH customers.customer_id"),
        "customer_id",
        "product_id",
        "MAP",
        10,
    ),
    # Published MRRs are among all pages. A page beyond the first 50 counts here as never found.
    "wikipedia": Task("history", "edits", ("--target", "edits.page_id"), "edit_id", "page_id", "MRR", 50),
    "gowalla": Task(
        "tables",
        "visits",
        ("--query", "PREDICT LIST_DISTINCT(visits.place_id) RANK TOP 20 FOR EACH users.user_id"),
        "user_id",
        "place_id",
        "Recall",
        20,
    ),
}
PARTS = "accuracy", "absent", "unsold", "timing", "live", "growth"


def truth_of(name):
    """The key and the item of each link to find. It is worked out here, and not by the code that is being measured."""
    task = TASKS[name]
    if name == "retail":
        known = pl.read_parquet(data("tasks", name, "history", "customers.parquet"))
        links = pl.read_parquet(data("tasks", name, "later", "lines.parquet")).join(known, task.key, "semi")
        links = links.filter(pl.col("bought_at") < RETAIL_DATE + timedelta(days=30))
    else:
        links = pl.read_parquet(data("tasks", name, "truth.parquet" if name == "gowalla" else "new/edits.parquet"))
    return links.select(task.key, prediction=task.item).unique()


def judge(task, truth, ranked):
    """The task's metric in percent, as the mean over the examples that have a link."""
    rank = pl.col("rank").drop_nulls().sort()
    metrics = {
        "MAP": (pl.int_range(1, rank.len() + 1) / rank).sum() / pl.len().clip(upper_bound=task.top),
        "MRR": (1 / rank.min()).fill_null(0),
        "Recall": rank.len() / pl.len(),
    }
    ranked = ranked.select(*truth.columns, "rank").cast(dict(truth.schema))
    each = truth.join(ranked, truth.columns, "left").group_by(task.key).agg(metric=metrics[task.metric])
    return 100 * (each["metric"].mean() or 0)


def model_of(name, seed):
    return RUNS / "ranking" / f"{name}-{seed}.model"


def our_commands(name, seed, output):
    task = TASKS[name]
    model = model_of(name, seed)
    model.parent.mkdir(parents=True, exist_ok=True)
    later = [data("tasks", name, "new")] if name == "wikipedia" else []
    date = ["--as-of", RETAIL_DATE.date()] if name == "retail" else []
    return [
        propsage_command("fit", data("tasks", name, task.folder), *task.question, "--seed", seed, "-o", model),
        propsage_command("predict", model, *later, *date, "--top", task.top, "-o", output),
    ]


def implicit_commands(python, method, name, output):
    task = TASKS[name]
    links = data("tasks", name, task.folder, f"{task.table}.parquet")
    repeats = "missing" if name == "gowalla" else "repeats"
    return [[python, HERE / "peers/implicit_ranking.py", method, links, task.key, task.item, task.top, repeats, output]]


def kumo_commands(python, name, output):
    query = TASKS[name].question[1]
    return [[python, HERE / "peers/kumo_forecast.py", data("tasks", name, "history"), query, RETAIL_DATE, output]]


def measure(name, commands):
    """One run from files to rankings, in new processes."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "ranked.parquet")
        used = cpu_seconds()
        runs = [watched(command, quiet=True) for command in commands(output=output)]
        used = cpu_seconds() - used
        return {
            "score": judge(TASKS[name], truth_of(name), pl.read_parquet(output)),
            "seconds": sum(run["seconds"] for run in runs),
            "CPU seconds": used,
            "peak MB": max(run["peak_mb"] for run in runs),
        }


def accuracy(names, seeds):
    rows = []
    for name in names:
        runs = [
            remembered(f"ranking/{name}-{seed}", partial(measure, name, partial(our_commands, name, seed)))
            for seed in range(seeds)
        ]
        scores = [run["score"] for run in runs]
        costs = (f"{statistics.median(run[key] for run in runs):.0f}" for key in ("seconds", "CPU seconds", "peak MB"))
        each = " ".join(f"{score:.2f}" for score in scores)
        rows.append([f"{name}, {TASKS[name].metric}@{TASKS[name].top}", f"{statistics.mean(scores):.2f}", each, *costs])
    print_table(["Task", "Mean", "Each seed", "Seconds", "CPU, s", "Peak, MB"], rows)


def timing(names, options):
    rows = []
    for name in names:
        sides = {} if options.peers_only else {"propsage": partial(our_commands, name, 0)}
        if options.implicit and name != "wikipedia":
            sides |= {
                f"implicit {one}": partial(implicit_commands, options.implicit, one, name) for one in ("als", "bm25")
            }
        if options.kumo and name == "retail":
            sides["Kumo Engine"] = partial(kumo_commands, options.kumo, name)
        for side, commands in sides.items():
            score, *costs = measure(name, commands).values()
            rows.append([f"{name}, {side}", f"{score:.2f}", *(f"{cost:.0f}" for cost in costs)])
    print_table(["From files to rankings", "Result", "Seconds", "CPU, s", "Peak, MB"], rows)


def absent():
    """A tenth of gowalla's users are left out of the fit, and come with their visits afterwards."""
    task = TASKS["gowalla"]
    visits = pl.read_parquet(data("tasks", "gowalla", "tables", "visits.parquet"))
    is_absent = pl.col("user_id") % 10 == 0
    model = propsage.fit({"visits": visits.filter(~is_absent)}, query=task.question[1])
    ranked = model.predict({"visits": visits.filter(is_absent)}, notes=[])
    truth = truth_of("gowalla")
    return {
        name: judge(task, truth.filter(side), ranked) for name, side in (("absent", is_absent), ("others", ~is_absent))
    }


def unsold():
    """On the made-up market: only the products that came out after the fit are ranked, before any is sold."""
    task = TASKS["retail"]
    old, new = split_market(make_market(sized(8000, 1000)))
    model = propsage.fit(old, query=MARKET_QUERY)
    products = new["products"].with_columns(created_at=old["purchases"]["bought_at"].max())
    ranked = model.predict({"products": products}, among=products, notes=[])
    truth = new["purchases"].join(products, "product_id", "semi").select(task.key, prediction=task.item).unique()
    shuffled = ranked.with_columns(pl.col("prediction").shuffle(0)).unique([task.key, "prediction"], keep="first")
    return {"products": products.height, "ranked": judge(task, truth, ranked), "chance": judge(task, truth, shuffled)}


def live():
    """A top ten among gowalla's 40,981 places, through `Live`, for one user after another."""
    accuracy(["gowalla"], 1)
    users = truth_of("gowalla")["user_id"].unique().sort().sample(sized(1000, 5), seed=0)
    with (
        tempfile.TemporaryDirectory() as folder,
        propsage.Live(model_of("gowalla", 0), Path(folder, "store")) as served,
    ):
        costs = []
        for user in users:
            start = time.perf_counter(), time.process_time()
            served.score(at=[{"user_id": user}], top=10)
            costs.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    p50, p99 = 1000 * np.quantile(costs, [0.5, 0.99], axis=0)
    print_table(
        ["Live top ten", "p50, ms", "p99, ms", "CPU p50, ms"],
        [["gowalla", *(f"{ms:.1f}" for ms in (p50[0], p99[0], p50[1]))]],
    )


def growth():
    """A fit and everyone's answers on the made-up market, and on one with ten times the customers and products."""
    rows = []
    for purchases in sized((40_000, 400_000), (600,)):
        with tempfile.TemporaryDirectory() as folder:
            source, model = Path(folder, "market"), Path(folder, "model")
            source.mkdir()
            market = make_market(purchases)
            for name, frame in market.items():
                frame.write_parquet(source / f"{name}.parquet")
            used = cpu_seconds()
            fit = watched(propsage_command("fit", source, "--query", MARKET_QUERY, "-o", model), quiet=True)
            answers = watched(propsage_command("predict", model, "-o", Path(folder, "ranked.parquet")), quiet=True)
        costs = fit["seconds"], answers["seconds"], cpu_seconds() - used, max(fit["peak_mb"], answers["peak_mb"])
        rows.append(
            [*(f"{market[name].height:,}" for name in ("customers", "products")), *(f"{cost:.0f}" for cost in costs)]
        )
    print_table(["Customers", "Products", "Fit, s", "Answers, s", "CPU, s", "Peak, MB"], rows)


def main():
    parser = parts_parser(__doc__, PARTS)
    parser.add_argument("--task", action="append", choices=TASKS)
    parser.add_argument("--seeds", type=int, default=sized(3, 1))
    parser.add_argument(
        "--implicit", metavar="PYTHON", help="the interpreter of an environment with implicit and Polars"
    )
    parser.add_argument("--kumo", metavar="PYTHON", help="the interpreter of Kumo Engine's environment")
    parser.add_argument("--peers-only", action="store_true", help="time the peers alone")
    options = parser.parse_args()
    parts = options.parts or PARTS
    names = options.task or sized(list(TASKS), ["gowalla"])
    if "accuracy" in parts:
        accuracy(names, options.seeds)
    for part, title in ((absent, "gowalla, Recall@20"), (unsold, "Products never sold, MAP@10")):
        if part.__name__ in parts:
            figures = remembered(f"ranking/{part.__name__}", part)
            print_table(["", *figures], [[title, *(f"{figure:.4g}" for figure in figures.values())]])
    if "timing" in parts:
        timing(names, options)
    if "live" in parts:
        live()
    if "growth" in parts:
        growth()


if __name__ == "__main__":
    main()
