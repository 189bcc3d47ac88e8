"""Databases that are one file: SQLite and DuckDB."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from propsage.errors import DataError
from propsage.extras import load
from propsage.sources.databases.engine import BATCH_ROWS, CONNECT_SECONDS, Engine, batches
from propsage.values.text import spelling


def _file(database: str, *, writing: bool) -> Path:
    path = Path(database).expanduser().absolute()
    if not (path.is_file() or (writing and not path.exists() and path.parent.is_dir())):
        raise DataError(f"There is no database file {database}. In a URL, an absolute path follows four slashes.")
    return path


class SQLite(Engine):
    COLUMNS = """
        SELECT t.schema, t.name, t.type != 'table', c.name, c.type
        FROM pragma_table_list t JOIN pragma_table_xinfo(t.name) c
        WHERE t.schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite!_%' ESCAPE '!'
        ORDER BY t.name, c.cid
    """
    KEYS = """
        SELECT schema, tbl, id, col, parent_schema, parent, parent_col FROM (
            SELECT 'main' AS schema, t.name AS tbl, -1 AS id, c.pk AS seq, c.name AS col,
                   NULL AS parent_schema, NULL AS parent, NULL AS parent_col
            FROM sqlite_master t JOIN pragma_table_info(t.name) c WHERE t.rootpage > 0 AND t.type = 'table' AND c.pk
            UNION ALL
            SELECT 'main', t.name, f.id, f.seq, f."from", 'main', f."table", f."to"
            FROM sqlite_master t JOIN pragma_foreign_key_list(t.name) f WHERE t.rootpage > 0 AND t.type = 'table'
        ) ORDER BY tbl, id, seq
    """
    errors, home = (sqlite3.Error,), "main"

    def connect(self, *, writing: bool) -> None:
        uri = f"{_file(self.address.database, writing=writing).as_uri()}?mode={'rwc' if writing else 'ro'}"
        self.connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=CONNECT_SECONDS)
        self.execute("PRAGMA trusted_schema = OFF")
        self.execute("BEGIN")

    def columns(self) -> list[Any]:
        found = super().columns()
        # Asking for a broken view's columns is an error, so each view is asked on its own.
        for (view,) in self.execute("SELECT name FROM pragma_table_list WHERE type IN ('view', 'virtual')").fetchall():
            try:
                described = self.connection.execute("SELECT name, type FROM pragma_table_info(?)", [view]).fetchall()
            except sqlite3.OperationalError:
                continue
            found += [(self.home, view, True, *column) for column in described]
        return found

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        super().insert(table, frame.with_columns(spelling(column) for column in frame if column.dtype.is_temporal()))


class DuckDB(Engine):
    COLUMNS = """
        SELECT schema_name, table_name, table_oid NOT IN (SELECT table_oid FROM duckdb_tables()), column_name, data_type
        FROM duckdb_columns() WHERE NOT internal AND database_name = current_database()
        ORDER BY schema_name, table_name, column_index
    """
    KEYS = """
        SELECT schema_name, table_name, constraint_index, unnest(constraint_column_names),
               schema_name, referenced_table, unnest(referenced_column_names)
        FROM duckdb_constraints()
        WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') AND database_name = current_database()
    """
    home = "main"

    def connect(self, *, writing: bool) -> None:
        duckdb = load("duckdb", "duckdb", "A DuckDB database")
        self.errors = (duckdb.Error,)
        path = _file(self.address.database, writing=writing)
        self.connection = duckdb.connect(path, read_only=not writing, config={"autoinstall_known_extensions": False})
        self.execute("BEGIN")

    def selected(self, column: str, sql_type: str) -> str:
        if sql_type == "INTERVAL":
            return f"epoch({self.quote(column)})"
        as_text = sql_type.startswith(("UUID", "HUGEINT", "UHUGEINT", "BIT", "BIGNUM", "UNION", "MAP", "TIME WITH"))
        return f"CAST({self.quote(column)} AS VARCHAR)" if as_text else self.quote(column)

    def fetch(self, query: str, columns: dict[str, str]) -> Iterator[pl.DataFrame]:
        for table in batches(self.connection.sql(query).to_arrow_reader(10 * BATCH_ROWS)):
            yield pl.DataFrame(table.rename_columns(list(columns)))

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        self.connection.register("propsage_rows", frame.to_arrow())
        self.execute(f"INSERT INTO {table} SELECT * FROM propsage_rows")
