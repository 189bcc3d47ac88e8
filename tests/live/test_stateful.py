"""Random runs of adds, patches, deletions, kills, new models and refits, against a plain dictionary."""

import random
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from numpy.testing import assert_allclose
from serving import numbers

import propsage
from propsage import store
from propsage.tables import Tables

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
KEYS = {"payments": "payment_id", "users": "user_id", "cards": "card_id", "lines": "line_id"}
LABELS = "is_fraud", "known_at"


def place_of(table, row):
    return table, row[KEYS[table]] if table in KEYS else tuple(row.values())


class Run:
    """`rows` is what every table ought to hold. With `scoring`, examples are stored too, so writes can be late."""

    def __init__(self, folder, shop, fit, seed, scoring):
        self.folder = folder
        self.history, self.later = shop
        self.fit = fit
        self.scoring = scoring
        self.chance = random.Random(seed)
        self.rows = {place_of(name, row): row for name, frame in self.history.items() for row in frame.to_dicts()}
        self.candidates = [(name, row) for name, frame in self.history.items() for row in frame.tail(25).to_dicts()]
        self.candidates += [(name, row) for name, frame in self.later.items() for row in frame.head(40).to_dicts()]
        self.tables = set(self.history)
        self.written = set()
        self.asked = pl.concat([self.history["payments"].tail(25), self.later["payments"].head(40)])
        self.live = propsage.Live(folder)

    def choose(self, *, present=False, tables=None):
        """A candidate's table and its present values, or its first ones if it is not there."""
        while True:
            table, row = self.chance.choice(self.candidates)
            if table in (tables or self.tables) & self.tables and (place_of(table, row) in self.rows or not present):
                return table, self.rows.get(place_of(table, row), row)

    def other_value(self, table):
        row = self.chance.choice(self.later[table].to_dicts())
        column = self.chance.choice(sorted(row.keys() - {KEYS[table]}))
        return {column: row[column]}

    def remember(self, table, row):
        place = place_of(table, row)
        self.rows[place] = self.rows.get(place, dict.fromkeys(self.history[table].columns)) | row
        self.written.add(place)

    def add(self):
        chosen = {place_of(table, row): (table, row) for table, row in (self.choose() for _ in range(4))}
        request = {}
        for table, row in chosen.values():
            if table in KEYS and self.chance.random() < 0.3:
                row = row | self.other_value(table)
            if self.chance.random() < 0.5:
                row = {column: value for column, value in row.items() if column not in LABELS}
            request.setdefault(table, []).append(row)
            self.remember(table, row)
        if self.scoring and "payments" in request:
            answer = self.live.score(request, store=True)
            keys = [{"payment_id": row["payment_id"]} for row in request["payments"]]
            assert_allclose(numbers(answer), numbers(self.live.score(at=keys)), atol=1e-6)
        else:
            self.live.add(request)

    def patch(self):
        table, row = self.choose(present=True, tables=set(KEYS))
        patch = {KEYS[table]: row[KEYS[table]]} | self.other_value(table)
        self.live.change({table: [patch]})
        self.remember(table, patch)

    def delete(self):
        table, row = self.choose()
        removal = self.live.remove({table: [row]}, wait=self.chance.random() < 0.3)
        assert removal.rows == (self.rows.pop(place_of(table, row), None) is not None)

    def kill(self):
        """Go on from a copy of the files as they are just after a deletion, with nothing closed or erased."""
        copy = self.folder.parent.with_name(f"{self.folder.parent.name}+")
        with self.live._maintenance._lock:
            table, row = self.choose(present=True)
            self.live.remove({table: [row]}, wait=False)
            del self.rows[place_of(table, row)]
            subprocess.run(["cp", "-R", self.folder.parent, copy], check=True)
        self.live.close()
        self.folder = copy / self.folder.name
        self.live = propsage.Live(self.folder)

    def refit(self):
        """On the old files, with or without the store, and with other tables and kinds of column."""
        data = dict(self.history)
        if self.chance.random() < 0.5:
            data["accounts"] = pl.DataFrame({"account_id": [1, 2, 3], "balance": [1.5, 2.5, 0.5]})
        ignored = self.chance.sample(["cards", "lines", "logins"], self.chance.randrange(3))
        schema = {"tables": {"users": {"columns": {"age": self.chance.choice(["number", "category"])}}}}
        sources = [data, f"{self.folder}.store"] if self.chance.random() < 0.5 else data
        model = self.fit(sources, ignore=ignored, schema=schema, seed=self.chance.randrange(100))
        self.delete()  # which the new model has not heard of
        model.save(self.folder)
        self.live.refresh()
        self.tables = set(self.history) - set(ignored)

    def check(self):
        self.live.refresh()
        merged = store.merge(Tables(dict(self.history)), self.folder.with_name("model.store")).frames
        for table, frame in merged.items():
            expected = [row for (name, _), row in self.rows.items() if name == table]
            columns = self.history[table].columns
            as_text = pl.DataFrame(expected, self.history[table].schema).select(columns)
            assert Counter(frame.select(columns).cast(as_text.schema).rows()) == Counter(as_text.rows()), table

        state = self.live.state
        rows = state.graph.compacted().base
        counts = Counter(rows.table[~rows.stub & (rows.version_of < 0)].tolist())
        expected = Counter(name for name, _ in self.rows)
        assert {name: counts[state.graph.layout.numbers[name]] for name in self.tables} == {
            name: expected[name] for name in self.tables
        }

        at = self.asked.select("payment_id")
        model = propsage.load(self.folder)
        scores = numbers(self.live.score(at=at))
        assert_allclose(model.predict(f"{self.folder}.store", at=at)["probability"], scores, atol=1e-6)
        if not self.scoring:
            frames = {}
            for place in sorted(self.written & self.rows.keys(), key=str):
                if place[0] in self.tables:
                    frames.setdefault(place[0], []).append(self.rows[place])
            assert_allclose(model.predict(frames, at=at)["probability"], scores, atol=1e-6)


@pytest.mark.parametrize(("seed", "scoring"), [(0, False), (1, True), (2, False), (5, True)])
def test_any_run_leaves_the_rows_that_a_dictionary_has(folder, shop, fit_quickly, seed, scoring, monkeypatch):
    monkeypatch.setattr("propsage.live.maintenance._MOST_REPLAYED", 20)
    monkeypatch.setattr("propsage.store.sql_log.SEGMENT", 12)
    run = Run(folder, shop, fit_quickly, seed, scoring)
    try:
        for upheaval in run.chance.sample([run.kill, run.refit] * 2, 4):
            for step in run.chance.choices([run.add, run.patch, run.delete], [3, 2, 1], k=25):
                step()
            run.check()
            upheaval()
            run.check()
    finally:
        run.live.close()


def test_threads_that_write_and_delete_beside_the_background_work_lose_and_revive_nothing(folder, shop, monkeypatch):
    monkeypatch.setattr("propsage.live.maintenance._MOST_REPLAYED", 15)
    monkeypatch.setattr("propsage.store.sql_log.SEGMENT", 12)
    old, new = (part["payments"] for part in shop)

    def work(share):
        for step in range(share, 80, 4):
            live.score({"payments": new[step]}, store=True)
            live.change({"payments": new[step].select("payment_id", amount=float(step))})
            if step % 5 == 0:
                assert live.remove({"payments": pl.concat([old[-1 - step], new[step]])}, wait=step % 10 == 0).rows == 2

    with propsage.Live(folder) as live:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        live.refresh()
        model = propsage.load(folder)
        replayed = model.predict(f"{folder}.store")
        assert_allclose(numbers(live.score(at=replayed.select("payment_id"))), replayed["probability"], atol=1e-6)
    assert (replayed.height, model.embed().height) == (80 - 16, old.height - 16)
