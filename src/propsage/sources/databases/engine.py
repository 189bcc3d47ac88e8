"""What every kind of database provides. The defaults are standard SQL through Python's DB-API."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from propsage.errors import Note
from propsage.sources.arrow_types import column_of
from propsage.sources.databases.address import Address
from propsage.sources.databases.columns import Column, Family, family_of, typed
from propsage.sources.databases.relations import Name, Relation
from propsage.sources.marks import COMMENT

CONNECT_SECONDS = 10
BATCH_ROWS = 100_000

STANDARD_TYPES: dict[Family, str] = {
    "integer": "BIGINT",
    "number": "DOUBLE PRECISION",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "zoned": "TIMESTAMP WITH TIME ZONE",
    "binary": "BLOB",
    "text": "TEXT",
}


def batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """A reader's batches. There is at least one, which may be empty."""
    empty = pa.record_batch([pa.nulls(0, field.type) for field in reader.schema], reader.schema)
    yield next(iter(reader), empty)
    yield from reader


class Definition(NamedTuple):
    """A table to make."""

    columns: Mapping[str, str]  # each one's declaration
    marked: bool  # as a model's results


class Engine(ABC):
    """One open connection, inside one transaction."""

    # Rows of: schema, table, `relations.Kind`, whether its bare name finds it, column, the type's name, its whole
    # declaration, and whether the user may read the column; with each table's columns in order.
    COLUMNS: ClassVar[str]
    # Rows of: schema, table, constraint, column, and for a foreign key the schema, table and column that it points
    # at; with each constraint's columns in order.
    KEYS: ClassVar[str]
    # Rows of: schema and table, for each table that has the {comment}.
    MARKED: ClassVar[str]
    QUOTE: ClassVar[str] = '"'
    PLACEHOLDER: ClassVar[str] = "?"
    TYPES: ClassVar[dict[Family, str]] = STANDARD_TYPES
    COLLATED: ClassVar[tuple[Family, ...]] = ("text",)  # the columns that have a collation
    MAX_NAME_BYTES: ClassVar[int] = 2**16

    connection: Any = None
    errors: tuple[type[Exception], ...] = ()  # the driver's
    default_schema: str  # where a new table goes

    def __init__(self, address: Address) -> None:
        self.address = address

    @abstractmethod
    def connect(self, *, writing: bool) -> None:
        """Open the connection and begin a transaction, which is read-only unless `writing`."""

    def quote(self, *names: str) -> str:
        return ".".join(self.QUOTE + name.replace(self.QUOTE, self.QUOTE * 2) + self.QUOTE for name in names)

    def table(self, name: Name) -> str:
        """A table's name as a query gives it."""
        return self.quote(*name)

    def source(self, relation: Relation) -> str:
        """What a query reads a relation's rows from. It needs an alias."""
        return relation.source or self.table(relation.name)

    def execute(self, sql: str) -> Any:
        return self.connection.execute(sql)

    def rows(self, sql: str) -> list[Any]:
        return list(self.execute(sql).fetchall())

    def column_rows(self) -> list[Any]:
        return self.rows(self.COLUMNS)

    def key_rows(self) -> list[Any]:
        return self.rows(self.KEYS)

    def marked_rows(self) -> list[Any]:
        return self.rows(self.MARKED.format(comment=COMMENT))

    def describe(self, query: str) -> list[tuple[str, Column]]:
        """The columns of a query that returns no rows."""
        return [(name, Column("", "")) for name, *_ in self.execute(query).description]

    def inheritance(self) -> list[tuple[Name, Name]]:
        """Pairs of a child table and a parent, whose queries return the child's rows too."""
        return []

    # Reading

    def lock(self, relations: Sequence[Relation]) -> list[Note]:
        """Keep these tables from being emptied or altered, before the snapshot is taken. Notes say what it hides."""
        return []

    def refusal(self, query: str) -> str | None:
        """Why this user or driver cannot run a query, or None if it ran. A failure that might pass is raised."""
        self.rows(query)
        return None

    def without_rows_of(self, children: Iterable[Name]) -> str:
        """A condition that leaves these tables' rows out of their parent `t`."""
        raise NotImplementedError

    def selected(self, expression: str, column: Column) -> str:
        """How to ask for a column so that its values arrive whole."""
        return expression

    def sorted_by(self, expression: str) -> str:
        return expression

    def fetch(self, query: str, columns: Mapping[str, Column]) -> Iterator[pl.DataFrame | pa.RecordBatch]:
        """A query's rows, in at least one batch."""
        cursor = self.execute(query)
        if not (rows := cursor.fetchmany(BATCH_ROWS)):
            yield pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        while rows:
            by_column = zip(columns, zip(*rows, strict=True), strict=True)
            yield pl.DataFrame([column_of(name, list(values), self.address.shown) for name, values in by_column])
            rows = cursor.fetchmany(BATCH_ROWS)

    def typed(self, series: pl.Series, column: Column) -> pl.Series:
        return typed(series, column.family)

    # Reading only some rows. Servers do this, as they can hash a row in far less time than it takes to send.

    def fingerprint(self, columns: Sequence[tuple[str, Column]]) -> str:
        """An expression for a signed 64-bit hash of these expressions' values."""
        raise NotImplementedError

    def is_among(self, expression: str, integers: str) -> str:
        """A condition that an expression is one of very many integers, which are parted by commas."""
        return f"{expression} IN ({integers})"

    def integers(self, expression: str, rows: str, expected: int) -> np.ndarray:
        """int64: an expression's value in each of about `expected` rows, which are given as FROM takes them."""
        fetched = self.fetch(f"SELECT {expression} FROM {rows}", {"value": Column("int8", "BIGINT")})
        return np.concatenate([pl.DataFrame(batch).to_series().cast(pl.Int64).to_numpy() for batch in fetched])

    # Writing

    def lock_name(self, name: str) -> None:
        """Wait for a server's lock of this name, which lasts until the connection commits or ends."""
        raise NotImplementedError

    def has_transactions(self, name: Name) -> bool:
        return True

    def declaration(self, dtype: pl.DataType) -> str:
        """The SQL type of a new column."""
        if isinstance(dtype, pl.Decimal):
            return f"DECIMAL({dtype.precision}, {dtype.scale})"
        if dtype in (pl.UInt64, pl.Int128, pl.UInt128):
            return "DECIMAL(38, 0)"
        return self.TYPES[family_of(dtype)]

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        """Add rows to a table, whose name is already quoted."""
        into = f"{table} ({', '.join(map(self.quote, frame.columns))})"
        if self.PLACEHOLDER == "%s":
            into = into.replace("%", "%%")
        placeholders = ", ".join([self.PLACEHOLDER] * frame.width)
        self.connection.cursor().executemany(f"INSERT INTO {into} VALUES ({placeholders})", frame.rows())

    def fill(self, table: str, frames: Iterable[pl.DataFrame]) -> None:
        for frame in frames:
            if frame.height:
                self.insert(table, frame)

    def define(self, table: str, definition: Definition) -> None:
        self.execute(f"CREATE TABLE {table} ({self.column_list(definition)})")
        if definition.marked:
            self.execute(f"COMMENT ON TABLE {table} IS '{COMMENT}'")

    def column_list(self, definition: Definition) -> str:
        return ", ".join(f"{self.quote(column)} {declaration}" for column, declaration in definition.columns.items())

    def add_columns(self, table: str, declarations: Mapping[str, str]) -> None:
        for column, declaration in declarations.items():
            self.execute(f"ALTER TABLE {table} ADD COLUMN {self.quote(column)} {declaration}")

    def create(self, name: Name, definition: Definition, frames: Iterable[pl.DataFrame]) -> None:
        """Make a table of these rows. Here and below, others see the change whole, once the caller commits."""
        self.define(self.table(name), definition)
        self.fill(self.table(name), frames)

    def replace_rows(self, relation: Relation, added: Mapping[str, str], frames: Iterable[pl.DataFrame]) -> None:
        """Swap a table's rows for these, with the columns that are `added`. All else about the table stays."""
        table = self.table(relation.name)
        self.add_columns(table, added)
        self.execute(f"DELETE FROM {table}")
        self.fill(table, frames)

    def replace_table(self, relation: Relation, definition: Definition, frames: Iterable[pl.DataFrame]) -> None:
        """Swap a table's columns as well as its rows. Its indexes go with the old columns."""
        self.execute(f"DROP TABLE {self.table(relation.name)}")
        self.create(relation.name, definition, frames)
