"""A stretch of time that the scored data skips is named, and an ordinary pause is not."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

TIME = pl.col("created_at")


def gaps(model, data):
    notes = []
    model.predict(data, notes=notes)
    return {note.place: note.text for note in notes if "has no rows from" in note.text}


def test_scoring_only_the_last_days_names_those_between(fitted, tables):
    history, later = tables
    last_days = later["payments"].filter(TIME.max() - timedelta(days=2) < TIME)
    ends = history["payments"]["created_at"].max(), last_days["created_at"].min()
    assert f"from {ends[0].isoformat()} UTC to {ends[1].isoformat()} UTC" in gaps(fitted, last_days)["payments"]


def test_all_the_rows_since_the_fit_leave_no_gap(fitted, tables):
    assert gaps(fitted, tables[1]) == {}
    assert gaps(fitted, tables[1]["payments"].head(1)) == {}
    assert gaps(fitted, {name: pl.concat(part[name] for part in tables) for name in tables[0]}) == {}


def test_a_table_that_is_left_out_and_a_hole_in_the_middle_are_named(fitted, tables):
    later = tables[1]
    assert gaps(fitted, later["payments"]).keys() == {"logins"}
    holed = later["payments"].filter(~pl.int_range(100).is_between(20, 70))
    assert gaps(fitted, later | {"payments": holed}).keys() == {"payments"}


def test_weekends_are_no_gap_and_a_holiday_hides_none():
    days = pl.datetime_range(datetime(2024, 1, 1), datetime(2025, 12, 31), eager=True)
    days = days.filter((days.dt.weekday() < 6) & ~days.is_between(datetime(2025, 4, 12), datetime(2025, 4, 27)))
    generator = np.random.default_rng(0)
    sales = pl.DataFrame({"created_at": days, "price": generator.random(len(days))}).with_row_index("sale_id")
    sales = sales.with_columns(returned=generator.random(len(days)) < 0.3)
    friday = datetime(2025, 10, 31)
    model = propsage.fit(sales.filter(friday >= TIME), "returned", epochs=1, settings={"audit": False, "study": False})
    assert gaps(model, sales.filter(friday < TIME)) == {}
    assert gaps(model, sales.filter(friday + timedelta(days=14) < TIME)).keys() == {"rows"}
