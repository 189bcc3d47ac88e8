"""PostgreSQL."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from propsage.arrays import spool
from propsage.errors import DataError, Note
from propsage.extras import load
from propsage.sources.databases.address import Address
from propsage.sources.databases.columns import Column, Family
from propsage.sources.databases.engine import CONNECT_SECONDS, STANDARD_TYPES, Definition, Engine, batches
from propsage.sources.databases.relations import Name, Relation
from propsage.sources.limits import MAX_CELL_BYTES, long_row

_ARROW_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int64(),
    "int4": pa.int64(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
}
# Bytes too long to be a key, such as pictures, are of use only as equal or not, so their digest is fetched.
_SELECTED = {
    "interval": "extract(epoch FROM {0})",
    "money": "{0}::numeric",
    "bytea": "encode(CASE WHEN octet_length({0}) > 4096 THEN sha256({0}) ELSE {0} END, 'hex')",
}
# A 64-bit hash of a value, {0}, with a seed, {1}. Most types' own functions keep only 32 bits, or ignore some
# differences, so those are hashed as text. These are too slow to spell.
_HASHED_AS_TEXT = 'hashtextextended(({0})::text COLLATE "C", {1})'
_HASHED = {
    "float8": "hashfloat8extended({0}, {1})",
    "timestamp": "hashfloat8extended(date_part('epoch', {0}), {1})",
    "timestamptz": "hashfloat8extended(date_part('epoch', {0}), {1})",
}
_MOST_PACKED = 50_000_000  # integers, in one value of at most 1 GB
_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_LOCKED = "oid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid())"
# Tables that we have locked, and whose file is no longer the one that the snapshot knows.
_REWRITTEN = f"""
    SELECT relname FROM pg_class
    WHERE {_LOCKED} AND relkind = 'r' AND relfilenode NOT IN (0, pg_relation_filenode(oid))
"""


def _number(text: str) -> int:
    """A positive bigint that stands for some text."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


def driver() -> Any:
    return load("psycopg", "postgresql", "A PostgreSQL database")


def connect(address: Address, **defaults: object) -> Any:
    """A connection that commits each statement. The URL's own options override the `defaults`."""
    settings = {
        "host": address.host,
        "port": address.port,
        "user": address.user,
        "password": address.password,
        "dbname": address.database or None,
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS),
        **defaults,
        **address.options,
        "client_encoding": "UTF8",
    }
    if settings.get("ssl") == "true":  # libpq takes this in a URL only
        settings |= {"ssl": None, "sslmode": "require"}
    return driver().connect(driver().conninfo.make_conninfo(**settings), autocommit=True)


class PostgreSQL(Engine):
    # A domain's column goes by the type that the domain is built on.
    COLUMNS = """
        WITH RECURSIVE types (oid, typname) AS (
            SELECT oid, typname FROM pg_type WHERE typtype <> 'd'
            UNION ALL SELECT d.oid, t.typname FROM pg_type d JOIN types t ON t.oid = d.typbasetype
        )
        SELECT n.nspname, c.relname,
               CASE WHEN c.relispartition THEN 'partition' WHEN c.relkind IN ('r', 'p') THEN 'table' ELSE 'view' END,
               pg_table_is_visible(c.oid), a.attname, t.typname, format_type(a.atttypid, a.atttypmod),
               has_column_privilege(c.oid, a.attnum, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        JOIN types t ON t.oid = a.atttypid
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        ORDER BY 1, 2, a.attnum
    """
    KEYS = """
        SELECT n.nspname, c.relname, k.conname, a.attname, pn.nspname, p.relname, pa.attname
        FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS part(own, other, position)
        JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = part.own
        LEFT JOIN pg_class p ON p.oid = k.confrelid LEFT JOIN pg_namespace pn ON pn.oid = p.relnamespace
        LEFT JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = part.other
        WHERE k.contype IN ('p', 'f') AND (k.conparentid = 0 OR p.relispartition IS NOT TRUE)
        ORDER BY 1, 2, 3, part.position
    """
    MARKED = """
        SELECT n.nspname, c.relname FROM pg_description d
        JOIN pg_class c ON c.oid = d.objoid JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE d.classoid = 'pg_class'::regclass AND d.objsubid = 0 AND d.description = '{comment}'
    """
    TYPES: ClassVar[dict[Family, str]] = STANDARD_TYPES | {"binary": "BYTEA"}
    MAX_NAME_BYTES = 63

    def connect(self, *, writing: bool) -> None:
        self.errors = (driver().Error,)
        self.connection = connect(self.address)
        self._begin("BEGIN ISOLATION LEVEL READ COMMITTED" if writing else _SNAPSHOT)
        if writing:  # a policy that would keep old rows from being deleted is then an error
            self.execute("SET LOCAL row_security = off")
        self.default_schema = self.rows("SELECT coalesce(current_schema(), 'public')")[0][0]

    def _begin(self, statement: str) -> None:
        self.execute(statement)
        self.execute("SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 3")
        # An output's lock is held while rows are scored. And compiling a scan takes longer than it saves.
        self.execute("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL jit = off")

    def _oids(self, names: Iterable[Name]) -> str:
        literal = load("psycopg.sql", "postgresql", "A PostgreSQL database").Literal
        return f"ARRAY[{', '.join(literal(self.table(name)).as_string() for name in names)}]::regclass[]"

    def describe(self, query: str) -> list[tuple[str, Column]]:
        result = self.execute(query).pgresult
        columns = []
        for place in range(result.nfields):
            declaration = f"format_type(oid, {result.fmod(place)})"
            (types,) = self.rows(f"SELECT typname, {declaration} FROM pg_type WHERE oid = {result.ftype(place)}")
            columns.append((result.fname(place).decode(), Column.declared(*types)))
        return columns

    def inheritance(self) -> list[tuple[Name, Name]]:
        rows = self.rows("""
            SELECT cn.nspname, c.relname, pn.nspname, p.relname FROM pg_inherits i
            JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
            JOIN pg_class p ON p.oid = i.inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
            ORDER BY i.inhseqno
        """)
        return [(Name(*row[:2]), Name(*row[2:])) for row in rows]

    def lock(self, relations: Sequence[Relation]) -> list[Note]:
        """A table that is truncated after the snapshot looks empty in it. So begin again, and lock before any query."""
        oids = self._oids(relation.name for relation in relations if relation.source is None)
        lockable = self.rows(f"""
            SELECT oid::regclass::text FROM pg_class
            WHERE oid = ANY({oids}) AND relkind IN ('r', 'p', 'v') AND has_table_privilege(oid, 'SELECT') ORDER BY oid
        """)
        self.execute("ROLLBACK")
        self._begin(_SNAPSHOT)
        if lockable:
            self.execute(f"LOCK TABLE {', '.join(table for (table,) in lockable)} IN ACCESS SHARE MODE")
        # LOCK is refused to a user who may read only some columns. A query locks too, but after the snapshot.
        for relation in relations:
            self.execute(f"EXPLAIN SELECT FROM {self.source(relation)} AS t")
        for (table,) in self.rows(_REWRITTEN):
            raise DataError(f"{table} in {self.address.shown} was reloaded just as reading began. Try again.")
        read = f"oid = ANY({oids})" if all(relation.source is None for relation in relations) else _LOCKED
        filtered = self.rows(f"SELECT relname FROM pg_class WHERE {read} AND row_security_active(oid)")
        text = "row-level security applies, so only the rows that this user may see were read"
        return [Note("warning", table, text) for (table,) in sorted(filtered)]

    def without_rows_of(self, children: Iterable[Name]) -> str:
        return f"t.tableoid <> ALL({self._oids(children)})"

    def selected(self, expression: str, column: Column) -> str:
        return _SELECTED.get(column.type_name, "{0}").format(expression)

    def fetch(self, query: str, columns: Mapping[str, Column]) -> Iterator[pa.RecordBatch]:
        """COPY streams the table in bulk, and Arrow parses it with no Python object for any value."""
        types = {name: _ARROW_TYPES.get(column.type_name, pa.string()) for name, column in columns.items()}
        content = self._copy_out(query)
        try:
            reader = pyarrow.csv.open_csv(
                content,
                pyarrow.csv.ReadOptions(
                    column_names=list(columns), skip_rows_after_names=1, block_size=2 * MAX_CELL_BYTES
                ),
                pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                    true_values=["t"],
                    false_values=["f"],
                ),
            )
            yield from batches(reader)
        except pa.ArrowInvalid:
            raise long_row(self.address.shown) from None

    def _copy_out(self, query: str) -> pa.Buffer:
        content = spool.Spool()
        waiting = bytearray()
        with self.connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as copy:
            for block in copy:
                waiting += block
                if len(waiting) > spool.LARGE:
                    content.add(np.frombuffer(waiting, np.uint8))
                    waiting = bytearray()
        content.add(np.frombuffer(waiting, np.uint8))
        return pa.py_buffer(content.close())

    def fingerprint(self, columns: Sequence[tuple[str, Column]]) -> str:
        """Each column has a seed of its own, and another number for no value."""
        hashes = []
        for place, (expression, column) in enumerate(columns):
            hashed = _HASHED.get(column.type_name, _HASHED_AS_TEXT).format(expression, _number(f"seed {place}"))
            hashes.append(f"coalesce({hashed}, {_number(f'null {place}')})")
        return f"({' # '.join(hashes)})"

    def is_among(self, expression: str, integers: str) -> str:
        return f"{expression} IN (SELECT unnest('{{{integers}}}'::int8[]))"  # a hash join, in every version

    def integers(self, expression: str, rows: str, expected: int) -> np.ndarray:
        """Packed into one value, they arrive several times faster than as rows."""
        if expected > _MOST_PACKED:
            return super().integers(expression, rows, expected)
        query = f"SELECT string_agg(int8send({expression}), '') FROM {rows}"
        (packed,) = self.connection.execute(query, binary=True).fetchone()
        return np.frombuffer(packed or b"", ">i8").astype(np.int64)

    def lock_name(self, name: str) -> None:
        self.execute(f"SELECT pg_advisory_xact_lock({_number(name)})")

    def insert(self, table: str, frame: pl.DataFrame) -> None:
        spelt = frame.with_columns(
            ("\\x" + series.bin.encode("hex")).alias(series.name) for series in frame if series.dtype == pl.Binary
        )
        columns = ", ".join(map(self.quote, frame.columns))
        with self.connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)") as copy:
            copy.write(spelt.write_csv(include_header=False, quote_style="non_numeric"))

    def replace_rows(self, relation: Relation, added: Mapping[str, str], frames: Iterable[pl.DataFrame]) -> None:
        # Readers pass this lock. Without it, two writers at once would each leave their rows in the table.
        self.execute(f"LOCK TABLE {self.table(relation.name)} IN {'ACCESS ' if added else ''}EXCLUSIVE MODE")
        super().replace_rows(relation, added, frames)

    def replace_table(self, relation: Relation, definition: Definition, frames: Iterable[pl.DataFrame]) -> None:
        """The table itself stays, and so its grants do."""
        for column in relation.all_columns:
            self.execute(f"ALTER TABLE {self.table(relation.name)} DROP COLUMN {self.quote(column)}")
        self.replace_rows(relation, definition.columns, frames)
