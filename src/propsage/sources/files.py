"""Files and folders. A file's content decides how it is read, and its name only names the table."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from propsage.arrays import spool
from propsage.errors import DataError, Note, nearest
from propsage.sources import folders, rdf, workbooks
from propsage.sources.columnar import read_arrow, read_parquet
from propsage.sources.conventions import settle_empty, settle_na, settle_numbers, settle_serial_dates
from propsage.sources.databases import Address, read_database, redact
from propsage.sources.delimited import read_delimited
from propsage.sources.frames import collect, stack
from propsage.sources.limits import check_cells
from propsage.sources.packing import PACKED_SUFFIXES, ZIP, as_utf8, members, open_zip, unpack
from propsage.sources.records import is_json, read_records
from propsage.sources.request import Request

Found = Iterator[tuple[str, pl.DataFrame]]

_UNNAMED_SHEET = re.compile(r"(?:sheet|tabelle|feuille?|hoja|foglio|planilha|blad|лист|data|export) ?\d*", re.I)
_SQL_DUMP = re.compile(rb"^\s*(?:CREATE TABLE|INSERT INTO) ", re.MULTILINE)


def _unpacked_name(file_name: str) -> Path:
    path = Path(file_name)
    return Path(path.stem) if path.suffix.lower() in PACKED_SUFFIXES else path


def table_name(file_name: str) -> str:
    """The name without its extensions.

    >>> table_name("risk.users.CSV.gz")
    'risk.users'
    """
    return _unpacked_name(file_name).stem


def _engine(start: bytes) -> str | None:
    return (
        "sqlite"
        if start.startswith(b"SQLite format 3\0")
        else "duckdb"
        if start[8:12] == b"DUCK" and b"\0" in start
        else None
    )


def _is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\0" in start


def _start(path: Path) -> bytes:
    """A file's first bytes; none of a pipe, which can be read only once."""
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.read(4096)


def _settled(found: Iterable[tuple[str, pl.DataFrame]], place: str, request: Request, separator: str = "") -> Found:
    for name, frame in found:
        check_cells(frame, place)
        frame = settle_na(frame, place, request.stated(name), request.notes)
        frame = settle_numbers(frame, place, separator, request.stated(name), request.notes)
        yield name, settle_serial_dates(frame, place, request.stated(name), request.notes)


def _parquet(source: bytes | Path, name: str, place: str, request: Request) -> Iterator[pl.DataFrame]:
    for frame in read_parquet(source, place, request.notes):
        yield settle_empty(frame, name, request.stated(name), request.notes)


def _read_workbook(data: bytes, name: str, place: str, request: Request) -> Found:
    """A lone sheet goes by the file's name, unless it has a name of its own that the schema does not contradict."""
    sheets = list(workbooks.read_sheets(data, place, request.notes))
    if not sheets:
        raise DataError(f"{place} has no visible sheet with a table on it.")
    (first, frame), *others = sheets
    if not others and not request.stated(first) and (request.stated(name) or _UNNAMED_SHEET.fullmatch(first)):
        sheets = [(name, frame)]
    return _settled(sheets, place, request)


def _read_zip(data: bytes, name: str, place: str, request: Request) -> Found:
    archive = open_zip(data, place)
    if workbooks.is_workbook(archive):
        workbooks.check_extent(archive, place)
        yield from _read_workbook(data, name, place, request)
        return
    for member, content in members(archive, place):
        if not folders.may_be_table(member):
            request.notes.append(Note("dropped", place, f"not read as a table: {member}", 1))
        elif content.startswith(ZIP) and not workbooks.is_workbook(open_zip(content, place)):
            raise DataError(f"{place} holds another zip file, {member}. Unpack it first.")
        else:
            yield from _read_content(content, member, f"{place}, {member}", request)


def _read_text(data: bytes, file_name: str, place: str, request: Request) -> Found:
    name, suffix = table_name(file_name), _unpacked_name(file_name).suffix.lower()
    if fmt := rdf.rdf_format(data, suffix):
        request.triples.append(rdf.read_triples(data, fmt, place))
    elif is_json(data) or suffix in (".json", ".jsonl", ".ndjson"):
        yield from _settled(read_records(data, name, place), place, request)
    elif suffix == ".sql" and _SQL_DUMP.search(data):
        raise DataError(f"{place} is an SQL script. Load it into its database, and give that database's URL.")
    else:
        frame, separator = read_delimited(data, place, request.notes)
        yield from _settled([(name, frame)], place, request, separator)


def _read_content(data: bytes, file_name: str, place: str, request: Request) -> Found:
    name, content = table_name(file_name), unpack(data, place)
    if _is_parquet(content):
        yield name, collect(_parquet(content, name, place, request), name, request.notes)
    elif content.startswith(b"PARE") and content.endswith(b"PARE"):
        raise DataError(f"{place} is encrypted. Save a copy with no key and give that.")
    elif content.startswith(b"ARROW1\0"):
        yield name, settle_empty(read_arrow(content, place, request.notes), name, request.stated(name), request.notes)
    elif _engine(content[:32]) or (content is not data and content.startswith(ZIP)):
        raise DataError(f"{place} is a packed database or archive. Unpack it first.")
    elif content.startswith(ZIP):
        yield from _read_zip(content, name, place, request)
    elif content.startswith(workbooks.OLD_OFFICE):
        yield from _read_workbook(content, name, place, request)
    else:
        yield from _read_text(as_utf8(content, place, request.notes), file_name, place, request)


def _read_file(path: Path, request: Request) -> Found:
    name, start = table_name(path.name), _start(path)
    if engine := _engine(start[:32]):
        for name, frame in read_database(Address(engine=engine, database=str(path), shown=str(path)), request):
            yield name, settle_empty(frame, name, request.stated(name), request.notes)
    elif _is_parquet(start):
        yield name, collect(_parquet(path, name, str(path), request), name, request.notes)
    else:
        yield from _read_content(path.read_bytes(), path.name, str(path), request)


def _read_parts(folder: Path, parts: list[Path], request: Request) -> Found:
    name = folder.resolve().name.removesuffix(".parquet")

    def pieces(part: Path) -> Iterator[pl.DataFrame]:
        values = folders.partition_values(part, folder)
        if _is_parquet(_start(part)):
            found = _parquet(part, name, str(part), request)
        else:
            found = (frame for _, frame in _read_content(part.read_bytes(), f"{name}.part", str(part), request))
        for frame in found:
            added = (pl.lit(value, pl.String).alias(column) for column, value in values.items() if column not in frame)
            yield frame.with_columns(added)

    if frames := spool.frames(piece for part in parts for piece in pieces(part)):
        yield name, stack(frames, name, request.notes)


def _read_folder(folder: Path, request: Request) -> Found:
    entries = sorted(entry for entry in folder.iterdir() if folders.is_visible(entry.name))
    parted = {entry: parts for entry in entries if entry.is_dir() and (parts := folders.parts(entry))}
    tables = [entry for entry in entries if entry in parted or (entry.is_file() and folders.may_be_table(entry.name))]
    if not tables:
        inner = [entry for entry in entries if entry.is_dir()]
        raise DataError(f"{folder} holds no tables." + (f" Did you mean {inner[0]}?" if inner else ""))
    if skipped := [entry.name for entry in entries if entry not in tables]:
        request.notes.append(Note("dropped", str(folder), f"not read as tables: {', '.join(skipped)}", len(skipped)))
    origins: dict[str, Path] = {}
    for path in tables:
        for name, frame in _read_parts(path, parted[path], request) if path in parted else _read_file(path, request):
            if origins.setdefault(name, path) != path:
                raise DataError(f"{origins[name]} and {path} both hold a table {name!r}. Rename or move one.")
            yield name, frame


def read_path(path: Path, request: Request) -> Found:
    """Each table in a file or folder, with its name."""
    try:
        if not path.exists():
            beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
            hint = nearest(path.name, beside)
            raise DataError(
                f"There is no file or folder {redact(path)}." + (f" {hint}" if hint.startswith("Did") else "")
            )
        if not path.is_dir():
            yield from _read_file(path, request)
        elif parts := folders.parts(path):
            yield from _read_parts(path, parts, request)
        else:
            yield from _read_folder(path, request)
    except OSError as error:
        raise DataError(f"{redact(error.filename or path)} cannot be read: {error.strerror}.") from None
