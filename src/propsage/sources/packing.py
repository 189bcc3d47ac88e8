"""From a file to its content: unpacked, and for text, in UTF-8."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from propsage.errors import DataError, Note
from propsage.sources.limits import MAX_UNPACKED_BYTES, Budget, too_large_unpacked

PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".zip")
ZIP = b"PK\x03\x04"
ENCODING_VARIABLE = "PROPSAGE_ENCODING"

_OPENERS: dict[tuple[bytes, ...], Callable[[io.BytesIO], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
    (b"\x28\xb5\x2f\xfd",): lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, ValueError)
_PYTHON_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}  # the web's names mean Windows' supersets
_STRETCHES = 32
_STRETCH_BYTES = 2**15
_WHOLE_CHARACTERS = re.compile(rb"(?s)[\x00-/].*[\x00-/]")  # no encoding has these bytes inside a character
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_HOW_TO_STATE = f"state its encoding, as the table's `encoding` in the schema or in the variable {ENCODING_VARIABLE}"


def first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0][:160]


def damaged(place: str, what: str, error: object) -> DataError:
    return DataError(f"{place} is {what} that is cut short or damaged ({first_line(error)}). Export or copy it again.")


def encrypted(place: str) -> DataError:
    return DataError(f"{place} is encrypted. Save a copy with no password or key, and give that.")


def unpack(data: bytes, place: str, budget: Budget) -> bytes:
    """The content of a gzip, bzip2, xz or Zstandard file, and any other file as it is."""
    opener = next((opener for magic, opener in _OPENERS.items() if data.startswith(magic)), None)
    if opener is None:
        return data
    content = io.BytesIO()
    try:
        with opener(io.BytesIO(data)) as stream:
            while block := stream.read(2**24):
                budget.spend_bytes(len(block), place)
                content.write(block)
                if content.tell() > MAX_UNPACKED_BYTES:
                    raise too_large_unpacked(MAX_UNPACKED_BYTES, place)
    except _DAMAGE as error:
        raise damaged(place, "a compressed file", error) from None
    return content.getvalue()


def open_zip(data: bytes, place: str) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE as error:
        raise damaged(place, "a workbook or zip file", error) from None
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise encrypted(place)
    if any(member.file_size > MAX_UNPACKED_BYTES for member in archive.infolist()):
        raise too_large_unpacked(MAX_UNPACKED_BYTES, place)
    return archive


def read_member(archive: zipfile.ZipFile, member: str, place: str) -> bytes:
    """A file in a zip file, and no more of it than the size that it declares. Nothing is written to disk."""
    try:
        with archive.open(member) as stream:
            return stream.read(archive.getinfo(member).file_size + 1)
    except _DAMAGE as error:
        raise damaged(place, "a zip file", error) from None


def as_utf8(data: bytes, place: str, notes: list[Note], encoding: str | None = None) -> bytes:
    """Text as UTF-8 with no byte-order mark. Text that is not Unicode has the `encoding` given, or else a guess."""
    if data.isascii() and b"\0" not in data[:4]:
        return data
    unicode = json.detect_encoding(data)  # UTF-8, unless a byte-order mark or the first zero bytes say otherwise
    try:
        return data.decode(unicode).encode()
    except UnicodeDecodeError as error:
        if unicode != "utf-8":
            raise _undecodable(error, unicode, place) from None
    encoding = encoding or os.environ.get(ENCODING_VARIABLE) or _guess_encoding(data, place, notes)
    try:
        return data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        raise _undecodable(error, encoding, place) from None
    except (LookupError, UnicodeError):
        raise DataError(f"{encoding!r}, stated for {place}, is not an encoding. Name one such as cp1252.") from None


def _guess_encoding(data: bytes, place: str, notes: list[Note]) -> str:
    if _CONTROL_BYTES.search(data[:4096]):
        raise DataError(f"{place} is not text or a known kind of table. It may be encrypted or damaged.")
    try:
        import chardetng_py
    except ImportError:  # it has no wheel for some platforms
        raise DataError(f"{place} is not UTF-8. Save it as UTF-8, or {_HOW_TO_STATE}.") from None
    encoding = chardetng_py.detect(_telling_sample(data))
    notes.append(Note("guessed", place, f"read as {encoding}; if accents look wrong, {_HOW_TO_STATE}"))
    return _PYTHON_CODECS.get(encoding, encoding)


def _telling_sample(data: bytes) -> bytes:
    """Enough to tell the encoding by. The detector is slow, so a large file gives stretches from all over it."""
    if len(data) <= _STRETCHES * _STRETCH_BYTES:
        return data
    stretches = []
    step = -(-len(data) // _STRETCHES)
    for start in range(0, len(data), step):
        is_telling = np.frombuffer(data, np.uint8)[start : start + step] > 127
        if is_telling.any():
            first = start + int(is_telling.argmax())
            around = data[max(first - _STRETCH_BYTES // 8, 0) : first + _STRETCH_BYTES]
            if whole := _WHOLE_CHARACTERS.search(around):
                stretches.append(whole[0])
    sample = b"".join(stretches)
    return data[: _STRETCHES * _STRETCH_BYTES] if sample.isascii() else sample


def _undecodable(error: UnicodeDecodeError, encoding: str, place: str) -> DataError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return DataError(
        f"{place}, line {line:,}, is not {encoding} text. It may be damaged or encrypted. "
        f"If not, save it as UTF-8, or {_HOW_TO_STATE}."
    )
