"""SQLite, DuckDB, PostgreSQL, MySQL and MariaDB."""

from propsage.sources.databases.address import Address, is_url, parse_url, redact
from propsage.sources.databases.probe import database_engine, is_sidecar, sqlite_application_id
from propsage.sources.databases.transfer import check_destination, read_database, write_database

__all__ = [
    "Address",
    "check_destination",
    "database_engine",
    "is_sidecar",
    "is_url",
    "parse_url",
    "read_database",
    "redact",
    "sqlite_application_id",
    "write_database",
]
