"""The way out: a table of results, written whole or not at all."""

import io
import os
from pathlib import Path

import polars as pl

from propsage.errors import Note, SettingError
from propsage.schema.saving import check_writable, replacing
from propsage.sources.databases import check_destination, is_url, parse_url, redact, write_database
from propsage.sources.extras import load
from propsage.values.text import spelling

_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_SHEET_ROWS, _SHEET_COLUMNS = 2**20, 2**14
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_SIGNED_NUMBER = r"^[-+]\.?\d[\d., ]*(?:[eE][-+]?\d+)?$"


def check_output(destination: str | os.PathLike[str], *, replace: bool = False) -> None:
    """Refuse a place that `write_table` could not write to, before any work is done."""
    if is_url(destination):
        check_destination(parse_url(str(destination)), replace=replace)
        return
    path = Path(destination)
    if not path.is_dir() and path.suffix.lower() not in _SUFFIXES:
        raise SettingError(f"{redact(path)} should end in {', '.join(_SUFFIXES)}, or be a database URL.")
    check_writable(path)
    if path.suffix.lower() == ".xlsx":
        load("xlsxwriter", "excel", "Writing a workbook")


def _inert(text: pl.Series, place: str, notes: list[Note]) -> pl.Series:
    """An apostrophe before whatever a spreadsheet would run. Signed numbers, such as +4471, are harmless."""
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False)
    if count := int(risky.sum()):
        reason = "so that a spreadsheet cannot run them as formulas; Parquet keeps them as they are"
        notes.append(Note("coerced", place, f"an apostrophe was put before {count:,} values, {reason}", count))
    return ("'" + text).zip_with(risky, text)


def _for_text_file(frame: pl.DataFrame, place: str, notes: list[Note]) -> pl.DataFrame:
    columns = []
    for name, column in zip(_inert(pl.Series(frame.columns, dtype=pl.String), place, notes), frame, strict=True):
        if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)):
            column = _inert(spelling(column), f"{place}, {name}", notes)
        columns.append(column.alias(name))
    return pl.DataFrame(columns)


def _write_workbook(frame: pl.DataFrame, path: Path, place: str) -> None:
    """Text goes in as text cells, which never run. So do whole numbers, where a cell would lose their last digits."""
    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise SettingError(
            f"{place} cannot hold {frame.height:,} rows of {frame.width:,} columns. Write CSV or Parquet."
        )
    xlsxwriter = load("xlsxwriter", "excel", "Writing a workbook")
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, column in enumerate(frame):
            fits = column.dtype.is_integer() and (column.cast(pl.Float64).abs() < 1e15).all()
            if column.dtype == pl.Boolean:
                write = sheet.write_boolean
            elif fits or (column.dtype.is_float() and column.is_finite().all()):
                write = sheet.write_number
            else:
                write, column = sheet.write_string, spelling(column)
            sheet.write_string(0, at, column.name)
            for row, value in enumerate(column, 1):
                if value is not None:
                    write(row, at, value)
    path.write_bytes(content.getvalue())


def write_table(frame: pl.DataFrame, destination: str | os.PathLike[str], *, replace: bool = False) -> tuple[Note, ...]:
    """Write a file in the format that its suffix names, or a table in a database.

    A file is overwritten, and a table only with `replace`. The notes count any values that had to change.
    """
    check_output(destination, replace=replace)
    if is_url(destination):
        write_database(frame, parse_url(str(destination)), replace=replace)
        return ()
    path, notes = Path(destination), list[Note]()
    suffix = path.suffix.lower()
    with replacing(path) as scratch:
        if suffix == ".parquet":
            frame.write_parquet(scratch)
        elif suffix == ".xlsx":
            _write_workbook(frame, scratch, str(path))
        else:
            _for_text_file(frame, str(path), notes).write_csv(scratch, separator="\t" if suffix == ".tsv" else ",")
    return tuple(notes)
