"""Writing CSV, TSV, Parquet and Excel files."""

import io
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet

from propsage.errors import Note, SettingError, argument, plural
from propsage.extras import load
from propsage.schema.saving import check_writable, replacing
from propsage.sources.databases import local_path
from propsage.sources.frames import LIBRARY_ERRORS, stack
from propsage.sources.marks import has_columns_of_scores
from propsage.sources.outputs.inputs import check_not_an_input
from propsage.sources.packing import first_line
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

    def columns(self) -> list[str]:
        """Those of the file that is there; none if there is no file, or it is empty."""
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        with self._reading() as rows:
            names = rows.collect_schema().names()
        if not self._is_parquet and any("\r" in name for name in names):
            raise SettingError(f"{self.path} cannot be added to, as its lines end with a bare carriage return.")
        return names

    def read_back(self, columns: Sequence[str]) -> pl.DataFrame:
        """Some of the file's columns, with the values that were given to be written."""
        with self._reading() as rows:
            frame = rows.select(columns).collect()
        return frame if self._is_parquet else pl.DataFrame([_with_formulas(column) for column in frame])

    def extend(self, pieces: list[pl.DataFrame], notes: list[Note]) -> None:
        """Replace the file by a copy with more rows, and with any column that only they have."""
        present = self.columns()
        if not present:
            self.write(iter(pieces), notes)
            return
        place = str(self.path)
        if not any(piece.height for piece in pieces):
            return
        with replacing(self.path.resolve()) as scratch, self._reading() as rows:
            if self._is_parquet:
                _write_parquet(iter([stack([rows.collect(), *pieces], place, [])]), scratch)
            else:
                blank = pl.DataFrame(schema=dict.fromkeys(present, pl.String))
                added = stack([blank, *pieces], place, [])
                self._copy_text(rows, added.columns, scratch)
                _write_text(iter([added]), scratch, place, notes)
            shutil.copymode(self.path, scratch)

    def _copy_text(self, rows: pl.LazyFrame, columns: list[str], scratch: Path) -> None:
        if added := columns[len(self.columns()) :]:
            empty = (pl.lit(None, pl.String).alias(column) for column in added)
            rows.with_columns(empty).sink_csv(scratch, separator=_separator(self.path))
            return
        shutil.copyfile(self.path, scratch)
        with scratch.open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.write(b"\n")

    @property
    def _is_parquet(self) -> bool:
        return self.path.suffix.lower() == ".parquet"

    @contextmanager
    def _reading(self) -> Iterator[pl.LazyFrame]:
        """The file as it was written here. The reader of data would take keys such as NULL for empty."""
        try:
            if self._is_parquet:
                yield pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
            else:
                yield pl.scan_csv(self.path, separator=_separator(self.path), infer_schema=False, glob=False)
        except (*LIBRARY_ERRORS, OSError) as error:
            raise SettingError(f"{self.path} cannot be added to, and is unchanged: {first_line(error)}.") from None


def check_file(destination: str | os.PathLike[str], inputs: object, *, append: bool = False) -> FileOutput:
    """A file of appended scores is never read as data, so it may lie among the inputs."""
    path = local_path(destination, "The output")
    if append and path.suffix.lower() == ".xlsx":
        raise SettingError(
            f"{argument('append', True)} cannot add to a workbook. Write CSV, Parquet or a database table."
        )
    if not path.is_dir() and path.suffix.lower() not in _SUFFIXES:
        raise SettingError(f"{path} should end in {', '.join(_SUFFIXES)}, or be a database URL.")
    check_writable(path)
    if not (append and has_columns_of_scores(FileOutput(path).columns())):
        check_not_an_input(path, inputs)
    if path.suffix.lower() == ".xlsx":
        load("xlsxwriter", "excel", "Writing a workbook")
    return FileOutput(path)


def _is_formula(text: pl.Series) -> pl.Series:
    """Whether a spreadsheet would run each value. Signed numbers, such as +4471, are harmless."""
    return (text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False)


def _with_formulas(text: pl.Series) -> pl.Series:
    """The inverse of `_without_formulas`."""
    bare = text.str.strip_prefix("'")
    return bare.zip_with(_is_formula(bare), text)


def _separator(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","


def _without_formulas(text: pl.Series, place: str, changed: Counter[str]) -> pl.Series:
    """Put an apostrophe before whatever a spreadsheet would run."""
    risky = _is_formula(text)
    changed[place] += int(risky.sum())
    return ("'" + text).zip_with(risky, text)


def _write_text(frames: Iterator[pl.DataFrame], path: Path, place: str, notes: list[Note]) -> None:
    """Add to a text file. An empty one gets a header."""
    changed: Counter[str] = Counter()
    first = next(frames)
    names = _without_formulas(pl.Series(first.columns, dtype=pl.String), place, changed)
    with path.open("ab") as file:
        needs_header = not file.tell()
        for frame in chain([first], frames):
            columns = []
            for name, column in zip(names, frame, strict=True):
                if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)):
                    column = _without_formulas(spelling(column), f"{place}, {name}", changed)
                columns.append(column.alias(name))
            pl.DataFrame(columns).write_csv(file, separator=_separator(path), include_header=needs_header)
            needs_header = False
    reason = "so that a spreadsheet cannot run them as formulas; Parquet keeps them as they are"
    for where, count in (+changed).items():
        notes.append(Note("coerced", where, f"an apostrophe was put before {plural(count, 'value')}, {reason}", count))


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
        cut = (
            f"{plural(count, 'value was', 'values were')} cut to the {_CELL_CHARACTERS:,} characters that a cell holds"
        )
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
