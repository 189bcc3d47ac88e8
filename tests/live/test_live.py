"""The live object: its answers against batch `predict`, snapshots, retries, erasure and new models."""

import random
import sqlite3
import weakref
from collections import Counter
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from serving import numbers, on_disk

import propsage
from propsage.arrays.digests import digest_keys, table_salt
from propsage.errors import RequestError
from propsage.live import ServerLive

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def test_a_restart_reads_the_saved_graph_and_replays_only_what_came_after(folder, shop, monkeypatch):
    monkeypatch.setattr("propsage.live.maintenance._MOST_REPLAYED", 100)
    payments = shop[1]["payments"]
    with propsage.Live(folder) as live:
        live.add({"payments": payments.head(130)})
        live.refresh()
        live.add({"payments": payments.tail(10)})
        wanted = live.score(at=payments.select("payment_id")).scores
    with propsage.Live(folder) as live:
        assert 10 <= len(live.state.graph.overlaid) <= 40
        assert live.score(at=payments.select("payment_id")).scores == wanted
    next(folder.parent.glob("model.store.graph/*/graph/time.npy")).write_bytes(b"cut short")
    with propsage.Live(folder) as live:
        assert live.score(at=payments.select("payment_id")).scores == wanted


def test_callers_that_are_scored_together_do_not_see_each_other(folder, shop):
    payments, users = shop[1]["payments"].with_columns(device_id=pl.lit("shared")), shop[1]["users"]
    requests = [{"payments": [row]} for row in payments.head(40).to_dicts()]
    known = {"payments": shop[0]["payments"].tail(1).to_dicts()}
    with propsage.Live(folder) as live:
        live.add({"payments": payments.tail(50).with_columns(pl.col("created_at") - timedelta(days=30))})
        for batch in (
            requests,
            [*requests, requests[0]],
            [*requests, known, {"payments": payments[:3], "users": users}],
        ):
            for found, request in zip(live.score_each(batch), batch, strict=True):
                assert_allclose(numbers(found), numbers(live.score(request)), atol=1e-6)
        apart = [numbers(found)[0] for found in live.score_each(requests)]
        assert not np.allclose(apart, numbers(live.score({"payments": payments.head(40)})), atol=1e-4)
        assert_allclose(
            apart[-1], numbers(live.score(requests[-1], at=payments[39].select("payment_id")))[0], atol=1e-6
        )
        good, bad = live.score_each([requests[0], {"payments": [{}]}])
        assert (len(good.scores), bad.place) == (1, {"table": "payments", "row": 0, "field": "payment_id"})


def test_a_retry_changes_nothing_even_after_a_correction_and_a_restart(folder, shop):
    rows = {"payments": shop[1]["payments"].head(1)}
    key = rows["payments"].select("payment_id")
    at = rows["payments"].select("payment_id", pl.col("created_at") + timedelta(seconds=1))  # which reads the patch
    with propsage.Live(folder) as live:
        first = live.score(rows, store=True, request_id="a")
        uncorrected = live.score(at=at).scores
        live.change({"payments": key.with_columns(amount=1e6)})
        corrected = live.score(at=at).scores
    with propsage.Live(folder) as live:
        again = live.score(rows, store=True, request_id="a")
        assert (first.rows, again.rows) == (1, 0)
        assert again.scores == first.scores
        assert uncorrected != corrected == live.score(at=at).scores
        with pytest.raises(RequestError, match="different request"):
            live.add({"payments": shop[1]["payments"].tail(1)}, request_id="a")


def test_a_label_can_be_taken_away_and_given_again(folder, shop):
    row = shop[0]["payments"].tail(1)
    key, probe = (
        row.select("payment_id"),
        {"payments": row.with_columns(payment_id=pl.lit("x"), created_at=pl.col("known_at") + timedelta(1))},
    )
    with propsage.Live(folder) as live:
        labelled = numbers(live.score(probe))
        live.change({"payments": key.with_columns(is_fraud=None)})
        live.add({"payments": row.drop("is_fraud", "known_at")})
        unlabelled = numbers(live.score(probe))
    with propsage.Live(folder) as live:
        assert numbers(live.score(probe)) == unlabelled != labelled
        live.change({"payments": row.select("payment_id", "known_at")})
        assert numbers(live.score(probe)) == unlabelled
        live.change({"payments": row.select("payment_id", "is_fraud")})
        assert numbers(live.score(probe)) == labelled


def test_deleted_rows_leave_the_store_its_log_the_saved_graph_and_the_model(folder, shop, monkeypatch):
    monkeypatch.setattr("propsage.live.maintenance._MOST_REPLAYED", 100)
    old = shop[0]["payments"].filter(
        pl.col("device_id").is_unique(), ~pl.col("device_id").is_in(shop[0]["logins"]["device_id"].implode())
    )[-1]
    old, template, chance = old.to_dicts()[0], shop[1]["payments"].to_dicts()[0], random.Random(0)
    rows = [
        template | {"payment_id": f"n{at}", "card_id": f"4111-{at:04}-{'x' * chance.randrange(300)}"}
        for at in range(1500)
    ]
    with propsage.Live(folder) as live:
        for start in range(0, 1500, 50):
            live.add({"payments": rows[start : start + 50]})
        live.change({"payments": [{"payment_id": row["payment_id"], "amount": 1} for row in chance.sample(rows, 400)]})
        live.refresh()
        gone = chance.sample(rows, 900)
        traces = [row["card_id"][:10].encode() for row in gone] + [
            digest_keys(pl.Series([key]), table_salt(table)).tobytes()
            for table, key in (("devices", old["device_id"]), ("cards", gone[0]["card_id"]))
        ]
        before = on_disk(folder.parent)
        assert all(trace in before for trace in traces)
        for start in range(0, 900, 60):
            live.remove({"payments": gone[start : start + 60]})
        live.remove({"payments": [old]})
        for _ in range(2):
            after = on_disk(folder.parent)
            assert [trace for trace in traces if trace in after] == []
            live.refresh()
    assert old["payment_id"] not in propsage.load(folder).embed()["payment_id"]


def test_a_refit_on_the_stored_rows_is_taken_up_with_none_lost(folder, shop, fit_shop, tmp_path):
    old, new = shop
    fixed, gone = (old["payments"][row].select("payment_id") for row in (100, 101))
    with propsage.Live(folder) as live:
        first = live.state.model.id
        live.add(new | {"payments": new["payments"].head(100).drop("is_fraud", "known_at")})
        live.change({"payments": new["payments"].head(100).select("payment_id", "is_fraud", "known_at")})
        live.change({"payments": fixed.with_columns(amount=12.345)})
        live.add({"payments": old["payments"][5].drop("is_fraud", "known_at")})
        live.remove({"payments": gone})
        (history := tmp_path / "history").mkdir()
        for name, frame in old.items():
            frame.write_csv(
                history / f"{name}.csv", separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M:%S"
            )
        refitted = fit_shop([history, f"{folder}.store"])
        live.add({"payments": new["payments"].tail(40)})
        refitted.save(folder)
        live.refresh()
        answer = live.score(at=new["payments"].tail(40).select("payment_id"))
    whole = {name: pl.concat([old[name], new[name]]) for name in old}
    payments = whole["payments"].head(-40).join(gone, "payment_id", "anti")
    payments = payments.update(fixed.with_columns(amount=12.345), "payment_id")
    wanted = fit_shop(whole | {"payments": payments}).predict({"payments": new["payments"].tail(40)})
    assert answer.model != first
    assert_allclose(numbers(answer), wanted["probability"], atol=1e-5)


def test_a_new_model_may_have_other_tables_and_kinds_and_does_not_bring_a_deleted_row_back(folder, shop, fit_shop):
    old, new = shop
    gone = old["payments"][300].select("payment_id")
    with propsage.Live(folder) as live:
        live.add(new)
        live.remove({"payments": gone})
        fit_shop(seed=1).save(folder)
        live.refresh()
        assert gone.item() not in propsage.load(folder).embed()["payment_id"]

        kept = ("payments", "users")
        other = fit_shop(
            {name: old[name] for name in kept}, schema={"tables": {"users": {"columns": {"age": "category"}}}}
        )
        other.save(folder)
        live.refresh()
        assert live.remove({"payments": new["payments"].head(1)}).rows == 1
    rest = {"payments": new["payments"].tail(-1), "users": new["users"]}
    erased = propsage.load(folder)
    assert gone.item() not in erased.embed()["payment_id"]
    with propsage.Live(folder) as live:
        answer = live.score(at=rest["payments"].select("payment_id"))
    assert_allclose(numbers(answer), erased.predict(rest)["probability"], atol=1e-6)
    assert other.predict(f"{folder}.store").height == 139


def test_a_damaged_new_model_is_refused_and_the_old_one_goes_on(folder, shop):
    with propsage.Live(folder) as live:
        wanted = live.score(shop[1])
        manifest = (folder / "propsage.json").read_text()
        (folder / "propsage.json").write_text(manifest.replace('"model.json": ', '"model.json": 1'))
        with suppress(propsage.ModelError):  # or the background thread met it first, and logged it
            live.refresh()
        assert live.score(shop[1]) == wanted


def test_a_store_is_refused_if_in_use_newer_foreign_or_inside_the_model(folder, tmp_path):
    with propsage.Live(folder), pytest.raises(propsage.StoreError, match="in use by another server"):
        propsage.Live(folder)
    for path, statement, message in [
        (tmp_path / "model.store", "PRAGMA user_version = 99", "format 99"),
        (tmp_path / "other.db", "CREATE TABLE mine (a)", "not a store of live rows"),
    ]:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)
        with pytest.raises(propsage.StoreError, match=message):
            propsage.Live(folder, path)
    with pytest.raises(propsage.SettingError, match="inside the model"):
        propsage.Live(folder, folder / "rows")


@pytest.mark.parametrize("dated", [True, False])
def test_a_model_of_a_labels_file_scores_the_keys_in_at(shop, tmp_path, dated):
    old, new = (
        {name: part[name].drop("is_fraud", "known_at", strict=False) for name in ("payments", "users")} for part in shop
    )
    labels = (
        shop[0]["payments"]
        .group_by("user_id", maintain_order=True)
        .agg(at=pl.col("created_at").max(), label=pl.col("is_fraud").max())
    )
    model = propsage.fit(old, labels=labels if dated else labels.drop("at"), epochs=2, settings={"width": 16})
    model.save(tmp_path / "model")
    at = new["payments"].select("user_id", at="created_at").head(9)
    with propsage.Live(tmp_path / "model") as live:
        live.add(new)
        found = live.score(at=at if dated else at.drop("at"))
        assert [score["user_id"] for score in found.scores] == at["user_id"].to_list()
        assert_allclose(numbers(found), model.predict(new, at=at)["probability"], atol=1e-6)
        assert_allclose(numbers(live.score({"users": new["users"]})), model.predict(new)["probability"], atol=1e-6)


def test_values_in_other_spellings_score_the_same(folder, shop):
    row = shop[1]["payments"].to_dicts()[0] | {"amount": 1234.5, "is_fraud": 1}
    spellings = [
        {"created_at": f"{row['created_at'] + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00", "amount": "1,234.50"},
        {"created_at": f"{row['created_at']:%d %b %Y %H:%M:%S}", "is_fraud": "Yes", "user_id": f" {row['user_id']}"},
    ]
    with propsage.Live(folder) as live:
        wanted = numbers(live.score({"payments": [row]}))
        assert [numbers(live.score({"Payments": [row | other]})) for other in spellings] == [wanted] * 2
        found = live.score({"payments": [{name.upper(): value for name, value in row.items()} | {"extra": 1}]})
        assert (numbers(found), [note.kind for note in found.notes]) == (wanted, ["dropped"])


def test_an_explanation_names_stored_rows_by_key(folder, shop):
    rows = shop[1]["payments"].head(2).with_columns(device_id=pl.lit("shared"), user_id=pl.lit("has no row"))
    with propsage.Live(folder) as live:
        live.add({"payments": rows})
        found = live.explain(rows["payment_id"][1])
    assert rows["payment_id"][0] in [row.key for row in found.rows]


def test_a_deleted_row_cannot_be_explained(folder, shop):
    with propsage.Live(folder) as live:
        live.remove({"payments": [{"payment_id": "p2"}]})
        with pytest.raises(propsage.DataError, match="remembers no row"):
            live.explain("p2")


def test_a_served_graph_is_mapped_from_its_snapshot_and_no_temporary_file_stays(folder, shop, monkeypatch):
    """A deleted row would stay in those."""
    monkeypatch.setattr("propsage.live.maintenance._MOST_REPLAYED", 50)
    with propsage.Live(folder) as live:
        monkeypatch.setattr("propsage.arrays.spool.LARGE", 10_000)
        monkeypatch.setattr("propsage.arrays.spool._maps", maps := weakref.WeakSet())
        live.add({"payments": shop[1]["payments"].head(60)})
        live.refresh()
        digests = live.state.graph.base.digest
        assert not len(live.state.graph.overlaid) and digests.nbytes > 10_000
        assert folder.with_name("model.store.graph") in Path(digests.base.filename).parents
        assert not maps


def test_rows_that_are_observed_in_batches_are_counted_as_each_alone(folder, shop, tmp_path):
    rows = shop[1]["payments"].head(60).to_dicts()
    rows[7]["amount"] = None  # which is noted, and so takes the general path

    def counts(opening):
        seen = []
        with opening(watch=lambda _, observed: seen.append(observed)) as live:
            for number, row in enumerate(rows):
                live.score_each([{"payments": [row]}, {"payments": [row | {"payment_id": "another"}]}])
                live.score({"payments": [row]}, store=number % 3 > 0)
            if isinstance(live, ServerLive):
                live.flush()
        scores = np.sort(np.concatenate([observed.scores for observed in seen]))
        unknown = sum((Counter(observed.unknown) for observed in seen), Counter())
        return len(seen), scores.tolist(), unknown, sum(observed.counts for observed in seen).tolist()

    calls, *alone = counts(partial(propsage.Live, folder))
    fewer, *batched = counts(partial(ServerLive, folder, tmp_path / "other", when_down="stale", as_worker=False))
    assert batched == alone
    assert fewer < calls / 10
