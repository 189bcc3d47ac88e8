"""Hands requests to two threads: one that scores whatever is waiting in a batch, and one that writes in order."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from propsage.errors import RequestError
from propsage.live import Answer, Live

MOST_WAITING, MOST_WAITING_BYTES = 256, 128 << 20  # for each thread
_BATCH = 128
_QUICK = 0.02  # seconds

T = TypeVar("T")


class Lane:
    """One thread, and a count of the requests that have been let in for it."""

    def __init__(self, name: str) -> None:
        self.pool, self.waiting, self._bytes = ThreadPoolExecutor(1, f"propsage-{name}"), 0, 0
        self._quick = True

    @contextmanager
    def admit(self, size: int) -> Iterator[None]:
        if self.waiting >= MOST_WAITING or self._bytes + size > MOST_WAITING_BYTES:
            raise RequestError("Too many requests are waiting. Try again shortly.", 429)
        self.waiting, self._bytes = self.waiting + 1, self._bytes + size
        try:
            yield
        finally:
            self.waiting, self._bytes = self.waiting - 1, self._bytes - size

    async def run(self, work: Callable[[], T], here: bool = False) -> T:
        """Waking another core takes a third of a small request's time, so one that holds up no other may run `here`.

        That blocks the event loop, and so stops for as long as such requests are slow, as on a slow disk.
        """
        start = time.perf_counter()
        try:
            return work() if here and self._quick else await asyncio.wrap_future(self.pool.submit(work))
        finally:
            self._quick = time.perf_counter() - start < _QUICK


class Scorer(Lane):
    def __init__(self, live: Live) -> None:
        super().__init__("scorer")
        self._live, self._queue = live, SimpleQueue[tuple[Any, Future[Answer]]]()

    async def score(self, rows: Any) -> Answer:
        """Nobody waits for a batch to fill: it holds the requests that came while the last one ran."""
        self._queue.put((rows, answer := Future[Answer]()))
        self.pool.submit(self._drain)
        return await asyncio.wrap_future(answer)

    def _drain(self) -> None:
        batch: list[tuple[Any, Future[Answer]]] = []
        try:
            while len(batch) < _BATCH:
                if (waiting := self._queue.get_nowait())[1].set_running_or_notify_cancel():
                    batch.append(waiting)
        except Empty:
            pass
        try:
            answers: list[Any] = self._live.score_each([rows for rows, _ in batch])
        except Exception as error:
            answers = [error] * len(batch)
        for (_, future), answer in zip(batch, answers, strict=True):
            future.set_exception(answer) if isinstance(answer, Exception) else future.set_result(answer)
