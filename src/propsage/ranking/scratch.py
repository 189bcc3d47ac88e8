"""Runs a ranker's kernels over the cores, each thread with working memory of its own."""

import threading
from typing import Any

import numpy as np

from propsage.kernels.launch import launch
from propsage.kernels.link_lists import ENTRY
from propsage.kernels.ranking import ROOM, Scratch
from propsage.kernels.tallies import CHANNELS, Tally

_SLOTS = 1 << 16  # more than any walk can touch
_COST = 5000  # steps for an example

_threads = threading.local()


def run(kernel: Any, examples: int, ids: int, *arguments: Any) -> None:
    """Run `kernel(start, stop, scratch, *arguments)` over some examples. All nodes and tokens are below `ids`."""
    launch(lambda start, stop: kernel(start, stop, _scratch(ids + 1), *arguments), examples, cost=_COST)


def _scratch(ids: int) -> Scratch:
    """The arrays by id are as long as the graph, but only the pages that a kernel touches take memory."""
    if len(getattr(getattr(_threads, "scratch", None), "counts", ())) < ids:
        size = ids + ids // 4
        _threads.scratch = Scratch(
            items=_tally(size),
            seeds=_tally(size),
            neighbors=_tally(size),
            tokens=_tally(size),
            masks=np.zeros(_SLOTS, np.uint64),
            counts=np.zeros(size, np.int32),
            rooms=np.zeros((3, ROOM), ENTRY),
            heaps=np.zeros((2, ROOM), np.int64),
        )
    return _threads.scratch


def _tally(ids: int) -> Tally:
    sums = np.zeros((_SLOTS, CHANNELS), np.float32)
    return Tally(np.zeros(ids, np.int32), np.zeros(_SLOTS, np.int32), sums, np.zeros(1, np.int64))
