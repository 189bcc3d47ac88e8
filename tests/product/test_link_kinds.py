"""Models over a list link and a link by type: what they learn, and that every way in gives the same scores."""

import json
import shutil
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import propsage
from propsage.errors import DataError, RequestError
from propsage.ingest import key_digests

pytestmark = pytest.mark.filterwarnings("ignore::propsage.errors.PropsageWarning")

START = datetime(2024, 1, 1)
KNOWN = 1500
CAUSES = ["listed column", "listed child", "shop", "agent"]


def make_data():
    """An order is bad for one of four causes, each behind a link. Shops and agents share their numbers."""
    random = np.random.default_rng(0)
    count = KNOWN + 400
    tables = {
        name: pl.DataFrame({"id": np.arange(1, size + 1), column: random.random(size).round(3)})
        for name, size, column in (("products", 3000, "weight"), ("shops", 900, "rent"), ("agents", 900, "speed"))
    }
    recalled = random.choice(3000, 150, replace=False) + 1
    tables["recalls"] = pl.DataFrame({"product_id": recalled.repeat(2), "cost": random.random(300).round(2)})
    lists = [random.choice(3000, random.integers(1, 4), replace=False) + 1 for _ in range(count)]
    is_shop = random.random(count) < 0.5
    owners = random.integers(1, 901, count)
    causes = pl.DataFrame(
        {
            "listed column": [tables["products"]["weight"].gather(items - 1).max() > 0.95 for items in lists],
            "listed child": [bool(np.isin(items, recalled).any()) for items in lists],
            "shop": is_shop & (tables["shops"]["rent"].to_numpy()[owners - 1] > 0.8),
            "agent": ~is_shop & (tables["agents"]["speed"].to_numpy()[owners - 1] < 0.2),
        }
    )
    orders = {
        "order_id": np.arange(count),
        "created_at": [START + timedelta(hours=hour) for hour in range(count)],
        "product_ids": [items.tolist() for items in lists],
        "seller_type": np.where(is_shop, "Shop", "Agent"),
        "seller_id": owners,
        "is_bad": causes.select(pl.any_horizontal(pl.all())).to_series(),
    }
    return tables, pl.DataFrame(orders), causes[KNOWN:]


TABLES, ORDERS, LATER_CAUSES = make_data()
LATER = ORDERS[KNOWN:].drop("is_bad")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("links") / "model"
    data = TABLES | {"orders": ORDERS[:KNOWN]}
    propsage.fit(data, "orders.is_bad", label_delay="1d", settings={"width": 8, "max_epochs": 1, "audit": False}).save(
        path
    )
    return path


@pytest.fixture(scope="module")
def model(folder):
    return propsage.load(folder)


@pytest.fixture
def live(folder, tmp_path):
    with propsage.Live(shutil.copytree(folder, tmp_path / "model"), store=tmp_path / "rows.db") as opened:
        yield opened


def scores(model, orders):
    return model.predict({"orders": orders})["probability"].to_numpy()


def live_score(live, row, **options):
    return live.score({"orders": [row]}, **options).scores[0]["probability"]


@pytest.mark.parametrize("cause", CAUSES)
def test_a_cause_behind_each_link_is_learned(model, cause):
    later = scores(model, LATER)
    counts = LATER_CAUSES.sum_horizontal().to_numpy()
    caused = later[LATER_CAUSES[cause].to_numpy() & (counts == 1)]
    assert (caused[:, None] > later[counts == 0]).mean() > 0.95


def test_every_source_and_order_gives_the_same_scores(model, live, tmp_path):
    rows = LATER.head(40)
    expected = scores(model, rows)
    lists = rows["product_ids"].to_list()
    spellings = [
        [json.dumps(items) for items in lists],
        ["{" + ",".join(map(str, items[::-1] + items[:1])) + "}" for items in lists],
        ["; ".join(f"{item}.0" for item in items) for items in lists],
    ]
    for texts in spellings:
        respelt = rows.with_columns(pl.col("seller_type").str.to_uppercase(), product_ids=pl.Series(texts))
        respelt.write_csv(tmp_path / "orders.csv")
        assert_allclose(model.predict(tmp_path / "orders.csv")["probability"], expected, atol=1e-5)
    rows.write_parquet(tmp_path / "orders.parquet")
    assert_allclose(model.predict(tmp_path / "orders.parquet")["probability"], expected, atol=1e-5)
    sent = rows.head(20).to_dicts() + respelt.tail(20).to_dicts()
    assert_allclose([live_score(live, row, store=True) for row in sent], expected, atol=1e-5)


def parents_of(graph, node, now=None):
    """How many parents a row shows by each link."""
    nodes = np.array([node], np.int32)
    links = graph.reader(graph.versions_at(nodes, None if now is None else np.array([now]))).get("links")
    return Counter(graph.layout.links[link].name for link in links.slots if not graph.layout.links[link].category)


def test_a_patch_replaces_a_list_or_a_type_whole(live):
    first, second = LATER.head(2).to_dicts()
    live_score(live, first | {"product_ids": [1, 2, 3], "seller_type": "Shop"}, store=True)
    graph = live.state.graph
    orders = graph.layout.tables[graph.layout.numbers["orders"]]
    (node,) = graph.find(key_digests(pl.Series([str(first["order_id"])]), orders))
    live_score(live, second, store=True)
    key = {"order_id": first["order_id"]}

    live.change({"orders": [key | {"product_ids": [3, 4]}]})
    assert parents_of(live.state.graph, node) == {"product_ids": 2, "seller_id[Shop]": 1}
    live.change({"orders": [key | {"seller_type": "Agent", "seller_id": 7, "product_ids": []}]})
    assert parents_of(live.state.graph, node) == {"seller_id[Agent]": 1}
    scored_at = pl.Series([second["created_at"]]).cast(pl.Int64)[0]
    assert parents_of(live.state.graph, node, scored_at) == {"product_ids": 3, "seller_id[Shop]": 1}

    with pytest.raises(RequestError, match="seller_id is missing, and has to be changed together with seller_type"):
        live.change({"orders": [key | {"seller_type": "Shop"}]})


def test_a_deleted_row_leaves_no_edge_and_a_refit_reads_the_stored_lists(live, model, tmp_path):
    first, second, third = (row | {"product_ids": [1, 2]} for row in LATER.head(3).to_dicts())
    live.add({"orders": [first, second]})
    live.remove({"orders": [{"order_id": first["order_id"]}]})
    assert live_score(live, third) == pytest.approx(scores(model, pl.DataFrame([second, third]))[1], abs=1e-5)
    as_text = ORDERS[:KNOWN].with_columns(pl.col("product_ids").cast(pl.List(pl.String)).list.join(";"))
    inspected = propsage.inspect([TABLES | {"orders": as_text}, tmp_path / "rows.db"])
    assert inspected.schema.tables["orders"].links == model.schema.tables["orders"].links


def test_a_type_that_is_new_is_reported(model):
    notes = []
    scored = model.predict(
        {"orders": LATER.head(2).with_columns(seller_type=pl.Series(["Robot", "Shop"]))}, notes=notes
    )
    assert scored["probability"].is_finite().all()
    assert [note.count for note in notes if note.place == "orders.seller_id"] == [1]


def test_later_ids_that_lost_digits_are_refused(model, live):
    rounded = LATER.head(1).with_columns(seller_id=pl.lit(20_000_001, pl.Float32))
    with pytest.raises(DataError, match=r"orders\.seller_id holds ids that have been through floating point"):
        scores(model, rounded)
    row = LATER.row(0, named=True)
    for rows in (rounded, [row | {"order_id": 2.0**60}], [row | {"product_ids": [1, np.float32(3e7)]}]):
        with pytest.raises(RequestError, match="has lost digits"):
            live.score({"orders": rows})


def test_an_explanation_names_the_listed_row_that_matters(model):
    weights = TABLES["products"].filter(~pl.col("id").is_in(TABLES["recalls"]["product_id"].implode())).sort("weight")
    light, heavy = weights["id"].gather([0, -1])
    harmless = LATER.filter(LATER_CAUSES.sum_horizontal() == 0).head(1)
    order = harmless.with_columns(product_ids=pl.lit([light, heavy]))
    found = model.explain(order["order_id"][0], {"orders": order, "products": TABLES["products"]})
    assert found.factors[0].reason == "products.weight of rows in its product_ids"
    assert next(one for one in found.rows if one.kind == "relation").text == f"products {heavy}, in its product_ids"


@pytest.fixture(scope="module")
def forum():
    """Undated readers whose lists go on growing, and keyless likes of a post or a reader."""
    random = np.random.default_rng(1)
    days = [START + timedelta(days=day) for day in range(120)]
    return {
        "posts": pl.DataFrame({"id": range(1, 121), "created_at": days, "length": random.random(120)}),
        "readers": pl.DataFrame({"id": range(1, 21), "post_ids": [list(range(n, 121, 20)) for n in range(1, 21)]}),
        "likes": pl.DataFrame({"item_type": ["Post", "Reader"] * 20, "item_id": np.arange(40) // 2 + 1}),
        "visits": pl.DataFrame(
            {"id": range(120), "reader_id": np.arange(120) % 20 + 1, "at": days, "stays": random.random(120) < 0.5}
        ),
    }


def test_a_list_shows_no_row_before_its_time(forum):
    model = propsage.fit(forum, "visits.stays", epochs=1, settings={"width": 8, "audit": False})
    visit = pl.DataFrame({"id": [500], "reader_id": [3], "at": [START + timedelta(days=50, hours=1)]})
    until_then = pl.DataFrame({"id": [3], "post_ids": [[3, 23, 43]]})
    shorter = pl.DataFrame({"id": [3], "post_ids": [[3]]})
    now, then, other = (
        model.predict({"visits": visit, "readers": readers})["probability"][0]
        for readers in (forum["readers"], until_then, shorter)
    )
    assert now == pytest.approx(then, abs=1e-6)
    assert now != pytest.approx(other, abs=1e-6)


@pytest.mark.skipif(not shutil.which("swipl"), reason="install SWI-Prolog to test rules")
def test_rules_read_both_kinds_of_link(forum, tmp_path):
    (tmp_path / "rules.pl").write_text(
        "read_liked(R,P) :- readers_post_ids(R,P), likes_item_id_post(_,P).\npopular(R) :- likes_item_id_reader(_,R).\n"
    )
    inspected = propsage.inspect([forum, tmp_path / "rules.pl"])
    counts = {predicate.name: (predicate.types, predicate.count) for predicate in inspected.predicates}
    assert counts["read_liked/2"] == (("readers", "posts"), 20)
    assert counts["popular/1"] == (("readers",), 20)
