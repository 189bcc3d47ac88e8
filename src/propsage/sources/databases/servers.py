"""Databases on a server: PostgreSQL, MySQL and MariaDB."""

import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from propsage.arrays import spool
from propsage.errors import DataError, nearest
from propsage.extras import load
from propsage.sources.databases.engine import CONNECT_SECONDS, Engine, batches
from propsage.sources.limits import MAX_CELL_BYTES, long_row

_ARROW_TYPES = {"int2": pa.int64(), "int4": pa.int64(), "int8": pa.int64(), "bool": pa.bool_()}
_ARROW_TYPES |= {"float4": pa.float64(), "float8": pa.float64()}
_MYSQL_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "ssl_key_password", "charset")


class PostgreSQL(Engine):
    COLUMNS = """
        SELECT n.nspname, c.relname, c.relkind IN ('v', 'm', 'f'), a.attname,
               CASE WHEN has_column_privilege(c.oid, a.attnum, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
                    THEN t.typname END
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        JOIN pg_type t ON t.oid = a.atttypid
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
          AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        ORDER BY 1, 2, a.attnum
    """
    KEYS = """
        SELECT n.nspname, c.relname, k.conname, a.attname, pn.nspname, p.relname, pa.attname
        FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS part(own, other, position)
        JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = part.own
        LEFT JOIN pg_class p ON p.oid = k.confrelid LEFT JOIN pg_namespace pn ON pn.oid = p.relnamespace
        LEFT JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = part.other
        WHERE k.contype IN ('p', 'f') AND k.conparentid = 0
        ORDER BY 1, 2, 3, part.position
    """
    home = "public"

    def connect(self, *, writing: bool) -> None:
        psycopg, address = load("psycopg", "postgresql", "A PostgreSQL database"), self.address
        self.errors = (psycopg.Error,)
        login = {"host": address.host, "port": address.port, "user": address.user, "password": address.password}
        settings = login | {"dbname": address.database or None, "connect_timeout": CONNECT_SECONDS} | address.options
        self.connection = psycopg.connect(**settings | {"autocommit": True, "client_encoding": "UTF8"})
        self.execute("BEGIN" if writing else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        self.execute("SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3")

    def selected(self, column: str, sql_type: str) -> str:
        asked = {"interval": "extract(epoch FROM {})", "money": "{}::numeric", "bytea": "md5({})"}
        return asked.get(sql_type, "{}").format(self.quote(column))

    def fetch(self, query: str, columns: dict[str, str]) -> Iterator[pl.DataFrame]:
        """COPY streams the table in bulk, and Arrow parses it with no Python object for any value."""
        stream, waiting = spool.Spool(), bytearray()
        with self.connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as copy:
            for block in copy:
                waiting += block
                if len(waiting) > spool.LARGE:
                    stream.add(np.frombuffer(waiting, np.uint8))
                    waiting = bytearray()
        stream.add(np.frombuffer(waiting, np.uint8))
        try:
            reader = pyarrow.csv.open_csv(
                pa.py_buffer(stream.close()),
                pyarrow.csv.ReadOptions(
                    column_names=list(columns), skip_rows_after_names=1, block_size=2 * MAX_CELL_BYTES
                ),
                pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types={name: _ARROW_TYPES.get(sql_type, pa.string()) for name, sql_type in columns.items()},
                    null_values=[""],
                    strings_can_be_null=True,
                    true_values=["t"],
                    false_values=["f"],
                ),
            )
            yield from map(pl.DataFrame, batches(reader))
        except pa.ArrowInvalid:
            raise long_row(self.address.shown) from None

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.write_csv(include_header=False, quote_style="non_numeric"))


class MySQL(Engine):
    COLUMNS = """
        SELECT c.table_schema, c.table_name, t.table_type = 'VIEW', c.column_name, c.data_type
        FROM information_schema.columns c JOIN information_schema.tables t
          ON t.table_schema = c.table_schema AND CAST(t.table_name AS BINARY) = CAST(c.table_name AS BINARY)
        WHERE c.table_schema IN {schemas} AND t.table_schema IN {schemas} AND t.table_type <> 'SEQUENCE'
        ORDER BY 1, 2, c.ordinal_position
    """
    KEYS = """
        SELECT table_schema, table_name, constraint_name, column_name,
               referenced_table_schema, referenced_table_name, referenced_column_name
        FROM information_schema.key_column_usage
        WHERE table_schema IN {schemas} AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
        ORDER BY 1, 2, 3, ordinal_position
    """
    QUOTE, MARK = "`", "%s"
    TYPES: ClassVar[dict[type, str]] = {pl.Datetime: "DATETIME(6)", str: "LONGTEXT CHARACTER SET utf8mb4"}

    def connect(self, *, writing: bool) -> None:
        pymysql, address = load("pymysql", "mysql", "A MySQL or MariaDB database"), self.address
        self.errors, self.home = (pymysql.Error,), address.database
        if not address.database:
            raise DataError(f"{address.shown} names no database. Add it after the host, as in mysql://host/shop.")
        for option in address.options.keys() - set(_MYSQL_OPTIONS):
            raise DataError(f"{address.shown} has the option {option!r}. {nearest(option, _MYSQL_OPTIONS)}")
        self.connection = pymysql.connect(
            host=address.host,
            port=address.port or 0,
            user=address.user,
            password=(address.password or os.environ.get("MYSQL_PWD", "")).encode(),
            database=address.database,
            connect_timeout=CONNECT_SECONDS,
            cursorclass=pymysql.cursors.SSCursor,
            **address.options,
        )
        self.execute("SET time_zone = '+00:00'")
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self.execute("START TRANSACTION" if writing else "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")

    def execute(self, sql: str) -> Any:
        cursor = self.connection.cursor()
        cursor.execute(sql)
        return cursor

    def catalog(self, query: str) -> list[Any]:
        return super().catalog(query.format(schemas=self.connection.escape(self.address.schemas or (self.home,))))

    def selected(self, column: str, sql_type: str) -> str:
        return self.quote(column) + (" + 0" if sql_type == "bit" else "")

    def write(self, names: Sequence[str], frames: Iterable[pl.DataFrame], *, exists: bool) -> None:
        """MySQL cannot undo CREATE or DROP, so the table is filled under another name and then renamed."""
        table = self.quote(*names)
        fresh, old = (self.quote(*names[:-1], f"propsage_{secrets.token_hex(6)}") for _ in range(2))
        try:
            self.create(fresh, frames)
            self.execute("COMMIT")
            self.execute(f"RENAME TABLE {f'{table} TO {old}, ' if exists else ''}{fresh} TO {table}")
        finally:
            self.execute(f"DROP TABLE IF EXISTS {fresh}, {old}")
