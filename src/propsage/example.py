"""A synthetic shop whose fraud only the graph reveals.

A ring opens accounts that look like any other, and runs them for a few days on a handful of shared devices and stolen
cards. Its payments' amounts, hours and countries are drawn exactly as honest ones are. Honest households share
devices and cards too, and a few frauds are one-offs that nothing foretells.
"""

import math
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from propsage.errors import SettingError

DAYS = 90
_COUNTRIES = ["DE", "FR", "GB", "NL", "SE", "US"]
_START = datetime(2026, 1, 1)


def make_shop(payments: int = 8000, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Make up a shop's tables. Devices are only ids, with no table.

    Args:
        payments: How many payments there are, over 90 days. About one in twelve is a fraud.
        seed: The same seed makes the same shop.

    Returns:
        Polars frames named "payments", in order of time and labelled in `is_fraud`, "users" and "cards".

    Example:
        `propsage.fit(make_shop(), "payments.is_fraud", label_delay="3d")`
    """
    generator = np.random.default_rng(seed)
    draw = generator.integers
    crooked = payments // 12
    honest = payments - crooked
    people = payments // 3
    rings = max(crooked // 16, 4)

    user = draw(people, size=honest)
    home = draw(people * 2, size=people)  # people who draw the same home share its first device and card
    first_day = generator.uniform(0, DAYS, people)
    mean_days = generator.choice([2, 25], people)  # some shop in a burst, as rings do
    day = (first_day[user] + generator.exponential(mean_days[user])) % DAYS
    personal = 2 * people + user
    device = np.where(generator.random(honest) < 0.8, home[user], personal)
    card = np.where(generator.random(honest) < 0.9, home[user], personal)

    # Each ring has eight accounts, two devices and four cards, and lasts five days.
    ring = draw(rings, size=crooked)
    opened = (np.arange(rings) + generator.random(rings)) * (DAYS - 5) / rings
    user = np.append(user, people + ring * 8 + draw(8, size=crooked))
    device = np.append(device, 3 * people + ring * 2 + draw(2, size=crooked))
    card = np.append(card, 3 * people + ring * 4 + draw(4, size=crooked))
    day = np.append(day, opened[ring] + generator.uniform(0, 5, crooked))
    fraud = np.append(generator.random(honest) < 0.002, np.ones(crooked, bool))

    def shuffled_ids(prefix: str, numbers: np.ndarray) -> pl.Series:
        """Ids whose order says nothing about the numbers."""
        return prefix + pl.Series(generator.permutation(numbers.max() + 1)[numbers]).cast(pl.String)

    rows = pl.DataFrame(
        {
            "created_at": np.datetime64(_START, "us") + (day * 86_400).astype("timedelta64[s]"),
            "user_id": shuffled_ids("u", user),
            "card_id": shuffled_ids("c", card),
            "device_id": shuffled_ids("d", device),
            "amount": generator.lognormal(3.5, 0.9, payments).round(2),
            "is_fraud": fraud.astype(np.int8),
        }
    ).sort("created_at", maintain_order=True)
    users = rows.select(pl.col("user_id").unique().sort())
    cards = rows.select(pl.col("card_id").unique().sort())
    return {
        "payments": rows.select(pl.format("p{}", pl.int_range(1, payments + 1)).alias("payment_id"), pl.all()),
        "users": users.with_columns(
            country=pl.Series(generator.choice(_COUNTRIES, users.height)), age=pl.Series(draw(18, 80, users.height))
        ),
        "cards": cards.with_columns(brand=pl.Series(generator.choice(["amex", "mastercard", "visa"], cards.height))),
    }


def split_shop(shop: dict[str, pl.DataFrame]) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame]]:
    """Split a shop by time, into a history to fit on and later rows to score.

    Args:
        shop: What `make_shop` gave.

    Returns:
        The first four fifths of the payments, and the rest, each with the users and cards that first appear in it.
        Both keep their labels.
    """
    payments = shop["payments"]
    cut = math.ceil(payments.height * 4 / 5)
    old = {"payments": payments[:cut]}
    new = {"payments": payments[cut:]}
    for name, key in (("users", "user_id"), ("cards", "card_id")):
        old[name] = shop[name].join(old["payments"], key, "semi", maintain_order="left")
        new[name] = shop[name].join(old["payments"], key, "anti", maintain_order="left")
    return old, new


def write_shop(folder: Path, payments: int, seed: int) -> None:
    """Write a shop as CSV files: history/ to fit on, new/ to score, and truth.csv with the new payments' labels.

    Args:
        folder: Where they go. Nothing is written if that would change a file that is there.
        payments: How many payments there are.
        seed: The same seed makes the same shop.
    """
    old, new = split_shop(make_shop(payments, seed))
    files = {"truth.csv": new["payments"].select("payment_id", label="is_fraud")}
    new["payments"] = new["payments"].drop("is_fraud")
    files |= {f"history/{name}.csv": frame for name, frame in old.items()}
    files |= {f"new/{name}.csv": frame for name, frame in new.items()}
    write_files(folder, files)


def write_files(folder: Path, files: dict[str, pl.DataFrame]) -> None:
    """Write frames as CSV files, by their paths in a folder. Nothing is written if that would change a file there."""
    contents = {
        folder / name: frame.write_csv(datetime_format="%Y-%m-%d %H:%M:%S").encode() for name, frame in files.items()
    }
    try:
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                raise SettingError(f"{path} already exists, and would be lost. Name a new folder.")
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise SettingError(f"{error.filename} cannot be written: {error.strerror}.") from None
