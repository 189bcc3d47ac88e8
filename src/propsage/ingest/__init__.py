"""The one way that rows enter a graph, in a fit, in `predict` and in the server."""

from propsage.ingest.columns import TIME_LIMIT, hour_and_weekday, read_column, read_labels, read_times
from propsage.ingest.encoders import encode, fit_encoding
from propsage.ingest.growth import (
    add_tables,
    attach_values,
    encode_labels,
    forget_rows,
    note_links,
    remove_rows,
    restore_rows,
    with_labels,
)
from propsage.ingest.identity import checked_keys, identify, key_digests, named_digests
from propsage.ingest.numbering import add_keys
from propsage.ingest.parsing import Parsed, known_from, parse, parse_tables
from propsage.ingest.plan import Frames, IngestPlan, LabelColumns
from propsage.ingest.receiving import Received, amend, receive
from propsage.ingest.recording import RecordedColumn, read_recorded, record

__all__ = [
    "TIME_LIMIT",
    "Frames",
    "IngestPlan",
    "LabelColumns",
    "Parsed",
    "Received",
    "RecordedColumn",
    "add_keys",
    "add_tables",
    "amend",
    "attach_values",
    "checked_keys",
    "encode",
    "encode_labels",
    "fit_encoding",
    "forget_rows",
    "hour_and_weekday",
    "identify",
    "key_digests",
    "known_from",
    "named_digests",
    "note_links",
    "parse",
    "parse_tables",
    "read_column",
    "read_labels",
    "read_recorded",
    "read_times",
    "receive",
    "record",
    "remove_rows",
    "restore_rows",
    "with_labels",
]
