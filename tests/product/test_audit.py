"""The audit inside every fit, and figures that could mislead: two-word labels, snapshots, entities, few positives."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from commands import run
from sklearn.metrics import roc_auc_score

import propsage
from propsage import tasks
from propsage.report.audit import audit_lines
from propsage.report.summary import note_lines, verdict_lines

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

QUICK = {"settings": {"width": 8}, "epochs": 1}
SMALL = {"settings": {"width": 8, "max_epochs": 3, "twins": 0}}
START = datetime(2024, 1, 1)


def payments(count=1500, users=500, seed=0):
    """Payments whose only cause is their amount, and their users."""
    generator = np.random.default_rng(seed)
    amount = generator.normal(size=count).round(3)
    rows = pl.DataFrame(
        {
            "payment_id": [f"p{number}" for number in range(count)],
            "user_id": [f"u{number}" for number in generator.integers(users, size=count)],
            "created_at": [START + timedelta(minutes=97 * number) for number in range(count)],
            "amount": amount,
            "is_fraud": (generator.random(count) < 1 / (1 + np.exp(1 - amount))).astype(int),
        }
    )
    people = pl.DataFrame(
        {"user_id": [f"u{n}" for n in range(users)], "height": generator.normal(170, 9, users).round(1)}
    )
    return rows, people


def spelt(rows, no, yes):
    return {"payments": rows.with_columns(is_fraud=pl.col("is_fraud").replace_strict({0: no, 1: yes}))}


@pytest.mark.parametrize(
    ("no", "yes", "options"),
    [
        ("legit", "crooked", {}),
        (1, -1, {}),
        (2, 1, {}),
        ("legit", "crooked", {"schema": {"tables": {"payments": {"columns": {"is_fraud": "boolean"}}}}}),
    ],
)
def test_any_two_values_are_yes_or_no_and_the_rarer_is_yes(no, yes, options):
    rows = payments(400)[0]
    plain = propsage.fit({"payments": rows}, "payments.is_fraud", **QUICK).predict({"payments": rows})
    model = propsage.fit(spelt(rows, no, yes), "payments.is_fraud", **options, **QUICK)
    scores = model.predict(spelt(rows, no, yes))
    assert model.report.task == "binary"
    assert scores["probability"].equals(plain["probability"])
    assert scores["prediction"].to_list() == [yes if one else no for one in plain["prediction"]]


@pytest.mark.parametrize(
    ("rare", "common", "options"),
    [("ok", "fraud", {}), ("not late", "late", {}), ("A", "B", {"positive": "b"}), (1, 0, {"positive": 0})],
)
def test_the_words_or_the_user_can_make_the_commoner_value_yes(rare, common, options):
    rows = payments(400)[0]
    report = propsage.fit(spelt(rows, common, rare), "payments.is_fraud", **options, **QUICK).report
    assert report.validation.positives == (rows.tail(80)["is_fraud"] == 0).sum()


def test_a_later_label_that_is_neither_word_is_left_empty():
    tables = spelt(payments(400)[0], "legit", "fraud")
    model = propsage.fit(tables, "payments.is_fraud", **QUICK)
    later = (
        tables["payments"].tail(50).with_columns(is_fraud=pl.Series(["FRAUD", "legit", "unsure", "Legit", "?"] * 10))
    )
    evaluation = model.evaluate({"payments": later}, notes=(notes := []))
    assert (evaluation.rows, evaluation.positives) == (30, 10)
    assert ("coerced", "payments.is_fraud", 20) in {(note.kind, note.place, note.count) for note in notes}
    with pytest.raises(propsage.SettingError, match="holds fraud and legit"):
        propsage.fit(tables, "payments.is_fraud", positive="bad")


def test_ranking_within_dates_equals_the_slow_sum_over_dates():
    generator = np.random.default_rng(0)
    dates = generator.integers(5, size=600)
    scores = (generator.random((600, 1)) * 0.5 + dates[:, None] / 10).round(2)
    truth = (generator.random((600, 1)) < scores * (dates[:, None] > 0)).astype(np.float32)
    metrics = tasks.measure(tasks.Task(kind="binary"), scores, truth, dates=dates)
    parts = [(truth[dates == date, 0], scores[dates == date, 0]) for date in range(1, 5)]
    pairs = [labels.sum() * (1 - labels).sum() for labels, _ in parts]
    assert metrics["auroc"] == pytest.approx(np.average([roc_auc_score(*part) for part in parts], weights=pairs))
    assert metrics["pooled_auroc"] == pytest.approx(roc_auc_score(truth, scores))


def test_the_headline_of_snapshots_is_within_dates():
    generator = np.random.default_rng(0)
    users = pl.DataFrame({"user_id": range(300), "height": generator.normal(size=300)})
    labels = pl.concat(
        users.select("user_id", date=START + timedelta(days=7 * week), label=pl.Series(generator.random(300) < share))
        for week, share in enumerate([0.96, 0.02] * 5)
    )
    # A date's weekday is all that tells the two kinds of date apart.
    labels = labels.with_columns(pl.col("date") + pl.duration(days=pl.col("date").dt.week() % 2))
    validation = propsage.fit({"users": users}, labels=labels, **SMALL).report.validation
    assert validation.dates == 2
    assert validation.metrics["pooled_auroc"] > 0.9
    assert validation.metrics["auroc"] < 0.75


def test_a_label_for_each_patient_is_also_judged_on_new_patients(tmp_path):
    generator = np.random.default_rng(0)
    patient = np.arange(250).repeat(6)
    visits = pl.DataFrame(
        {
            "visit_id": [f"v{number}" for number in range(1500)],
            "patient_id": [f"p{number}" for number in patient],
            "height": generator.normal(170, 9, 250).round(2)[patient],
            "weight": generator.normal(70, 9, 250).round(2)[patient],
            "ill": generator.integers(2, size=250)[patient],
        }
    )
    report = propsage.fit({"visits": visits}, "visits.ill", **SMALL).report
    assert report.validation.metrics["auroc"] > 0.85
    assert report.audit.new_entities["patient_id"]["auroc"] == pytest.approx(0.5, abs=0.17)
    assert (report.audit.split, report.audit.estimated) == ("random", ("patient_id",))
    assert report.validation.resampled == "patient_id"
    assert any("patient_id that training never met" in line for line in audit_lines(report))


def test_new_entities_are_measured_on_the_model_itself_where_validation_has_them():
    rows = payments(users=3000)[0]
    model = propsage.fit({"payments": rows}, "payments.is_fraud", **QUICK)
    new = rows.tail(300).filter(~pl.col("user_id").is_in(rows.head(1200)["user_id"].implode()))
    scores = model.predict(at=new.select("payment_id"))["probability"]
    assert model.report.audit.new_entities["user_id"]["auroc"] == pytest.approx(roc_auc_score(new["is_fraud"], scores))
    assert model.report.audit.estimated == ()


def test_one_table_with_a_large_category_is_compared_fairly():
    generator = np.random.default_rng(0)
    shop = generator.integers(200, size=4000)
    rows = pl.DataFrame({"row_id": range(4000), "shop": [f"shop {chr(97 + n % 20)}{chr(97 + n // 20)}" for n in shop]})
    rows = rows.with_columns(bad=pl.Series(generator.random(4000) < np.where(shop % 3, 0.05, 0.9)))
    schema = {"tables": {"rows": {"columns": {"shop": "category"}}}}
    report = propsage.fit({"rows": rows}, "rows.bad", schema=schema, **SMALL).report
    assert report.study.own_columns > 0.88
    assert "graph helps" not in verdict_lines(report)[0]


def test_three_positives_are_counted_and_get_no_verdict():
    rows = payments(600)[0].with_columns(is_fraud=pl.int_range(600) % 40 == 0)
    report = propsage.fit({"payments": rows}, "payments.is_fraud", **SMALL).report
    assert (report.validation.positives, report.validation.intervals, verdict_lines(report)) == (3, {}, [])
    assert any("label of 3 of the 120" in line for line in audit_lines(report))


def test_a_nearly_perfect_figure_names_what_carries_it():
    rows, users = payments()
    # Prices end in .99, so a late fee shows in the cents, and no threshold on the amount gives it away.
    price = pl.Series(np.random.default_rng(1).choice([9.99, 19.99, 29.99, 49.99], len(rows)))
    rows = rows.with_columns(amount=price + 2.5 * pl.col("is_fraud"))
    report = propsage.fit({"payments": rows, "users": users}, "payments.is_fraud", **SMALL).report
    assert report.audit.near_perfect == ("payments.amount",)
    assert "rests on payments.amount" in audit_lines(report)[0]


@pytest.mark.parametrize("place", ["users.risk", "the rows of blocks"])
def test_the_figure_is_also_given_without_inputs_whose_time_is_unknown(place):
    rows, users = payments(2000, 2500)
    honest = propsage.fit({"payments": rows, "users": users}, "payments.is_fraud", **QUICK).report.audit.doubt
    assert (honest.inputs, honest.carriers) == (("users",), ())

    generator = np.random.default_rng(1)
    has_fraud = users["user_id"].is_in(rows.filter(is_fraud=1)["user_id"].implode())
    tables = {"payments": rows, "users": users.with_columns(risk=generator.normal(has_fraud.to_numpy() * 2))}
    if place != "users.risk":
        blocked = users.filter(generator.random(len(users)) < np.where(has_fraud, 0.7, 0.05))
        tables |= {"users": users, "blocks": blocked.select("user_id").with_row_index("block_id", 70_000)}
    doubt = propsage.fit(tables, "payments.is_fraud", **QUICK).report.audit.doubt
    assert doubt.carriers[0] == place
    assert doubt.score_without == pytest.approx(honest.score_without, abs=0.03)
    assert doubt.score_with > doubt.score_without + 0.08


def test_the_split_leaves_a_gap_as_long_as_the_labels_delay():
    rows = payments()[0]
    report = propsage.fit({"payments": rows}, "payments.is_fraud", label_delay="10d", **QUICK).report
    first_held = rows["created_at"][report.training_rows + report.audit.gap_rows]
    last_trained = rows["created_at"][report.training_rows - 1]
    assert report.audit.split == "time"
    assert timedelta(days=10) < first_held - last_trained <= timedelta(days=10, minutes=97)


def test_an_outlying_time_is_reported_and_moves_nothing():
    rows = payments()[0]
    stray = rows.tail(1).with_columns(payment_id=pl.lit("stray"), created_at=datetime(2062, 1, 1))
    plain, report = (
        propsage.fit({"payments": table}, "payments.is_fraud", label_delay="10d", **QUICK).report
        for table in (rows, pl.concat([rows, stray]))
    )
    assert (report.training_rows, report.validation.metrics) == (plain.training_rows, plain.validation.metrics)
    assert ("warning", "payments", 1) in {(note.kind, note.place, note.count) for note in report.notes}


def test_asking_about_a_user_who_is_unknown_or_not_there_yet_gets_a_note(tmp_path):
    rows, users = payments(400, 100)
    users = users.with_columns(created_at=START - timedelta(days=9))
    labels = rows.select("user_id", date="created_at", label="is_fraud")
    model = propsage.fit({"users": users, "payments": rows.drop("is_fraud")}, labels=labels, **QUICK)
    at = [{"user_id": "u1", "date": "2020-01-01"}, {"user_id": "nobody", "date": "2025-01-01"}]
    model.predict(at=pl.DataFrame(at), notes=(notes := []))
    model.save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        for told in (notes, live.score(at=at).notes):
            assert [note.count for note in told if "before it existed" in note.text] == [1]
            assert [note.count for note in told if "no row of users" in note.text] == [1]


def test_the_worst_notes_come_first():
    notes = [propsage.Note("dropped", f"table {count}", "rows", count) for count in (*range(1, 40), 599)]
    lines = note_lines([propsage.Note("guessed", "a", "b"), *notes, propsage.Note("warning", "c", "d")], "the report")
    assert lines[:4] == ["Warnings:", "  c: d", "Dropped:", "  table 599: rows"]


def test_the_audit_opens_the_summary_and_the_report_and_says_what_was_hidden(tmp_path):
    rows, users = payments(600, 200)
    frauds = rows.group_by("user_id").agg(total=pl.col("is_fraud").sum())
    rows.write_csv(tmp_path / "payments.csv")
    users.join(frauds, "user_id", "left").fill_null(0).write_csv(tmp_path / "users.csv")
    result = run("fit", *tmp_path.glob("*.csv"), "--target", "payments.is_fraud", "--epochs", 1, "-o", tmp_path / "m")
    audit = result.out.split("\n\n")[0]
    assert audit.startswith("Will the figure hold?")
    assert "Hidden: users.total" in audit
    assert "--keep users.total" in audit
    page = (tmp_path / "m" / "report.html").read_text()
    assert page.index("Hidden: users.total") < page.index("<table>")
