"""The short path gives the graph that the batch's parser does, and an overlay that grows that of one made at once."""

import random
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import propsage
from propsage import ingest, store
from propsage.arrays.ragged import Ragged
from propsage.graph import ALWAYS, Graph, Scratch
from propsage.graph.rows import OWN_COLUMNS
from propsage.live import load_model
from propsage.live.readers import notes_for_caller

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

START = datetime(2024, 1, 1)
KEYS = [
    7,
    7.0,
    "7",
    "7.0",
    " 7 ",
    "007",
    "u1",
    "U1",
    "é",
    "e\u0301",
    "ß",
    "2024-01-01 00:00:00",
    "a+b",
    "x\ty",
    "-3.00",
]
WORDS = ["web", "WEB", " Web", "Straße", "STRASSE", "café", "cafe\u0301", 3, 3.0, "3.0", True, "never seen", "İ"]
TIMES = ["2024-03-01", "2024-03-01T10:20:30Z", "2024-03-01 10:20:30.000005", "1 Mar 2024 10:00", "1969-12-31T23:00:01"]
SPELLINGS = {
    "key": KEYS,
    "text": [*WORDS, "Card was STOLEN, twice!", "good good card"],
    "number": [0, -0.0, 12.5, "12.5", "1,234.50", "$3", True, 1e300, 2**60],
    "boolean": [1, 0, True, "No", "t", "1.0"],
    "time": [*TIMES, "2024-03-01T10:00:00+02:00", "0001-01-01", "9999-12-31", START],
    "steps": [0, 5, "17", -2, 3.0],
    "list": [["a", "B"], "a|c", "[]", [], ["b", "b", None], '["a", "never seen"]'],
    "vector": [[1, 0, 2.5], "[0.1, 0.2, 1e9]", [0, 0, 0]],
}
EMPTY = [None, "", "NULL", "N/A"]


def make_tables(steps):
    generator = np.random.default_rng(0)

    def choose(options, count=240):
        return [options[at] for at in generator.integers(len(options), size=count)]

    times = list(range(240)) if steps else [START + timedelta(hours=5 * hour) for hour in range(240)]
    orders = {
        "order_id": [f"o{number}" for number in range(240)],
        "at": times,
        "loaded_at": times,
        "customer_id": choose([f"u{number}" for number in range(30)]),
        "shop": choose(["s1", "s2"]),
        "till": choose(["t1", "t2"]),
        "amount": choose([1.5, 20.0, 300.0, None]),
        "fee": choose([1.0, 2.0]),
        "channel": choose(["web", "Straße", "café", "3", None]),
        "is_gift": choose([True, False, None]),
        "remark": choose(["card was stolen", "good card", None]),
        "tags": choose([["a"], ["a", "b"], ["c"], None]),
        "embedding": [*generator.normal(size=(239, 3)).tolist(), None],
        "checked_at": [None if at % 2 else time for at, time in enumerate(times)],
        "verdict": choose(["fine", "odd", None]),
        "is_bad": choose([0, 1]),
        "known_at": times,
    }
    customers = {"customer_id": [f"u{number}" for number in range(30)], "born": choose([START, None], 30)}
    tills = {"shop": ["s1", "s1", "s2"], "till": ["t1", "t2", "t1"], "size": [1.0, None, 3.0]}
    stock = {"shop": choose(["s1", "s2"]), "at": times, "customer_id": orders["customer_id"], "count": orders["amount"]}
    return {"orders": orders, "customers": customers, "tills": tills, "stock": stock}


@pytest.fixture(scope="module", params=["dated", "steps", "undated", "forecast"])
def model(request, tmp_path_factory):
    kind = request.param
    columns = {"channel": "category", "remark": "text", "tags": "list", "embedding": "vector", "verdict": "category"}
    columns |= {"amount": "number", "fee": "number", "is_gift": "boolean", "checked_at": "date"}
    schema = {
        "orders": {"key": "order_id", "time": "at", "columns": columns},
        "customers": {"key": "customer_id", "time": None, "collation": "any case", "columns": {"born": "date"}},
        "tills": {"key": ["shop", "till"]},
        "stock": {"key": ["shop", "at"], "time": "at"},
    }
    if kind in ("dated", "forecast"):
        schema["orders"] |= {"arrival": "loaded_at", "known": {"verdict": "checked_at"}}
        schema["customers"]["formats"] = {"born": "empty before 1971-01-01"}
        schema["stock"]["period"] = "day"
    elif kind == "steps":
        schema["orders"]["formats"] = dict.fromkeys(["at", "known_at", "checked_at"], "steps")
        schema["stock"]["formats"] = {"at": "steps"}
        schema["customers"]["columns"] = {"born": "ignore"}
    else:
        schema["orders"]["time"] = None
    question = {"target": "orders.is_bad", "label_time": "known_at"}
    if kind == "undated":
        question = {"target": "orders.channel"}
    elif kind == "forecast":
        spend = "SUM(orders.amount WHERE orders.channel != 'web', 0, 7, days)"
        question = {"query": f"PREDICT {spend} FOR EACH customers.customer_id"}
    tables = {name: pl.DataFrame(table) for name, table in make_tables(kind == "steps").items()}
    settings = {"width": 4, "layers": 1, "study": False, "audit": False}
    folder = tmp_path_factory.mktemp("short") / "model"
    propsage.fit(tables, schema={"tables": schema}, epochs=1, settings=settings, **question).save(folder)
    return load_model(folder)


def odd_rows(model, chance, number):
    """A few new rows of some tables, in odd spellings."""
    rows = {}
    for name in chance.sample(sorted(model.tables), chance.choice([1, 1, 2, 4])):
        key = model.tables[name].schema.key
        for copy in range(chance.choice([1, 1, 3])):
            row = {}
            for column, kind in model.validator.columns[name].items():
                may_be_empty = column not in (*key, "at", "fee")
                is_empty = may_be_empty and chance.random() < (0.95 if column in ("verdict", "checked_at") else 0.2)
                row[column] = chance.choice(EMPTY if is_empty else SPELLINGS[kind.type])
            if chance.random() < 0.95:
                row[key[0]] = chance.choice(["{}", " {} ", "{}.0", "É{}", "K{}"]).format(1000 + 10 * number + copy)
            rows.setdefault(name, []).append(row)
    return model.validator.check(rows, "add", [])


def assert_same_arrays(found, wanted, name):
    assert found.dtype == wanted.dtype, name
    assert_array_equal(found, wanted, name)


def assert_same_graph(found, wanted):
    assert_same_arrays(found.overlaid, wanted.overlaid, "nodes")
    for name in (*OWN_COLUMNS, *wanted.overlay.attached):
        own, other = found.overlay[name], wanted.overlay[name]
        for pair in zip(own.arrays, other.arrays, strict=True) if isinstance(own, Ragged) else [(own, other)]:
            assert_same_arrays(*pair, name)
    afresh = Graph(wanted.layout, wanted.base, wanted.index, wanted.edges, wanted.overlaid, wanted.overlay)
    for graph in (found, wanted):
        assert_array_equal(graph.find(wanted.overlay.digest), wanted.overlaid)
        for own, other in zip(graph.walk[1:3], afresh.walk[1:3], strict=True):
            assert_array_equal(own.nodes.repeat(np.diff(own.offsets)), other.nodes.repeat(np.diff(other.offsets)))
            for part in ("relations", "sources", "owners"):
                assert_same_arrays(getattr(own, part), getattr(other, part), part)


def test_odd_spellings_give_the_graph_that_the_batchs_parser_does(model, monkeypatch):
    monkeypatch.setattr("propsage.graph.layered._MOST_UNINDEXED", 10)
    monkeypatch.setattr("propsage.live.short_path._MOST_ODD_VALUES", 1000)
    chance = random.Random(0)
    plan = model.bundle.description.ingest_plan
    graph = model.bundle.graph
    scratch = Scratch()
    taken = []
    for number in range(400):
        rows = odd_rows(model, chance, number)
        frames = {name: store.checked_frame(own, model.validator.columns[name]) for name, own in rows.items()}
        is_stored = chance.random() < 0.7
        arrival = chance.choice([ALWAYS, 100, 1709300000000000])
        received = {name: [arrival] * len(own) for name, own in rows.items()} if is_stored else {}
        short = model.short_path.receive(graph, rows, received, None if is_stored else scratch)
        notes = []
        try:
            arrivals = {name: np.array(own) for name, own in received.items()}
            general = ingest.receive(plan, graph, frames, notes, received=arrivals, count_dangling=False)
        except propsage.DataError:
            assert short is None
            continue
        assert_same_graph((short or general).graph, general.graph)
        if short is not None:
            taken += rows
            assert notes_for_caller(notes) == []
            assert {table: own.tolist() for table, own in general.nodes.items()} == {
                table: own.tolist() for table, own in short.nodes.items()
            }
        if is_stored:
            graph = (short or general).graph
        if number % 10 == 9:  # so that edges are also taken away, from the base and the overlay
            nodes = np.array(chance.sample(range(len(graph)), 5), np.int32)
            graph = ingest.remove_rows(graph, nodes[graph.has_rows(nodes)])
    assert all(taken.count(name) >= 10 for name in model.tables)


def test_graphs_that_grow_from_one_do_not_share_their_new_rows(model):
    def grown(graph, till):
        return model.short_path.receive(graph, {"tills": [{"shop": "s", "till": till}]})

    first = grown(model.bundle.graph, "first")
    second = grown(first.graph, "second")
    other = grown(first.graph, "other")
    assert np.shares_memory(first.graph.overlay.time, second.graph.overlay.time)
    digests = np.concatenate([one.digests["tills"] for one in (first, second, other)])
    found = [(one.graph.find(digests) >= 0).tolist() for one in (first, second, other)]
    assert found == [[True, False, False], [True, True, False], [True, False, True]]


def test_many_values_that_are_not_plain_are_left_to_the_batchs_parser(model):
    def receive(spelling):
        rows = [{"shop": "s", "till": spelling.format(number)} for number in range(40)]
        return model.short_path.receive(model.bundle.graph, {"tills": rows})

    assert receive("till {}") is not None
    assert receive("caisse n° {}") is None
