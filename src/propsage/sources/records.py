"""JSON Lines, and JSON files that hold lists of records. A nested record becomes columns named outer.inner."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from propsage.errors import DataError
from propsage.sources.frames import from_frame
from propsage.sources.limits import too_deep
from propsage.values.text import MISSING

_START = re.compile(rb'\s*(?:\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$')
_GAP = re.compile(r"[\s\x1a\x1e]*")


def is_json(data: bytes) -> bool:
    return bool(_START.match(data))


def _documents(text: str, place: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    try:
        while (at := _GAP.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            document, end = decoder.raw_decode(text, at)
            if not isinstance(document, dict) and not _is_records(document):
                raise json.JSONDecodeError("Expecting a record in braces", text, at)
            yield document
            at = end
    except json.JSONDecodeError as error:
        line = text.count("\n", 0, at) + 1 if text[at] == "{" and text[at + 1 : at + 2] == '"' else error.lineno
        raise DataError(
            f"{place}, line {line:,}, is not JSON: {error.msg}. Correct it, or if the file is cut short, copy it again."
        ) from None
    except RecursionError:
        raise too_deep(place) from None
    except ValueError:
        raise DataError(f"{place} holds a number with thousands of digits. Put it in quotes.") from None


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _table(rows: list[dict[str, Any]], place: str) -> pl.DataFrame:
    if not any(rows):
        raise DataError(f"{place} is empty. A table needs at least one record with a field.")
    return from_frame(rows, place).with_columns(pl.col(pl.String).replace(list(MISSING), None))


def read_records(data: bytes, name: str, place: str) -> Iterator[tuple[str, pl.DataFrame]]:
    """One table, or one for each entry of a file such as {"users": [...], "payments": [...]}."""
    documents = list(_documents(data.decode(), place))
    if len(documents) == 1 and isinstance(only := documents[0], dict) and only and all(map(_is_records, only.values())):
        for table, rows in only.items():
            wrapper = len(only) == 1 and table.lower() in ("data", "rows", "records", "items", "results")
            yield name if wrapper else table, _table(rows, f"{place}, {table}")
    else:
        rows = [row for document in documents for row in (document if isinstance(document, list) else [document])]
        yield name, _table(rows, place)
