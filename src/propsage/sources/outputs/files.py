"""Writing CSV, TSV, Parquet and Excel files."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet

from propsage.errors import Note, SettingError
from propsage.extras import load
from propsage.schema.saving import check_writable, replacing
from propsage.sources.databases import local_path
from propsage.sources.outputs.inputs import check_not_an_input
from propsage.values.text import spelling

_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_SIGNED_NUMBER = r"^[-+]\.?\d[\d., ]*(?:[eE][-+]?\d+)?$"
_SHEET_ROWS = 2**20  # with the header
_SHEET_COLUMNS = 2**14
_CELL_CHARACTERS = 32_767
_CELL_INTEGERS = 1e15  # a cell keeps 15 digits


@dataclass(frozen=True)
class FileOutput:
    """A file that has been found fit to write."""

    path: Path

    def write(self, frames: Iterator[pl.DataFrame], notes: list[Note]) -> None:
        with replacing(self.path) as scratch:
            match self.path.suffix.lower():
                case ".parquet":
                    _write_parquet(frames, scratch)
                case ".xlsx":
                    _write_workbook(_one_sheet(frames, str(self.path)), scratch, str(self.path), notes)
                case _:
                    _write_text(frames, scratch, str(self.path), notes)


def check_file(destination: str | os.PathLike[str], inputs: object) -> FileOutput:
    path = local_path(destination, "The output")
    if not path.is_dir() and path.suffix.lower() not in _SUFFIXES:
        raise SettingError(f"{path} should end in {', '.join(_SUFFIXES)}, or be a database URL.")
    check_writable(path)
    check_not_an_input(path, inputs)
    if path.suffix.lower() == ".xlsx":
        load("xlsxwriter", "excel", "Writing a workbook")
    return FileOutput(path)


def _without_formulas(text: pl.Series, place: str, changed: Counter[str]) -> pl.Series:
    """Put an apostrophe before whatever a spreadsheet would run. Signed numbers, such as +4471, are harmless."""
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False)
    changed[place] += int(risky.sum())
    return ("'" + text).zip_with(risky, text)


def _write_text(frames: Iterator[pl.DataFrame], path: Path, place: str, notes: list[Note]) -> None:
    changed: Counter[str] = Counter()
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    first = next(frames)
    names = _without_formulas(pl.Series(first.columns, dtype=pl.String), place, changed)
    with path.open("wb") as file:
        for number, frame in enumerate(chain([first], frames)):
            columns = []
            for name, column in zip(names, frame, strict=True):
                if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)):
                    column = _without_formulas(spelling(column), f"{place}, {name}", changed)
                columns.append(column.alias(name))
            pl.DataFrame(columns).write_csv(file, separator=separator, include_header=number == 0)
    reason = "so that a spreadsheet cannot run them as formulas; Parquet keeps them as they are"
    for where, count in (+changed).items():
        notes.append(Note("coerced", where, f"an apostrophe was put before {count:,} values, {reason}", count))


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first = next(frames).to_arrow()
    with pyarrow.parquet.ParquetWriter(path, first.schema, compression="zstd") as writer:
        for table in chain([first], (frame.to_arrow() for frame in frames)):
            writer.write_table(table)


def _one_sheet(frames: Iterable[pl.DataFrame], place: str) -> pl.DataFrame:
    """The frames as one, or an error as soon as they are too many for a sheet."""
    pieces = []
    for frame in frames:
        pieces.append(frame)
        if sum(piece.height for piece in pieces) >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
            limits = f"{_SHEET_ROWS - 1:,} rows or {_SHEET_COLUMNS:,} columns"
            raise SettingError(f"{place} cannot hold over {limits}. Write CSV or Parquet.")
    return pl.concat(pieces)


def _for_cells(column: pl.Series, place: str, notes: list[Note]) -> pl.Series:
    """Booleans and numbers as they are, if cells keep them so, and anything else as text."""
    is_small_integer = column.dtype.is_integer() and (column.cast(pl.Float64).abs() < _CELL_INTEGERS).all()
    if column.dtype == pl.Boolean or is_small_integer or (column.dtype.is_float() and column.is_finite().all()):
        return column
    text = spelling(column)
    if count := int((text.str.len_chars() > _CELL_CHARACTERS).sum()):
        cut = f"{count:,} values were cut to the {_CELL_CHARACTERS:,} characters that a cell holds"
        notes.append(Note("coerced", place, f"{cut}; CSV and Parquet keep them whole", count))
    return text.str.head(_CELL_CHARACTERS)


def _write_cell(sheet: Any, row: int, column: int, value: str | float | None) -> None:
    """Text goes in as a text cell, which never runs."""
    if isinstance(value, str) and value.startswith("<r>") and value.endswith("</r>"):
        sheet.write_rich_string(
            row, column, value[0], value[1], value[2:]
        )  # whole, XlsxWriter takes it for its own XML
    elif isinstance(value, str):
        sheet.write_string(row, column, value)
    elif value is not None:
        sheet.write(row, column, value)


def _write_workbook(frame: pl.DataFrame, path: Path, place: str, notes: list[Note]) -> None:
    xlsxwriter = load("xlsxwriter", "excel", "Writing a workbook")
    names = _for_cells(pl.Series(frame.columns, dtype=pl.String), place, notes)
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for position, (name, column) in enumerate(zip(names, frame, strict=True)):
            for row, value in enumerate(chain([name], _for_cells(column, f"{place}, {name}", notes))):
                _write_cell(sheet, row, position, value)
    path.write_bytes(content.getvalue())
