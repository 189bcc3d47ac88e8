"""A made-up market in which people have tastes, to try rankings on."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from propsage.example import write_files

DAYS = 120
_START = np.datetime64(datetime(2026, 1, 1), "us")
_STYLES = ["bamboo", "copper", "denim", "glass", "linen", "marble", "oak", "velvet"]
_GOODS = ["basket", "bowl", "clock", "frame", "lamp", "stool", "tray", "vase"]
_REGIONS = ["east", "north", "south", "west"]
_AGAIN = 0.3  # the share of purchases that repeat one of the customer's own
_TRIES = 8  # products that a customer looks at, of which the most appealing is bought


def make_market(purchases: int = 8000, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Make up a market's tables. Each customer favours a kind of product, as does each region, and often buys again.

    Args:
        purchases: How many there are, over 120 days. There is a customer for every 20, and a product for every 40.
        seed: The same seed makes the same market.

    Returns:
        Polars frames named "purchases", in order of time, "customers" and "products", which come out all through.
    """
    generator = np.random.default_rng(seed)
    draw = generator.integers
    people = max(purchases // 20, 10)
    size = max(purchases // 40, 30)
    kinds = max(size // 25, 4)
    region = draw(len(_REGIONS), size=people)
    favourite = np.where(generator.random(people) < 0.5, region, draw(kinds, size=people))
    listed = np.sort(generator.uniform(-DAYS, DAYS, size)).clip(min=-1)
    listed[:kinds] = -1
    kind = np.append(np.arange(kinds), draw(kinds, size=size - kinds))
    appeal = generator.normal(size=size)

    days = np.sort(generator.uniform(0, DAYS, purchases))
    customer = draw(people, size=purchases)
    wanted = np.where(generator.random(purchases) < 0.85, favourite[customer], draw(kinds, size=purchases))
    by_kind = np.lexsort((listed, kind))
    places = kind[by_kind] * 4 * DAYS + listed[by_kind]
    firsts, ends = (places.searchsorted(wanted * 4 * DAYS + day) for day in (-2, days))
    seen = by_kind[draw(firsts, ends, size=(_TRIES, purchases))]
    product = seen[(appeal[seen] + 2 * generator.normal(size=seen.shape)).argmax(0), np.arange(purchases)]
    history: list[list[int]] = [[] for _ in range(people)]
    for row, (chance, pick) in enumerate(generator.random((purchases, 2))):
        own = history[customer[row]]
        if own and chance < _AGAIN:
            product[row] = own[int(pick * len(own))]
        own.append(product[row])

    style = np.array(_STYLES)[kind % len(_STYLES)]
    departments = [f"{name} {number // len(_STYLES) + 1}" for name, number in zip(style, kind, strict=True)]
    return {
        "purchases": pl.DataFrame(
            {
                "purchase_id": _ids("b", np.arange(purchases)),
                "bought_at": _times(days),
                "customer_id": _ids("c", customer),
                "product_id": _ids("p", product),
                "quantity": 1 + generator.poisson(0.5, purchases),
            }
        ),
        "customers": pl.DataFrame({"customer_id": _ids("c", np.arange(people)), "region": np.array(_REGIONS)[region]}),
        "products": pl.DataFrame(
            {
                "product_id": _ids("p", np.arange(size)),
                "created_at": _times(listed),
                "department": departments,
                "goods": generator.choice(_GOODS, size),
                "price": generator.lognormal(3, 0.6, size).round(2),
                "in_stock": generator.random(size) < 0.8,
            }
        ),
    }


def split_market(market: dict[str, pl.DataFrame]) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame]]:
    """The first 90 days, with all the customers; and the purchases and products of the last 30."""
    cut = _times(np.array([DAYS - 30]))[0]
    times = {"purchases": pl.col("bought_at"), "products": pl.col("created_at")}
    old = {name: market[name].filter(time < cut) for name, time in times.items()}
    new = {name: market[name].filter(time >= cut) for name, time in times.items()}
    return old | {"customers": market["customers"]}, new


def write_market(folder: Path, purchases: int, seed: int) -> None:
    """Write a market as CSV files: history/ to fit on, later/ to check with, and stock.csv with what is in stock."""
    old, new = split_market(make_market(purchases, seed))
    files = {"stock.csv": old["products"].filter("in_stock").select("product_id")}
    files |= {f"history/{name}.csv": frame for name, frame in old.items()}
    files |= {f"later/{name}.csv": frame for name, frame in new.items()}
    write_files(folder, files)


def _ids(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers + 1).cast(pl.String)


def _times(days: np.ndarray) -> np.ndarray:
    return _START + (days * 86_400).astype("timedelta64[s]")
