"""`predict --append` on PostgreSQL: a night of 10,000 new payments on 5 million old ones, from start to end.

The shop and its model are made once, and kept in --folder. One payment in a hundred has a label, which makes the fit
short and changes nothing about a night. The old payments' scores are placeholders, as making them is no part of one.
Each night also labels the payments of the night before, and as many of those that the model remembers.
"""

import argparse
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from harness import HERE, RUNS, print_table, propsage_command, sized, skip, watched

import propsage
from propsage.example import make_shop

sys.path.append(str(HERE.parent / "tests"))
from postgres import INITDB, Postgres

NIGHTS = 31
FIT = (
    "--target",
    "payments.is_fraud",
    "--label-delay",
    "3d",
    "--effort",
    "low",
    "--set=study=false",
    "--set=audit=false",
)
TABLES = """
    CREATE TABLE users (user_id text, country text, age int);
    CREATE TABLE cards (card_id text, brand text);
    CREATE TABLE payments (
        payment_id text, created_at timestamp, user_id text, card_id text, device_id text, amount float8, is_fraud int2
    );
    CREATE TEMPORARY TABLE verdicts (payment_id text, is_fraud int2);
"""
KEYS = """
    ALTER TABLE users ADD PRIMARY KEY (user_id);
    ALTER TABLE cards ADD PRIMARY KEY (card_id);
    ALTER TABLE payments ADD PRIMARY KEY (payment_id);
    CREATE TABLE scores AS SELECT
        payment_id, 0::int8 AS prediction, 0::float8 AS probability, '000000000000' AS model_id, now() AS scored_at
    FROM payments;
"""


class Shop:
    """Payments in order of time, and the users and cards that each is the first to name."""

    def __init__(self, folder: Path, old: int, new: int) -> None:
        self.old = old
        self.new = new
        file = folder / "shop" / "payments.parquet"
        if not file.exists():
            tables = make_shop(old + NIGHTS * new)
            payments = tables["payments"].with_row_index("place")
            for name, key in (("users", "user_id"), ("cards", "card_id")):
                firsts = payments.group_by(key).agg(pl.col("place").min())
                tables[name].join(firsts, key).write_parquet(file.with_stem(name), mkdir=True)
            payments.write_parquet(file)
        self.tables = {name: pl.scan_parquet(file.with_stem(name)) for name in ("users", "cards", "payments")}

    def rows(self, start: int, stop: int) -> dict[str, pl.DataFrame]:
        place = pl.col("place")
        has_label = (place % sized(100, 2) == 0) & (place < self.old)
        tables = self.tables | {"payments": self.tables["payments"].with_columns(pl.when(has_label).then("is_fraud"))}
        return {
            name: rows.filter(place.is_between(start, stop - 1)).drop("place").collect()
            for name, rows in tables.items()
        }

    def verdicts(self, start: int, stop: int) -> pl.DataFrame:
        return self.tables["payments"].slice(start, stop - start).select("payment_id", "is_fraud").collect()


def fitted(shop: Shop, folder: Path) -> Path:
    model = folder / "model"
    try:
        propsage.load(model)
    except (propsage.ModelError, LookupError, ValueError):
        for name, frame in shop.rows(0, shop.old).items():
            frame.write_parquet(folder / "history" / f"{name}.parquet", mkdir=True)
        watched(propsage_command("fit", folder / "history", *FIT, *sized((), ("--epochs", 1)), "-o", model))
    return model


def insert(connection, tables: dict[str, pl.DataFrame]) -> None:
    for name, frame in tables.items():
        with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
            for piece in frame.iter_slices(200_000):
                copy.write(piece.write_csv(include_header=False))


def measure(shop: Shop, model: Path, postgres: Postgres) -> Iterator[list[str]]:
    database = postgres.create_database()
    url = postgres.url(database)
    with postgres.connect(database) as connection:
        connection.execute(TABLES)
        insert(connection, shop.rows(0, shop.old))
        connection.execute(KEYS)
        connection.execute("VACUUM ANALYZE")
        shutil.rmtree(model.with_name(f".{model.name}.cache"), ignore_errors=True)
        done = 0
        for title, night in [
            ("The first with this model, which has no cache yet", 1),
            ("The second", 2),
            ("The third", 3),
            ("Nights 4 to 30 at once", 30),
            ("The 31st", 31),
        ][: sized(None, 2)]:
            since = night * shop.new
            insert(connection, shop.rows(shop.old + done, shop.old + since))
            connection.execute("TRUNCATE verdicts")
            insert(connection, {"verdicts": shop.verdicts(shop.old - since, shop.old + since - shop.new)})
            connection.execute("""
                UPDATE payments p SET is_fraud = v.is_fraud FROM verdicts v
                WHERE p.payment_id = v.payment_id AND p.is_fraud IS NULL
            """)
            run = watched(propsage_command("predict", model, url, "--append", "-o", f"{url}?table=scores"))
            assert connection.execute("SELECT count(*) FROM scores").fetchone() == (shop.old + since,)
            yield [title, f"{since - done:,}", f"{run['seconds']:.1f}", f"{run['own_mb']:,.0f}"]
            done = since


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=int, default=sized(5_000_000, 600))
    parser.add_argument("--new", type=int, default=sized(10_000, 10))
    parser.add_argument("--folder", type=Path, default=RUNS / "nightly", help="where the shop and its model are kept")
    options = parser.parse_args()
    if INITDB is None:
        skip(f"nights on {options.old:,} payments", "PostgreSQL is not installed")
        return
    shop = Shop(options.folder, options.old, options.new)
    model = fitted(shop, options.folder)
    with Postgres(fsync=True) as postgres:
        header = [f"Night, on {options.old:,} payments", "Rows scored", "Seconds", "Peak memory, less files' pages, MB"]
        print_table(header, measure(shop, model, postgres))


if __name__ == "__main__":
    main()
