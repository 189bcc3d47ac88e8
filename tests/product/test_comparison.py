"""`evaluate --against`: paired differences, by period and slice, and the decisions that change."""

import json

import numpy as np
import polars as pl
import pytest
from commands import run
from kinds_of_question import QUESTIONS
from planted_causes import planted_shop
from sklearn.metrics import confusion_matrix, roc_auc_score

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = {"width": 8, "max_epochs": 1, "blend": False, "study": False, "audit": False}
OLD, NEW = planted_shop("own number", 2500)


def fit(tables=OLD, **options):
    return propsage.fit(tables, "payments.is_fraud", settings=QUICK, **options)


@pytest.fixture(scope="module")
def good():
    return fit()


@pytest.fixture(scope="module")
def blind():
    return fit(ignore="payments.amount")


def test_the_differences_and_decisions_are_those_of_the_two_models_answers(good, blind):
    evaluation = good.evaluate(NEW, against=blind)
    found = evaluation.against
    truth = NEW["payments"]["is_fraud"]
    own, other = good.predict(NEW), blind.predict(NEW)
    difference = roc_auc_score(truth, own["probability"]) - roc_auc_score(truth, other["probability"])
    assert (found.verdict, found.rows, found.differences["auroc"]) == ("better", 1000, pytest.approx(difference))
    assert 0 < found.intervals["auroc"][0] < difference < found.intervals["auroc"][1]
    changed = own["prediction"] != other["prediction"]
    assert found.decisions.changed == changed.sum() == found.decisions.now_right + found.decisions.now_wrong
    assert found.decisions.now_right == (changed & (own["prediction"] == truth)).sum()
    assert found.decisions.now_yes == (own["prediction"] > other["prediction"]).sum()
    assert [(one.name, one.score) for one in found.slices] == [(one.name, one.score) for one in evaluation.slices]
    assert [one.other for one in found.slices[:6]] == [one.score for one in blind.evaluate(NEW).slices[:6]]
    assert blind.evaluate(NEW, against=good).against.verdict == "worse"
    assert np.array_equal(evaluation.confusion.counts, confusion_matrix(truth, own["prediction"]))
    for cut in evaluation.thresholds:
        flagged = own["probability"] >= cut.threshold
        assert (cut.flagged, cut.caught) == (flagged.sum(), truth.filter(flagged).sum())


def test_the_interval_is_paired(good):
    same = good.evaluate(NEW, against=good).against
    assert (same.verdict, same.intervals["auroc"], same.decisions.changed) == ("unclear", (0, 0), 0)


def test_rows_that_either_model_was_fitted_on_are_left_out(good):
    everything = {name: pl.concat([OLD[name], NEW[name]]) for name in OLD}
    newer = fit(everything | {"payments": everything["payments"].head(2000)})
    notes = []
    found = newer.evaluate(everything, against=good, notes=notes).against
    cutoff = np.datetime64(newer.report.cutoff.removesuffix(" UTC"), "us").item()
    assert found.rows == (everything["payments"]["created_at"] > cutoff).sum()
    assert 2500 - found.rows in [note.count for note in notes if note.kind == "dropped"]
    newer.evaluate(OLD, against=good, notes=notes)
    assert "every row is in-sample" in notes[-1].text


def test_models_of_different_questions_are_refused(good):
    for options, words in [
        ({"target": "payments.amount"}, "task is binary, and the other's is regression"),
        ({"target": "payments.is_fraud", "positive": 0}, "labels differ in 1,000 rows"),
    ]:
        with pytest.raises(propsage.DataError, match=words):
            good.evaluate(NEW, against=propsage.fit(OLD, **options, epochs=1, settings=QUICK))


@pytest.mark.parametrize("kind", ["multi-class", "multi-label", "number", "dated labels file", "forecast"])
def test_every_kind_of_question_is_compared_with_an_older_model(kind):
    question = QUESTIONS[kind]
    old, new = question.shop(500, seed=1)
    older = old | {"payments": old["payments"].head(340)}
    own, other = (propsage.fit(**question.fit_arguments(one), epochs=1, settings=QUICK) for one in (old, older))
    if question.dated:  # the older model needs the rows in between
        new = {name: pl.concat([old[name], new[name]]) for name in old}
    evaluation = own.evaluate(**question.evaluate_arguments(new), against=other)
    found = evaluation.against
    metric = next(iter(found.metrics))
    assert found.rows == evaluation.rows - evaluation.in_sample
    assert found.differences[metric] == pytest.approx(found.metrics[metric] - found.other[metric])
    assert found.intervals[metric][0] <= found.differences[metric] <= found.intervals[metric][1]
    assert (found.decisions is None) == (kind == "number")


def test_the_command_gives_a_verdict_as_text_and_as_json(good, blind, tmp_path):
    good.save(tmp_path / "new")
    blind.save(tmp_path / "old")
    for name, frame in NEW.items():
        frame.write_csv(tmp_path / f"{name}.csv")
    command = (
        "evaluate",
        tmp_path / "new",
        tmp_path / "payments.csv",
        tmp_path / "users.csv",
        "--against",
        tmp_path / "old",
    )
    lines = run(*command).out.splitlines()
    assert lines[-1].startswith("This model is better: AUROC")
    assert " decisions change (" in lines[-2]
    assert json.loads(run(*command, "--json").out)["against"]["verdict"] == "better"
