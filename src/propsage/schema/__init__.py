"""What the tables mean: keys, times, links and column kinds. People read and edit it as YAML."""

from propsage.schema.file import read_schema, schema_text, write_schema
from propsage.schema.findings import ColumnFacts, Discovery, LinkFacts, TableFacts
from propsage.schema.records import (
    DAY_FIRST,
    DECIMAL_COMMA,
    DECIMAL_POINT,
    KEEP_NA,
    MONTH_FIRST,
    STEPS,
    Kind,
    Link,
    PartialSchema,
    PartialTable,
    Schema,
    TableSchema,
)

__all__ = [
    "DAY_FIRST",
    "DECIMAL_COMMA",
    "DECIMAL_POINT",
    "KEEP_NA",
    "MONTH_FIRST",
    "STEPS",
    "ColumnFacts",
    "Discovery",
    "Kind",
    "Link",
    "LinkFacts",
    "PartialSchema",
    "PartialTable",
    "Schema",
    "TableFacts",
    "TableSchema",
    "read_schema",
    "schema_text",
    "write_schema",
]
