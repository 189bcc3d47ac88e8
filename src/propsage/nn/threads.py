"""Keeps torch's own threads out of the kernels' way."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_lock = threading.Lock()
_counts: list[int] = []  # the caller's thread count, once for each block in progress


@contextmanager
def torch_on_one_thread() -> Iterator[None]:
    """Limit torch to one thread during the block. Blocks may overlap, on several threads.

    Torch's workers spin after each operation, on the cores that the next kernel needs. What is left to torch is small,
    and on a busy machine that spinning makes an epoch seven times as long.
    """
    with _lock:
        _counts.append(_counts[0] if _counts else torch.get_num_threads())
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(_counts.pop())
