"""From a file to its content: unpacked, and for text, in UTF-8."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from propsage.errors import DataError, Note
from propsage.sources.limits import check_unpacked

PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".zip")
ZIP = b"PK\x03\x04"

_OPENERS: dict[tuple[bytes, ...], Callable[[io.BytesIO], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
    (b"\x28\xb5\x2f\xfd",): lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
# Unicode and the Windows code pages. Big5 is left out, as short Western European files are mistaken for it.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp874", "cp932", "cp949", "gb18030"),
    *(f"cp{page}" for page in range(1250, 1259)),
)


def damaged(place: str, what: str, error: object) -> DataError:
    reason = str(error).strip().partition("\n")[0][:160]
    return DataError(f"{place} is {what} that is cut short or damaged ({reason}). Export or copy it again.")


def unpack(data: bytes, place: str) -> bytes:
    """The content of a gzip, bzip2, xz or Zstandard file, and any other file as it is."""
    opener = next((opener for magic, opener in _OPENERS.items() if data.startswith(magic)), None)
    if opener is None:
        return data
    content = io.BytesIO()
    try:
        with opener(io.BytesIO(data)) as stream:
            while block := stream.read(2**24):
                content.write(block)
                check_unpacked(content.tell(), len(data), place)
    except _DAMAGE as error:
        raise damaged(place, "a compressed file", error) from None
    return content.getvalue()


def open_zip(data: bytes, place: str) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE as error:
        raise damaged(place, "a workbook or zip file", error) from None
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise DataError(f"{place} is encrypted. Save a copy with no password and give that.")
    check_unpacked(sum(member.file_size for member in archive.infolist()), len(data), place)
    return archive


def members(archive: zipfile.ZipFile, place: str) -> Iterator[tuple[str, bytes]]:
    """The name and content of each visible file in a zip file. Nothing is written to disk."""
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        path = PurePosixPath(member.filename)
        if not member.is_dir() and not any(part.startswith((".", "__MACOSX")) for part in path.parts):
            try:
                yield path.name, archive.read(member)
            except _DAMAGE as error:
                raise damaged(place, "a zip file", error) from None


def as_utf8(data: bytes, place: str, notes: list[Note]) -> bytes:
    if data.isascii() and b"\0" not in data:
        return data
    import chardet

    found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, no_match_encoding=None)["encoding"]
    if found is None:
        raise DataError(f"{place} is not text or a known kind of table. It may be encrypted or damaged.")
    if not found.lower().startswith("utf"):
        notes.append(Note("guessed", place, f"read as {found}; if accents look wrong, save the file as UTF-8"))
    try:
        return data.decode(found).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(f"{place}, line {line:,}, is not {found} as the rest is. Save the file as UTF-8.") from None
