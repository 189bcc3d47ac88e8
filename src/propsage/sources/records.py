"""JSON Lines, and JSON files that hold lists of records. A nested record becomes columns named outer.inner."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from propsage.errors import DataError, Note
from propsage.sources.frames import from_frame
from propsage.sources.limits import too_deep

_START = re.compile(rb'\s*(?:\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$')
_CONTENT = re.compile(r"[^\s\x1a\x1e]")  # anything but what may lie between documents
_WRAPPERS = ("data", "rows", "records", "items", "results")


def is_json(data: bytes) -> bool:
    return bool(_START.match(data))


def _documents(text: str, place: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    start = end = 0
    try:
        while content := _CONTENT.search(text, end):
            start = content.start()
            document, end = decoder.raw_decode(text, start)
            if not isinstance(document, dict) and not _is_records(document):
                raise json.JSONDecodeError("Expecting a record in braces", text, start)
            yield document
    except json.JSONDecodeError as error:
        # A line of JSON Lines that is cut short is only noticed on the next one.
        line = text.count("\n", 0, start) + 1 if text.startswith('{"', start) else error.lineno
        raise DataError(
            f"{place}, line {line:,}, is not JSON: {error.msg}. Correct it, or if the file is cut short, copy it again."
        ) from None
    except RecursionError:
        raise too_deep(place) from None
    except ValueError:
        raise DataError(f"{place} holds a number with thousands of digits. Put it in quotes.") from None


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _table(rows: list[dict[str, Any]], place: str, notes: list[Note]) -> pl.DataFrame:
    if not any(rows):
        raise DataError(f"{place} is empty. A table needs at least one record with a field.")
    return from_frame(rows, place, notes)


def read_records(data: bytes, name: str, place: str, notes: list[Note]) -> Iterator[tuple[str, pl.DataFrame]]:
    """One table, or one for each entry of a file such as {"users": [...], "payments": [...]}."""
    documents = list(_documents(data.decode(), place))
    if len(documents) == 1 and isinstance(only := documents[0], dict) and only and all(map(_is_records, only.values())):
        for table, rows in only.items():
            is_wrapper = len(only) == 1 and table.lower() in _WRAPPERS
            yield name if is_wrapper else table, _table(rows, f"{place}, {table}", notes)
    else:
        rows = [row for document in documents for row in (document if isinstance(document, list) else [document])]
        yield name, _table(rows, place, notes)
