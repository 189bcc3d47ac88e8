"""Made-up warehouses whose whole story is known, so that they can be exported as they stood at any time.

Each habit adds a table or some columns to a shop, and says what discovery should make of them. A dialect then renames
the columns and respells the times, as one team or tool would.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2024, 1, 1)
END = START + timedelta(days=360)
HOUR = 1 / 24


@dataclass
class Shop:
    """The tables at `now`, under the plain names. `expected` holds, for each table, what its schema should say."""

    seed: int
    now: datetime
    payments: pl.DataFrame  # all that there will ever be
    users: pl.DataFrame
    tables: dict[str, pl.DataFrame]
    expected: dict[str, dict] = field(default_factory=dict)
    random: np.random.Generator = field(init=False)

    def after(self, frame, least, most, column="created_at"):
        """Times between two numbers of days after a column's."""
        seconds = self.random.uniform(least * 86400, most * 86400, frame.height).astype("timedelta64[s]")
        return pl.Series(frame[column].to_numpy() + seconds)

    def suspects(self):
        """Most frauds, and a few other payments."""
        chance = np.where(self.payments["is_fraud"], 0.75, 0.04)
        return self.payments.filter(self.random.random(len(chance)) < chance)

    def ids(self, prefix, frame):
        return pl.Series([f"{prefix}{self.seed}x{number}" for number in range(frame.height)])

    def add(self, table, frame, written="created_at", **expected):
        """Add the rows of a table that have been written by now."""
        self.tables[table] = frame.filter(pl.col(written) <= self.now) if written else frame
        self.expect(table, **expected)

    def extend(self, table, frame, **expected):
        """Add columns to a table, by the key that comes first in both."""
        self.tables[table] = self.tables[table].join(frame, frame.columns[0], "left", maintain_order="left")
        self.expect(table, **expected)

    def expect(self, table, **expected):
        stated = self.expected.setdefault(table, {})
        for entry, value in expected.items():
            stated[entry] = stated[entry] | value if entry in stated and not isinstance(value, str) else value

    def once(self, date, value, default=None):
        """A value that is written at a date, and holds a default until then."""
        return pl.when(pl.col(date) <= self.now).then(value).otherwise(pl.lit(default))

    def per_user(self, rows, default, days_ago=0, **aggregates):
        """Aggregates for every user, of the rows up to some days ago."""
        totals = rows.filter(pl.col("created_at") <= self.now - timedelta(days=days_ago))
        totals = totals.sort("created_at").group_by("user_id").agg(**aggregates)
        totals = self.users.select("user_id").join(totals, "user_id", "left", maintain_order="left")
        return totals if default is None else totals.fill_null(default)


def _totals(shop, table, every, period):
    rows = shop.suspects()
    rows = rows.with_columns(at=shop.after(rows, HOUR, 3 * HOUR)).filter(pl.col("at") <= shop.now)
    totals = rows.group_by("user_id", day=pl.col("at").dt.truncate(every), maintain_order=True).len("complaints")
    shop.add(table, totals, None, time="day", period=period)


def daily_totals(shop):
    _totals(shop, "dailies", "1d", "day")


def weekly_totals(shop):
    _totals(shop, "weeklies", "1w", "week")


def monthly_totals(shop):
    _totals(shop, "monthlies", "1mo", "month")


def later_link(shop):
    rows = shop.suspects()
    rows = rows.with_columns(refund_id=shop.ids("r", rows), created_at=shop.after(rows, 3, 20))
    shop.add("refunds", rows.select("refund_id", "created_at"), time="created_at")
    late = {"refund_id": shop.once("created_at", "refund_id"), "repaid": shop.once("created_at", "amount")}
    shop.extend("payments", rows.select("payment_id", **late), late_links={"refund_id"}, never={"repaid"})


def later_link_in_a_parent(shop):
    rows = shop.suspects().unique("user_id", maintain_order=True)
    rows = rows.with_columns(ban_id=shop.ids("b", rows), created_at=shop.after(rows, 3, 20))
    shop.add("bans", rows.select("ban_id", "created_at"), time="created_at")
    shop.extend("users", rows.select("user_id", ban_id=shop.once("created_at", "ban_id")), late_links={"ban_id"})


def late_arrivals(shop):
    rows = shop.suspects()
    rows = rows.select("user_id", created_at=shop.after(rows, -2, -HOUR))
    rows = rows.with_columns(loaded_at=shop.after(rows, 5, 20))
    shop.add("alerts", rows, "loaded_at", time="created_at", arrival="loaded_at")


def arrivals_after_a_backfill(shop):
    rows = shop.suspects()
    rows = rows.select("user_id", created_at=shop.after(rows, -2, -HOUR))
    rows = rows.with_columns(loaded_at=shop.after(rows, 2, 9).clip(lower_bound=START + timedelta(days=150)))
    shop.add("signals", rows, "loaded_at", time="created_at", arrival="loaded_at")


def _reviews(shop, table, default):
    rows = shop.payments.join(shop.users, "user_id", maintain_order="left")
    rows = rows.with_columns(review_id=shop.ids(table, rows), created_at=shop.after(rows, -HOUR, -0.001))
    rows = rows.with_columns(closed_at=shop.after(rows, 2, 40))
    verdict = pl.when(pl.col("is_fraud") == 1).then(pl.lit("bad")).otherwise(pl.lit("fine"))
    late = {
        "closed_at": shop.once("closed_at", "closed_at"),
        "verdict": shop.once("closed_at", verdict, default and "open"),
        "loss": shop.once("closed_at", pl.col("amount") * pl.col("is_fraud"), default and 0.0),
    }
    rows = rows.select("review_id", "user_id", "created_at", "age", **late)
    shop.add(table, rows, time="created_at", known=dict.fromkeys(late, "closed_at"))


def filled_in_later(shop):
    _reviews(shop, "reviews", None)


def defaults_until_closed(shop):
    _reviews(shop, "cases", True)


def filled_in_later_in_the_own_row(shop):
    rows = shop.suspects()
    rows = rows.with_columns(closed_at=shop.after(rows, 1, 30), verdict=shop.random.choice(["won", "lost"], len(rows)))
    late = {name: shop.once("closed_at", name) for name in ("closed_at", "verdict")}
    shop.extend("payments", rows.select("payment_id", **late), known=dict.fromkeys(late, "closed_at"))


def filled_in_later_in_a_parent(shop):
    rows = shop.suspects().unique("user_id", maintain_order=True)
    rows = shop.users.join(rows.select("user_id", closed_at=shop.after(rows, 1, 30)), "user_id", "left")
    late = {"closed_at": shop.once("closed_at", "closed_at"), "verdict": shop.once("closed_at", pl.lit("shut"), "open")}
    shop.extend("users", rows.select("user_id", **late), known=dict.fromkeys(late, "closed_at"))


def lifetime_totals(shop):
    totals = {"orders": pl.len(), "spent": pl.col("amount").sum().round(2), "frauds": pl.col("is_fraud").sum()}
    shop.extend("users", shop.per_user(shop.payments, 0, **totals), never=set(totals))


def stale_totals_beside_the_parent(shop):
    totals = {"orders": pl.len(), "spent": (pl.col("amount").sum() * 100).round(), "rate": pl.col("is_fraud").mean()}
    rows = shop.per_user(shop.payments, 0, 25, **totals).with_columns(pl.col("rate").round(3))
    shop.add("profiles", rows, None, never=set(totals))


def totals_on_each_row(shop):
    totals = shop.per_user(shop.payments, 0, frauds=pl.col("is_fraud").sum())
    rows = shop.payments.join(totals, "user_id").select("payment_id", "frauds")
    shop.extend("payments", rows, never={"frauds"})


def totals_from_two_links_away(shop):
    rows = shop.suspects()
    rows = rows.with_columns(created_at=shop.after(rows, 5, 30), kind=shop.random.choice(["card", "goods"], len(rows)))
    shop.add("disputes", rows.select("payment_id", "created_at", "kind"), time="created_at")
    totals = {"disputed": pl.len() > 0, "card_disputes": (pl.col("kind") == "card").sum()}
    shop.extend("users", shop.per_user(rows, None, **totals).fill_null(0).fill_null(False), never=set(totals))
    is_disputed = pl.col("payment_id").is_in(shop.tables["disputes"]["payment_id"].implode())
    shop.extend("payments", shop.payments.select("payment_id", disputed=is_disputed), never={"disputed"})


def last_seen(shop):
    stamps = shop.per_user(shop.payments, None, updated_at=pl.col("created_at").max())
    stamps = stamps.fill_null(START - timedelta(days=9))
    shop.extend("users", stamps, never={"updated_at"})


def _versions(shop):
    first = shop.users.select("user_id", valid_from=pl.lit(START - timedelta(days=30, seconds=7)))
    rows = shop.suspects()
    rows = pl.concat([first, rows.select("user_id", valid_from=shop.after(rows, 2, 9))]).sort("valid_from", "user_id")
    rows = rows.with_columns(tier=shop.random.choice(["basic", "plus", "watch", "gold"], len(rows)))
    return rows.filter(pl.col("valid_from") <= shop.now).with_columns(
        valid_to=pl.col("valid_from").shift(-1).over("user_id"),
        is_current=pl.col("valid_from").shift(-1).over("user_id").is_null(),
    )


def history(shop):
    rows = _versions(shop)
    known = dict.fromkeys(["valid_to", "is_current"], "valid_to")
    shop.add("user_history", rows, None, time="valid_from", history="user_id", known=known)
    shop.extend("users", rows.filter("is_current").select("user_id", "tier"), never={"tier"})


def history_with_no_ends(shop):
    rows = _versions(shop).drop("valid_to")
    shop.add("plans", rows, None, time="valid_from", history="user_id", never={"is_current"})


def change_log(shop):
    rows = shop.suspects()
    rows = rows.select("user_id", updated_at=shop.after(rows, 2, 9), tier=shop.random.choice(["a", "b"], len(rows)))
    shop.add("changes", rows, "updated_at", time="updated_at")


def _checks(shop):
    rows = shop.payments.join(shop.users, "user_id", maintain_order="left")
    return rows.select("user_id", "age", created_at=shop.after(rows, -HOUR, -0.001))


def bulk_load(shop):
    rows = _checks(shop).with_columns(now=shop.now)
    rows = rows.with_columns(loaded_at=shop.after(rows, 0.1, 0.11, "now")).drop("now")
    shop.add("checks", rows, time="created_at", never={"loaded_at"})


def rewritten_stamps(shop):
    rows = _checks(shop)
    touched = pl.col("created_at") + (shop.now - pl.col("created_at")) * pl.Series(shop.random.random(len(rows)))
    shop.add("logins", rows.with_columns(updated_at=touched.dt.truncate("1s")), time="created_at", never={"updated_at"})


def migrated_parents(shop):
    days = pl.Series(shop.random.integers(1, 3, shop.users.height))
    stamps = shop.users.select("user_id", created_at=shop.now + pl.duration(days=days))
    shop.extend("users", stamps, never={"created_at"})


def lines_and_their_total(shop):
    rows = pl.concat([shop.payments] * 2).select("payment_id", "created_at", price=pl.col("amount") / 2)
    shop.add("lines", rows, time="created_at", with_parent={"payment_id"})


def due_dates(shop):
    rows = _checks(shop)
    terms = pl.Series(shop.random.choice([0, 14, 30, 60], len(rows)))
    due = pl.when(terms > 0).then(pl.col("created_at").dt.truncate("1d") + pl.duration(days=terms))
    shop.add("invoices", rows.with_columns(due_at=due, on_credit=terms > 0), time="created_at")


HABITS = [
    *(daily_totals, weekly_totals, monthly_totals, later_link, later_link_in_a_parent, late_arrivals),
    *(arrivals_after_a_backfill, filled_in_later, defaults_until_closed, filled_in_later_in_the_own_row),
    *(filled_in_later_in_a_parent, lifetime_totals, stale_totals_beside_the_parent, totals_on_each_row),
    *(totals_from_two_links_away, last_seen, history, history_with_no_ends, change_log),
    *(bulk_load, rewritten_stamps, migrated_parents, lines_and_their_total, due_dates),
]


def make_shop(habits, seed=0, now=END, payments=1500):
    """The shop as it stood at `now`. Everything but `now` decides its story."""
    random = np.random.default_rng(seed)
    people = payments // 3
    age = random.integers(18, 80, people)
    users = pl.DataFrame({"user_id": [f"u{seed}x{number}" for number in range(people)], "age": age})
    payer = random.integers(people, size=payments)
    seconds = np.sort(random.uniform(0, (END - START).total_seconds(), payments)).astype("timedelta64[s]")
    rows = pl.DataFrame(
        {
            "payment_id": [f"p{seed}x{number}" for number in range(payments)],
            "user_id": users["user_id"].gather(payer),
            "created_at": np.datetime64(START, "us") + seconds,
            "amount": random.lognormal(3, 1, payments).round(2),
            "is_fraud": (random.random(payments) < 1 / (1 + np.exp(1.5 - (age[payer] - 49) / 20))).astype(int),
        }
    )
    shop = Shop(seed, now, rows, users, {"users": users})
    shop.add("payments", rows, time="created_at")
    for habit in habits:
        shop.random = np.random.default_rng([seed, HABITS.index(habit)])
        habit(shop)
    return shop


_TIMES = ("created_at", "loaded_at", "updated_at", "closed_at", "due_at", "valid_from", "valid_to", "day")
_VOCABULARIES = {
    "plain": " ".join((*_TIMES, "is_current")),
    "dbt": "event_ts _etl_loaded_at dbt_updated_at resolved_ts due_date dbt_valid_from dbt_valid_to date_day is_latest",
    "fivetran": "created _fivetran_synced systemmodstamp closedate duedate _fivetran_start _fivetran_end date "
    "_fivetran_active",
    "airbyte": "occurred _airbyte_extracted_at _ab_cdc_updated_at done_on pay_by start_at end_at ds active",
    "german": "erstellt eingang stand erledigt zahlbar_bis gueltig_ab gueltig_bis tag aktuell",
    "spanish": "fecha fecha_carga fecha_cambio fecha_cierre fecha_limite desde hasta dia vigente",
}
VOCABULARIES = [*_VOCABULARIES, "meaningless"]
_UNITS = {
    "typed": lambda time: time,
    "zoned": lambda time: time.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Kolkata"),
    "day first": lambda time: time.dt.to_string("%d.%m.%Y %H:%M:%S"),
    "seconds": lambda time: time.dt.epoch("s"),
    "float seconds": lambda time: time.dt.epoch("ms") / 1000,
    "milliseconds": lambda time: time.dt.epoch("ms"),
    "microseconds": lambda time: time.dt.epoch("us"),
    "nanoseconds": lambda time: time.dt.epoch("ns"),
}


@dataclass(frozen=True)
class Dialect:
    """How one team names its columns and writes its times. Each table has a unit of its own."""

    vocabulary: str
    seed: int

    def name(self, column):
        if self.vocabulary == "meaningless":
            return column if column.endswith("_id") else f"x{int.from_bytes(column.encode()) % 9973}"
        words = dict(zip((*_TIMES, "is_current"), _VOCABULARIES[self.vocabulary].split(), strict=True))
        return words.get(column, column)

    def write(self, tables):
        return {table: self._respell(table, frame).rename(self.name) for table, frame in tables.items()}

    def _respell(self, table, frame):
        random = np.random.default_rng([self.seed, *table.encode()])
        unit = random.choice(list(_UNITS))
        open_end = random.choice([None, datetime(9999, 12, 31), datetime(1970, 1, 1)])
        if unit != "nanoseconds":  # which end in the year 2262
            frame = frame.with_columns(pl.col("^(closed_at|valid_to)$").fill_null(pl.lit(open_end, pl.Datetime("us"))))
        frame = frame.with_columns(_UNITS[unit](pl.col(name)) for name in _TIMES if name in frame)
        return frame.cast(pl.String) if random.random() < 0.5 else frame  # as from a text file
