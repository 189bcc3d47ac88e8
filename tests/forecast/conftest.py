from datetime import datetime

import numpy as np
import polars as pl
import pytest

START = np.datetime64(datetime(2024, 1, 1), "us")


def after(days):
    return pl.Series(START + (np.asarray(days) * 86_400).astype("timedelta64[s]"))


@pytest.fixture(scope="session")
def shop():
    """120 days of orders by customers who each have their own pace, with a line or two for each order."""
    generator = np.random.default_rng(0)
    joined = generator.uniform(-30, 60, 120)
    pace = generator.gamma(1.0, 1.0, 120)
    buyer = generator.choice(120, 1500, p=pace / pace.sum())
    day = np.sort(generator.uniform(0, 120, 1500))
    buyer, day = buyer[day > joined[buyer]], day[day > joined[buyer]]
    orders = pl.DataFrame(
        {
            "order_id": [f"o{number}" for number in range(len(day))],
            "customer_id": buyer + 1000,
            "ordered_at": after(day),
            "amount": generator.lognormal(3, 0.5, len(day)).round(2),
            "channel": generator.choice(["Web", "Store", "Phone"], len(day)),
        }
    )
    lines = orders.select("order_id").gather_every(2).vstack(orders.select("order_id"))
    return {
        "customers": pl.DataFrame(
            {
                "customer_id": np.arange(120) + 1000,
                "joined_at": after(joined),
                "country": generator.choice(["DE", "FR"], 120),
            }
        ),
        "orders": orders,
        "lines": lines.with_columns(price=pl.Series(generator.uniform(1, 9, lines.height).round(2))),
    }


@pytest.fixture(scope="session")
def rentals():
    """An export on day 100, so a rental that comes back later has no return date. Some customers are slow."""
    generator = np.random.default_rng(1)
    day = np.sort(generator.uniform(0, 100, 900))
    customer = generator.integers(40, size=900)
    kept = generator.uniform(0.5, 8, 900) + 5 * (customer % 2) + 1000 * (generator.random(900) < 0.02)
    frame = pl.DataFrame(
        {
            "rental_id": [f"r{number}" for number in range(900)],
            "customer_id": customer + 1,
            "rental_date": after(day),
            "return_date": after(day + kept),
            "price": generator.uniform(1, 5, 900).round(2),
        }
    )
    return frame.with_columns(return_date=pl.when(pl.col("return_date") < after([100])[0]).then("return_date"))
