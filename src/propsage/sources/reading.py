"""The way in: whatever the user names, as tables."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from propsage.errors import DataError, Note
from propsage.schema import KEEP_NULL, PartialSchema, PartialTable, Schema, TableSchema
from propsage.sources.conventions import settle_database, settle_typed
from propsage.sources.databases import is_url, open_database, parse_url, read_database
from propsage.sources.databases.address import FILE_ENGINES
from propsage.sources.databases.selects import Select
from propsage.sources.entries import is_object_url
from propsage.sources.fingerprints import Fingerprinted, FingerprintedFrame
from propsage.sources.frames import from_frame, is_frame, stack
from propsage.sources.marks import RESULTS, has_columns_of_scores
from propsage.sources.paths import read_path
from propsage.sources.rdf import rdf_tables
from propsage.sources.request import NamedFrames, Request
from propsage.tables import Tables, match_name, squash

_EXAMPLES = "the examples"


def _one_table(source: Any, name: str, request: Request) -> pl.DataFrame:
    if not isinstance(source, str | os.PathLike):
        return settle_typed(from_frame(source, name, request.notes), name, request)
    own = replace(request, alias=name, formats={})
    parts = _by_name(_find(source, own))
    chosen = next(iter(parts)) if len(parts) == 1 else match_name(name, parts)
    if chosen is None:
        raise DataError(f"One table is needed for {name}, but there are {len(parts)}: {', '.join(parts)}.")
    request.formats.setdefault(name, {}).update(own.formats.get(chosen, {}))
    return stack(parts[chosen], name, request.notes)


def _by_name(frames: Iterable[tuple[str, pl.DataFrame]]) -> dict[str, list[pl.DataFrame]]:
    parts: dict[str, list[pl.DataFrame]] = {}
    for name, frame in frames:
        parts.setdefault(name, []).append(frame)
    return parts


def _find(data: Any, request: Request) -> NamedFrames:
    if isinstance(data, str | os.PathLike):
        if not str(data):
            raise DataError("The path of the data is empty. Name a file, a folder or a database.")
        if is_url(data) and not is_object_url(data):
            yield from settle_database(read_database(parse_url(str(data)), request), request)
        else:
            yield from read_path(os.fspath(data), request)
    elif isinstance(data, Mapping):
        for name, source in data.items():
            yield str(name), _one_table(source, str(name), request)
    elif is_frame(data):
        raise DataError('A frame needs the name of its table. Pass it as {"payments": frame}.')
    elif isinstance(data, Sequence) and not isinstance(data, bytes):
        for part in data:
            yield from _find(part, request)
    else:
        raise DataError(f"A {type(data).__name__} is not data. Give a path, a database URL or a dict of frames.")


def read(
    data: Any,
    schema: Schema | PartialSchema | None = None,
    *,
    ignore: Sequence[str] = (),
    target: str | None = None,
    needed: Sequence[str] = (),
) -> Tables:
    """Read paths, database URLs and named frames. A table that comes more than once is stacked.

    `schema` is a fitted model's, or what the user has stated. It says how values are spelt, and with `ignore`
    and `target`, what to fetch from a database. Columns with the `needed` names are fetched even if they are ignored.
    """
    request = Request(schema, ignore, target or "", needed)
    named = list(_find(data, request))
    if request.triples:
        named += settle_database(rdf_tables(request), request)
    parts = _by_name(_without_scores(named, request))
    if not parts:
        raise DataError("There are no tables in the data. Name a file, a folder or a database.")
    frames = {name: stack(parts[name], name, request.notes) for name in sorted(parts, key=squash)}
    return Tables(frames, request.all_notes(), _with_formats(frames, request))


def _without_scores(named: list[tuple[str, pl.DataFrame]], request: Request) -> list[tuple[str, pl.DataFrame]]:
    """Leave out the files of scores that lie among the data, unless there is nothing else."""
    scores = {name for name, frame in named if has_columns_of_scores(frame.columns) and not request.names(name)}
    kept = [(name, frame) for name, frame in named if name not in scores]
    if scores and kept:
        request.notes.append(Note("dropped", ", ".join(sorted(scores)), RESULTS, len(scores)))
    return kept or named


@dataclass(frozen=True, eq=False)
class _ServerTable:
    """A database's table, whose rows are settled as `read` would settle them."""

    select: Select
    request: Request

    @property
    def scheme(self) -> str:
        return self.select.scheme

    def fingerprints(self, expected: int) -> np.ndarray:
        return self.select.fingerprints(expected)

    def fetch(self, wanted: np.ndarray | None) -> tuple[pl.DataFrame, np.ndarray]:
        frame, fingerprints = self.select.fetch(wanted)
        return settle_typed(frame, self.select.name, self.request), fingerprints


@contextmanager
def open_tables(data: Any, schema: Schema, notes: list[Note]) -> Iterator[Mapping[str, Fingerprinted]]:
    """What `read` gives a fitted model, as tables that can give only some of their rows.

    One PostgreSQL or MySQL database sends only those rows. Any other data is read whole first.
    """
    source = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    is_database = isinstance(source, str | os.PathLike) and is_url(source) and not is_object_url(source)
    if is_database and (address := parse_url(str(source))).engine not in FILE_ENGINES:
        request = Request(schema)
        with open_database(address, request) as selects:
            yield {select.name: _ServerTable(select, request) for select in selects}
        notes += request.all_notes()
        return
    tables = read(data, schema)
    notes += tables.notes
    yield {name: FingerprintedFrame(frame) for name, frame in tables.frames.items()}


def _with_formats(frames: dict[str, pl.DataFrame], request: Request) -> dict[str, PartialTable]:
    """What the sources declare, with the formats that reading settled, so that a model records them."""
    declared = dict(request.declared)
    for name, frame in frames.items():
        # A decimal mark no longer applies to numbers that have since become dates, or text beside another source's.
        formats = {
            column: fmt
            for column, fmt in request.formats.get(name, {}).items()
            if column in frame
            and (frame[column].dtype == pl.String if fmt == KEEP_NULL else frame[column].dtype.is_numeric())
        }
        if formats:
            table = declared.get(name, PartialTable())
            declared[name] = replace(table, formats=table.formats | formats)
    return declared


def read_table(source: Any, stated: TableSchema | None = None) -> tuple[pl.DataFrame, tuple[Note, ...]]:
    """One table, from a path or a frame. It is read with the formats and encoding of the table that is `stated`."""
    table = PartialTable(formats=stated.formats, encoding=stated.encoding) if stated else PartialTable()
    request = Request(PartialSchema({_EXAMPLES: table}))
    frame = _one_table(source, _EXAMPLES, request)
    return frame, request.all_notes()
