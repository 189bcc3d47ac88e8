"""A late row or a patch never reaches an example that was scored before it: live, in `predict`, or in a refit."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from serving import numbers, stored

import propsage
from propsage import ingest, store
from propsage.features.attached import empty_graph
from propsage.graph import ALWAYS
from propsage.live.clock import Clock
from propsage.tables import Tables

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.fixture
def payments(shop):
    """Later payments by few users on one device, so that each write is near every example."""
    rows = shop[1]["payments"].head(12).drop("is_fraud", "known_at")
    users = [shop[0]["payments"]["user_id"][-1], "has no row"] * 6
    return rows.with_columns(user_id=pl.Series(users), device_id=pl.lit("shared"))


def late_writes(live, payments):
    """Yields after each kind of write."""
    known_user, unknown_user = payments["user_id"][:2]
    early = payments["created_at"][0] - timedelta(hours=1)
    yield live.change({"users": [{"user_id": known_user, "age": 120}]})
    yield live.add({"users": [{"user_id": unknown_user, "age": 18, "country": "DE"}]})
    yield live.change({"payments": payments.select("payment_id", amount=9000.0)})
    yield live.change({"payments": payments.select("payment_id", is_fraud=1, known_at="created_at")})
    yield live.add({"payments": payments.head(3).with_columns(amount=0.5, device_id=pl.lit("another"))})
    yield live.add({"payments": payments.head(1).with_columns(payment_id=pl.lit("late"), created_at=early)})
    yield live.score(
        {"payments": payments.head(1).with_columns(payment_id=pl.lit("later"), created_at=early)}, store=True
    )
    yield live.add({"logins": [{"user_id": known_user, "device_id": "shared", "logged_at": early}]})
    yield live.add({"lines": payments.select("payment_id", line_id=pl.int_range(9000, 9000 + pl.len()), price=1e4)})


def score_in_order(live, payments):
    return [numbers(live.score({"payments": row}, store=True))[0] for row in payments.iter_slices(1)]


def test_no_later_write_moves_a_stored_score_and_each_reaches_the_next_example(folder, payments):
    at = payments.select("payment_id")
    tomorrow = pl.col("created_at") + timedelta(days=1)
    probes = {"payments": payments.tail(2).with_columns(tomorrow, payment_id=pl.Series(["x", "y"]))}
    with propsage.Live(folder) as live:
        served = score_in_order(live, payments)
        assert_allclose(propsage.load(folder).predict({"payments": payments})["probability"], served, atol=1e-6)
        next_scores = [numbers(live.score(probes))]
        for _ in late_writes(live, payments):
            assert_allclose(numbers(live.score(at=at)), served, atol=1e-6)
            next_scores.append(numbers(live.score(probes)))
    assert all(before != after for before, after in pairwise(next_scores))
    assert_allclose(propsage.load(folder).predict(f"{folder}.store", at=at)["probability"], served, atol=1e-6)


def test_a_refit_sees_of_each_example_what_the_server_saw(folder, shop, payments, fit_quickly):
    with propsage.Live(folder) as live:
        score_in_order(live, payments)
        list(late_writes(live, payments))
    refitted = fit_quickly([shop[0], f"{folder}.store"], partitions=1)
    fitted = refitted._bundle
    as_served = shop[0] | {"payments": pl.concat([shop[0]["payments"], payments], how="diagonal")}
    graph = ingest.receive(fitted.description.ingest_plan, empty_graph(fitted.graph.layout), as_served, []).graph
    without_late_writes = propsage.Model(replace(fitted, graph=graph.compacted()), refitted.report)
    at = payments.select("payment_id")
    expected = without_late_writes.predict(at=at)["probability"]
    assert expected.n_unique() > 6
    assert_allclose(refitted.predict(at=at)["probability"], expected, atol=1e-6)
    assert_allclose(refitted.predict(f"{folder}.store", at=at)["probability"], expected, atol=1e-6)


def test_a_fit_is_given_each_distinct_version_with_its_arrival(folder, shop, payments):
    user = shop[0]["users"].filter(user_id=payments["user_id"][0])
    with propsage.Live(folder) as live:
        live.change({"users": user.select("user_id", age=1)})  # before any example, so it replaces the file's row
        for age, row in zip((2, 2, 3), payments.iter_slices(1), strict=False):
            live.score({"payments": row}, store=True)
            live.add({"users": user.with_columns(age=age)})
    tables = store.merge(Tables(shop[0]), Path(f"{folder}.store"))
    versions = tables.versions["users"]
    (row,) = set(versions.earlier_rows.tolist())
    times = payments["created_at"].dt.epoch("us")
    assert tables.frames["users"][row].equals(user.with_columns(age=3.0))
    assert versions.earlier["age"].to_list() == [1, 2]
    assert [*versions.earlier_received, versions.received[row]] == [ALWAYS, times[0], times[2]]
    assert (np.delete(versions.received, row) == ALWAYS).all()


def test_sending_the_same_values_again_changes_nothing(folder, shop, payments):
    remembered = {name: frame.tail(30) for name, frame in shop[0].items()}
    at = pl.concat([remembered["payments"].select("payment_id"), payments.select("payment_id")])
    with propsage.Live(folder) as live:
        served = score_in_order(live, payments)
        before = numbers(live.score(at=at))
        for _ in range(2):
            assert_allclose(score_in_order(live, payments), served, atol=1e-6)
            live.score(remembered, store=True)
            live.change({"payments": payments.select("payment_id", "amount")})
            assert_allclose(numbers(live.score(at=at)), before, atol=1e-6)
    assert len(stored(folder, "payments")) == len(at)


def test_a_row_that_is_scored_again_is_scored_as_sent_and_reaches_no_earlier_example(folder, payments):
    others = payments.slice(1).select("payment_id")
    seen_by_others = []
    with propsage.Live(folder) as live:
        first = score_in_order(live, payments)[0]
        for amount in (9000.0, 0.01):
            corrected = {"payments": payments.head(1).with_columns(amount=amount)}
            (again,) = numbers(live.score(corrected, store=True))
            assert first != again == pytest.approx(numbers(live.score(corrected))[0], abs=1e-6)
            assert again == pytest.approx(propsage.load(folder).predict(f"{folder}.store")["probability"][-1], abs=1e-6)
            seen_by_others.append(numbers(live.score(at=others)))
    assert seen_by_others[0] == seen_by_others[1]


def test_rows_at_one_instant_with_their_own_parents_and_children_score_as_in_a_batch(folder, shop):
    new = shop[1]
    payments = (
        new["payments"].head(30).with_columns(pl.col("created_at").dt.truncate("1d")).drop("is_fraud", "known_at")
    )
    payments = payments.with_columns(user_id="new " + pl.col("payment_id"))
    users = payments.select("user_id", country=pl.lit("SE"), age=pl.int_range(20, 50))
    lines = payments.select("payment_id", line_id=pl.int_range(9000, 9030), price=pl.col("amount"))
    assert payments["created_at"].n_unique() < 10
    served = []
    with propsage.Live(folder) as live:
        for row in range(30):
            live.add({"users": users[row]})
            served += numbers(live.score({"payments": payments[row], "lines": lines[row]}, store=True))
    batch = propsage.load(folder).predict({"payments": payments, "users": users, "lines": lines})
    assert_allclose(served, batch["probability"], atol=1e-6)


@pytest.mark.parametrize(("year", "count"), [(2027, 1), (2062, 1), (9999, 40)])
def test_rows_dated_far_ahead_do_not_make_the_rows_after_them_late(folder, payments, year, count):
    with propsage.Live(folder) as live:
        for key in range(count):
            outlier = payments.head(1).with_columns(payment_id=key, created_at=datetime(year, 3, 1))
            live.score({"payments": outlier}, store=True)
    with propsage.Live(folder) as live:
        served = score_in_order(live, payments)
    assert_allclose(served, propsage.load(folder).predict({"payments": payments})["probability"], atol=1e-6)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([], None),
        ([101, 103, 102], 103),
        ([5000], None),
        ([101, 5000, 102, 103, 5001], 103),
        ([101, 102, 103, *range(100)], 103),  # a backfill
        ([101, 130, 102], 130),  # it may be the others that are late
        ([101, 130, *[102] * 40], 102),  # but not for ever
        ([900, 901, 902], 902),  # an old model
        ([*[101] * 40, *range(900, 920)], 919),  # a long pause
    ],
)
def test_the_clock_shows_the_newest_example_that_is_no_outlier(days, expected):
    clock = Clock(history_end=100, longest_leap=50)
    recent = []
    for day in days:
        recent = clock.after(recent, np.array([day]))
    assert clock.now(recent) == (ALWAYS if expected is None else expected)
