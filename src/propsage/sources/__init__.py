"""Reading tables from wherever they live, and writing results back."""

from propsage.sources.databases import local_path, redact
from propsage.sources.fingerprints import Fingerprinted
from propsage.sources.outputs import (
    Appender,
    KeyOrigin,
    Naming,
    Output,
    appending,
    check_not_an_input,
    check_output,
    write_table,
)
from propsage.sources.reading import open_tables, read, read_table

__all__ = [
    "Appender",
    "Fingerprinted",
    "KeyOrigin",
    "Naming",
    "Output",
    "appending",
    "check_not_an_input",
    "check_output",
    "local_path",
    "open_tables",
    "read",
    "read_table",
    "redact",
    "write_table",
]
