"""How kernels are compiled, and how they are spread over the cores.

Numba's own `parallel=True` is unsafe under concurrent callers and after a fork. So every kernel is a serial loop
over a range of its output that releases the interpreter's lock, and a thread pool runs several ranges at once.
No sum crosses a range, which makes results independent of the number of threads.
"""

import os
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np

# Below this many steps of work, waking another thread costs more than it saves.
_WORTH_A_THREAD = 30_000

_limit: list[int] = []

# Numba checks only a kernel's own file for changes, though it inlines kernels from other files. It names its cache
# files after the function, so a checksum of all the sources goes into that name.
_SOURCES = zlib.crc32(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use. Reference counting is off, since it would dominate loops that pass records of arrays."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    function.__qualname__ = f"{function.__qualname__}_{_SOURCES:08x}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def threads() -> int:
    """One per core, unless NUMBA_NUM_THREADS says otherwise."""
    return min([int(numba.config.NUMBA_NUM_THREADS), *_limit])  # type: ignore[attr-defined]


def limit_threads(count: int) -> None:
    """For a worker that has only some of its machine's cores."""
    _limit[:] = [count]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="propsage-kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def launch(function: Any, rows: int | np.ndarray, *arguments: Any, cost: int = 1) -> None:
    """Run `function(start, stop, *arguments)` over ranges of equal work.

    `rows` is a count of equal rows, or the offsets of rows that differ in length; `cost` is the work per item.
    """
    count, items = (rows, rows) if isinstance(rows, int) else (len(rows) - 1, int(rows[-1]))
    pieces = min(threads(), items * cost // _WORTH_A_THREAD)
    if pieces < 2:
        function(0, count, *arguments)
        return
    cuts = [items * piece // pieces for piece in range(1, pieces)]
    if not isinstance(rows, int):
        cuts = rows.searchsorted(cuts).tolist()
    own, *others = pairwise([0, *cuts, count])
    pending = [(_pool().submit(function, *span, *arguments), span) for span in others]
    function(*own, *arguments)
    for future, span in pending:
        if future.cancel():  # every other core is busy
            function(*span, *arguments)
        else:
            future.result()
