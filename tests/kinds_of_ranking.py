"""Every kind of ranking, asked of one made-up market, with each model fitted once for all the tests."""

from dataclasses import dataclass
from functools import cached_property
from unittest.mock import patch

import polars as pl

import propsage
from propsage.example_market import make_market, split_market

PURCHASES = 2000
WINDOW = "PREDICT LIST_DISTINCT(purchases.product_id, 0, 7, days) RANK TOP 5 FOR EACH customers.customer_id"
MISSING = "PREDICT LIST_DISTINCT(purchases.product_id) RANK TOP 5 FOR EACH customers.customer_id"


def quick_fit(data, **arguments):
    with patch("propsage.training.ranker_trees._MOST_ROUNDS", 40):
        return propsage.fit(data, **arguments)


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind:
    dated: bool
    query: str | None = None  # with none, the target is the link

    def market(self, purchases, seed):
        """History and later rows. Undated, the purchases part at random, and all products are there from the start."""
        tables = make_market(purchases, seed)
        if self.dated:
            return split_market(tables)
        rows = tables["purchases"].drop("bought_at").sample(fraction=1, shuffle=True, seed=seed)
        cut = purchases * 4 // 5
        return tables | {"purchases": rows[:cut], "products": tables["products"].drop("created_at")}, {
            "purchases": rows[cut:]
        }

    @cached_property
    def tables(self):
        return self.market(PURCHASES, seed=1)

    @cached_property
    def model(self):
        return self.fit(self.tables[0])

    def fit(self, tables, **options):
        question = {"query": self.query} if self.query else {"target": "purchases.product_id"}
        return quick_fit(tables, **question, **options)

    def at(self, purchases):
        """The examples that some purchases name: themselves, or their customers, perhaps as of their times."""
        if self.query is None:
            return purchases.select("purchase_id")
        return purchases.select("customer_id", **({"as_of": "bought_at"} if self.query == WINDOW else {}))

    def rank(self, tables, purchases, model=None, **options):
        return (model or self.model).predict(tables, at=self.at(purchases), **options)


KINDS = {
    "window": Kind(dated=True, query=WINDOW),
    "missing links": Kind(dated=False, query=MISSING),
    "dated missing links": Kind(dated=True, query=MISSING),
    "link": Kind(dated=True),
    "undated link": Kind(dated=False),
}


def assert_same(got, wanted):
    assert wanted["score"].n_unique() > 2, "a constant score would pass anything"
    assert got["prediction"].to_list() == wanted["prediction"].to_list()
    assert (got["score"] - wanted["score"]).abs().max() <= 1e-5


def joined(old, new):
    return {name: pl.concat([frame, new.get(name, frame.clear())]) for name, frame in old.items()}
