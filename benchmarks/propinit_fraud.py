"""PropInit's Tables V and VI and Figure 2, on stand-ins for its private data. Test nodes are absent in training."""

import statistics
import warnings
from importlib.util import find_spec
from unittest.mock import patch

import datasets
from baselines import available_methods, starting_from
from harness import HERE, RUNS, data, mean_and, print_table, remembered, sized, skip, standard_error

import propsage
from propsage.graph import ALWAYS
from propsage.training import describe

METRICS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1", "auroc": "AUROC"}
STAND_INS = {"cloudwalk": "CloudWalk, features", "bare": "CloudWalk, no features", "yelpchi": "YelpChi, no features"}
ABLATIONS = {
    "partitions": sized([1, 2, 4, 8, 16, 32, 64], [1, 4]),
    "rounds": sized([0, 1, 2, 3, 4, 5], [3]),
    "propagation": sized(["gat", "sum", "mean"], ["gat"]),
}
SEEDS = range(sized(5, 1))
PUBLISHED = {"partitions": 4, "rounds": 3, "propagation": "gat", "encoder": "rgcn"}


def fit_and_test(name, method, seed, changes, present=False):
    with starting_from(method) as settings:
        # The paper's width for its fraud graph, and HGB's learning rate. Fraud is rare, so the threshold is fitted.
        options = {
            "preset": "propinit",
            "seed": seed,
            "settings": {"width": 8, "learning_rate": 0.01, "threshold": None} | settings | changes,
        }
        if name == "yelpchi":
            tables, schema, labels = datasets.yelpchi()
            train, test = datasets.hold_out(labels, seed)
            old, new = ({"reviews": tables["reviews"].join(part, "user_id", "semi")} for part in (train, test))
            options["settings"] |= {"patience": 25, "max_epochs": 200}
            held = propsage.fit(tables if present else old, labels=train, schema=schema, **options).evaluate(
                new, labels=test
            )
        else:
            task = data("tasks", "cloudwalk")
            options["settings"] |= {"features": name == "cloudwalk", "patience": 8}
            model = propsage.fit(task / "history", "transactions.has_cbk", **options)
            held = model.evaluate(task / "new", labels=task / "truth.csv")
    return {metric: held.metrics[metric] or 0.0 for metric in METRICS}


def runs(name, method="PropInit", **changes):
    changes = {setting: value for setting, value in changes.items() if value != PUBLISHED[setting]}
    title = " ".join([name, method, *(f"{setting}={value}" for setting, value in changes.items())])
    return [
        remembered(f"fraud/{title} {seed}", lambda seed=seed: fit_and_test(name, method, seed, changes))
        for seed in SEEDS
    ]


def row(title, results):
    return [title, *(mean_and("error", (run[metric] for run in results)) for metric in METRICS)]


def with_hindsight(name, seed):
    """Partitions as the paper makes them: of a graph that holds the very rows that are being scored."""
    with patch.object(describe, "partition_times", lambda times: (int(times.max()), ALWAYS)):
        return fit_and_test(name, "PropInit", seed, {}, present=True)


def draw():
    from matplotlib.figure import Figure

    figure = Figure((10, 5.5), layout="constrained")
    for name, axes in zip(("cloudwalk", "yelpchi"), figure.subplots(2, 3, sharey="row"), strict=True):
        axes[0].set_ylabel(f"{STAND_INS[name]}\ntest AUROC")
        for axis, (setting, choices), label in zip(axes, ABLATIONS.items(), ["P", "K", "Propagation"], strict=True):
            scores = [[100 * run["auroc"] for run in runs(name, **{setting: choice})] for choice in choices]
            means = [statistics.mean(seeds) for seeds in scores]
            errors = [standard_error(seeds) for seeds in scores]
            axis.errorbar(
                list(map(str, choices)), means, errors, fmt="o" if setting == "propagation" else "o-", capsize=3
            )
            axis.set_xlabel(label)
            axis.grid(alpha=0.3)
            print(name, setting, {choice: round(mean, 1) for choice, mean in zip(choices, means, strict=True)})
    figure.suptitle("PropInit's ablations on stand-in data: means and standard errors of five runs")
    figure.savefig(sized(HERE.parent / "docs" / "images", RUNS) / "propinit-ablations.png", dpi=90)


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    methods = available_methods()
    header = list(METRICS.values())
    print_table(
        ["Table V", *header],
        [row(f"{title}: {method}", runs(name, method)) for name, title in STAND_INS.items() for method in methods],
    )
    two = ("cloudwalk", "yelpchi")
    encoders = [
        row(f"{STAND_INS[name]}: {encoder.upper()}", runs(name, encoder=encoder))
        for name in two
        for encoder in sized(("mlp", "gat", "rgcn"), ["rgcn"])
    ]
    print_table(["Table VI", *header], encoders)
    hindsight = {
        name: [
            remembered(f"fraud/{name} hindsight {seed}", lambda name=name, seed=seed: with_hindsight(name, seed))
            for seed in SEEDS
        ]
        for name in two
    }
    print_table(
        ["Partitions with hindsight", *header], [row(STAND_INS[name], results) for name, results in hindsight.items()]
    )
    if find_spec("matplotlib"):
        draw()
    else:
        skip("the ablations", "matplotlib is not installed")
