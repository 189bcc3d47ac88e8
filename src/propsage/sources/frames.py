"""Typed tables: pandas, Polars and Arrow frames, and Parquet and Arrow files."""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from propsage.arrays import spool
from propsage.errors import DataError, Note
from propsage.sources.layout import usable_names
from propsage.sources.limits import MAX_NESTING, check_values, check_width, too_deep
from propsage.sources.packing import damaged
from propsage.tables import match_names
from propsage.values.text import spelling

_READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError)


def column_of(name: str, values: list[Any], place: str) -> pl.Series:
    """Python values as a column: typed if they are all of one type, and as their text if not."""
    try:
        array = pa.array(values, from_pandas=True)
        if _depth(array.type) > MAX_NESTING:
            raise too_deep(f"{place}, column {name!r},")
        return pl.Series(name, array)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return pl.Series(name, [_as_text(value) for value in values], dtype=pl.String)


def _as_text(value: object) -> str | None:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return None if value is None or value != value else str(value).encode(errors="replace").decode()


def _from_pandas(frame: Any, place: str) -> pl.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    found = [*((name, frame.index.get_level_values(name)) for name in named), *frame.items()]
    names = usable_names([str(name) for name, _ in found], place)
    columns = []
    for name, (_, column) in zip(names, found, strict=True):
        if column.dtype == object:
            columns.append(column_of(name, column.where(column.notna(), None).tolist(), place))
        else:
            foreign = column.dtype.name.startswith(("period", "interval", "complex", "Sparse"))
            columns.append(pl.Series(name, pa.array(column.astype("string") if foreign else column, from_pandas=True)))
    return pl.DataFrame(columns)


def _depth(dtype: pa.DataType) -> int:
    level, depth = [dtype], 0
    while level := [outer.field(at).type for outer in level for at in range(outer.num_fields)]:
        depth += 1
    return depth


def _flat(column: pl.Series, place: str) -> list[pl.Series]:
    """A record's fields as columns named record.field, and categorical or Python objects as text."""
    if column.dtype.is_nested() and _depth(column.clear().to_arrow().type) > MAX_NESTING:
        raise too_deep(f"{place}.{column.name}")
    if column.dtype == pl.Struct:
        fields = (field.alias(f"{column.name}.{field.name}") for field in column.struct.unnest())
        return [flat for field in fields for flat in _flat(field, place)]
    if column.dtype == pl.Object:
        return [column_of(column.name, [_as_text(value) for value in column], place).cast(pl.String)]
    return [column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum, pl.Null) else column]


def plain(frame: pl.DataFrame, place: str) -> pl.DataFrame:
    if not frame.width:
        raise DataError(f"{place} has no columns.")
    columns = [flat for column in frame for flat in _flat(column, place)]
    check_width(len(columns), place)
    names = usable_names([column.name for column in columns], place)
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def is_frame(source: object) -> bool:
    return isinstance(source, pl.LazyFrame) or hasattr(source, "__arrow_c_stream__")


def from_frame(source: Any, place: str) -> pl.DataFrame:
    """A pandas, Polars or Arrow frame, a list of rows or a mapping of columns, as a Polars frame."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        return plain(_from_pandas(source, place), place)
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, list) and all(isinstance(row, dict) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        check_width(len(names), place)
        source = {name: [row.get(name) for row in source] for name in names}
    if isinstance(source, dict) and all(isinstance(values, list) for values in source.values()):
        if len({len(values) for values in source.values()}) > 1:
            raise DataError(f"The columns of {place} are not all of one length.")
        source = pl.DataFrame([column_of(str(name), values, place) for name, values in source.items()])
    if not is_frame(source):
        raise DataError(f"{place} is a {type(source).__name__}. Give a path, or a pandas, Polars or Arrow frame.")
    return plain(source if isinstance(source, pl.DataFrame) else pl.DataFrame(source), place)


def read_parquet(source: bytes | Path, place: str) -> Iterator[pl.DataFrame]:
    """The file's rows, in pieces of whole row groups."""
    try:
        layout = pyarrow.parquet.read_metadata(pa.BufferReader(source) if isinstance(source, bytes) else source)
        check_width(layout.num_columns, place)
        check_values(layout.num_rows * layout.num_columns, place)
        rows = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        rows = rows.drop("__index_level_0__", strict=False)  # the row numbers that pandas adds
        group = layout.row_group(0).num_rows or 1 if layout.num_row_groups else 1
        size = group * max(1, 8 * spool.PIECE // max(layout.num_columns, 8) // group)
        for span in spool.spans(layout.num_rows, size):
            yield plain(rows.slice(span.start, size).collect().rechunk(), place)
    except _READ_ERRORS as error:
        raise damaged(place, "a Parquet file", error) from None


def read_arrow(data: bytes, place: str) -> pl.DataFrame:
    try:
        return plain(pl.read_ipc(io.BytesIO(data)), place)
    except _READ_ERRORS as error:
        raise damaged(place, "an Arrow file", error) from None


def collect(pieces: Iterable[pl.DataFrame], place: str, notes: list[Note]) -> pl.DataFrame:
    """`stack` for parts that are read one after another. A large table ends up on disk, memory-mapped."""
    return stack(spool.frames(pieces), place, notes)


def stack(parts: list[pl.DataFrame], place: str, notes: list[Note]) -> pl.DataFrame:
    """The parts of one table, in order. A column whose type differs between them becomes text."""
    if len(parts) == 1:
        return parts[0]
    types: dict[str, set[pl.DataType]] = {}
    for at, part in enumerate(parts):
        parts[at] = part = part.rename({own: known for known, own in match_names(types, part.columns).items()})
        for column in part:
            types.setdefault(column.name, set()).add(column.dtype)
    for name in types:
        if count := sum(part.height for part in parts if name not in part.columns):
            notes.append(
                Note("coerced", f"{place}.{name}", f"absent from parts with {count:,} rows, and empty there", count)
            )
    mixed = {name for name, found in types.items() if len(found) > 1}
    alike = [part.with_columns(spelling(column) for column in part if column.name in mixed) for part in parts]
    return pl.concat(alike, how="diagonal")
