"""Several servers on one real PostgreSQL, and the log's compaction in either engine."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta

import polars as pl
import pytest
from commands import run
from numpy.testing import assert_allclose
from postgres import PASSWORD
from serving import Server, numbers, on_disk, until

import propsage
from propsage import store
from propsage.errors import RequestError
from propsage.sources.stores import locate_store
from propsage.tables import Tables

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.fixture
def database_name(postgres):
    return postgres.create_database()


@pytest.fixture
def url(postgres, database_name):
    return postgres.url(database_name)


@pytest.fixture
def start(saved, url, tmp_path):
    """Opens a `Live` as if on another machine, with its own copy of a model."""
    with ExitStack() as stack:

        def open_live(model=None, location=url, **options):
            folder = tmp_path / f"machine{len(list(tmp_path.glob('machine*')))}" / "model"
            if model is None:
                shutil.copytree(saved, folder)
            else:
                model.save(folder)
            return stack.enter_context(propsage.Live(folder, location, **options))

        yield open_live


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return tmp_path / "rows.store" if request.param == "sqlite" else request.getfixturevalue("url")


def written(location, table):
    with store.reading(locate_store(location)) as log:
        return [write.values for writes in log.writes(table=table) for write in writes]


def test_rows_sent_to_three_servers_in_turn_score_as_one_file(saved, shop, url, tmp_path):
    new = {name: shop[1][name] for name in ("users", "cards", "payments")}
    with ExitStack() as stack:
        folders = [shutil.copytree(saved, tmp_path / name) for name in "abc"]
        servers = [stack.enter_context(Server(folder, "--store", url)) for folder in folders]
        for server, name in zip(servers, ("users", "cards"), strict=False):
            assert server.ask("POST", "/rows", {"rows": {name: new[name].to_dicts()}})[0] == 200
        served = [
            servers[turn % 3].ask("POST", "/score?store=true", {"rows": {"payments": [row]}})[1]["scores"][0]
            for turn, row in enumerate(new["payments"].to_dicts())
        ]
        assert [server.kill() for server in servers] == [""] * 3
    model = propsage.load(saved)
    for data in (new, url):
        assert_allclose([score["probability"] for score in served], model.predict(data)["probability"], atol=1e-5)


def test_what_one_server_acknowledged_is_seen_by_the_next_score_on_another(start, shop, tmp_path):
    first, second = start(), start()
    payments = shop[1]["payments"].with_columns(device_id=pl.lit("shared"))
    probe = {"payments": payments.tail(1)}
    key = payments.head(1).select("payment_id")
    seen = [numbers(second.score(probe))]
    for write in (
        lambda: first.add({"payments": payments.head(1)}),
        lambda: first.change({"payments": key.with_columns(amount=9000.0)}),
        lambda: first.remove({"payments": pl.concat([key, shop[0]["payments"].tail(1).select("payment_id")])}),
    ):
        write()
        seen.append(numbers(second.score(probe)))
        assert seen[-2] != seen[-1] == numbers(first.score(probe))
    with pytest.raises(RequestError, match="no known row"):
        second.change({"payments": key.with_columns(amount=1.0)})
    remembered = shop[0]["payments"].height - 1
    until(lambda: propsage.load(tmp_path / "machine1" / "model").embed().height == remembered)


def test_an_id_holds_across_servers(start, shop, url):
    first, second = start(), start()
    row = {"payments": shop[1]["payments"].head(1)}
    patch = {"payments": row["payments"].select("payment_id", amount=5.0)}
    answer = first.score(row, store=True, request_id="score")
    assert first.change(patch, request_id="patch").rows == 1
    first.change({"payments": patch["payments"].with_columns(amount=6.0)})
    again = second.score(row, store=True, request_id="score")
    assert (again.rows, again.scores) == (0, answer.scores)
    assert second.change(patch, request_id="patch").rows == 0
    assert written(url, "payments")[-1]["amount"] == 6

    assert second.remove(row, request_id="delete").rows == 1
    assert written(url, "payments") == []
    second.add(row)
    assert first.remove(row, request_id="delete").rows == 0
    assert len(written(url, "payments")) == 1
    with pytest.raises(RequestError, match="different request"):
        first.add(row, request_id="patch")


def test_servers_that_write_at_once_agree_and_apply_a_raced_id_once(start, saved, shop, url, monkeypatch):
    monkeypatch.setattr("propsage.store.sql_log.SEGMENT", 10)
    servers = [start() for _ in range(3)]
    rows = shop[1]["payments"].head(60).to_dicts()

    def send(live):
        stored = 0
        for row in rows:
            stored += live.score({"payments": [row]}, store=True, request_id=row["payment_id"]).rows
            store.compact(live._follower.store)
        return stored

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(send, servers)) == len(written(url, "payments")) == 60
    wanted = propsage.load(saved).predict({"payments": rows})["probability"]
    for live in servers:
        assert_allclose(numbers(live.score(at=[{"payment_id": row["payment_id"]} for row in rows])), wanted, atol=1e-5)


def test_an_old_and_a_new_model_share_a_store_and_a_fit_reads_it(start, shop, url, fit_quickly, caplog):
    """The new one has fewer tables, reads ages as numbers, and knows logins by other columns."""
    history, later = shop
    tables = {name: history[name] for name in ("payments", "users")}
    logins = history["logins"].with_columns(pages=pl.int_range(pl.len()) % 5)
    old_model = fit_quickly(history, schema={"tables": {"users": {"columns": {"age": "category"}}}})
    old = start(old_model)
    old.add({"logins": later["logins"].head(2)})
    new_model = fit_quickly([tables | {"logins": logins}], seed=1)
    new = start(new_model)

    old.add({"users": later["users"].head(1).with_columns(age=pl.lit("old")), "cards": later["cards"]})
    for turn, payment in enumerate(later["payments"].head(20).iter_slices(1)):
        (old, new)[turn % 2].score({"payments": payment}, store=True)
    assert "users.age: 1 value that another model stored cannot be read" in caplog.text
    old.add({"logins": later["logins"].head(2)})  # which the store now knows by the new model's digests
    old.add({"logins": later["logins"][2]})
    assert len(written(url, "logins")) == 3
    with pytest.raises(RequestError, match="Delete them through it"):
        old.remove({"logins": later["logins"].head(1)})
    assert new.remove({"logins": later["logins"].head(1).with_columns(pages=None)}).rows == 1
    assert old.remove({"payments": later["payments"][1]}).rows == 1

    at = later["payments"].slice(2, 18).select("payment_id")
    for live, model in ((old, old_model), (new, new_model), (start(new_model), new_model)):
        assert_allclose(numbers(live.score(at=at)), model.predict(url, at=at)["probability"], atol=1e-5)
    refitted = fit_quickly([tables, url])
    assert refitted.embed().height == history["payments"].height + 19
    assert PASSWORD not in str(refitted.report)


def test_a_store_beside_other_tables_is_data_only_when_its_schema_is_named(start, shop, postgres, database_name, url):
    start().add({"payments": shop[1]["payments"]})
    with postgres.connect(database_name) as connection:
        connection.execute("CREATE TABLE regions AS SELECT n AS region_id, n % 3 AS size FROM generate_series(1, 9) n")
    found = propsage.inspect(url)
    assert list(found.schema.tables) == ["regions"]
    assert any("?schema=propsage" in note.text for note in found.notes)
    assert {"regions", "payments"} <= set(propsage.inspect([url, f"{url}?schema=propsage"]).schema.tables)
    with pytest.raises(propsage.StoreError, match="needs one of its own"):
        start(location=f"{url}?schema=public")
    start(location=f'{url}?schema=Other "one"?').add({"users": shop[1]["users"]})
    assert written(url, "users") == []


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_an_outage_is_told_of_and_outlived(saved, shop, postgres, url, tmp_path, fault):
    first, second = ({"rows": {"payments": [row]}} for row in shop[1]["payments"].head(2).to_dicts())
    with (
        Server(shutil.copytree(saved, tmp_path / "a"), "--store", url) as lenient,
        Server(shutil.copytree(saved, tmp_path / "b"), "--when-down", "refuse", PROPSAGE_STORE=url) as strict,
    ):
        assert lenient.ask("POST", "/rows", first)[0] == 200
        wanted = strict.ask("POST", "/score", second)[1]
        postgres.send(fault)
        try:
            refusals = [lenient.ask("POST", "/score?store=true", second), strict.ask("POST", "/score", second)]
            refusals += [lenient.ask(method, "/rows", first) for method in ("POST", "PATCH", "DELETE")]
            assert [status for status, _ in refusals] == [503] * 5
            status, stale = lenient.ask("POST", "/score", second)
            assert (status, stale["stale"], stale["scores"]) == (200, True, wanted["scores"])
            health = [server.ask("GET", "/health") for server in (lenient, strict)]
            assert [(code, answer["status"]) for code, answer in health] == [(200, "store down"), (503, "store down")]
            assert "propsage_store_up 0" in lenient.ask("GET", "/metrics")[1]
        finally:
            if fault == signal.SIGKILL:
                postgres.process.wait()
                postgres.start()
            postgres.send(signal.SIGCONT)
        for server in (lenient, strict):
            until(lambda server=server: server.ask("GET", "/health")[1]["status"] == "ok")
            assert server.ask("POST", "/score", second) == (200, wanted)
        assert strict.ask("POST", "/score?store=true", second) == (200, wanted)
        shown = str(refusals) + lenient.kill() + strict.kill()
    assert "ana:***@127.0.0.1" in shown and "is back" in shown
    assert PASSWORD not in shown


def test_a_wrong_address_is_refused_without_its_password(saved, url):
    for address, words in [
        (url.replace("ana:", "ana:wrong"), "Check the user name and password"),
        (f"{url}?tables=a", "takes a file, or a URL"),
        (url.replace("postgresql", "mysql"), "takes a file, or a URL"),
    ]:
        result = run("serve", saved, "--port", "0", "--store", address)
        assert (result.status, words in " ".join(result.error.split()), "s3cr" in result.error) == (2, True, False)


def test_a_writer_that_stalls_loses_its_turn(start, shop, url, monkeypatch):
    live = start()
    monkeypatch.setattr("propsage.store.postgresql._STALLED_SECONDS", 1)
    with closing(store.open_store(locate_store(url))) as stalled:
        with pytest.raises(propsage.StoreUnavailable), stalled.writing() as log:
            log.set_clock([1])
            assert live.add({"users": shop[1]["users"].head(1)}).rows == 1
        with stalled.reading() as log:
            assert log.clock() == []


def test_a_server_forgets_what_a_restored_database_has_lost(start, shop, postgres, database_name):
    name = database_name
    live = start()
    payments = shop[1]["payments"].with_columns(device_id=pl.lit("shared"))
    probe = {"payments": payments.tail(1)}
    live.add({"payments": payments.head(5)})
    wanted = numbers(live.score(probe))
    with postgres.connect() as admin:

        def without_sessions(statement):
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
            admin.execute(statement)

        without_sessions(f"CREATE DATABASE backup_of_{name} TEMPLATE {name}")
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        until(lambda: live.store_is_up and not live.score(probe).stale)
        live.add({"payments": payments.slice(5, 5)})
        assert numbers(live.score(probe)) != wanted
        without_sessions(f"DROP DATABASE {name}")
        admin.execute(f"ALTER DATABASE backup_of_{name} RENAME TO {name}")
    start().add({"cards": [{"card_id": f"other{number}", "brand": None} for number in range(5)]})  # the same position
    until(lambda: not live.score(probe).stale)
    assert numbers(live.score(probe)) == wanted


def test_compaction_bounds_the_log_and_changes_no_score_and_no_fit(start, saved, shop, location, monkeypatch):
    live = start(location=location)
    payments = shop[1]["payments"].head(80)
    key = payments.select("payment_id")
    with live._maintenance._lock, monkeypatch.context() as patch:
        patch.setattr(store, "compact", lambda _: None)
        for amount in range(6):  # nothing has been scored, so each of these supersedes the last
            live.add({"payments": payments.head(40).with_columns(amount=float(amount))})
            live.change({"payments": key.head(40).with_columns(is_fraud=None if amount % 2 else 1)})
        live.score({"payments": payments.tail(40)}, store=True)
        for amount in (1.0, 2.0):
            live.change({"payments": key.with_columns(amount=amount)})
    at = payments.select("payment_id", pl.col("created_at") + timedelta(days=30))

    def seen():
        merged = store.merge(Tables(dict(shop[0])), locate_store(location))
        scores = [propsage.load(saved).predict(location, at=asked)["probability"].to_list() for asked in (key, at)]
        return merged.frames["payments"].rows(), merged.versions["payments"].earlier.rows(), scores

    before = seen()
    monkeypatch.setattr("propsage.store.sql_log.SEGMENT", 50)
    live.refresh()
    until(lambda: len(written(location, "payments")) == 2 * 40 + 40 + 2 * 80)
    with store.reading(locate_store(location)) as log:
        assert log.backlog().unpacked == 0 and log.holds(live.state.bookmark._replace(position=3))
    assert seen() == before

    assert live.change({"payments": key.head(1).with_columns(is_fraud=1)}).rows == 1
    assert written(location, "payments")[-1]["amount"] == 2
    assert live.remove({"payments": key.head(30)}).erased
    assert {row["payment_id"] for row in written(location, "payments")} == set(key.tail(50).to_series())
    wanted = live.score(at=at.tail(50))
    live.close()
    assert_allclose(numbers(start(location=location).score(at=at.tail(50))), numbers(wanted), atol=1e-6)


def test_rows_that_are_overwritten_for_ever_take_bounded_room(start, shop, location, monkeypatch):
    monkeypatch.setattr("propsage.store.sql_log.SEGMENT", 20)
    live = start(location=location)
    sizes = []
    for age in range(30):
        live.add({"users": shop[0]["users"].head(20).with_columns(age=age)})
        live.refresh()
        sizes.append(len(written(location, "users")))
    assert max(sizes) <= 4 * 20


def test_a_packed_row_leaves_no_copy_in_the_file_once_it_is_deleted(folder, monkeypatch):
    monkeypatch.setattr("propsage.store.sql_log.SEGMENT", 30)
    write_parquet = pl.DataFrame.write_parquet  # compressed, a copy would be there but not be found
    monkeypatch.setattr(
        pl.DataFrame, "write_parquet", lambda frame, file, **_: write_parquet(frame, file, compression="uncompressed")
    )
    cards = [{"card_id": f"CARD{number:04}", "brand": "x" * (number % 50)} for number in range(900)]
    with propsage.Live(folder) as live:
        for start in range(0, 900, 45):
            live.add({"cards": cards[start : start + 45]})
            live.refresh()
        for start in range(3):
            assert live.remove({"cards": cards[start::4]}).erased
        left = on_disk(folder.with_name("model.store"))
    assert [card for card in cards if card["card_id"].encode() in left] == cards[3::4]
