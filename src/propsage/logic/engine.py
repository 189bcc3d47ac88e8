"""Grounds a program: each predicate's answers as a frame of constants, or the reason why it has none."""

import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import polars as pl

from propsage.errors import DataError, Note
from propsage.logic import wording
from propsage.logic.budget import Budget
from propsage.logic.loader import SourceLoader
from propsage.logic.swipl import Event, place_of, run_job

TERM_COLUMNS = ("term", "functor", "position", "part")
EXAMPLE_COLUMNS = ("sign", "file", "line", "example")
COMPARISON_COLUMNS = ("example", "predicate", "arguments", "position", "value")
STAMP = "stamp"


@dataclass(frozen=True, kw_only=True, eq=False)
class Predicate:
    """One predicate of a grounded program.

    It is `unlisted` if only rules may read it, `left` if it is left out of the graph, and `failed` if it stops the job.
    """

    name: str  # with its arity, as in bond/4
    place: str
    status: Literal["stated", "derived", "target", "unlisted", "left", "failed"]
    types: tuple[tuple[str, ...], ...]  # per argument, as declared
    values: tuple[bool, ...]  # per argument, whether its modes mark it with #
    rows: pl.DataFrame  # distinct answers as Prolog spells them, in the columns "1", "2", ... and STAMP if dated
    count: int
    listed: bool  # the declarations name it as usable
    has_several_inputs: bool  # some mode marks two or more arguments with +
    problem: str = ""  # why it is left out, or failed

    @property
    def arity(self) -> int:
        return len(self.types)

    @property
    def is_grounded(self) -> bool:
        return self.status in ("stated", "derived")


@dataclass(frozen=True, kw_only=True, eq=False)
class Grounding:
    predicates: tuple[Predicate, ...]
    target: Predicate | None  # its rows start with EXAMPLE_COLUMNS, and keep their order and repeats
    terms: pl.DataFrame  # TERM_COLUMNS: the parts of every list and compound term
    comparisons: pl.DataFrame  # COMPARISON_COLUMNS: answers whose inputs come from several arguments of one example
    precomputed: tuple[str, ...]  # slow rules whose stated answers were used instead
    undefined: dict[str, str]  # a predicate that is called but never defined -> where

    @property
    def failures(self) -> list[Note]:
        failed = [predicate for predicate in self.predicates if predicate.status == "failed"]
        return [Note("warning", predicate.place, f"{predicate.name} {predicate.problem}") for predicate in failed]

    def check(self, needed: Collection[str] = ()) -> None:
        """Raise for a predicate that was refused or ran out of budget, or that is `needed` and was left out."""
        if self.failures:
            raise DataError(f"{self.failures[0]}.")
        for predicate in self.predicates:
            if predicate.name in needed and predicate.status == "left":
                raise DataError(f"{predicate.place}: {predicate.name}, which the model reads, {predicate.problem}.")


@dataclass(frozen=True, kw_only=True)
class GroundingOptions:
    """How to ground a program. What is None is worked out from the program; a fitted model gives what it found then."""

    budget: Budget
    target: tuple[str, int] | None = None  # name and arity
    precomputed: tuple[str, ...] | None = None
    ignored: tuple[str, ...] = ()  # predicates, with or without their arity
    required: tuple[str, ...] = ()  # predicates to return even if they stand for a column, as some older models need
    within_examples: bool = False  # call each mode, and try several inputs only where they meet in an example
    columns: Sequence[tuple[str, str, list[str | None]]] = ()  # tables' columns: name, use, and each argument's table
    column_facts: Callable[[str], str] = field(default=str)  # a column's name -> its facts, as Prolog text


def positions(arity: int) -> list[str]:
    """The names of the columns that hold a predicate's arguments."""
    return [str(position) for position in range(1, arity + 1)]


def ground(loader: SourceLoader, options: GroundingOptions, notes: list[Note]) -> Grounding:
    """Read all that `loader` has and ground it. A predicate that fails is returned as such: see `Grounding.check`."""
    job = {
        "target": options.target,
        "precomputed": options.precomputed,
        "ignored": options.ignored,
        "required": options.required,
        "within_examples": options.within_examples,
        "columns": options.columns,
    }
    with tempfile.TemporaryDirectory(prefix="propsage-") as scratch:
        folder = Path(scratch)
        events = run_job(job, loader, options.column_facts, options.budget, folder)
        reports = [event for event in events if event["event"] == "predicate"]
        predicates = [_read_predicate(report, loader, options.budget, folder) for report in reports]
        terms = _read_rows(folder / "terms", TERM_COLUMNS)
        comparisons = _read_rows(folder / "comparisons", COMPARISON_COLUMNS)
    remarks = [event for event in events if event["event"] == "note"]
    notes += _as_notes(remarks, loader)
    return Grounding(
        predicates=tuple(predicate for predicate in predicates if predicate.status != "target"),
        target=next((predicate for predicate in predicates if predicate.status == "target"), None),
        terms=terms,
        comparisons=comparisons,
        precomputed=tuple(event["subject"] for event in remarks if event["code"] == "precomputed"),
        undefined={event["subject"]: place_of(event, loader) for event in remarks if event["code"] == "undefined"},
    )


def no_rows(columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))


def _read_rows(path: Path, columns: Sequence[str]) -> pl.DataFrame:
    empty = no_rows(columns)
    data = path.read_bytes()
    if not columns or not data:
        return empty
    return pl.read_csv(data, has_header=False, separator="\t", quote_char=None, schema=empty.schema)


def _read_predicate(report: Event, loader: SourceLoader, budget: Budget, folder: Path) -> Predicate:
    status = report["status"]
    arguments = report["arguments"]
    columns = positions(len(arguments))
    if status == "target":
        columns = [*EXAMPLE_COLUMNS, *columns]
    if report["dated"]:
        columns.append(STAMP)
    rows = _read_rows(folder / str(report["rows"]), columns) if "rows" in report else no_rows(columns)
    if status == "stated":
        rows = rows.unique(maintain_order=True)
    problem = ""
    if status == "failed":
        problem = wording.why_failed(report["code"], report.get("subject", ""), budget)
    elif status == "left":
        problem = wording.why_left_out(report["code"], report.get("subject", ""))
    return Predicate(
        name=f"{report['name']}/{len(arguments)}",
        place=place_of(report, loader),
        status=status,
        types=tuple(tuple(argument["types"]) for argument in arguments),
        values=tuple(argument["value"] for argument in arguments),
        rows=rows,
        count=report.get("count", rows.height),
        listed=report["listed"],
        has_several_inputs=report["several_inputs"],
        problem=problem,
    )


def _as_notes(remarks: list[Event], loader: SourceLoader) -> Iterator[Note]:
    """One note for each kind of remark in each file, placed at the first."""
    groups: dict[tuple[str, int], list[Event]] = {}
    for remark in remarks:
        groups.setdefault((remark["code"], remark["file"]), []).append(remark)
    for (code, _), group in groups.items():
        kind, sentence = wording.NOTES[code]
        subjects = list(dict.fromkeys(remark["subject"] for remark in group))
        text = sentence.format(subject=wording.listing(subjects))
        count = len({(remark["line"], remark["subject"]) for remark in group})
        if count > 1:
            text += f" ({count:,} in this file)"
        yield Note(kind, place_of(group[0], loader), text, count)
