"""Servers and their database are killed under load, and workers under their supervisor."""

import http.client
import os
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from postgres import Postgres
from prometheus_client.parser import text_string_to_metric_families
from serving import Server, until

import propsage
from propsage import store
from propsage.sources.stores import locate_store

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.fixture(scope="module")
def trees_alone(shop):
    """A server of it starts in half the time, as it needs no torch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("propsage.training.shares._SHARES", (1.0,))
        settings = {"width": 4, "max_epochs": 1, "study": False, "audit": False}
        return propsage.fit(shop[0], "payments.is_fraud", label_time="known_at", settings=settings)


@pytest.mark.parametrize(("kills", "crashes"), [(3, 1), pytest.param(100, 10, marks=pytest.mark.endurance)])
@pytest.mark.usefixtures("postgres")  # for its skip
def test_kills_of_servers_and_the_database_lose_no_row_and_store_no_half(shop, trees_alone, tmp_path, kills, crashes):
    """Each request has a payment, a card and an id. It is sent to either server until one acknowledges it."""
    model = trees_alone
    model.save(tmp_path / "model")
    template = shop[1]["payments"].to_dicts()[0]
    chance = random.Random(0)
    numbers = count()
    acknowledged = set()
    statuses = set()
    finished = threading.Event()

    def write():
        while not finished.is_set():
            key = f"k{next(numbers)}"
            rows = {
                "payments": [template | {"payment_id": key, "card_id": key}],
                "cards": [{"card_id": key, "brand": ""}],
            }
            path = chance.choice(["/rows", "/score?store=true"])
            while key not in acknowledged and not finished.is_set():
                with suppress(OSError, http.client.HTTPException):
                    status, _ = chance.choice(servers).ask("POST", path, {"rows": rows, "request_id": key})
                    statuses.add(status)
                    if status == 200:
                        acknowledged.add(key)
                time.sleep(0.02)

    def after_more_writes():
        wanted = len(acknowledged) + chance.randint(3, 20)
        until(lambda: len(acknowledged) >= wanted)

    with Postgres(fsync=True) as postgres, ThreadPoolExecutor(4) as pool:
        url = postgres.url(postgres.create_database())
        servers = [Server(tmp_path / "model", "--store", url) for _ in range(2)]
        try:
            writers = [pool.submit(write) for _ in range(4)]
            for kill in range(kills):
                after_more_writes()
                servers[kill % 2].kill()
                servers[kill % 2] = Server(tmp_path / "model", "--store", url)
                if kill % (kills // crashes) == 1:
                    after_more_writes()
                    postgres.kill()
                    postgres.start()
            after_more_writes()
            finished.set()
            assert [writer.result() for writer in writers] == [None] * 4
            at = [{"payment_id": key} for key in chance.sample(sorted(acknowledged), 10)]
            served = [server.ask("POST", "/score", {"at": at})[1]["scores"] for server in servers]
        finally:
            finished.set()
            for server in servers:
                server.kill()
        with store.reading(locate_store(url)) as log:
            payments, cards = (
                [write.values["card_id"] for writes in log.writes(table=name) for write in writes]
                for name in ("payments", "cards")
            )
        wanted = model.predict(url, at=at)["probability"]
    print(f"{len(acknowledged):,} requests were acknowledged, and {len(payments):,} are stored")
    assert payments == cards and len(set(payments)) == len(payments)
    assert set(payments) >= acknowledged
    assert statuses <= {200, 503}
    for scores in served:
        assert_allclose([score["probability"] for score in scores], wanted, atol=1e-5)


def workers_of(server):
    children = subprocess.run(["pgrep", "-P", str(server.process.pid)], capture_output=True, text=True).stdout.split()
    return [int(child) for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()]


def is_running(process):
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it needs Linux's list of mapped files")
def test_workers_share_a_sqlite_store_and_the_graphs_pages_and_one_that_dies_is_replaced(trees_alone, shop, tmp_path):
    trees_alone.save(folder := tmp_path / "model")
    rows = shop[1]["payments"].head(40).to_dicts()
    with Server(folder, "--workers", 2) as server:
        workers = workers_of(server)
        assert len(workers) == 2
        with pytest.raises(propsage.StoreError, match="in use by another server"):
            propsage.Live(folder)

        cards = [{"card_id": f"many{number}", "brand": "visa"} for number in range(5000)]
        assert server.ask("POST", "/rows", {"rows": {"cards": cards}})[0] == 200
        until(lambda: all("model.store.graph" in Path(f"/proc/{worker}/maps").read_text() for worker in workers))
        assert len(list(folder.parent.glob("model.store.graph/data-*"))) == 1

        served = [server.ask("POST", "/score?store=true", {"rows": {"payments": [row]}})[1] for row in rows[:20]]
        os.kill(workers[0], signal.SIGKILL)
        served += [server.ask("POST", "/score?store=true", {"rows": {"payments": [row]}})[1] for row in rows[20:]]
        wanted = trees_alone.predict({"payments": rows})["probability"]
        assert_allclose([answer["scores"][0]["probability"] for answer in served], wanted, atol=1e-5)

        def positions():
            families = text_string_to_metric_families(server.ask("GET", "/metrics")[1])
            (family,) = (family for family in families if family.name == "propsage_log_position")
            return {sample.labels["worker"]: sample.value for sample in family.samples}

        until(lambda: len(workers_of(server)) == 2 and positions() == {"0": 5040, "1": 5040})
        workers = workers_of(server)
        server.process.kill()
        until(lambda: not any(map(is_running, workers)))
        assert server.kill().count("is being replaced") == 1


def test_a_worker_that_cannot_start_stops_the_server_with_its_reason(folder):
    result = subprocess.run(
        [*Server.command(folder), "--workers", "2", "--when-down", "wait"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("--when-down takes stale or refuse")) == (2, 1)
