"""How far a workbook's sheets reach. The reader fills in the whole rectangle, so one stray cell can take gigabytes."""

import re
import zipfile

from propsage.sources.limits import MAX_CELLS_PER_VALUE, check_density
from propsage.sources.packing import read_member

STRAY_CELLS = "Delete any stray cells far from the table, or save the sheet as CSV."

_EXCEL_ROW = re.compile(rb'<(?:\w+:)?row [^>]*?\br="(\d{1,10})"')
_EXCEL_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,4})(\d{1,10})"[^>/]*>')  # with content: not closed at once
_THREE_LETTERS = re.compile(rb'r="[A-Z]{3}')
_COLUMN_ZZ = 702
_OPEN_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*)?/?>")
_OPEN_REPEATS = re.compile(rb'-repeated="(\d{1,12})"')


def check_sheets(archive: zipfile.ZipFile, place: str) -> None:
    for member in archive.namelist():
        if member == "content.xml":
            _check_open_document(read_member(archive, member, place), place)
        elif member.startswith("xl/") and member.endswith(".xml"):
            _check_excel(read_member(archive, member, place), place)


def _check_excel(sheet: bytes, place: str) -> None:
    last_row = max(map(int, _EXCEL_ROW.findall(sheet)), default=0)
    is_dense = 0 < last_row * _COLUMN_ZZ <= sheet.count(b"</c>") * MAX_CELLS_PER_VALUE
    if is_dense and not _THREE_LETTERS.search(sheet):
        return  # which spares a large, ordinary sheet a look at every cell
    if cells := _EXCEL_CELL.findall(sheet):
        letters = max((column for column, _ in cells), key=lambda column: (len(column), column))
        width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
        height = max(int(row) for _, row in cells)
        sheet_place = f"{place} has a sheet that reaches column {letters.decode()} and row {height:,}. That"
        check_density(width * height, len(cells), sheet_place, STRAY_CELLS)


def _check_open_document(content: bytes, place: str) -> None:
    """OpenDocument gives no cell its address, but says how often each row and cell repeats."""
    rows = columns = 0  # where the last row and cell end
    height = width = 0  # where the last filled ones do
    filled = 0
    for tag in _OPEN_TAG.finditer(content):
        element, attributes = tag.groups(b"")
        repeats = int(count[1]) if (count := _OPEN_REPEATS.search(attributes)) else 1
        if element == b"table":
            rows = height = width = 0
        elif element == b"table-row":
            rows += repeats
            columns = 0
        else:
            columns += repeats
            if b"value-type=" in attributes:
                filled += 1
                height = rows
                width = max(width, columns)
                check_density(width * height, filled, f"{place} has a sheet that", STRAY_CELLS)
