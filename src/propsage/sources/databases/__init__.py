"""SQLite, DuckDB, PostgreSQL, MySQL and MariaDB."""

from propsage.sources.databases.address import Address, is_url, local_path, parse_url, redact
from propsage.sources.databases.connections import describe_failure
from propsage.sources.databases.probe import database_engine, is_sidecar, sqlite_application_id
from propsage.sources.databases.reading import open_database, read_database

__all__ = [
    "Address",
    "database_engine",
    "describe_failure",
    "is_sidecar",
    "is_url",
    "local_path",
    "open_database",
    "parse_url",
    "read_database",
    "redact",
    "sqlite_application_id",
]
