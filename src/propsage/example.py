"""A synthetic shop whose fraud only the graph reveals.

A ring opens accounts that look like any other, and runs them for a few days on a handful of shared devices and stolen
cards. Its payments' amounts, hours and countries are drawn exactly as honest ones are. Honest households share
devices and cards too, and a few frauds are one-offs that nothing foretells.
"""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from propsage.errors import SettingError

DAYS = 90
_COUNTRIES = ["DE", "FR", "GB", "NL", "SE", "US"]
_START = datetime(2026, 1, 1)


def make_shop(payments: int = 8000, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Payments in order of time, with their users and cards. Devices are only ids."""
    generator = np.random.default_rng(seed)
    draw, crooked = generator.integers, payments // 12
    honest, people, rings = payments - crooked, payments // 3, max(crooked // 16, 4)

    user = draw(people, size=honest)
    home = draw(people * 2, size=people)  # people who draw the same home share its first device and card
    active = generator.uniform(0, DAYS, people)
    day = (active[user] + generator.exponential(generator.choice([2, 25], people)[user])) % DAYS
    device, card = (np.where(generator.random(honest) < usual, home[user], 2 * people + user) for usual in (0.8, 0.9))

    ring = draw(rings, size=crooked)
    opened = (np.arange(rings) + generator.random(rings)) * (DAYS - 5) / rings
    user = np.append(user, people + ring * 8 + draw(8, size=crooked))
    device = np.append(device, 3 * people + ring * 2 + draw(2, size=crooked))
    card = np.append(card, 3 * people + ring * 4 + draw(4, size=crooked))
    day = np.append(day, opened[ring] + generator.uniform(0, 5, crooked))
    fraud = np.append(generator.random(honest) < 0.002, np.ones(crooked, bool))

    def named(prefix: str, numbers: np.ndarray) -> pl.Series:
        """Ids in no telling order."""
        return prefix + pl.Series(generator.permutation(numbers.max() + 1)[numbers]).cast(pl.String)

    rows = pl.DataFrame(
        {
            "created_at": np.datetime64(_START, "us") + (day * 86_400).astype("timedelta64[s]"),
            "user_id": named("u", user),
            "card_id": named("c", card),
            "device_id": named("d", device),
            "amount": generator.lognormal(3.5, 0.9, payments).round(2),
            "is_fraud": fraud.astype(np.int8),
        }
    ).sort("created_at", maintain_order=True)
    users, cards = (rows.select(pl.col(key).unique().sort()) for key in ("user_id", "card_id"))
    return {
        "payments": rows.select(pl.format("p{}", pl.int_range(1, payments + 1)).alias("payment_id"), pl.all()),
        "users": users.with_columns(
            country=pl.Series(generator.choice(_COUNTRIES, users.height)), age=pl.Series(draw(18, 80, users.height))
        ),
        "cards": cards.with_columns(brand=pl.Series(generator.choice(["amex", "mastercard", "visa"], cards.height))),
    }


def split_shop(shop: dict[str, pl.DataFrame]) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame]]:
    """The first four fifths of the payments, and the rest, each with the users and cards that first appear in it."""
    old, new = ({"payments": part} for part in shop["payments"].iter_slices(-(-shop["payments"].height * 4 // 5)))
    for name, key in (("users", "user_id"), ("cards", "card_id")):
        old[name], new[name] = (
            shop[name].join(old["payments"], key, how, maintain_order="left") for how in ("semi", "anti")
        )
    return old, new


def write_shop(folder: Path, payments: int, seed: int) -> None:
    """history/ to fit on, new/ to score, and truth.csv with the new payments' labels."""
    old, new = split_shop(make_shop(payments, seed))
    files = {"truth.csv": new["payments"].select("payment_id", label="is_fraud")}
    new["payments"] = new["payments"].drop("is_fraud")
    files |= {
        f"{part}/{name}.csv": frame
        for part, tables in (("history", old), ("new", new))
        for name, frame in tables.items()
    }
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
