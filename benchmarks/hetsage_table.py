"""HetSAGE's Table 1 over ten random 80/20 splits: by its authors' protocol, by an honest one, and with our default.

python benchmarks/hetsage_table.py [WORDS]...    only the rows whose names hold one of the words
"""

import sys
import warnings
from functools import cache, partial
from unittest.mock import patch

import datasets
import polars as pl
import torch
from harness import mean_and, print_table, remembered, sized

import propsage
from propsage.training import blending

# Name: the data, whether neighbours' labels are inputs, and the paper's figure.
ROWS = {
    "MUTA188": (datasets.muta188, True, "92.11 ± 4.40"),
    "Cora binary, no words": (partial(datasets.cora, words=False, binary=True), True, "93.68 ± 2.15"),
    "Cora binary, no labels": (partial(datasets.cora, binary=True), False, "92.92 ± 0.98"),
    "Cora binary": (partial(datasets.cora, binary=True), True, "91.98 ± 2.91"),
    "Cora 7 classes, no words": (partial(datasets.cora, words=False), True, "88.17 ± 0.86"),
    "Cora 7 classes, no labels": (datasets.cora, False, "81.85 ± 0.58"),
    "Cora 7 classes": (datasets.cora, True, "83.38 ± 1.44"),
    "MovieLens-100K": (datasets.movielens, True, "not comparable"),
}


@cache
def load(name):
    tables, schema, labels = ROWS[name][0]()
    return (
        tables,
        schema,
        labels.with_columns(pl.format("class {}", "label").alias("label")),
    )  # a softmax, as in the paper


def authors(name, seed):
    """For comparison only: the best epoch on the test rows, whose labels neighbours read; batch statistics."""
    tables, schema, labels = load(name)
    train, test = datasets.hold_out(labels, seed)
    labels = pl.concat([train.with_columns(split=pl.lit("train")), test.with_columns(split=pl.lit("val"))])
    with (
        patch.object(blending, "without_labels", lambda graph, nodes: graph),
        patch.object(torch.nn, "BatchNorm1d", partial(torch.nn.BatchNorm1d, track_running_stats=False)),
    ):
        model = propsage.fit(
            tables, labels=labels, schema=schema, preset="hetsage", settings={"labels": ROWS[name][1]}, seed=seed
        )
    scores = [epoch.score for epoch in model.report.networks[0].epochs]
    return {"accuracy": max(scores), "last": scores[-1]}


def honest(name, seed, preset):
    tables, schema, labels = load(name)
    train, test = datasets.hold_out(labels, seed)
    model = propsage.fit(
        tables, labels=train, schema=schema, preset=preset, settings={"labels": ROWS[name][1]}, seed=seed
    )
    return {"accuracy": model.evaluate(labels=test).metrics["accuracy"]}


def logistic(seed):
    """Logistic regression on who rated what, with its penalty chosen by cross-validation on the training users."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    tables, _, labels = load("MovieLens-100K")
    rated = tables["ratings"].with_columns(rating=1).pivot("item_id", index="user_id", values="rating").fill_null(0)
    train, test = (part.join(rated, "user_id") for part in datasets.hold_out(labels, seed))
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.003, 0.01, 0.03, 0.1, 1]}, scoring="neg_log_loss")
    best = search.fit(train[:, 2:].to_numpy(), train["label"].to_numpy()).best_estimator_
    return {"accuracy": best.score(test[:, 2:].to_numpy(), test["label"].to_numpy())}


def ten(title, work, field="accuracy"):
    return mean_and(
        "deviation",
        [remembered(f"table1/{title} {seed}", partial(work, seed=seed))[field] for seed in range(sized(10, 1))],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    names = [name for name in ROWS if any(words in name for words in sys.argv[1:] or [sized("", "MUTA188")])]
    print_table(
        ["Accuracy", "The paper", "Authors' protocol", "Its last epoch", "Honest, preset", "Honest, default"],
        [
            [
                name,
                ROWS[name][2],
                ten(f"{name} authors", partial(authors, name)),
                ten(f"{name} authors", partial(authors, name), "last"),
                ten(f"{name} preset", partial(honest, name, preset="hetsage")),
                ten(f"{name} default", partial(honest, name, preset=None)),
            ]
            for name in names
        ],
    )
    if "MovieLens-100K" in names:
        print("Logistic regression on who rated what:", ten("logistic", logistic))
