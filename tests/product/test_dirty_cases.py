"""Keys and values as they really come."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import run

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
SMALL = {"settings": {"width": 16, "mode": "sampled", "calibrate": False}, "epochs": 2}


def probabilities(model, tables):
    return np.asarray(model.predict(tables)["probability"])


@pytest.fixture(scope="module")
def model(shop):
    return propsage.fit(shop[0], "payments.is_fraud", **SMALL)


def test_lookalike_keys_are_matched_exactly_and_returned_as_given(tmp_path):
    keys = [
        "007",
        "7",
        "12E3",
        "12000",
        str(2**53),
        str(2**53 + 1),
        "+4471",
        "-12",
        "0b9c6f1e-52b7-4f0e-9a43-6f6c1d2e3a4b",
    ]
    users = pl.DataFrame({"user_id": keys, "size": np.arange(9) * 1.5})
    orders = pl.DataFrame(
        {"order_id": keys + [f"o{n}" for n in range(81)], "user_id": [*keys, None] * 9, "bad": [0, 1, 1] * 30}
    )
    for name, frame in (("users", users), ("orders", orders)):
        frame.write_csv(tmp_path / f"{name}.csv")
    assert run("fit", tmp_path, "--target", "orders.bad", "--epochs", 2, "-o", tmp_path / "m").status == 0
    assert propsage.load(tmp_path / "m").report.nodes == {"orders": 90, "users": 9}
    assert run("predict", tmp_path / "m", tmp_path / "orders.csv", "-o", tmp_path / "out.csv").status == 0
    assert pl.read_csv(tmp_path / "out.csv", infer_schema=False)["order_id"].equals(orders["order_id"])


def test_two_column_keys_and_links():
    generator = np.random.default_rng(0)
    tills = pl.DataFrame({"shop": [1, 11, 1, 2], "till": [11, 1, 2, 1], "age": [1.0, 2, 3, 4]})
    sales = (
        tills[generator.integers(4, size=60)]
        .drop("age")
        .with_columns(day=pl.int_range(60) // 2, turn=pl.int_range(60) % 2, bad=generator.random(60) < 0.5)
    )
    schema = {
        "tables": {
            "tills": {"key": ["shop", "till"]},
            "sales": {"key": ["day", "turn"], "links": {"shop+till": "tills"}},
        }
    }
    model = propsage.fit({"tills": tills, "sales": sales}, "sales.bad", schema=schema, **SMALL)
    assert (model.report.nodes, model.report.edges) == ({"sales": 60, "tills": 4}, 60)
    assert model.predict({"sales": sales}).select("day", "turn").equals(sales.select("day", "turn"))


def test_12_and_12_point_0_are_one_row(tmp_path):
    users = pd.DataFrame({"user_id": range(10, 30), "size": np.arange(20) * 0.5})
    orders = pd.DataFrame({"order_id": range(100, 163), "user_id": [*range(10, 30), None] * 3, "bad": [0, 1, 1] * 21})
    model = propsage.fit({"users": users, "orders": orders}, "orders.bad", **SMALL)
    orders.to_csv(tmp_path / "orders.csv", index=False)
    assert "12.0" in (tmp_path / "orders.csv").read_text()
    assert model.report.nodes["users"] == 20
    assert (
        probabilities(model, tmp_path) == probabilities(model, {"orders": orders.astype({"user_id": "Int64"})})
    ).all()


def test_a_repeated_key_is_refused_when_fitting_and_when_scoring(shop, model):
    repeated = pl.concat([shop[0]["payments"], *[shop[0]["payments"][4]] * 2])
    for call in (
        lambda: propsage.fit({"payments": repeated}, "payments.is_fraud"),
        lambda: model.predict({"payments": repeated}),
    ):
        with pytest.raises(propsage.DataError, match=r"payments\.payment_id .*'p5' appears 3 times"):
            call()


def test_empty_links_never_join_each_other(shop, model):
    rows = shop[1]["payments"].head(30).with_columns(user_id=pl.lit(""), card_id=None, device_id=pl.lit(" "))
    alone = [probabilities(model, {"payments": row})[0] for row in rows.iter_slices(1)]
    assert probabilities(model, {"payments": rows}) == pytest.approx(alone, abs=1e-6)


def test_a_dangling_link_is_counted_and_links_up_when_its_parent_arrives(shop):
    old, _ = shop
    last = old["payments"].filter(pl.col("user_id").is_unique()).tail(1)
    absent = old["users"].join(last, "user_id", "semi")
    early, whole = (
        propsage.fit(old | {"users": users}, "payments.is_fraud", **SMALL | {"epochs": 1})
        for users in (old["users"].join(absent, "user_id", "anti"), old["users"])
    )
    assert [note.count for note in early.report.notes if "no row of users" in note.text] == [1]
    assert probabilities(early, {"payments": last}) != probabilities(whole, {"payments": last})
    assert probabilities(early, {"payments": last, "users": absent}) == probabilities(whole, {"payments": last})


def test_unseen_categories_share_one_bucket(shop, model):
    mars, venus, france = (
        probabilities(model, shop[1] | {"users": shop[1]["users"].with_columns(country=pl.lit(name))})
        for name in ("Mars", "Venus", "fr")
    )
    assert (mars == venus).all()
    assert (mars != france).any()


def test_columns_are_matched_by_name(shop, model):
    turned = {name.upper(): frame.select(frame.columns[::-1]).rename(str.title) for name, frame in shop[1].items()}
    assert (probabilities(model, turned) == probabilities(model, shop[1])).all()
    with pytest.raises(propsage.DataError, match="payments lacks the column 'amount'"):
        model.predict({"payments": shop[1]["payments"].drop("amount")})


@pytest.mark.parametrize("preset", [None, "propinit", "hetsage"])
def test_extreme_constant_and_empty_values_give_finite_scores(shop, preset):
    def spoil(part):
        wild = np.resize([np.nan, np.inf, -np.inf, 1e30, -1e308, 1e308, 0, 1], part["payments"].height)
        return part | {"payments": part["payments"].with_columns(wild=wild, same=1.0, nothing=pl.lit(None, pl.Float64))}

    model = propsage.fit(spoil(shop[0]), "payments.is_fraud", preset=preset, **SMALL)
    assert np.isfinite(probabilities(model, spoil(shop[1]))).all()


def test_missing_is_a_signal():
    generator = np.random.default_rng(0)
    gap = generator.random(500) < 0.5
    rows = pl.DataFrame(
        {"size": np.where(gap, np.nan, generator.normal(size=500)), "bad": gap ^ (generator.random(500) < 0.1)}
    )
    assert propsage.fit({"rows": rows}, "rows.bad").report.validation.metrics["auroc"] > 0.8
