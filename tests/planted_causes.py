"""A made-up shop in which a fraud has one known cause, of a shape that the caller picks."""

from datetime import datetime

import numpy as np
import polars as pl

_START = np.datetime64(datetime(2026, 1, 1), "s")
_DAY = 86_400

# For each cause, what a reason that names it must contain.
CAUSES = {
    "sign-up gap": "signup_time",
    "parent's sign-up gap": "signed_up_at",
    "own number": "amount",
    "own category": "browser",
    "parent's column": "users.age",
    "burst": "with the same card_id",
    "neighbour's label": "is_fraud of rows with the same device_id",
}


def planted_shop(cause, count=5000, seed=0):
    """History and later tables. The cause holds for about 6% of payments, and lifts the chance from 0.03 to 0.8."""
    generator = np.random.default_rng(seed)
    draw = generator.integers
    people = count // 2
    seconds = draw(120 * _DAY, size=count)
    user = draw(people, size=count)
    card = draw(count // 4, size=count)
    device = draw(count // 25, size=count)
    amount = generator.lognormal(3.5, 0.9, count).round(2)
    browser = generator.choice(["chrome", "safari", "firefox", "opera"], count, p=[0.5, 0.3, 0.14, 0.06])
    age = draw(18, 80, people)
    gaps = draw(3600, 100 * _DAY, count)
    holds = generator.random(count) < 0.06
    match cause:
        case "sign-up gap" | "parent's sign-up gap":
            gaps[holds] = draw(1, 60, holds.sum())
        case "own number":
            holds = amount > 135
        case "own category":
            holds = browser == "opera"
        case "parent's column":
            holds = age[user] < 22
        case "burst":  # the later payments of a run of six on one card, within minutes
            runs = generator.permutation(count)[: count // 66 * 6].reshape(-1, 6)
            card[runs] = card[runs[:, :1]]
            seconds[runs] = seconds[runs[:, :1]] + draw(20, 200, runs.shape).cumsum(1)
            holds = np.isin(np.arange(count), runs[:, 2:])
        case "neighbour's label":
            holds = device % 16 == 0
    times = (_START + seconds).astype("datetime64[us]")
    signups = times - gaps.astype("timedelta64[s]")
    users = pl.DataFrame({"user_id": np.arange(people), "age": age})
    if cause == "parent's sign-up gap":  # each payment is its user's only one
        user = generator.permutation(count)
        users = pl.DataFrame({"user_id": user, "age": draw(18, 80, count), "signed_up_at": signups})
    payments = pl.DataFrame(
        {
            "payment_id": generator.permutation(count),
            "created_at": times,
            "user_id": user,
            "card_id": card,
            "device_id": device,
            "amount": amount,
            "browser": browser,
            **({"signup_time": signups} if cause == "sign-up gap" else {}),
            "is_fraud": (generator.random(count) < np.where(holds, 0.8, 0.03)).astype(np.int8),
        }
    ).sort("created_at")
    named = {name: pl.format(name[0] + "{}", name) for name in ("payment_id", "user_id", "card_id", "device_id")}
    payments = payments.with_columns(**named)
    users = users.with_columns(user_id=named["user_id"])
    old = payments.head(count * 3 // 5)
    return (
        {"payments": old, "users": users.join(old, "user_id", "semi")},
        {"payments": payments.slice(old.height), "users": users.join(old, "user_id", "anti")},
    )
