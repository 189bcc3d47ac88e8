"""Metrics, intervals, slices, folds, rare labels, thresholds and weights."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import propsage
from propsage import tasks
from propsage.evaluation.intervals import Clusters, bootstrap
from propsage.example import make_shop, split_shop
from propsage.questions import Labelled
from propsage.sampling import Examples
from propsage.training import fitting
from propsage.training.calibration import calibrate
from propsage.training.drawing import draw

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = {"width": 16, "max_epochs": 3, "blend": False, "study": False}
RARE = tasks.Task(kind="binary", classes=("0", "1"), prior=(0.01,))


@given(st.integers(0, 2**31), st.integers(2, 50))
def test_metrics_equal_scikit_learns_with_ties(seed, levels):
    generator = np.random.default_rng(seed)
    truth, scores, amounts = (
        np.append(generator.random(60) < 0.3, [0, 1]),
        generator.integers(levels, size=62) / levels,
        generator.random(62),
    )
    found = tasks.measure(RARE, scores[:, None], truth[:, None].astype("f4"), amounts)
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert found["f1"] == pytest.approx(metrics.f1_score(truth, scores >= 0.5))
    assert found["amount_recall"] == pytest.approx(metrics.recall_score(truth, scores >= 0.5, sample_weight=amounts))
    values = tasks.measure(tasks.Task(kind="regression", estimates=("prediction",)), scores[:, None], amounts[:, None])
    assert (values["rmse"], values["r2"]) == pytest.approx(
        (metrics.root_mean_squared_error(amounts, scores), metrics.r2_score(amounts, scores))
    )


def test_an_interval_is_as_wide_as_theory_says():
    truth = (np.arange(1000) < 800).astype("f4")[:, None]

    def measure(rows):
        return tasks.measure(RARE, np.ones((len(rows), 1)), truth[rows])

    assert bootstrap(measure, truth.shape, None)["accuracy"] == pytest.approx((0.8 - 0.0248, 0.8 + 0.0248), abs=0.005)
    by_fours = Clusters("patient_id", np.arange(1000) // 4)
    assert bootstrap(measure, truth.shape, by_fours)["accuracy"] == pytest.approx((0.75, 0.85), abs=0.01)


def test_calibration_undoes_a_known_distortion():
    generator = np.random.default_rng(0)
    logits = generator.normal(-5, 2, (100_000, 1))
    truth = (generator.random(logits.shape) < 1 / (1 + np.exp(-logits))).astype("f4")
    task = calibrate(RARE, (logits + 1) / 2, truth, np.ones(len(truth), "f4"))
    assert (task.slope, task.shift) == pytest.approx((2, -1), abs=0.1)


def test_a_draw_holds_more_rare_rows_and_weighs_them_less():
    truth = (np.arange(100_000) % 1000 == 0).astype("f4")[:, None]
    rows = Labelled(Examples(np.arange(100_000), np.zeros(100_000)), truth, np.ones(100_000, "f4"))
    drawn = draw(rows, 2000, RARE, np.random.default_rng(0))
    assert (len(drawn), drawn.truth.sum()) == (2000, 100)
    assert np.average(drawn.truth[:, 0], weights=drawn.weights) == pytest.approx(0.001)


def test_one_yes_in_a_thousand_is_ranked_and_its_probabilities_hold():
    generator = np.random.default_rng(0)
    risk = generator.normal(size=120_000)
    chance = 1 / (1 + np.exp(8.9 - 2 * risk))
    rows = pl.DataFrame(
        {"id": range(120_000), "step": range(120_000), "risk": risk, "bad": generator.random(120_000) < chance}
    )
    model = propsage.fit({"rows": rows.head(60_000)}, "rows.bad", time="rows.step", keep="rows.risk", settings=QUICK)
    later = rows.tail(60_000)
    found = model.predict({"rows": later})["probability"]
    assert 0.0005 < later["bad"].mean() < 0.0015
    assert found.sum() == pytest.approx(chance[60_000:].sum(), rel=0.4)
    assert metrics.roc_auc_score(later["bad"], found) > metrics.roc_auc_score(later["bad"], later["risk"]) - 0.03


@pytest.fixture(scope="module")
def large():
    return split_shop(make_shop(3000))


def test_a_review_rate_or_a_precision_sets_the_threshold(large):
    def fit(**settings):
        model = propsage.fit(large[0], "payments.is_fraud", settings=QUICK | {"refit": False} | settings)
        return model, model.predict({"payments": large[0]["payments"].tail(model.report.validation.rows)})

    assert fit(review_rate=0.25)[1]["prediction"].mean() == pytest.approx(0.25, abs=0.01)
    strict, loose = (fit(target_precision=wanted)[0].report.validation.metrics for wanted in (0.9, 0.3))
    assert strict["precision"] >= 0.9 > loose["precision"] >= 0.3
    assert loose["recall"] > strict["recall"]
    with pytest.raises(propsage.SettingError, match="only one"):
        fit(review_rate=0.1, target_precision=0.5)


@pytest.mark.parametrize("dated", [True, False])
def test_weights_decide_which_rows_are_believed_and_are_not_a_feature(dated):
    generator = np.random.default_rng(0)
    size, trusted = generator.normal(size=900), generator.random(900) < 0.3
    rows = pl.DataFrame(
        {"id": range(900), "step": range(900), "size": size, "trust": trusted * 20.0 + 1, "bad": (size > 0) == trusted}
    )
    options = {"time": "rows.step"} if dated else {"ignore": "rows.step"}
    model = propsage.fit({"rows": rows}, "rows.bad", weight="trust", settings=QUICK | {"max_epochs": 60}, **options)
    assert metrics.roc_auc_score(size > 0, model.predict({"rows": rows.drop("trust", "bad")})["probability"]) > 0.9
    with pytest.raises(propsage.DataError, match=r"rows\.trust holds the weight -21"):
        propsage.fit({"rows": rows.with_columns(-pl.col("trust"))}, "rows.bad", weight="trust", **options)


def test_evaluation_by_amount_over_time_and_by_familiarity(large):
    old, new = large
    model = propsage.fit(old, "payments.is_fraud", amount="amount", settings=QUICK)
    held, rows = model.evaluate(new), new["payments"].hstack(model.predict(new)[:, 1:])
    assert held.metrics["amount_recall"] == pytest.approx(
        metrics.recall_score(rows["is_fraud"], rows["prediction"], sample_weight=rows["amount"])
    )
    assert held.intervals["auroc"][0] < held.metrics["auroc"] < held.intervals["auroc"][1]
    assert [part.rows for part in held.slices if part.name.startswith("from ")] == [100] * 6
    trained = old["payments"].filter(
        pl.col("created_at") <= np.datetime64(model.report.cutoff.removesuffix(" UTC"), "us").item()
    )
    strangers = rows.join(trained, "device_id", "anti")
    (found,) = (part for part in held.slices if part.name == "device_id new")
    assert (found.rows, found.score) == (
        strangers.height,
        pytest.approx(metrics.roc_auc_score(strangers["is_fraud"], strangers["probability"])),
    )


def fold_datasets(monkeypatch, tables, **options):
    built, build = [], fitting.build_dataset
    monkeypatch.setattr(fitting, "build_dataset", lambda *arguments: built.append(build(*arguments)) or built[-1])
    report = propsage.fit(tables, "payments.is_fraud", folds=3, settings=QUICK, **options).report
    assert [held.rows for held in report.folds] == [len(dataset.split.test) for dataset in built[1:]]
    return report, built[1:]


def test_a_backtest_fits_each_period_on_labels_that_had_settled_before_it(shop, monkeypatch):
    _, folds = fold_datasets(monkeypatch, shop[0], label_delay="5d")
    for fold in folds:
        times, fitted = fold.rows.examples.times, np.append(fold.split.train, fold.split.validation)
        assert times[fitted].max() + timedelta(days=5) // timedelta(microseconds=1) < times[fold.split.test].min()
    assert len(folds[0].split.train) < len(folds[1].split.train) < len(folds[2].split.train)


def test_cross_validation_tests_each_row_once_and_hides_its_folds_labels(monkeypatch):
    generator = np.random.default_rng(0)
    payments = pl.DataFrame(
        {
            "payment_id": range(300),
            "device_id": np.arange(300) // 2,
            "is_fraud": (generator.random(150) < 0.5).repeat(2),
        }
    )
    graphs, describe = [], fitting.describe
    monkeypatch.setattr(fitting, "describe", lambda *arguments: graphs.append(describe(*arguments)) or graphs[-1])
    _, folds = fold_datasets(monkeypatch, {"payments": payments})
    assert sorted(np.concatenate([fold.split.test for fold in folds])) == list(range(300))
    for fold, (_, graph) in zip(folds, graphs[1:], strict=True):
        assert not np.isin(fold.split.test, np.append(fold.split.train, fold.split.validation)).any()
        assert np.flatnonzero(graph.base["label_time"][fold.rows.examples.nodes] > 0).tolist() == sorted(
            fold.split.test
        )


def test_effort_plans_less_or_more_work(shop):
    low, high = (
        propsage.fit(shop[0], "payments.is_fraud", effort=effort, settings={"max_epochs": 1, "study": False})
        for effort in ("low", "high")
    )
    assert low.report.parameters < high.report.parameters
    assert low.settings.patience < high.settings.patience
