"""Arrays and frames that are too large to hold are kept in nameless temporary files, and memory-mapped.

Such a file goes when nothing refers to it, or when the process dies. Its pages are the system's to take back.
"""

import ctypes
import mmap
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from math import prod
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa

from propsage.errors import DataError

LARGE = 1 << 25  # bytes; anything smaller stays in memory
PIECE = 1 << 20  # rows that are worked on at a time

_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_allowed = ContextVar("spooling", default=True)


@contextmanager
def in_memory() -> Iterator[None]:
    """Write nothing to disk in this block, on this thread."""
    token = _allowed.set(False)
    try:
        yield
    finally:
        _allowed.reset(token)


def _is_large(size: int) -> bool:
    return size >= LARGE and _allowed.get()


def spans(count: int, size: int = 0) -> list[slice]:
    """Consecutive pieces of some rows; one empty piece if there are none.

    >>> spans(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    size = size or PIECE
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]


def free_space() -> tuple[str, int]:
    """The folder of the temporary files, and the bytes that it has room for."""
    return tempfile.gettempdir(), shutil.disk_usage(tempfile.gettempdir()).free


def release() -> None:
    """Let go of every mapped page, as the next stage will read other ones. They come back when they are touched.

    Memory that the last stage freed goes back to the system too.
    """
    if not _maps:
        return
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and hasattr(c_library := ctypes.CDLL(None), "malloc_trim"):
        c_library.malloc_trim(0)
    if hasattr(mmap, "MADV_DONTNEED"):
        for block in list(_maps):
            block.madvise(mmap.MADV_DONTNEED)


@contextmanager
def _writing() -> Iterator[None]:
    """Turn a full or unusable temporary folder into an error that says so."""
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Large tables pass through temporary files, and {tempfile.gettempdir()} cannot take another: "
            f"{error.strerror}. Make room there, or name another folder in TMPDIR."
        ) from None


def _mapped(file: IO[bytes]) -> mmap.mmap:
    """Map a file, and close it. The map has a handle of its own, so on Windows too the file lasts as long as that."""
    with _writing(), file:
        file.flush()
        block = mmap.mmap(file.fileno(), 0)
    _maps.add(block)
    return block


def empty(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """As `np.empty`, for an array that will be filled from start to end."""
    if type(shape) is int and shape < LARGE >> 4:  # as for a live row, which has dozens of these
        return np.empty(shape, dtype)
    size = (prod(shape) if isinstance(shape, tuple) else int(shape)) * np.dtype(dtype).itemsize
    if not _is_large(size):
        return np.empty(shape, dtype)
    with _writing():
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process when a page is first written
            os.posix_fallocate(file.fileno(), 0, size)
    return np.frombuffer(_mapped(file), dtype).reshape(shape)


class Spool:
    """An array that arrives in pieces, which are of one type and are not changed afterwards."""

    def __init__(self) -> None:
        self._waiting: list[np.ndarray] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None

    def add(self, piece: np.ndarray) -> None:
        self._waiting.append(piece)
        self._bytes += piece.nbytes
        if _is_large(self._bytes):
            with _writing():
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines(np.ascontiguousarray(part).data for part in self._waiting)
            self._waiting = [piece[:0].copy()]  # no rows, but `close` needs the type and shape

    def close(self) -> np.ndarray:
        """The whole array. At least one piece must have been added."""
        first = self._waiting[0]
        if self._file is None:
            return np.concatenate(self._waiting) if len(self._waiting) > 1 else first
        return np.frombuffer(_mapped(self._file), first.dtype).reshape(-1, *first.shape[1:])


def collect(pieces: Iterable[np.ndarray]) -> np.ndarray:
    """Join pieces that are made one after another, and need not all be held."""
    spool = Spool()
    for piece in pieces:
        spool.add(piece)
    return spool.close()


def concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A new array of parts that have one type."""
    return collect(parts) if _is_large(sum(part.nbytes for part in parts)) else np.concatenate(parts)


def kept(array: np.ndarray) -> np.ndarray:
    """The array itself, or a mapped copy if it is large."""
    return collect([array])


def frames(pieces: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    """The same frames. Once they add up to a large size, the rest are mapped from one file."""
    result = []
    size = 0
    spool = Spool()
    ends = [0]  # of each frame's bytes in the spool
    for piece in pieces:
        size += max(int(piece.estimated_size()), 16 * piece.height * piece.width)  # Polars leaves strings' views out
        if _is_large(size):
            content = _as_arrow_file(piece)
            spool.add(content)
            ends.append(ends[-1] + len(content))
        else:
            result.append(piece)
    if len(ends) > 1:
        mapped = pa.py_buffer(spool.close())
        result += (in_place(mapped[start:stop]) for start, stop in pairwise(ends))
    return result


def _as_arrow_file(frame: pl.DataFrame) -> np.ndarray:
    table = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    stream = pa.BufferOutputStream()
    with pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(stream.getvalue(), np.uint8)


def in_place(content: pa.Buffer | pa.MemoryMappedFile) -> pl.DataFrame:
    """An Arrow file's rows, with no copy. Polars would copy a table of several batches, so it gets one at a time."""
    table = pa.ipc.open_file(content).read_all()
    return pl.concat([*map(pl.DataFrame, table.to_batches() or [table])], rechunk=False)
