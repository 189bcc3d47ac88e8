"""MySQL and MariaDB."""

import os
import secrets
import ssl
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from propsage.errors import DataError, nearest
from propsage.extras import load
from propsage.sources.databases.address import Address
from propsage.sources.databases.columns import Column, Family
from propsage.sources.databases.engine import CONNECT_SECONDS, STANDARD_TYPES, Definition, Engine
from propsage.sources.databases.relations import Name, Relation
from propsage.sources.marks import COMMENT

_TLS_OPTIONS = ("ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "ssl_key_password")
_OPTIONS = ("user", "password", "unix_socket", "charset", *_TLS_OPTIONS)
_TLS_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
# The server's codes for: a table, a column or a view's function denied; a broken view, or one whose definer is gone;
# a missing storage engine or tablespace; and text that the column's character set lacks.
_REFUSALS = (1142, 1143, 1370, 1356, 1449, 1286, 1814, 1932, 1267, 1270, 1271)
# The protocol's codes for the types in a query's result.
_RESULT_TYPES = {4: "float", 5: "double", 7: "timestamp", 10: "date", 12: "datetime", 16: "bit", 246: "decimal"}
_RESULT_TYPES |= dict.fromkeys((1, 2, 3, 8, 9, 13), "int")
_LOCK_SECONDS = 365 * 86_400


def _tls_arguments(address: Address) -> dict[str, Any]:
    """PyMySQL's arguments for TLS. Any TLS option verifies the certificate and the host, unless `ssl_mode` says less.

    PyMySQL's own `ssl_ca` verifies nothing, so it is given a whole context.
    """
    options = {name: value for name, value in address.options.items() if name in _TLS_OPTIONS}
    mode = options.get("ssl_mode", "verify_identity" if options else "preferred").lower()
    if mode not in _TLS_MODES:
        raise DataError(f"{address.shown} has the ssl_mode {mode!r}. {nearest(mode, _TLS_MODES)}")
    if mode in ("disabled", "preferred"):
        if len(options) > 1:
            raise DataError(f"{address.shown} gives certificates, which the ssl_mode {mode} would not use.")
        return {"ssl_disabled": mode == "disabled"}
    files = {name: Path(options[name]).expanduser() for name in ("ssl_ca", "ssl_cert", "ssl_key") if name in options}
    try:
        context = ssl.create_default_context(cafile=files.get("ssl_ca"))
        if "ssl_cert" in files:
            context.load_cert_chain(files["ssl_cert"], files.get("ssl_key"), options.get("ssl_key_password", ""))
    except OSError as error:
        named = ", ".join(map(str, files.values()))
        raise DataError(f"The certificates for {address.shown} ({named}) cannot be read: {error.strerror}.") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the certificates that MySQL makes for itself fail it
    context.check_hostname = mode == "verify_identity"
    if mode == "required" and "ssl_ca" not in files:
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}


class MySQL(Engine):
    # A MERGE table repeats other tables' rows, as a view does.
    COLUMNS = """
        SELECT c.table_schema, c.table_name,
               IF(t.table_type = 'VIEW' OR t.engine = 'MRG_MyISAM', 'view', 'table'), c.table_schema = DATABASE(),
               c.column_name, c.data_type, CONCAT_WS(' COLLATE ', c.column_type, c.collation_name), TRUE
        FROM information_schema.columns c JOIN information_schema.tables t
          ON t.table_schema = c.table_schema AND CAST(t.table_name AS BINARY) = CAST(c.table_name AS BINARY)
        WHERE c.table_schema IN {schemas} AND t.table_schema IN {schemas} AND t.table_type <> 'SEQUENCE'
        ORDER BY 1, 2, c.ordinal_position
    """
    # MariaDB adds a hidden column to the key of a table that keeps its rows' versions.
    KEYS = """
        SELECT table_schema, table_name, constraint_name, column_name,
               referenced_table_schema, referenced_table_name, referenced_column_name
        FROM information_schema.key_column_usage
        WHERE table_schema IN {schemas} AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
          AND NOT (column_name = 'row_end' AND (table_schema, table_name) IN (
              SELECT table_schema, table_name FROM information_schema.tables WHERE table_type = 'SYSTEM VERSIONED'))
        ORDER BY 1, 2, 3, ordinal_position
    """
    MARKED = """
        SELECT table_schema, table_name FROM information_schema.tables
        WHERE table_schema IN {schemas} AND table_comment = '{comment}'
    """
    QUOTE = "`"
    PLACEHOLDER = "%s"
    TYPES: ClassVar[dict[Family, str]] = STANDARD_TYPES | {
        "timestamp": "DATETIME(6)",
        "zoned": "DATETIME(6)",
        "binary": "LONGBLOB",
        "text": "LONGTEXT CHARACTER SET utf8mb4",
    }
    MAX_NAME_BYTES = 64

    def connect(self, *, writing: bool) -> None:
        pymysql = load("pymysql", "mysql", "A MySQL or MariaDB database")
        address = self.address
        self.errors = (pymysql.Error,)
        self.default_schema = address.database
        if not address.database:
            raise DataError(f"{address.shown} names no database. Add it after the host, as in mysql://host/shop.")
        for option in sorted(address.options.keys() - set(_OPTIONS)):
            raise DataError(f"{address.shown} has the option {option!r}. {nearest(option, _OPTIONS)}")
        charset = address.options.get("charset", "utf8mb4")
        if pymysql.charset.charset_by_name(charset) is None:
            raise DataError(f"{address.shown} has the charset {charset!r}, which is not known. Leave it out.")
        types = pymysql.constants.FIELD_TYPE
        times = (types.DATE, types.DATETIME, types.TIMESTAMP)  # left as text, and parsed a column at a time
        try:
            self.connection = pymysql.connect(
                host=address.host,
                port=address.port or 0,
                unix_socket=address.options.get("unix_socket"),
                user=address.user,
                password=(address.password or os.environ.get("MYSQL_PWD", "")).encode(),
                database=address.database,
                charset=charset,
                sql_mode="STRICT_ALL_TABLES",  # otherwise a value that does not fit is cut short in silence
                conv={kind: convert for kind, convert in pymysql.converters.conversions.items() if kind not in times},
                connect_timeout=CONNECT_SECONDS,
                cursorclass=pymysql.cursors.SSCursor,
                **_tls_arguments(address),
            )
        except RuntimeError as error:  # how it asks for a package that some ways of logging in need
            raise DataError(f"{address.shown} cannot be opened: {error}.") from None
        self.execute("SET time_zone = '+00:00', sql_select_limit = 18446744073709551615")
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        # The snapshot is taken when the first row is read. By then, trying each table's query has locked it.
        self.execute("START TRANSACTION" if writing else "START TRANSACTION READ ONLY")

    def execute(self, sql: str) -> Any:
        cursor = self.connection.cursor()
        cursor.execute(sql)
        return cursor

    def _schemas(self) -> str:
        return str(self.connection.escape((self.default_schema, *self.address.schemas)))

    def column_rows(self) -> list[Any]:
        return self.rows(self.COLUMNS.format(schemas=self._schemas()))

    def key_rows(self) -> list[Any]:
        return self.rows(self.KEYS.format(schemas=self._schemas()))

    def marked_rows(self) -> list[Any]:
        return self.rows(self.MARKED.format(schemas=self._schemas(), comment=COMMENT))

    def describe(self, query: str) -> list[tuple[str, Column]]:
        """Text and bytes share their codes, so both count as text, and the driver tells them apart."""
        with self.execute(query) as cursor:
            return [(name, Column(_RESULT_TYPES.get(code, "text"), "")) for name, code, *_ in cursor.description]

    def refusal(self, query: str) -> str | None:
        """The catalog lists a column on which the user has any privilege, even if that is not SELECT."""
        try:
            self.rows(query)
        except self.errors as error:
            if error.args[0] not in _REFUSALS:
                raise
            return str(error.args[1])
        return None

    def selected(self, expression: str, column: Column) -> str:
        if column.type_name == "float":
            return f"{expression} + 0e0"  # as a double, since the server prints only six digits of a float
        return f"{expression} + 0" if column.type_name == "bit" else expression

    def typed(self, series: pl.Series, column: Column) -> pl.Series:
        return series.cast(pl.Float32) if column.type_name == "float" else super().typed(series, column)

    def fingerprint(self, columns: Sequence[tuple[str, Column]]) -> str:
        parts = ", ".join(f"IFNULL(HEX(CAST({expression} AS BINARY)), 'n')" for expression, _ in columns)
        return f"CAST(CONV(LEFT(SHA2(CONCAT_WS(',', {parts}), 256), 16), 16, -10) AS SIGNED)"

    def lock_name(self, name: str) -> None:
        """It outlasts a commit. Names are shared by the whole server, and have at most 64 characters."""
        if self.rows(f"SELECT GET_LOCK(SHA2({self.connection.escape(name)}, 256), {_LOCK_SECONDS})") != [(1,)]:
            raise DataError(f"{self.address.shown} refused the lock that keeps two runs apart. Try again.")

    def define(self, table: str, definition: Definition) -> None:
        comment = f" COMMENT = '{COMMENT}'" if definition.marked else ""
        self.execute(f"CREATE TABLE {table} ({self.column_list(definition)}){comment}")

    @contextmanager
    def _draft(self, name: Name, *, exists: bool) -> Iterator[str]:
        """A name for a table to make and fill, which is then renamed. MySQL cannot undo CREATE, ALTER or DROP."""
        table = self.table(name)
        draft = self.quote(name.schema, f"propsage_{secrets.token_hex(6)}")
        retired = self.quote(name.schema, f"propsage_{secrets.token_hex(6)}")
        try:
            yield draft
            self.execute("COMMIT")
            self.execute(f"RENAME TABLE {f'{table} TO {retired}, ' if exists else ''}{draft} TO {table}")
        finally:
            if self.connection.open:
                self.execute(f"DROP TABLE IF EXISTS {draft}, {retired}")

    def create(self, name: Name, definition: Definition, frames: Iterable[pl.DataFrame]) -> None:
        with self._draft(name, exists=False) as draft:
            self.define(draft, definition)
            self.fill(draft, frames)

    def replace_rows(self, relation: Relation, added: Mapping[str, str], frames: Iterable[pl.DataFrame]) -> None:
        """New columns stay, empty, if the rows then fail. A table with no transactions is swapped for a copy."""
        table = self.table(relation.name)
        if self.has_transactions(relation.name):
            super().replace_rows(relation, added, frames)
            return
        with self._draft(relation.name, exists=True) as draft:
            self.execute(f"CREATE TABLE {draft} LIKE {table}")
            self.add_columns(draft, added)
            self.fill(draft, frames)

    def has_transactions(self, name: Name) -> bool:
        query = f"""
            SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e ON e.engine = t.engine
            WHERE t.table_schema = {self.connection.escape(name.schema)} AND e.transactions = 'YES'
              AND t.table_name = {self.connection.escape(name.table)}
        """
        return bool(self.rows(query))

    def replace_table(self, relation: Relation, definition: Definition, frames: Iterable[pl.DataFrame]) -> None:
        """Grants and views go by the table's name, so they stay."""
        with self._draft(relation.name, exists=True) as draft:
            self.define(draft, definition)
            self.fill(draft, frames)
