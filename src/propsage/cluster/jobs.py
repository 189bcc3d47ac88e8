"""Runs one function on every worker with Ray Train, or on pieces of some rows with Ray Data."""

import os
import pickle
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from propsage.arrays import spool
from propsage.cluster.group import WorkerGroup
from propsage.cluster.session import connected, cores_per_worker, load_ray
from propsage.cluster.shared import SharedObject
from propsage.errors import PropsageError, SettingError, argument
from propsage.kernels.launch import limit_threads
from propsage.progress import Epoch, Watcher
from propsage.sources import local_path

T = TypeVar("T")

_RESTARTS = 3


@dataclass(frozen=True)
class Cluster:
    """Where work runs. One worker with no address is this process, and needs no Ray."""

    workers: int = 1
    address: str | None = None
    storage: str | os.PathLike[str] | None = None  # a folder that every node has at this path

    def __post_init__(self) -> None:
        if not (isinstance(self.workers, Integral) and 1 <= self.workers <= 1024):
            raise SettingError(f"{argument('workers')} must be a whole number from 1 to 1024, not {self.workers!r}.")
        if self.storage is not None and not os.access(local_path(self.storage, "Ray's storage") / ".", os.W_OK):
            raise SettingError(
                f"{argument('ray_storage')} names {self.storage}, which is not a folder that you may write in."
            )
        if not self.alone:
            load_ray()

    @property
    def alone(self) -> bool:
        """Whether this process does all the work."""
        return self.workers == 1 and self.address is None

    def kept_open(self) -> AbstractContextManager[object]:
        """A block in which Ray is started or joined once, however many pieces of work it is given."""
        return nullcontext() if self.alone else connected(self.address, int(self.workers))

    def together(self, work: Callable[[Watcher, WorkerGroup, Path | None], T], watcher: Watcher) -> T:
        """Run `work` on every worker, and return the first one's result.

        If a worker dies, all start again. The folder that they are given outlasts that, so it can hold checkpoints.
        """
        if self.alone:
            return work(watcher, WorkerGroup(), None)
        with self._running(work) as (shared, cores):
            from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
            from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
            from ray.util.queue import Queue

            messages = Queue(actor_options={"num_cpus": 0})
            trainer = DataParallelTrainer(
                partial(_train_worker, shared, cores, messages),
                scaling_config=ScalingConfig(num_workers=int(self.workers), resources_per_worker={"CPU": cores}),
                run_config=RunConfig(storage_path=str(shared.folder), failure_config=FailureConfig(_RESTARTS)),
            )
            results: list[bytes] = []
            try:
                with _listening(messages, watcher, results), _interruptible():
                    trainer.fit()
            except TrainingFailedError:
                if not results:
                    raise
        return _result_or_raise(results[0])

    def map(self, work: Callable[[slice], T], pieces: Sequence[slice]) -> Iterator[T]:
        """Share the pieces among the workers, and yield each one's result, in order."""
        if self.alone:
            yield from map(work, pieces)
            return
        with self._running(work) as (shared, cores):
            import ray.data

            spans = [{"start": piece.start, "stop": piece.stop} for piece in pieces]
            rows = ray.data.from_items(spans, override_num_blocks=len(spans))
            rows.context.execution_options.preserve_order = True
            pool = ray.data.ActorPoolStrategy(size=min(int(self.workers), len(spans)))
            mapped = rows.map(_Mapper, compute=pool, fn_constructor_args=(shared, cores), num_cpus=cores)
            for row in mapped.iter_rows():
                yield _result_or_raise(row["result"])

    def each(self, calls: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Share some calls among the workers, and yield each one's result, in order."""
        if self.alone:
            yield from (call() for call in calls)
        elif listed := list(calls):
            yield from self.map(partial(_call_one, listed), spool.spans(len(listed), 1))

    @contextmanager
    def _running(self, work: object) -> Iterator[tuple[SharedObject, int]]:
        """With Ray connected: the work in a folder that the workers share, and the cores that each of them gets."""
        storage = None if self.storage is None else Path(self.storage).expanduser().resolve()
        with (
            # On Windows, a worker that outlives the block may still have the file mapped.
            tempfile.TemporaryDirectory(prefix="propsage-", dir=storage, ignore_cleanup_errors=True) as folder,
            connected(self.address, int(self.workers)) as ray,
        ):
            cores = cores_per_worker(ray, self.workers)
            yield SharedObject.write(work, Path(folder)), cores


def _call_one(calls: Sequence[Callable[[], T]], piece: slice) -> T:
    return calls[piece.start]()


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train answers Ctrl-C with `sys.exit`, often with status 0, and leaves its handler in place afterwards."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def _pickled_result(work: Callable[[], object]) -> bytes:
    """Run `work`. A user's mistake is returned as its result, or Ray would retry and then bury it in a traceback."""
    try:
        return pickle.dumps(work())
    except PropsageError as error:
        return pickle.dumps(error)


def _result_or_raise(pickled: bytes) -> Any:
    result = pickle.loads(pickled)
    if isinstance(result, PropsageError):
        raise result
    return result


class _Mapper:
    """A Ray Data actor. It loads the work on its first call, where an error can be returned."""

    def __init__(self, shared: SharedObject, cores: int) -> None:
        limit_threads(cores)
        self._shared = shared
        self._work: Callable[[slice], object] | None = None

    def __call__(self, row: dict[str, np.integer]) -> dict[str, bytes]:
        def work() -> object:
            self._work = self._work or self._shared.load()
            return self._work(slice(int(row["start"]), int(row["stop"])))

        return {"result": _pickled_result(work)}


class _RemoteWatcher(Watcher):
    """Sends a worker's progress to `_listening`, as the names and arguments of a watcher's methods."""

    def __init__(self, messages: Any) -> None:
        self._messages = messages
        self._last_step = 0.0  # when it was sent

    def stage(self, text: str) -> None:
        self._messages.put(("stage", text))

    def step(self, done: float, planned: int) -> None:
        if time.monotonic() - self._last_step > 1:
            self._messages.put(("step", done, planned))
            self._last_step = time.monotonic()

    def epoch(self, epoch: Epoch) -> None:
        self._messages.put(("epoch", epoch))


@contextmanager
def _listening(messages: Any, watcher: Watcher, results: list[bytes]) -> Iterator[None]:
    """During the block, pass the first worker's progress on to the watcher, and put its result in `results`."""
    from ray.exceptions import RayError

    def listen() -> None:
        # After a RayError the fit has failed, and says why itself. Ctrl-C is the main thread's to report.
        with suppress(RayError, KeyboardInterrupt, SystemExit):
            while message := messages.get():
                kind, *arguments = message
                if kind == "result":
                    results.extend(arguments)
                else:
                    getattr(watcher, kind)(*arguments)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        yield
    finally:
        # The thread must end first, as a call to Ray after it is shut down would start one with Ray's own defaults.
        with suppress(RayError):
            messages.put(None)
        listener.join()
        messages.shutdown(force=True)


def _train_worker(shared: SharedObject, cores: int, messages: Any) -> None:
    """What each Ray Train worker runs."""
    import ray.train
    from ray.train.collective import broadcast_from_rank_zero

    context = ray.train.get_context()
    workers = WorkerGroup(context.get_world_rank(), context.get_world_size())
    limit_threads(cores)
    try:
        work = shared.load()
    except SettingError as error:
        messages.put(("result", pickle.dumps(error)))
        raise
    rendezvous = shared.folder / broadcast_from_rank_zero(secrets.token_hex(8))
    workers.connect(rendezvous, loopback=ray.util.get_node_ip_address() == "127.0.0.1")
    watcher = _RemoteWatcher(messages) if workers.rank == 0 else Watcher()
    result = _pickled_result(partial(work, watcher, workers, shared.folder))
    if workers.rank == 0:
        messages.put(("result", result))
