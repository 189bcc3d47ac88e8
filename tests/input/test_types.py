"""Each Arrow type gives the same values from a frame, a Parquet file and an Arrow file."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from propsage import values
from propsage.discovery import discover
from propsage.schema import HEX, KEEP_NA, KEEP_NULL, read_schema
from propsage.sources import read, read_table

ID = UUID("3f2504e0-4f89-41d3-9a0c-0305e82c3301")
NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
NOON_TEXT = "2024-01-31 12:00:00"

TYPES = {
    "uuid": (pa.array([ID.bytes], pa.binary(16)).cast(pa.uuid()), str(ID)),
    "16 bytes": (pa.array([ID.bytes], pa.binary(16)), str(ID)),
    "bytes": (pa.array([b"\x00\xff"]), "00ff"),
    "wide whole decimal": (pa.array([Decimal(10**34 + 1)], pa.decimal256(65, 30)), str(10**34 + 1)),
    "wide decimal": (pa.array([Decimal("1.25")], pa.decimal256(65, 30)), "1.25"),
    "decimal": (pa.array([Decimal("12.50")], pa.decimal128(10, 2)), "12.5"),
    "float16": (pa.array(np.array([0.25], np.float16)), "0.25"),
    "float32": (pa.array([0.1], pa.float32()), "0.1"),
    "fixed offset": (pa.array([NOON], pa.timestamp("s", "+05:30")), NOON_TEXT),
    "named zone": (pa.array([NOON], pa.timestamp("ns", "America/Lima")), NOON_TEXT),
    "duration": (pa.array([timedelta(hours=36)], pa.duration("s")), "129600"),
    "bool8": (pa.array([1], pa.int8()).cast(pa.bool8()), "true"),
    "opaque": (pa.array(["x"]).cast(pa.opaque(pa.string(), "code", "acme")), "x"),
    "dictionary": (pa.array(["x"]).dictionary_encode(), "x"),
    "list of bytes": (pa.array([[ID.bytes, b"\xff"]]), f'["{ID}","ff"]'),
    "list of records": (pa.array([[{"b": b"\xff"}]]), '[{"b":"ff"}]'),
    "map of bytes": (pa.array([[("a", b"\xff")]], pa.map_(pa.string(), pa.binary())), '{"a": "ff"}'),
}
NOT_IN_PARQUET = {
    "list view": (pa.array([[1, 2]], pa.list_view(pa.int8())), "[1,2]"),
    "negative scale": (pa.array([Decimal(1200)], pa.decimal128(5, -2)), "1200"),
    "interval": (pa.array([(0, 1, 10**9)], pa.month_day_nano_interval()), "86401"),
    "runs": (pc.run_end_encode(pa.array(["x"])), "x"),
    "union": (pa.UnionArray.from_sparse(pa.array([1], pa.int8()), [pa.array([1]), pa.array(["x"])]), "x"),
}


def keys(source, schema=None):
    frame = read({"t": source}, schema).frames["t"]
    return {name: values.as_keys(frame, [name]).to_list() for name in frame.columns}


@pytest.mark.parametrize("name", TYPES | NOT_IN_PARQUET)
def test_a_type_has_one_spelling(name, tmp_path, capfd):
    array, expected = (TYPES | NOT_IN_PARQUET)[name]
    table = pa.table({"c": array})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    sources = [table, tmp_path / "t.arrow"]
    if name in TYPES:
        pq.write_table(table, tmp_path / "t.parquet")
        sources.append(tmp_path / "t.parquet")
    if not name.startswith(("wide", "fixed offset")) and name in TYPES:
        sources.append(pl.DataFrame(table))
    for source in sources:
        assert keys(source) == {"c": [expected]}
        assert discover(read({"t": source})).schema.tables["t"]
    assert keys(table.slice(0, 0)) == {"c": []}
    assert not capfd.readouterr().err, "a panic is printed even where it is caught"


def test_chunks_with_dictionaries_of_their_own():
    words = [f"w{number}" for number in range(200)]
    chunks = [pa.DictionaryArray.from_arrays(np.arange(100, dtype=np.int8), own) for own in (words[:100], words[100:])]
    assert keys(pa.table({"c": pa.chunked_array(chunks)})) == {"c": words}


def test_python_values_of_mixed_types():
    india = timezone(timedelta(hours=5, minutes=30))
    rows = {
        "times": [date(2024, 1, 30), NOON.replace(tzinfo=None), NOON.astimezone(india)],
        "text": ["plain", "é".encode(), ID.bytes],
        "ids": [ID, ID, None],
    }
    assert keys(rows) == {
        "times": ["2024-01-30", NOON_TEXT, NOON_TEXT],
        "text": ["plain", "é", str(ID)],
        "ids": [str(ID), str(ID), None],
    }
    assert keys(pd.DataFrame(rows, dtype=object)) == keys(rows)


def test_pandas_types_and_an_index_of_consecutive_ids(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")}, pd.RangeIndex(7, 9, name="id"))
    frame["n"] = 1
    expected = {"id": ["7", "8"], "n": ["1", "1"], "month": ["2024-01", "2024-02"]}
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=1)
    assert keys(path) == expected
    assert keys(frame.assign(band=pd.cut([1, 5], [0, 2, 9]))) == expected | {"band": ["(0, 2]", "(2, 9]"]}
    # Without pandas, its periods are only numbers.
    script = "import sys; sys.modules['pandas'] = None; from propsage.sources import read_table as r; "
    script += "frame, notes = r(sys.argv[1]); print(frame.columns, notes[0].kind, notes[0].place[-6:])"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "['id', 'n'] dropped .month\n"


def test_int96_times_in_the_far_future(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31)]})
    pq.write_table(table, path := tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert keys(path) == {"until": ["9999-12-31"]}


def test_parts_in_other_zones_units_and_types_agree(tmp_path):
    parts = [
        {"at": pa.array([NOON], pa.timestamp("ms", "Asia/Tokyo")), "n": pa.array([1], pa.int8()), "tags": [None]},
        {"at": pa.array([NOON], pa.timestamp("ns", "America/Lima")), "n": [2.5], "tags": [["a"]]},
        {"at": [NOON.date()], "n": [3], "tags": [["b"]]},
    ]
    for number, part in enumerate(parts):
        pq.write_table(pa.table(part), tmp_path / f"part-{number}.parquet")
    noon = NOON.replace(tzinfo=None)
    assert read_table(tmp_path)[0].rows() == [(noon, 1, None), (noon, 2.5, ["a"]), (noon.replace(hour=0), 3, ["b"])]


def test_bytes_stay_bytes_unless_the_format_is_hex():
    rows = {"id": [ID.bytes]}
    assert read({"t": rows}).frames["t"]["id"][0] == ID.bytes
    assert keys(rows, read_schema({"tables": {"t": {"formats": {"id": HEX}}}})) == {"id": [ID.hex]}


WORDS = ["NULL", "N/A", "\\N", "NA", "x"]


@pytest.mark.parametrize(
    ("fmt", "expected"), [(None, [None] * 4 + ["x"]), (KEEP_NA, [None] * 3 + WORDS[3:]), (KEEP_NULL, WORDS)]
)
def test_words_for_empty_follow_the_model_in_every_source(fmt, expected, tmp_path):
    given = {"tables": {"t": {"key": "id", "columns": {"c": "category"}, "formats": {"c": fmt} if fmt else {}}}}
    schema = discover(read({"t": {"id": [1, 2], "c": ["x", "y"]}}), given).schema
    frame = pl.DataFrame({"id": range(5), "c": WORDS})
    frame.write_csv(tmp_path / "a.csv")
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.write_parquet(tmp_path / "a.parquet")
    for source in (frame, frame.to_pandas(), *tmp_path.iterdir()):
        assert keys(source, schema)["c"] == expected
    assert [values.plain_value(word, fmt) for word in WORDS] == expected


def test_emptied_words_are_counted_once_for_a_column():
    (note,) = read([{"t": {"c": ["NULL", "", "x"]}}] * 2).notes
    assert (note.place, note.count) == ("t.c", 2)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_declared_key_may_be_such_a_word(database):
    database.run("""
        CREATE TABLE users (name TEXT PRIMARY KEY, city TEXT); INSERT INTO users VALUES ('null', 'N/A'), ('bo', 'Lima');
        CREATE TABLE posts (author TEXT REFERENCES users (name), size INT); INSERT INTO posts VALUES ('null', 1);
    """)
    tables = read(database.url)
    assert tables.frames["users"].rows() == [("bo", "Lima"), ("null", None)]
    assert keys({"author": ["null"]}, None) == {"author": [None]}
    assert read({"posts": {"author": ["null"]}}, discover(tables).schema).frames["posts"]["author"][0] == "null"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (ID, str(ID)),
        (memoryview(ID.bytes), str(ID)),
        (pd.NA, None),
        (pd.NaT, None),
        (Decimal("NaN"), None),
        (np.float32(0.1), 0.1),
        (np.datetime64("2024-01-31T12:00:00", "ns"), NOON.replace(tzinfo=None)),
        (NOON.astimezone(timezone(timedelta(hours=-5))), NOON.replace(tzinfo=None)),
    ],
)
def test_one_live_value(value, expected):
    assert values.plain_value(value, None) == expected
