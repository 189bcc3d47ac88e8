"""Models over a list link and a link by type: what they learn, and that every way in gives the same scores."""

import json
import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import propsage
from propsage.errors import DataError, RequestError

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
    propsage.fit(data, "orders.is_bad", label_delay="1d", settings={"width": 8, "max_epochs": 1}).save(path)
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


def live_scores(live, rows):
    return live.score({"orders": rows})["probability"].to_numpy()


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
    assert_allclose([live_scores(live, [row])[0] for row in sent], expected, atol=1e-5)
