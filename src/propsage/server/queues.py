"""The threads that do requests' work. Each has a bounded queue, so one kind of request never holds up another."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from propsage.errors import RequestError
from propsage.live import Answer, Live

MOST_WAITING = 256  # for each thread
MOST_WAITING_BYTES = 128 << 20
_LARGEST_BATCH = 128
_QUICK_SECONDS = 0.02

T = TypeVar("T")


class Worker:
    """One thread, and a count of the requests that have been let in for it."""

    def __init__(self, name: str) -> None:
        self.waiting = 0
        self._waiting_bytes = 0
        self._thread = ThreadPoolExecutor(1, f"propsage-{name}")
        self._last_was_quick = True

    @contextmanager
    def admit(self, size: int) -> Iterator[None]:
        """Hold a place in the queue for a request of this many bytes, or refuse it."""
        if self.waiting >= MOST_WAITING or self._waiting_bytes + size > MOST_WAITING_BYTES:
            raise RequestError("Too many requests are waiting. Try again shortly.", 429)
        self.waiting += 1
        self._waiting_bytes += size
        try:
            yield
        finally:
            self.waiting -= 1
            self._waiting_bytes -= size

    async def run(self, work: Callable[[], T], *, inline: bool = False) -> T:
        """Do the work on this thread, or with `inline`, perhaps in the event loop.

        Waking another core takes a third of a small request's time, so one that holds up no other can run inline.
        That blocks the event loop, so it stops for as long as requests are slow, as they are on a slow disk.
        """
        start = time.perf_counter()
        try:
            if inline and self._last_was_quick:
                return work()
            return await asyncio.wrap_future(self._thread.submit(work))
        finally:
            self._last_was_quick = time.perf_counter() - start < _QUICK_SECONDS


class _Waiting(NamedTuple):
    rows: Any
    request_id: str | None
    outcome: "asyncio.Future[Answer | Exception]"


class ScoringWorker(Worker):
    """Also scores small requests in batches, which store their rows or do not.

    Nobody waits for a batch to fill: it holds the requests that came while the last one ran.
    """

    def __init__(self, name: str, live: Live, is_alone: Callable[[int], bool], *, store: bool) -> None:
        """`is_alone` says whether a batch of some size would hold up no other request if it ran inline."""
        super().__init__(name)
        self._live = live
        self._is_alone = is_alone
        self._store = store
        self._queue: list[_Waiting] = []
        self._scoring: asyncio.Task[None] | None = None

    async def score(self, rows: Any, request_id: str | None) -> Answer:
        loop = asyncio.get_running_loop()
        waiting = _Waiting(rows, request_id, loop.create_future())
        self._queue.append(waiting)
        if self._scoring is None or self._scoring.done():
            self._scoring = loop.create_task(self._score_batches())
        outcome = await waiting.outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _score_batches(self) -> None:
        while batch := self._queue[:_LARGEST_BATCH]:
            del self._queue[:_LARGEST_BATCH]
            rows, request_ids, futures = zip(*batch, strict=True)
            work = partial(self._live.score_each, rows, store=self._store, request_ids=request_ids)
            outcomes: Sequence[Answer | Exception]
            try:
                outcomes = await self.run(work, inline=self._is_alone(len(batch)))
            except Exception as error:
                outcomes = [error] * len(batch)
            for future, outcome in zip(futures, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)
