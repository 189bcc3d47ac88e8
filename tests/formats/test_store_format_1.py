"""A store of format 1 as a fit's data, under new models, and while it is converted."""

import json
import shutil
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from numpy.testing import assert_allclose
from serving import numbers, on_disk

import propsage
from propsage import sources, store

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = {"epochs": 1, "settings": {"width": 4, "study": False, "trees": False}}


@pytest.fixture
def folder(format_1, tmp_path):
    return shutil.copytree(format_1 / "store", tmp_path / "store")


def test_a_fit_reads_its_rows_patches_and_deletions_and_leaves_it_as_it_was(folder):
    before = (folder / "model.store").read_bytes()
    users = json.loads((folder / "writes.json").read_text())
    files = sources.read(folder / "history")
    merged = store.merge(files, folder / "model.store").frames
    payments = merged["payments"].rows_by_key("payment_id", named=True, unique=True)
    assert len(payments) == 192 + 40 - 2 and not {"p185", "p200"} & payments.keys()
    assert [payments[key]["amount"] for key in ("p188", "p195", "p196")] == [700, 900, 1.5]
    assert [payments[key]["is_fraud"] for key in ("p190", "p213", "p214")] == ["1", "1", None]
    assert payments["p196"]["is_fraud"] is not None
    assert users["deleted user"] not in merged["users"]["user_id"]
    assert merged["users"].filter(user_id=users["patched user"])["age"].item() == 99
    assert (merged["visits"].height, merged["logins"].height) == (240 // 4 - 2, 240 // 3 - 2)
    assert (folder / "model.store").read_bytes() == before


def test_its_deletions_hold_under_a_new_model_or_are_reported(folder):
    """Their digests have the old model's salts. A new model can apply them only to plain keys."""
    for data, reported in (
        ([folder / "history"], ["logins", "users", "visits"]),
        ([folder / "history", folder / "model.store"], []),
    ):
        propsage.fit(data, "payments.is_fraud", label_delay="1d", **QUICK).save(folder / "new")
        propsage.load(folder / "new").predict(folder / "model.store", notes=(notes := []))
        assert sorted(note.place for note in notes if "were deleted" in note.text) == reported
        served = shutil.copy(folder / "model.store", folder / f"{len(data)}.store")
        with propsage.Live(folder / "new", served) as live:
            assert live.remove({"payments": [{"payment_id": "p185"}, {"payment_id": "p195"}]}).rows == 1
        assert "p185" not in propsage.load(folder / "new").embed()["payment_id"]
        with store.reading(served) as log:
            assert "p195" not in [write.values["payment_id"] for each in log.writes(table="payments") for write in each]


def test_a_deletion_under_an_old_model_is_erased_and_holds_for_a_new_one(folder):
    user = pl.read_csv(folder / "history" / "users.csv")["user_id"][0]
    (folder / ".model.0123abcd.draft").mkdir()
    (folder / ".model.0123abcd.draft" / "keys").write_text('"p202"')
    assert b'"payment_id":"p202"' in on_disk(folder / "model.store")
    with propsage.Live(folder / "model") as live:
        assert live.remove({"payments": [{"payment_id": "p202"}], "users": [{"user_id": user}]}).erased
        propsage.fit(folder / "history", "payments.is_fraud", label_delay="1d", **QUICK).save(folder / "model")
        live.refresh()
        assert live.remove({"users": [{"user_id": user}]}).rows == 0
    assert b'"p202"' not in on_disk(folder)
    assert b'"p203"' in on_disk(folder)
    assert not list(folder.glob(".model.*"))


def test_a_conversion_that_fails_leaves_the_store_as_it_was(folder, monkeypatch):
    def dump():
        with closing(sqlite3.connect(folder / "model.store")) as connection:
            return [*connection.iterdump(), connection.execute("PRAGMA user_version").fetchone()]

    def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    before = dump()
    monkeypatch.setattr("propsage.store.sql_log.SqlLog.keep_receipt", fail)
    with pytest.raises(propsage.StoreError, match="disk is full"):
        propsage.Live(folder / "model")
    assert dump() == before


def test_a_model_that_a_killed_save_left_aside_is_served(folder):
    (folder / "model").rename(folder / ".model.previous")
    with propsage.Live(folder / "model") as live:
        assert len(live.score(at=[{"payment_id": "p195"}]).scores) == 1


def test_arrivals_that_were_counted_in_seconds_hold_for_a_model_that_reads_them_as_times(format_1, tmp_path):
    folder = shutil.copytree(format_1 / "epoch", tmp_path / "epoch")
    payments = pl.read_csv(folder / "later" / "payments.csv").head(10)
    model = propsage.fit(folder / "history", "payments.is_fraud", label_delay="1d", **QUICK)
    with propsage.Live(folder / "model") as live:
        live.score({"payments": payments}, store=True)
        live.change({"payments": payments.select("payment_id", amount=9000.0)})
        model.save(folder / "model")
        live.refresh()
        scores = numbers(live.score(at=payments.select("payment_id")))
    assert_allclose(scores, model.predict({"payments": payments})["probability"], atol=1e-6)
