"""What the tables mean: keys, times, links and column kinds. People read and edit it as YAML."""

from propsage.schema.file import read_schema, schema_text, write_schema
from propsage.schema.findings import ColumnFacts, Discovery, Hidden, LinkFacts, TableFacts
from propsage.schema.records import (
    DAY_FIRST,
    DECIMAL_COMMA,
    DECIMAL_POINT,
    KEEP_NA,
    MONTH_FIRST,
    NEVER,
    NUMERIC_TIMES,
    STEPS,
    Kind,
    Link,
    PartialSchema,
    PartialTable,
    Period,
    Schema,
    TableSchema,
    split_format,
)

__all__ = [
    "DAY_FIRST",
    "DECIMAL_COMMA",
    "DECIMAL_POINT",
    "KEEP_NA",
    "MONTH_FIRST",
    "NEVER",
    "NUMERIC_TIMES",
    "STEPS",
    "ColumnFacts",
    "Discovery",
    "Hidden",
    "Kind",
    "Link",
    "LinkFacts",
    "PartialSchema",
    "PartialTable",
    "Period",
    "Schema",
    "TableFacts",
    "TableSchema",
    "read_schema",
    "schema_text",
    "split_format",
    "write_schema",
]
