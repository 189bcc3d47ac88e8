"""How each Arrow type becomes one of the few that `propsage.values` reads. Every typed source goes through here.

| Type                                     | Becomes                                                       |
|------------------------------------------|---------------------------------------------------------------|
| Text, whole numbers, booleans, dates     | Itself                                                        |
| Floats                                   | Itself; 16 bits are widened to 32                             |
| Decimals                                 | Itself; past 38 digits, text if all are whole and else floats |
| Timestamps                               | The same instants, with UTC in place of any zone              |
| Times of day, durations                  | Itself                                                        |
| Bytes, UUIDs                             | Bytes, which `values.text.spelling` spells; text in a list    |
| Dictionary, run-end, extension types     | Their values                                                  |
| Lists, records                           | The same, of converted items                                  |
| Unions, intervals, maps of unusual types | What their Python values give                                 |
"""

import json
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from propsage.sources.limits import MAX_NESTING, too_deep
from propsage.values.text import spell_bytes, spelling

_DAYS_IN_MONTH = 30  # as SQL counts an interval's months
_ALWAYS_PLAIN = (
    *(pa.types.is_null, pa.types.is_boolean, pa.types.is_integer, pa.types.is_float32, pa.types.is_float64),
    *(pa.types.is_date, pa.types.is_time, pa.types.is_duration),
    *(pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
)
_BYTES = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary)
_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
_LIST_VIEWS = (pa.types.is_list_view, pa.types.is_large_list_view)


def _is_any(dtype: pa.DataType, checks: Sequence[Callable[[pa.DataType], bool]]) -> bool:
    return any(check(dtype) for check in checks)


def _children(dtype: pa.DataType) -> list[pa.DataType]:
    return [dtype.field(position).type for position in range(dtype.num_fields)]


def check_nesting(dtype: pa.DataType, place: str) -> None:
    level = [dtype]
    for _ in range(MAX_NESTING + 1):
        level = [child for parent in level for child in _children(parent)]
    if level:
        raise too_deep(place)


def is_plain(dtype: pa.DataType, *, nested: bool = False) -> bool:
    """Whether Polars takes this type as it is. It panics on some others, so they must be converted first."""
    if pa.types.is_timestamp(dtype):
        return dtype.tz in (None, "UTC")
    if pa.types.is_decimal(dtype):
        return not pa.types.is_decimal256(dtype) and 0 <= dtype.scale <= dtype.precision
    if _is_any(dtype, _BYTES):
        return not nested
    if _is_any(dtype, (*_LISTS, pa.types.is_struct, pa.types.is_map)):
        return all(is_plain(child, nested=True) for child in _children(dtype))
    return _is_any(dtype, _ALWAYS_PLAIN)


def from_arrow(name: str, column: pa.Array | pa.ChunkedArray) -> pl.Series:
    """An Arrow column of any type as a plain one. Raises an Arrow or Polars error if it cannot be read."""
    if is_plain(column.type):
        return pl.Series(name, column)
    if isinstance(column, pa.ChunkedArray) and len(column) and pa.types.is_dictionary(column.type):
        # Each chunk has its own dictionary, and together they may be too many for the type of the indices.
        return pl.concat([_convert(chunk) for chunk in column.chunks]).alias(name)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks() if len(column) else pa.nulls(0, column.type)
    return _convert(column).alias(name)


def is_pandas_type(field: pa.Field) -> bool:
    """Whether a column holds pandas' periods or intervals, which Arrow has read as bare numbers for want of pandas."""
    return (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith(b"pandas.")


def from_field(field: pa.Field, column: pa.Array | pa.ChunkedArray) -> pl.Series:
    """`from_arrow` for a table's column. Raises ImportError if it takes pandas to read it and there is none."""
    if is_pandas_type(field):
        import pandas

        pa.array(pandas.array([pandas.Period("2000")]))  # makes pandas register its types with Arrow
        column = column.cast(pa.ipc.read_schema(pa.schema([field]).serialize()).types[0])
    return from_arrow(field.name, column)


def _convert(array: pa.Array) -> pl.Series:
    dtype = array.type
    if isinstance(dtype, pa.BaseExtensionType):
        return _from_extension(array)
    if pa.types.is_dictionary(dtype):
        # Polars shares the bytes of the text that it gathers, where Arrow would copy them for each row.
        return from_arrow("", array.dictionary).gather(pl.Series(array.indices))
    if pa.types.is_run_end_encoded(dtype):
        return from_arrow("", pc.run_end_decode(array))
    if pa.types.is_timestamp(dtype):
        return pl.Series(array.cast(pa.timestamp(dtype.unit, "UTC")))
    if pa.types.is_float16(dtype):
        return pl.Series(array.cast(pa.float32()))
    if pa.types.is_decimal(dtype):
        return _from_decimals(array.to_pylist())
    if pa.types.is_interval(dtype):
        return pl.Series([span and _interval_seconds(span) for span in array.to_pylist()], dtype=pl.Float64)
    if pa.types.is_struct(dtype):
        fields = [_nested(field) for field in array.flatten()]
        return pl.Series(pa.StructArray.from_arrays(fields, [field.name for field in dtype], mask=array.is_null()))
    if _is_any(dtype, (*_LISTS, *_LIST_VIEWS)):
        lengths = pc.list_value_length(array).fill_null(0).cast(pa.int64())
        offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
        return pl.Series(pa.LargeListArray.from_arrays(offsets, _nested(array.flatten()), mask=array.is_null()))
    if pa.types.is_map(dtype):
        return _as_texts([pairs and {_as_text(key): item for key, item in pairs} for pairs in array.to_pylist()])
    if pa.types.is_union(dtype):
        return column_of("", array.to_pylist(), "A union")
    raise pa.ArrowNotImplementedError(f"the type {dtype} is not known")


def _nested(array: pa.Array) -> pa.Array:
    """The items of a list or a record's field. Polars cannot spell bytes once they are nested."""
    items = from_arrow("", array)
    if items.dtype == pl.Binary:
        items = spelling(items)
    return items.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())


def _from_extension(array: pa.ExtensionArray) -> pl.Series:
    name = array.type.extension_name
    if name == "arrow.bool8":
        return pl.Series(array.storage.cast(pa.bool_()))
    if name in ("pandas.period", "pandas.interval"):
        return pl.Series(pa.array(array.to_pandas().astype("string"), from_pandas=True))
    return from_arrow("", array.storage)


def _from_decimals(numbers: list[Decimal | None]) -> pl.Series:
    """Whole numbers may be keys, so they keep every digit."""
    if all(number is None or number == int(number) for number in numbers):
        return pl.Series([None if number is None else str(int(number)) for number in numbers], dtype=pl.String)
    return pl.Series([None if number is None else float(number) for number in numbers], dtype=pl.Float64)


def _interval_seconds(span: pa.MonthDayNano) -> float:
    return (span.months * _DAYS_IN_MONTH + span.days) * 86_400 + span.nanoseconds / 1e9


def from_polars(column: pl.Series, place: str) -> pl.Series:
    """A Polars column of any type as a plain one."""
    dtype = column.dtype
    if dtype == pl.Object:
        return column_of(column.name, column.to_list(), place)
    if dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    if dtype == pl.Float16:
        return column.cast(pl.Float32)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return column.dt.convert_time_zone("UTC")
    if isinstance(dtype, pl.BaseExtension):
        return from_arrow(column.name, column.to_arrow())
    if dtype.is_nested():
        arrow_type = column.clear().to_arrow().type
        check_nesting(arrow_type, f"{place}.{column.name}")
        return column if is_plain(arrow_type) else from_arrow(column.name, column.to_arrow())
    return column


def column_of(name: str, values: list[Any], place: str) -> pl.Series:
    """Python values as a column: typed if they are all of one type, and as their text if not."""
    types = set(map(type, values))
    # Left to itself, Arrow would take the first value's type, and cut times off dates or turn all the text into bytes.
    if date in types and any(issubclass(one, datetime) for one in types):
        values = [datetime.combine(value, time()) if type(value) is date else value for value in values]
    if str in types and types & {bytes, bytearray, memoryview}:
        return _as_texts(values).alias(name)
    try:
        array = pa.array(values, from_pandas=True)
        check_nesting(array.type, f"{place}, column {name!r},")
        return from_arrow(name, array)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return _as_texts(values).alias(name)


def _as_texts(values: list[Any]) -> pl.Series:
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _as_text(value: Any) -> str | None:
    if hasattr(value, "tolist") and not isinstance(value, memoryview):
        value = value.tolist() if value.ndim else value
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=_as_text, ensure_ascii=False, skipkeys=True)
    if isinstance(value, bytes | bytearray | memoryview):
        text = bytes(value).decode(errors="surrogateescape")
        return text if "".join(text.split()).isprintable() else spell_bytes(bytes(value))
    if value is None or value != value:
        return None
    return str(value).encode(errors="replace").decode()
