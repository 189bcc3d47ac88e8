"""The way out: a table of results, written whole or not at all."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path

import polars as pl
import pyarrow.parquet

from propsage.errors import Note, SettingError
from propsage.extras import load
from propsage.schema.saving import check_writable, replacing
from propsage.sources.databases import check_destination, is_url, parse_url, redact, write_database
from propsage.values.text import spelling

_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_SHEET_ROWS, _SHEET_COLUMNS = 2**20, 2**14
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_SIGNED_NUMBER = r"^[-+]\.?\d[\d., ]*(?:[eE][-+]?\d+)?$"


def check_output(destination: str | os.PathLike[str], *, replace: bool = False, inputs: Iterable[object] = ()) -> None:
    """Refuse a place that `write_table` could not write to, before any work is done."""
    if is_url(destination):
        check_destination(parse_url(str(destination)), replace=replace)
        return
    path = Path(destination)
    if not path.is_dir() and path.suffix.lower() not in _SUFFIXES:
        raise SettingError(f"{redact(path)} should end in {', '.join(_SUFFIXES)}, or be a database URL.")
    check_writable(path)
    paths = (os.path.realpath(source) for source in inputs if isinstance(source, str | os.PathLike))
    if path.exists() and os.path.realpath(path) in paths:
        raise SettingError(f"{path} is one of the inputs, and would be lost. Write to another file.")
    if path.suffix.lower() == ".xlsx":
        load("xlsxwriter", "excel", "Writing a workbook")


def _inert(text: pl.Series, place: str, changed: Counter[str]) -> pl.Series:
    """An apostrophe before whatever a spreadsheet would run. Signed numbers, such as +4471, are harmless."""
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False)
    changed[place] += int(risky.sum())
    return ("'" + text).zip_with(risky, text)


def _write_text(frames: Iterable[pl.DataFrame], path: Path, place: str, notes: list[Note]) -> None:
    changed, names = Counter[str](), None
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            names = _inert(pl.Series(frame.columns, dtype=pl.String), place, changed) if names is None else names
            columns = []
            for name, column in zip(names, frame, strict=True):
                if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)):
                    column = _inert(spelling(column), f"{place}, {name}", changed)
                columns.append(column.alias(name))
            separator = "\t" if path.suffix.lower() == ".tsv" else ","
            pl.DataFrame(columns).write_csv(file, separator=separator, include_header=not number)
    reason = "so that a spreadsheet cannot run them as formulas; Parquet keeps them as they are"
    for where, count in (+changed).items():
        notes.append(Note("coerced", where, f"an apostrophe was put before {count:,} values, {reason}", count))


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    first = next(frames).to_arrow()
    with pyarrow.parquet.ParquetWriter(path, first.schema, compression="zstd") as writer:
        for table in chain([first], (frame.to_arrow() for frame in frames)):
            writer.write_table(table)


def _write_workbook(frame: pl.DataFrame, path: Path, place: str) -> None:
    """Text goes in as text cells, which never run. So do whole numbers, where a cell would lose their last digits."""
    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise SettingError(
            f"{place} cannot hold over {_SHEET_ROWS - 1:,} rows or {_SHEET_COLUMNS:,} columns. Write CSV or Parquet."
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


def write_table(
    frames: Iterable[pl.DataFrame], destination: str | os.PathLike[str], notes: list[Note], *, replace: bool = False
) -> int:
    """Write one or more frames to a file in the format that its suffix names, or to a table. Returns their rows.

    A file is overwritten, and a table only with `replace`. The notes count any values that had to change.
    """
    check_output(destination, replace=replace)
    heights: list[int] = []

    def counted() -> Iterator[pl.DataFrame]:
        for frame in frames:
            heights.append(frame.height)
            yield frame

    if is_url(destination):
        write_database(counted(), parse_url(str(destination)), replace=replace)
        return sum(heights)
    with replacing(path := Path(destination)) as scratch:
        match path.suffix.lower():
            case ".parquet":
                _write_parquet(counted(), scratch)
            case ".xlsx":
                fitting = takewhile(lambda _: sum(heights[:-1]) < _SHEET_ROWS, counted())
                _write_workbook(pl.concat(fitting), scratch, str(path))
            case _:
                _write_text(counted(), scratch, str(path), notes)
    return sum(heights)
