"""What only a whole file can tell: whether NA means "empty", its decimal mark, and dates saved as numbers.

These belong to the file and not to the model, so they are settled here. A later file may follow other conventions.
"""

import re
from collections.abc import Mapping

import polars as pl

from propsage.errors import Note
from propsage.schema import DECIMAL_COMMA, DECIMAL_POINT, KEEP_NA, STEPS, PartialTable, TableSchema
from propsage.tables import match_names
from propsage.values import numbers, plain_column

_SAMPLE = 2000
_REGION = r"^(?:[A-Z]{2}|EMEA|APAC|LATAM|APJ|ANZ|MEA)$"
_MARKED = r"^[^\p{L}]*\d[.,]\d[^\p{L}]*$|^(?:R\$|[A-Z]{3}) ?[-\d.,]+$|^[-\d.,]+ ?[A-Z]{3}$"
_ADDRESS = r"^\d+\.\d+\.\d+\.\d+$"  # an IP address is not a number with thousands separators

_NAMED_AS_DATE = re.compile(r"(?<!up)(?<!candi)(?<!man)(?<!vali)date$|^date|^dob$", re.IGNORECASE)
_NAMED_AS_MOMENT = re.compile(r"(?:timestamp|datetime|[_ ]at|[_ ]on|created(?:at|on)?)$", re.IGNORECASE)
_SERIAL_1970 = 25569  # spreadsheets count days from the end of 1899
_SERIAL_RANGE = (3653, 73050)  # 1910 to 2099

Stated = TableSchema | PartialTable | None


def _by_column(stated: Mapping[str, str], frame: pl.DataFrame) -> dict[str, str]:
    return {column: stated[name] for name, column in match_names(stated, frame.columns).items()}


def _sample(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.col(pl.String)).gather_every(frame.height // _SAMPLE + 1)


def settle_empty(frame: pl.DataFrame, name: str, stated: Stated, notes: list[Note]) -> pl.DataFrame:
    """A typed source's frame with null for words such as NULL. NA is a value, unless a fitted model says otherwise."""
    formats = _by_column(stated.formats, frame) if stated else {}
    columns = []
    for column in frame:
        fmt = formats.get(column.name)
        settled = plain_column(column, fmt or (None if isinstance(stated, TableSchema) else KEEP_NA))
        if settled.null_count() > column.null_count():
            words = column.filter(settled.is_null() & (column != ""))
            if count := len(words):
                text = f"words such as {words[0]} are read as empty ({count:,} in all)"
                notes.append(Note("coerced", f"{name}.{column.name}", text, count))
        columns.append(settled)
    return pl.DataFrame(columns)


def settle_na(frame: pl.DataFrame, place: str, stated: Stated, notes: list[Note]) -> pl.DataFrame:
    """NA is empty, except among two-letter codes in a file that does not use it for empty elsewhere."""
    counts = frame.select((pl.col(pl.String) == "NA").sum())
    found = {column.name: column[0] for column in counts if column[0]}
    if not found:
        return frame
    formats = _by_column(stated.formats, frame) if stated else {}
    kept = {name for name in found if formats.get(name) == KEEP_NA}
    if not isinstance(stated, TableSchema):
        others = {name: frame[name].filter(frame[name] != "NA").unique() for name in found}
        codes = {
            name for name, rest in others.items() if len(rest) and rest.str.contains(_REGION).sum() > len(rest) / 2
        }
        for name in codes - kept:
            if codes == found.keys() or len(others[name]) == frame.height - 1:
                kept.add(name)
                text = f"NA is kept as a value of {name}, as the others are codes like it"
                notes.append(Note("guessed", place, text, found[name]))
    if emptied := [name for name in found if name not in kept]:
        count = sum(found[name] for name in emptied)
        notes.append(Note("coerced", place, f"NA is read as empty in {', '.join(emptied)} ({count:,} in all)", count))
    return frame.with_columns(frame[name].replace("NA", None) for name in emptied)


def _typed(column: pl.Series, mark: str) -> pl.Series | None:
    """The column as numbers, exact if they are whole, unless that would lose a value."""
    digits = numbers.readings(column)[mark].alias(column.name)
    if digits.count() < column.count():
        return None
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.count() == digits.count() else digits.cast(pl.Float64, strict=False)


def settle_numbers(frame: pl.DataFrame, place: str, separator: str, stated: Stated, notes: list[Note]) -> pl.DataFrame:
    """Columns of numbers written with commas become typed. The file's other columns settle values such as 1,234."""
    formats = _by_column(stated.formats, frame) if stated else {}
    kinds = _by_column(stated.columns, frame) if stated else {}
    sample = _sample(frame)
    marked = sample.select((pl.all().str.contains(_MARKED) & ~pl.all().str.contains(_ADDRESS)).any())
    names = [flag.name for flag in marked if flag[0] and kinds.get(flag.name) not in ("text", "list", "vector", "date")]
    commas = {name for name in names if sample[name].str.contains(",", literal=True).any()}
    if not commas and separator != ";" and DECIMAL_COMMA not in formats.values():
        return frame
    both = {name: numbers.readings(sample[name].drop_nulls()) for name in names}
    both = {name: read for name, read in both.items() if max(read.count().row(0)) >= 0.9 * read.height}
    own = {name: numbers.decimal_mark(read) for name, read in both.items()}
    shown = set(filter(None, own.values()))
    for name, read in both.items():
        mark = own[name] or (next(iter(shown)) if len(shown) == 1 else None)
        if name in formats and not (mark and isinstance(stated, TableSchema)):
            continue
        if mark is None:
            mark = DECIMAL_COMMA if separator == ";" and name in commas else DECIMAL_POINT
            if (unsure := sample[name].drop_nulls().filter(numbers.two_way(read))).len():
                other = DECIMAL_POINT if mark == DECIMAL_COMMA else DECIMAL_COMMA
                text = f"{unsure[0]!r} in {name} is ambiguous, and is read with a {mark}"
                notes.append(Note("warning", place, f"{text}; if not, set its format to '{other}' in the schema"))
        rewritten = name in commas or mark == DECIMAL_COMMA or name in formats
        if rewritten and (typed := _typed(frame[name], mark)) is not None:
            frame = frame.with_columns(typed)
            notes.append(Note("guessed", place, f"{name} is read with a {mark}", typed.count()))
    return frame


def settle_serial_dates(frame: pl.DataFrame, place: str, stated: Stated, notes: list[Note]) -> pl.DataFrame:
    """A spreadsheet's date whose cell format was lost is a count of days, such as 45294.5."""
    kinds = _by_column(stated.columns, frame) if stated else {}
    formats = _by_column(stated.formats, frame) if stated else {}
    if stated and stated.time:
        kinds |= _by_column({stated.time if isinstance(stated.time, str) else stated.time[0]: "date"}, frame)
    for column in frame:
        named = _NAMED_AS_DATE.search(column.name) or _NAMED_AS_MOMENT.search(column.name)
        kind = kinds.get(column.name, "date" if named and not isinstance(stated, TableSchema) else None)
        if kind != "date" or formats.get(column.name) == STEPS or column.dtype.is_nested():
            continue
        if column.head(_SAMPLE).cast(pl.Float64, strict=False).count() == 0:
            continue
        days = column.cast(pl.Float64, strict=False)
        # Whole numbers under a name such as `timestamp` are more likely steps, unless the model knows better.
        meant = isinstance(stated, TableSchema) or _NAMED_AS_DATE.search(column.name) or (days != days.floor()).any()
        plausible = days.is_between(*_SERIAL_RANGE).all() and (days > _SERIAL_1970).any()
        if meant and plausible and days.count() == column.count():
            times = ((days - _SERIAL_1970) * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
            text = (
                f"{column.name} is read as a spreadsheet's dates, so {days.drop_nulls()[0]} is {times.drop_nulls()[0]}"
            )
            notes.append(Note("guessed", place, text, times.count()))
            frame = frame.with_columns(times)
    return frame
