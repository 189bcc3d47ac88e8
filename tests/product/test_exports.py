"""The tables as they stood at some time, and a later export of them, give that time's examples the same scores."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import warehouse
from polars.testing import assert_frame_equal
from warehouse import END, HABITS, Dialect, make_shop

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
THEN = END - timedelta(days=100)
SMALL = {"settings": {"width": 16}, "epochs": 1}


@pytest.mark.parametrize(("vocabulary", "third"), [("dbt", 0), ("fivetran", 1), ("meaningless", 2)])
def test_a_later_export_changes_no_score(vocabulary, third):
    habits = HABITS[third::3]
    dialect = Dialect(vocabulary, third)
    target = f"payments.{dialect.name('is_fraud')}"
    model = propsage.fit(dialect.write(make_shop(habits, seed=1).tables), target, **SMALL)
    then, later = (dialect.write(make_shop(habits, seed=2, now=now).tables) for now in (THEN, END))
    newest = then["payments"].select("payment_id").tail(150)

    scores = [model.predict(tables, at=newest)["probability"] for tables in (then, later)]
    assert scores[0].n_unique() > 10
    np.testing.assert_allclose(*scores, atol=1e-5)
    embeddings = [model.embed(tables, at=newest, summaries=True).drop("payment_id") for tables in (then, later)]
    assert_frame_equal(*embeddings, abs_tol=1e-4)


def test_a_year_and_a_month_are_one_time():
    payments = make_shop([warehouse.change_log]).tables["payments"]
    month = pl.col("created_at").dt.truncate("1mo")
    apart = payments.with_columns(year=month.dt.year(), month=month.dt.month()).drop("created_at")
    models = [
        propsage.fit({"payments": rows}, "payments.is_fraud", **SMALL) for rows in (apart, payments.with_columns(month))
    ]
    assert models[0].report.cutoff == models[1].report.cutoff
    assert models[0].report.validation.rows == models[1].report.validation.rows


@pytest.mark.parametrize(
    ("habit", "kept"), [(warehouse.lifetime_totals, "users.frauds"), (warehouse.late_arrivals, "alerts.loaded_at")]
)
def test_what_is_kept_lets_a_later_export_change_the_inputs(habit, kept):
    model = propsage.fit(make_shop([habit], seed=1).tables, "payments.is_fraud", keep=kept, **SMALL)
    then, later = (make_shop([habit], seed=2, now=now).tables for now in (THEN, END))
    newest = then["payments"].select("payment_id").tail(150)
    assert not model.embed(then, at=newest, summaries=True).equals(model.embed(later, at=newest, summaries=True))
