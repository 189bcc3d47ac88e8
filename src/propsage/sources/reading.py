"""The way in: whatever the user names, as tables."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from propsage.errors import DataError, Note
from propsage.schema import PartialSchema, Schema
from propsage.sources import store
from propsage.sources.conventions import settle_empty
from propsage.sources.databases import is_url, parse_url, read_database
from propsage.sources.files import Found, read_path
from propsage.sources.frames import from_frame, is_frame, stack
from propsage.sources.rdf import rdf_tables
from propsage.sources.request import Request
from propsage.tables import Tables, match_name, squash


def _one_table(source: Any, name: str, request: Request) -> pl.DataFrame:
    if not isinstance(source, str | os.PathLike):
        return settle_empty(from_frame(source, name, request.notes), name, request.stated(name), request.notes)
    found = dict(_find(source, request))
    chosen = next(iter(found)) if len(found) == 1 else match_name(name, found)
    if chosen is None:
        raise DataError(f"One table is needed for {name}, but there are {len(found)}: {', '.join(found)}.")
    return found[chosen]


def _find(data: Any, request: Request) -> Found:
    if isinstance(data, str | os.PathLike):
        if not str(data):
            raise DataError("The path of the data is empty. Name a file, a folder or a database.")
        if is_url(data):
            for name, frame in read_database(parse_url(str(data)), request):
                yield name, settle_empty(frame, name, request.stated(name), request.notes)
        else:
            yield from read_path(Path(data).expanduser(), request)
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
    data: Any, schema: Schema | PartialSchema | None = None, *, ignore: Sequence[str] = (), target: str | None = None
) -> Tables:
    """Read paths, database URLs and named frames. A table that comes more than once is stacked.

    `schema` is a fitted model's, or what the user has stated. It says how values are spelt, and with `ignore`
    and `target`, what to fetch from a database.
    """
    stored, data = store.separate(data)
    if stored is not None:
        from propsage.sources.merging import with_store  # it needs Numba, which reading otherwise does not

        return with_store(Tables({}) if data is None else read(data, schema, ignore=ignore, target=target), stored)
    request = Request(schema, ignore, target or "")
    parts: dict[str, list[pl.DataFrame]] = {}
    found = list(_find(data, request))
    for name, frame in [*found, *(rdf_tables(request) if request.triples else ())]:
        parts.setdefault(name, []).append(frame)
    if not parts:
        raise DataError("There are no tables in the data. Name a file, a folder or a database.")
    frames = {name: stack(parts[name], name, request.notes) for name in sorted(parts, key=squash)}
    return Tables(frames, tuple(request.notes), request.declared)


def read_table(source: Any) -> tuple[pl.DataFrame, tuple[Note, ...]]:
    """One table, from a path or a frame."""
    request = Request()
    frame = _one_table(source, "the examples", request)
    return frame, tuple(request.notes)
