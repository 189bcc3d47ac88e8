"""SQLite, DuckDB, PostgreSQL, MySQL and MariaDB."""

from propsage.sources.databases.address import Address, is_url, parse_url, redact
from propsage.sources.databases.transfer import check_destination, read_database, write_database

__all__ = ["Address", "check_destination", "is_url", "parse_url", "read_database", "redact", "write_database"]
