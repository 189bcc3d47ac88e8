"""No acknowledged row is lost, and no deleted one comes back."""

import gc
import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from serving import Server, numbers, on_disk, stored

import propsage
from propsage import bundle, store
from propsage.live import erasure
from propsage.tables import Tables

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
ACCOUNTS = pl.DataFrame({"account_id": [5000, 5001, 5002], "balance": [1.5, 2.5, 0.5]})


@pytest.fixture(scope="module")
def numbered(shop):
    """The history with whole numbers for keys, which are the same in several tables, and visits that have no key."""
    tables = {
        name: shop[0][name].with_columns(pl.col("^(payment|user|card)_id$").str.slice(1).cast(pl.Int64))
        for name in ("payments", "users", "cards")
    }
    visits = tables["payments"].tail(150).select("user_id", visited_at="created_at", pages=pl.col("amount") // 10)
    return tables | {"visits": visits}


@pytest.fixture(scope="module")
def numbered_model(numbered, fit_quickly):
    return fit_quickly(numbered)


@pytest.fixture
def served(numbered_model, tmp_path):
    numbered_model.save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        yield live


def count_rows(graph, table):
    rows = graph.compacted().base
    return int(np.sum((rows.table == graph.layout.numbers[table]) & ~rows.stub & (rows.version_of < 0)))


def remembered(folder, table):
    return count_rows(bundle.load(folder)[0].graph, table)


def run_python(program, *arguments):
    return subprocess.run([sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True)


READ_BACK_UP_AND_DIE = """
import json, os, signal, subprocess, sys, propsage
folder, rows = sys.argv[1], json.loads(sys.argv[2])
live = propsage.Live(folder)
live.add({"payments": rows[:5]})
propsage.load(folder).predict(folder + ".store")
propsage.inspect(folder + ".store")
backup = "import sqlite3, sys; store, copy = map(sqlite3.connect, sys.argv[1:]); store.backup(copy); store.close()"
subprocess.run([sys.executable, "-c", backup, folder + ".store", folder + ".backup"], check=True)
for row in rows[5:]:
    live.add({"payments": [row]})
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_reading_the_store_in_the_servers_process_and_a_backup_lose_no_row(folder, shop):
    rows = shop[1]["payments"].head(25).to_dicts()
    done = run_python(READ_BACK_UP_AND_DIE, folder, json.dumps(rows, default=str))
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert len(stored(folder, "payments")) == 25


@pytest.mark.parametrize("with_store", [False, True])
def test_a_deleted_row_stays_gone_through_refits_with_other_tables(served, numbered, fit_quickly, tmp_path, with_store):
    user = numbered["users"].filter(pl.col("user_id") > 0)["user_id"].min()
    served.remove({"users": [{"user_id": user}]})
    data = numbered | {"accounts": ACCOUNTS}
    for amount in (1.0, 2.0):
        fit_quickly([data, tmp_path / "model.store"] if with_store else data, seed=int(amount)).save(tmp_path / "model")
        served.refresh()
        served.change({"payments": [{"payment_id": user, "amount": amount}]})  # the same key, in another table
        assert count_rows(served.state.graph, "users") == remembered(tmp_path / "model", "users")
        assert count_rows(served.state.graph, "users") == numbered["users"].height - 1


def test_a_deletion_never_reaches_the_same_key_in_another_table(numbered, fit_quickly, tmp_path):
    fit_quickly(numbered | {"accounts": ACCOUNTS}).save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        live.add({"accounts": ACCOUNTS.head(1), "cards": [{"card_id": 5000, "brand": "visa"}]})
        fit_quickly(numbered).save(tmp_path / "model")
        live.refresh()
    with propsage.Live(tmp_path / "model") as live:
        assert live.remove({"cards": [{"card_id": 5000}]}).rows == 1
    assert (stored(tmp_path / "model", "cards"), len(stored(tmp_path / "model", "accounts"))) == ([], 1)


@pytest.mark.parametrize("kind", ["number", "category"])
def test_rows_with_no_key_are_deleted_and_resent_once_whatever_a_refit_makes_of_them(
    served, numbered, fit_quickly, tmp_path, kind
):
    visits = numbered["visits"]
    later = visits.head(4).with_columns(pages=99.0)
    served.remove({"visits": visits.head(10)})
    served.add({"visits": pl.concat([visits.tail(5), later])})
    visits.write_csv(tmp_path / "visits.csv")
    data = [numbered | {"visits": tmp_path / "visits.csv"}, tmp_path / "model.store"]
    fit_quickly(data, schema={"tables": {"visits": {"columns": {"pages": kind}}}}).save(tmp_path / "model")
    assert remembered(tmp_path / "model", "visits") == 144
    served.refresh()
    assert served.remove({"visits": pl.concat([later, visits.tail(1)])}).rows == 5
    served.add({"visits": visits.tail(3).head(2)})
    assert count_rows(served.state.graph, "visits") == 139
    assert store.merge(Tables(numbered), tmp_path / "model.store").frames["visits"].height == 139


def test_equal_rows_with_no_key_are_stored_apart_and_deleted_together(served, numbered, tmp_path):
    visit = numbered["visits"].head(1).with_columns(pages=99.0)
    for copies in (1, 5, 2):
        served.add({"visits": pl.concat([visit] * copies)})
    assert count_rows(served.state.graph, "visits") == 155
    served.close()
    with propsage.Live(tmp_path / "model") as live:
        assert store.merge(Tables(numbered), tmp_path / "model.store").frames["visits"].height == 155
        assert live.remove({"visits": visit}).rows == 5
        assert count_rows(live.state.graph, "visits") == 150
    assert stored(tmp_path / "model", "visits") == []


def test_a_deletion_that_a_new_model_cannot_be_checked_against_is_reported(
    served, numbered, fit_quickly, tmp_path, caplog
):
    served.remove({"visits": numbered["visits"].head(3)})
    model = fit_quickly(numbered, schema={"tables": {"visits": {"columns": {"pages": "category"}}}})
    model.predict(tmp_path / "model.store", notes=(notes := []))
    assert [(note.kind, note.count) for note in notes if note.place == "visits"] == [("warning", 3)]
    model.save(tmp_path / "model")
    served.refresh()
    assert "3 rows were deleted" in caplog.text


@pytest.mark.parametrize("with_store", [False, True])
def test_a_row_that_is_deleted_and_added_again_has_lost_its_label(served, numbered, fit_quickly, tmp_path, with_store):
    row = numbered["payments"].filter(is_fraud=1)[5]
    served.remove({"payments": row})
    served.add({"payments": row.drop("is_fraud", "known_at")})
    fit_quickly([numbered, tmp_path / "model.store"] if with_store else numbered, seed=1).save(tmp_path / "model")
    served.refresh()
    graph = served.state.graph
    node = graph.find(served.state.model.tables["payments"].identify(row))
    assert graph.has_rows(node).all()
    assert graph.reader(graph.with_versions(node)).get("labels").lengths.sum() == 0
    assert remembered(tmp_path / "model", "payments") == numbered["payments"].height - (not with_store)


DIE_WHILE_DELETING = """
import os, signal, sys, propsage
from importlib import import_module
folder, module, function, key = sys.argv[1:]
live = propsage.Live(folder)
setattr(import_module(module), function, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
live.remove({"payments": [{"payment_id": key}, {"payment_id": "the secret"}]})
"""


@pytest.mark.parametrize(
    "step",
    [
        ("propsage.live.erasure", "remove_leftovers"),  # before anything is erased
        ("propsage.bundle.committing", "_seal"),  # with a draft of the model written
        ("propsage.bundle.committing", "_sweep"),  # with the new copy committed, and the old one still there
    ],
    ids=lambda step: step[1],
)
def test_an_erasure_that_is_killed_finishes_by_itself(folder, shop, step):
    key = shop[0]["payments"]["payment_id"][-2]  # no line links to it
    with propsage.Live(folder) as live:
        live.add({"payments": shop[1]["payments"].head(1).with_columns(payment_id=pl.lit("the secret"))})
        digest = live.state.model.tables["payments"].identify(pl.DataFrame({"payment_id": [key]})).tobytes()
    assert digest in on_disk(folder)
    assert run_python(DIE_WHILE_DELETING, folder, *step, key).returncode == -signal.SIGKILL
    with propsage.Live(folder) as live:
        assert count_rows(live.state.graph, "payments") == shop[0]["payments"].height - 1
        for _ in range(600):
            if digest not in on_disk(folder) and b"the secret" not in on_disk(folder.parent):
                break
            threading.Event().wait(0.05)
        else:
            pytest.fail("the background thread never finished the erasure")
    assert len(list(folder.glob("data-*"))) == 1


def test_on_a_nearly_full_disk_a_deletion_holds_and_the_server_starts(folder, shop):
    key = shop[0]["payments"]["payment_id"][-1]
    deletion = {"rows": {"payments": [{"payment_id": key}]}}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = max(path.stat().st_size for path in folder.rglob("*") if path.is_file()) - 1  # for all but the model
    with Server(folder) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, limits[1]))
        status, answer = server.ask("DELETE", "/rows", deletion)
        assert (status, answer["rows"], answer["erased"]) == (200, 1, False)
        assert "cannot be written" in answer["notes"][0]
    with Server(folder, before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))) as server:
        assert server.ask("POST", "/score", {"rows": {"payments": shop[1]["payments"].head(1).to_dicts()}})[0] == 200
        assert server.ask("PATCH", "/rows", deletion)[0] == 404
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
        assert server.ask("DELETE", "/rows?wait=false", deletion)[1]["erased"] is False
        assert server.ask("DELETE", "/rows", deletion)[1]["erased"] is True
    assert remembered(folder, "payments") == shop[0]["payments"].height - 1


def test_an_erasure_holds_up_no_write_and_no_other_deletion(folder, shop, monkeypatch):
    started = threading.Event()
    may_finish = threading.Event()
    save_without = erasure.save_without

    def slowly(*arguments):
        started.set()
        assert may_finish.wait(60)
        return save_without(*arguments)

    monkeypatch.setattr(erasure, "save_without", slowly)
    old, new = (part["payments"] for part in shop)
    with propsage.Live(folder) as live:
        first = live.remove({"payments": old[-1]}, wait=False)
        assert started.wait(60) and not first.erased
        live.score({"payments": new.head(20)}, store=True)
        assert live.remove({"payments": old[-2]}, wait=False).rows == 1
        may_finish.set()
        assert live.wait_for_erasure(first).erased
        assert remembered(folder, "payments") == old.height - 2
        scores = numbers(live.score(at=new.head(20).select("payment_id")))
        assert_allclose(scores, propsage.load(folder).predict(f"{folder}.store")["probability"], atol=1e-6)


def test_a_reader_delays_the_erasure_and_the_answer_says_so(folder, shop, monkeypatch):
    monkeypatch.setattr("propsage.live.service._ERASURE_TRIES", 2)
    row = shop[1]["payments"].head(1).with_columns(payment_id=pl.lit("the secret"))
    with propsage.Live(folder) as live:
        live.add({"payments": row})
        with store.reading(Path(f"{folder}.store")) as log:
            log.head()
            removal = live.remove({"payments": row})
        assert (removal.rows, removal.erased, len(removal.notes)) == (1, False, 1)
    assert b"the secret" not in on_disk(folder.parent)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it needs Linux's list of mapped files")
def test_erasure_finishes_where_a_mapped_file_can_be_neither_renamed_nor_removed(folder, shop, monkeypatch):
    """As on Windows."""

    def refusing(function):
        def guarded(path, *arguments, **options):
            if f"{Path(path).resolve()}" in Path("/proc/self/maps").read_text():
                raise PermissionError(13, "The file is mapped", str(path))
            return function(path, *arguments, **options)

        return guarded

    def rmtree(path, ignore_errors=False):
        try:
            refusing(real_rmtree)(path, ignore_errors)
        except PermissionError:
            if not ignore_errors:
                raise

    real_rmtree = shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", rmtree)
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    monkeypatch.setattr("propsage.live.maintenance._MOST_REPLAYED", 50)
    with propsage.Live(folder) as live:
        live.add({"payments": shop[1]["payments"]})
        live.refresh()
    with propsage.Live(folder) as live:  # which maps the snapshot too
        gc.disable()  # a server freezes its first model, so no cycle may hold that
        try:
            for row in (-1, -2):
                assert live.remove({"payments": shop[0]["payments"][row]}).erased
                assert len(list(folder.glob("data-*"))) == 1
        finally:
            gc.enable()


@pytest.mark.parametrize("word", ["NULL", "N/A", "\\N", "NaN", ""])
def test_a_word_for_empty_is_empty_live_as_in_a_file(folder, shop, tmp_path, word):
    payments = shop[1]["payments"].tail(20).with_columns(device_id=pl.lit(word), amount=pl.lit(word))
    rows = {"payments": payments, "users": shop[1]["users"].with_columns(country=pl.lit(word))}
    for name, frame in rows.items():
        frame.write_csv(tmp_path / f"{name}.csv")
    in_files = propsage.load(folder).predict([tmp_path / f"{name}.csv" for name in rows])["probability"]
    with propsage.Live(folder) as live:
        assert_allclose(numbers(live.score(rows)), in_files, atol=1e-6)
        dictionaries = {name: frame.to_dicts() for name, frame in rows.items()}
        assert_allclose(numbers(live.score(dictionaries, store=True)), in_files, atol=1e-6)
    assert {row["device_id"] for row in stored(folder, "payments")} == {None}


def test_a_second_server_is_refused_under_any_name_for_the_store(folder, tmp_path):
    with propsage.Live(folder):
        (tmp_path / "link").symlink_to("model.store")
        with pytest.raises(propsage.StoreError, match="in use by another server"):
            propsage.Live(folder, tmp_path / "link")
        (tmp_path / "hard link").hardlink_to(tmp_path / "model.store")
        with pytest.raises(propsage.StoreError, match="hard link"):
            propsage.Live(folder, tmp_path / "hard link")


def test_a_users_files_in_the_models_folder_outlive_a_deletion(folder, shop):
    own = [folder / "notes.txt", folder / "graph" / "notes.txt", folder / "logic" / "notes.txt"]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    with propsage.Live(folder) as live:
        assert live.remove({"payments": shop[0]["payments"].tail(1)}).erased
    assert [path.read_text() for path in own] == ["mine"] * 3


def test_a_store_that_is_restored_from_a_backup_is_not_taken_for_the_one_that_was_fitted_on(folder, shop, fit_quickly):
    path = Path(f"{folder}.store")
    payments = shop[1]["payments"]
    with propsage.Live(folder) as live:
        live.add({"payments": payments.head(5)})
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(f"{path}.backup")) as backup:
            source.backup(backup)
        live.add({"payments": payments.slice(5, 5)})
        refitted = fit_quickly([shop[0], path])
    Path(f"{path}.backup").replace(path)
    with propsage.Live(folder) as live:
        live.add({"payments": payments.slice(10, 8).with_columns(pl.col("created_at") + timedelta(days=1))})
        refitted.save(folder)
        live.refresh()
        assert count_rows(live.state.graph, "payments") == shop[0]["payments"].height + 18


def test_a_deletion_is_erased_from_a_model_that_was_saved_just_before_it(folder, shop, fit_quickly):
    row = shop[1]["payments"].head(1)
    with propsage.Live(folder) as live:
        live.add({"payments": row})
        fit_quickly([shop[0], f"{folder}.store"]).save(folder)
        assert live.remove({"payments": row}).erased
        assert remembered(folder, "payments") == shop[0]["payments"].height
