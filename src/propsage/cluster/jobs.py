"""Runs one function on every worker of a team with Ray Train, or on pieces of some rows with Ray Data."""

import os
import pickle
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from propsage.cluster.parcels import Parcel
from propsage.cluster.session import connected, cores_each, load_ray
from propsage.cluster.team import Team
from propsage.errors import PropsageError, SettingError
from propsage.kernels.launch import limit_threads
from propsage.progress import Epoch, Watcher
from propsage.sources import local_path

T = TypeVar("T")

_RESTARTS = 3


@dataclass(frozen=True)
class Cluster:
    """One worker with no address is this process, and needs no Ray."""

    workers: int = 1
    address: str | None = None
    storage: str | os.PathLike[str] | None = None  # a folder that every node has at this path

    def __post_init__(self) -> None:
        if not (isinstance(self.workers, Integral) and 1 <= self.workers <= 1024):
            raise SettingError(f"--workers must be a whole number from 1 to 1024, not {self.workers!r}.")
        if self.storage is not None and not os.access(local_path(self.storage, "Ray's storage") / ".", os.W_OK):
            raise SettingError(f"--ray-storage names {self.storage}, which is not a folder that you may write in.")
        if not self.alone:
            load_ray()

    @property
    def alone(self) -> bool:
        return self.workers == 1 and self.address is None

    def together(self, work: Callable[[Watcher, Team, Path | None], T], watcher: Watcher) -> T:
        """The first worker's result. If one dies, all start again; the folder that they are given outlasts that."""
        if self.alone:
            return work(watcher, Team(), None)
        with self._running(work) as (parcel, cores):
            from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
            from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
            from ray.util.queue import Queue

            news, results = Queue(actor_options={"num_cpus": 0}), list[Any]()
            listener = threading.Thread(target=_listen, args=(news, watcher, results), daemon=True)
            listener.start()
            trainer = DataParallelTrainer(
                partial(_work_together, parcel, cores, news),
                scaling_config=ScalingConfig(num_workers=int(self.workers), resources_per_worker={"CPU": cores}),
                run_config=RunConfig(storage_path=str(parcel.path.parent), failure_config=FailureConfig(_RESTARTS)),
            )
            try:
                trainer.fit()
            except TrainingFailedError:
                if not results:
                    raise
            listener.join()
            news.shutdown()
        return _unwrapped(results[0])

    def map(self, work: Callable[[slice], T], pieces: Sequence[slice]) -> Iterator[T]:
        """Each piece's result, in order."""
        if self.alone:
            yield from map(work, pieces)
            return
        with self._running(work) as (parcel, cores):
            import ray.data

            spans = [{"start": piece.start, "stop": piece.stop} for piece in pieces]
            rows = ray.data.from_items(spans, override_num_blocks=len(spans))
            rows.context.execution_options.preserve_order = True
            pool = ray.data.ActorPoolStrategy(size=min(int(self.workers), len(spans)))
            for row in rows.map(_Mapper, compute=pool, fn_constructor_args=(parcel, cores), num_cpus=cores).iter_rows():
                yield _unwrapped(row["result"])

    @contextmanager
    def _running(self, work: object) -> Iterator[tuple[Parcel, int]]:
        storage = None if self.storage is None else Path(self.storage).expanduser().resolve()
        with (
            tempfile.TemporaryDirectory(prefix="propsage-", dir=storage) as folder,
            connected(self.address, int(self.workers)) as ray,
        ):
            cores = cores_each(ray, self.workers)
            yield Parcel.of(work, Path(folder)), cores


def _wrapped(work: Callable[[], object]) -> bytes:
    """A user's mistake is a result, or Ray would try again and then bury it in a traceback."""
    try:
        return pickle.dumps(work())
    except PropsageError as error:
        return pickle.dumps(error)


def _unwrapped(content: bytes) -> Any:
    if isinstance(result := pickle.loads(content), PropsageError):
        raise result
    return result


class _Mapper:
    def __init__(self, parcel: Parcel, cores: int) -> None:
        limit_threads(cores)
        self._parcel, self._work = parcel, None

    def __call__(self, row: dict[str, np.integer]) -> dict[str, bytes]:
        def work() -> object:
            self._work = self._work or self._parcel.open()
            return self._work(slice(int(row["start"]), int(row["stop"])))

        return {"result": _wrapped(work)}


class _Relay(Watcher):
    def __init__(self, news: Any) -> None:
        self._news, self._told = news, 0.0

    def stage(self, text: str) -> None:
        self._news.put(("stage", text))

    def step(self, done: float, planned: int) -> None:
        if time.monotonic() - self._told > 1:
            self._news.put(("step", done, planned))
            self._told = time.monotonic()

    def epoch(self, epoch: Epoch) -> None:
        self._news.put(("epoch", epoch))


def _listen(news: Any, watcher: Watcher, results: list[Any]) -> None:
    from ray.exceptions import RayError

    try:
        while (message := news.get())[0] != "result":
            getattr(watcher, message[0])(*message[1:])
    except RayError:  # the fit has failed, and says why itself
        return
    results.append(message[1])


def _work_together(parcel: Parcel, cores: int, news: Any) -> None:
    import ray.train
    from ray.train.collective import broadcast_from_rank_zero

    context, folder = ray.train.get_context(), parcel.path.parent
    team = Team(context.get_world_rank(), context.get_world_size())
    limit_threads(cores)
    try:
        work = parcel.open()
    except SettingError as error:
        news.put(("result", pickle.dumps(error)))
        raise
    team.meet(folder / broadcast_from_rank_zero(secrets.token_hex(8)), ray.util.get_node_ip_address() == "127.0.0.1")
    result = _wrapped(partial(work, Watcher() if team.rank else _Relay(news), team, folder))
    if not team.rank:
        news.put(("result", result))
