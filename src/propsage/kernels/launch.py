"""How kernels are compiled, and how they are spread over the cores.

Numba's own `parallel=True` is unsafe under concurrent callers and after a fork. So every kernel is a serial loop
over a range of its output that releases the interpreter's lock, and a thread pool runs several ranges at once.
No sum crosses a range, which makes results independent of the number of threads.
"""

import os
import re
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache, wraps
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba import extending

T = TypeVar("T")

# Below this many steps of work, waking another thread costs more than it saves.
_WORTH_A_THREAD = 30_000

_thread_limit: int | None = None

_IMPORT = re.compile(rb"^from propsage\.kernels\.(\w+) import", re.MULTILINE)
# Reference counting is off, since it would dominate loops that pass records of arrays.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use."""
    return _compiled_lazily(function, _OPTIONS)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that may add several terms of a sum at once. The order then depends on their number, and on the CPU."""
    return _compiled_lazily(function, _OPTIONS | {"fastmath": {"reassoc"}})


def _compiled_lazily(function: Callable[..., Any], options: Any) -> Any:
    """Most kernels are only ever called by others.

    The code that would unpack their arguments from Python takes longer to compile than they do, so it is made, and
    cached, only for a call from Python.
    """
    module = function.__module__.rpartition(".")[2]
    function.__qualname__ += _version(module)

    @cache
    def compiled() -> Any:
        try:
            cached = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no folder is writable
            return numba.njit(**options)(function)
        _remove_stale_code(cached.stats.cache_path, module)
        return cached

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    extending.overload(call, jit_options=options, strict=False)(lambda *_: function)
    call.compiled = compiled  # type: ignore[attr-defined]
    return call


@cache
def _version(module: str) -> str:
    """A checksum of a module of kernels and of all those that it imports.

    Numba checks only a kernel's own file for changes, though it inlines kernels and constants from other files. It
    names its cache files after the function, so this goes into that name.
    """
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    imported = "".join(_version(name.decode()) for name in _IMPORT.findall(source))
    return f"_{zlib.crc32(source + imported.encode()):08x}"


@cache
def _remove_stale_code(folder: str, module: str) -> None:
    """Remove what was compiled from other versions of a module. Numba has a cache folder per source folder."""
    for file in Path(folder).glob(f"{module}.*.nb[ic]"):
        if _version(module) not in file.name:
            with suppress(OSError):
                file.unlink()


def threads() -> int:
    """One per core, unless NUMBA_NUM_THREADS or `limit_threads` says otherwise."""
    cores = int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return min(cores, _thread_limit or cores)


def limit_threads(count: int) -> None:
    """Use at most this many threads from now on, in a worker that has only some of its machine's cores."""
    global _thread_limit
    _thread_limit = count


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="propsage-kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def meanwhile(work: Callable[[], T]) -> Callable[[], T]:
    """Start some work on another core. Returns a function that waits for its result, or does the work on one core."""
    if threads() == 1:
        return work
    return _pool().submit(copy_context().run, work).result


def launch(function: Any, rows: int | np.ndarray, *arguments: Any, cost: int = 1) -> None:
    """Run `function(start, stop, *arguments)` over ranges of equal work.

    `rows` is a count of equal rows, or the offsets of rows that differ in length; `cost` is the work per item.
    """
    count = rows if isinstance(rows, int) else len(rows) - 1
    items = rows if isinstance(rows, int) else int(rows[-1])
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
