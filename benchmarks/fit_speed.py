"""Whole commands, from their start to their end, beside an earlier release. Run it on an idle machine.

python benchmarks/fit_speed.py [CASE]... [--released SOURCE_FOLDER] [--turns N]

The folder is the `src` of a checkout of that release. Both sides run on this interpreter's libraries, in turn.
"""

import compileall
import json
import os
import statistics
import tempfile
from pathlib import Path
from unittest.mock import patch

import polars as pl
from harness import data, parts_parser, print_table, propsage_command, sized, skip, watched

import propsage

PAYMENTS = "--target", "payments.is_fraud", "--label-delay", "3d"


def run(*arguments):
    return watched(propsage_command(*arguments), quiet=True)


def fit_and_test(fitting, testing, folder):
    """The fit is timed, and the test is not."""
    measured = run("fit", *fitting, "-o", folder / "model")
    run("predict", folder / "model", *testing["predict"], "-o", folder / "scores.parquet")
    return measured | {"auroc": auroc(pl.read_parquet(folder / "scores.parquet"), testing["truth"])}


def auroc(scores, truth):
    from sklearn.metrics import roc_auc_score

    key = scores.columns[0]
    label = next(name for name in ("label", "late", "is_fraud") if name in truth.columns)
    joined = scores.cast({key: pl.String}).join(truth.cast({key: pl.String}), key)
    return 100 * roc_auc_score(joined[label], joined["probability"])


def flights(folder):
    task = data("tasks", "flights")
    fitting = task / "history", "--target", "flights.late", "--label-time", "late_known_at"
    return fit_and_test(fitting, {"predict": [task / "new"], "truth": pl.read_csv(task / "truth.csv")}, folder)


def tolokers(folder):
    task = data("tasks", "tolokers")
    truth = pl.read_parquet(task / "labels0.parquet").filter(split="test")
    truth.write_parquet(folder / "asked.parquet")
    fitting = task / "tables", "--labels", task / "labels0.parquet"
    return fit_and_test(fitting, {"predict": ["--at", folder / "asked.parquet"], "truth": truth}, folder)


def payments(folder, count=50_000):
    """The made-up shop, whose history has four fifths of its payments."""
    shop = folder / "shop"
    run("example", shop, "--payments", sized(count, 600))
    testing = {"predict": [shop / "new"], "truth": pl.read_csv(shop / "truth.csv")}
    return fit_and_test([shop / "history", *PAYMENTS], testing, folder)


def five_million(folder):
    return payments(folder, 6_250_000)


def first_run(folder):
    """The README's commands, with no kernel compiled yet."""
    shop = folder / "shop"
    steps = [
        ["example", shop, *sized([], ["--payments", 600])],
        ["fit", shop / "history", *PAYMENTS, "-o", folder / "model"],
        ["predict", folder / "model", shop / "new", "-o", folder / "scores.csv"],
        ["evaluate", folder / "model", shop / "new", "--labels", shop / "truth.csv"],
    ]
    with patch.dict(os.environ, sized({"NUMBA_CACHE_DIR": str(folder / "kernels")}, {})):
        runs = [run(*step) for step in steps]
    return {"seconds": sum(one["seconds"] for one in runs), "peak_mb": max(one["peak_mb"] for one in runs)}


def one_row(folder):
    """`predict` from a new process, by a model that runs a network. It is the median of five."""
    shop = folder / "shop"
    run("example", shop, *sized([], ["--payments", 600]))
    run("fit", shop / "history", *PAYMENTS, "-o", folder / "model")
    if json.loads((folder / "model" / "report.json").read_text())["trees"]["share"] == 1:
        run("fit", shop / "history", *PAYMENTS, "--set", "trees=false", "-o", folder / "model")
    pl.read_csv(shop / "new" / "payments.csv").head(1).write_csv(folder / "payments.csv")
    command = "predict", folder / "model", folder / "payments.csv", "-o", folder / "scores.csv"
    runs = sorted((run(*command) for _ in range(sized(5, 1))), key=lambda one: one["seconds"])
    return runs[len(runs) // 2]


CASES = {case.__name__: case for case in (first_run, one_row, payments, tolokers, flights, five_million)}


def measure(case, source):
    changes = {"PYTHONPATH": source} if source else {}
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, changes):
        return case(Path(folder))


def row(name, sides):
    def medians(field):
        return [statistics.median(one[field] for one in side) for side in sides if field in side[0]]

    def both(field, spelling):
        return " / ".join(format(value, spelling) for value in medians(field))

    seconds = medians("seconds")
    ratio = f"{seconds[1] / seconds[0]:.2f}" if len(sides) == 2 else ""
    return [name, both("seconds", ".1f"), ratio, both("auroc", ".2f"), both("peak_mb", ",.0f"), both("own_mb", ",.0f")]


def main():
    parser = parts_parser(__doc__, list(CASES), "all but the last")
    parser.add_argument("--released", metavar="SOURCE_FOLDER")
    parser.add_argument("--turns", type=int, default=1)
    options = parser.parse_args()
    sources = [None, options.released] if options.released else [None]
    if not options.released:
        skip("the earlier release", "no folder was given for it")

    for source in filter(None, [Path(propsage.__file__).parent, options.released]):
        compileall.compile_dir(source, quiet=1)  # as pip does when it installs a package

    def rows():
        for name in options.parts or sized(list(CASES)[:-1], ["one_row", "payments"]):
            turns = [[measure(CASES[name], source) for source in sources] for _ in range(options.turns)]
            yield row(name, list(zip(*turns, strict=True)))

    header = ["Now / the release", "Seconds", "Times as fast", "Test AUROC", "Peak, MB", "Without pages of files"]
    print_table(header, rows())


if __name__ == "__main__":
    main()
