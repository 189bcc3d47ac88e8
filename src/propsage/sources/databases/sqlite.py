"""SQLite."""

import sqlite3
from typing import Any, ClassVar

import polars as pl

from propsage.sources.databases.columns import Column, Family
from propsage.sources.databases.engine import CONNECT_SECONDS, STANDARD_TYPES, Definition, Engine
from propsage.sources.databases.probe import database_file
from propsage.sources.marks import COMMENT
from propsage.values.text import spelling

_UNSPILLED_PAGES = 65_536  # 256 MB of the usual size
_STORED_AS_TEXT = (pl.Decimal, pl.UInt64, pl.Int128, pl.UInt128)  # SQLite has no type that keeps all their digits


class SQLite(Engine):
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
    MARKED = "SELECT 'main', name FROM sqlite_master WHERE type = 'table' AND instr(sql, '{comment}')"
    TYPES: ClassVar[dict[Family, str]] = STANDARD_TYPES | {"zoned": "TIMESTAMP"}
    COLLATED = ("text", "uuid", "other")
    errors = (sqlite3.Error,)
    default_schema = "main"

    def connect(self, *, writing: bool) -> None:
        path = database_file(self.address, writing=writing)
        uri = f"{path.as_uri()}?mode={'rwc' if writing else 'ro'}"
        self.connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=CONNECT_SECONDS)
        # With a rollback journal, readers are locked out from the first page that is written to the file.
        self.execute(f"PRAGMA cache_spill = {_UNSPILLED_PAGES}")
        self.execute("BEGIN IMMEDIATE" if writing else "BEGIN")

    def column_rows(self) -> list[Any]:
        tables = self.rows("""
            SELECT name, iif(type = 'table', 'table', 'view') FROM pragma_table_list
            WHERE schema = 'main' AND type <> 'shadow' AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name
        """)
        rows = []
        for table, kind in tables:  # one at a time, as asking for a broken view's columns is an error
            try:
                query = "SELECT name, type, type, TRUE FROM pragma_table_xinfo(?) WHERE hidden <> 1"
                columns = self.connection.execute(query, [table]).fetchall()
            except sqlite3.OperationalError:
                columns = [("", "", "", False)]
            rows += [(self.default_schema, table, kind, True, *column) for column in columns]
        return rows

    def refusal(self, query: str) -> str | None:
        """A table may need a function, collation or module that only the program that made it has."""
        try:
            self.rows(query)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_ERROR"):
                raise
            return str(error)
        return None

    def sorted_by(self, expression: str) -> str:
        return f"{expression} COLLATE BINARY"  # the column's own may be missing here

    def typed(self, series: pl.Series, column: Column) -> pl.Series:
        return series  # any column may hold anything

    def declaration(self, dtype: pl.DataType) -> str:
        return "TEXT" if dtype in _STORED_AS_TEXT else super().declaration(dtype)

    def column_list(self, definition: Definition) -> str:
        """SQLite has no comments on tables, but it keeps the text of the statement that made one."""
        return (f"/* {COMMENT} */ " if definition.marked else "") + super().column_list(definition)

    def define(self, table: str, definition: Definition) -> None:
        self.execute(f"CREATE TABLE {table} ({self.column_list(definition)})")

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        spelt = (spelling(series) for series in frame if series.dtype.is_temporal() or series.dtype in _STORED_AS_TEXT)
        super().insert(table, frame.with_columns(spelt))
