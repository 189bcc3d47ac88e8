"""`--workers`: several processes that accept from one socket, and the supervisor that keeps them running.

Each is a whole server on the shared store. They map the same files, so the graph's pages are in memory once.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from propsage.errors import PropsageError, command_line

_log = logging.getLogger("propsage")

_RESTART_SECONDS = 1.0

Announce = Callable[[str], None]  # called with the model's id, once requests are accepted
Work = Callable[[int, Announce], None]  # runs the worker with this number, until a signal stops it


def supervise(work: Work, count: int, announce: Announce) -> None:
    """Run workers until a signal stops this process. One that dies is replaced; one that cannot start is an error."""
    workers: dict[int, BaseProcess] = {}
    pipes: dict[int, Connection] = {}

    def start(number: int) -> None:
        context = multiprocessing.get_context("spawn")
        pipes[number], theirs = context.Pipe(duplex=False)
        workers[number] = context.Process(target=_run, args=(work, number, theirs), name=f"propsage-worker-{number}")
        workers[number].start()
        theirs.close()

    try:
        for number in range(count):
            start(number)
        models = [_model_when_ready(pipes[number]) for number in range(count)]
        announce(models[0])
        while True:
            ended = wait([worker.sentinel for worker in workers.values()])
            time.sleep(_RESTART_SECONDS)
            for number in [number for number, worker in workers.items() if worker.sentinel in ended]:
                workers[number].join()
                _log.error("Worker %d has stopped, and is being replaced. %s", number, _last_error(pipes[number]))
                start(number)
    finally:
        for worker in workers.values():
            worker.terminate()
        for worker in workers.values():
            worker.join()


def _model_when_ready(pipe: Connection) -> str:
    try:
        message = pipe.recv()
    except EOFError:
        raise PropsageError("A worker stopped while it was starting. The machine may have too little memory.") from None
    if isinstance(message, PropsageError):
        raise message
    return str(message)


def _last_error(pipe: Connection) -> str:
    message: Any = None
    with pipe, suppress(EOFError):
        while pipe.poll():
            message = pipe.recv()
    return str(message) if isinstance(message, PropsageError) else ""


def _run(work: Work, number: int, pipe: Connection) -> None:
    threading.Thread(target=_stop_with_supervisor, name="propsage-supervisor", daemon=True).start()
    try:
        with command_line():
            work(number, pipe.send)
    except PropsageError as error:
        pipe.send(error)
        sys.exit(2)
    except KeyboardInterrupt:  # a terminal sends it to every process, and the supervisor speaks for them
        pass


def _stop_with_supervisor() -> None:
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)
