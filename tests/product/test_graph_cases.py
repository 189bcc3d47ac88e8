"""New and featureless rows, and graphs of awkward shapes."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import propsage
from propsage.example import make_shop, split_shop

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
both_modes = pytest.mark.parametrize("mode", ["whole", "sampled"])


def fit(tables, target, mode="auto", epochs=None, **options):
    return propsage.fit(tables, target, settings={"mode": mode, "width": 16}, epochs=epochs, **options)


def auroc(model):
    return model.report.validation.metrics["auroc"]


def noisy(truth, generator):
    """One label in eight is wrong, so that no column counts as the label in disguise."""
    return truth ^ (generator.random(len(truth)) < 0.125)


def test_a_new_user_on_a_rings_device_scores_higher_than_a_twin_on_a_clean_one():
    old, new = split_shop(make_shop(3000))
    model = fit(old, "payments.is_fraud", label_delay="1d")
    recent = old["payments"].tail(400).group_by("device_id").agg(pl.len(), fraud=pl.col("is_fraud").mean())
    ring, clean = (recent.filter(fraud=share).sort("len", "device_id")["device_id"][-1] for share in (1, 0))
    twins = pl.DataFrame(
        {"payment_id": ["a", "b"], "user_id": ["new a", "new b"], "card_id": ["x", "y"], "device_id": [ring, clean]}
    )
    twins = twins.with_columns(created_at=new["payments"]["created_at"][0], amount=30.0)
    on_ring, on_clean = model.predict({"payments": twins})["probability"]
    assert on_ring > 3 * on_clean


@both_modes
def test_a_count_is_learned_from_keys_alone(mode):
    generator = np.random.default_rng(0)
    counts = generator.integers(1, 11, 500)
    owned = pl.DataFrame({"user_id": np.arange(500).repeat(counts), "device_id": np.arange(counts.sum()) + 1000})
    model = fit(
        {"users": pl.DataFrame({"user_id": range(500), "many": counts > 5}), "user_devices": owned}, "users.many", mode
    )
    assert model.report.validation.metrics["accuracy"] > 0.97


def test_an_ip_column_becomes_a_node_type():
    generator = np.random.default_rng(0)
    ip = generator.integers(60, size=600)
    logins = pl.DataFrame({"login_id": range(600), "ip": [f"10.0.0.{n}" for n in ip], "bad": noisy(ip < 20, generator)})
    model = fit({"logins": logins}, "logins.bad")
    assert model.report.nodes == {"ips": 60, "logins": 600}
    assert auroc(model) > 0.75


def orders_and_refunds():
    generator = np.random.default_rng(0)
    orders = pl.DataFrame({"order_id": range(200), "total": generator.random(200), "bad": generator.random(200) < 0.4})
    refunds = pl.DataFrame(
        {"refund_id": range(90), "order_id": generator.integers(200, size=90), "sum": generator.random(90)}
    )
    return orders, refunds, {"tables": {"refunds": {"key": "refund_id", "links": {"order_id": "orders"}}}}


@both_modes
def test_a_table_that_was_empty_in_training_is_ignored_with_a_warning(mode):
    orders, refunds, schema = orders_and_refunds()
    model = fit({"orders": orders, "refunds": refunds.clear()}, "orders.bad", mode, 3, schema=schema)
    with pytest.warns(propsage.PropsageWarning, match="refunds.order_id: 90 links are ignored"):
        filled = model.predict({"orders": orders, "refunds": refunds})
    assert filled.equals(model.predict({"orders": orders}))


@both_modes
def test_a_table_that_is_empty_later_changes_nothing(mode):
    orders, refunds, schema = orders_and_refunds()
    model = fit({"orders": orders, "refunds": refunds}, "orders.bad", mode, 3, schema=schema)
    assert model.predict({"orders": orders, "refunds": refunds.clear()}).equals(model.predict({"orders": orders}))
    assert model.predict({"orders": orders.clear()}).columns == ["order_id", "prediction", "probability"]


@both_modes
@pytest.mark.parametrize("target", ["users.bad", "orders.bad"])
def test_one_link_carries_a_column_either_way(mode, target):
    generator = np.random.default_rng(0)
    signal = generator.normal(size=600)
    users, orders = (
        pl.DataFrame({"user_id": range(600)}),
        pl.DataFrame({"order_id": range(1000, 1600), "user_id": range(600)}),
    )
    tables = {"users": users, "orders": orders}
    for name, frame in tables.items():
        tables[name] = frame.with_columns(
            **{"bad": noisy(signal > 0, generator)} if name in target else {"signal": signal}
        )
    assert auroc(fit(tables, target, mode)) > 0.8


@both_modes
def test_a_row_with_no_links_scores_the_same_alone_and_in_a_batch(mode, shop):
    old, new = ({name: frame.drop("created_at", strict=False) for name, frame in part.items()} for part in shop)
    model = fit(old, "payments.is_fraud", mode, 3)
    loner = (
        new["payments"]
        .head(1)
        .with_columns(pl.lit(None, pl.String).alias(key) for key in ("user_id", "card_id", "device_id"))
    )
    alone, together = (
        model.predict({"payments": rows})["probability"][0] for rows in (loner, pl.concat([loner, new["payments"][1:]]))
    )
    assert 0 < alone == pytest.approx(together, abs=1e-6)


@pytest.mark.parametrize("preset", [None, "propinit", "hetsage"])
@pytest.mark.parametrize("mode", ["whole", "sampled"])
def test_a_one_row_table_batches_of_one_and_more_partitions_than_nodes(preset, mode, capfd):
    tables = {
        "shops": pl.DataFrame({"shop_id": [1], "size": [3.5]}),
        "sales": pl.DataFrame({"sale_id": range(6), "shop_id": 1, "bad": [0, 1] * 3}),
    }
    model = propsage.fit(
        tables, "sales.bad", preset=preset, settings={"mode": mode, "batch_size": 1, "partitions": 64}, epochs=2
    )
    assert model.predict(tables)["probability"].is_between(0, 1).all()
    assert capfd.readouterr() == ("", "")


def test_a_table_with_no_links_at_all_trains():
    generator = np.random.default_rng(0)
    size = generator.normal(size=400)
    assert auroc(fit({"rows": pl.DataFrame({"size": size, "bad": noisy(size > 0, generator)})}, "rows.bad")) > 0.75


def test_a_placeholder_id_is_reported():
    payments = make_shop(20_000)["payments"].with_columns(
        device_id=pl.when(pl.col("amount") > 100).then("device_id").otherwise(pl.lit("unknown"))
    )
    model = fit({"payments": payments}, "payments.is_fraud", epochs=1)
    assert any(note.place == "payments.device_id" and "unknown" in note.text for note in model.report.notes)


@both_modes
def test_two_roles_of_one_table_stay_distinct(mode):
    generator = np.random.default_rng(0)
    wealth, (sender, receiver) = generator.normal(size=900), generator.integers(900, size=(2, 700))
    uphill = wealth[sender] < wealth[receiver]
    transfers = pl.DataFrame(
        {"transfer_id": range(700), "sender_id": sender, "receiver_id": receiver, "uphill": uphill}
    )
    assert (
        auroc(
            fit(
                {"users": pl.DataFrame({"user_id": range(900), "wealth": wealth}), "transfers": transfers},
                "transfers.uphill",
                mode,
            )
        )
        > 0.9
    )


@both_modes
def test_a_link_to_the_same_table_has_a_direction(mode):
    generator = np.random.default_rng(0)
    mood, manager = generator.normal(size=700), generator.permutation(700)
    staff = pl.DataFrame(
        {"id": range(700), "manager_id": manager, "mood": mood, "stays": noisy(mood[manager] > 0, generator)}
    )
    assert (
        auroc(
            fit({"staff": staff}, "staff.stays", mode, schema={"tables": {"staff": {"links": {"manager_id": "staff"}}}})
        )
        > 0.8
    )


@pytest.mark.parametrize(("preset", "mode"), [(None, "whole"), (None, "sampled"), ("hetsage", "sampled")])
def test_an_edges_attribute_is_read_together_with_the_node_at_its_far_end(preset, mode):
    generator = np.random.default_rng(0)
    comedy, film, stars = generator.random(100) < 0.5, generator.integers(100, size=800), generator.normal(size=800)
    tables = {
        "films": pl.DataFrame({"film_id": range(100), "comedy": comedy}),
        "people": pl.DataFrame({"person_id": range(800), "cheerful": comedy[film] == (stars > 0)}),
        "ratings": pl.DataFrame({"person_id": range(800), "film_id": film, "stars": stars}),
    }
    model = propsage.fit(tables, "people.cheerful", preset=preset, settings={"mode": mode, "width": 16, "fanout": 4})
    assert "ratings" not in model.report.nodes
    assert auroc(model) > 0.9


def test_any_table_or_column_name_works(shop, tmp_path):
    old, new = shop
    names = {"payments": "order-items", "users": "risk.users", "cards": "select"}
    columns = {"amount": "^a.*$", "age": "*", "brand": "training"}
    old, new = (
        {names[name]: frame.rename(columns, strict=False) for name, frame in part.items()} for part in (old, new)
    )
    old["training"] = old["select"].select("card_id", forward=pl.int_range(pl.len()) % 7)
    fit(old, "order-items.is_fraud", epochs=1).save(tmp_path / "model")
    model = propsage.load(tmp_path / "model")
    assert {link.table for link in model.schema.tables["order-items"].links} >= {"risk.users"}
    assert model.predict(new)["probability"].is_finite().all()


def test_many_relations_take_no_more_kernel_calls_than_few(monkeypatch):
    from propsage.nn import fused

    generator, launch, calls = np.random.default_rng(0), fused.launch, []
    monkeypatch.setattr(
        fused, "launch", lambda *arguments, **options: (calls[-1].append(1), launch(*arguments, **options))
    )
    links = pl.DataFrame({"user_id": generator.integers(100, size=1400), "item_id": generator.integers(100, size=1400)})
    for count in (2, 70):
        calls.append([])
        tables = {f"link{place}": part for place, part in enumerate(links.iter_slices(1400 // count))}
        tables |= {
            "users": pl.DataFrame({"user_id": range(100), "bad": [0, 1] * 50}),
            "items": pl.DataFrame({"item_id": range(100)}),
        }
        assert fit(tables, "users.bad", "sampled", 1).report.edges == 1400
    assert len(calls[0]) == len(calls[1]) > 0


def test_two_columns_of_a_child_row_that_tell_nothing_apart_are_read_together():
    """No summary holds their product, so the network has to find it before it is stopped."""
    generator = np.random.default_rng(0)
    count = 20_000
    times = np.datetime64("2025-01-01", "us") + np.arange(count) * np.timedelta64(10, "m")
    first, second = generator.choice([-1, 1], (2, count, 3))
    chances = np.where((first * second).sum(1) > 0, 0.9, 0.1)
    labels = generator.random(count) < chances
    orders = pl.DataFrame({"order_id": np.arange(count), "created_at": times, "is_returned": labels})
    lines = pl.DataFrame(
        {
            "order_id": np.arange(count).repeat(3),
            "size": np.where(first > 0, "large", "small").ravel(),
            "fit": np.where(second > 0, "loose", "slim").ravel(),
            "price": generator.lognormal(3, 1, 3 * count),
        }
    )
    report = propsage.fit({"orders": orders, "lines": lines}, "orders.is_returned", label_delay="1h").report
    assert report.validation.metrics["auroc"] > roc_auc_score(labels[-4000:], chances[-4000:]) - 0.015
    assert report.trees.share < 1
