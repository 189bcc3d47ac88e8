"""CSV, TSV and their relatives, read as text so that 007 stays 007."""

import csv
import io
import itertools
import re
from typing import Any

import clevercsv
import polars as pl
import pyarrow as pa
import pyarrow.csv

from propsage.errors import DataError, Note
from propsage.sources.layout import HEAD_ROWS, Row, column_names, drop_filler, find_header, rows_of, usual_length
from propsage.sources.limits import MAX_CELL_BYTES, check_width, long_row
from propsage.values.text import MISSING

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # for a file of one column
_HEAD_BYTES = 2**20
_SNIFF_CHARACTERS = 6000
_DOUBLED = re.compile(r'\\""[^,;\t|\r\n]')  # JSON inside a cell: the quote is doubled, and the backslash is data
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\r?\n', re.IGNORECASE)


def _dialect(head: str, stated: str | None) -> dict[str, Any]:
    sample = head[:_SNIFF_CHARACTERS]
    if len(head) > len(sample):
        sample = sample.rpartition("\n")[0] or sample
    found = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=stated or _SEPARATORS)
    return {
        "delimiter": stated or (found and found.delimiter) or _NO_SEPARATOR,
        "quotechar": "'" if found and found.quotechar == "'" else '"',
        "escapechar": "\\" if found and found.escapechar == "\\" and not _DOUBLED.search(sample) else None,
    }


def _first_rows(head: str, dialect: dict[str, Any]) -> tuple[list[Row], list[int]]:
    """The first rows, and the offset in `head` at which each ends."""
    stream = io.StringIO(head, newline="")
    rows: list[Row] = []
    ends = []
    try:
        for row in itertools.islice(csv.reader(iter(stream.readline, ""), **dialect), HEAD_ROWS):
            rows.append(row)
            ends.append(stream.tell())
    except csv.Error:  # a cell too long for this parser; the rows so far are enough to find the header
        pass
    return rows, ends


def _line(data: bytes, text: str) -> int:
    """The number of the line on which a row starts."""
    found = re.search(rb"[\r\n]" + re.escape(text.encode()[:2000]) + (rb"(?![^\r\n])" * (len(text) < 500)), data)
    end = found.start() + 1 if found else len(data)
    return (data.count(b"\n", 0, end) or data.count(b"\r", 0, end)) + 1


def _body(
    data: bytes, start: int, names: list[str], dialect: dict[str, Any], place: str, notes: list[Note]
) -> pl.DataFrame:
    ragged: list[Any] = []
    blank: list[Any] = []

    def sort_out(row: Any) -> str:
        is_blank = not row.text.strip(' \t\x1a"' + dialect["delimiter"])
        (blank if is_blank else ragged).append(row)
        return "skip" if is_blank else "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(start),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2 * MAX_CELL_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=dialect["delimiter"],
                quote_char=dialect["quotechar"],
                newlines_in_values=dialect["quotechar"].encode() in data,
                invalid_row_handler=sort_out,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=list(MISSING),
                strings_can_be_null=True,
                check_utf8=False,  # as_utf8 has
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise long_row(place) from None
        line, row = min(((_line(data, row.text), row) for row in ragged), key=lambda found: found[0])
        cause = "an unquoted separator" if row.actual_columns > len(names) else "a line cut short or an unclosed quote"
        raise DataError(
            f"{place}, line {line:,}, has {row.actual_columns} fields where the header has {len(names)}: "
            f"{row.text[:60]!r}. Look for {cause}."
        ) from None
    if blank:
        notes.append(Note("dropped", place, rows_of(len(blank), "blank"), len(blank)))
    return pl.DataFrame(pl.from_arrow(table, rechunk=False))


def _refuse_open_quote(data: bytes, frame: pl.DataFrame, dialect: dict[str, Any], place: str) -> None:
    """The parser lets an open quote in the last column run to the end of the file, and swallow the rows after it."""
    quote = dialect["quotechar"]
    if frame.height and (last := frame[-1, -1]):
        opened = (quote + last.replace(quote, quote * 2)).encode()
        if data.endswith((dialect["delimiter"].encode() + opened, b"\n" + opened)):
            line = data.count(b"\n", 0, len(data) - len(opened)) + 1
            raise DataError(f"{place}, line {line:,}, opens a quote that is never closed. The file may be cut short.")


def read_delimited(data: bytes, place: str, notes: list[Note]) -> tuple[pl.DataFrame, str]:
    """The table in UTF-8 text, and its separator."""
    hint = _EXCEL_HINT.match(data)
    skipped = hint.end() if hint else 0
    head = data[skipped : skipped + _HEAD_BYTES].decode(errors="ignore")
    dialect = _dialect(head, hint[1].decode() if hint else None)
    if dialect.pop("escapechar"):
        # The parser's own escaping would turn \N, which means "empty", into N.
        data = re.sub(rb'\\(["\\])', lambda found: b'""' if found[1] == b'"' else found[1], data)
        head = data[skipped : skipped + _HEAD_BYTES].decode(errors="ignore")
    rows, ends = _first_rows(head, dialect)
    if not rows and head.strip():
        raise DataError(f"{place} starts with a line that is too long to be a header. It may not be a table.")
    check_width(max(map(len, rows), default=0), place)
    at, first = find_header(rows, place, notes)
    header = list(rows[at])
    # Some programs end each row of data with a separator, and others end only the header with one.
    length = usual_length(rows[first:]) or len(header)
    if not any(cell.strip() for row in rows[at:] for cell in row[min(length, len(header)) :]):
        header = [*header, *[""] * length][:length]
    names = column_names(header, place)
    start = skipped + len(head[: ends[first - 1]].encode())
    if start == len(data):
        frame = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    else:
        frame = _body(data, start, names, dialect, place, notes)
    _refuse_open_quote(data, frame, dialect, place)
    return drop_filler(frame, header, place, notes), dialect["delimiter"]
