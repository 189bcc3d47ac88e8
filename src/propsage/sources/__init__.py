"""Reading tables from wherever they live, and writing results back."""

from propsage.sources.databases import redact
from propsage.sources.reading import read, read_table
from propsage.sources.writing import check_output, write_table

__all__ = ["check_output", "read", "read_table", "redact", "write_table"]
