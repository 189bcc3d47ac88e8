"""Each kind of target, column and frame, through fit, predict, evaluate and embed."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn import metrics

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
SMALL = {"settings": {"width": 16}}


def orders_with(label):
    """Orders whose label follows from their user's level. Returns the tables, and the last 200 labels, held back."""
    generator = np.random.default_rng(0)
    level, user = generator.normal(size=400), generator.integers(400, size=800)
    orders = pl.DataFrame(
        {"order_id": range(1000, 1800), "user_id": user, "y": label(level[user] + generator.normal(size=800) / 3)}
    )
    hidden = orders.with_columns(pl.when(pl.col("order_id") < 1600).then("y"))
    return {"users": pl.DataFrame({"user_id": range(400), "level": level}), "orders": hidden}, orders.tail(200)


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True), ("No", "Yes"), ("false", "true"), (0.0, 1.0)])
def test_a_yes_or_no_target_answers_in_its_own_spelling(no, yes):
    tables, truth = orders_with(lambda level: np.where(level > 0, yes, no))
    model = propsage.fit(tables, "orders.y", **SMALL)
    scores = model.predict()
    assert scores.columns == ["order_id", "prediction", "probability"]
    assert scores["order_id"].equals(truth["order_id"])
    assert set(scores["prediction"]) == {no, yes}
    held = model.evaluate({"orders": truth})
    assert held.metrics["auroc"] == pytest.approx(metrics.roc_auc_score(truth["y"] == yes, scores["probability"]))
    assert held.metrics["accuracy"] == (scores["prediction"] == truth["y"]).mean() > 0.8
    assert (held.rows, held.in_sample, held.baseline["auroc"]) == (200, 0, 0.5)


@pytest.mark.parametrize("classes", [["high", "low", "mid"], [0, 1, 2]])
def test_a_multi_class_target(classes):
    tables, truth = orders_with(lambda level: np.array(classes)[np.digitize(level, [-0.5, 0.5])])
    model = propsage.fit(tables, "orders.y", **SMALL)
    scores, held = model.predict(), model.evaluate({"orders": truth})
    assert scores.columns == ["order_id", "prediction", *(f"probability_{name}" for name in classes)]
    assert scores[:, 2:].sum_horizontal().to_numpy() == pytest.approx(1)
    assert held.metrics["accuracy"] == (scores["prediction"] == truth["y"]).mean() > 0.65 > held.baseline["accuracy"]
    assert held.metrics["macro_f1"] == pytest.approx(
        metrics.f1_score(truth["y"], scores["prediction"], average="macro")
    )


def test_a_multi_label_target():
    tables, truth = orders_with(
        lambda levels: [["warm"] * int(level > 0) + ["hot"] * int(level > 0.7) for level in levels]
    )
    model = propsage.fit(tables, "orders.y", **SMALL)
    scores = model.predict()
    assert scores.columns == ["order_id", "prediction", "probability_hot", "probability_warm"]
    assert [] in scores["prediction"].to_list()
    actual, chosen = (
        [[name in row for name in ("hot", "warm")] for row in column] for column in (truth["y"], scores["prediction"])
    )
    assert model.evaluate({"orders": truth}).metrics["micro_f1"] == pytest.approx(
        metrics.f1_score(actual, chosen, average="micro")
    )
    assert metrics.f1_score(actual, chosen, average="micro") > 0.8


def test_a_regression_target():
    tables, truth = orders_with(lambda level: 5000 + 100 * level)
    model = propsage.fit(tables, "orders.y", **SMALL)
    scores, held = model.predict(), model.evaluate({"orders": truth})
    assert scores.columns == ["order_id", "prediction", "median", "low", "high"]
    assert held.metrics["mae"] == pytest.approx((scores["median"] - truth["y"]).abs().mean(), rel=1e-5)
    assert held.metrics["mae"] < held.baseline["mae"] / 2


def test_a_skewed_number_with_many_zeros_adds_up_and_its_interval_holds():
    generator = np.random.default_rng(0)
    level = generator.normal(size=9000).round(3)
    buys = generator.random(9000) < 1 / (1 + np.exp(0.5 - level))
    rows = pl.DataFrame(
        {"id": range(9000), "level": level, "spend": buys * generator.lognormal(3 + level / 2).round(2)}
    )
    settings = {"width": 8, "max_epochs": 3, "twins": 0, "study": False}
    model = propsage.fit({"users": rows.head(4000)}, "users.spend", settings=settings)
    later = rows.tail(5000)
    scores, held = model.predict({"users": later.drop("spend")}), model.evaluate({"users": later})
    assert scores["prediction"].sum() / later["spend"].sum() == pytest.approx(held.metrics["total_ratio"], rel=1e-4)
    assert 0.85 < held.metrics["total_ratio"] < 1.15
    assert scores["median"].sum() < 0.5 * later["spend"].sum()
    assert scores.select(ordered=pl.col("median").is_between("low", "high") & (pl.col("low") >= 0))["ordered"].all()
    assert later["spend"].is_between(scores["low"], scores["high"]).mean() == pytest.approx(0.8, abs=0.06)
    assert held.baseline["rmse"] == pytest.approx(
        ((later["spend"] - rows["spend"].mean()) ** 2).mean() ** 0.5, rel=0.01
    )
    assert held.baseline["mae"] == pytest.approx(later["spend"].mean(), rel=1e-4)


@pytest.mark.parametrize("kind", ["category", "boolean", "date", "text", "list", "vector"])
def test_each_kind_of_column_is_learned_from(kind):
    generator = np.random.default_rng(0)
    cause = generator.random(500) < 0.5
    make = {
        "category": lambda yes, n: "ab"[yes] + str(n % 3),
        "boolean": lambda yes, n: bool(yes),
        "date": lambda yes, n: datetime(1960 + 30 * yes, 1, 1) + timedelta(days=n),
        "text": lambda yes, n: f"Parcel {n} was {'LOST' if yes else 'delivered'}, they said",
        "list": lambda yes, n: [f"tag{n % 5}", *["red"] * yes],
        "vector": lambda yes, n: (generator.normal(size=4) / 4 + [0, yes, 0, 0]).tolist(),
    }[kind]
    rows = pl.DataFrame(
        {
            "id": range(500),
            "x": [make(int(yes), n) for n, yes in enumerate(cause)],
            "y": cause ^ (generator.random(500) < 0.1),
        }
    )
    schema = {"tables": {"rows": {"columns": {"x": kind}}}}
    assert propsage.fit({"rows": rows}, "rows.y", schema=schema, **SMALL).report.validation.metrics["auroc"] > 0.8


def test_scores_come_back_in_the_library_that_the_rows_came_in(shop):
    model = propsage.fit(
        {name: frame.to_pandas() for name, frame in shop[0].items()}, "payments.is_fraud", epochs=1, **SMALL
    )
    wanted = model.predict(shop[1])
    for convert, kind in ((pl.DataFrame.to_pandas, pd.DataFrame), (pl.DataFrame.to_arrow, pa.Table)):
        scores = model.predict({name: convert(frame) for name, frame in shop[1].items()})
        assert isinstance(scores, kind)
        assert pl.DataFrame(scores).equals(wanted)


def test_vectors_are_what_the_scores_are_read_from(shop):
    model = propsage.fit(shop[0], "payments.is_fraud", epochs=2, **SMALL)
    vectors, scores = model.embed(shop[1]), model.predict(shop[1])["probability"].to_numpy()
    assert vectors.columns == ["payment_id", *(f"vector_{place}" for place in range(16))]
    inputs, logits = np.column_stack([vectors[:, 1:].to_numpy(), np.ones(len(scores))]), np.log(scores / (1 - scores))
    assert inputs @ np.linalg.lstsq(inputs, logits)[0] == pytest.approx(logits, abs=1e-4)
    assert model.embed()["payment_id"].equals(shop[0]["payments"]["payment_id"])


def test_the_reported_validation_score_is_what_evaluate_gives(shop):
    model = propsage.fit(shop[0], "payments.is_fraud", epochs=2, **SMALL)
    held = model.evaluate({"payments": shop[0]["payments"].tail(model.report.validation.rows)})
    assert held.metrics == pytest.approx(model.report.validation.metrics)
    assert [len(run.epochs) for run in model.report.networks] == [2]


def test_fitting_leaves_the_callers_random_state_and_threads_alone(shop):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        propsage.fit(shop[0], "payments.is_fraud", epochs=1, **SMALL).predict(shop[1])
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


@pytest.fixture(scope="module")
def churn():
    """Whether a user visits in the coming week. Each user is active for one stretch of time."""
    generator = np.random.default_rng(0)
    start, user = generator.uniform(0, 60, 150), generator.integers(150, size=3000)
    day, zero = start[user] + generator.uniform(0, 40, 3000), datetime(2026, 1, 1)
    visits = pl.DataFrame(
        {"visit_id": range(3000), "user_id": user, "seen_at": [zero + timedelta(days=when) for when in day]}
    )
    labels = pl.DataFrame(
        {
            "user_id": who,
            "date": zero + timedelta(days=when),
            "label": ((user == who) & (day >= when) & (day < when + 7)).any(),
            "split": part,
        }
        for when, part in zip(range(20, 84, 8), ["train"] * 6 + ["val", "test"], strict=True)
        for who in range(150)
    )
    return {"visits": visits}, labels, propsage.fit({"visits": visits}, labels=labels, label_delay="7d", **SMALL)


def test_examples_with_times_are_learned_and_asked_about_by_key_and_time(churn):
    _, labels, model = churn
    test = labels.filter(split="test")
    scores = model.predict(at=test.select("user_id", "date"))
    assert scores.select("user_id", "date").equals(test.select("user_id", "date"))
    assert metrics.roc_auc_score(test["label"], scores["probability"]) == pytest.approx(
        model.report.test.metrics["auroc"]
    )
    assert model.evaluate(labels=labels).metrics == model.report.test.metrics
    assert model.report.test.metrics["auroc"] > 0.85


def test_questions_never_see_each_other_or_later_rows(churn):
    tables, labels, model = churn
    asked = labels.filter(user_id=3).select("user_id", pl.col("date") + timedelta(days=1))
    asked = pl.concat([asked, asked.head(1), labels.filter(user_id=3).select(asked.columns)])
    alone = [model.predict(at=row)["probability"][0] for row in asked.iter_slices(1)]
    later = tables["visits"].head(50).with_columns(pl.col("visit_id") + 5000, user_id=3, seen_at=asked["date"].max())
    assert model.predict({"visits": later}, at=asked)["probability"].to_list() == pytest.approx(alone, abs=1e-6)


def test_with_no_time_given_everyone_is_scored_as_of_now(churn):
    tables, _, model = churn
    scores = model.predict()
    assert sorted(scores["user_id"]) == list(range(150))
    assert (scores["date"] == tables["visits"]["seen_at"].max() + timedelta(microseconds=1)).all()


def test_examples_about_an_ordered_pair():
    generator = np.random.default_rng(0)
    strength, pairs = (
        generator.normal(size=60),
        generator.permutation([(a, b) for a in range(60) for b in range(a)])[:900],
    )
    first, second = generator.permuted(pairs, axis=1).T
    labels = pl.DataFrame(
        {"first_drug_id": first, "second_drug_id": second, "label": strength[first] > strength[second]}
    )
    model = propsage.fit(
        {"drugs": pl.DataFrame({"drug_id": range(60), "strength": strength})}, labels=labels.head(700), **SMALL
    )
    assert model.evaluate(labels=labels.tail(200)).metrics["accuracy"] > 0.9
