"""Reading tables from wherever they live, and writing results back."""

from propsage.sources.databases import local_path, redact
from propsage.sources.outputs import KeyOrigin, check_not_an_input, check_output, write_table
from propsage.sources.reading import read, read_table

__all__ = [
    "KeyOrigin",
    "check_not_an_input",
    "check_output",
    "local_path",
    "read",
    "read_table",
    "redact",
    "write_table",
]
