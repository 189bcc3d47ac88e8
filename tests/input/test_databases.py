import re
import sqlite3
import sys
import traceback
from contextlib import closing
from datetime import datetime
from urllib.parse import quote

import polars as pl
import pytest

from propsage import values
from propsage.discovery import discover
from propsage.errors import DataError, SettingError
from propsage.schema import Link, read_schema
from propsage.sources import check_output, read, redact, write_table
from propsage.sources.databases import connections, parse_url
from propsage.sources.databases.selects import Select

SHOP = """
CREATE TABLE "select" ("k" BIGINT PRIMARY KEY, "odd ""name"" %s" TEXT, "price" DECIMAL(8, 2), "ok" BOOLEAN);
CREATE TABLE "order-items" (
    "a" BIGINT, "b" INTEGER, "at" TIMESTAMP, PRIMARY KEY ("a", "b"), FOREIGN KEY ("a") REFERENCES "select" ("k"));
CREATE TABLE "returns" (
    "r" INTEGER PRIMARY KEY, "y" INTEGER, "x" BIGINT, FOREIGN KEY ("x", "y") REFERENCES "order-items" ("a", "b"));
CREATE VIEW "dear" AS SELECT "k", "price" FROM "select" WHERE "price" > 5;
INSERT INTO "select" VALUES (9007199254740993, 'Zoë, "Z"
', 12.50, TRUE), (2, NULL, NULL, FALSE);
INSERT INTO "order-items" VALUES (2, 1, '2024-01-31 10:00:00'), (2, 2, '2024-02-01 11:30:00');
"""


@pytest.fixture
def shop(database):
    database.run(SHOP)
    return database


def test_declared_keys_are_used_even_on_an_empty_table(shop):
    tables = discover(read(shop.url)).schema.tables
    assert {name: table.key for name, table in tables.items()} == {
        "select": ("k",),
        "order-items": ("a", "b"),
        "returns": ("r",),
    }
    assert tables["order-items"].links == (Link(columns=("a",), table="select"),)
    assert tables["returns"].links == (Link(columns=("x", "y"), table="order-items"),)


def test_values_arrive_exactly(shop):
    frames = read(shop.url).frames
    rows = frames["select"]
    assert values.as_keys(rows, ["k"]).to_list() == ["2", "9007199254740993"]
    assert rows['odd "name" %s'].to_list() == [None, 'Zoë, "Z"\n']
    assert values.as_numbers(rows["price"], "", None, []).to_list() == [None, 12.5]
    assert values.as_booleans(rows["ok"], "", []).to_list() == [False, True]
    assert values.as_times(frames["order-items"]["at"], "", None, [])[0] == 1706695200 * 10**6


def test_views_are_read_only_when_named(shop):
    assert any("dear" in note.text for note in read(shop.url).notes)
    assert list(read(f"{shop.url}?tables=dear,select").frames) == ["dear", "select"]
    assert read(shop.url, read_schema({"tables": {"dear": {}}})).frames["dear"].height == 1
    assert "dear" in read(shop.url, target="dear.price").frames
    with pytest.raises(DataError, match="Did you mean 'dear'"):
        read(f"{shop.url}?tables=deer")


def test_only_what_is_in_use_is_read(shop):
    given = read_schema({"tables": {"returns": "ignore", "select": {"columns": {"price": "ignore"}}}})
    tables = read(shop.url, given)
    assert "returns" not in tables.frames
    assert tables.frames["select"]["price"].count() == 0
    later = read(shop.url, discover(tables, given).schema)
    assert list(later.frames) == ["order-items", "select"]
    assert "price" not in later.frames["select"].columns


def test_what_is_ignored_by_name_is_not_fetched(shop):
    ignore = ["order-items", "select.price"]
    tables = read(shop.url, ignore=ignore)
    assert (tables.frames["order-items"].height, tables.frames["select"]["price"].count()) == (0, 0)
    assert list(discover(tables, ignore=ignore).schema.tables) == ["returns", "select"]


def test_all_tables_come_from_one_snapshot(shop, monkeypatch):
    if shop.engine == "duckdb":
        pytest.skip("DuckDB lets nobody write while a file is being read")
    fetch, rows = Select.read, iter(range(10, 20))

    def fetch_then_write(*arguments):
        frame, row = fetch(*arguments), next(rows)
        shop.run(f'INSERT INTO "select" ("k") VALUES ({row}); INSERT INTO "returns" ("r") VALUES ({row});')
        return frame

    monkeypatch.setattr(Select, "read", fetch_then_write)
    assert {name: frame.height for name, frame in read(shop.url).frames.items()} == {
        "order-items": 2,
        "returns": 0,
        "select": 2,
    }


def test_the_reading_connection_cannot_write(shop):
    with pytest.raises(DataError, match=r"(?i)read.?only"), connections.connected(parse_url(shop.url)) as engine:
        engine.execute(f"DELETE FROM {engine.quote('order-items')}")


def test_scores_go_to_a_new_table_and_replace_none_unless_told(shop):
    name = "x\"`'; DROP TABLE returns; -- %s"
    url = f"{shop.url}?table={quote(name)}"
    scores = pl.DataFrame(
        {"k %s": ["+4471", "'); --", None], "at": [datetime(2024, 1, 2, 3)] * 3, "probability": [0.1, 1 / 3, 1e-9]}
    )
    write_table(scores.iter_slices(2), url, [])
    back = read(shop.url).frames
    assert set(back) == {name, "select", "returns", "order-items"}
    assert back[name].drop("at").equals(scores.drop("at"))
    assert values.as_times(back[name]["at"], "", None, []).equals(scores["at"].dt.epoch("us"))
    for attempt in (lambda: check_output(url), lambda: write_table([scores.head(1)], url, [])):
        with pytest.raises(SettingError, match="replace=True"):
            attempt()
    write_table([scores.head(1)], url, [], replace=True)
    assert read(url).frames[name].height == 1


def test_a_failed_replacement_keeps_the_old_table(shop, monkeypatch):
    url = f"{shop.url}?table=scores"
    write_table([pl.DataFrame({"k": [1, 2]})], url, [])
    engine = connections.ENGINES[parse_url(url).engine]
    monkeypatch.setattr(engine, "insert", lambda self, table, frame: self.execute("SELECT nothing FROM nowhere"))
    with pytest.raises(DataError, match="cannot be written to"):
        write_table([pl.DataFrame({"k": [3]})], url, [], replace=True)
    frames = read(shop.url).frames
    assert frames["scores"]["k"].to_list() == [1, 2]
    assert len(frames) == 4


def _whole_story(error):
    return "".join(traceback.format_exception(error))


def test_a_wrong_password_is_named_and_never_shown(server):
    url = server.url.replace(server.password, "hunter" + "2@x")
    with pytest.raises(DataError, match="Check the user name and password") as raised:
        read(url)
    assert "hunter2" not in _whole_story(raised.value)


def test_a_server_that_is_down_is_named(server, free_port):
    url = re.sub(r":\d+/shop", f":{free_port()}/shop", server.url)
    with pytest.raises(DataError, match="Check that the server is up") as raised:
        read(url)
    assert "s3cr" not in _whole_story(raised.value)


def test_no_note_holds_the_password(server):
    server.run(SHOP)
    assert (notes := read(server.url).notes)
    assert "s3cr" not in str(notes)


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("postgresql://ana:hun@ter/2?#@db.example:5432/shop", "hun@ter/2?#"),
        ("postgresql://ana:/hunter@db.example:5432/shop", "/hunter"),
        ("postgresql+psycopg://ana:hun%40ter@db.example:5432/shop", "hun@ter"),
        ("mysql://db.example:5432/shop?password=hun@ter", "hun@ter"),
        ("mysql://ana:hunpwd=ter@db.example:5432/shop", "hunpwd=ter"),
        ("mysql://ana:hun!pwd=ter@db.example:5432/shop", "hun!pwd=ter"),
        ("postgres:/ana:hunter@db.example:5432/shop", "hunter"),
        ("postgres://ana@corp:hunter@db.example:5432/shop", "hunter"),
    ],
)
def test_passwords_are_found_and_hidden(url, password):
    address = parse_url(url)
    assert (address.password, address.host, address.port, address.database) == (password, "db.example", 5432, "shop")
    assert not re.search("hun|ter", f"{redact(url)} {address!r}")


@pytest.mark.parametrize(
    "url", ["oracle://ana:hunter2@db.example/shop", "host=db password=hunter2", "ana:hunter2@db/shop"]
)
def test_what_is_not_a_known_url_hides_its_password_too(url):
    for attempt in (read, check_output):
        with pytest.raises((DataError, SettingError)) as raised:
            attempt(url)
        assert "hunter2" not in str(raised.value)


def test_postgresql_schemas_and_types(new_postgresql):
    database = new_postgresql()
    database.run("""
        CREATE SCHEMA risk; CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE risk.users (u uuid PRIMARY KEY, tags text[], m mood, wait interval, seen timestamptz, j jsonb);
        CREATE TABLE users (n int PRIMARY KEY, who uuid REFERENCES risk.users) PARTITION BY RANGE (n);
        CREATE TABLE users_low PARTITION OF users FOR VALUES FROM (0) TO (10);
        CREATE TABLE lone ("two
        lines" text);
        INSERT INTO risk.users VALUES (gen_random_uuid(), '{a,"b c"}', 'calm', '90 s', '1970-01-01 02:00:01+02', '1');
        INSERT INTO users SELECT 1, u FROM risk.users; INSERT INTO lone VALUES (NULL), ('none'), ('\\.');
    """)
    tables = read(database.url)
    assert list(tables.frames) == ["lone", "risk.users", "users"]
    assert tables.frames["lone"].to_series().to_list() == [None, "none", "\\."]
    assert discover(tables).schema.tables["users"].links == (Link(columns=("who",), table="risk.users"),)
    user = tables.frames["risk.users"]
    assert values.as_lists(user["tags"]).to_list() == [["a", "b c"]]
    assert values.as_numbers(user["wait"], "", None, [])[0] == 90
    assert values.as_times(user["seen"], "", None, [])[0] == 10**6
    assert read(f"{database.url}?schema=risk").frames["users"].equals(user)


def test_sqlite_mixed_types_implied_keys_and_broken_views(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a #1?.anything")) as connection:
        connection.executescript("""
            CREATE TABLE Parent (p PRIMARY KEY, code UNIQUE); CREATE VIEW broken AS SELECT * FROM gone;
            CREATE TABLE child (q REFERENCES PARENT, r REFERENCES Parent (code));
            INSERT INTO Parent VALUES (7, 1), ('007', 2.5); INSERT INTO child VALUES ('007', 1);
        """)
    tables = read(path)
    assert tables.frames["Parent"]["p"].to_list() == ["7", "007"]
    assert discover(tables).schema.tables["child"].links == (Link(columns=("q",), table="Parent"),)
    assert any(note.place == "child.r" and "not followed" in note.text for note in tables.notes)


@pytest.mark.parametrize("database", ["sqlite", "duckdb"], indirect=True)
def test_a_truncated_database_file_is_a_clear_error(shop, tmp_path):
    path = tmp_path / "shop.db"
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(DataError, match="cut short"):
        read(path)


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(DataError, match="no database file"):
        read(f"sqlite:///{tmp_path}/absent.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("module", "extra"), [("psycopg", "postgresql"), ("pymysql", "mysql"), ("duckdb", "duckdb")])
def test_a_missing_driver_names_its_install_command(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=re.escape(f'pip install ".[{extra}]"')):
        read(f"{extra}:///shop")
