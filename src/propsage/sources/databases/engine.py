"""What every kind of database provides. The defaults are standard SQL through Python's DB-API."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import polars as pl
import pyarrow as pa

from propsage.sources.databases.address import Address
from propsage.sources.frames import column_of

CONNECT_SECONDS = 10
BATCH_ROWS = 100_000


def batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """At least one, which may be empty."""
    yield next(iter(reader), pa.RecordBatch.from_pylist([], reader.schema))
    yield from reader


class Engine(ABC):
    """One open connection, inside one transaction."""

    # Rows of: schema, table, whether it is a view, column, type (null if the user may not read it); in order.
    COLUMNS: ClassVar[str]
    # Rows of: schema, table, constraint, column, and for a foreign key the schema, table and column that it points
    # at; with each constraint's columns in order.
    KEYS: ClassVar[str]
    QUOTE: ClassVar[str] = '"'
    MARK: ClassVar[str] = "?"
    TYPES: ClassVar[dict[type, str]] = {}  # where they differ from `_sql_type`'s

    connection: Any
    errors: tuple[type[Exception], ...] = ()  # the driver's
    home: str  # the schema whose tables go by their bare names

    def __init__(self, address: Address) -> None:
        self.address = address

    @abstractmethod
    def connect(self, *, writing: bool) -> None:
        """Open the connection and begin. For reading, that is a read-only snapshot."""

    def quote(self, *names: str) -> str:
        return ".".join(self.QUOTE + name.replace(self.QUOTE, self.QUOTE * 2) + self.QUOTE for name in names)

    def execute(self, sql: str) -> Any:
        return self.connection.execute(sql)

    def catalog(self, query: str) -> list[Any]:
        return list(self.execute(query).fetchall())

    def columns(self) -> list[Any]:
        return self.catalog(self.COLUMNS)

    def selected(self, column: str, sql_type: str) -> str:
        """How to ask for a column."""
        return self.quote(column)

    def fetch(self, query: str, columns: dict[str, str]) -> Iterator[pl.DataFrame]:
        """The rows, in at least one batch."""
        cursor = self.execute(query)
        if not (rows := cursor.fetchmany(BATCH_ROWS)):
            yield pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        while rows:
            values = zip(columns, zip(*rows, strict=True), strict=True)
            yield pl.DataFrame([column_of(name, list(column), self.address.shown) for name, column in values])
            rows = cursor.fetchmany(BATCH_ROWS)

    def _sql_type(self, dtype: pl.DataType) -> str:
        standard = {
            bool: "BOOLEAN",
            int: "BIGINT",
            float: "DOUBLE PRECISION",
            pl.Date: "DATE",
            pl.Datetime: "TIMESTAMP",
        }
        kind = dtype.base_type() if dtype.is_temporal() else dtype.to_python()
        return (standard | self.TYPES).get(kind, "TEXT")

    def create(self, table: str, frames: Iterable[pl.DataFrame]) -> None:
        for number, frame in enumerate(frames):
            if not number:
                columns = (f"{self.quote(name)} {self._sql_type(dtype)}" for name, dtype in frame.schema.items())
                self.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            if frame.height:
                self.insert(table, frame)

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        name = table.replace("%", "%%") if self.MARK == "%s" else table
        marks = ", ".join([self.MARK] * frame.width)
        self.connection.cursor().executemany(f"INSERT INTO {name} VALUES ({marks})", frame.rows())

    def write(self, names: Sequence[str], frames: Iterable[pl.DataFrame], *, exists: bool) -> None:
        """Make a table, in place of the one that `exists`. Others see the old table or the whole new one."""
        if exists:
            self.execute(f"DROP TABLE {self.quote(*names)}")
        self.create(self.quote(*names), frames)
        self.execute("COMMIT")
