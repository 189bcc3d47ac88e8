"""Windows and spans against a slow reading of their names, and the trees that learn from them."""

import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import propsage
from propsage.example import make_shop, split_shop
from propsage.questions.examples import examples_of
from propsage.training.selection import find_drifting

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = {"width": 16, "max_epochs": 1, "blend": False}


@pytest.fixture(scope="module")
def busy():
    """Few devices, so that windows fill; and a date that comes two days after each third payment."""
    tables, number = make_shop(900), pl.int_range(pl.len())
    tables["payments"] = tables["payments"].with_columns(
        device_id=pl.format("d{}", number * number % 7),
        settled_at=pl.when(number % 3 == 0).then(pl.col("created_at") + timedelta(days=2)),
    )
    old, new = split_shop(tables)
    return (
        tables,
        new,
        propsage.fit(old, "payments.is_fraud", time="payments.created_at", label_delay="5d", settings=QUICK),
    )


def test_summaries_are_what_their_names_say(busy):
    tables, new, model = busy
    for row, found in zip(
        new["payments"].rows(named=True)[::20], model.embed(new, summaries=True).rows(named=True)[::20], strict=True
    ):
        now = row["created_at"]
        earlier = tables["payments"].filter(pl.col("created_at") < now, device_id=row["device_id"]).reverse()
        known = earlier.filter(pl.col("created_at") + timedelta(days=5) < now)
        wanted = {
            "payments: amount": row["amount"],
            "user_id: age": tables["users"].filter(user_id=row["user_id"])["age"].item(),
            "device_id > payments.device_id: count": earlier.height,
        }
        for size in (4, 16, 64):
            wanted |= {
                f"device_id > payments.device_id, last {size}: {name}": value
                for name, value in {
                    "amount": earlier["amount"].head(size).mean(),
                    "time since the oldest": (now - earlier["created_at"].head(size).min()).total_seconds(),
                    "known is_fraud": known["is_fraud"].head(size).mean(),
                    "distinct card_id": earlier["card_id"].head(size).n_unique(),
                    "with this user_id": (earlier["user_id"].head(size) == row["user_id"]).sum(),
                    "time since settled_at": -2 * 86_400,
                }.items()
            }
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-6)
        assert found["payments: time since settled_at"] is None


def test_spans_are_what_their_names_say(busy):
    tables, new, model = busy
    title = "device_id > payments.device_id"
    summaries = model.embed(new, summaries=True)
    spans = {name.split(", last ")[1].split(":")[0] for name in summaries.columns if name.startswith(f"{title}, ")}
    days = [int(span[:-1]) for span in spans if span.endswith("d")]
    checked = set()
    for row, found in zip(new["payments"].rows(named=True)[::20], summaries.rows(named=True)[::20], strict=True):
        now = row["created_at"]
        earlier = tables["payments"].filter(pl.col("created_at") < now, device_id=row["device_id"])
        first = (now - earlier["created_at"].min()).total_seconds()
        assert found[f"{title}: time since the first"] == pytest.approx(first, rel=1e-6)
        for span in days:
            inside = earlier.filter(pl.col("created_at") >= now - timedelta(days=span))
            known_for = now - (pl.col("created_at") + timedelta(days=5))
            known = earlier.filter(known_for.is_between(timedelta(0), timedelta(days=span), closed="right"))
            amounts = inside["amount"]
            spread = amounts.std(ddof=0)
            wanted = {
                "count": inside.height,
                "total of amount": amounts.sum(),
                "greatest amount": amounts.max(),
                "this amount over the mean": row["amount"] / amounts.mean() if inside.height else None,
                "this amount in deviations from the mean": (row["amount"] - amounts.mean()) / spread
                if spread
                else None,
                "distinct times": inside["created_at"].n_unique(),
                "distinct card_id": min(inside["card_id"].n_unique(), 64),
                "with this user_id": (inside["user_id"] == row["user_id"]).sum(),
                "known is_fraud": known["is_fraud"].mean(),
                "total of known is_fraud": known["is_fraud"].sum(),
            }
            for name, value in wanted.items():
                if (column := f"{title}, last {span}d: {name}") in found:
                    assert found[column] == (None if value is None else pytest.approx(value, rel=1e-4)), column
                    checked.add(name)
    assert checked == set(wanted)


def test_some_summaries_are_the_same_as_among_all(busy):
    """The kernels skip what no chosen summary needs."""
    bundle = busy[2]._bundle
    summarizer = bundle.description.summarizer
    nodes = np.flatnonzero(bundle.graph.base.table == bundle.description.table).astype(np.int32)[-40:]
    examples = examples_of(bundle.graph, bundle.description.table, nodes)
    every = summarizer.summarize(bundle.graph, examples)
    generator = np.random.default_rng(0)
    for count in (1, 3, 10, 50):
        columns = np.sort(generator.choice(every.shape[1], count, replace=False))
        some = summarizer.only(columns.tolist()).summarize(bundle.graph, examples)
        np.testing.assert_array_equal(some, every[:, columns])


def test_a_count_over_all_time_drifts_and_a_steady_value_does_not():
    generator = np.random.default_rng(0)
    old, new = (np.column_stack([start + np.arange(500), generator.normal(size=500)]) for start in (0, 400))
    assert find_drifting(old, new).tolist() == [True, False]


def test_the_network_alone_learns_what_only_the_summaries_show():
    """The cause is a total over 40 rows, of which the network's subgraph has one."""
    generator = np.random.default_rng(0)
    start = datetime(2024, 1, 1)
    users = generator.integers(20, size=2000)
    payments = pl.DataFrame(
        {
            "payment_id": range(2000),
            "user_id": [f"u{user}" for user in users],
            "created_at": [start + timedelta(hours=hour) for hour in range(2000)],
            "amount": generator.normal(100, 20, 2000).round(2),
        }
    )
    total = pl.col("amount").rolling_sum_by("created_at", "30d", closed="left").over("user_id").fill_null(0)
    tables = {"payments": payments.with_columns(is_fraud=total > total.median())}
    scores = {}
    for count in (0, 64):
        settings = {"summaries": count, "fanout": 1, "context": False, "max_epochs": 6, "study": False, "audit": False}
        (network,) = propsage.fit(tables, "payments.is_fraud", settings=settings).report.networks
        scores[count] = network.epochs[network.best_epoch - 1].score
    assert scores[64] > 0.9 > 0.8 > scores[0]


def test_summaries_have_identical_bits_alone_together_and_from_a_new_base(busy, monkeypatch):
    _, new, model = busy
    together, keys = model.embed(new, summaries=True), new["payments"].select("payment_id")
    assert pl.concat(model.embed(new, at=keys[row], summaries=True) for row in range(0, 180, 30)).equals(
        together.gather_every(30)
    )
    monkeypatch.setattr("propsage.graph.layered._MOST_REPLACED", -1)
    monkeypatch.setattr("propsage.trees.summaries._WORTH_THREADS", 7)
    monkeypatch.setattr("propsage.trees.windows.RowWindows.batch_size", 7)
    assert model.embed(new, at=keys.reverse(), summaries=True).equals(together.reverse())


def test_a_row_asked_about_later_does_not_count_its_own_label(busy):
    _, new, model = busy
    row = new["payments"].head(1)
    at = row.select("payment_id", pl.col("created_at") + timedelta(days=30))
    first, second = (
        model.embed({"payments": row.with_columns(is_fraud=label)}, at=at, summaries=True) for label in (0, 1)
    )
    assert first.equals(second)


def test_the_refit_moves_the_cutoff_and_not_the_reported_scores(shop):
    plain, refitted = (
        propsage.fit(shop[0], "payments.is_fraud", settings=QUICK | {"refit": refit}) for refit in (False, True)
    )
    held = shop[0]["payments"].tail(plain.report.validation.rows)
    assert refitted.report.validation == plain.report.validation
    assert plain.evaluate({"payments": held}).metrics == pytest.approx(plain.report.validation.metrics)
    assert (plain.evaluate({"payments": held}).in_sample, refitted.evaluate({"payments": held}).in_sample) == (
        0,
        held.height,
    )
    assert not refitted.predict(shop[1]).equals(plain.predict(shop[1]))


@pytest.mark.parametrize("kind", ["multiclass", "multilabel", "regression", "many rows"])
def test_trees_learn_each_task(kind, monkeypatch):
    """The label follows the device's previous amount."""
    if kind == "many rows":
        monkeypatch.setattr("propsage.training.boosting._LARGE", 500)
        monkeypatch.setattr("propsage.training.selection._MOST_USEFUL", 5)
        monkeypatch.setattr("propsage.training.selection._MOST_STEADY", 0)
    payments = make_shop(1500)["payments"].select(
        "payment_id", "created_at", "amount", device_id=pl.format("d{}", pl.int_range(1500) % 50)
    )
    before = pl.col("amount").log().shift().over("device_id")
    label = {
        "multiclass": pl.format("size {}", before.clip(2, 4).floor().cast(int)),
        "multilabel": pl.concat_list(
            pl.when(before > 3).then(pl.lit("big")), pl.when(before > 4).then(pl.lit("huge"))
        ).list.drop_nulls(),
    }.get(kind, before)
    payments = payments.with_columns(y=label)
    model = propsage.fit({"payments": payments.head(1200)}, "payments.y", settings=QUICK)
    held = model.evaluate({"payments": payments.tail(300)})
    assert model.report.trees.share > 0.5
    assert (model.report.trees.summaries == 5) == (kind == "many rows")
    assert held.metrics["mae"] < held.baseline["mae"] / 3 if "mae" in held.metrics else held.metrics["micro_f1"] > 0.9


def test_rows_with_no_times_have_totals_and_extremes_and_no_labels():
    boxes = pl.DataFrame({"box_id": range(30), "bad": [0, 1] * 15})
    items = pl.DataFrame(
        {"box_id": np.arange(200) % 29, "size": np.arange(200.0) % 7 + 0.5, "color": ["red", "blue"] * 100}
    )
    model = propsage.fit({"boxes": boxes, "items": items}, "boxes.bad", epochs=1)
    found = model.embed(summaries=True).rename(lambda name: name.removeprefix("boxes > items.box_id: "))
    wanted = items.group_by("box_id", maintain_order=True).agg(
        pl.len().alias("count"),
        pl.col("size").mean(),
        pl.col("size").min().alias("least size"),
        pl.col("size").max().alias("greatest size"),
        (pl.col("color") == "red").sum().alias("total of color = red"),
    )
    np.testing.assert_allclose(found[wanted.columns].head(29).to_numpy(), wanted.to_numpy(), rtol=1e-6)
    assert found[wanted.columns].row(29) == (29, 0, None, None, None, 0)
    assert not [name for name in found.columns if "bad" in name]


def test_a_model_whose_trees_have_all_the_say_scores_without_torch(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("propsage.training.shares._SHARES", (1.0,))
    model = propsage.fit(shop[0], "payments.is_fraud", settings=QUICK)
    model.save(tmp_path / "model")
    shop[1]["payments"].write_csv(tmp_path / "payments.csv")
    program = "import sys, propsage; propsage.load('model').write('out.csv', 'payments.csv'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split()
    assert not {"lightgbm", "torch"} & set(loaded)
    assert pl.read_csv(tmp_path / "out.csv")["probability"].equals(
        model.predict(tmp_path / "payments.csv")["probability"]
    )
