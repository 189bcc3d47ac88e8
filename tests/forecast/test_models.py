"""Models of queries: the promises, and the command, Python and the server."""

import json
import shutil
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from commands import follow, run
from numpy.testing import assert_allclose
from prometheus_client.parser import text_string_to_metric_families
from serving import Server

import propsage
from propsage.example import write_shop

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

CHURN = (
    "PREDICT COUNT(orders.* WHERE orders.channel != 'Phone', 0, 7, days) = 0 FOR EACH customers.customer_id "
    "WHERE SUM(orders.amount, -21, 0, days) > 10"
)
LATE = "PREDICT rental.return_date - rental.rental_date > 7 days FOR EACH rental.rental_id"
CUT = datetime(2024, 4, 1)
DAY = timedelta(days=1)
QUICK = {"epochs": 1, "settings": {"width": 8, "audit": False}}


def same(got, wanted, column="probability"):
    got, wanted = (frame.sort(frame.columns[0]) for frame in (got, wanted))
    assert got[:, 0].to_list() == wanted[:, 0].to_list()
    assert np.ptp(wanted[column].to_numpy()) > 1e-4, "a constant score would pass anything"
    assert_allclose(got[column], wanted[column], atol=1e-5, rtol=0)


@pytest.fixture(scope="module")
def old(shop):
    return {"customers": shop["customers"], "orders": shop["orders"].filter(pl.col("ordered_at") < CUT)}


@pytest.fixture(scope="module")
def new(shop):
    return {"orders": shop["orders"].filter(pl.col("ordered_at") >= CUT)}


@pytest.fixture(scope="module")
def folder(old, tmp_path_factory):
    """With trees too. The channel is no input, and is read by the query alone."""
    path = tmp_path_factory.mktemp("forecast") / "model"
    settings = {"width": 8, "max_epochs": 1, "blend": False}
    propsage.fit(old, query=CHURN, ignore="orders.channel", effort="low", settings=settings).save(path)
    return path


@pytest.fixture(scope="module")
def model(folder):
    return propsage.load(folder)


@pytest.fixture
def live(folder, tmp_path):
    with propsage.Live(shutil.copytree(folder, tmp_path / "model")) as opened:
        yield opened


def spenders(orders, now):
    recent = orders.filter(pl.col("ordered_at").is_between(now - 21 * DAY, now, "left"))
    return set(recent.group_by("customer_id").agg(pl.col("amount").sum()).filter(pl.col("amount") > 10)["customer_id"])


def test_everyone_who_qualifies_is_scored_as_of_the_newest_data(model, shop, new):
    for data, now in ((None, CUT), (new, datetime(2024, 4, 30))):
        notes = []
        scores = model.predict(data, notes=notes)
        assert scores.columns == ["customer_id", "as_of", "prediction", "probability"]
        assert set(scores["as_of"]) == {now}
        assert set(scores["customer_id"]) == spenders(shop["orders"], now)
        assert any(f"scored as of {now.date()}" in note.text for note in notes)


def days(new, first, last):
    return {
        "orders": new["orders"].filter(pl.col("ordered_at").is_between(CUT + first * DAY, CUT + last * DAY, "left"))
    }


def test_a_served_forecast_makes_labels_as_windows_close(live, model, new, tmp_path):
    def measured():
        live.refresh()
        performance = live.performance
        wanted = model.evaluate(tmp_path / "model.store", as_of=performance.as_of)
        assert performance.evaluation.metrics == wanted.metrics
        assert performance.evaluation.rows == wanted.rows > 20
        return performance

    live.add(days(new, 0, 5))
    live.refresh()
    assert live.performance is None
    live.add(days(new, 5, 9))
    first = measured()
    assert CUT <= first.as_of <= CUT + 2 * DAY

    live.add(days(new, 9, 20))
    second = measured()
    assert first.as_of < second.as_of <= CUT + 13 * DAY
    assert live.score(at=[{"customer_id": 1001}]).scores[0]["as_of"] == CUT + 20 * DAY

    # A customer that the model never met, whose rows come late, is one more example of that window.
    order = new["orders"][0].with_columns(order_id=pl.lit("late"), customer_id=7, ordered_at=second.as_of - DAY)
    customer = {"customer_id": 7, "joined_at": CUT, "country": "NL"}
    live.add({"customers": [customer], "orders": order.with_columns(amount=50.0)})
    assert measured().evaluation.rows == second.evaluation.rows + 1
    live.remove({"customers": [{"customer_id": 7}]})
    assert measured().evaluation.rows == second.evaluation.rows


def test_the_server_reports_on_closed_windows_unasked(folder, model, new, tmp_path):
    with Server(shutil.copytree(folder, tmp_path / "model")) as server:
        assert "propsage_window" not in server.ask("GET", "/metrics")[1]
        assert server.ask("POST", "/rows", {"rows": {"orders": days(new, 0, 20)["orders"].to_dicts()}})[0] == 200
        for _ in range(1200):
            if "propsage_window" in (text := server.ask("GET", "/metrics")[1]):
                break
            time.sleep(0.1)
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, sample.labels.get("metric")): sample.value for sample in samples}
    wanted = model.evaluate(days(new, 0, 20), as_of=datetime.fromtimestamp(values["propsage_window_start", None], UTC))
    assert values["propsage_window_labels", None] == wanted.rows
    assert values["propsage_window_metric", "auroc"] == pytest.approx(wanted.metrics["auroc"])


def test_a_stray_late_row_does_not_set_the_time(model, new):
    stray = new["orders"][0].with_columns(ordered_at=datetime(2062, 1, 1))
    same(model.predict({"orders": stray}), model.predict())


def test_a_new_customer_gets_a_score(model, new):
    customers = pl.DataFrame({"customer_id": [7], "joined_at": [CUT], "country": ["NL"]})
    orders = new["orders"][0].with_columns(customer_id=7, amount=50.0)
    scores = model.predict({"customers": customers, "orders": orders})
    assert np.isfinite(scores.filter(customer_id=7)["probability"].item())


def test_no_row_from_a_date_on_changes_who_is_asked_or_any_score(model, old, new):
    same(model.predict(new, as_of=CUT), model.predict())
    earlier = CUT - 20 * DAY
    changed = old["orders"].filter(pl.col("ordered_at") >= earlier).with_columns(amount=999.0, channel=pl.lit("Phone"))
    same(model.predict({"orders": changed}, as_of=earlier), model.predict(as_of=earlier))


def test_one_answer_whatever_the_batch_order_or_spelling(model, old, new):
    wanted = model.predict(new)
    again = {"orders": pl.concat([new["orders"], old["orders"]]).reverse().cast(pl.String)}
    same(model.predict(again), wanted)
    same(model.predict(new, at=wanted[:3].select("customer_id")), wanted[:3])
    same(model.predict(new, at=wanted.select("customer_id"), as_of="2024-04-30T02:00+02:00"), wanted)
    same(model.predict(new, at=wanted.select("customer_id", date="as_of")), wanted)


def test_the_same_seed_fits_the_same_model_from_shuffled_rows_and_weights_do_not_grow(old):
    flat = {"orders": old["orders"].drop("order_id")}
    query = "PREDICT SUM(orders.amount, 0, 2, weeks) FOR EACH orders.customer_id"
    first = propsage.fit(flat, query=query, **QUICK)
    second = propsage.fit({"orders": flat["orders"].sample(fraction=1, shuffle=True, seed=0)}, query=query, **QUICK)
    same(second.predict(), first.predict(), "prediction")
    assert first.predict().columns == ["customer_id", "as_of", "prediction", "median", "low", "high"]
    copies = flat["orders"].with_columns(pl.col("customer_id") + 500)
    larger = propsage.fit({"orders": flat["orders"].vstack(copies)}, query=query, **QUICK)
    assert larger.report.parameters == first.report.parameters


def test_training_windows_close_before_validation_and_dates_are_judged_apart(model):
    report = model.report
    dates = [datetime.fromisoformat(one.date) for one in report.question.dates]
    counts = np.cumsum([one.examples for one in report.question.dates]).tolist()
    last_trained = dates[counts.index(report.training_rows)]
    first_held = dates[counts.index(counts[-1] - report.validation.rows) + 1]
    assert last_trained + 7 * DAY == first_held
    assert report.validation.dates > 1


def test_evaluate_needs_only_later_rows(model, shop, new):
    dates = [CUT + days * DAY for days in range(23)]
    labels = propsage.labels(shop, query=CHURN, as_of=dates)
    evaluation = model.evaluate(new)
    assert evaluation.rows == labels.height
    assert evaluation.in_sample == 0
    assert evaluation.metrics == pytest.approx(model.evaluate(new, labels=labels).metrics)
    with pytest.raises(propsage.DataError, match=r"No window has closed.*needs data up to 2024-04-08"):
        model.evaluate({"orders": new["orders"].filter(pl.col("ordered_at") < CUT + 3 * DAY)})


def test_evaluate_makes_no_labels_where_rows_were_left_out(model, new):
    notes = []
    model.evaluate({"orders": new["orders"].filter(pl.col("ordered_at") > CUT + 12 * DAY)}, notes=notes)
    assert any("labels are made as of 2024-04-14 to" in note.text for note in notes)


def test_the_report_and_explanations_are_titled_with_the_question(model, folder):
    assert model.report.target == CHURN
    assert "For each customer_id of customers, predict whether" in (folder / "report.html").read_text()
    first = model.predict()[0]
    explanation = model.explain(first["customer_id"].item())
    assert explanation.question == CHURN
    assert explanation.score == pytest.approx(first["probability"].item(), abs=1e-5)
    assert run("explain", folder, f"{first['customer_id'].item()},2024-03-20").out.startswith(CHURN)


def test_the_model_keeps_no_label_and_no_text_that_only_the_query_reads(model):
    rows = model._bundle.graph.base
    assert not len(rows["labels"].slots)
    assert set(model._bundle.keys) == {"customers"}
    assert not any(encoder.column == "channel" for encoder in model._bundle.description.encoding.encoders)


def test_the_server_answers_by_key_and_its_rows_make_labels_as_windows_close(folder, model, new, tmp_path):
    wanted = model.predict(new)
    with Server(shutil.copytree(folder, tmp_path / "model")) as server:
        assert server.ask("POST", "/rows", {"rows": {"orders": json.loads(new["orders"].write_json())}})[0] == 200
        answer = server.ask("POST", "/score", {"at": wanted.select("customer_id").to_dicts()})[1]
        same(pl.DataFrame(answer["scores"]), wanted)
        store = tmp_path / "model.store"
        same(model.predict(store), wanted)
        assert model.evaluate(store).metrics == pytest.approx(model.evaluate(new).metrics)


def test_a_stored_customer_is_scored_beside_other_data(live, model, new, tmp_path):
    live.add({"customers": [{"customer_id": 7, "joined_at": CUT, "country": "NL"}]})
    orders = new["orders"][0].with_columns(customer_id=7, amount=50.0)
    assert 7 in model.predict([tmp_path / "model.store", {"orders": orders}])["customer_id"]


def test_a_key_that_does_not_qualify_is_answered_with_a_warning(live, model, shop):
    idle = min(set(shop["customers"]["customer_id"]) - set(model.predict()["customer_id"]))
    answer = live.score(at=[{"customer_id": idle}])
    assert answer.scores[0]["as_of"] == CUT
    assert any("not meet the query's WHERE" in note.text for note in answer.notes)


def test_a_change_after_a_stored_score_reaches_the_next(live, model, old):
    order = old["orders"][-1]
    key = order.select("customer_id")
    before = live.score(at=key, store=True).scores[0]
    live.change({"orders": order.select("order_id", amount=9000.0)})
    assert live.score(at=key).scores[0]["probability"] != before["probability"]
    assert live.score(at=key.with_columns(as_of=before["as_of"])).scores[0] == before


def test_a_deleted_row_takes_what_the_query_read_with_it(live, model, old, tmp_path):
    first, second = model.predict()["customer_id"][:2]
    orders = old["orders"].filter(customer_id=first)
    live.remove({"orders": orders.select("order_id"), "customers": [{"customer_id": second}]})
    smaller = propsage.load(tmp_path / "model")
    assert set(model.predict()["customer_id"]) - set(smaller.predict()["customer_id"]) == {first, second}
    kept, erased = (one._bundle.graph.base["recorded"].values for one in (model, smaller))
    assert len(kept) - len(erased) == 2 * orders.height


def test_labels_and_scores_go_through_the_command(old, tmp_path):
    query = "PREDICT COUNT(orders.*, 0, 10, steps) > 1 FOR EACH orders.customer_id"
    orders = old["orders"].select("customer_id", "amount", step=pl.col("ordered_at").dt.ordinal_day())
    orders.write_csv(data := tmp_path / "orders.csv")
    labels, model, scores = (tmp_path / name for name in ("labels.csv", "model", "scores.csv"))
    said = run("labels", data, "--query", query, "-o", labels).out
    assert "predict whether the number of its orders in the next 10 steps is above 1" in said
    assert pl.read_csv(labels)["as_of"].max() == 82
    for how in (["--labels", labels], ["--query", query]):
        fitted = run("fit", data, *how, "--epochs", 1, "--set", "audit=false", "-o", model)
        assert run("predict", model, "--as-of", 60, "-o", scores).status == 0
        assert set(pl.read_csv(scores)["as_of"]) == {60}
    assert fitted.error.index("step 82") < fitted.error.index("Training")
    assert "scored as of step 92" in run("predict", model, "-o", scores).out
    assert "a whole number" in run("predict", model, "--as-of", "2024-01-01", "-o", scores).error
    assert run("labels", data, "--query", query, "-o", data).status == 2


def test_a_class_can_be_forecast_and_evaluated(old, new):
    model = propsage.fit(old, query="PREDICT LAST(orders.channel, 0, 2, weeks) FOR EACH customers.customer_id", **QUICK)
    assert set(model.predict()["prediction"]) <= {"Web", "Store", "Phone"}
    assert 0.2 < model.evaluate(new).metrics["accuracy"] < 0.5


@pytest.fixture(scope="module")
def late(rentals):
    """A model of the export of day 80, and the rentals that came after it."""
    day = datetime(2024, 1, 1) + 80 * DAY
    exported = rentals.filter(pl.col("rental_date") < day)
    exported = exported.with_columns(return_date=pl.when(pl.col("return_date") < day).then("return_date"))
    settings = {"width": 8, "audit": False, "learning_rate": 0.02}
    model = propsage.fit({"rental": exported}, query=LATE, epochs=5, settings=settings)
    return model, exported, rentals.filter(pl.col("rental_date") >= day)


def test_a_return_date_never_reaches_its_own_score_and_others_only_once_it_has_passed(late):
    model, _, new = late
    wanted = model.predict({"rental": new})
    first = new[0].with_columns(return_date=pl.col("rental_date") + 9 * DAY)
    second = first.with_columns(return_date=pl.col("rental_date") + 3 * DAY)
    slow, quick = (model.predict({"rental": pl.concat([one, new[1:]])})["probability"] for one in (first, second))
    is_before = new["rental_date"] <= second["return_date"].item()
    assert_allclose(slow.filter(is_before), quick.filter(is_before), atol=1e-5)
    assert (slow - quick).abs().max() > 1e-4
    for returned in (pl.col("rental_date"), None):
        assert model.predict({"rental": new[0].with_columns(return_date=returned)})[0, -1] == pytest.approx(
            wanted[0, -1]
        )
    assert model.predict({"rental": new[0].drop("return_date")})[0, -1] == pytest.approx(wanted[0, -1])


def test_open_rentals_are_scored_and_later_ones_evaluated(late):
    model, exported, new = late
    assert set(model.predict()["rental_id"]) == set(exported.filter(pl.col("return_date").is_null())["rental_id"])
    evaluation = model.evaluate({"rental": new})
    assert evaluation.rows == propsage.labels({"rental": new}, query=LATE).height
    assert 0.7 < evaluation.metrics["auroc"] < 0.97
    with pytest.raises(propsage.SettingError, match="each example has its own time"):
        model.predict(as_of="2024-03-01")


def test_the_server_makes_a_label_when_the_return_date_comes(late, tmp_path):
    model, _, new = late
    model.save(tmp_path / "model")
    earlier, later = new[:-20], new[-20:]
    with propsage.Live(tmp_path / "model") as live:
        live.add({"rental": earlier.drop("return_date")})
        live.change({"rental": earlier.select("rental_id", "return_date")})
        served = pl.DataFrame(live.score({"rental": later}).scores)
    same(served, model.predict({"rental": new})[-20:])


def test_an_undated_column_that_the_answer_is_made_from_is_never_an_input():
    generator = np.random.default_rng(0)
    loan = pl.DataFrame(
        {"loan_id": range(300), "status": generator.choice(list("ABCD"), 300), "amount": generator.uniform(1, 9, 300)}
    )
    query = "PREDICT loan.status IN ('B', 'D') FOR EACH loan.loan_id WHERE loan.amount > 2"
    model = propsage.fit({"loan": loan[:200]}, query=query, **QUICK)
    wanted = model.predict({"loan": loan[200:].drop("status")})
    assert wanted["loan_id"].to_list() == loan[200:].filter(pl.col("amount") > 2)["loan_id"].to_list()
    same(model.predict({"loan": loan[200:]}), wanted)
    assert model.evaluate({"loan": loan[200:]}).rows == wanted.height
    resent = model._request().receive({"loan": loan[:200].drop("status")}, []).graph.compacted()
    assert resent.base["labels"].lengths.sum() == model._bundle.graph.base["labels"].lengths.sum() > 200


def test_the_guide_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("propsage.example.write_shop", lambda folder, _, seed: write_shop(folder, 600, seed))
    fit = propsage.fit
    monkeypatch.setattr(propsage, "fit", lambda *data, **options: fit(*data, **options | QUICK))
    follow("churn.md")
    assert pl.read_csv("churn.csv")["probability"].is_between(0, 1).all()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"target": "orders.amount"}, "makes its own labels"),
        ({"label_delay": "3d"}, "known when it closes"),
        ({"as_of": "soon"}, "takes a time such as"),
    ],
)
def test_options_that_do_not_go_with_a_query_are_refused(old, options, text):
    with pytest.raises(propsage.SettingError, match=text):
        propsage.fit(old, query=CHURN, **options)
