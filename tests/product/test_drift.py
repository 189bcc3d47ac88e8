"""A broken feed is named, can fail a run, and does not flag every row. Ordinary later rows raise no alarm."""

import polars as pl
import pytest
from commands import run
from planted_causes import planted_shop

import propsage
from propsage import evaluation

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = {"width": 16, "max_epochs": 3, "study": False, "audit": False}
OLD, NEW = planted_shop("sign-up gap", 4000)
EMPTY = pl.lit(None, pl.String)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model"
    propsage.fit(OLD, "payments.is_fraud", time="payments.created_at", label_delay="1d", settings=QUICK).save(path)
    return path


@pytest.fixture(scope="module")
def model(folder):
    return propsage.load(folder)


def changed(table, **columns):
    return NEW | {table: NEW[table].with_columns(**columns)}


def alarms(model, data):
    notes = []
    model.predict(data, notes=notes)
    return {note.place: note.text for note in notes if note.text.startswith("drift: ")}


@pytest.mark.parametrize("rows", [1, 25, 200, 1600])
def test_ordinary_later_rows_raise_no_alarm(model, rows):
    data = NEW | {"payments": NEW["payments"].head(rows)}
    assert model.predict(data, fail_on_drift=True).height == rows


def test_the_fits_own_rows_raise_no_alarm_and_hide_none(model):
    assert alarms(model, OLD | {"payments": OLD["payments"].head(300)}) == {}
    night = NEW["payments"].head(100).with_columns(pl.col("amount") * 100)
    assert list(alarms(model, NEW | {"payments": pl.concat([OLD["payments"], night])})) == ["payments.amount"]


@pytest.mark.parametrize(
    ("table", "column", "broken", "words"),
    [
        ("payments", "signup_time", EMPTY, "100% of 1,600 rows have it empty, against 0% in the fit"),
        ("payments", "amount", pl.col("amount") * 100, "values are above"),
        ("payments", "amount", pl.lit(0), "values are below"),
        (
            "payments",
            "amount",
            pl.when(pl.int_range(pl.len()) % 4 > 0).then("amount"),
            "25% of 1,600 rows have it empty",
        ),
        ("payments", "browser", pl.col("browser") + " 2", "rare or unseen"),
        ("payments", "browser", pl.lit("chrome"), "values are 'chrome'"),
        ("payments", "user_id", pl.col("user_id").str.to_uppercase(), "keys name no row of users"),
        ("payments", "device_id", pl.col("device_id").str.to_uppercase(), "of 1,600 keys were first met over"),
        ("payments", "card_id", EMPTY, "rows have it empty"),
        ("users", "age", EMPTY, "rows have it empty"),
    ],
)
def test_a_broken_feed_is_named(model, table, column, broken, words):
    found = alarms(model, changed(table, **{column: broken}))
    assert set(found) - {"scores"} == {f"{table}.{column}"}
    assert words in found[f"{table}.{column}"]


def test_a_flood_of_flags_is_an_alarm_of_its_own(model):
    found = alarms(model, changed("payments", signup_time=pl.col("created_at") - pl.duration(seconds=5)))
    assert list(found) == ["payments.signup_time", "scores"]
    assert "rows are flagged" in found["scores"]


@pytest.mark.parametrize("options", [{}, {"epochs": 4}], ids=["trees and a network", "a network alone"])
def test_a_gap_that_training_never_saw_acts_as_a_typical_value(model, options):
    if options:
        model = propsage.fit(OLD, "payments.is_fraud", time="payments.created_at", settings=QUICK, **options)
    notes = []
    emptied = model.predict(changed("payments", signup_time=EMPTY, amount=EMPTY, browser=EMPTY), notes=notes)
    encoders = {encoder.column: encoder for encoder in model._bundle.description.encoding.encoders}
    typical = changed(
        "payments",
        signup_time=pl.col("created_at") - pl.duration(microseconds=int(-encoders["signup_time"].fill)),
        amount=pl.lit(encoders["amount"].fill),
        browser=pl.lit("chrome"),
    )
    assert encoders["amount"].fill == pytest.approx(OLD["payments"]["amount"].median(), rel=0.05)
    assert emptied["probability"].to_numpy() == pytest.approx(model.predict(typical)["probability"], abs=1e-6)
    assert emptied["probability"].mean() < model.predict(NEW)["probability"].mean() + 0.02
    assert ("coerced", "payments.signup_time", 1600) in [(note.kind, note.place, note.count) for note in notes]


def test_a_parent_that_is_missing_for_the_first_time_flags_no_row_and_its_time_is_checked():
    old, new = planted_shop("parent's sign-up gap", 3000)
    model = propsage.fit(old, "payments.is_fraud", settings=QUICK)
    assert model.predict({"payments": new["payments"]})["prediction"].mean() < 0.01
    assert model.predict(new)["prediction"].mean() > 0.04
    assert alarms(model, new) == {}
    for broken in (EMPTY, pl.col("signed_up_at") + pl.duration(days=400)):
        assert "users.signed_up_at" in alarms(model, new | {"users": new["users"].with_columns(signed_up_at=broken)})


def test_gaps_that_training_saw_keep_their_meaning():
    rows = OLD["payments"].select("payment_id", "is_fraud", amount=pl.when(is_fraud=0).then("amount"))
    model = propsage.fit({"rows": rows}, "rows.is_fraud", keep="rows.amount", settings=QUICK)
    later = pl.DataFrame({"payment_id": ["a", "b"], "amount": [None, 30.0]})
    assert model.predict({"rows": later})["prediction"].to_list() == [1, 0]


@pytest.mark.parametrize("option", [[], ["--append"]])
@pytest.mark.parametrize("late", [False, True], ids=["a column", "the scores alone"])
def test_a_scheduler_can_fail_on_drift_and_the_output_stays(folder, tmp_path, monkeypatch, option, late):
    def write(tables, name):
        (tmp_path / name).mkdir()
        for table, frame in tables.items():
            frame.write_parquet(tmp_path / name / f"{table}.parquet")
        return tmp_path / name

    output = tmp_path / "scores.csv"
    good = write(NEW | {"payments": NEW["payments"].head(100)}, "good")
    assert run("predict", folder, good, "-o", output, "--fail-on-drift", *option).status == 0
    before = output.read_bytes()
    if late:
        monkeypatch.setattr("propsage.tasks.activate", lambda task, outputs: outputs * 0 + 0.99)
    bad = write(NEW if late else changed("payments", amount=pl.col("amount") * 100), "bad")
    failed = run("predict", folder, bad, "-o", output, "--fail-on-drift", *option)
    assert (failed.status, output.read_bytes()) == (3, before)
    assert ("  scores: 100% of" if late else "  payments.amount: ") in failed.error
    warned = run("predict", folder, bad, "-o", output, *option)
    assert (warned.status, ": drift: " in warned.out) == (0, True)


def test_a_forecast_checks_the_rows_that_it_is_made_from():
    query = "PREDICT COUNT(payments.*, 0, 14, days) > 0 FOR EACH users.user_id WHERE COUNT(payments.*, -14, 0) > 0"
    model = propsage.fit(OLD, query=query, time="payments.created_at", settings=QUICK)
    assert alarms(model, NEW) == {}
    assert list(alarms(model, changed("payments", amount=pl.col("amount") * 100))) == ["payments.amount"]


def test_the_servers_window_raises_the_same_alarm_and_drops_it_again(folder, tmp_path):
    window = evaluation.DriftWindow()
    rows = NEW["payments"].with_columns(pl.col("created_at", "signup_time").cast(pl.String))
    with propsage.Live(folder, tmp_path / "store", watch=lambda _, observed: window.add(observed)) as live:
        live.add({"users": NEW["users"].to_dicts()})

        def raised(payments):
            for part in payments.iter_slices(125):
                live.score({"payments": part.to_dicts()})
            return [place for place, alarm in window.alarms_by_place(live.state.model.bundle).items() if alarm]

        assert raised(rows.head(250).with_columns(pl.col("amount") * 100)) == ["payments.amount"]
        assert raised(rows.head(1250)) == []
