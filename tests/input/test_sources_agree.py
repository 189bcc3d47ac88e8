"""The same rows give the same scores from every source, however their times, ids, decimals and gaps are spelt."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from random import Random
from uuid import UUID
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from serving import Server

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.errors.PropsageWarning")

SEEDS = range(4)
START = datetime(2024, 3, 1, tzinfo=UTC)  # the later rows cross a change to summer time
ZONES = ["UTC", "Europe/Paris", "America/St_Johns", "Asia/Kathmandu"]
EMPTY = [None, "", "NULL", "null", "N/A", "\\N", "NA", "NaN"]
USERS = [UUID(int=Random(number).getrandbits(128)) for number in range(12)]
COLUMNS = ["payment_id", "user_id", "device_id", "created_at", "amount", "channel"]


def payments(seed, first, count):
    """Rows as plain Python values, with None for every gap."""
    random = Random(seed)
    return [
        {
            "payment_id": UUID(int=random.getrandbits(128)),
            "user_id": random.choice(USERS),
            "device_id": random.choice([None, f"d{random.randrange(25)}"]),
            "created_at": START + timedelta(hours=3 * number, milliseconds=random.randrange(3_600_000)),
            "amount": Decimal(random.randrange(1, 300_000)) / 100,
            "channel": random.choice([None, "web", "São Paulo"]),
        }
        for number in range(first, first + count)
    ]


def cleanly(rows):
    """With ids as text, times in UTC with no zone, and floats."""
    ids = ("payment_id", "user_id")
    frame = pl.DataFrame([row | {name: str(row[name]) for name in ids} for row in rows])
    return frame.with_columns(pl.col("created_at").dt.replace_time_zone(None), pl.col("amount").cast(pl.Float64))


@pytest.fixture(scope="module")
def model():
    history = cleanly(payments(seed=99, first=0, count=230))
    is_fraud = (pl.col("created_at").dt.hour() < 6) | (pl.col("amount") > 2500) | pl.col("device_id").is_null()
    users = pl.DataFrame({"user_id": map(str, USERS), "age": range(20, 32)})
    data = {"users": users, "payments": history.with_columns(is_fraud=is_fraud)}
    return propsage.fit(data, "payments.is_fraud", label_delay="1d", epochs=2, settings={"width": 8})


@dataclass
class Spelling:
    """One seeded case: later rows, and the choices with which a source writes them."""

    random: Random
    rows: list[dict]

    def zone(self):
        return self.random.choice(ZONES)

    def with_words(self, rows):
        """Gaps in the text columns as any of the words for them."""
        return [
            {name: self.random.choice(EMPTY) if value is None else value for name, value in row.items()} for row in rows
        ]

    def as_text(self):
        rows = self.with_words(self.rows)
        for row in rows:
            row["created_at"] = row["created_at"].astimezone(ZoneInfo(self.zone())).isoformat(self.random.choice("T "))
            row["amount"] = f"{row['amount']:.{self.random.randrange(2, 12)}f}"
        return [{name: value if value is None else str(value) for name, value in row.items()} for row in rows]

    def as_arrow(self, rows, *, for_polars=False):
        columns = {name: [row[name] for row in self.with_words(rows)] for name in COLUMNS}
        for name in ("payment_id", "user_id"):
            as_bytes = pa.array([one.bytes for one in columns[name]], pa.binary(16))
            columns[name] = self.random.choice([as_bytes, as_bytes.cast(pa.uuid()), list(map(str, columns[name]))])
        zone = self.random.choice([None, self.zone()] if for_polars else [None, self.zone(), "+05:30"])
        columns["created_at"] = pa.array(
            columns["created_at"], pa.timestamp(self.random.choice(["ms", "us", "ns"]), zone)
        )
        decimals = [pa.decimal128(10, 2), pa.decimal128(38, 18), *([] if for_polars else [pa.decimal256(65, 30)])]
        columns["amount"] = pa.array(columns["amount"], self.random.choice(decimals))
        return pa.table(columns)


def assert_same_scores(model, score):
    for seed in SEEDS:
        rows = payments(seed, first=230, count=24)
        expected = model.predict({"payments": cleanly(rows)})["probability"]
        assert_allclose(score(Spelling(Random(seed), rows)), expected, atol=1e-5, err_msg=f"seed {seed}")


def test_the_model_would_notice_a_misreading(model):
    clean = cleanly(payments(0, first=230, count=24))
    expected = model.predict({"payments": clean})["probability"]
    for misread in (
        pl.col("created_at") + timedelta(hours=1),
        pl.col("user_id").str.replace_all("-", ""),
        pl.col("amount") * 10,
        pl.col("device_id").fill_null("a shared key"),
        pl.col("channel").fill_null("web"),
    ):
        scores = model.predict({"payments": clean.with_columns(misread)})["probability"]
        assert (scores - expected).abs().max() > 1e-4, misread


def as_csv(spelling, folder):
    pl.DataFrame(spelling.as_text()).write_csv(folder / "payments.csv")
    return folder / "payments.csv"


def as_json_lines(spelling, folder):
    (folder / "payments.jsonl").write_text("\n".join(map(json.dumps, spelling.as_text())))
    return folder / "payments.jsonl"


def as_parquet_parts(spelling, folder):
    (folder / "payments").mkdir(exist_ok=True)
    for part in range(3):
        table = spelling.as_arrow(spelling.rows[8 * part : 8 * part + 8])
        pq.write_table(table, folder / "payments" / f"part-{part}.parquet")
    return folder


def as_pandas(spelling, _):
    frame = pd.DataFrame(spelling.with_words(spelling.rows))
    frame["created_at"] = frame["created_at"].dt.tz_convert(spelling.zone())
    return {"payments": frame.set_index("payment_id")}


def as_polars(spelling, _):
    return {"payments": pl.DataFrame(spelling.as_arrow(spelling.rows, for_polars=True))}


@pytest.mark.parametrize("write", [as_csv, as_json_lines, as_parquet_parts, as_pandas, as_polars])
def test_files_and_frames(write, model, tmp_path):
    assert_same_scores(model, lambda spelling: model.predict(write(spelling, tmp_path))["probability"])


SQL_TYPES = {  # of ids, times and amounts
    "sqlite": ("BLOB", "TEXT", "NUMERIC"),
    "duckdb": ("UUID", "TIMESTAMPTZ", "DECIMAL(38, 18)"),
    "postgresql": ("UUID", "TIMESTAMPTZ", "NUMERIC"),
    "mariadb": ("BINARY(16)", "TIMESTAMP(3)", "DECIMAL(65, 30)"),
}


def test_databases(database, model):
    id_type, time_type, amount_type = SQL_TYPES[database.engine]
    india = timezone(timedelta(hours=5, minutes=30))

    def literal(value):
        if isinstance(value, UUID) and id_type != "UUID":
            return f"X'{value.hex}'"
        if isinstance(value, datetime):
            value = value.astimezone(india)
            value = value.replace(tzinfo=None) if database.engine == "mariadb" else value
        return "NULL" if value is None else f"'{value}'"

    def score(spelling):
        rows = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in spelling.with_words(spelling.rows))
        database.run(f"""
            {"SET time_zone = '+05:30';" if database.engine == "mariadb" else ""}
            DROP TABLE IF EXISTS payments;
            CREATE TABLE payments (
                payment_id {id_type}, user_id {id_type}, device_id TEXT, created_at {time_type}, amount {amount_type},
                channel TEXT
            );
            INSERT INTO payments VALUES {rows};
        """)
        return model.predict(database.url)["probability"]

    assert_same_scores(model, score)


def test_live_rows_and_http(model, tmp_path):
    def over_http(spelling):
        status, answer = server.ask("POST", "/score", {"rows": {"payments": spelling.as_text()}})
        assert status == 200, answer
        return [row["probability"] for row in answer["scores"]]

    def in_python(spelling):
        return [row["probability"] for row in live.score({"payments": spelling.with_words(spelling.rows)}).scores]

    model.save(tmp_path / "model")
    with propsage.Live(tmp_path / "model") as live:
        assert_same_scores(model, in_python)
    with Server(tmp_path / "model") as server:
        assert_same_scores(model, over_http)


def test_a_key_comes_back_as_it_was_given(model):
    rows = payments(0, first=230, count=3)
    as_bytes = pl.Series("payment_id", [row["payment_id"].bytes for row in rows])
    assert model.predict({"payments": cleanly(rows).with_columns(as_bytes)})["payment_id"].equals(as_bytes)
