"""The threads that do requests' work. Each has a bounded queue, so one kind of request never holds up another."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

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


class ScoringWorker(Worker):
    """Scores in batches. Nobody waits for one to fill: it holds the requests that came while the last one ran."""

    def __init__(self, live: Live) -> None:
        super().__init__("scorer")
        self._live = live
        self._queue = SimpleQueue[tuple[Any, Future[Answer]]]()

    async def score(self, rows: Any) -> Answer:
        answer = Future[Answer]()
        self._queue.put((rows, answer))
        self._thread.submit(self._score_batch)
        return await asyncio.wrap_future(answer)

    def _score_batch(self) -> None:
        requests: list[Any] = []
        futures: list[Future[Answer]] = []
        with suppress(Empty):
            while len(requests) < _LARGEST_BATCH:
                rows, future = self._queue.get_nowait()
                if future.set_running_or_notify_cancel():
                    requests.append(rows)
                    futures.append(future)
        try:
            answers: list[Any] = self._live.score_each(requests)
        except Exception as error:
            answers = [error] * len(requests)
        for future, answer in zip(futures, answers, strict=True):
            if isinstance(answer, Exception):
                future.set_exception(answer)
            else:
                future.set_result(answer)
