"""Trains boosters in a child process.

LightGBM and torch each bring an OpenMP library, and on macOS two of those in one process crash it. So LightGBM is
imported only by `lightgbm_child.py`. One child serves every fit, and it ends when its input closes, as it does however
this process ends.
"""

import atexit
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from propsage.errors import PropsageError
from propsage.kernels.launch import threads

_SCRIPT = Path(__file__).with_name("lightgbm_child.py")
_OPENMP_REMEDIES = {
    "darwin": "brew install libomp",
    "win32": "install the Microsoft Visual C++ Redistributable",
    "linux": "install libgomp, which Debian and Ubuntu call libgomp1",
}

T = TypeVar("T")
Rows = tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]  # inputs, labels, weights, initial scores


@dataclass(frozen=True, eq=False)
class Booster:
    text: str  # for `Forest.parse`; it ends at the best iteration, and leaves the initial scores out
    best_iteration: int  # from 1; the last one if there were no rows to check on
    gains: np.ndarray  # float64 [columns]


def boost(
    params: Mapping[str, Any],
    inputs: np.ndarray,
    labels: np.ndarray,
    rounds: int,
    *,
    weights: np.ndarray | None = None,
    init_scores: np.ndarray | None = None,
    categorical: Sequence[int] = (),
    check: Rows | None = None,
    patience: int = 50,
) -> Future[Booster]:
    """Start training one booster with LightGBM's `params`, stopping once `check` has not gained for `patience` rounds.

    Calls run side by side, one to a core, except that one whose `num_threads` is above 1 runs alone. An array of
    inputs is sent once however many calls use it, so no array may be changed after it is passed.
    """
    job = {
        "params": {"num_threads": 1, "verbose": -1, **params},
        "rounds": rounds,
        "categorical": [int(column) for column in categorical],
        "patience": patience,
    }
    return _shared.child().submit(job, (inputs, labels, weights, init_scores), check)


@contextmanager
def lightgbm_started() -> Iterator[None]:
    """Start the child now, so that it loads while other work goes on. An error or Ctrl-C in the block ends its work."""
    _shared.child()
    with _shared.lock:
        _shared.users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.users -= 1
            if not _shared.users and _shared.current and _shared.current.is_busy:
                _shared.current.stop()


def check_lightgbm() -> None:
    """Wait until LightGBM has loaded, or raise a `PropsageError` that says what is missing."""
    if reason := _shared.child().load_failure.result():
        remedy = _OPENMP_REMEDIES.get(sys.platform, "install it")
        raise PropsageError(
            f"LightGBM, which trains the trees, does not load: {reason}. If it is the OpenMP library that is missing, "
            f"{remedy}. Or fit with the settings trees, study and audit all false."
        )


@atexit.register
def stop_lightgbm() -> None:
    """End the child, if there is one. The next call starts another."""
    if _shared.current:
        _shared.current.stop()


class _Interruptible(Future[T]):
    """Ctrl-C does not end an endless wait on Windows, nor anywhere once Polars is loaded. So this waits in steps."""

    def result(self, timeout: float | None = None) -> T:
        while timeout is None and not self.done():
            wait([self], 0.1)
        return super().result(timeout)


class _Child:
    """The process, with a thread that writes to it and one that reads, so that no caller waits on a pipe."""

    def __init__(self) -> None:
        self.load_failure: Future[str | None] = _Interruptible()
        self._end: str | None = None  # why the process ended
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._pending: dict[int, Future[Booster]] = {}
        self._keys: dict[int, int] = {}  # of the arrays that the child holds, by their `id`
        self._outbox: SimpleQueue[tuple | None] = SimpleQueue()
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self.process: Any = subprocess.Popen(
                [sys.executable, "-P", str(_SCRIPT), str(threads())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
        except OSError as error:
            raise PropsageError(f"The process that trains the trees cannot be started: {error}.") from None
        self._reader = threading.Thread(target=self._read, name="propsage-trees-reader", daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, name="propsage-trees-writer", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._end is None and self.process.poll() is None

    @property
    def is_busy(self) -> bool:
        return bool(self._pending)

    def submit(self, job: dict[str, Any], rows: Rows, check: Rows | None) -> Future[Booster]:
        future: Future[Booster] = _Interruptible()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._end is not None:
                future.set_exception(_failure(self._end))
                return future
            number = next(self._numbers)
            self._pending[number] = future
            job = job | {"rows": self._with_key(rows), "check": check and self._with_key(check)}
            self._outbox.put(("boost", number, job))
        return future

    def stop(self) -> None:
        self.process.kill()
        self._reader.join()

    def _with_key(self, rows: Rows) -> tuple:
        """The rows with a key in place of their inputs, which the child holds for as long as they exist here."""
        inputs, *others = rows
        if id(inputs) not in self._keys:
            self._keys[id(inputs)] = next(self._numbers)
            self._outbox.put(("keep", self._keys[id(inputs)], inputs))
            weakref.finalize(inputs, self._forget, id(inputs))
        return self._keys[id(inputs)], *others

    def _forget(self, identity: int) -> None:
        self._outbox.put(("forget", self._keys.pop(identity)))

    def _write(self) -> None:
        # However this ends, the pipe is closed. The child then exits, and the reader fails whatever is pending.
        with suppress(OSError), self.process.stdin as pipe:
            while message := self._outbox.get():
                pickle.dump(message, pipe, protocol=5)  # which writes an array without copying it
                pipe.flush()
                del message

    def _read(self) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError), self.process.stdout as pipe:
            self.load_failure.set_result(pickle.load(pipe))
            while True:
                number, answer = pickle.load(pipe)
                future = self._pending.pop(number)
                if isinstance(answer, str):
                    future.set_exception(_failure(answer))
                else:
                    future.set_result(Booster(**answer))
        self._outbox.put(None)
        reason = self._exit_reason()
        if not self.load_failure.done():
            self.load_failure.set_result(reason)
        with self._lock:
            self._end = self.load_failure.result() or reason
        while self._pending:
            self._pending.popitem()[1].set_exception(_failure(self._end))

    def _exit_reason(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.process.kill()
        status = self.process.wait()
        with self._log as log:
            log.seek(0)
            last_lines = log.read().decode(errors="replace").strip().splitlines()[-1:]
        if status == -9:
            return "its process was killed, as happens when memory runs out"
        return ": ".join([f"its process ended with status {status}", *last_lines])


def _failure(reason: str) -> PropsageError:
    return PropsageError(f"LightGBM could not train the trees: {reason.strip().rstrip('.')}.")


class _SharedChild:
    """The one child of this process, started again if it has ended."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.current: _Child | None = None
        self.users = 0  # `lightgbm_started` blocks in progress

    def child(self) -> _Child:
        with self.lock:
            if self.current is None or not self.current.is_alive:
                self.current = _Child()
            return self.current

    def disown(self) -> None:
        """After a fork, whose copy of the pipe would keep the child alive once its parent had gone."""
        if self.current and not self.current.process.stdin.closed:
            self.current.process.stdin.raw.close()
        self.lock = threading.Lock()
        self.current = None


_shared = _SharedChild()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.disown)
