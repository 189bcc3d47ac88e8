"""Times, label delays and leaks."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import propsage
from propsage.example import make_shop
from propsage.schema import write_schema

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
SMALL = {"settings": {"width": 16}, "epochs": 2}


def note(model, place, words):
    (found,) = (note for note in model.report.notes if note.place == place and words in note.text)
    return found


def with_chargebacks(payments, days):
    return payments.with_columns(known_at=pl.when(is_fraud=1).then(pl.col("created_at") + timedelta(days=days)))


def test_a_chargeback_is_unseen_until_its_label_time(shop):
    model = propsage.fit(
        {"payments": with_chargebacks(shop[0]["payments"], 3)}, "payments.is_fraud", label_time="known_at", **SMALL
    )
    first = with_chargebacks(shop[1]["payments"].head(1).with_columns(is_fraud=pl.lit(1)), 39)

    def change(day):
        second = first.with_columns(pl.col("created_at") + timedelta(days=day), payment_id=pl.lit("second"))
        rows = pl.concat([first, second])
        return np.ptp(
            [
                model.predict({"payments": given})["probability"][1]
                for given in (rows, rows.drop("is_fraud", "known_at"))
            ]
        )

    assert change(9) == 0 < change(40)


@pytest.mark.parametrize("option", ["label_delay", "label_time"])
def test_labels_that_could_still_turn_are_counted_and_not_trained_on(shop, option):
    payments = shop[0]["payments"]
    newest = payments["created_at"].max()
    if option == "label_time":
        payments = with_chargebacks(payments, 10).with_columns(pl.when(pl.col("known_at") <= newest).then("known_at"))
        payments = payments.with_columns(is_fraud=pl.col("known_at").is_not_null())
    model = propsage.fit(
        {"payments": payments},
        "payments.is_fraud",
        **{option: "10d" if option == "label_delay" else "known_at"},
        **SMALL,
    )
    young = (payments["created_at"] > newest - timedelta(days=10)).sum()
    assert note(model, "payments.is_fraud", "could still change").count == young > 0
    report = model.report
    assert report.training_rows + report.audit.gap_rows + report.validation.rows == payments.height - young


@pytest.mark.parametrize("kind", ["dated", "whole", "sampled"])
def test_random_labels_on_a_graph_full_of_cycles_cannot_be_predicted(kind):
    generator = np.random.default_rng(0)
    user = generator.integers(800, size=2400)
    payments = pl.DataFrame(
        {"payment_id": range(2400), "user_id": user, "device_id": user // 2, "bad": generator.random(2400) < 0.5}
    )
    options = {"settings": {"width": 16, "mode": kind}}
    if kind == "dated":
        payments = payments.with_columns(created_at=datetime(2026, 1, 1) + pl.duration(hours=pl.col("payment_id") // 4))
        options = {"settings": {"width": 16}, "label_delay": "0"}
    model = propsage.fit({"payments": payments.head(1200)}, "payments.bad", epochs=15, **options)
    later = payments.tail(1200)
    assert roc_auc_score(later["bad"], model.predict({"payments": later})["probability"]) == pytest.approx(
        0.5, abs=0.06
    )


def disguised(where):
    tables = make_shop(1500)
    payments = tables["payments"].with_columns(is_fraud=pl.col("is_fraud").max().over("user_id"))
    frauds, status = (
        payments.filter(is_fraud=1),
        pl.when(pl.col("bad")).then(pl.lit("banned")).otherwise(pl.lit("active")),
    )
    tables["payments"] = payments
    if where == "payments.status":
        tables["payments"] = payments.with_columns(bad=pl.col("is_fraud") == 1).with_columns(status=status).drop("bad")
    elif where == "payments.loss":
        tables["payments"] = payments.with_columns(loss=pl.col("amount") * pl.col("is_fraud"))
    elif where == "payments.fee":
        tables["payments"] = payments.with_columns(fee=pl.when(is_fraud=1).then("amount"))
    elif where == "users.status":
        bad = pl.col("user_id").is_in(frauds["user_id"].implode())
        tables["users"] = tables["users"].with_columns(bad=bad).with_columns(status=status).drop("bad")
    else:
        key = "payment_id" if where == "disputes" else "user_id"
        tables[where] = frauds.select(pl.col(key).unique().sort()).with_row_index("id", 9000)
    return tables


@pytest.mark.parametrize(
    "where", ["payments.status", "payments.loss", "payments.fee", "users.status", "disputes", "bans"]
)
def test_the_label_in_disguise_is_named_before_training_and_left_out(where, monkeypatch):
    tables = disguised(where)
    model = propsage.fit(tables, "payments.is_fraud", **SMALL)
    honest = {
        name: frame.drop("status", "loss", "fee", strict=False) for name, frame in tables.items() if name != where
    }
    plain = propsage.fit(honest, "payments.is_fraud", **SMALL)
    assert model.report.validation.metrics["auroc"] == pytest.approx(plain.report.validation.metrics["auroc"], abs=0.15)
    assert model.predict(tables).equals(model.predict(honest))

    monkeypatch.setattr("propsage.training.loop.train", lambda *_: 1 / 0)
    with (
        pytest.warns(propsage.PropsageWarning, match=f"{where}: .* left out as a leak"),
        pytest.raises(ZeroDivisionError),
    ):
        propsage.fit(tables, "payments.is_fraud")


@pytest.mark.parametrize(
    "options", [{"keep": "payments.status"}, {"schema": {"tables": {"payments": {"columns": {"status": "category"}}}}}]
)
def test_the_user_can_insist_on_a_suspect_column(options):
    model = propsage.fit(disguised("payments.status"), "payments.is_fraud", **options, **SMALL)
    assert model.schema.tables["payments"].columns["status"] == "category"
    assert note(model, "payments.status", "alone gives the label").kind == "warning"


@pytest.mark.parametrize("where", ["payments.status", "disputes"])
def test_a_schema_that_inspect_wrote_does_not_insist_on_a_leak(where, tmp_path):
    write_schema(propsage.inspect(disguised(where)).schema, tmp_path / "schema.yaml")
    model = propsage.fit(disguised(where), "payments.is_fraud", schema=tmp_path / "schema.yaml", **SMALL)
    assert note(model, where, "left out as a leak")


def test_a_date_that_has_not_come_yet_reads_as_missing(shop):
    old, new = (
        part["payments"].with_columns(signed_up=pl.col("created_at") - pl.duration(days=pl.col("amount").cast(int)))
        for part in shop
    )
    model = propsage.fit({"payments": old}, "payments.is_fraud", time="payments.created_at", **SMALL)

    def score(offset):
        date = pl.lit(None) if offset is None else pl.col("created_at") + timedelta(days=offset)
        return model.predict({"payments": new.head(1).with_columns(signed_up=date)})["probability"][0]

    assert score(None) == score(1) == score(300) != score(-1)


@pytest.fixture(scope="module")
def dated(shop):
    return propsage.fit(shop[0], "payments.is_fraud", label_delay="0", **SMALL)


def pair(shop, first, second):
    rows = pl.concat([shop[1]["payments"].head(1)] * 2)
    return rows.with_columns(payment_id=pl.Series(["a", "b"]), created_at=pl.Series([first, second], dtype=pl.String))


def test_rows_200_ms_apart_keep_their_order_across_zones(shop, dated):
    rows = pair(shop, "2026-06-01T14:00:00.000001+02:00", "2026-06-01T12:00:00.200001Z")
    together = dated.predict({"payments": rows})["probability"]
    alone = [dated.predict({"payments": row})["probability"][0] for row in rows.iter_slices(1)]
    assert together[0] == pytest.approx(alone[0], abs=1e-7)
    assert together[1] != pytest.approx(alone[1], abs=1e-5)


def test_a_row_with_no_time_sees_and_is_seen_by_no_dated_row(shop, dated):
    rows = pair(shop, None, "2026-06-01")
    together = dated.predict({"payments": rows}, notes=(notes := []))["probability"]
    alone = [dated.predict({"payments": row})["probability"][0] for row in rows.iter_slices(1)]
    assert together.to_list() == pytest.approx(alone, abs=1e-7)
    assert [note.count for note in notes if note.place == "payments.created_at"] == [1]


def test_whole_number_times_and_their_delay_are_used_as_given(shop):
    old, new = (
        part["payments"].with_columns(step=pl.col("created_at").dt.ordinal_day().cast(int)).drop("created_at")
        for part in shop
    )
    model = propsage.fit({"payments": old}, "payments.is_fraud", time="payments.step", label_delay=5, **SMALL)
    assert note(model, "payments.is_fraud", "could still change").count == (old["step"] > old["step"].max() - 5).sum()
    assert int(model.report.cutoff) in old["step"]
    at = new.select("payment_id", "step")
    asked = model.predict({"payments": new}, at=at)
    assert asked.select(at.columns).equals(at)
    assert asked.drop("step").equals(model.predict({"payments": new}))


def test_an_undated_child_is_hidden_until_its_parent_arrives_and_then_has_its_time(shop):
    def lines(payments):
        return payments.select("payment_id", line_id=pl.col("payment_id") + "l", price=pl.col("amount") * 2)

    old, (asked, late) = shop[0]["payments"], pair(shop, "2026-06-02", "2026-06-01").iter_slices(1)
    schema = {"tables": {"lines": {"key": "line_id", "links": {"payment_id": "payments"}}}}
    options = {"schema": schema, "settings": {"width": 16, "layers": 3}, "epochs": 2}
    model = propsage.fit(
        {"payments": old, "lines": pl.concat([lines(old), lines(late)])}, "payments.is_fraud", **options
    )
    without = propsage.fit({"payments": old, "lines": lines(old)}, "payments.is_fraud", **options)
    both = {"payments": pl.concat([asked, late])}
    assert model.predict(both).equals(without.predict(both | {"lines": lines(late)}))
    assert not model.predict(both).equals(without.predict(both))
