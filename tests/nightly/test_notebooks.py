"""Bare frames, and answers that can be assigned back to a pandas frame."""

import pandas as pd
import polars as pl
import pytest
from kinds_of_question import QUESTIONS
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import propsage
from propsage.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

QUICK = {"epochs": 1, "settings": {"width": 8, "audit": False, "study": False}}


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.lazy])
def test_a_bare_frame_is_the_table_that_is_scored(fitted, tables, convert):
    later = tables[1]
    payments = convert(later["payments"])
    expected = fitted.predict({"payments": later["payments"], "users": later["users"]})
    assert_frame_equal(pl.DataFrame(fitted.predict([payments, convert(later["users"])])), expected)
    assert fitted.evaluate(payments).rows == 100
    assert fitted.explain("p450", payments).factors


def test_a_bare_frame_that_lacks_a_column_is_told_so(fitted, tables):
    with pytest.raises(DataError, match="payments lacks the column 'amount'"):
        fitted.predict(tables[1]["payments"].drop("amount"))


@pytest.mark.parametrize(("target", "table"), [("is_fraud", "rows"), ("sales.is_fraud", "sales")])
def test_a_fit_takes_a_bare_frame(tables, target, table):
    history = tables[0]
    model = propsage.fit([history["payments"].to_pandas(), {"users": history["users"]}], target, **QUICK)
    assert model.report.target == f"{table}.is_fraud"
    assert "users" in [link.table for link in model.schema.tables[table].links]


def test_a_query_and_inspect_take_a_bare_frame(tables):
    payments = tables[0]["payments"]
    query = "PREDICT COUNT(sales.*, 0, 7, days) > 0 FOR EACH sales.user_id"
    assert_frame_equal(propsage.labels(payments, query), propsage.labels({"sales": payments}, query))
    assert propsage.inspect(payments).schema.tables["rows"].key == ("payment_id",)


INDEXES = {
    "filtered and shuffled": lambda frame: frame[frame.amount > 20].sample(frac=1, random_state=0),
    "the key": lambda frame: frame.set_index("payment_id"),
    "two levels": lambda frame: frame.set_index(["user_id", "payment_id"]),
    "repeated": lambda frame: frame.set_axis([7] * len(frame)),
    "dates": lambda frame: frame.set_axis(pd.date_range("2020-01-01", periods=len(frame))),
}


@pytest.mark.parametrize("index", INDEXES)
def test_answers_can_be_assigned_back(fitted, tables, index):
    frame = INDEXES[index](tables[1]["payments"].to_pandas())
    expected = fitted.predict(pl.from_pandas(frame.reset_index(drop=index not in ("the key", "two levels"))))
    answers = fitted.predict({"payments": frame})
    assert fitted.embed(frame).index.tolist() == frame.index.tolist()
    frame["score"] = answers["probability"]
    assert_allclose(frame["score"], expected["probability"])
    assert len(answers.merge(expected.to_pandas(), on="payment_id")) == len(frame)


def test_answers_have_the_index_of_at(fitted, tables):
    at = pd.DataFrame({"payment_id": ["p9", "p3", "p9"]}, index=[30, 20, 10])
    assert fitted.predict(tables[1]["payments"].to_pandas(), at=at).index.tolist() == [30, 20, 10]


def test_rows_that_are_not_asked_about_get_no_answer(tables):
    history, later = (part["payments"].to_pandas() for part in tables)
    query = "PREDICT payments.is_fraud = 1 FOR EACH payments.payment_id WHERE payments.amount > 30"
    later.index += 1000
    later["score"] = propsage.fit(history, query=query, **QUICK).predict(later)["probability"]
    assert later["score"].notna().tolist() == (later["amount"] > 30).tolist()


def test_rows_with_no_key_keep_their_index(tables):
    history, later = (part["payments"].drop("payment_id").to_pandas() for part in tables)
    later = later[::-2]
    assert propsage.fit(history, "is_fraud", **QUICK).predict(later).index.tolist() == later.index.tolist()


def test_a_forecast_has_the_index_of_its_entities(fit_of_kind):
    (history, _), model = fit_of_kind("forecast")
    users = history["users"].to_pandas()[::-1]
    answers = model.predict(users)
    assert 0 < len(answers) < len(users)
    assert users.loc[answers.index, "user_id"].tolist() == answers["user_id"].tolist()
    payments = QUESTIONS["forecast"].data(history)["payments"].to_pandas()
    assert model.predict(payments).equals(answers.reset_index(drop=True))
