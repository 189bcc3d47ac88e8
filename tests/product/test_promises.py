"""The six promises, each stated once and run against every kind of model."""

import json
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
import torch
from commands import run
from numpy.testing import assert_allclose
from safetensors.torch import load

import propsage
from propsage.example import make_shop, split_shop
from propsage.kernels import launch

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@dataclass(frozen=True, eq=False)
class Recipe:
    dated: bool
    preset: str | None = None
    settings: dict = field(default_factory=dict)
    blended: bool = False  # with every part that a fixed number of epochs leaves out

    def shape(self, tables):
        """Adds a table of edges with attributes and a table that inherits times; without times, takes them out."""
        payments = tables["payments"]
        number = pl.col("payment_id").str.slice(1).cast(pl.Int64)
        logins = payments.filter(number % 3 == 0).select(
            "user_id", "device_id", logged_at=pl.col("created_at") - timedelta(seconds=1), seconds=pl.col("amount") * 3
        )
        lines = payments.filter(number % 2 == 0).select("payment_id", line_id=number, price=pl.col("amount") / 2)
        tables = tables | {"logins": logins, "lines": lines}
        return (
            tables
            if self.dated
            else {name: frame.drop("created_at", "logged_at", strict=False) for name, frame in tables.items()}
        )

    def fit(self, tables, seed=0, **options):
        options = {"label_delay": "1d" if self.dated else None, "epochs": 3} | options
        settings = {"width": 16, "learning_rate": 0.01} | self.settings
        if self.blended:
            settings |= {"max_epochs": options.pop("epochs"), "refit": "labels" not in options}
        target = None if "labels" in options else "payments.is_fraud"
        with patch("propsage.training.loop._SHARES", (0.5,)):  # every part has a share, so every part is tested
            return propsage.fit(tables, target, preset=self.preset, settings=settings, seed=seed, **options)


RECIPES = {
    "default, dated": Recipe(True, blended=True),
    "default, dated, one network": Recipe(True),
    "default, whole graph": Recipe(False, blended=True),
    "default, sampled": Recipe(False, settings={"mode": "sampled", "fanout": 2}),
    "propinit, dated": Recipe(True, "propinit"),
    "propinit, whole graph": Recipe(False, "propinit"),
    "hetsage, dated": Recipe(True, "hetsage"),
    "hetsage, undated": Recipe(False, "hetsage"),
    "gat over sums": Recipe(True, settings={"encoder": "gat", "propagation": "sum", "nested": True, "budget": 4}),
    "mlp over means": Recipe(False, "propinit", {"encoder": "mlp", "propagation": "mean", "labels": True}),
}
DATED = [name for name, recipe in RECIPES.items() if recipe.dated]
every_model = pytest.mark.parametrize("name", RECIPES)
dated_models = pytest.mark.parametrize("name", DATED)


@cache
def fitted(name):
    """The model, its history, and later rows with their labels."""
    old, new = map(RECIPES[name].shape, split_shop(make_shop(700, seed=1)))
    return RECIPES[name].fit(old), old, new


def scores(model, tables=None, **options):
    return model.predict(tables, **options).sort("payment_id")["probability"].to_numpy()


def same(got, wanted):
    assert np.ptp(wanted) > 1e-4 or len(wanted) == 1, "a constant score would pass anything"
    assert_allclose(got, wanted, atol=1e-5, rtol=0)


def flipped(payments, where):
    return payments.with_columns(is_fraud=pl.when(where).then(1 - pl.col("is_fraud")).otherwise("is_fraud"))


def weights(model, folder):
    model.save(folder)
    return (folder / "weights.safetensors").read_bytes(), json.loads((folder / "trees.json").read_text())


def test_the_blended_dated_model_leans_on_its_trees():
    assert fitted("default, dated")[0].report.trees.share > 0


@every_model
def test_1_a_row_of_unknowns_gets_a_finite_score(name):
    model, _, new = fitted(name)
    strangers = {key: pl.lit(f"never seen {key}") for key in ("user_id", "card_id", "device_id")}
    (score,) = scores(model, {"payments": new["payments"].head(1).with_columns(**strangers).drop("is_fraud")})
    assert 0 < score < 1


@every_model
def test_2_row_order_batch_and_thread_count_change_nothing(name, monkeypatch):
    model, _, new = fitted(name)
    wanted = scores(model, new)
    shuffled = {table: frame.sample(fraction=1, shuffle=True, seed=0) for table, frame in reversed(new.items())}
    same(scores(model, shuffled), wanted)
    keys = new["payments"].select("payment_id").sort("payment_id")
    same(np.concatenate([scores(model, new, at=keys[row]) for row in range(6)]), wanted[:6])
    monkeypatch.setattr(launch, "_WORTH_A_THREAD", 1)
    for count in (1, 5):
        monkeypatch.setattr(launch, "threads", lambda count=count: count)
        same(scores(model, new), wanted)


@every_model
def test_2_a_reload_and_the_command_line_give_the_same_scores(name, tmp_path):
    model, _, new = fitted(name)
    model.save(tmp_path / "model")
    before = {path: path.read_bytes() for path in (tmp_path / "model").rglob("*.*")}
    for table, frame in new.items():
        frame.write_csv(tmp_path / f"{table}.csv")
    assert run("predict", tmp_path / "model", *tmp_path.glob("*.csv"), "-o", tmp_path / "out.parquet").status == 0
    same(pl.read_parquet(tmp_path / "out.parquet").sort("payment_id")["probability"], scores(model, new))
    same(scores(propsage.load(tmp_path / "model"), new), scores(model, new))
    assert {path: path.read_bytes() for path in before} == before


@every_model
def test_2_other_calls_and_rows_sent_again_change_nothing(name):
    model, old, new = fitted(name)
    first = {"payments": new["payments"].tail(5)}
    wanted = scores(model, first)
    together = scores(model, new)
    same(scores(model, first), wanted)
    same(scores(model, [old, new], at=new["payments"].select("payment_id")), together)


@every_model
def test_2_the_same_seed_fits_the_same_model_from_rows_in_any_order(name, tmp_path):
    model, old, _ = fitted(name)
    shuffled = {table: frame.sample(fraction=1, shuffle=True, seed=0) for table, frame in reversed(old.items())}
    assert weights(RECIPES[name].fit(shuffled), tmp_path / "a") == weights(model, tmp_path / "b")
    assert weights(RECIPES[name].fit(old, seed=1), tmp_path / "a") != weights(model, tmp_path / "b")


@dated_models
def test_2_dated_rows_score_one_by_one_as_they_do_in_one_file(name):
    model, _, new = fitted(name)
    payments = new["payments"].head(25)
    in_turn = [model.predict(new | {"payments": payments.head(count)})["probability"][-1] for count in range(1, 26)]
    same(in_turn, model.predict(new | {"payments": payments})["probability"].to_numpy())


@dated_models
def test_3_later_rows_change_no_score(name):
    model, _, new = fitted(name)
    early = new["payments"].head(40)
    # The same users, cards and devices again, all fraud: some at the very instant of the last row, some later.
    again = early.with_columns(
        pl.col("payment_id") + "x", is_fraud=pl.lit(1, pl.Int8), created_at=early["created_at"].max()
    )
    later = new | {"payments": pl.concat([new["payments"], again])}
    present = new | {"payments": early, "logins": new["logins"].filter(pl.col("logged_at") < early["created_at"].max())}
    same(scores(model, later, at=early.select("payment_id")), scores(model, present))


@dated_models
def test_3_rows_after_the_cutoff_change_nothing_that_is_fitted(name, tmp_path):
    _, old, new = fitted(name)
    rows = old["payments"].with_row_index()
    labels = rows.head(500).select(
        "payment_id",
        label="is_fraud",
        split=pl.when(pl.col("index") < 400).then(pl.lit("train")).otherwise(pl.lit("val")),
    )
    plain = old | {"payments": old["payments"].drop("is_fraud")}
    changed = rows.with_columns(amount=pl.when(pl.col("index") >= 400).then(1e6).otherwise("amount")).drop("index")
    more = {table: pl.concat([frame, new[table]]) for table, frame in (old | {"payments": changed}).items()}
    more["payments"] = more["payments"].drop("is_fraud")
    models = [RECIPES[name].fit(tables, labels=labels, epochs=1) for tables in (plain, more)]
    first, second = (weights(model, tmp_path / "model")[0] for model in models)
    # The changed rows are validation rows, which may choose another blend.
    assert all(torch.equal(value, load(second)[part]) for part, value in load(first).items() if part != "shares")
    early = plain["payments"].head(400).select("payment_id")
    assert models[0].embed(at=early, summaries=True).equals(models[1].embed(at=early, summaries=True))
    assert np.datetime64(models[0].report.cutoff.removesuffix(" UTC")) == rows["created_at"][399]


@every_model
def test_3_scores_of_training_rows_are_reported_as_in_sample(name):
    model, old, new = fitted(name)
    for tables, count in ((new, None), ({"payments": old["payments"].head(7)}, 7)):
        model.predict(tables, notes=(notes := []))
        assert next((note.count for note in notes if "in-sample" in note.text), None) == count


@every_model
def test_4_a_rows_own_label_never_reaches_its_score(name):
    model, old, new = fitted(name)
    for row in [*old["payments"].filter(is_fraud=1).tail(3).iter_slices(1), *new["payments"].head(2).iter_slices(1)]:
        variants = row, flipped(row, pl.lit(True)), row.drop("is_fraud")
        assert np.ptp([scores(model, {"payments": variant}) for variant in variants]) < 1e-6


@pytest.mark.parametrize("name", [name for name in RECIPES if name.startswith(("default", "hetsage"))])
def test_4_but_neighbours_labels_do(name):
    model, _, new = fitted(name)
    assert (
        np.abs(scores(model, new | {"payments": flipped(new["payments"], pl.lit(True))}) - scores(model, new)).max()
        > 1e-4
    )


@every_model
def test_4_test_labels_never_reach_the_model(name, tmp_path):
    _, old, _ = fitted(name)
    payments, test = old["payments"], pl.int_range(pl.len()) % 5 == 0
    saved = []
    for rows in (payments, flipped(payments, test)):
        labels = rows.select(
            "payment_id", label="is_fraud", split=pl.when(test).then(pl.lit("test")).otherwise(pl.lit("train"))
        )
        model = RECIPES[name].fit(old | {"payments": payments.drop("is_fraud")}, labels=labels, epochs=2)
        saved.append((weights(model, tmp_path / "model"), scores(model).tolist(), model.report.test.metrics["auroc"]))
    assert saved[0][:2] == saved[1][:2]
    assert saved[0][2] == pytest.approx(1 - saved[1][2])


@dated_models
def test_4_a_label_is_an_input_only_once_it_is_known(name):
    model, _, new = fitted(name)
    first = new["payments"].head(1)

    def effect(gap):
        second = first.with_columns(pl.col("created_at") + gap, payment_id=pl.lit("second"))
        either = (pl.concat([row, second]) for row in (first, flipped(first, pl.lit(True))))
        return np.ptp([scores(model, {"payments": rows}, at=second.select("payment_id")) for rows in either])

    assert effect(timedelta(days=1)) == 0
    assert (effect(timedelta(days=1, microseconds=1)) > 0) == model.settings.labels


@dated_models
def test_4_with_no_label_time_neighbours_labels_are_off(name):
    _, old, new = fitted(name)
    model = RECIPES[name].fit(old, label_delay=None, epochs=1)
    same(scores(model, new | {"payments": flipped(new["payments"], pl.lit(True))}), scores(model, new))
    assert any("--label-delay" in note.text for note in model.report.notes) == model.settings.labels


@every_model
def test_5_weights_do_not_grow_with_rows(name, tmp_path):
    large = RECIPES[name].fit(RECIPES[name].shape(make_shop(3000, seed=2)), epochs=1)
    assert sum(large.report.nodes.values()) > 4 * sum(fitted(name)[0].report.nodes.values())
    assert len(weights(large, tmp_path / "a")[0]) == len(weights(fitted(name)[0], tmp_path / "b")[0])


@every_model
def test_6_whatever_is_dropped_coerced_or_unmatched_is_counted(name):
    model, _, new = fitted(name)
    row = pl.int_range(pl.len())
    payments = new["payments"].with_columns(
        amount=pl.when(row < 2).then(pl.lit("lots")).otherwise(pl.col("amount").cast(pl.String)),
        user_id=pl.when(row < 3).then(pl.lit("nobody")).otherwise("user_id"),
        card_id=pl.when(row >= 4).then("card_id"),
        surprise=1,
    )
    users = new["users"].with_columns(country=pl.when(row < 5).then(pl.lit("Atlantis")).otherwise("country"))
    model.predict(new | {"payments": payments, "users": users, "refunds": users.head(6)}, notes=(notes := []))
    assert {(note.kind, note.place, note.count) for note in notes} >= {
        ("dropped", "payments", 1),
        ("coerced", "payments.amount", 2),
        ("unmatched", "payments.user_id", 3),
        ("unmatched", "payments.card_id", 4),
        ("unmatched", "users.country", 5),
        ("dropped", "refunds", 6),
    }
    assert {"payments.user_id", "payments.device_id"} <= {
        note.place for note in model.report.notes if note.kind == "guessed"
    }
