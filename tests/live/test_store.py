"""The log itself, and a store as a fit's data."""

import random
import re
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest
from numpy.testing import assert_allclose
from serving import Server, numbers, on_disk

import propsage
from propsage import store
from propsage.graph import ALWAYS
from propsage.schema import TableSchema
from propsage.store.log import as_digests

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def test_another_process_can_follow_every_write_and_deletion_by_position(folder):
    path = folder.with_name("model.store")
    steps = [
        ("POST", {"card_id": "a", "brand": "visa"}),
        ("PATCH", {"card_id": "a", "brand": "amex"}),
        ("DELETE", {"card_id": "a"}),
        ("POST", {"card_id": "a", "brand": None}),
    ]
    position = 0
    followed = []
    with Server(folder) as server:
        for method, row in steps:
            assert server.ask(method, "/rows", {"rows": {"cards": [row]}})[0] == 200
            with store.reading(path) as log:
                followed += [("DELETE", each.table.name) for each in log.tombstones(position)]
                followed += [
                    (write.is_patch, write.values["brand"]) for chunk in log.writes(position) for write in chunk
                ]
                assert log.head().position == position + 1
                position += 1
    assert followed == [(False, "visa"), (True, "amex"), ("DELETE", "cards"), (False, None)]


def test_no_version_of_a_deleted_row_stays_anywhere_in_the_file(tmp_path):
    """Rows are of every size up to several pages, and are deleted among appends, so that pages split around them."""
    chance = random.Random(3)
    table = store.StoredTable("cards", 0, TableSchema(key=("card",)), ())
    identities = {}
    deleted = set()
    with closing(store.SqliteStore(tmp_path / "store")) as opened:
        opened._connection.execute("PRAGMA synchronous = OFF")
        for step in range(200):
            with opened.writing() as log:
                for new in range(step * 60, step * 60 + 60):
                    key = chance.choice([*identities]) if identities and chance.random() < 0.5 else new
                    padding = "x" * chance.randrange(10_000 if chance.random() < 0.02 else 400)
                    row = {"card": f"CARD{key:06}{padding}CARD{key:06}"}
                    log.append([store.Write("cards", identities.setdefault(key, chance.randbytes(16)), row, ALWAYS)])
                deleted.update(chosen := chance.sample([*identities], 15))
                log.delete([(table, as_digests([identities.pop(key) for key in chosen]))])
        assert opened.scrub()
        left = {int(key) for key in re.findall(rb"CARD(\d{6})", on_disk(tmp_path))}
    assert left & deleted == set()
    assert left == set(identities)


@pytest.mark.parametrize(
    "spell",
    [lambda times: times.dt.epoch("ms"), lambda times: times.dt.to_string("%d/%m/%Y %H:%M:%S")],
    ids=["epoch", "day first"],
)
def test_a_refit_on_the_store_goes_on_reading_the_files_spelling_of_times(shop, fit_quickly, tmp_path, spell):
    old, new = ({"payments": part["payments"].with_columns(spell(pl.col(pl.Datetime)))} for part in shop)
    ambiguous = shop[1]["payments"].tail(3).with_columns(spell(pl.col(pl.Datetime) + timedelta(days=3)))
    fit_quickly(old).save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        live.score({"payments": new["payments"].head(100)}, store=True)
        refitted = fit_quickly([old, tmp_path / "model.store"])
        refitted.save(tmp_path / "model")
        live.refresh()
        scores = numbers(live.score({"payments": ambiguous}))
    typed = shop[1]["payments"].tail(3).with_columns(pl.col(pl.Datetime) + timedelta(days=3))
    assert_allclose(scores, refitted.predict({"payments": typed})["probability"], atol=1e-6)


def test_a_value_and_the_date_from_which_it_is_known_are_patched_together(shop, fit_quickly, tmp_path):
    users = shop[0]["users"].with_columns(
        checked_at=shop[0]["payments"]["created_at"].head(shop[0]["users"].height), verdict=pl.col("age") % 3
    )
    schema = {
        "tables": {"users": {"time": None, "columns": {"checked_at": "date"}, "known": {"verdict": "checked_at"}}}
    }
    fit_quickly(shop[0] | {"users": users}, schema=schema).save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        with pytest.raises(propsage.DataError, match=r"users\[0\].checked_at is missing.*together with verdict"):
            live.change({"users": users.head(1).select("user_id", "verdict")})
        assert live.change({"users": users.head(1).select("user_id", "verdict", "checked_at")}).rows == 1


def test_a_rows_own_arrival_may_be_left_out_and_is_obeyed_if_it_is_given(shop, fit_quickly, tmp_path):
    logins = shop[0]["logins"].with_columns(loaded_at=pl.col("logged_at") + timedelta(minutes=5))
    schema = {"tables": {"logins": {"time": "logged_at", "arrival": "loaded_at"}}}
    fit_quickly(shop[0] | {"logins": logins}, schema=schema).save(tmp_path / "model")
    payment = shop[1]["payments"].head(1)
    login = payment.select("user_id", device_id=pl.lit("new"), logged_at=pl.col("created_at") - timedelta(hours=1))
    with propsage.Live(tmp_path / "model") as live:
        before = numbers(live.score({"payments": payment}))
        live.add({"logins": login.with_columns(loaded_at=pl.col("logged_at") + timedelta(hours=2))})
        assert numbers(live.score({"payments": payment})) == before
        live.add({"logins": login})
        assert numbers(live.score({"payments": payment})) != before


def test_a_time_in_parts_is_served_and_survives_a_refit_on_the_store(shop, fit_quickly, tmp_path):
    time = pl.col("created_at").dt
    old, new = (
        part["payments"]
        .with_columns(year=time.year(), month=time.month(), day=time.day())
        .drop("created_at", "known_at")
        for part in shop
    )
    schema = {"tables": {"payments": {"time": ["year", "month", "day"]}}}
    model = fit_quickly({"payments": old}, schema=schema, label_time=None)
    model.save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        served = [numbers(live.score({"payments": row}, store=True))[0] for row in new.head(30).iter_slices(1)]
        with pytest.raises(propsage.DataError, match="year is missing"):
            live.change({"payments": new.head(1).select("payment_id", "day")})
    assert_allclose(served, model.predict({"payments": new.head(30)})["probability"], atol=1e-6)
    refitted = fit_quickly([{"payments": old}, tmp_path / "model.store"], label_time=None).schema.tables["payments"]
    assert (refitted.time, refitted.time_parts) == ("year", ("month", "day"))
