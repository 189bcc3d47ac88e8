"""DuckDB."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from propsage.extras import load
from propsage.sources.databases.columns import Column
from propsage.sources.databases.engine import BATCH_ROWS, Engine, batches
from propsage.sources.databases.probe import database_file
from propsage.sources.databases.relations import Name

# Types that Arrow or Polars lack, or of which they lack some values: 24:00, and infinity in a list of times.
_READ_AS_TEXT = re.compile(r"(UUID|U?HUGEINT|BIT|BIGNUM|UNION|MAP|VARIANT|TIME(?!STAMP)).*|.*(DATE|TIME).*\]")


class DuckDB(Engine):
    COLUMNS = """
        SELECT schema_name, table_name,
               if(table_oid IN (SELECT table_oid FROM duckdb_tables()), 'table', 'view'), schema_name = 'main',
               column_name, if(data_type LIKE '%]', 'list', data_type), data_type, true
        FROM duckdb_columns() WHERE NOT internal AND database_name = current_database()
        ORDER BY schema_name, table_name, column_index
    """
    KEYS = """
        SELECT schema_name, table_name, constraint_index, unnest(constraint_column_names),
               schema_name, referenced_table, unnest(referenced_column_names)
        FROM duckdb_constraints()
        WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') AND database_name = current_database()
    """
    MARKED = """
        SELECT schema_name, table_name FROM duckdb_tables()
        WHERE comment = '{comment}' AND database_name = current_database()
    """
    default_schema = "main"

    def connect(self, *, writing: bool) -> None:
        duckdb = load("duckdb", "duckdb", "A DuckDB database")
        self.errors = (duckdb.Error,)
        self.connection = self._open(duckdb, writing=writing)
        self._database = self.rows("SELECT current_database()")[0][0]
        if self.rows("SELECT 1 FROM duckdb_settings() WHERE name = 'TimeZone'"):  # some builds know no zones
            self.execute("SET SESSION TimeZone = 'UTC'")
        self.execute("BEGIN TRANSACTION" if writing else "BEGIN TRANSACTION READ ONLY")

    def _open(self, duckdb: Any, *, writing: bool) -> Any:
        """A file that this process has open already can only be joined, with the settings that it was opened with."""
        path = database_file(self.address, writing=writing)
        try:
            return duckdb.connect(path, read_only=not writing, config={"autoinstall_known_extensions": False})
        except duckdb.ConnectionException:
            pass
        try:
            return duckdb.connect(path)
        except duckdb.ConnectionException:
            return duckdb.connect(path, read_only=not writing)

    def table(self, name: Name) -> str:
        return self.quote(self._database, *name)  # a schema that is named as the file is would be ambiguous

    def describe(self, query: str) -> list[tuple[str, Column]]:
        described = self.rows(f"DESCRIBE {query}")
        return [(name, Column.declared("list" if kind.endswith("]") else kind, kind)) for name, kind, *_ in described]

    def selected(self, expression: str, column: Column) -> str:
        if column.type_name == "interval":
            return f"epoch({expression})"
        if column.family in ("timestamp", "zoned"):  # in microseconds, as infinity overflows from other units
            return f"CAST({expression} AS {self.TYPES[column.family]})"
        return f"CAST({expression} AS VARCHAR)" if _READ_AS_TEXT.fullmatch(column.declaration) else expression

    def fetch(self, query: str, columns: Mapping[str, Column]) -> Iterator[pa.RecordBatch]:
        for batch in batches(self.connection.sql(query).to_arrow_reader(10 * BATCH_ROWS)):
            yield batch.rename_columns(list(columns))

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        wide = frame.cast({pl.Int128: pl.String, pl.UInt128: pl.String})  # Arrow has no such integers
        self.connection.register("propsage_rows", wide.to_arrow())
        self.execute(f"INSERT INTO {table} BY NAME SELECT * FROM propsage_rows")
