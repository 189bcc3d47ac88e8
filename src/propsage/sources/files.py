"""One file's tables. A file's content decides how it is read, and its name only names the table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import polars as pl

from propsage.errors import DataError
from propsage.sources import rdf, workbooks
from propsage.sources.columnar import is_parquet, read_arrow, read_parquet
from propsage.sources.delimited import read_delimited
from propsage.sources.limits import PYTHON_VALUE_COST, check_cells
from propsage.sources.packing import PACKED_SUFFIXES, ZIP, as_utf8, encrypted, unpack
from propsage.sources.records import is_json, read_records
from propsage.sources.request import Request

_UNNAMED_SHEET = re.compile(r"(?:sheet|tabelle|feuille?|hoja|foglio|planilha|blad|лист|data|export) ?\d*", re.I)
_SQL_DUMP = re.compile(rb"^\s*(?:CREATE TABLE|INSERT INTO) ", re.MULTILINE)
_OTHER_FORMATS = {b"Obj\x01": "an Avro", b"ORC\x00": "an ORC", b"ORC\n": "an ORC"}


@dataclass(frozen=True)
class Piece:
    """Some or all of a table's rows, before words such as NULL and the marks in numbers are settled."""

    table: str
    frame: pl.DataFrame
    separator: str | None = None  # "" for text that has none, such as JSON; None for a typed source


def _unpacked_name(file_name: str) -> PurePosixPath:
    path = PurePosixPath(file_name)
    return PurePosixPath(path.stem) if path.suffix.lower() in PACKED_SUFFIXES else path


def table_name(file_name: str) -> str:
    """The name without its extensions.

    >>> table_name("risk.users.CSV.gz")
    'risk.users'
    """
    return _unpacked_name(file_name).stem


def read_content(data: bytes, name: str, file_name: str, place: str, request: Request) -> Iterator[Piece]:
    """The tables in any file but a database or a zip file of other files. A lone table is called `name`."""
    content = unpack(data, place, request.budget)
    if is_parquet(content):
        yield from (Piece(name, frame) for frame in read_parquet(content, place, request))
    elif content.startswith(b"PARE") and content.endswith(b"PARE"):
        raise encrypted(place)
    elif content.startswith(b"ARROW1\0"):
        yield Piece(name, read_arrow(content, place, request))
    elif content.startswith(b"SQLite format 3\0") or (content[8:12] == b"DUCK" and b"\0" in content[:32]):
        raise DataError(f"{place} is a database that is packed, remote or damaged. Give it as a plain file on disk.")
    elif kind := _OTHER_FORMATS.get(content[:4]):
        raise DataError(f"{place} is {kind} file, which cannot be read. Export it as Parquet.")
    elif content.startswith((ZIP, workbooks.OLD_OFFICE)):
        yield from _read_workbook(content, name, place, request)
    else:
        text = as_utf8(content, place, request.notes, request.encoding(name))
        for piece in _read_text(text, name, _unpacked_name(file_name).suffix.lower(), place, request):
            check_cells(piece.frame, place)
            request.budget.spend_values(piece.frame.height * piece.frame.width, place)
            yield piece


def _read_workbook(data: bytes, name: str, place: str, request: Request) -> list[Piece]:
    """A lone sheet goes by the file's name, unless it has a name of its own that the schema does not contradict."""
    sheets = list(workbooks.read_sheets(data, place, request))
    if not sheets:
        raise DataError(f"{place} has no visible sheet with a table on it.")
    (first, frame), *others = sheets
    if not others and not request.stated(first) and (request.stated(name) or _UNNAMED_SHEET.fullmatch(first)):
        sheets = [(name, frame)]
    return [Piece(sheet, frame, separator="") for sheet, frame in sheets]


def _read_text(data: bytes, name: str, suffix: str, place: str, request: Request) -> Iterator[Piece]:
    if syntax := rdf.rdf_format(data, suffix):
        request.budget.check_text(data, b",;\n", place, PYTHON_VALUE_COST)
        request.triples.append(rdf.read_triples(data, syntax, place))
    elif is_json(data) or suffix in (".json", ".jsonl", ".ndjson"):
        request.budget.check_text(data, b",{[", place, PYTHON_VALUE_COST)
        yield from (
            Piece(table, frame, separator="") for table, frame in read_records(data, name, place, request.notes)
        )
    elif suffix == ".sql" and _SQL_DUMP.search(data):
        raise DataError(f"{place} is an SQL script. Load it into its database, and give that database's URL.")
    else:
        frame, separator = read_delimited(data, place, request)
        yield Piece(name, frame, separator)
