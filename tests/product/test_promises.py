"""The seven promises, each stated once and run against every kind of question and every kind of model."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from commands import run
from kinds_of_question import IS_FRAUD, QUESTIONS, Question, is_test_row
from numpy.testing import assert_allclose

import propsage
from propsage.kernels import launch
from propsage.training.describe import without_labels

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

PAYMENTS = 400


@dataclass(frozen=True, kw_only=True)
class Recipe:
    preset: str | None = None
    settings: dict = field(default_factory=dict)
    blended: bool = False  # with every part that a fixed number of epochs leaves out


RECIPES = {
    "default": Recipe(blended=True, settings={"max_epochs": 1, "twins": 1, "study": False}),
    "one network": Recipe(),
    "sampled": Recipe(settings={"mode": "sampled", "fanout": 2}),
    "propinit": Recipe(preset="propinit"),
    "hetsage": Recipe(preset="hetsage"),
    "gat over sums": Recipe(settings={"encoder": "gat", "propagation": "sum", "nested": True, "budget": 4}),
    "mlp over means": Recipe(preset="propinit", settings={"encoder": "mlp", "propagation": "mean", "labels": True}),
}


@dataclass(frozen=True, eq=False)
class Case:
    question: Question
    recipe: Recipe

    @cached_property
    def shop(self):
        """History, and later rows with their labels."""
        return self.question.shop(PAYMENTS, seed=1)

    @cached_property
    def model(self):
        return self.fit(self.shop[0])

    @cached_property
    def later_scores(self):
        return self.scores(self.shop[1])

    def fit(self, tables, **options):
        recipe = self.recipe
        usual = {
            "preset": recipe.preset,
            "settings": {"width": 16, "learning_rate": 0.01, "audit": False} | recipe.settings,
            "epochs": None if recipe.blended else 1,
            "label_delay": "1d" if self.question.dated and self.question.keeps_labels else None,
        }
        with (
            patch("propsage.training.shares._SHARES", (0.5,)),  # every part has a share, so every part is tested
            patch("propsage.training.boosting._MOST_ROUNDS", 10),
        ):
            return propsage.fit(**self.question.fit_arguments(tables), **usual | options)

    def scores(self, tables, payments=None, model=None, notes=None):
        """[examples, numbers], for some payments or else those of the tables."""
        at = self.question.at(tables["payments"] if payments is None else payments)
        data = self.question.data(tables) if tables else None
        return numbers_in((model or self.model).predict(data, at=at, notes=notes))


# Every question meets the default model. The other models take turns, with dates and without.
PAIRS = [
    *((question, "default") for question in QUESTIONS),
    ("yes or no", "one network"),
    ("yes or no", "gat over sums"),
    ("multi-class", "hetsage"),
    ("number", "propinit"),
    ("yes or no in words", "mlp over means"),
    ("multi-label", "sampled"),
    ("labels file", "propinit"),
    ("labels of pairs", "hetsage"),
]


@cache
def case_of(question, recipe):
    return Case(QUESTIONS[question], RECIPES[recipe])


def cases(where=lambda question: True):
    chosen = [pytest.param(case_of(*pair), id=", ".join(pair)) for pair in PAIRS if where(QUESTIONS[pair[0]])]
    return pytest.mark.parametrize("case", chosen)


every_case = cases()
dated_cases = cases(lambda question: question.dated)


def numbers_in(answers):
    return answers.select(pl.selectors.float()).to_numpy()


def assert_same(got, wanted):
    assert np.ptp(wanted, axis=0).max() > 1e-4 or len(wanted) == 1, "a constant score would pass anything"
    assert_allclose(got, wanted, atol=1e-5, rtol=0)


def shuffled(tables):
    return {name: frame.sample(fraction=1, shuffle=True, seed=0) for name, frame in reversed(tables.items())}


def flipped(tables, where=True):
    labels = pl.when(where).then(1 - pl.col("is_fraud")).otherwise("is_fraud")
    return tables | {"payments": tables["payments"].with_columns(is_fraud=labels)}


def learned(model):
    return model._bundle.weights.content, model._bundle.trees


def test_every_question_and_model_has_a_case():
    assert {question for question, _ in PAIRS} == QUESTIONS.keys()
    assert {recipe for _, recipe in PAIRS} == RECIPES.keys()
    assert {recipe.preset for recipe in RECIPES.values()} == {None, *propsage.config.PRESETS}
    assert all(case_of(question, "default").model.report.trees.share > 0 for question in QUESTIONS)


# 1. New rows work.


@every_case
def test_1_a_row_of_unknowns_gets_a_finite_score(case):
    strangers = {key: pl.lit(f"never seen {key}") for key in ("user_id", "card_id", "device_id")}
    (numbers,) = case.scores({"payments": case.shop[1]["payments"].head(1).with_columns(**strangers)})
    assert len(numbers) > 0
    assert np.isfinite(numbers).all()


# 2. One answer.


@every_case
def test_2_row_order_batch_and_thread_count_change_nothing(case, monkeypatch):
    new = case.shop[1]
    payments = new["payments"]
    assert_same(case.scores(shuffled(new), payments), case.later_scores)
    assert_same(np.concatenate([case.scores(new, payments[row]) for row in (0, 9)]), case.later_scores[[0, 9]])
    monkeypatch.setattr(launch, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(launch, "threads", lambda: 5)
    assert_same(case.scores(new), case.later_scores)


@every_case
def test_2_reasons_add_up_from_the_base_and_are_the_same_in_any_batch(case):
    new = case.shop[1]

    def answers(payments):
        return case.model.predict(case.question.data(new), at=case.question.at(payments), reasons=500).to_dicts()

    def effects(answer):
        named = {answer[f"reason_{place}"]: answer[f"effect_{place}"] for place in range(1, 501)}
        return {name: effect for name, effect in named.items() if name}

    together = answers(new["payments"].head(12))
    base = case.model.base
    for answer, scores in zip(together, case.later_scores, strict=False):
        output = max(base, key=answer.get)
        assert [value for value in answer.values() if isinstance(value, float)][: len(scores)] == pytest.approx(
            scores, abs=1e-5
        )
        assert base[output] + sum(effects(answer).values()) == pytest.approx(answer[output], abs=1e-6)
        assert list(effects(answer).values()) == sorted(effects(answer).values(), key=abs, reverse=True)
    assert effects(*answers(new["payments"][9])) == pytest.approx(effects(together[9]), abs=1e-5)


@every_case
def test_2_a_reload_on_the_command_line_gives_the_same_scores(case, tmp_path):
    folder = tmp_path / "model"
    case.model.save(folder)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    result = run("predict", folder, *case.question.files(case.shop[1], tmp_path), "-o", tmp_path / "out.parquet")
    assert result.status == 0, result.error
    assert_same(numbers_in(pl.read_parquet(tmp_path / "out.parquet")), case.later_scores)
    assert {path: path.read_bytes() for path in before} == before


@cases(lambda question: question.is_served)
def test_2_a_server_gives_the_same_scores(case, tmp_path):
    case.model.save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        answer = live.score(case.question.data(case.shop[1]))
    assert_same(numbers_in(pl.DataFrame(answer.scores)), case.later_scores)


@every_case
def test_2_other_calls_and_rows_sent_again_change_nothing(case):
    old, new = case.shop
    wanted = case.later_scores
    case.scores(flipped(shuffled(new) | {"payments": new["payments"].with_columns(pl.col("device_id").first())}))
    both = {name: pl.concat([old[name], new[name]]) for name in old}
    assert_same(case.scores(both, new["payments"]), wanted)


@every_case
def test_2_the_same_seed_fits_the_same_model_from_rows_in_any_order(case):
    assert learned(case.fit(shuffled(case.shop[0]))) == learned(case.model)


def test_2_and_another_seed_fits_another():
    case = case_of("yes or no", "one network")
    assert learned(case.fit(case.shop[0], seed=1)) != learned(case.model)


# 3. No future.


@dated_cases
def test_3_dated_rows_score_as_they_did_before_any_later_row_came(case):
    new = case.shop[1]
    for row in (0, 20, 50):
        payments = new["payments"].head(row + 1)
        logins = new["logins"].filter(pl.col("logged_at") < payments["created_at"].max())
        present = new | {"payments": payments, "logins": logins}
        assert_same(case.scores(present), case.later_scores[: row + 1])


@dated_cases
def test_3_rows_of_the_same_instant_change_no_score(case):
    new = case.shop[1]
    early = new["payments"].head(40)
    # The same users, cards and devices again, all fraud, at the very instant of the last row.
    again = early.with_columns(pl.col("payment_id") + "x", pl.col("created_at").max(), is_fraud=pl.lit(1, pl.Int8))
    assert_same(case.scores(new | {"payments": pl.concat([new["payments"], again])}, early), case.later_scores[:40])


@dated_cases
def test_3_rows_after_the_cutoff_change_nothing_that_is_fitted(case):
    old = case.shop[0]
    cutoff = datetime.fromisoformat(case.model.report.cutoff.removesuffix(" UTC"))
    payments = old["payments"]
    is_later = pl.col("created_at") > cutoff
    assert payments.filter(is_later).height > 0
    more_logins = old["logins"].with_columns(
        pl.col("device_id").reverse(), logged_at=payments["created_at"].max(), seconds=1e6
    )
    changed = old | {
        "payments": payments.with_columns(amount=pl.when(is_later).then(pl.col("amount") * 1.01).otherwise("amount")),
        "logins": pl.concat([old["logins"], more_logins]),
    }
    model = case.fit(changed)
    assert learned(model) == learned(case.model)
    early = case.question.at(payments.filter(~is_later))
    assert model.embed(at=early, summaries=True).equals(case.model.embed(at=early, summaries=True))


@every_case
def test_3_scores_of_training_rows_are_reported_as_in_sample(case):
    old, new = case.shop
    for tables, payments, count in ((new, None, None), (None, old["payments"].filter(~is_test_row()).head(7), 7)):
        notes = []
        case.scores(tables, payments, notes=notes)
        assert next((note.count for note in notes if "in-sample" in note.text), None) == count


# 4. No own label.


@cases(lambda question: question.keeps_labels)
def test_4_a_remembered_label_never_reaches_its_own_score(case):
    bundle = case.model._bundle
    for payment in case.shop[0]["payments"].filter(IS_FRAUD & ~is_test_row()).tail(2).iter_slices(1):
        request = case.model._request(at=case.question.at(payment))
        nodes = bundle.description.question.ask(bundle.remembered, request, [], only_unlabelled=False).examples.nodes
        assert bundle.graph.reader(nodes).get("labels").lengths.all()
        forgetful = replace(case.model, _bundle=replace(bundle, graph=without_labels(bundle.graph, nodes)))
        assert_same(case.scores(None, payment, forgetful), case.scores(None, payment))


@cases(lambda question: question.labels_in_rows)
def test_4_a_label_that_is_sent_reaches_its_neighbours_scores_and_never_its_own(case):
    old, new = case.shop
    for payment in (old["payments"].filter(IS_FRAUD).tail(1), new["payments"].head(1)):
        assert_same(case.scores(flipped({"payments": payment})), case.scores({"payments": payment}))
    effect = np.abs(case.scores(flipped(new)) - case.later_scores).max()
    assert (effect > 1e-5) == (case.model.settings.labels and case.model.settings.reach > 0)


@cases(lambda question: question.has_test_rows)
def test_4_test_labels_never_reach_the_model(case):
    model = case.fit(flipped(case.shop[0], is_test_row()))
    assert learned(model) == learned(case.model)
    assert_same(case.scores(case.shop[1], model=model), case.later_scores)
    assert model.report.test.metrics["auroc"] == pytest.approx(1 - case.model.report.test.metrics["auroc"])


@cases(lambda question: question.dated and question.labels_in_rows)
def test_4_a_label_is_an_input_only_once_it_is_known(case):
    first = case.shop[1]["payments"].head(1)

    def effect(gap):
        second = first.with_columns(pl.col("created_at") + gap, payment_id=pl.lit("p0"))
        both = {"payments": pl.concat([first, second])}
        return np.abs(case.scores(both, second) - case.scores(flipped(both), second)).max()

    assert effect(timedelta(days=1)) == 0
    assert (effect(timedelta(days=1, microseconds=1)) > 0) == case.model.settings.labels


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if pair[1] != "default" and QUESTIONS[pair[0]].dated], ids=str)
def test_4_with_no_label_time_neighbours_labels_are_off(pair):
    case = case_of(*pair)
    old, new = case.shop
    model = case.fit(old, label_delay=None)
    assert_same(case.scores(flipped(new), model=model), case.scores(new, model=model))
    assert any("label_delay=" in note.text for note in model.report.notes) == model.settings.labels


# 5. Weights don't grow with rows.


@every_case
def test_5_weights_do_not_grow_with_rows(case):
    large = case.fit(case.question.shop(PAYMENTS * 5 // 2, seed=2)[0])
    assert sum(large.report.nodes.values()) > 2 * sum(case.model.report.nodes.values())
    assert large.report.parameters == case.model.report.parameters
    assert len(learned(large)[0]) == len(learned(case.model)[0])


# 6. Nothing is silent.


@every_case
def test_6_whatever_is_dropped_coerced_guessed_or_unmatched_is_counted(case):
    new = case.shop[1]
    data, wanted = case.question.spoiled(new)
    notes = []
    case.model.predict(data, at=case.question.at(new["payments"]), notes=notes)
    assert {(note.kind, note.place, note.count) for note in notes} >= wanted
    assert {note.place for note in case.model.report.notes if note.kind == "guessed"} >= case.question.guesses


# 7. The figure holds.


@every_case
def test_7_later_rows_match_the_reported_figure_within_sampling_error(case):
    reported = case.model.report.validation
    later = case.model.evaluate(**case.question.evaluate_arguments(case.shop[1]))
    headline = next(iter(reported.metrics))
    standard_errors = [np.ptp(figure.intervals[headline]) / (2 * 1.96) for figure in (reported, later)]
    assert abs(reported.metrics[headline] - later.metrics[headline]) <= 3 * np.hypot(*standard_errors)
