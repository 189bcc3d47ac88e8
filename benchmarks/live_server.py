"""The server's figures, over HTTP on loopback, with the default model. Models are fitted once and kept in runs/.

python benchmarks/live_server.py [PART]... [--pyg PYTHON]    parts: replay, sizes, clients, kills
"""

import argparse
import asyncio
import http.client
import json
import random
import re
import shutil
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import count

import harness
import numpy as np
import polars as pl
from harness import HERE, data, in_new_process, print_table, sized

import propsage
from propsage import store
from propsage.example import make_shop

RUNS = harness.RUNS / "live"
JSON = {"Content-Type": "application/json"}


class Server:
    def __init__(self, model):
        start = time.perf_counter()
        command = [sys.executable, "-m", "propsage", "serve", model, "--port", "0"]
        self.process = subprocess.Popen(
            [*command, "--store", RUNS / "scratch" / "store"], stdout=subprocess.PIPE, text=True
        )
        self.port = int(re.search(r"1:(\d+)", self.process.stdout.readline())[1])
        self.connection = self.connect()
        self.ask("/health")
        self.start_up = time.perf_counter() - start

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def ask(self, path, body=None, connection=None):
        connection = connection or self.connection
        connection.request("POST" if body else "GET", path, body, JSON)
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()

    def one_by_one(self, name, rows):
        """Scores and stores each row. Gives the probabilities and the milliseconds."""
        scores = []
        times = []
        for body in [as_body({name: [row]}) for row in rows.to_dicts()]:
            start = time.perf_counter()
            answer = self.ask("/score?store=true", body)
            times.append(1000 * (time.perf_counter() - start))
            scores.append(json.loads(answer)["scores"][0]["probability"])
        return scores, times


def as_body(rows):
    return json.dumps({"rows": rows}, default=str).encode()


@contextmanager
def empty_store():
    shutil.rmtree(RUNS / "scratch", ignore_errors=True)
    (RUNS / "scratch").mkdir(parents=True)
    yield
    shutil.rmtree(RUNS / "scratch")


def flights():
    if not (path := RUNS / "flights").exists():
        propsage.fit(data("tasks", "flights", "history"), "flights.late", label_time="late_known_at").save(path)
    return path, pl.read_csv(data("tasks", "flights", "new", "flights.csv.gz"), n_rows=sized(None, 60))


def shop():
    """5 million synthetic payments, where a fifth have the placeholder device "unknown"; and some later ones."""
    if not (path := RUNS / "shop").exists():
        earlier = sized(5_000_000, 600)
        later = sized(10_000, 20)
        tables = make_shop(earlier + later)
        placeholder = pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.lit("unknown")).otherwise("device_id")
        rows = tables["payments"].with_columns(device_id=placeholder)
        rows.tail(later).write_parquet(RUNS / "shop-new.parquet")
        propsage.fit(tables | {"payments": rows.head(earlier)}, "payments.is_fraud", label_delay="3d").save(path)
    return path, pl.read_parquet(RUNS / "shop-new.parquet")


def table_row(title, server, times):
    memory = re.search(rb"\nprocess_resident_memory_bytes (\S+)", server.ask("/metrics"))[1]
    figures = [*np.percentile(times, [50, 99]), server.start_up]
    return [title, *(f"{figure:.1f}" for figure in figures), f"{float(memory) / 2**20:,.0f}"]


HEADER = ["Score and store one row", "p50, ms", "p99, ms", "Start to healthy, s", "Resident, MB"]


def replay(options):
    model, new = flights()
    scores = []
    times = []
    with empty_store():
        for part in new.iter_slices(len(new) // 2 + 1):
            with Server(model) as server:
                part_scores, part_times = server.one_by_one("flights", part)
                scores += part_scores
                times += part_times
                row = table_row(f"flights, {len(times):,} rows", server, times)
    print_table(HEADER, [row])
    gap = np.abs(propsage.load(model).predict({"flights": new})["probability"].to_numpy() - scores).max()
    print(f"The largest gap to batch predict, across a kill: {gap:.1e}")
    if options.pyg:
        peer = [options.pyg, HERE / "peers" / "pyg_relbench.py", data("tasks", "flights", "history"), "live"]
        ratios = []
        for _ in range(3):
            with empty_store(), Server(model) as server:
                ours = np.median(server.one_by_one("flights", new.head(1000))[1])
            theirs = in_new_process([*peer, 128, "32,16"])["p50"]
            ratios.append((theirs / ours, ours, theirs))
        print("Against the PyG recipe (ratio, ours, theirs):", np.round(sorted(ratios), 1).tolist())


def sizes(options):
    model, new = shop()
    rows = []
    with empty_store(), Server(model) as server:
        for title, part in (
            ("5 million payments", new.filter(pl.col("device_id") != "unknown")),
            ("and on a hub of a million", new.filter(device_id="unknown")),
        ):
            rows.append(table_row(title, server, server.one_by_one("payments", part)[1]))
    model, new = flights()
    new = new.with_columns(pl.col("scheduled_at", "late_known_at").str.to_datetime())
    later = [
        new.with_columns(pl.col("flight_id") + turn * len(new), pl.col(pl.Datetime) + timedelta(days=62 * turn))
        for turn in range(sized(20, 2))
    ]
    first, second, *_ = later[-1].iter_slices(sized(3000, 10))
    with empty_store():
        with Server(model) as server:
            start = time.perf_counter()
            for part in pl.concat(later).head(1_000_000).iter_slices(10_000):
                server.ask("/rows", as_body({"flights": part.to_dicts()}))
            print(f"Stored a million rows in {time.perf_counter() - start:.0f} s")
            rows.append(
                table_row("flights, after a million stored rows", server, server.one_by_one("flights", first)[1])
            )
        with Server(model) as server:
            rows.append(table_row("and after a restart", server, server.one_by_one("flights", second)[1]))
    print_table(HEADER, rows)


def clients(options):
    model, new = flights()
    bodies = [as_body({"flights": [row]}) for row in new.head(16_000).to_dicts()]
    answers = {}

    async def client(port, numbers):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            head = "POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length:"
            writer.write(f"{head} {len(bodies[number])}\r\n\r\n".encode() + bodies[number])
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            answers[number] = await reader.readexactly(int(re.search(rb"length: (\d+)", head)[1]))

    async def everyone(port):
        await asyncio.gather(*(client(port, range(first, len(bodies), 32)) for first in range(32)))

    with empty_store(), Server(model) as server:
        start = time.perf_counter()
        asyncio.run(everyone(server.port))
        rate = len(bodies) / (time.perf_counter() - start)
    alone = propsage.load(model)
    gaps = [
        abs(
            json.loads(answers[row])["scores"][0]["probability"]
            - alone.predict({"flights": new[row]})["probability"][0]
        )
        for row in range(0, len(bodies), 40)
    ]
    print(f"32 clients: {rate:,.0f} rows a second, no errors, and at most {max(gaps):.1e} from each row's score alone")


def kills(options):
    model, new = flights()
    acknowledged = set()
    numbers = count(10**6)
    chance = random.Random(0)
    template = new.row(0, named=True)

    def write(server):
        connection = server.connect()
        with suppress(OSError, http.client.HTTPException):
            for number in numbers:
                plane = dict.fromkeys(["year", "type", "manufacturer", "model", "engines", "seats", "speed", "engine"])
                rows = {
                    "flights": [template | {"flight_id": number, "tailnum": number}],
                    "planes": [plane | {"tailnum": number}],
                }
                server.ask("/score?store=true", as_body(rows), connection)
                acknowledged.add(str(number))

    with empty_store():
        for _ in range(sized(100, 1)):
            with Server(model) as server:
                writers = [threading.Thread(target=write, args=[server]) for _ in range(4)]
                for writer in writers:
                    writer.start()
                time.sleep(chance.uniform(0.02, 0.6))
            for writer in writers:
                writer.join()
        with store.reading(RUNS / "scratch" / "store") as log:
            stored_flights, stored_planes = (
                {write.values["tailnum"] for writes in log.writes(table=name) for write in writes}
                for name in ("flights", "planes")
            )
    lost = len(acknowledged - stored_flights)
    halved = len(stored_flights ^ stored_planes)
    print(f"100 kills: {len(acknowledged):,} requests acknowledged, {lost} lost, {halved} half stored")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (replay, sizes, clients, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--pyg", help="the interpreter of an environment with PyG and RelBench")
    options = parser.parse_args()
    warnings.simplefilter("ignore", propsage.PropsageWarning)
    RUNS.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        parts[name](options)
