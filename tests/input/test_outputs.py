"""Writing loses nothing: no input, no grant, index or view, and no key's type."""

import os
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest

from propsage.errors import DataError, SettingError
from propsage.schema import Schema, TableSchema
from propsage.sources import KeyOrigin, check_output, read, read_table, write_table
from propsage.sources.databases import connections, parse_url
from propsage.values import as_keys

KEY = UUID("0123abcd-89ab-4def-8123-456789abcdef")
OLD = pl.DataFrame({"id": [1, 2], "probability": [0.25, 0.5]})
NEW = pl.DataFrame({"id": [2, 3], "probability": [0.75, 1.0]})


def only(*engines):
    return pytest.mark.parametrize("database", engines, indirect=True)


def test_no_input_file_is_overwritten_by_any_path(save, tmp_path):
    payments = save("new/payments.csv", "id\n1\n")
    part = save("new/users/day=1/part.csv", "id\n1\n")
    cards = save("elsewhere/cards.csv", "id\n1\n")
    (tmp_path / "new/linked").symlink_to(cards.parent)
    (tmp_path / "new/loop").symlink_to(tmp_path / "new")
    (tmp_path / "soft.csv").symlink_to(payments)
    os.link(payments, tmp_path / "hard.csv")
    for output in (payments, part, cards, tmp_path / "soft.csv", tmp_path / "hard.csv"):
        with pytest.raises(SettingError, match="one of the inputs"):
            check_output(output, inputs=[OLD, None, {"all": str(tmp_path / "new")}])
    with pytest.raises(SettingError, match="one of the inputs"):
        check_output(payments, inputs=tmp_path / "hard.csv")
    for output in (tmp_path / "new/scores.csv", save("scores.csv", "old")):
        assert check_output(output, inputs=tmp_path / "new").path == output


def test_no_input_table_is_replaced(database):
    database.run("CREATE TABLE users (id int, age int); CREATE TABLE cards (id int); CREATE TABLE asked (id int)")
    table = TableSchema(key=("id",), columns={"age": "number"})
    schema = Schema(tables={"users": table, "cards": table})
    for name in ("users", "USERS", "asked"):
        with pytest.raises(SettingError, match="one of the inputs"):
            inputs = f"{database.url}?table=asked"
            check_output(f"{database.url}?table={name}", replace=True, inputs=inputs, schema=schema)
    # This one has only the name of a table of the model's.
    assert write_table([NEW], check_output(f"{database.url}?table=cards", replace=True, schema=schema), []) == 2


@only("postgresql")
def test_rows_are_not_lost_through_a_partition_or_a_cascade(database):
    database.run("""
        CREATE TABLE users (id int, age int) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF users DEFAULT;
        CREATE TABLE scores (id int PRIMARY KEY); CREATE TABLE reviews (id int REFERENCES scores ON DELETE CASCADE);
    """)
    schema = Schema(tables={"users": TableSchema(key=("id",), columns={"age": "number"})})
    for name, reason in [("rest", "one of the inputs"), ("scores", "'reviews' has a foreign key")]:
        with pytest.raises(SettingError, match=reason):
            check_output(f"{database.url}?table={name}", replace=True, schema=schema)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_file_of_another_kind_is_not_taken_for_a_database(save, engine):
    path = save("users.csv", "id\n1\n")
    with pytest.raises(DataError, match=f"not a {engine} database"):
        write_table([NEW], f"{engine}:///{path}?table=scores", [])
    assert path.read_text() == "id\n1\n"


@pytest.fixture
def scores(database):
    database.run("""
        CREATE TABLE scores (probability DOUBLE PRECISION, id INTEGER PRIMARY KEY, checked INTEGER DEFAULT 0);
        CREATE UNIQUE INDEX by_probability ON scores (probability);
        CREATE VIEW risky AS SELECT id, checked FROM scores WHERE probability > 0.4;
        INSERT INTO scores VALUES (0.25, 1, 1), (0.5, 2, 1);
    """)
    return f"{database.url}?table=scores"


@pytest.mark.parametrize("new", [NEW, NEW.with_columns(low=0.5)], ids=["same columns", "one more"])
def test_replacing_keeps_views_indexes_and_defaults(database, scores, new):
    notes = []
    write_table(new.iter_slices(1), scores, notes, replace=True)
    assert database.rows("SELECT * FROM risky ORDER BY id") == [(2, 0), (3, 0)]
    assert read(scores).frames["scores"].select(new.columns).rows() == new.rows()
    assert "checked" in notes[0].text
    with pytest.raises(DataError, match=r"(?i)unique|duplicate"):
        write_table([OLD.with_columns(probability=0.5)], scores, [], replace=True)
    assert database.rows("SELECT id FROM scores ORDER BY id") == [(2,), (3,)]


def test_replacing_keeps_grants_even_when_the_columns_must_change(server):
    server.run("CREATE TABLE scores (id INTEGER, probability INTEGER)")
    viewer = server.add_user("SELECT ON scores")
    notes = []
    for frame in (OLD, NEW):
        write_table([frame], f"{server.url}?table=scores", notes, replace=True)
        assert read(viewer).frames["scores"].rows() == frame.rows()
    assert ["probability could not hold" in note.text for note in notes] == [True]


def test_replacing_takes_only_the_rights_to_insert_and_delete(server):
    write_table([OLD], f"{server.url}?table=scores", [])
    write_table([NEW], f"{server.add_user('INSERT, DELETE ON scores')}?table=scores", [], replace=True)
    assert server.rows("SELECT * FROM scores") == NEW.rows()


def test_readers_see_the_old_rows_without_waiting_until_the_new_are_all_in(database, scores, monkeypatch):
    impatient = {"postgresql": "SET lock_timeout = 1", "mariadb": "SET lock_wait_timeout = 0"}
    events = []

    def look(moment):
        with closing(database.connect() if held is None else held.cursor()) as reader:
            cursor = reader.cursor()
            cursor.execute(impatient.get(database.engine, "SELECT 1"))
            cursor.execute("SELECT id FROM scores ORDER BY id")
            events.append((moment, list(cursor.fetchall())))

    def scored():
        for frame in NEW.iter_slices(1):
            look("scoring")
            yield frame

    def insert_then_look(*arguments):
        insert(*arguments)
        look("writing")

    held = database.connect() if database.engine == "duckdb" else None  # only one process may have its file open
    engine = connections.ENGINES[parse_url(scores).engine]
    insert = engine.insert
    monkeypatch.setattr(engine, "insert", insert_then_look)
    write_table(scored(), scores, [], replace=True)
    assert events == [(moment, [(1,), (2,)]) for moment in ("scoring", "scoring", "writing", "writing")]


@only("mariadb")
def test_a_table_with_no_transactions_is_replaced_whole_or_not_at_all(database):
    database.run("CREATE TABLE scores (id int PRIMARY KEY, probability double) ENGINE = MyISAM")
    write_table([OLD], f"{database.url}?table=scores", [], replace=True)
    with pytest.raises(DataError, match="Duplicate"):
        write_table([NEW, NEW], f"{database.url}?table=scores", [], replace=True)
    assert {name: frame.rows() for name, frame in read(database.url).frames.items()} == {"scores": OLD.rows()}


def test_a_checked_destination_is_opened_only_once_more(database, scores, monkeypatch):
    engine = connections.ENGINES[parse_url(scores).engine]
    connect = engine.connect
    opened = []
    monkeypatch.setattr(
        engine, "connect", lambda self, writing: opened.append(writing) or connect(self, writing=writing)
    )
    write_table([NEW], check_output(scores, replace=True), [])
    assert opened == [False, True]


def test_long_and_alike_names_are_written_and_stay_the_same(database):
    names = ["Sum", "sum", *(f"{'é' * 40} {middle} {'x' * 40}" for middle in "ab")]
    frame = pl.DataFrame({name: [number] for number, name in enumerate(names)})
    notes = []
    for _ in range(2):
        write_table([frame], f"{database.url}?table=summaries", notes, replace=True)
        assert database.rows("SELECT * FROM summaries") == [(0, 1, 2, 3)]
    assert [note.count for note in notes] == [1 if database.engine in ("sqlite", "duckdb") else 3] * 2


def test_a_table_name_that_would_be_cut_is_refused(server):
    with pytest.raises(SettingError, match="at most 6"):
        check_output(f"{server.url}?table={'x' * 65}")


def test_keys_given_as_text_join_the_table_that_they_came_from(database):
    binary, literal = {
        "postgresql": ("bytea", f"'\\x{KEY.hex}'"),
        "duckdb": ("BLOB", f"unhex('{KEY.hex}')"),
    }.get(database.engine, ("BINARY(16)", f"x'{KEY.hex}'"))
    collation = "COLLATE utf8mb4_unicode_ci" if database.engine == "mariadb" else ""
    database.run(f"""
        CREATE TABLE users (n INTEGER, u UUID, b {binary}, d DATE, s VARCHAR(9) {collation}, m DECIMAL(30, 0));
        INSERT INTO users VALUES (7, '{KEY}', {literal}, '2024-01-31', '007', 12);
    """)
    keys = {name: KeyOrigin("users", name, dtype) for name, dtype in read(database.url).frames["users"].schema.items()}
    given = pl.DataFrame({"n": ["7"], "u": [str(KEY)], "b": [str(KEY)], "d": ["2024-01-31"], "s": ["007"], "m": ["12"]})
    write_table([given], f"{database.url}?table=scores", [], keys=keys)
    assert database.rows("SELECT count(*) FROM scores NATURAL JOIN users") == [(1,)]
    assert database.rows("SELECT * FROM scores") == database.rows("SELECT * FROM users")


def test_in_another_database_a_key_has_its_type_at_fit_if_it_can(database):
    keys = {"id": KeyOrigin("users", "id", pl.Int64())}
    for table, given, expected in [("a", "7", 7), ("b", "007", "007"), ("c", "9" * 30, "9" * 30)]:
        write_table([pl.DataFrame({"id": [given]})], f"{database.url}?table={table}", [], keys=keys)
        assert database.rows(f"SELECT id FROM {table}") == [(expected,)]


def test_every_type_of_key_comes_back_as_it_went(database):
    frame = pl.DataFrame(
        {
            "bytes": [b"\x00\xff", None],
            "huge": pl.Series([2**64 - 1, None], dtype=pl.UInt64),
            "wide": pl.Series([2**100, None], dtype=pl.Int128),
            "decimal": [Decimal("12345678901234567890.5"), None],
            "day": [date(2024, 1, 31), None],
            "zoned": pl.Series([datetime(2024, 1, 31, 10, tzinfo=UTC), None]).dt.convert_time_zone("Asia/Tokyo"),
        }
    )
    write_table([frame], f"{database.url}?table=scores", [])
    back = read(database.url).frames["scores"]
    expected = ["00ff", str(2**64 - 1), str(2**100), "12345678901234567890.5", "2024-01-31", "2024-01-31 10:00:00"]
    assert [as_keys(back, [name]).to_list() for name in back.columns] == [[text, None] for text in expected]


def test_a_workbook_says_what_it_cuts(tmp_path):
    pytest.importorskip("xlsxwriter")
    notes = []
    write_table([pl.DataFrame({"text": ["x" * 32_768, "<r>a & b</r>"]})], tmp_path / "out.xlsx", notes)
    assert read_table(tmp_path / "out.xlsx")[0]["text"].to_list() == ["x" * 32_767, "<r>a & b</r>"]
    assert [(note.count, "32,767" in note.text) for note in notes] == [(1, True)]
