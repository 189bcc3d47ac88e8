"""What only a whole table can tell: which words mean "empty", its decimal mark, and dates saved as numbers.

A fitted model's schema records these choices, and later data is read as recorded unless its own values forbid that.
"""

import re
from collections.abc import Iterable, Mapping

import polars as pl

from propsage.errors import Note
from propsage.schema import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    KEEP_NA,
    KEEP_NULL,
    NUMERIC_TIMES,
    STEPS,
    PartialTable,
    TableSchema,
    split_format,
)
from propsage.sources.request import NamedFrames, Request
from propsage.tables import match_names
from propsage.values import numbers, plain_column
from propsage.values.text import MISSING

_SAMPLE = 2000
_REGION = r"^(?:[A-Z]{2}|EMEA|APAC|LATAM|APJ|ANZ|MEA)$"
_MARKED = r"^[^\p{L}]*\d[.,]\d[^\p{L}]*$|^(?:R\$|[A-Z]{3}) ?[-\d.,]+$|^[-\d.,]+ ?[A-Z]{3}$"
_ADDRESS = r"^\d+\.\d+\.\d+\.\d+$"  # an IP address is not a number with thousands separators
_MARKS = (DECIMAL_POINT, DECIMAL_COMMA)

_NAMED_AS_DATE = re.compile(
    r"(?<!up)(?<!candi)(?<!man)(?<!vali)date$|^date|^dob$|(?:ed|id)[_ ](?:at|on)$", re.IGNORECASE
)
_NAMED_AS_MOMENT = re.compile(r"(?:timestamp|datetime|[_ ]at|[_ ]on|created(?:at|on)?)$", re.IGNORECASE)
_SERIAL_1970 = 25569  # spreadsheets count days from the end of 1899
_SERIAL_RANGE = (3653, 73050)  # 1910 to 2099


class _Stated:
    """What a model or the user says of a table, under the frame's own spelling of its columns."""

    def __init__(self, frame: pl.DataFrame, table: str, request: Request) -> None:
        stated = request.stated(table) or PartialTable()
        self.is_fitted = isinstance(stated, TableSchema)
        self.formats = request.formats.get(table, {}) | _by_column(stated.formats, frame)
        self.marks = {name: fmt for name, fmt in _by_column(stated.formats, frame).items() if fmt in _MARKS}
        times = [stated.time] if isinstance(stated.time, str) else stated.time or ()
        dates = dict.fromkeys(filter(None, [*times, stated.arrival]), "date")
        self.kinds = _by_column({**stated.columns, **dates}, frame)

    def is_fitted_number(self, column: str) -> bool:
        return self.is_fitted and self.kinds.get(column) == "number"


def _by_column(stated: Mapping[str, str], frame: pl.DataFrame) -> dict[str, str]:
    return {column: stated[name] for name, column in match_names(stated, frame.columns).items()}


def settle_text(frame: pl.DataFrame, table: str, place: str, separator: str, request: Request) -> pl.DataFrame:
    """A table from a file that has few types or none. `separator` is the one between its cells, if any."""
    stated = _Stated(frame, table, request)
    if not separator or request.always_empty != MISSING:  # or else the CSV parser has emptied those words
        frame = pl.DataFrame([plain_column(column, stated.formats.get(column.name), keep_na=True) for column in frame])
    frame = _settle_na(frame, place, stated, request.notes)
    frame, marks = _settle_marks(frame, place, separator, stated, request.notes)
    request.formats.setdefault(table, {}).update(marks)
    frame = _with_recorded_marks(frame, table, stated, request.notes)
    return _settle_serial_dates(frame, place, stated, request.notes)


def settle_typed(frame: pl.DataFrame, table: str, request: Request) -> pl.DataFrame:
    """A table from a source that has nulls of its own. So NA is a value there, unless a fitted model says otherwise."""
    stated = _Stated(frame, table, request)
    columns = []
    for column in frame:
        settled = plain_column(column, stated.formats.get(column.name), keep_na=not stated.is_fitted)
        if settled.null_count() > column.null_count():
            count = int((settled.is_null() & (column != "")).sum())
            request.emptied[f"{table}.{column.name}"] += count
        columns.append(settled)
    return _with_recorded_marks(pl.DataFrame(columns), table, stated, request.notes)


def settle_database(tables: Iterable[tuple[str, pl.DataFrame]], request: Request) -> NamedFrames:
    """`settle_typed`, but a word such as NULL in a declared key is a key, there and in the links to it."""
    frames = dict(tables)
    declared = {name: request.declared.get(name, PartialTable()) for name in frames}
    for parent, frame in frames.items():
        key = declared[parent].key or ()
        texts = [column for column in frame.select(pl.col(pl.String)) if column.name in key]
        if any(column.is_in(list(filter(None, MISSING))).any() for column in texts):
            request.formats.setdefault(parent, {}).update(dict.fromkeys(key, KEEP_NULL))
            for child, table in declared.items():
                linked = [column for columns, other in table.links.items() if other == parent for column in columns]
                request.formats.setdefault(child, {}).update(dict.fromkeys(linked, KEEP_NULL))
    for name, frame in frames.items():
        yield name, settle_typed(frame, name, request)


def _settle_na(frame: pl.DataFrame, place: str, stated: _Stated, notes: list[Note]) -> pl.DataFrame:
    """NA is empty, except among two-letter codes in a file that does not use it for empty elsewhere."""
    sums = frame.select((pl.col(pl.String) == "NA").sum())
    counts = {column.name: column[0] for column in sums if column[0]}
    kept = {name for name in counts if stated.formats.get(name) in (KEEP_NA, KEEP_NULL)}
    if not stated.is_fitted:
        others = {name: frame[name].filter(frame[name] != "NA").unique() for name in counts}
        codes = {name for name, rest in others.items() if rest.str.contains(_REGION).sum() > len(rest) / 2}
        for name in sorted(codes - kept):
            if codes == counts.keys() or len(others[name]) == frame.height - 1:
                kept.add(name)
                text = f"NA is kept as a value of {name}, as the others are codes like it"
                notes.append(Note("guessed", place, text, counts[name]))
    if emptied := [name for name in counts if name not in kept]:
        count = sum(counts[name] for name in emptied)
        notes.append(Note("coerced", place, f"NA is read as empty in {', '.join(emptied)} ({count:,} in all)", count))
    return frame.with_columns(frame[name].replace("NA", None) for name in emptied)


def _settle_marks(
    frame: pl.DataFrame, place: str, separator: str, stated: _Stated, notes: list[Note]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Type the columns of numbers that are written with commas. The other columns settle values such as 1,234.

    Also returns the decimal mark of each column that was typed.
    """
    sample = frame.select(pl.col(pl.String)).gather_every(frame.height // _SAMPLE + 1)
    flags = sample.select((pl.all().str.contains(_MARKED) & ~pl.all().str.contains(_ADDRESS)).any())
    other_kinds = {name for name, kind in stated.kinds.items() if kind in ("text", "list", "vector")}
    marked = [flag.name for flag in flags if flag[0] and flag.name not in other_kinds]
    with_commas = {name for name in marked if sample[name].str.contains(",", literal=True).any()}
    if not with_commas and separator != ";" and DECIMAL_COMMA not in stated.marks.values():
        return frame, {}
    readings = {name: numbers.readings(sample[name].drop_nulls()) for name in marked}
    readings = {name: both for name, both in readings.items() if max(both.count().row(0)) >= 0.9 * both.height}
    shown = {name: mark for name, both in readings.items() if (mark := numbers.decimal_mark(both))}
    file_mark = next(iter(shown.values())) if len(set(shown.values())) == 1 else None
    is_own_way = _contradicts_model(shown, place, stated, notes)
    marks = {}
    for name, both in readings.items():
        recorded = stated.marks.get(name)
        mark = recorded if recorded and not is_own_way else shown.get(name) or file_mark or recorded
        if mark is None:
            mark = DECIMAL_COMMA if separator == ";" and name in with_commas else DECIMAL_POINT
            if len(unsure := sample[name].drop_nulls().filter(numbers.two_way(both))):
                text = f"{unsure[0]!r} in {name} is ambiguous, and is read with a {mark}"
                advice = f"if not, set its format to '{numbers.other_mark(mark)}' in the schema"
                notes.append(Note("warning", place, f"{text}; {advice}"))
        if name not in with_commas and mark == DECIMAL_POINT and not recorded:
            continue
        typed = _exact_numbers(frame[name], mark)
        if typed is None and (stated.is_fitted_number(name) or recorded):
            typed = numbers.as_numbers(frame[name], f"{place}, {name}", mark, notes)
        if typed is not None:
            frame = frame.with_columns(typed)
            marks[name] = mark
            if mark != recorded:
                notes.append(Note("guessed", place, f"{name} is read with a {mark}", typed.count()))
    return frame, marks


def _contradicts_model(shown: Mapping[str, str], place: str, stated: _Stated, notes: list[Note]) -> bool:
    """Whether a file's numbers cannot be read as a fitted model's were. If so, it is read wholly its own way."""
    for name, mark in shown.items():
        recorded = stated.marks.get(name, DECIMAL_POINT)
        if stated.is_fitted_number(name) and mark != recorded:
            text = f"{name} is written with a {mark}, and the model's with a {recorded}; the file is read as written"
            notes.append(Note("warning", place, text))
            return True
    return False


def _exact_numbers(column: pl.Series, mark: str) -> pl.Series | None:
    """The column as numbers, exact if they are whole, unless that would lose a value."""
    digits = numbers.readings(column)[mark].alias(column.name)
    if digits.count() < column.count():
        return None
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.count() == digits.count() else digits.cast(pl.Float64, strict=False)


def _with_recorded_marks(frame: pl.DataFrame, table: str, stated: _Stated, notes: list[Note]) -> pl.DataFrame:
    """Type the columns that have a decimal comma in the schema.

    Otherwise, stacking them with another source's could spell a number as 1.234, which the comma makes 1234.
    """
    names = [name for name, mark in stated.marks.items() if mark == DECIMAL_COMMA and stated.is_fitted_number(name)]
    return frame.with_columns(
        numbers.as_numbers(frame[name], f"{table}.{name}", DECIMAL_COMMA, notes) for name in names
    )


def _settle_serial_dates(frame: pl.DataFrame, place: str, stated: _Stated, notes: list[Note]) -> pl.DataFrame:
    """A spreadsheet's date whose cell format was lost is a count of days, such as 45294.5."""
    for column in frame:
        name = column.name
        named_as_date = _NAMED_AS_DATE.search(name)
        guess = "date" if (named_as_date or _NAMED_AS_MOMENT.search(name)) and not stated.is_fitted else None
        is_other_number = split_format(stated.formats.get(name))[0] in (STEPS, *NUMERIC_TIMES)
        if stated.kinds.get(name, guess) != "date" or is_other_number or column.dtype.is_nested():
            continue
        if column.head(_SAMPLE).cast(pl.Float64, strict=False).count() == 0:
            continue
        days = column.cast(pl.Float64, strict=False)
        # Whole numbers under a name such as `timestamp` are more likely steps, unless the model knows better.
        meant = stated.is_fitted or named_as_date or (days != days.floor()).any()
        plausible = days.is_between(*_SERIAL_RANGE).all() and (days > _SERIAL_1970).any()
        if meant and plausible and days.count() == column.count():
            times = ((days - _SERIAL_1970) * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
            text = f"{name} is read as a spreadsheet's dates, so {days.drop_nulls()[0]} is {times.drop_nulls()[0]}"
            notes.append(Note("guessed", place, text, times.count()))
            frame = frame.with_columns(times)
    return frame
