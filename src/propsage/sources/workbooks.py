"""Excel and OpenDocument workbooks. Each visible sheet is a table, read as the text that a CSV file would hold."""

import zipfile
from collections.abc import Iterator
from typing import Any

import polars as pl

from propsage.errors import DataError, Note, plural
from propsage.extras import load
from propsage.sources.layout import HEAD_ROWS, column_names, drop_filler, find_header
from propsage.sources.limits import check_cells, check_density, check_width
from propsage.sources.packing import ZIP, damaged, encrypted, open_zip
from propsage.sources.request import Request
from propsage.sources.sheet_sizes import STRAY_CELLS, check_sheets

OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # .xls files, and newer workbooks that have a password

_ROUNDING = 1e-9  # the reader's text has nine decimal places
_DAY_ZERO = "1899-12-31 "  # the date that the reader gives to a bare clock reading
_EARLY_DATE = r"^(?:189\d|190\d)-\d\d-\d\d \d\d:"


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist())


def read_sheets(data: bytes, place: str, request: Request) -> Iterator[tuple[str, pl.DataFrame]]:
    if data.startswith(ZIP):
        archive = open_zip(data, place)
        if not is_workbook(archive):
            raise DataError(f"{place} is a zip file within another packing or among a table's parts. Unpack it first.")
        request.budget.spend_bytes(sum(member.file_size for member in archive.infolist()), place)
        check_sheets(archive, place)
    elif "EncryptedPackage".encode("utf-16-le") in data:
        raise encrypted(place)
    fastexcel = load("fastexcel", "excel", "Reading a workbook")
    try:
        book = fastexcel.read_excel(data)
        for sheet in book.sheet_names:
            within = f"{place}, sheet {sheet}"
            cells = book.load_sheet(sheet, header_row=None, dtypes="string")
            if cells.visible != "visible":
                request.notes.append(Note("dropped", within, "the sheet is hidden"))
                continue
            check_width(cells.width, within)
            # For the formats that are not XML, a value takes about a byte at the least.
            check_density(cells.width * cells.height, len(data), within, STRAY_CELLS)
            request.budget.spend_values(cells.width * cells.height, within)
            grid = _grid(book, cells, within, request.notes)
            if _is_prose(grid):
                request.notes.append(Note("dropped", within, "the sheet holds no table"))
            else:
                yield sheet, _table(grid, within, request)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise damaged(place, "a workbook", error) from None


def _grid(book: Any, cells: Any, place: str, notes: list[Note]) -> pl.DataFrame:
    """A sheet's cells as text. The reader gives a column one type, so the sheet is read as each type that matters."""
    batch, errors = cells.to_arrow_with_errors()
    if errors and (count := len(errors.errors)):
        notes.append(
            Note(
                "coerced",
                place,
                f"{plural(count, 'cell holds an error', 'cells hold errors')} such as #DIV/0!, read as empty",
                count,
            )
        )
    texts = pl.DataFrame(batch).get_columns()
    numbers = book.load_sheet(cells.name, header_row=None, dtypes="float").to_polars()
    texts = [_with_all_digits(text, number) for text, number in zip(texts, numbers, strict=True)]
    if any(text.str.contains(_EARLY_DATE).any() for text in texts):
        durations = book.load_sheet(cells.name, header_row=None, dtypes="duration").to_polars()
        texts = [_with_durations(text, duration) for text, duration in zip(texts, durations, strict=True)]
    return pl.DataFrame(texts)


def _with_all_digits(text: pl.Series, number: pl.Series) -> pl.Series:
    gap = (text.cast(pl.Float64, strict=False) - number).abs()
    return number.cast(pl.String).zip_with(((gap > 0) & (gap < _ROUNDING)).fill_null(False), text).alias(text.name)


def _with_durations(text: pl.Series, duration: pl.Series) -> pl.Series:
    """Write a column of durations as clock readings, such as 36:00:00.

    A workbook counts both dates and durations in days, and the reader takes them all for dates. They are durations
    where the shortest is under a year and the longest under ten, unless all are the placeholder 1900-01-01.
    """
    milliseconds = duration.dt.total_milliseconds()
    days = (milliseconds / 86_400_000).drop_nulls()
    if not (days < 366).any() or (days >= 3653).any() or (days == 1).all():
        return text.str.strip_prefix(_DAY_ZERO)
    length = pl.first().abs()
    sign = pl.when(pl.first() < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    hours = (length // 3_600_000).cast(pl.String).str.zfill(2)
    rest = length.cast(pl.Datetime("ms")).dt.to_string(":%M:%S%.f")
    return milliseconds.to_frame().select(sign + hours + rest).to_series().fill_null(text).alias(text.name)


def _is_prose(grid: pl.DataFrame) -> bool:
    """An empty sheet, or a cover with a few lines of text."""
    if grid.width != 1:
        return not grid.width
    lines = grid.to_series().drop_nulls()
    return len(lines) < 2 or (len(lines) < HEAD_ROWS and len(lines[0].split()) > 2 and " " in lines[1])


def _table(grid: pl.DataFrame, place: str, request: Request) -> pl.DataFrame:
    rows = grid.head(HEAD_ROWS).fill_null("").rows()
    header, first = find_header(rows, place, request.notes)
    body = grid.slice(first).select(pl.all().replace(list(request.always_empty), None))
    body.columns = column_names(rows[header], place)
    check_cells(body, place)
    return drop_filler(body, rows[header], place, request.notes)
