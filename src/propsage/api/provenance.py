"""How a model was made: when, by which version and call, and from what data."""

import hashlib
import inspect
import os
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl

from propsage import sources
from propsage.arrays import spool
from propsage.arrays.digests import NO_TABLE, digest_keys, mix_bits
from propsage.arrays.ragged import offsets_of
from propsage.bundle import Provenance
from propsage.training import Problem

_MOST_ITEMS = 20  # of a list of arguments; a longer one is data, such as atoms
_EMPTY = np.uint64(0x9E3779B97F4A7C15)


def record_provenance(call: str, problem: Problem, seed: int) -> Provenance:
    """The fingerprint is of the tables and of any labels that came apart from them."""
    frames = dict(problem.frames)
    if not any(problem.labelled is frame for frame in frames.values()) and problem.statement is None:
        frames["(labels)"] = problem.labelled
    return Provenance(
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=version("propsage"),
        seed=seed,
        command=call,
        fingerprint=fingerprint(frames),
        rows={name: frame.height for name, frame in sorted(frames.items())},
    )


def spell_call(function: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """A call as Python code, without the arguments that are left at their defaults, and with no password or data."""
    parts = []
    for name, parameter in inspect.signature(function).parameters.items():
        value = arguments[name]
        if type(value) is not type(parameter.default) or value != parameter.default:
            parts.append(f"{name}={_spell(value)}")
    return f"propsage.{function.__name__}({', '.join(parts)})"


def _spell(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return repr(sources.redact(os.fspath(value)))
    if value is None or isinstance(value, int | float):
        return repr(value)
    if isinstance(value, dict) and len(value) <= _MOST_ITEMS:
        return "{" + ", ".join(f"{_spell(key)}: {_spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
        return "[" + ", ".join(map(_spell, value)) + "]"
    return f"<{value if isinstance(value, date) else type(value).__name__}>"


def fingerprint(frames: Mapping[str, pl.DataFrame]) -> str:
    """16 hex digits that change with any name or value, but not with the order of tables, columns or rows.

    Values count as they were read, so a number in a CSV file differs from that number in a database.
    """
    whole = hashlib.sha256()
    for name, frame in sorted(frames.items()):
        columns = sorted(frame.columns)
        total = 0
        for span in spool.spans(frame.height):
            rows = np.zeros(span.stop - span.start, np.uint64)
            for column in columns:
                rows = mix_bits(rows + _hashes(frame[column][span]))
            total += int(rows.sum())
        whole.update(repr((name, columns, total % 2**64)).encode())
        spool.release()
    return whole.hexdigest()[:16]


def _hashes(series: pl.Series) -> np.ndarray:
    """uint64 [rows]. Polars has its own, which change between its releases."""
    dtype = series.dtype
    if dtype in (pl.List, pl.Array):
        lists = series.arr.to_list() if dtype == pl.Array else series
        lengths = lists.list.len().fill_null(0).to_numpy()
        offsets = offsets_of(lengths)
        places = (np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)).astype(np.uint64)
        items = mix_bits(_hashes(lists.filter(lengths > 0).explode()[: len(places)]) + mix_bits(places))
        hashes = np.diff(np.append(np.uint64(0), items.cumsum())[offsets])
    elif dtype.is_float():
        hashes = series.cast(pl.Float64).fill_null(0).to_numpy().view(np.uint64)
    elif dtype.is_integer() or dtype.is_temporal() or dtype == pl.Boolean:
        hashes = series.to_physical().cast(pl.Int64, wrap_numerical=True).fill_null(0).to_numpy().view(np.uint64)
    else:
        texts = series.bin.encode("hex") if dtype == pl.Binary else series.cast(pl.String)
        hashes = digest_keys(texts.fill_null(""), NO_TABLE)[:, 0]
    return np.where(series.is_null().to_numpy(), _EMPTY, hashes)
