"""A synthetic marketplace in the shape of PropInit's fraud graph: 17 node types, 39 links, and 12 days.

python benchmarks/marketplace.py FOLDER [SCALE [SEED]]

Every value is a hash of its row's number, so tables are written a piece at a time and nothing is remembered. Activity
and addresses on the network are skewed. Honest households share devices, cards and homes; so do rings of about sixteen
accounts, opened within two days. The three number columns are noise. history/ has the first eleven days, with a label
on some users; new/ has the last day, and truth.parquet its users' labels.
"""

import sys
import zlib
from pathlib import Path

import numpy as np
import polars as pl

DAYS = 12
# Millions of rows at scale 1.
ROWS = {"users": 5, "sessions": 27, "orders": 14, "payments": 10, "messages": 10, "listings": 3, "reviews": 2.5}
ROWS |= {"payouts": 1, "tickets": 0.5}
LABELLED = 1 / (ROWS["users"] * 11 / 12)
# How often an honest user takes the household's, a ring member takes one of the ring's, and how many a ring has.
THINGS = {"device": (0.4, 0.7, 2), "card": (0.3, 0.6, 3), "address": (0.9, 0.5, 2), "phone": (0.2, 0.3, 2)}
THINGS |= {"bank_account": (0.5, 0.5, 1), "ip": (0.7, 0.5, 2)}
_FRAUD = 0.04
_RING = 16
_PIECE = 1_000_000


class Marketplace:
    def __init__(self, scale, seed):
        self.rows = {name: round(millions * 1e6 * scale) for name, millions in ROWS.items()}
        self.seed = seed

    def chance(self, numbers, *about):
        """Uniform in [0, 1), and always the same for one number and subject."""
        bits = numbers.astype(np.uint64) + np.uint64(zlib.crc32(repr((self.seed, about)).encode()) << 32)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 0x9E3779B97F4A7C15)):
            bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
        return (bits >> np.uint64(11)) / 2**53

    def draw(self, numbers, count, *about, skew=1):
        return (self.chance(numbers, *about) ** skew * count).astype(np.int64)

    def ids(self, table, numbers):
        """One to one, and in no telling order."""
        return (numbers * 0x5DEECE66D + zlib.crc32(table.encode()) * 257) % 2**44

    def ring(self, users):
        """Each user's ring, or -1."""
        window = self.rows["users"] * 2 // DAYS
        rings = max(1, round(window * _FRAUD / _RING))
        ring = (users + window // 4) // window * rings + self.draw(users, rings, "ring")
        return np.where(self.chance(users, "fraud") < _FRAUD, ring, -1)

    def thing(self, name, users):
        """The device, card and so on that each user signed up with."""
        homely, crooked, count = THINGS[name]
        total = self.rows["users"]
        ring = self.ring(users)
        shares = self.chance(users, "shares", name)
        honest = np.where(shares < homely, total + self.draw(users, total * 1.5, "home"), users)
        if name == "ip":  # the rest are behind carriers' addresses, which are hubs
            honest = np.where(shares < homely, honest, self.public_ip(users, "users"))
        return np.where((ring >= 0) & (shares < crooked), 4 * total + ring * 4 + self.draw(users, count, name), honest)

    def public_ip(self, rows, table):
        return 3 * self.rows["users"] + self.draw(rows, self.rows["users"] // 10, "public", table, skew=4)

    def earlier(self, parent, table, rows, role, skew=1):
        """A row of the parent that exists by then."""
        return self.draw(rows, (rows * (self.rows[parent] / self.rows[table])).astype(int), table, role, skew=skew)

    def piece(self, table, rows):
        def link(parent, role, skew=1):
            return self.ids(parent, self.earlier(parent, table, rows, role, skew))

        def some(values, share, role):
            return pl.Series(values).set(pl.Series(self.chance(rows, "empty", table, role) > share), None)

        actor = rows if table == "users" else self.earlier("users", table, rows, "actor", skew=1.5)

        def things(*names):
            by_name = {name: self.thing(name, actor) for name in names}
            if "ip" in by_name and table != "users":
                away = self.chance(rows, "away", table) < 0.3
                by_name["ip"] = np.where(away, self.public_ip(rows, table), by_name["ip"])
            return {f"{name}_id": self.ids(name, numbers) for name, numbers in by_name.items()}

        user = self.ids("users", actor)
        amount = (200 * self.chance(rows, "amount", table) ** 3).round(2)
        match table:
            case "users":
                columns = things(*THINGS) | {"referrer_id": some(link("users", "referrer", 3), 0.2, "referrer")}
                fraud = (self.ring(rows) >= 0) | (self.chance(rows, "one-off") < 0.001)
                columns["is_fraud"] = fraud.astype(np.int8)
            case "sessions":
                browser = self.ids("browser", self.draw(actor, 2000, "browser", skew=5))
                columns = {"user_id": user, **things("device", "ip"), "browser_id": browser}
            case "orders":
                columns = {"buyer_id": user, "seller_id": link("users", "seller", 4), **things("card", "address")}
                columns |= {"listing_id": link("listings", "listing", 3), "session_id": link("sessions", "session")}
                columns["amount"] = amount
            case "payments":
                columns = {"order_id": link("orders", "order"), **things("card", "bank_account", "ip")}
            case "messages":
                columns = {"sender_id": user, "recipient_id": link("users", "recipient", 4)}
                columns |= {"listing_id": link("listings", "listing", 3), "session_id": link("sessions", "session")}
            case "listings":
                shop = self.ids("shop", self.draw(actor, self.rows["listings"] // 20, "shop", skew=2))
                columns = {"owner_id": user, **things("address", "device"), "shop_id": shop, "price": amount}
            case "reviews":
                columns = {"author_id": user, "listing_id": link("listings", "listing", 3), **things("ip")}
                columns |= {"order_id": link("orders", "order"), "stars": 1 + self.draw(rows, 5, "stars")}
            case "payouts":
                columns = {"user_id": user, **things("bank_account", "device")}
            case "tickets":
                columns = {"user_id": user, "order_id": link("orders", "order"), **things("phone")}
        seconds = ((rows + 0.5) * (DAYS * 86_400 / self.rows[table])).astype("timedelta64[s]")
        own = {f"{table[:-1]}_id": self.ids(table, rows), "created_at": np.datetime64("2026-01-01", "us") + seconds}
        return pl.DataFrame(own | columns)

    def write(self, folder):
        truth = []
        for table, count in self.rows.items():
            last_day = count * (DAYS - 1) // DAYS
            for part, span in (("history", range(last_day)), ("new", range(last_day, count))):
                (place := folder / part / table).mkdir(parents=True, exist_ok=True)
                for number, start in enumerate(span[::_PIECE]):
                    frame = self.piece(table, rows := np.arange(start, min(start + _PIECE, span.stop)))
                    if table == "users" and part == "new":
                        truth.append(frame.select("user_id", label=frame.drop_in_place("is_fraud")))
                    elif table == "users":
                        known = pl.Series(self.chance(rows, "labelled") < LABELLED)
                        frame = frame.with_columns(pl.when(known).then("is_fraud"))
                    frame.write_parquet(place / f"part-{number}.parquet", compression="lz4")
        pl.concat(truth).write_parquet(folder / "truth.parquet")


if __name__ == "__main__":
    folder, scale, seed = [*sys.argv[1:], *[1, 0][len(sys.argv) - 2 :]]
    Marketplace(float(scale), int(seed)).write(Path(folder))
