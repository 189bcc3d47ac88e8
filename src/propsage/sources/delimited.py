"""CSV, TSV and their relatives, read as text so that 007 stays 007."""

import csv
import io
import itertools
import re
from dataclasses import dataclass, replace
from typing import Any

import clevercsv
import polars as pl
import pyarrow as pa
import pyarrow.csv

from propsage.errors import DataError, Note, plural
from propsage.sources.layout import HEAD_ROWS, Row, column_names, drop_filler, find_header, usual_length
from propsage.sources.limits import MAX_CELL_BYTES, check_width, long_row
from propsage.sources.request import Request

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # for a file of one column
_HEAD_BYTES = 2**20
_SNIFF_CHARACTERS = 6000
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\r?\n', re.IGNORECASE)
_BACKSLASH_ESCAPE = re.compile(rb'\\(["\\])')


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quote: str = '"'
    escape: str | None = None

    def rows(self, lines: Any, *, strict: bool = False) -> Any:
        return csv.reader(lines, delimiter=self.separator, quotechar=self.quote, escapechar=self.escape, strict=strict)


def _head(data: bytes, start: int) -> str:
    return data[start : start + _HEAD_BYTES].decode(errors="ignore")


def _dialect(head: str, separator: str | None) -> _Dialect:
    """Standard quoting, unless the sniffer finds another that reads the file's start better."""
    sample = head[:_SNIFF_CHARACTERS]
    if len(head) > len(sample):
        sample = sample.rpartition("\n")[0] or sample
    sniffed = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=separator or _SEPARATORS)
    standard = _Dialect(separator or (sniffed and sniffed.delimiter) or _NO_SEPARATOR)
    others = [replace(standard, escape="\\")] if '\\"' in head else []
    if sniffed and sniffed.quotechar == "'":
        names = sample.splitlines()[0].split(standard.separator)
        if all(name.startswith("'") and name.endswith("'") for name in names):
            return replace(standard, quote="'")
        others.append(replace(standard, quote="'"))
    return max([standard, *others], key=lambda dialect: _regular_rows(head, dialect)) if others else standard


def _regular_rows(head: str, dialect: _Dialect) -> int:
    """How many rows have the usual number of cells, up to the first quote that is out of place."""
    rows = []
    try:
        for row in dialect.rows(io.StringIO(head, newline=""), strict=True):
            rows.append(row)
    except csv.Error:
        pass
    usual = usual_length(rows)
    return sum(len(row) == usual for row in rows)


def _first_rows(head: str, dialect: _Dialect) -> tuple[list[Row], list[int]]:
    """The first rows, and the offset in `head` at which each ends."""
    stream = io.StringIO(head, newline="")
    rows: list[Row] = []
    ends = []
    try:
        for row in itertools.islice(dialect.rows(iter(stream.readline, "")), HEAD_ROWS):
            rows.append(row)
            ends.append(stream.tell())
    except csv.Error:  # a cell too long for this parser; the rows so far are enough to find the header
        pass
    return rows, ends


def _line_number(data: bytes, row: str) -> int:
    """The number of the line on which a row starts."""
    ending = rb"(?![^\r\n])" if len(row) < 500 else b""  # a long row is known by its start
    match = re.search(rb"[\r\n]" + re.escape(row.encode()[:2000]) + ending, data)
    end = match.start() + 1 if match else len(data)
    return (data.count(b"\n", 0, end) or data.count(b"\r", 0, end)) + 1


def _body(data: bytes, start: int, names: list[str], dialect: _Dialect, place: str, request: Request) -> pl.DataFrame:
    ragged: list[Any] = []
    blank = itertools.count()

    def skip_if_blank(row: Any) -> str:
        if row.text.strip(' \t\x1a"' + dialect.separator):
            ragged.append(row)
            return "error"
        next(blank)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(start),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2 * MAX_CELL_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote,
                newlines_in_values=dialect.quote.encode() in data,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=list(request.always_empty),
                strings_can_be_null=True,
                check_utf8=False,  # as_utf8 has
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise long_row(place) from None
        row = min(ragged, key=lambda row: _line_number(data, row.text))
        cause = "an unquoted separator" if row.actual_columns > len(names) else "a line cut short or an unclosed quote"
        raise DataError(
            f"{place}, line {_line_number(data, row.text):,}, has {row.actual_columns} fields where the header has "
            f"{len(names)}: {row.text[:60]!r}. Look for {cause}."
        ) from None
    if count := next(blank):
        request.notes.append(Note("dropped", place, plural(count, "blank row"), count))
    return pl.DataFrame(pl.from_arrow(table, rechunk=False))


def _refuse_open_quote(data: bytes, frame: pl.DataFrame, dialect: _Dialect, place: str) -> None:
    """The parser lets an open quote in the last column run to the end of the file, and swallow the rows after it."""
    if frame.height and (last := frame[-1, -1]):
        opened = (dialect.quote + last.replace(dialect.quote, dialect.quote * 2)).encode()
        if data.endswith((dialect.separator.encode() + opened, b"\n" + opened)):
            line = data.count(b"\n", 0, len(data) - len(opened)) + 1
            raise DataError(f"{place}, line {line:,}, opens a quote that is never closed. The file may be cut short.")


def read_delimited(data: bytes, place: str, request: Request) -> tuple[pl.DataFrame, str]:
    """The table in UTF-8 text, and its separator."""
    hint = _EXCEL_HINT.match(data)
    skipped = hint.end() if hint else 0
    dialect = _dialect(_head(data, skipped), hint[1].decode() if hint else None)
    request.budget.check_text(data, b"\r\n" + dialect.separator.encode(), place)
    if dialect.escape:
        # The parser's own escaping would turn \N, which means "empty", into N.
        data = _BACKSLASH_ESCAPE.sub(lambda match: b'""' if match[1] == b'"' else match[1], data)
        dialect = replace(dialect, escape=None)
    head = _head(data, skipped)
    rows, ends = _first_rows(head, dialect)
    if not rows and head.strip():
        raise DataError(f"{place} starts with a line that is too long to be a header. It may not be a table.")
    check_width(max(map(len, rows), default=0), place)
    header_row, first_row = find_header(rows, place, request.notes)
    header = list(rows[header_row])
    # Some programs end each row of data with a separator, and others end only the header with one.
    length = usual_length(rows[first_row:]) or len(header)
    if not any(cell.strip() for row in rows[header_row:] for cell in row[min(length, len(header)) :]):
        header = [*header, *[""] * length][:length]
    names = column_names(header, place)
    start = skipped + len(head[: ends[first_row - 1]].encode())
    if start == len(data):
        frame = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    else:
        frame = _body(data, start, names, dialect, place, request)
    _refuse_open_quote(data, frame, dialect, place)
    return drop_filler(frame, header, place, request.notes), dialect.separator
