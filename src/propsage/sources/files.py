"""Files and folders. A file's content decides how it is read, and its name only names the table."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from propsage.errors import DataError, Note, nearest
from propsage.sources.conventions import settle_na, settle_numbers
from propsage.sources.delimited import read_delimited
from propsage.sources.frames import read_arrow, read_parquet
from propsage.sources.limits import check_cells
from propsage.sources.packing import PACKED_SUFFIXES, as_utf8, unpack
from propsage.sources.request import Request

Found = Iterator[tuple[str, pl.DataFrame]]

_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|changelog|notice|makefile)(\..*)?|thumbs\.db|.*(-wal|-shm|-journal)|.*\.(md|rst|html?|pdf|docx?"
    r"|pptx?|png|jpe?g|gif|svg|dot|ya?ml|toml|ini|cfg|py|ipynb|r|sh|sql|pl|log|bak|tmp|crc|wal|lock|safetensors|npy)",
    re.IGNORECASE,
)


def table_name(file_name: str) -> str:
    """The name without its extensions.

    >>> table_name("risk.users.CSV.gz")
    'risk.users'
    """
    path = Path(file_name)
    return Path(path.stem).stem if path.suffix.lower() in PACKED_SUFFIXES else path.stem


def _read_content(data: bytes, file_name: str, place: str, request: Request) -> Found:
    name, notes = table_name(file_name), request.notes
    data = unpack(data, place)
    if data.startswith(b"PAR1"):
        yield name, read_parquet(data, place)
    elif data.startswith(b"ARROW1"):
        yield name, read_arrow(data, place)
    else:
        frame, separator = read_delimited(as_utf8(data, place, notes), place, notes)
        check_cells(frame, place)
        frame = settle_na(frame, place, request.stated(name), notes)
        yield name, settle_numbers(frame, place, separator, request.stated(name), notes)


def _read_file(path: Path, request: Request) -> Found:
    yield from _read_content(path.read_bytes(), path.name, str(path), request)


def _read_folder(folder: Path, request: Request) -> Found:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$", "_SUCCESS")))
    files = [entry for entry in entries if entry.is_file() and not _NOT_DATA.fullmatch(entry.name)]
    if not files:
        inner = [entry.name for entry in entries if entry.is_dir()]
        raise DataError(f"{folder} holds no tables." + (f" Did you mean {folder / inner[0]}?" if inner else ""))
    if skipped := [entry.name for entry in entries if entry not in files]:
        request.notes.append(Note("dropped", str(folder), f"not read as tables: {', '.join(skipped)}", len(skipped)))
    origins: dict[str, Path] = {}
    for path in files:
        for name, frame in _read_file(path, request):
            if origins.setdefault(name, path) != path:
                raise DataError(f"{origins[name]} and {path} are both the table {name!r}. Rename or move one.")
            yield name, frame


def read_path(path: Path, request: Request) -> Found:
    """Each table in a file or folder, with its name."""
    try:
        if not path.exists():
            beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
            hint = nearest(path.name, beside)
            raise DataError(f"There is no file or folder {path}." + (f" {hint}" if hint.startswith("Did") else ""))
        yield from _read_folder(path, request) if path.is_dir() else _read_file(path, request)
    except OSError as error:
        raise DataError(f"{error.filename or path} cannot be read: {error.strerror}.") from None
