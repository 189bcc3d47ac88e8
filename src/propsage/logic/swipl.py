"""Runs SWI-Prolog in a process of its own, within a budget, and hands it the texts that it asks for."""

import json
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from propsage.errors import DataError, PropsageError
from propsage.logic import wording
from propsage.logic.budget import Budget
from propsage.logic.files import Source
from propsage.logic.loader import SourceLoader

Event = dict[str, Any]  # one line of JSON from prolog/channel.pl

_DRIVER = Path(__file__).parent / "prolog" / "main.pl"
_GRACE = 3  # seconds in which Prolog may report its own timeout
_OUT_OF_MEMORY = ("memory", "alloc", "stack limit")  # words in SWI-Prolog's last message


def run_job(
    job: dict[str, Any], loader: SourceLoader, column_facts: Callable[[str], str], budget: Budget, folder: Path
) -> list[Event]:
    """Ground a program, and return Prolog's reports on it. Prolog writes the rows themselves into `folder`."""
    limits = {"seconds": budget.seconds, "facts": budget.facts, "bytes": budget.bytes}
    events: list[Event] = []
    working_on = "The program"
    with _start(budget, folder) as (process, timed_out), suppress(BrokenPipeError):
        assert process.stdout is not None
        _send(process, {**job, **limits, "folder": folder.as_posix()})
        for line in process.stdout:
            if not line.endswith(b"\n"):  # the process died while it wrote
                break
            event = json.loads(line)
            match event["event"]:
                case "next" | "include" | "column":
                    number = _fetch(event, loader, column_facts)
                    if number is None:
                        _send(process, None)
                    else:
                        source = loader.sources[number]
                        working_on = source.name
                        _send(process, {"file": number, "role": source.role, "length": len(source.text)}, source.text)
                case "start":
                    working_on = f"{place_of(event, loader)}: {event['subject']}"
                case "stop":
                    problem = wording.why_stopped(event["code"], event["subject"])
                    raise DataError(f"{place_of(event, loader)}, {problem}.")
                case "done":
                    return events
                case _:
                    events.append(event)
    log = (folder / "log").read_text(errors="replace").strip()
    if timed_out.is_set():
        raise DataError(f"{working_on} {wording.why_failed('seconds', '', budget)}.")
    if not log or any(word in log.lower() for word in _OUT_OF_MEMORY):
        raise DataError(f"{working_on} {wording.why_failed('memory', '', budget)}.")
    raise DataError(f"{working_on} made SWI-Prolog stop: {' '.join(log.split())[:300]}")


def place_of(event: Event, loader: SourceLoader) -> str:
    """The file and line that an event is about."""
    name = loader.sources[event["file"]].name
    return f"{name}, line {event['line']:,}" if event["line"] else name


@contextmanager
def _start(budget: Budget, folder: Path) -> Iterator[tuple[subprocess.Popen[bytes], threading.Event]]:
    """The process, and an event that is set if it was killed for taking too long."""
    program = shutil.which("swipl")
    if program is None:
        raise PropsageError(
            "Logic programs need SWI-Prolog, and swipl is not on the PATH. Install it with "
            "'apt install swi-prolog-nox' or 'brew install swi-prolog', or from swi-prolog.org."
        )
    command = [program, "-f", "none", "--no-packs", "--quiet", "-g", "ground_program", "-t", "halt", str(_DRIVER)]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, cwd=folder)
    timed_out = threading.Event()

    def kill() -> None:
        timed_out.set()
        process.kill()

    timer = threading.Timer(budget.seconds + _GRACE, kill)
    try:
        timer.start()
        if sys.platform == "linux":  # Prolog limits its stacks and tables itself, but not its atoms or clauses
            import resource

            with suppress(OSError, ValueError):
                resource.prlimit(process.pid, resource.RLIMIT_AS, (budget.bytes, budget.bytes))
        yield process, timed_out
    finally:
        timer.cancel()
        process.kill()
        with suppress(OSError):
            process.communicate()


def _send(process: subprocess.Popen[bytes], header: Any, text: str = "") -> None:
    assert process.stdin is not None
    process.stdin.write(f"{json.dumps(header, ensure_ascii=False)}\n{text}".encode(errors="replace"))
    process.stdin.flush()


def _fetch(request: Event, loader: SourceLoader, column_facts: Callable[[str], str]) -> int | None:
    """The number of the source that Prolog asks for, or None if there is nothing more to read."""
    if request["event"] == "include":
        return loader.include(request["name"], request["role"], request["file"], request["line"])
    if request["event"] == "column":
        return loader.add(Source(request["name"], "column", column_facts(request["name"])))
    return loader.next()
