"""The tables at a path or an object store's URL: in a file, a zip file, a folder, or a table's folder of parts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import polars as pl

from propsage.arrays import spool
from propsage.errors import DataError, Note
from propsage.sources import conventions, folders, lakehouse, workbooks
from propsage.sources.columnar import is_parquet, read_parquet
from propsage.sources.databases import Address, database_engine, is_sidecar, read_database, redact
from propsage.sources.entries import (
    Entry,
    LocalEntry,
    ZipEntry,
    is_object_url,
    local_entry,
    object_entry,
    without_secrets,
    zip_folder,
)
from propsage.sources.files import Piece, read_content, table_name
from propsage.sources.frames import plain, stack
from propsage.sources.packing import ZIP, open_zip
from propsage.sources.request import NamedFrames, Request

_NAMES_SHOWN = 20


def read_path(source: str, request: Request) -> NamedFrames:
    """Each table at a path or URL, with its name."""
    try:
        entry = object_entry(source) if is_object_url(source) else local_entry(Path(source).expanduser())
        if entry.is_folder:
            yield from _read_folder(entry, request)
        elif lakehouse.is_iceberg_metadata(entry) and (table := entry.parent and entry.parent.parent):
            yield from _read_lakehouse(table, request, metadata=entry)
        else:
            yield from _read_file(entry, request)
    except OSError as error:
        reason = without_secrets(error.strerror or error)
        raise DataError(f"{redact(error.filename or source)} cannot be read: {reason}.") from None


def _read_file(file: Entry, request: Request) -> NamedFrames:
    if isinstance(file, LocalEntry) and (engine := database_engine(file.path)):
        address = Address(engine=engine, database=str(file.path), shown=str(file.path))
        yield from conventions.settle_database(read_database(address, request), request)
        return
    name = table_name(file.name)
    content = _open(file, request)
    if isinstance(content, bytes) and content.startswith(ZIP):
        archive = open_zip(content, str(file))
        if not workbooks.is_workbook(archive):
            if isinstance(file, ZipEntry):
                raise DataError(f"{file.place} holds another zip file, {file.member}. Unpack it first.")
            request.budget.spend_bytes(sum(member.file_size for member in archive.infolist()), str(file))
            yield from _read_zip(zip_folder(archive, str(file)), request)
            return
    yield from _tables(_pieces(content, name, file, request), str(file), request)


def _open(file: Entry, request: Request) -> bytes | Path:
    """A file's bytes, or the path of a Parquet file on disk, which is read in pieces. Never opens a database."""
    if isinstance(file, LocalEntry) and file.path.is_file():  # and not a pipe, which can be read only once
        if is_sidecar(file.path.resolve()):
            raise DataError(f"{file} is the log or lock file of a database. Give the database itself.")
        with file.path.open("rb") as stream:
            if is_parquet(stream.read(4096)):
                request.budget.file_bytes += file.path.stat().st_size
                return file.path
    data = file.read()
    if not isinstance(file, ZipEntry):
        request.budget.file_bytes += len(data)
    return data


def _pieces(content: bytes | Path, name: str, file: Entry, request: Request) -> Iterator[Piece]:
    if isinstance(content, Path):
        return (Piece(name, frame) for frame in read_parquet(content, str(file), request))
    return read_content(content, name, file.name, str(file), request)


def _tables(pieces: Iterable[Piece], place: str, request: Request, *, in_parts: bool = False) -> NamedFrames:
    """Put each table's pieces together. Text is settled as a whole, so that every part is read in the same way."""
    for name, group in groupby(pieces, lambda piece: piece.table):
        runs = []
        for separator, run in groupby(group, lambda piece: piece.separator):
            frames = (piece.frame for piece in run)
            if separator is None:
                runs += spool.frames(conventions.settle_typed(frame, name, request) for frame in frames)
            else:
                text = stack(spool.frames(frames) if in_parts else list(frames), name, request.notes)
                text = conventions.settle_text(text, name, place, separator, request)
                is_long = text.height > spool.PIECE
                runs += spool.frames(text[span] for span in spool.spans(text.height)) if is_long else [text]
        yield name, stack(runs, name, request.notes)


def _read_parts(parts: list[folders.Part], name: str, folder: Entry, request: Request) -> NamedFrames:
    pieces = (piece for part in parts for piece in _part_pieces(part, name, request))
    tables = list(_tables(pieces, str(folder), request, in_parts=True))
    if not tables:
        request.notes.append(Note("dropped", str(folder), f"the parts of {name} hold no table", len(parts)))
    yield from tables


def _part_pieces(part: folders.Part, name: str, request: Request) -> Iterator[Piece]:
    if isinstance(part.file, LocalEntry) and database_engine(part.file.path):
        raise DataError(f"{part.file} is a database, so it cannot be a part of the table {name}. Name it on its own.")
    content = _open(part.file, request)
    if not content:  # a writer's task that had no rows
        return
    partition = {column: None if value in request.always_empty else value for column, value in part.partition.items()}
    for piece in _pieces(content, name, part.file, request):
        added = [column for column in partition if column not in piece.frame]
        columns = (pl.lit(partition[column], pl.String).alias(column) for column in added)
        yield replace(piece, table=name, frame=piece.frame.with_columns(columns))


def _read_lakehouse(folder: Entry, request: Request, metadata: Entry | None = None) -> NamedFrames:
    batches = lakehouse.read_lakehouse(folder, request.notes, metadata)
    name = _folder_table(folder)
    return _tables((Piece(name, plain(batch, name, request.notes)) for batch in batches), str(folder), request)


def _folder_table(folder: Entry) -> str:
    return folder.name.removesuffix(".parquet")


def _enclosing_table(folder: Entry) -> tuple[Entry, dict[str, str | None]]:
    """The table's own folder and the partition's columns, where the user has named one partition of it."""
    partition: dict[str, str | None] = {}
    while (own := folders.partition_of(folder)) and folder.parent:
        partition = own | partition
        folder = folder.parent
    return folder, partition


def _refuse_inside_lakehouse(folder: Entry, table: Entry) -> None:
    above = table.parent if table.name == "data" else None
    for holder in filter(None, (table, above)):
        with suppress(OSError):  # a user may be allowed to list only the partition
            if kind := lakehouse.table_format(holder):
                raise DataError(
                    f"{folder} lies within the {kind} table {holder}, and may hold deleted rows. Give the whole table."
                )


def _read_folder(folder: Entry, request: Request) -> NamedFrames:
    if lakehouse.table_format(folder):
        yield from _read_lakehouse(folder, request)
        return
    table, partition = (folder, {}) if request.names(folder.name) else _enclosing_table(folder)
    _refuse_inside_lakehouse(folder, table)
    contents = folders.list_folder(folder, partition)
    readers = _part_readers(contents, table, request)
    readers += [(file, _read_file(file, request)) for file in contents.files]
    passed_over = contents.passed_over
    for subfolder in contents.folders:
        inner, unread = _subfolder_readers(subfolder, request)
        readers += inner
        passed_over += unread
    if not readers:
        hint = f" Did you mean {contents.folders[0]}?" if contents.folders else ""
        raise DataError(f"{folder} holds no tables.{hint}")
    _note_passed_over(passed_over, folder, request)
    origins: dict[str, Entry] = {}
    for origin, tables in readers:
        for name, frame in tables:
            if origins.setdefault(name, origin) != origin:
                raise DataError(f"{origins[name]} and {origin} both hold a table {name!r}. Rename or move one.")
            yield name, frame


def _subfolder_readers(folder: Entry, request: Request) -> tuple[list[tuple[Entry, NamedFrames]], list[Entry]]:
    """A subfolder is read only as a table in parts. Returns where its tables come from, and what is left unread."""
    if lakehouse.table_format(folder):
        return [(folder, _read_lakehouse(folder, request))], []
    contents = folders.list_folder(folder, {})
    if not contents.parts:
        return [], [folder]
    return _part_readers(contents, folder, request), [*contents.files, *contents.folders, *contents.passed_over]


def _part_readers(contents: folders.Contents, folder: Entry, request: Request) -> list[tuple[Entry, NamedFrames]]:
    """A folder names its one table. Where it holds several, the words before the parts' numbers name them."""
    readers = []
    for prefix, parts in contents.parts.items():
        is_alone = len(contents.parts) == 1 and not contents.files and not request.names(prefix)
        name = _folder_table(folder) if is_alone or not prefix else prefix
        readers.append((folder, _read_parts(parts, name, folder, request)))
    return readers


def _read_zip(folder: Entry, request: Request) -> NamedFrames:
    """Unlike a folder's, all the files of a zip file are read, at any depth."""
    if lakehouse.table_format(folder):
        yield from _read_lakehouse(folder, request)
        return
    contents = folders.list_folder(folder, {})
    _note_passed_over(contents.passed_over, folder, request)
    for _, tables in _part_readers(contents, folder, request):
        yield from tables
    for file in contents.files:
        yield from _read_file(file, request)
    for subfolder in contents.folders:
        yield from _read_zip(subfolder, request)


def _note_passed_over(entries: list[Entry], folder: Entry, request: Request) -> None:
    if names := sorted(str(entry).removeprefix(str(folder)).lstrip("/\\, ") for entry in entries):
        more = f", and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        text = f"not read as tables: {', '.join(names[:_NAMES_SHOWN])}{more}"
        request.notes.append(Note("dropped", str(folder), text, len(names)))
