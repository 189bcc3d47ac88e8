"""Format 2 of a store: its tables, which are the same in SQLite and PostgreSQL, and what is asked of either."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from propsage.sources.stores import HEAD_TABLE

FORMAT = 2
MOST_LISTED = 400  # values in one IN list

# Each engine fills in its own words. A write's columns are those of `segments.COLUMNS`.
_TABLES = (
    f"""CREATE TABLE {HEAD_TABLE} (
        id INTEGER PRIMARY KEY,         -- there is one row, and writers take turns to change it
        format INTEGER NOT NULL,
        position BIGINT NOT NULL,       -- of the newest write or deletion
        token BIGINT NOT NULL,          -- of the newest epoch
        last_deletion BIGINT NOT NULL,
        packed BIGINT NOT NULL,         -- writes up to this position are in segments, and later ones in the log
        sweep_due BIGINT NOT NULL,      -- once `packed` is here, the segments are searched for superseded writes
        receipts BIGINT NOT NULL,       -- how many there have been
        described BIGINT NOT NULL,      -- it changes whenever the descriptions do
        clock {{bytes}} NOT NULL        -- a JSON list of times
    )""",
    f"INSERT INTO {HEAD_TABLE} VALUES (1, {FORMAT}, 0, 0, 0, 0, 0, 0, 0, '[]')",
    # A connection's first write begins an epoch. A log that is restored and written again thus has other tokens.
    "CREATE TABLE epochs (position BIGINT PRIMARY KEY, token BIGINT NOT NULL)",
    """CREATE TABLE log (
        position {serial} PRIMARY KEY,
        name TEXT NOT NULL,             -- of the row's table
        identity {bytes} NOT NULL,      -- 16 bytes
        received BIGINT,                -- on the data's clock; NULL if no scored example came before
        steps BOOLEAN NOT NULL,         -- whether that clock counted steps
        whole BOOLEAN NOT NULL,
        is_patch BOOLEAN NOT NULL,
        restarts BOOLEAN NOT NULL,
        content {bytes} NOT NULL,       -- the row's values as a JSON object
        readable BOOLEAN NOT NULL DEFAULT TRUE
    )""",
    "CREATE INDEX log_by_identity ON log (identity)",
    "CREATE TABLE segments (last_position {serial} PRIMARY KEY, content {bytes} NOT NULL)",
    """CREATE TABLE packed_rows (
        prefix BIGINT NOT NULL,         -- the first 8 bytes of an identity
        segment BIGINT NOT NULL,        -- the last position of a segment that has a write of it
        PRIMARY KEY (prefix, segment)
    ) {clustered}""",
    """CREATE TABLE descriptions (
        id BIGINT PRIMARY KEY,
        recency BIGINT NOT NULL,        -- the highest of a name gives `log.identity`
        name TEXT NOT NULL,
        salt BIGINT NOT NULL,
        schema TEXT NOT NULL,           -- JSON
        labels TEXT NOT NULL            -- a JSON list of columns
    )""",
    """CREATE TABLE tombstones (
        position BIGINT NOT NULL,
        description BIGINT NOT NULL,
        digest {bytes} NOT NULL,
        PRIMARY KEY (position, description)
    ) {clustered}""",
    "CREATE TABLE receipts (id {serial} PRIMARY KEY, name {bytes} NOT NULL UNIQUE, content {bytes} NOT NULL)",
)


@dataclass
class Head:
    """The one row that says how far the log goes."""

    position: int
    token: int
    last_deletion: int
    packed: int
    sweep_due: int
    receipts: int
    described: int
    clock: bytes


HEAD_COLUMNS = tuple(Head.__annotations__)
READ_HEAD = f"SELECT {', '.join(HEAD_COLUMNS)} FROM {HEAD_TABLE} WHERE id = 1"


class Sql(Protocol):
    """A connection to either engine. Statements have a question mark for each parameter."""

    WORDS: ClassVar[dict[str, str]]  # for the gaps in the tables' definitions
    ERASE: ClassVar[str]  # the start of a statement that takes values out of the log, up to its WHERE

    def run(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        """The statement's rows, if it has any."""

    def insert(self, table: str, columns: Sequence[str], records: Sequence[Sequence[object]]) -> None: ...


def create_tables(sql: Sql) -> None:
    for statement in _TABLES:
        sql.run(statement.format(**sql.WORDS))


def run_among(sql: Sql, statement: str, values: Sequence[object], *before: object) -> list[Any]:
    """Run a statement that ends in `IN {}` for any number of values. `before` has its other parameters."""
    pieces = (values[start : start + MOST_LISTED] for start in range(0, len(values), MOST_LISTED))
    return [row for piece in pieces for row in sql.run(statement.format(marks(len(piece))), (*before, *piece))]


def marks(count: int) -> str:
    """Room for some parameters.

    >>> marks(3)
    '(?, ?, ?)'
    """
    return f"({', '.join('?' * count)})"
