"""Runs SWI-Prolog on a program, in a process of its own and within a budget."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl

from propsage.errors import DataError, Note, PropsageError
from propsage.logic import wording
from propsage.logic.budget import Budget
from propsage.logic.files import Shelf, Source

_DRIVER = Path(__file__).parent / "prolog" / "main.pl"
_GRACE = 3  # seconds in which Prolog may report its own timeout
_MOST_NAMED = 12
TERM_COLUMNS = ("term", "functor", "position", "part")
EXAMPLE_COLUMNS = ("sign", "file", "line", "example")
STAMP = "stamp"


@dataclass(frozen=True, kw_only=True, eq=False)
class Predicate:
    name: str  # with its arity, as in bond/4
    place: str
    status: Literal["stated", "derived", "target", "unlisted", "left", "failed"]
    types: tuple[tuple[str, ...], ...]  # per argument, as declared
    values: tuple[bool, ...]  # per argument, whether its modes mark it with #
    rows: pl.DataFrame  # distinct answers as Prolog spells them, in the columns "1", "2", ... and STAMP if dated
    count: int
    listed: bool  # the declarations name it as usable
    problem: str = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Grounding:
    predicates: tuple[Predicate, ...]
    target: Predicate | None  # its rows start with EXAMPLE_COLUMNS, and keep their order and repeats
    terms: pl.DataFrame  # TERM_COLUMNS: the parts of every list and compound term
    precomputed: tuple[str, ...]
    undefined: dict[str, str]  # a predicate that is called but never defined -> where

    @property
    def failures(self) -> list[Note]:
        failed = (one for one in self.predicates if one.status == "failed")
        return [Note("warning", one.place, f"{one.name} {one.problem}") for one in failed]

    def check(self, needed: Collection[str] = ()) -> None:
        """Raise for a predicate that was refused or ran out of budget, or that a model reads and now cannot."""
        if self.failures:
            raise DataError(f"{self.failures[0]}.")
        for one in self.predicates:
            if one.name in needed and one.status == "left":
                raise DataError(f"{one.place}: {one.name}, which the model reads, {one.problem}.")


@dataclass(frozen=True, kw_only=True)
class Order:
    """What to ground a program with. A fitted model repeats the choices that were made for it."""

    budget: Budget
    target: tuple[str, int] | None = None
    precomputed: tuple[str, ...] | None = None
    ignored: tuple[str, ...] = ()  # predicates, with or without their arity
    columns: Sequence[tuple[str, str, list[str | None]]] = ()  # tables' columns: name, use, and each argument's table
    column_facts: Callable[[str], str] = field(default=str)


def positions(arity: int) -> list[str]:
    return [str(position) for position in range(1, arity + 1)]


def ground(shelf: Shelf, order: Order, notes: list[Note]) -> Grounding:
    with tempfile.TemporaryDirectory(prefix="propsage-") as scratch:
        folder = Path(scratch)
        events = _converse(shelf, order, folder)
        found = [_predicate(event, shelf, order.budget, folder) for event in events if event["event"] == "predicate"]
        terms = _read_rows(folder / "terms", TERM_COLUMNS)
    remarks = [event for event in events if event["event"] == "note"]
    notes += _notes(remarks, shelf)
    return Grounding(
        predicates=tuple(predicate for predicate in found if predicate.status != "target"),
        target=next((predicate for predicate in found if predicate.status == "target"), None),
        terms=terms,
        precomputed=tuple(event["subject"] for event in remarks if event["code"] == "precomputed"),
        undefined={event["subject"]: _place(event, shelf) for event in remarks if event["code"] == "undefined"},
    )


@contextmanager
def _prolog(budget: Budget, folder: Path) -> Iterator[tuple[subprocess.Popen[bytes], threading.Event]]:
    """The process, and an event that is set if it was ended for taking too long."""
    if (program := shutil.which("swipl")) is None:
        raise PropsageError(
            "Logic programs need SWI-Prolog, and swipl is not on the PATH. Install it with "
            "'apt install swi-prolog-nox' or 'brew install swi-prolog', or from swi-prolog.org."
        )
    command = [program, "-f", "none", "--no-packs", "--quiet", "-g", "ground_program", "-t", "halt", str(_DRIVER)]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, cwd=folder)
    late = threading.Event()

    def end() -> None:
        late.set()
        process.kill()

    watch = threading.Timer(budget.seconds + _GRACE, end)
    try:
        watch.start()
        if sys.platform == "linux":  # Prolog limits its stacks and tables itself, but not its atoms or clauses
            import resource

            with suppress(OSError, ValueError):
                resource.prlimit(process.pid, resource.RLIMIT_AS, (int(budget.gigabytes * 2**30),) * 2)
        yield process, late
    finally:
        watch.cancel()
        process.kill()
        with suppress(OSError):
            process.communicate()


def _converse(shelf: Shelf, order: Order, folder: Path) -> list[dict[str, Any]]:
    budget, events, doing = order.budget, list[dict[str, Any]](), "The program"
    job = {
        "folder": folder.as_posix(),
        "seconds": budget.seconds,
        "facts": budget.facts,
        "bytes": int(budget.gigabytes * 2**30),
        "target": order.target,
        "precomputed": order.precomputed,
        "ignored": order.ignored,
        "columns": order.columns,
    }
    with _prolog(budget, folder) as (process, late), suppress(BrokenPipeError):
        assert process.stdout is not None
        _send(process, job)
        for line in process.stdout:
            event = json.loads(line) if line.endswith(b"\n") else {"event": "cut short"}
            match event["event"]:
                case "next" | "include" | "column":
                    if (number := _fetch(event, shelf, order)) is None:
                        _send(process, None)
                    else:
                        source = shelf.sources[number]
                        doing = source.name
                        _send(process, {"file": number, "role": source.role, "length": len(source.text)}, source.text)
                case "start":
                    doing = f"{_place(event, shelf)}: {event['subject']}"
                case "stop":
                    subject = event["subject"].replace("_", " ") if event["code"] == "syntax" else event["subject"]
                    problem = wording.explain(wording.STOPS[event["code"]], subject, budget)
                    raise DataError(f"{_place(event, shelf)}, {problem}.")
                case "done":
                    return events
                case _:
                    events.append(event)
    log = (folder / "log").read_text(errors="replace").strip()
    if late.is_set() or not log or any(word in log.lower() for word in ("memory", "alloc", "stack limit")):
        code = "seconds" if late.is_set() else "memory"
        raise DataError(f"{doing} {wording.explain(wording.FAILED[code], '', budget)}.")
    raise DataError(f"{doing} made SWI-Prolog stop: {' '.join(log.split())[:300]}")


def _send(process: subprocess.Popen[bytes], header: Any, text: str = "") -> None:
    assert process.stdin is not None
    process.stdin.write(f"{json.dumps(header, ensure_ascii=False)}\n{text}".encode(errors="replace"))
    process.stdin.flush()


def _fetch(event: dict[str, Any], shelf: Shelf, order: Order) -> int | None:
    if event["event"] == "include":
        return shelf.include(event["name"], event["role"], event["file"], event["line"])
    if event["event"] == "column":
        return shelf.add(Source(event["name"], "column", order.column_facts(event["name"])))
    return shelf.next()


def _place(event: dict[str, Any], shelf: Shelf) -> str:
    return shelf.sources[event["file"]].name + (f", line {event['line']:,}" if event["line"] else "")


def _read_rows(path: Path, columns: Sequence[str]) -> pl.DataFrame:
    schema = dict.fromkeys(columns, pl.String)
    if not columns or not (data := path.read_bytes()):
        return pl.DataFrame(schema=schema)
    return pl.read_csv(data, has_header=False, separator="\t", quote_char=None, schema=schema)


def _predicate(event: dict[str, Any], shelf: Shelf, budget: Budget, folder: Path) -> Predicate:
    status, arguments = event["status"], event["arguments"]
    columns = [*(EXAMPLE_COLUMNS if status == "target" else ()), *positions(len(arguments))] + [STAMP] * event["dated"]
    rows = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    if "rows" in event:
        rows = _read_rows(folder / str(event["rows"]), columns)
    if status == "stated":
        rows = rows.unique(maintain_order=True)
    sentences = wording.FAILED if status == "failed" else wording.LEFT
    return Predicate(
        name=f"{event['name']}/{len(arguments)}",
        place=_place(event, shelf),
        status=status,
        types=tuple(tuple(argument["types"]) for argument in arguments),
        values=tuple(argument["value"] for argument in arguments),
        rows=rows,
        count=event.get("count", rows.height),
        listed=event["listed"],
        problem=wording.explain(sentences[event["code"]], event.get("subject", ""), budget) if "code" in event else "",
    )


def _notes(events: list[dict[str, Any]], shelf: Shelf) -> Iterator[Note]:
    """One note for each kind of remark in each file, placed at the first."""
    groups: dict[tuple[str, int], list[dict[str, Any]]] = {}
    for event in events:
        groups.setdefault((event["code"], event["file"]), []).append(event)
    for (code, _), group in groups.items():
        kind, sentence = wording.NOTES[code]
        text = sentence.format(subject=listing(list(dict.fromkeys(event["subject"] for event in group))))
        count = len({(event["line"], event["subject"]) for event in group})
        yield Note(kind, _place(group[0], shelf), text + (f" ({count:,} in this file)" if count > 1 else ""), count)


def listing(names: Sequence[str]) -> str:
    """
    >>> listing(list("abcdefghijklmn"))
    'a, b, c, d, e, f, g, h, i, j, k, l and 2 more'
    """
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED))
