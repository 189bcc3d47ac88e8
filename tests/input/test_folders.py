"""A folder's rows are all read, once, and whatever is passed over is named."""

import gzip
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import polars as pl
import pyarrow as pa
import pytest

from propsage.errors import DataError
from propsage.schema import read_schema
from propsage.sources import read

UUID = "3f2504e0-4f89-41d3-9a0c-0305e82c3301"


def parquet(*ids):
    pl.DataFrame({"id": ids}).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def ids(tables):
    return {name: sorted(map(int, frame["id"])) for name, frame in tables.frames.items()}


def passed_over(tables):
    return " ".join(note.text for note in tables.notes if note.kind == "dropped")


PART_NAMES = {
    "spark": f"part-0000{{}}-{UUID}-c000.snappy.parquet",
    "databricks": f"part-0000{{}}-tid-4213-{UUID}-17-1-c000.snappy.parquet",
    "redshift": "000{}_part_00.parquet",
    "redshift with a prefix": "export_000{}_part_00.parquet",
    "athena": f"20240131_101500_0000{{}}_x7k2p_{UUID}",
    "athena buckets": "20240131_101500_00001_x7k2p_bucket-0000{}",
    "hive": "00000{}_0",
    "glue": "run-1706696100-part-block-0-r-0000{}-snappy.parquet",
    "bigquery": "out-00000000000{}.parquet",
    "snowflake": "unload_0_{}_0.snappy.parquet",
    "beam": "out-0000{}-of-00002.parquet",
    "dask": "part.{}.parquet",
    "duckdb": "data_{}.parquet",
}


@pytest.mark.parametrize("writer", PART_NAMES)
def test_parts_are_one_table_whoever_named_them(writer, save, tmp_path):
    for number in (0, 1):
        save("users/" + PART_NAMES[writer].format(number), parquet(number))
    for name in ("_SUCCESS", "_committed_4213", "_started_4213", ".part-00000.crc", "manifest"):
        save(f"users/{name}", "{}")
    for tables in (read(tmp_path), read(tmp_path / "users")):
        assert ids(tables) == {"users": [0, 1]}
        assert "manifest" in passed_over(tables)
        assert "_SUCCESS" not in passed_over(tables)


def test_prefixes_name_the_tables_that_share_a_folder(save, tmp_path):
    for number, name in enumerate(["users_0000_part_00", "users_0001_part_00", "orders0000_part_00", "cards.parquet"]):
        save(name, parquet(number))
    save("orders0001_part_00", b"")
    assert ids(read(tmp_path)) == {"cards": [3], "orders": [2], "users": [0, 1]}


def test_files_that_people_numbered_stay_apart(save, tmp_path):
    for name in ("sales_2023", "sales_2024_01_31", "table001", "table002", "data1"):
        save(f"{name}.csv", "id,x\n1,a\n")
    assert len(read(tmp_path).frames) == 5


def test_a_stray_folder_or_file_loses_no_partition(save, tmp_path):
    save("users/day=1/part-0.parquet", parquet(1))
    save("users/day=2/part-0.parquet", parquet(2))
    save("elsewhere/anything.parquet", parquet(3))
    (tmp_path / "users/day=3").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "users/day=1/_temporary").mkdir()
    (tmp_path / "users/day=1/again=1").symlink_to(tmp_path / "users")
    strays = ["day=2/_temporary", "day=2/old", "day=2/.hidden.parquet", "day=2/_index", "notes.txt"]
    for name in ("day=2/_temporary/0/part-1.parquet", "day=2/old/part-0.parquet", *strays[2:]):
        save(f"users/{name}", parquet(9))
    tables = read(tmp_path)
    assert tables.frames["users"].rows() == [(1, "1"), (2, "2"), (3, "3")]
    assert all(f"users/{name}" in passed_over(tables) for name in strays)


def test_one_partition_is_a_part_of_its_table(save):
    part = save("users/country=C%C3%B4te/day=__HIVE_DEFAULT_PARTITION__/a.parquet", parquet(1))
    assert read(part.parent).frames["users"].to_dicts() == [{"id": 1, "country": "Côte", "day": None}]


def test_folders_named_by_date_hold_parts(save, tmp_path):
    save("users/2024/01/part-0.parquet", parquet(1))
    save("users/2024/02/part-0.parquet", parquet(2))
    save("2023/users.parquet", parquet(9))
    assert ids(tables := read(tmp_path)) == {"users": [1, 2]}
    assert passed_over(tables).endswith(": 2023")


def test_a_missing_part_is_an_error(save, tmp_path):
    save("users/part-0.parquet", parquet(1)).with_name("part-1.parquet").symlink_to("gone")
    with pytest.raises(DataError, match=r"part-1\.parquet cannot be read"):
        read(tmp_path)


def test_parts_that_were_replaced_or_never_committed_are_not_read(save, tmp_path):
    for transaction in (1, 2, 3):
        save(f"users/part-00000-tid-{transaction}-a.parquet", parquet(transaction))
        save(f"users/_started_{transaction}", "")
    save("users/_committed_1", json.dumps({"added": ["part-00000-tid-1-a.parquet"], "removed": []}))
    save("users/_committed_2", json.dumps({"added": [], "removed": ["part-00000-tid-1-a.parquet"]}))
    save("stream/part-0-a.parquet", parquet(4))
    save("stream/part-0-b.parquet", parquet(4))
    save("stream/_spark_metadata/0", 'v1\n{"path": "s3://lake/stream/part-0-b.parquet", "action": "add"}')
    assert ids(tables := read(tmp_path)) == {"stream": [4], "users": [2]}
    assert tables.notes[0].count == 3


def test_text_parts_are_settled_together(save, tmp_path):
    save("t/part-0.csv", 'id,price\n1,"1,234"\n')
    save("t/part-1.csv.gz", gzip.compress(b'id,price\n2,"2,5"\n'))
    assert read(tmp_path).frames["t"]["price"].to_list() == [1.234, 2.5]


def test_a_zip_file_keeps_its_tables_of_parts_apart(tmp_path):
    members = ["all/users/part-0.parquet", "all/users/part-1.parquet", "all/orders/day=1/part-0.parquet"]
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        for number, member in enumerate([*members, "2023/cards.parquet", "2024/cards.parquet", "all/.old.parquet"]):
            archive.writestr(member, parquet(number))
    assert ids(tables := read(path)) == {"cards": [3, 4], "orders": [2], "users": [0, 1]}
    assert ".old.parquet" in passed_over(tables)


def test_a_file_is_read_as_the_table_that_it_is_given_for(save):
    schema = read_schema({"tables": {"users": {"formats": {"name": "keep NULL"}}}})
    assert read({"users": save("export.csv", "id,name\n1,Null\n")}, schema).frames["users"]["name"][0] == "Null"


@pytest.fixture
def delta(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    folder = tmp_path / "lake" / "users"
    deltalake.write_deltalake(folder, pa.table({"id": [1, 2, 3], "day": ["a", "a", "b"]}), partition_by=["day"])
    deltalake.DeltaTable(folder).delete("id = 2")
    deltalake.DeltaTable(folder).update({"id": "30"}, predicate="id = 3")
    return folder


@pytest.fixture
def iceberg(tmp_path):
    pytest.importorskip("sqlalchemy")
    catalogs = pytest.importorskip("pyiceberg.catalog.memory")
    catalog = catalogs.InMemoryCatalog("test", warehouse=tmp_path.as_uri())
    catalog.create_namespace("lake")
    rows = pa.table({"id": [1, 2, 3], "day": ["a", "a", "b"]})
    table = catalog.create_table("lake.users", rows.schema, location=(tmp_path / "lake/users").as_uri())
    table.append(rows)
    table.delete("id >= 2")
    table.append(pa.table({"id": [30], "day": ["b"]}))
    return tmp_path / "lake/users"


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_lakehouse_table_has_only_its_current_rows(kind, request, tmp_path):
    folder = request.getfixturevalue(kind)
    assert read(folder).frames["users"].sort("id").rows() == [(1, "a"), (30, "b")]
    moved = shutil.move(folder.parent, tmp_path / "a copy")
    assert ids(read(moved)) == {"users": [1, 30]}
    with pytest.raises(DataError, match="Give the whole table"):
        read(moved / "users" / ("day=a" if kind == "delta" else "data"))
    for file in moved.rglob("*.parquet"):
        file.unlink()
    with pytest.raises(DataError, match=r"table .*users cannot be read"):
        read(moved)


def test_an_iceberg_table_as_of_a_metadata_file(iceberg):
    first = next(iceberg.glob("metadata/00001-*"))
    assert ids(read(first)) == {"users": [1, 2, 3]}
    shutil.copy(first, first.with_name(f"00003-{UUID}.metadata.json"))
    with pytest.raises(DataError, match="Give the file that its catalog names"):
        read(iceberg)


@pytest.mark.parametrize(
    ("marker", "message"),
    [("_delta_log/0.json", r"\[delta\]"), ("metadata/v1.metadata.json", r"\[iceberg\]"), (".hoodie/x", "Hudi")],
)
def test_a_lakehouse_table_is_never_read_as_plain_parts(marker, message, save, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    monkeypatch.setitem(sys.modules, "pyiceberg.table", None)
    save("users/part-0.parquet", parquet(1))
    save(f"users/{marker}", "{}")
    with pytest.raises(DataError, match=message):
        read(tmp_path)


LOCKED = """
import sqlite3, sys
try:
    sqlite3.connect(sys.argv[1], timeout=0).execute("BEGIN IMMEDIATE")
except sqlite3.OperationalError:
    print("locked")
"""


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("name", ["shop.csv", "part-0.parquet"])
def test_reading_keeps_the_locks_of_a_database_that_is_open(name, journal, tmp_path):
    path = tmp_path / name
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t (id); INSERT INTO t VALUES (1)")
        connection.execute("BEGIN IMMEDIATE")
        assert ids(read(path)) == {"t": [1]}
        if name == "shop.csv":
            assert ids(read(tmp_path)) == {"t": [1]}
        else:
            with pytest.raises(DataError, match="is a database"):
                read(tmp_path)
        for sidecar in tmp_path.glob(f"{name}-*"):
            with pytest.raises(DataError, match="Give the database itself"):
                read(sidecar)
        assert subprocess.check_output([sys.executable, "-c", LOCKED, path], text=True) == "locked\n"
