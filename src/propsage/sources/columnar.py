"""Parquet and Arrow files. Both say how much they hold, which is checked before any of it is unpacked."""

import struct
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from propsage.arrays import spool
from propsage.sources.arrow_sizes import declared_size
from propsage.sources.arrow_types import is_pandas_type, is_plain
from propsage.sources.frames import LIBRARY_ERRORS, plain
from propsage.sources.limits import Budget, check_width
from propsage.sources.packing import damaged
from propsage.sources.request import Request

_DAMAGE = (*LIBRARY_ERRORS, OSError, ValueError, KeyError, struct.error)
_ROW_NUMBERS = "__index_level_0__"  # pandas' name for an index that has none


def is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\0" in start


def read_parquet(source: bytes | Path, place: str, request: Request) -> Iterator[pl.DataFrame]:
    """The file's rows, in pieces of whole row groups."""
    try:
        metadata = pq.read_metadata(pa.BufferReader(source) if isinstance(source, bytes) else source)
        check_width(metadata.num_columns, place)
        _spend_declared(metadata, place, request.budget)
        schema = metadata.schema.to_arrow_schema()
        start = 0
        for piece in _pieces(source, metadata, schema):
            frame = _frame(piece, place, request)
            yield _with_range_index(frame, schema, start, metadata.num_rows)
            start += frame.height
    except _DAMAGE as error:
        raise damaged(place, "a Parquet file", error) from None


def read_arrow(data: bytes, place: str, request: Request) -> pl.DataFrame:
    try:
        reader = pa.ipc.open_file(data)
        values, size = declared_size(data)
        request.budget.spend_values(values, place)
        request.budget.spend_bytes(size, place, values)
        table = reader.read_all()
        table.validate(full=True)  # Polars trusts the offsets that it is given
        return _with_range_index(_frame(table, place, request), table.schema, 0, table.num_rows)
    except _DAMAGE as error:
        raise damaged(place, "an Arrow file", error) from None


def _spend_declared(metadata: pq.FileMetaData, place: str, budget: Budget) -> None:
    widths = [metadata.schema.column(position).length for position in range(metadata.num_columns)]
    values = 0
    size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for position, width in enumerate(widths):
            chunk = group.column(position)
            values += chunk.num_values  # which counts the items of lists
            size += max(chunk.total_uncompressed_size, width * chunk.num_values)
    values = max(values, metadata.num_rows * metadata.num_columns)
    budget.spend_values(values, place)
    budget.spend_bytes(size, place, values)


def _frame(piece: pl.DataFrame | pa.Table, place: str, request: Request) -> pl.DataFrame:
    """Rows share a dictionary's text when they are read, but not in later steps, so it is counted once for each."""
    frame = plain(piece, place, request.notes).drop(_ROW_NUMBERS, strict=False)
    request.budget.spend_bytes(sum(map(_text_bytes, frame)), place, frame.height * frame.width)
    return frame


def _text_bytes(column: pl.Series) -> int:
    if column.dtype in (pl.List, pl.Array):
        return _text_bytes(column.explode(empty_as_null=False))
    if column.dtype == pl.Struct:
        return sum(map(_text_bytes, column.struct.unnest()))
    if column.dtype in (pl.String, pl.Binary):
        return int(column.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
    return 0


def _pieces(source: bytes | Path, metadata: pq.FileMetaData, schema: pa.Schema) -> Iterator[pl.DataFrame | pa.Table]:
    """Polars is the quicker reader, but it panics on unusual types, and overflows on INT96 times after 2262."""
    group_rows = max(metadata.row_group(0).num_rows, 1) if metadata.num_row_groups else 1
    wanted_rows = 8 * spool.PIECE // max(metadata.num_columns, 8)
    size = group_rows * max(1, wanted_rows // group_rows)
    leaves = [metadata.schema.column(position) for position in range(metadata.num_columns)]
    if all(map(_polars_reads, schema)) and all(leaf.physical_type != "INT96" for leaf in leaves):
        rows = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        for span in spool.spans(metadata.num_rows, size):
            yield rows.slice(span.start, size).collect().rechunk()
        return
    with pq.ParquetFile(
        pa.BufferReader(source) if isinstance(source, bytes) else source,
        read_dictionary=[leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.path == leaf.name],
        coerce_int96_timestamp_unit="us",
    ) as file:
        yield from file.iter_batches(size) if metadata.num_rows else [file.read()]


def _polars_reads(field: pa.Field) -> bool:
    dtype = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return is_plain(dtype) and not is_pandas_type(field)


def _with_range_index(frame: pl.DataFrame, schema: pa.Schema, start: int, total: int) -> pl.DataFrame:
    """pandas saves a named index of evenly spaced ids as a range in the metadata, and not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in frame.columns:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == total:  # or else another program has changed the rows and kept the metadata
                own = ids[start : start + frame.height]
                column = pl.int_range(own.start, own.stop, own.step, eager=True)
                frame.insert_column(0, column.alias(str(index["name"])))
    return frame
