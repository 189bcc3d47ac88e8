"""Make format_1.tar.xz: tiny models, a store, a schema file and their scores, as the last format 1 release wrote them.

    git worktree add ../format-1 9fb0d36
    PYTHONPATH=../format-1/src python tests/formats/make_format_1.py

Each case is a folder with a `model`, and a `questions.json` that maps each question's name to the arguments of
`predict`. The answer is beside it, in NAME.scores.parquet. All the data is made up.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

import propsage
from propsage.example import make_shop, split_shop
from propsage.training import boosting, loop

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
SMALL = {"width": 4, "max_epochs": 2, "learning_rate": 0.03, "partitions": (2, 4), "study": False, "twins": 0}
TIMES = ("created_at", "logged_at", "added_at", "reported_at")
NUMBER = pl.col("payment_id").str.slice(1).cast(pl.Int64)
RULES = """\
uses(U, D) :- payments_user_id(P, U), payments_device_id(P, D).
shares_device(U, V) :- uses(U, D), uses(V, D), U \\= V.
large(P) :- payments_amount(P, A), A > 50.
"""


def make_tables():
    """The history and the later rows of a shop in which a quarter of the payments are fraud."""
    shop = make_shop(240, seed=3)
    fraud = (pl.col("is_fraud") == 1) | ((pl.col("amount") > 40) & (NUMBER % 2 == 0))
    shop["payments"] = shop["payments"].with_columns(is_fraud=fraud.cast(pl.Int8))
    return split_shop(shop)


def with_children(tables):
    """Adds one table of each kind that has a rule of its own."""
    payments = tables["payments"]
    earlier = pl.col("created_at") - timedelta(seconds=30)
    return tables | {
        # An edge table, with attributes.
        "logins": payments.filter(NUMBER % 3 == 0).select(
            "user_id", "device_id", logged_at=earlier, seconds=(pl.col("amount") * 3).round()
        ),
        # No key.
        "visits": payments.filter(NUMBER % 4 == 0).select(
            "user_id", added_at=earlier, pages=(pl.col("amount") / 7).round(1)
        ),
        # No time, so it inherits its payment's.
        "lines": payments.filter(NUMBER % 5 < 2).select(
            pl.format("l{}", NUMBER).alias("line_id"), "payment_id", price=(pl.col("amount") / 2).round(2)
        ),
        # At its parent's instant.
        "fees": payments.filter(NUMBER % 7 < 3).select(
            pl.format("f{}", NUMBER).alias("fee_id"), "payment_id", "created_at", fee=(pl.col("amount") / 9).round(2)
        ),
    }


def with_payments(**columns):
    return lambda tables: tables | {"payments": tables["payments"].with_columns(**columns)}


def undated(tables):
    return {name: frame.drop(TIMES, strict=False) for name, frame in tables.items()}


def write_tables(tables, folder):
    folder.mkdir(parents=True)
    for name, frame in tables.items():
        frame.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    return folder


def record(folder, model, questions):
    """Save the model, if there is one, and the answers that the saved model gives."""
    if model is not None:
        model.save(folder / "model")
    (folder / "questions.json").write_text(json.dumps(questions, indent=1))
    for name, question in questions.items():
        arguments = {key: [folder / path for path in paths] for key, paths in question.items() if key == "data"}
        if "frames" in question:
            arguments["data"] = {path.stem: pl.read_parquet(path) for path in (folder / question["frames"]).iterdir()}
        if "at" in question:
            arguments["at"] = folder / question["at"]
        scores = propsage.load(folder / "model").predict(**arguments)
        scores.write_parquet(folder / f"{name}.scores.parquet", compression="uncompressed")
        print(folder.name, name, scores.shape, scores.columns, scores[:, -1].n_unique(), "distinct", flush=True)


def column_case(folder, reshape, target="payments.is_fraud", settings=SMALL, more=(), **options):
    history, later = map(reshape, make_tables())
    write_tables(later, folder / "later")
    history["payments"].select("payment_id").gather_every(5).write_csv(folder / "remembered.csv")
    data = [write_tables(history, folder / "history"), *more]
    model = propsage.fit(data, target, settings=settings, **options)
    record(folder, model, {"later": {"data": ["later"]}, "remembered": {"at": "remembered.csv"}})


def labels_case(folder, reshape, labels, **options):
    history, later = (reshape(tables | {"payments": tables["payments"].drop("is_fraud")}) for tables in make_tables())
    known, asked = (labels(tables["payments"]) for tables in make_tables())
    write_tables(later, folder / "later")
    known.write_csv(folder / "labels.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    asked.drop("label").write_csv(folder / "asked.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    model = propsage.fit(write_tables(history, folder / "history"), labels=folder / "labels.csv", **options)
    record(folder, model, {"asked": {"data": ["later"], "at": "asked.csv"}})


def frames_case(folder):
    """In frames, format 1 read "N/A" as a category and "NULL" as a key."""

    def reshape(tables):
        users = tables["users"].with_columns(pl.col("country").replace({"DE": "N/A", "FR": "N/A"}))
        device = pl.when(NUMBER % 4 == 0).then(pl.lit("NULL")).otherwise("device_id")
        channel = pl.when(pl.col("amount") > 40).then(pl.lit("N/A")).otherwise(pl.lit("web"))
        return with_payments(device_id=device, channel=channel)(tables) | {"users": users}

    history, later = map(reshape, make_tables())
    (folder / "later").mkdir(parents=True)
    for name, frame in later.items():
        frame.write_parquet(folder / "later" / f"{name}.parquet", compression="uncompressed")
    model = propsage.fit(history, "payments.is_fraud", label_delay="1d", settings=SMALL)
    record(folder, model, {"later": {"frames": "later"}})


def logic_case(folder):
    folder.mkdir()
    shutil.copy(EXAMPLES / "more_necklaces.pl", folder)
    model = propsage.fit(EXAMPLES / "necklaces", settings=SMALL | {"blend": False})
    record(folder, model, {"later": {"data": ["more_necklaces.pl"]}})


def store_case(folder, dated):
    """`original` is the model from before the deletions, which rewrote `model`."""
    folder.mkdir()
    for name in ("model", "original"):
        shutil.copytree(dated / "model", folder / name)
    shutil.copytree(dated / "history", folder / "history")
    history, later = map(with_children, make_tables())
    payments = later.pop("payments")
    first_user, second_user = history["payments"]["user_id"].unique(maintain_order=True).tail(2)
    with propsage.Live(folder / "model") as live:
        live.add(later, request_id="parents")
        live.add({"payments": payments.head(20)}, request_id="labelled")
        for row in payments.slice(20, 20).drop("is_fraud").iter_slices(1):
            live.score({"payments": row}, store=True)
        live.change({"payments": [{"payment_id": "p213", "is_fraud": 1}, {"payment_id": "p195", "amount": 900.0}]})
        live.change({"payments": [{"payment_id": "p190", "is_fraud": 1}, {"payment_id": "p188", "amount": 700.0}]})
        live.change({"users": [{"user_id": first_user, "age": 99}]}, request_id="birthday")
        live.add({"payments": payments.slice(3, 1).drop("is_fraud").with_columns(amount=1.5)})
        live.remove({"payments": [{"payment_id": "p200"}, {"payment_id": "p185"}]}, request_id="deletion")
        live.remove({"users": [{"user_id": second_user}]})
        live.remove({"visits": pl.concat([history["visits"].tail(1), later["visits"].head(1)])})
        live.remove({"logins": pl.concat([history["logins"].tail(1), later["logins"].head(1)])})
    (folder / "model.store.lock").unlink()
    payments.slice(40).drop("is_fraud").write_csv(folder / "payments.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    (folder / "writes.json").write_text(json.dumps({"patched user": first_user, "deleted user": second_user}))
    questions = {"stored": {"data": ["model.store"]}, "later": {"data": ["model.store", "payments.csv"]}}
    record(folder, None, questions)
    for suffix in ("-wal", "-shm"):
        (folder / f"model.store{suffix}").unlink(missing_ok=True)


def make_cases(root):
    loop._SHARES = (0.5,)  # so that the networks and the trees all have a say
    boosting._MOST_ROUNDS = 4  # or the forests would be most of the archive
    lean = SMALL | {"blend": False}
    delay = {"label_delay": "1d"}
    column_case(root / "dated", with_children, **delay)
    store_case(root / "store", root / "dated")
    inspect = [sys.executable, "-m", "propsage", "inspect", "history", "-o", "schema.yaml"]
    subprocess.run(inspect, cwd=root / "dated", check=True, stdout=subprocess.DEVNULL)

    reported = pl.col("created_at") + pl.duration(hours=NUMBER % 50 + 1)
    column_case(root / "label_time", with_payments(reported_at=reported), settings=lean, label_time="reported_at")
    column_case(root / "whole_graph", lambda tables: undated(with_children(tables)))
    column_case(root / "sampled", undated, settings=lean | {"mode": "sampled", "fanout": 2})
    for preset in ("propinit", "hetsage"):
        options = {"settings": {"width": 4}, "preset": preset, "epochs": 2}
        column_case(root / preset, undated, **options)
        column_case(root / f"{preset}_dated", with_children, **options, **delay)

    size = pl.when(pl.col("amount") > 50).then(pl.lit("large")).when(NUMBER % 3 == 0).then(pl.lit("odd"))
    tags = pl.concat_list(size.otherwise(pl.lit("plain")), pl.format("tag{}", NUMBER % 2)).list.join(";")
    word = pl.when(pl.col("is_fraud") == 1).then(pl.lit("fraud")).otherwise(pl.lit("legit"))
    outcomes = {
        "multi_class": (size.otherwise(pl.lit("plain")), "category"),
        "multi_label": (tags, "list"),
        "regression": ((pl.col("amount").sqrt() + NUMBER % 7).round(2), "number"),
        "two_words": (word, "category"),
    }
    for name, (outcome, kind) in outcomes.items():
        schema = {"tables": {"payments": {"columns": {"outcome": kind, "is_fraud": "ignore"}}}}
        reshape = with_payments(outcome=outcome)
        column_case(root / name, reshape, "payments.outcome", settings=lean, schema=schema, **delay)

    def counted(column, times):
        return lambda tables: (
            tables | {"payments": tables["payments"].with_columns(times.alias(column)).drop("created_at")}
        )

    hours = (pl.col("created_at") - datetime(2026, 1, 1)).dt.total_hours()
    column_case(root / "steps", counted("step", hours), settings=lean, label_delay=24)
    seconds = pl.col("created_at").dt.epoch("s")
    column_case(root / "epoch", counted("timestamp", seconds), settings=lean, label_delay=86_400)

    def by_user(payments):
        return payments.group_by("user_id", maintain_order=True).agg(label=pl.col("is_fraud").max())

    def by_user_and_time(payments):
        return payments.select("user_id", date="created_at", label="is_fraud")

    def by_pair(payments):
        return payments.group_by("user_id", "card_id", maintain_order=True).agg(label=pl.col("is_fraud").max())

    labels_case(root / "labels_undated", undated, by_user, settings=lean)
    labels_case(root / "labels_dated", dict, by_user_and_time, settings=lean, **delay)
    labels_case(root / "labels_pairs", undated, by_pair, settings=lean)
    frames_case(root / "frames")
    logic_case(root / "logic")
    (root / "rules").mkdir()
    (root / "rules" / "rules.pl").write_text(RULES)
    column_case(root / "rules", dict, settings=lean, more=[root / "rules" / "rules.pl"], **delay)


def anonymous(member):
    """Leaves out the reports' pages, which nothing reads back, and whose files they were."""
    if member.name.endswith("report.html"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    with tempfile.TemporaryDirectory() as scratch:
        make_cases(Path(scratch))
        with tarfile.open(HERE / "format_1.tar.xz", "w:xz", preset=9) as archive:
            for case in sorted(Path(scratch).iterdir()):
                archive.add(case, case.name, filter=anonymous)
