"""Every row is read once, and every value as the database holds it."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime
from uuid import UUID

import numpy as np
import polars as pl
import pytest

from propsage import values
from propsage.discovery import discover
from propsage.errors import DataError
from propsage.sources import read
from propsage.sources.databases.selects import Select

KEY = UUID("0123abcd-89ab-4def-8123-456789abcdef")


def only(*engines):
    return pytest.mark.parametrize("database", engines, indirect=True)


def ids(tables):
    return {name: sorted(frame["id"]) for name, frame in tables.frames.items()}


def said(tables):
    return "\n".join(map(str, tables.notes))


@only("postgresql")
def test_inherited_and_partitioned_rows_are_read_once(database):
    database.run("""
        CREATE TABLE sales (id int); CREATE TABLE sales_a () INHERITS (sales);
        CREATE TABLE sales_a1 (extra text) INHERITS (sales_a); CREATE TABLE sales_b () INHERITS (sales);
        INSERT INTO sales VALUES (1); INSERT INTO sales_a VALUES (2);
        INSERT INTO sales_a1 VALUES (3); INSERT INTO sales_b VALUES (4);
        CREATE TABLE visits (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF visits FOR VALUES FROM (0) TO (10);
        CREATE TABLE late PARTITION OF visits DEFAULT;
        INSERT INTO visits VALUES (5), (15);
    """)
    tables = read(database.url)
    assert ids(tables) == {"sales": [1, 2, 3, 4], "visits": [5, 15]}
    assert "sales_a, sales_a1, sales_b" in said(tables)
    assert ids(read(database.url, discover(tables).schema)) == ids(tables)
    assert ids(read(f"{database.url}?tables=sales,sales_a,early")) == {"sales": [1, 4], "sales_a": [2, 3], "early": [5]}
    assert ids(read(database.url, target="sales_a1.extra")) == {"sales": [1, 2, 4], "sales_a1": [3], "visits": [5, 15]}


@only("postgresql")
def test_row_level_security_is_noted(database):
    database.run("""
        CREATE TABLE sales AS SELECT generate_series(1, 10) AS id; ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
        CREATE POLICY few ON sales USING (id <= 3);
    """)
    tables = read(database.add_user("SELECT ON sales"))
    assert ids(tables) == {"sales": [1, 2, 3]}
    assert "sales: row-level security" in said(tables)
    assert not read(database.url).notes


def test_no_table_can_be_truncated_once_reading_has_begun(server, monkeypatch):
    server.run("CREATE TABLE a (id int); CREATE TABLE b (id int); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2);")
    impatient = "SET lock_timeout = 1" if server.engine == "postgresql" else "SET lock_wait_timeout = 0"
    fetch = Select.read

    def truncate_then_fetch(*arguments):
        with pytest.raises(Exception, match=r"(?i)lock.*timeout"):
            server.run(f"{impatient}; TRUNCATE b")
        return fetch(*arguments)

    monkeypatch.setattr(Select, "read", truncate_then_fetch)
    assert ids(read(server.url)) == {"a": [1], "b": [2]}


def read_during_a_reload(database, url):
    with ThreadPoolExecutor(1) as pool, database.connect() as loader:
        loader.execute("BEGIN; TRUNCATE sales; INSERT INTO sales VALUES (7), (8)")
        tables = pool.submit(read, url)
        while not tables.done() and not database.rows("SELECT 1 FROM pg_locks WHERE NOT granted"):
            time.sleep(0.01)
        loader.execute("COMMIT")
        return tables.result()


@only("postgresql")
def test_a_reload_that_is_under_way_is_waited_for(database):
    database.run("CREATE TABLE sales AS SELECT 1 AS id")
    assert ids(read_during_a_reload(database, database.url)) == {"sales": [7, 8]}
    with pytest.raises(DataError, match="reloaded"):  # this user may take no lock
        read_during_a_reload(database, database.add_user("SELECT (id) ON sales"))


def test_what_a_user_may_not_read_is_left_out_with_a_note(server):
    server.run("""
        CREATE TABLE sales (id int PRIMARY KEY); CREATE TABLE audit (id int); CREATE TABLE staff (id int, pay int);
        INSERT INTO sales VALUES (1); INSERT INTO staff VALUES (2, 3);
    """)
    tables = read(server.add_user("SELECT ON sales", "INSERT ON audit", "INSERT, SELECT (id) ON staff"))
    assert {name: frame.rows() for name, frame in tables.frames.items()} == {"sales": [(1,)], "staff": [(2,)]}
    assert tables.declared["sales"].key == ("id",)
    assert all(f": {name}" in said(tables) for name in ("audit", "pay"))


@only("postgresql")
def test_names_follow_the_search_path(database):
    database.run("CREATE SCHEMA risk; CREATE TABLE risk.users (id int); CREATE TABLE cards (id int)")
    assert list(read(f"{database.url}?options=-csearch_path%3Drisk").frames) == ["public.cards", "users"]
    assert list(read(f"{database.url}?options=-csearch_path=risk,public").frames) == ["cards", "users"]


@only("postgresql", "duckdb", "mariadb")
def test_times_that_are_none_count_as_empty(database):
    if database.engine == "mariadb":
        types, odd = ("DATE", "DATETIME(6)", "TIMESTAMP(6) NULL"), ["0000-00-00", "0000-00-00 00:00:00.000000"]
    else:
        types, odd = ("DATE", "TIMESTAMP", "TIMESTAMPTZ"), ["infinity", "-infinity"]
    rows = ", ".join(f"({number}, '{text}', '{text}', '{text}')" for number, text in enumerate(odd, 1))
    database.run(f"""
        CREATE TABLE spans (id int PRIMARY KEY, a {types[0]}, b {types[1]}, c {types[2]});
        INSERT INTO spans VALUES (0, '9999-12-31', '2024-01-31 10:00:00.25', NULL), {rows};
    """)
    tables = read(database.url)
    assert tables.frames["spans"].drop("id").rows() == [
        (date(9999, 12, 31), datetime(2024, 1, 31, 10, 0, 0, 250000), None),
        *[(None, None, None)] * 2,
    ]
    assert [(note.place, note.count) for note in tables.notes] == [("spans.a", 2), ("spans.b", 2), ("spans.c", 2)]


@only("postgresql", "duckdb", "mariadb")
def test_zoned_times_are_read_in_utc_whatever_the_zone_in_force(database):
    if database.engine == "mariadb":
        database.run("""
            SET time_zone = '+05:30'; CREATE TABLE sales (at TIMESTAMP); INSERT INTO sales VALUES ('2024-01-01 05:30');
        """)
    else:
        database.run("CREATE TABLE sales AS SELECT TIMESTAMPTZ '2024-01-01 05:30:00+05:30' AS \"at\"")
    with closing(database.connect()) as held:
        if database.engine == "duckdb":
            held.execute("SET GLOBAL TimeZone = 'Asia/Tokyo'")  # as TZ sets it
        options = "?options=-cTimeZone=Asia/Tokyo" if database.engine == "postgresql" else ""
        at = read(database.url + options).frames["sales"]["at"]
    assert values.as_times(at, "", None, []).item() == datetime(2024, 1, 1, tzinfo=UTC).timestamp() * 10**6
    assert values.as_keys(at.to_frame(), ["at"]).item() == "2024-01-01"


def test_wide_decimals_and_narrow_floats_keep_their_values(server):
    narrow = "REAL" if server.engine == "postgresql" else "FLOAT"
    server.run(f"""
        CREATE TABLE sales (id DECIMAL(65, 0) PRIMARY KEY, price DECIMAL(65, 30), tax DECIMAL(8, 3), rate {narrow});
        INSERT INTO sales VALUES (1, 12.5, 1.250, 1234567), ({"9" * 50}, 1234567890123.000000001, NULL, 0.1);
    """)
    sales = read(server.url).frames["sales"]
    assert values.as_keys(sales, ["id"]).to_list() == ["1", "9" * 50]
    assert values.as_numbers(sales["price"], "", None, []).to_list() == [12.5, 1234567890123.0]
    assert values.as_numbers(sales["tax"], "", "decimal comma", []).to_list() == [1.25, None]
    assert sales["rate"].to_list() == [1234567, np.float32(0.1)]
    assert values.as_categories(sales["rate"]).to_list() == ["1234567", "0.1"]


def test_a_key_of_bytes_is_the_same_key_as_its_uuid(database):
    binary, literal = {
        "postgresql": ("bytea", f"'\\x{KEY.hex}'"),
        "duckdb": ("BLOB", f"unhex('{KEY.hex}')"),
    }.get(database.engine, ("BINARY(16)", f"x'{KEY.hex}'"))
    database.run(
        f"CREATE TABLE users (id {binary} PRIMARY KEY, twin UUID); INSERT INTO users VALUES ({literal}, '{KEY}')"
    )
    users = read(database.url).frames["users"]
    assert users["id"].item() == KEY.bytes
    assert values.as_keys(users, ["id"]).item() == values.as_keys(users, ["twin"]).item() == str(KEY)


@only("postgresql")
def test_a_domain_is_read_as_its_base_type(database):
    database.run("""
        CREATE DOMAIN flag AS boolean; CREATE DOMAIN mark AS flag; CREATE TABLE t AS SELECT true::mark AS a;
    """)
    assert read(database.url).frames["t"].schema == {"a": pl.Boolean}


@only("mariadb")
def test_server_settings_and_versioning_lose_no_row_or_key(database):
    database.run("CREATE TABLE t (id int PRIMARY KEY) WITH SYSTEM VERSIONING; INSERT INTO t VALUES (1), (2), (3)")
    try:
        database.run("SET GLOBAL sql_select_limit = 2")
        tables = read(database.url)
    finally:
        database.run("SET GLOBAL sql_select_limit = DEFAULT")
    assert ids(tables) == {"t": [1, 2, 3]}
    assert tables.declared["t"].key == ("id",)


def test_sqlite_expressions_blobs_and_missing_functions(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "app.db")) as connection:
        connection.create_function("secret", 1, str, deterministic=True)
        connection.create_collation("local", lambda left, right: (left > right) - (left < right))
        connection.executescript("""
            CREATE TABLE events (id TEXT COLLATE local PRIMARY KEY, body TEXT, kind AS (json_extract(body, '$.kind')),
                                 coded AS (secret(id)), city TEXT);
            CREATE INDEX by_kind ON events (json_extract(body, '$.kind'));
            INSERT INTO events (id, body, city) VALUES ('a', '{"kind": 5}', 'Oslo'), ('b', '{}', CAST('Rome' AS BLOB));
        """)
    tables = read(path)
    assert tables.frames["events"].select("kind", "city").rows() == [(5, "Oslo"), (None, "Rome")]
    assert ": coded" in said(tables)


@only("duckdb")
@pytest.mark.parametrize("read_only", [False, True])
def test_a_duckdb_file_that_is_open_already_is_read(database, tmp_path, read_only):
    database.run("CREATE TABLE t AS SELECT 1 AS id, {'day': DATE '2024-01-01'} AS s, [uuid()] AS tags")
    with pytest.importorskip("duckdb").connect(tmp_path / "shop.db", read_only=read_only) as held:
        assert ids(read(tmp_path / "shop.db")) == {"t": [1]}
        assert held.sql("SELECT id FROM t").fetchall() == [(1,)]


@only("duckdb")
def test_a_duckdb_file_that_cannot_be_joined_is_explained(database, tmp_path):
    held = pytest.importorskip("duckdb").connect(tmp_path / "shop.db", config={"threads": 1})
    with held, pytest.raises(DataError, match="Close it first"):
        read(database.url)


@only("duckdb")
def test_every_type_of_duckdb_can_be_spelt_at_its_extremes(database):
    database.run("CREATE TABLE t AS SELECT *, {'until': DATE 'infinity'} AS span FROM test_all_types()")
    frame = read(database.url).frames["t"]
    assert {len(values.as_text(column)) for column in frame} == {3}
    assert frame["span.until"].null_count() == 3


def test_a_duckdb_schema_may_be_named_as_its_file_is(tmp_path):
    with pytest.importorskip("duckdb").connect(tmp_path / "risk.db") as connection:
        connection.execute("CREATE SCHEMA risk.risk; CREATE TABLE risk.risk.users AS SELECT 1 AS id")
    assert ids(read(tmp_path / "risk.db")) == {"risk.users": [1]}
