"""Data of other shapes, each with something planted that the defaults must find."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from kinds_of_ranking import KINDS, MISSING, WINDOW, quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def hours(count):
    return [datetime(2026, 1, 1) + timedelta(hours=hour) for hour in range(count)]


def validation(data, **arguments):
    return quick_fit(data, **arguments).report.validation


@pytest.mark.parametrize("name", ["window", "missing links", "link"])
def test_an_item_that_was_never_sold_is_ranked_from_its_columns(name):
    kind = KINDS[name]
    old, new = kind.tables
    unsold = old["products"].unique("department", keep="first", maintain_order=True)
    unsold = unsold.with_columns(product_id="new " + pl.col("department"), price=20.0, goods=pl.lit("lamp"))
    bought = old["purchases"].join(old["products"], "product_id").group_by("customer_id")
    favourites = dict(bought.agg(pl.col("department").mode().min()).rows())
    asked = new["purchases"].unique("customer_id", keep="first", maintain_order=True)
    data = {"products": unsold} | ({} if kind.query else {"purchases": asked.drop("product_id")})
    best = kind.rank(data, asked, top=1, among=unsold["product_id"])["prediction"]
    assert (best == [f"new {favourites[customer]}" for customer in asked["customer_id"]]).mean() > 0.8


def test_a_reply_goes_to_whoever_just_wrote():
    generator = np.random.default_rng(0)
    senders, receivers = generator.integers(150, size=(2, 1500))
    for row in range(5, 1500, 2):
        earlier = row - generator.integers(1, 5)
        senders[row], receivers[row] = receivers[earlier], senders[earlier]
    messages = pl.DataFrame(
        {"message_id": range(1500), "sender_id": senders, "receiver_id": receivers, "sent_at": hours(1500)}
    )
    result = validation({"messages": messages}, target="messages.receiver_id")
    assert result.metrics["mrr"] > 0.4 > 2 * result.baseline["mrr"]


def test_friends_that_are_listed_both_ways_are_hidden_both_ways():
    generator = np.random.default_rng(0)
    first = generator.integers(300, size=1200)
    second = first // 15 * 15 + generator.integers(15, size=1200)
    pairs = pl.DataFrame({"user_id": np.append(first, second), "friend_id": np.append(second, first)})
    tables = {"friends": pairs.unique().filter(pl.first() != pl.last()), "users": pl.DataFrame({"user_id": range(300)})}
    model = quick_fit(
        tables,
        query="PREDICT LIST_DISTINCT(friends.friend_id) RANK TOP 5 FOR EACH users.user_id",
        schema={"tables": {"friends": {"links": {"user_id": "users", "friend_id": "users"}}}},
    )
    assert 0.35 < model.report.validation.metrics["recall"] < 0.75
    ranked = model.predict(top=300)
    assert ranked.height == 300 * 299 - tables["friends"].height
    assert (
        ranked.filter(pl.col("rank") == 1).select((pl.first() // 15 == pl.col("prediction") // 15).mean()).item() > 0.9
    )


def test_people_who_never_repeat_get_the_next_episode():
    generator = np.random.default_rng(0)
    viewers = generator.integers(200, size=1600)
    views = pl.DataFrame({"view_id": range(1600), "user_id": viewers, "viewed_at": hours(1600)})
    views = views.with_columns(episode_id=(pl.col("user_id") * 7 + pl.int_range(pl.len()).over("user_id")) % 90)
    result = validation({"views": views}, target="views.episode_id")
    assert result.metrics["mrr"] > 0.9 > 5 * result.ranking.again["mrr"]


def test_a_rows_own_words_choose_among_a_tiny_catalogue():
    generator = np.random.default_rng(0)
    agents = generator.integers(4, size=400)
    topics = np.array(["billing invoice", "password login", "parcel delivery", "broken screen"])[agents]
    fillers = generator.choice(["please help", "it is urgent", "hello there", "thanks a lot", "second time"], (3, 400))
    texts = [f"{a} my {topic} {b} and {c}" for topic, a, b, c in zip(topics, *fillers, strict=True)]
    tickets = pl.DataFrame({"ticket_id": range(400), "agent_id": agents, "body": texts})
    model = quick_fit({"tickets": tickets, "agents": pl.DataFrame({"agent_id": range(4)})}, target="tickets.agent_id")
    ranked = model.predict({"tickets": pl.DataFrame({"ticket_id": [900], "body": ["where is the parcel delivery"]})})
    assert (ranked["prediction"][0], ranked.height) == (2, 4)
    assert model.report.audit.near_perfect


def test_a_link_that_nothing_foretells_gets_no_better_than_chance():
    generator = np.random.default_rng(0)
    rows = pl.DataFrame({"order_id": range(2000), "user_id": generator.integers(300, size=2000)})
    rows = rows.with_columns(depot_id=generator.integers(8, size=2000))
    assert validation({"orders": rows}, target="orders.depot_id").metrics["mrr"] < 0.38  # chance is 0.34


def test_links_through_orders_to_a_parent_of_the_product_with_only_some_rows_counted():
    old = KINDS["window"].tables[0]
    tables = old | {
        "orders": old["purchases"].select("customer_id", order_id="purchase_id", ordered_at="bought_at"),
        "lines": old["purchases"].select("product_id", "quantity", order_id="purchase_id"),
    }
    del tables["purchases"]
    query = WINDOW.replace("purchases.product_id", "products.department WHERE lines.quantity < 3")
    model = quick_fit(tables, query=query)
    assert model.report.validation.metrics["mrr"] > 0.85
    assert set(model.predict()["prediction"]) == set(old["products"]["department"])


def test_the_query_limits_the_items_by_their_own_columns():
    old = KINDS["missing links"].tables[0]
    model = quick_fit(old, query=MISSING.replace("product_id)", "product_id WHERE products.in_stock)"))
    assert set(model.predict(top=99)["prediction"]) == set(old["products"].filter("in_stock")["product_id"])
    sold_out = old["products"].with_columns(in_stock=pl.col("product_id") == "p7")
    assert set(model.predict({"products": sold_out})["prediction"]) == {"p7"}


def test_a_list_in_the_entitys_own_row_and_tags_in_a_table_of_their_own():
    old = KINDS["missing links"].tables[0]
    wishes = old["purchases"].group_by("customer_id").agg(product_ids=pl.col("product_id").unique())
    tags = old["products"].select("product_id", tag_id="department")
    model = quick_fit(
        {"customers": wishes, "products": old["products"].select("product_id"), "product_tags": tags},
        query=MISSING.replace("purchases.product_id", "customers.product_ids"),
    )
    assert model.report.validation.metrics["map"] > 1.5 * model.report.validation.baseline["map"]
    assert "product_tags.tag_id" in {one.topic.place for one in model._bundle.description.ranker.features}


def test_two_values_or_a_stated_category_keep_a_link_a_class():
    rows = KINDS["undated link"].tables[0]["purchases"].head(200)
    quick = {"epochs": 1, "settings": {"width": 4, "audit": False}, "target": "purchases.product_id"}
    two = rows.with_columns(pl.col("product_id").str.len_chars())
    assert quick_fit({"purchases": two}, **quick).report.task == "binary"
    stated = {"tables": {"purchases": {"columns": {"product_id": "category"}}}}
    assert quick_fit({"purchases": rows}, schema=stated, **quick).report.task == "multiclass"
