"""The way out: a table of results, written whole or not at all."""

import os
from pathlib import Path

import polars as pl

from propsage.errors import Note, SettingError
from propsage.schema.saving import check_writable, replacing
from propsage.values.text import spelling

_SUFFIXES = (".csv", ".tsv", ".parquet")
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_SIGNED_NUMBER = r"^[-+]\.?\d[\d., ]*(?:[eE][-+]?\d+)?$"


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse a place that `write_table` could not write to, before any work is done."""
    path = Path(path)
    if not path.is_dir() and path.suffix.lower() not in _SUFFIXES:
        raise SettingError(f"{path} should end in {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]}.")
    check_writable(path)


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


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> tuple[Note, ...]:
    """Write the format that the suffix names. The notes count any values that had to change."""
    check_output(path)
    notes: list[Note] = []
    suffix = Path(path).suffix.lower()
    with replacing(Path(path)) as scratch:
        if suffix == ".parquet":
            frame.write_parquet(scratch)
        else:
            _for_text_file(frame, str(path), notes).write_csv(scratch, separator="\t" if suffix == ".tsv" else ",")
    return tuple(notes)
