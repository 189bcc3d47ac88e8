"""Reasons name planted causes, add up from a base, and are the same by every route."""

import json

import numpy as np
import polars as pl
import pytest
from commands import run
from planted_causes import CAUSES, planted_shop
from polars.testing import assert_frame_equal

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = {"width": 16, "max_epochs": 2, "refit": False, "study": False, "audit": False}


def fit(tables, **options):
    dated = {"time": "payments.created_at", "label_delay": "1d"} if "created_at" in tables["payments"] else {}
    return propsage.fit(tables, "payments.is_fraud", **{"settings": QUICK} | dated | options)


def leading_reasons(model, data):
    return model.predict(data, reasons=1).top_k(100, by="probability")["reason_1"]


def undated(tables):
    return {name: frame.drop("created_at", strict=False) for name, frame in tables.items()}


@pytest.fixture(scope="module")
def case():
    old, new = planted_shop("sign-up gap", 6000)
    return fit(old, settings=QUICK | {"study": True}), new


def test_the_sign_up_gap_leads_each_top_score_and_the_report(case):
    model, new = case
    assert leading_reasons(model, new).to_list() == ["time since payments.signup_time"] * 100
    study = model.report.study
    assert next(iter(study.reasons)) == "time since payments.signup_time"
    assert next(iter(study.columns)) == "payments.signup_time"
    assert model.base["probability"] == model.report.base["probability"] == pytest.approx(0.04, abs=0.02)


@pytest.mark.parametrize("cause", list(CAUSES)[1:])
def test_a_planted_cause_leads_95_of_the_top_100(cause):
    old, new = planted_shop(cause, 6000)
    assert leading_reasons(fit(old), new).str.contains(CAUSES[cause], literal=True).sum() >= 95


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("sign-up gap", {"epochs": 6, "settings": QUICK | {"learning_rate": 0.01, "layers": 1}}),
        ("own number", {"preset": "hetsage", "epochs": 3, "settings": QUICK | {"fanout": 3}}),
    ],
    ids=["one network", "a preset"],
)
def test_a_network_alone_finds_it_too(cause, options):
    old, new = planted_shop(cause, 6000)
    assert leading_reasons(fit(old, **options), new).str.contains(CAUSES[cause], literal=True).sum() >= 95


@pytest.mark.parametrize("cause", ["parent's column", "neighbour's label"])
def test_a_network_on_the_whole_graph_finds_it_too(cause):
    old, new = map(undated, planted_shop(cause, 6000))
    # Given labels, it would rightly lean on those of a user's other payments as well as on the user's column.
    settings = {"learning_rate": 0.02, "layers": 2, "partitions": 1, "labels": cause == "neighbour's label"}
    model = fit(old, epochs=30, settings=QUICK | settings)
    assert model.report.mode == "whole"
    new["payments"] = new["payments"].drop("is_fraud")
    assert leading_reasons(model, new).str.contains(CAUSES[cause], literal=True).sum() >= 95


def test_a_network_that_reads_no_value_names_the_rows_that_are_there():
    generator = np.random.default_rng(0)
    has_return = generator.random(600) < 0.2
    orders = pl.DataFrame({"order_id": [f"o{number}" for number in range(600)], "bad": has_return})
    tables = {"orders": orders.with_columns(pl.when(pl.int_range(600) < 400).then("bad"))}
    for name, has_one in (("returns", has_return), ("notes", generator.random(600) < 0.5)):
        tables[name] = orders.filter(has_one).select("order_id", pl.format("{}x", "order_id").alias(f"{name[:-1]}_id"))
    settings = QUICK | {"labels": False, "learning_rate": 0.02}
    model = propsage.fit(tables, "orders.bad", preset="hetsage", epochs=15, keep="returns.order_id", settings=settings)
    flagged = model.predict(reasons=1).filter("prediction")
    assert flagged.height == has_return[400:].sum()
    assert set(flagged["reason_1"]) == {"the number of returns linked to it"}


def test_the_words_of_each_column_are_a_reason_of_their_own():
    generator = np.random.default_rng(0)
    words = np.array([f"word{letter}{other}" for letter in "abcdefghij" for other in "abcdefghij"])
    picks = {name: generator.integers(100, size=(1500, 6)) for name in ("title", "body")}
    is_bad = (picks["title"] < 3).any(1) | (picks["body"] < 3).any(1)
    rows = pl.DataFrame(
        {"id": range(1500), "bad": is_bad}
        | {name: [" ".join(row) for row in words[own]] for name, own in picks.items()}
    )
    schema = {"tables": {"posts": {"columns": {"title": "text", "body": "text"}}}}
    model = propsage.fit({"posts": rows.head(1200)}, "posts.bad", schema=schema, settings=QUICK | {"blend": False})
    reasons = model.predict({"posts": rows.tail(300).drop("bad")}, reasons=1)["reason_1"]
    in_title, in_body = ((own[1200:] < 3).any(1) for own in picks.values())
    assert set(reasons.filter(in_title & ~in_body)) == {"posts.title"}
    assert set(reasons.filter(in_body & ~in_title)) == {"posts.body"}


def test_explain_gives_the_same_effects_with_their_values(case):
    model, new = case
    row = model.predict(new, reasons=3).top_k(1, by="probability").row(0, named=True)
    found = model.explain(row["payment_id"], new)
    assert found.base + sum(factor.effect for factor in found.factors) == pytest.approx(row["probability"], abs=1e-6)
    assert [(factor.reason, pytest.approx(factor.effect, abs=1e-5)) for factor in found.factors[:3]] == [
        (row[f"reason_{place}"], row[f"effect_{place}"]) for place in (1, 2, 3)
    ]
    payment = new["payments"].filter(payment_id=row["payment_id"]).row(0, named=True)
    texts = [factor.text for factor in found.factors]
    assert (
        texts[0]
        == f"time since payments.signup_time: {(payment['created_at'] - payment['signup_time']).seconds} seconds"
    )
    assert f"payments.created_at (hour): {payment['created_at']:%H:%M}" in texts
    assert f"payments.created_at (weekday): {payment['created_at']:%A}" in texts
    assert f"payments.browser: {payment['browser']}" in texts


def test_the_command_an_export_and_the_server_give_the_same_reasons(case, tmp_path):
    model, new = case
    few = new | {"payments": new["payments"].head(30)}
    wanted = model.predict(few, reasons=2)
    assert wanted.columns[3:] == ["reason_1", "effect_1", "reason_2", "effect_2"]
    model.save(tmp_path / "model")
    for name, frame in few.items():
        frame.write_parquet(tmp_path / f"{name}.parquet")
    result = run("predict", tmp_path / "model", *tmp_path.glob("*.parquet"), "--reasons", 2, "-o", tmp_path / "out.csv")
    assert f"a typical row, which has probability {model.base['probability']:.4g}" in result.out
    assert_frame_equal(pl.read_csv(tmp_path / "out.csv"), wanted, abs_tol=1e-5)

    model.export(tmp_path / "export")
    exported = propsage.load(tmp_path / "export")
    assert exported.base == model.base
    assert leading_reasons(exported, new).to_list() == ["time since payments.signup_time"] * 100
    assert "p1" not in json.dumps(json.loads(next((tmp_path / "export").rglob("baseline.json")).read_text()))

    with propsage.Live(tmp_path / "model") as live:
        rows = {
            name: frame.with_columns(pl.selectors.datetime().cast(pl.String)).to_dicts() for name, frame in few.items()
        }
        assert_frame_equal(pl.DataFrame(live.score(rows, reasons=2).scores), wanted, abs_tol=1e-5)


def test_no_rows_have_no_reasons_and_a_wrong_number_is_refused(case):
    model, new = case
    assert model.predict({"payments": new["payments"].head(0)}, reasons=1).schema["effect_1"] == pl.Float64
    for wrong in (-1, 1.5, True, "2", 10**6):
        with pytest.raises(propsage.SettingError, match="reasons= must be a whole number"):
            model.predict(new, reasons=wrong)
