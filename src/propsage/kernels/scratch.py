"""Output arrays for kernels, drawn from memory that was already in use.

The allocator hands large blocks back to the operating system when they are freed, and faulting their pages in again
takes longer than the arithmetic of a layer. These arrays are also aligned, so no vector straddles two cache lines.
"""

import mmap
import weakref
from collections import defaultdict

import numpy as np

_SMALLEST = 1 << 16  # bytes; the allocator reuses smaller blocks by itself
_MOST_IDLE = 1 << 28  # bytes kept for reuse

_idle: defaultdict[int, list[mmap.mmap]] = defaultdict(list)


def blank(rows: int, width: int) -> np.ndarray:
    """float32 [rows, width], uninitialised. Its memory is reused once nothing refers to it."""
    needed = 4 * rows * width
    if needed < _SMALLEST:
        return np.empty((rows, width), np.float32)
    size = 1 << (needed - 1).bit_length()  # the next power of two
    try:
        block = _idle[size].pop()
    except IndexError:
        block = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    flat = np.frombuffer(block, np.float32, rows * width)
    weakref.finalize(flat, _release, block).atexit = False  # every view of it keeps `flat` alive
    return flat.reshape(rows, width)


def _release(block: mmap.mmap) -> None:
    idle_bytes = sum(size * len(blocks) for size, blocks in list(_idle.items()))
    if idle_bytes + len(block) <= _MOST_IDLE:
        _idle[len(block)].append(block)
