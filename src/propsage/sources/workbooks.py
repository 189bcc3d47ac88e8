"""Excel and OpenDocument workbooks. Each visible sheet is a table, read as the text that a CSV file would hold."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any

import polars as pl

from propsage.errors import DataError, Note
from propsage.extras import load
from propsage.sources.layout import HEAD_ROWS, column_names, drop_filler, find_header
from propsage.sources.limits import MAX_SHEET_CELLS, check_width
from propsage.sources.packing import damaged, members
from propsage.values.text import MISSING

OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # .xls files, and newer workbooks that have a password

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_FAR_CELL = re.compile(rb'r="(?:[A-Z]{3}\d|[A-Z]{2}\d{6})')
_ROUNDING = 1e-9  # the reader's text has nine decimal places


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist())


def check_extent(archive: zipfile.ZipFile, place: str) -> None:
    """The reader fills in the whole rectangle, so one stray cell in a far corner would take all the memory there is."""
    for _, sheet in members(archive, place):
        if _FAR_CELL.search(sheet) and (cells := _FILLED_CELL.findall(sheet)):
            letters = max((column for column, _ in cells), key=lambda column: (len(column), column))
            width = sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))
            height = max(int(row) for _, row in cells)
            if width * height > MAX_SHEET_CELLS:
                raise DataError(
                    f"{place} has a sheet that reaches column {letters.decode()} and row {height:,}, and the limit "
                    f"is {MAX_SHEET_CELLS:,} cells. Delete any stray cells, or save the sheet as CSV."
                )


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """A column's text, with the digits that it rounded away put back and a bare clock reading freed of its date."""
    gap = (text.cast(pl.Float64, strict=False) - number).abs()
    text = number.cast(pl.String).zip_with(((gap > 0) & (gap < _ROUNDING)).fill_null(False), text).alias(text.name)
    return text.str.strip_prefix("1899-12-31 ")


def _grid(book: Any, sheet: str, place: str, notes: list[Note]) -> pl.DataFrame:
    cells, errors = book.load_sheet(sheet, header_row=None, dtypes="string").to_arrow_with_errors()
    if errors and (count := len(errors.errors)):
        notes.append(Note("coerced", place, f"{count:,} cells hold errors such as #DIV/0!, and are left empty", count))
    check_width(cells.num_columns, place)
    numbers = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    return pl.DataFrame([_exact(text, number) for text, number in zip(pl.DataFrame(cells), numbers, strict=True)])


def _is_prose(grid: pl.DataFrame) -> bool:
    """An empty sheet, or a cover with a few lines of text."""
    if grid.width != 1:
        return not grid.width
    lines = grid.to_series().drop_nulls()
    return len(lines) < 2 or (len(lines) < HEAD_ROWS and len(lines[0].split()) > 2 and " " in lines[1])


def _table(grid: pl.DataFrame, place: str, notes: list[Note]) -> pl.DataFrame:
    rows = grid.head(HEAD_ROWS).fill_null("").rows()
    at, first = find_header(rows, place, notes)
    body = grid.slice(first).select(pl.all().replace(list(MISSING), None))
    body.columns = column_names(rows[at], place)
    return drop_filler(body, rows[at], place, notes)


def read_sheets(data: bytes, place: str, notes: list[Note]) -> Iterator[tuple[str, pl.DataFrame]]:
    if data.startswith(OLD_OFFICE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise DataError(f"{place} is encrypted. Save a copy with no password and give that.")
    fastexcel = load("fastexcel", "excel", "Reading a workbook")
    try:
        book = fastexcel.read_excel(data)
        for sheet in book.sheet_names:
            within = f"{place}, sheet {sheet}"
            if book.load_sheet(sheet, header_row=None, n_rows=0).visible != "visible":
                notes.append(Note("dropped", within, "the sheet is hidden"))
                continue
            grid = _grid(book, sheet, within, notes)
            if _is_prose(grid):
                notes.append(Note("dropped", within, "the sheet holds no table"))
            else:
                yield sheet, _table(grid, within, notes)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise damaged(place, "a workbook", error) from None
