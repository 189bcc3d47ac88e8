"""Frames from pandas, Polars, Arrow and Python as plain Polars frames, and the parts of a table as one frame."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa

from propsage.arrays import spool
from propsage.errors import DataError, Note, plural
from propsage.sources.arrow_types import check_nesting, column_of, from_arrow, from_field, from_polars
from propsage.sources.layout import usable_names
from propsage.sources.limits import MAX_NESTING, check_density, check_width, too_deep
from propsage.sources.packing import first_line
from propsage.tables import match_names
from propsage.values.text import spelling

LIBRARY_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException)

_MANY_KEYS = "Its records have many different keys. Give the keys as values, or the records as text."

_Columns = Iterator[tuple[str, Callable[[], pl.Series]]]  # each column's name, and how to convert it


def plain(source: Any, place: str, notes: list[Note] | None = None) -> pl.DataFrame:
    """A Polars or pandas frame, or an Arrow table or batch, with only the types that `arrow_types` lists as results.

    A record's fields become columns named record.field. A column that cannot be read is left out with a note, or is
    an error if there are no `notes` to add to.
    """
    columns: list[pl.Series] = []
    for name, convert in _columns(source, place):
        try:
            columns += _flattened(convert().alias(name), place)
        except (*LIBRARY_ERRORS, ValueError, TypeError, OverflowError, ImportError) as error:
            reason = first_line(error)
            if notes is None:
                raise DataError(f"{place}.{name} cannot be read ({reason}). Convert it to text or drop it.") from None
            if (note := Note("dropped", f"{place}.{name}", f"the column cannot be read ({reason})")) not in notes:
                notes.append(note)
    if not columns:
        raise DataError(f"{place} has no columns.")
    check_width(len(columns), place)
    names = usable_names([column.name for column in columns], place)
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def _columns(source: Any, place: str) -> _Columns:
    if isinstance(source, pl.DataFrame):
        for series in source:
            yield series.name, partial(from_polars, series, place)
    elif isinstance(source, pa.Table | pa.RecordBatch):
        for field, array in zip(source.schema, source.columns, strict=True):
            check_nesting(field.type, f"{place}.{field.name}")
            yield field.name, partial(from_field, field, array)
    else:
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        for name, column in [*((level, source.index.get_level_values(level)) for level in levels), *source.items()]:
            yield str(name), partial(_from_pandas, str(name), column, place)


def _from_pandas(name: str, column: Any, place: str) -> pl.Series:
    if column.dtype.name == "category" and column.dtype.categories.dtype.name.startswith(("object", "interval")):
        column = column.astype(object)
    if column.dtype == object:
        values = [value if present else None for value, present in zip(column, column.notna(), strict=True)]
        return column_of(name, values, place)
    if column.dtype.name.startswith(("complex", "Sparse")):
        column = column.astype("string")
    return from_arrow(name, pa.array(column, from_pandas=True))


def _flattened(column: pl.Series, place: str) -> list[pl.Series]:
    if column.dtype == pl.Struct:
        fields = (field.alias(f"{column.name}.{field.name}") for field in column.struct.unnest())
        return [flat for field in fields for flat in _flattened(field, place)]
    return [column.cast(pl.String) if column.dtype == pl.Null else column]


def is_frame(source: object) -> bool:
    return isinstance(source, pl.LazyFrame) or hasattr(source, "__arrow_c_stream__")


def column_names(frame: Any) -> list[str]:
    """The names of a frame's columns, without reading it, as a stream can be read only once."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.collect_schema().names()
    if hasattr(frame, "index") and hasattr(frame, "columns"):  # pandas, whose named indexes count as columns
        return [str(name) for name in (*frame.index.names, *frame.columns) if name is not None]
    if isinstance(schema := getattr(frame, "schema", None), pa.Schema):
        return list(schema.names)
    return list(map(str, getattr(frame, "columns", ())))


def from_frame(source: Any, place: str, notes: list[Note] | None = None) -> pl.DataFrame:
    """`plain` for any frame, a list of rows or a mapping of columns."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, list) and all(isinstance(row, dict) for row in source):
        names = dict.fromkeys(chain.from_iterable(source))
        check_width(len(names), place)
        check_density(*_cells(source, len(source), place), place, _MANY_KEYS)
        source = {name: [row.get(name) for row in source] for name in names}
    if isinstance(source, dict) and all(isinstance(values, list) for values in source.values()):
        if len({len(values) for values in source.values()}) > 1:
            raise DataError(f"The columns of {place} are not all of one length.")
        source = pl.DataFrame([column_of(str(name), values, place) for name, values in source.items()])
    if not is_frame(source):
        raise DataError(f"{place} is a {type(source).__name__}. Give a path, or a pandas, Polars or Arrow frame.")
    pandas = sys.modules.get("pandas")
    if isinstance(source, pl.DataFrame) or (pandas and isinstance(source, pandas.DataFrame)):
        return plain(source, place, notes)
    try:
        table = pa.table(source)
    except pa.ArrowException:
        raise DataError(f"{place} is a {type(source).__name__}, and not a table. Give a whole frame.") from None
    return plain(table, place, notes)


def _cells(values: list[Any], rows: int, place: str, depth: int = 0) -> tuple[int, int]:
    """How many cells some JSON values take in a column of `rows` rows, and how many of those they fill.

    Each key of any record, however deeply it is nested, becomes a column with a cell in every row.
    """
    if depth > MAX_NESTING + 1:
        raise too_deep(place)
    types = set(map(type, values))
    children: list[tuple[list[Any], int]] = []
    if list in types:
        items = list(chain.from_iterable(value for value in values if type(value) is list))
        children.append((items, len(items)))
    if dict in types:
        records = [value for value in values if type(value) is dict]
        if {dict, list}.isdisjoint(map(type, chain.from_iterable(map(dict.values, records)))) and not children:
            return rows * len(set(chain.from_iterable(records))), sum(map(len, records))
        fields: dict[Any, list[Any]] = {}
        for key, value in chain.from_iterable(map(dict.items, records)):
            fields.setdefault(key, []).append(value)
        children += [(field, rows) for field in fields.values()]
    counts = [_cells(child, child_rows, place, depth + 1) for child, child_rows in children]
    return rows + sum(cells for cells, _ in counts), len(values) + sum(filled for _, filled in counts)


def collect(pieces: Iterable[pl.DataFrame], place: str, notes: list[Note]) -> pl.DataFrame:
    """`stack` for parts that are read one after another. A large table ends up on disk, memory-mapped."""
    return stack(spool.frames(pieces), place, notes)


def stack(parts: list[pl.DataFrame], place: str, notes: list[Note]) -> pl.DataFrame:
    """The parts of one table, in order. A column whose type differs between them gets one that holds all its values."""
    if len(parts) == 1:
        return parts[0]
    by_name: dict[str, list[pl.Series]] = {}
    renamed = []
    for part in parts:
        part = part.rename({own: known for known, own in match_names(by_name, part.columns).items()})
        renamed.append(part)
        for column in part:
            by_name.setdefault(column.name, []).append(column)
    height = sum(part.height for part in parts)
    types = {}
    for name, columns in by_name.items():
        if count := height - sum(map(len, columns)):
            text = f"absent from parts with {plural(count, 'row')}, and empty there"
            notes.append(Note("coerced", f"{place}.{name}", text, count))
        types[name] = _common_type(columns)
    alike = [pl.DataFrame([_as_type(column, types[column.name]) for column in part]) for part in renamed]
    return pl.concat(alike, how="diagonal")


def _common_type(columns: list[pl.Series]) -> pl.DataType:
    """The type of the parts that hold any value. Unlike times become one kind of time, and other mixtures text."""
    types = {column.dtype for column in columns if column.null_count() < len(column)} or {columns[0].dtype}
    if len(types) == 1:
        return types.pop()
    if all(dtype in (pl.Date, pl.Datetime) for dtype in types):
        return pl.Datetime("us")
    if types <= {pl.Int8(), pl.Int16(), pl.Int32(), pl.Int64(), pl.UInt8(), pl.UInt16(), pl.UInt32()}:
        return pl.Int64()
    if pl.Float64() in types and all(_fits_a_float(column) for column in columns if column.dtype in types):
        return pl.Float64()
    return pl.String()


def _fits_a_float(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return bool(column.cast(pl.Float64).abs().lt(2**53).all())
    return column.dtype == pl.Float64


def _as_type(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype:
        return column
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=dtype).clear(len(column))
    return spelling(column) if dtype == pl.String else column.cast(dtype)
