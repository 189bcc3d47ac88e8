"""The server's figures, over HTTP on loopback. Models are fitted once, and kept in --models.

python benchmarks/live_server.py [PART]... [--old SRC] [--pyg PYTHON]    parts: fit, latency, clients, memory, million
"""

import argparse
import asyncio
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np
import polars as pl
from harness import HERE, data, in_new_process, print_table, sized, skip

import propsage
from propsage.example import make_shop

sys.path.append(str(HERE.parent / "tests"))
from postgres import INITDB, Postgres

JSON = {"Content-Type": "application/json"}
CLIENTS = 32
TURNS = sized(3, 1)


class Server:
    """`propsage serve`, from this tree or from the `source` of another release, with a store of its own by default."""

    def __init__(self, model, *options, source=None, store=None):
        self.scratch = tempfile.TemporaryDirectory(dir=model.parent)
        command = [sys.executable, "-m", "propsage", "serve", model, "--port", "0", *options]
        command += ["--store", store or Path(self.scratch.name, "store")]
        start = time.perf_counter()
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment(source))
        self.port = int(re.search(r"1:(\d+)", self.process.stdout.readline())[1])
        self.reconnect()
        self.ask("/health")
        self.start_up = time.perf_counter() - start

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()
        self.scratch.cleanup()

    def reconnect(self):
        """A connection that has been idle for five seconds is closed."""
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port)

    def ask(self, path, body=None):
        self.connection.request("POST" if body else "GET", path, body, JSON)
        response = self.connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return answer

    def add(self, name, rows):
        self.reconnect()
        for part in rows.iter_slices(10_000):
            self.ask("/rows", as_body({name: part.to_dicts()}))

    def megabytes(self):
        """Its own memory, which leaves out pages of files; and all that is resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        sizes = {name: int(size) / 1024 for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
        return sizes["RssAnon"] + sizes["RssShmem"], sizes["VmRSS"]


def environment(source):
    return os.environ | ({"PYTHONPATH": str(source)} if source else {})


def as_body(rows):
    return json.dumps({"rows": rows}, default=str).encode()


def one_by_one(servers, name, rows):
    """Score and store each row, on the servers in turn. Gives the probabilities and the milliseconds."""
    scores = []
    times = []
    bodies = [as_body({name: [row]}) for row in rows.to_dicts()]
    for server in servers:
        server.reconnect()
    for number, body in enumerate(bodies):
        start = time.perf_counter()
        answer = servers[number % len(servers)].ask("/score?store=true", body)
        times.append(1000 * (time.perf_counter() - start))
        scores.append(json.loads(answer)["scores"][0]["probability"])
    return scores, times


def percentiles(times):
    return [f"{figure:.2f}" for figure in np.percentile(times, [50, 99])] if times else ["", ""]


def flights_model(options, name, source=None):
    """The default model; or for "blend", one that is made to give a network half the say."""
    path = options.models / f"{'old-' if source else ''}{name}"
    if path.exists():
        return path
    history = data("tasks", "flights", "history")
    if source:
        command = [sys.executable, __file__, "fit", "--models", path.with_suffix(".part")]
        subprocess.run(command, check=True, env=environment(source))
        for fitted in path.with_suffix(".part").iterdir():
            fitted.rename(options.models / f"old-{fitted.name}")
        path.with_suffix(".part").rmdir()
    elif name == "blend":
        with patch("propsage.training.shares._SHARES", (0.5,)):
            settings = {"max_epochs": 1, "study": False}  # how well it is trained has no bearing on its speed
            propsage.fit(history, "flights.late", label_time="late_known_at", settings=settings).save(path)
    else:
        propsage.fit(history, "flights.late", label_time="late_known_at").save(path)
    return path


def new_flights(rows):
    return pl.read_csv(data("tasks", "flights", "new", "flights.csv.gz"), n_rows=rows)


def fit(options):
    for name in ("flights", "blend"):
        for source in {None, options.old}:
            flights_model(options, name, source)


def latency(options):
    """Every case takes the same rows, in turns, so that all share whatever else the machine is doing."""
    model = flights_model(options, "flights")
    blend = flights_model(options, sized("blend", "flights"))
    new = new_flights(sized(20_000, 40))
    shared = new.head(sized(3000, 20))
    with ExitStack() as stack:

        def start(*arguments, **keywords):
            return stack.enter_context(Server(*arguments, **keywords))

        cases = {"One flight": [start(model)]}
        if not harness.TINY:
            cases["With a network in the blend"] = [start(blend)]
        if INITDB:
            postgres = stack.enter_context(Postgres(fsync=True))
            url = postgres.url(postgres.create_database())
            cases["On PostgreSQL, two servers in turn"] = [start(model, store=url) for _ in range(2)]
        else:
            skip("PostgreSQL", "it is not installed")
        old = {}
        if options.old:
            for title, name in zip(cases, ("flights", "blend"), strict=False):
                old[title] = [start(flights_model(options, name, options.old), source=options.old)]
        scores = {title: [] for title in cases}
        times = {(title, is_old): [] for title in cases for is_old in (False, True)}
        for part in shared.iter_slices(len(shared) // TURNS):
            for title, servers in cases.items():
                part_scores, part_times = one_by_one(servers, "flights", part)
                scores[title] += part_scores
                times[title, False] += part_times
                if title in old:
                    times[title, True] += one_by_one(old[title], "flights", part)[1]
        later_scores, later_times = one_by_one(cases["One flight"], "flights", new.tail(-len(shared)))
    scores["One flight"] += later_scores
    rows = []
    for title, own in scores.items():
        batch = propsage.load(blend if "network" in title else model).predict({"flights": new.head(len(own))})
        gap = np.abs(batch["probability"].to_numpy() - own).max()
        rows.append([title, *percentiles(times[title, False]), *percentiles(times[title, True]), f"{gap:.0e}"])
    rows.insert(1, [f"The next {len(later_times):,}, through compactions", *percentiles(later_times), "", "", ""])
    print_table(["Score and store", "p50, ms", "p99, ms", "Old p50", "Old p99", "Largest gap to batch"], rows)
    if options.pyg:
        peer = [options.pyg, HERE / "peers" / "pyg_relbench.py", data("tasks", "flights", "history"), "live"]
        print(f"RelBench's recipe on PyG: p50 {in_new_process([*peer, 128, '32,16'])['p50']:.1f} ms\n")
    else:
        skip("the PyG recipe", "no interpreter was given for it")


def rate(server, path, bodies):
    """Rows a second from many clients at once, and each one's probability."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    requests = [(head % len(body)).encode() + body for body in bodies]
    answers = [None] * len(bodies)

    async def client(numbers):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for number in numbers:
            writer.write(requests[number])
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            answers[number] = await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1]))
        writer.close()

    async def everyone():
        await asyncio.gather(*(client(range(first, len(bodies), CLIENTS)) for first in range(CLIENTS)))

    start = time.perf_counter()
    asyncio.run(everyone())
    seconds = time.perf_counter() - start
    return len(bodies) / seconds, [json.loads(answer)["scores"][0]["probability"] for answer in answers]


def clients(options):
    model = flights_model(options, "flights")
    new = new_flights(sized(16_000, 40))
    bodies = [as_body({"flights": [row]}) for row in new.to_dicts()]
    cases = {"One process": lambda: Server(model)}
    if not harness.TINY:
        cases["--workers 2"] = lambda: Server(model, "--workers", "2")
    if options.old:
        cases["Old"] = lambda: Server(flights_model(options, "flights", options.old), source=options.old)
    loaded = propsage.load(model)
    sample = range(0, len(bodies), len(bodies) // sized(100, 2))
    alone = np.array([loaded.predict({"flights": new[row]})["probability"][0] for row in sample])
    rows = []
    for title, start in cases.items():
        with start() as server:
            unstored, scores = rate(server, "/score", bodies)
            stored, _ = rate(server, "/score?store=true", bodies[: len(bodies) // 5])
        gap = "" if title == "Old" else f"{np.abs(np.array(scores)[sample] - alone).max():.0e}"
        rows.append([title, f"{unstored:,.0f}", f"{stored:,.0f}", gap])
    print_table(
        [f"{CLIENTS} clients, rows a second", "Scored", "Scored and stored", "Largest gap to a row alone"], rows
    )


def memory(options):
    """5 million synthetic payments, and then so many more that the graph is compacted."""
    if not (model := options.payments or options.models / "payments").exists():
        propsage.fit(make_shop(sized(5_000_000, 600)), "payments.is_fraud", label_delay="3d").save(model)
    later = make_shop(sized(45_000, 100), seed=1)["payments"]
    cutoff = np.datetime64(propsage.load(model).report.cutoff.removesuffix(" UTC"), "us").item()
    later = later.with_columns(
        payment_id="later " + pl.col("payment_id"),
        created_at=cutoff + pl.duration(seconds=pl.int_range(1, pl.len() + 1)),
    )
    scored = sized(2000, 20)
    with Server(model) as server:
        times = one_by_one([server], "payments", later.head(scored))[1]
        rows = [["5 million payments", *percentiles(times), *server.megabytes()]]
        peaks = []
        is_done = threading.Event()

        def watch():
            while not is_done.wait(0.05):
                peaks.append(server.megabytes())

        threading.Thread(target=watch, daemon=True).start()
        start = time.perf_counter()
        server.add("payments", later.tail(-scored).head(-scored))
        while not harness.TINY and re.search(rb'part="overlay"} \d{5}', server.ask("/metrics")):
            time.sleep(0.2)
        is_done.set()
        seconds = time.perf_counter() - start
        rows.append([f"The peak in a compaction of {seconds:.0f} s", "", "", *np.max([server.megabytes(), *peaks], 0)])
        times = one_by_one([server], "payments", later.tail(scored))[1]
        rows.append(["After it", *percentiles(times), *server.megabytes()])
    rows = [[*row[:3], *(f"{size:,.0f}" for size in row[3:])] for row in rows]
    print_table([f"Started in {server.start_up:.1f} s", "p50, ms", "p99, ms", "Own memory, MB", "Resident, MB"], rows)


def million(options):
    """A million stored rows, and a start with the graph's snapshot and without."""
    model = flights_model(options, "flights")
    new = new_flights(sized(None, 60)).with_columns(pl.col("scheduled_at", "late_known_at").str.to_datetime())
    later = pl.concat(
        new.with_columns(pl.col("flight_id") + turn * len(new), pl.col(pl.Datetime) + timedelta(days=62 * turn))
        for turn in range(sized(20, 2))
    )
    stored = sized(1_000_000, 100)
    rows = []
    with tempfile.TemporaryDirectory(dir=options.models) as folder:
        store = Path(folder, "store")
        with Server(model, store=store) as server:
            start = time.perf_counter()
            server.add("flights", later.head(stored))
            seconds = time.perf_counter() - start
        print(f"Stored {stored:,} rows in {seconds:.0f} s, in a file of {store.stat().st_size / 2**20:,.0f} MB\n")
        parts = later.tail(-stored).iter_slices(sized(2000, 10))
        for title, part in zip(("A restart", "A new machine"), parts, strict=False):
            with Server(model, store=store) as server:
                times = one_by_one([server], "flights", part)[1]
                rows.append([title, *percentiles(times), f"{server.start_up:.1f}", f"{server.megabytes()[0]:,.0f}"])
            shutil.rmtree(store.with_name("store.graph"), ignore_errors=True)
    print_table(["After them", "p50, ms", "p99, ms", "Start to healthy, s", "Own memory, MB"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, latency, clients, memory, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["latency", "clients", "memory"])
    parser.add_argument("--models", type=Path, default=harness.RUNS / "live", help="where models are kept")
    parser.add_argument("--payments", type=Path, help="a model of the made-up shop, if not one in that folder")
    parser.add_argument("--old", type=Path, help="the src folder of an earlier release, to measure beside this one")
    parser.add_argument("--pyg", help="the interpreter of an environment with PyG and RelBench")
    options = parser.parse_args()
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    options.models.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        parts[name](options)
