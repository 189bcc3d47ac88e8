"""Ids that have been through a float too narrow for them. They name the wrong rows, so they are refused."""

import math

import numpy as np
import polars as pl

from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.profiles import Column, profile
from propsage.values import check_digits, link_values
from propsage.values.links import EXACT_BELOW, rounded_ids_error

_FLOATS = {16: np.float16, 32: np.float32, 64: np.float64}
_CHANCE = 1e-6


def _large_ids(column: Column, bits: int) -> np.ndarray:
    """The sampled ids among which a float of this width skips some numbers."""
    ids = column.distinct.cast(pl.Int64).to_numpy()
    return ids[np.abs(ids) >= EXACT_BELOW[bits]]


def _fit_in(ids: np.ndarray, bits: int) -> np.ndarray:
    """Which ids a float of this width holds exactly, or is printed as."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = ids.astype(_FLOATS[bits])
        return (floats.astype(np.int64) == ids) | (floats.astype(str).astype(np.float64).astype(np.int64) == ids)


def _is_written_as_float(column: Column) -> bool:
    sample = column.sample
    return sample.dtype.is_float() or (sample.dtype == pl.String and bool(sample.str.ends_with(".0").any()))


def _chance_of_fitting(ids: np.ndarray, bits: int, key: Column | None) -> float:
    """The chance that a true id would fit in a float of this width."""
    if key is not None and key.shape == "whole" and len(keys := _large_ids(key, bits)):
        return (_fit_in(keys, bits).sum() + 1) / (len(keys) + 1)
    step = math.gcd(*ids.tolist())
    return 0.5 if step.bit_count() == 1 else 1.0  # ids that go up in tens or thousands fit by design


def check_ids(column: Column, key: Column | None = None, *, is_stated: bool = False) -> None:
    """Refuse ids that are in too narrow a float, or whose values show that they have been in one.

    Ids that are integers again are suspected only against the `key` that they point at, and not if the link is stated.
    """
    check_digits(column.series, column.place)
    if column.shape != "whole" or max(map(abs, column.span)) < min(EXACT_BELOW.values()):
        return
    if _is_written_as_float(column):
        widths = [16, 32, 64] if key is not None or column.series.dtype == pl.Float32 else [32, 64]
    else:
        widths = [32, 64] if key is not None and not is_stated else []
    for bits in widths:
        ids = _large_ids(column, bits)
        if len(ids) and _fit_in(ids, bits).all() and _chance_of_fitting(ids, bits, key) ** len(ids) < _CHANCE:
            evidence = f"every one above {EXACT_BELOW[bits]:,} is a number that a float of {bits} bits can hold"
            raise rounded_ids_error(column.place, evidence)


def check_links(draft: Draft, drafts: Drafts) -> None:
    """`check_ids` for each link of a table."""
    for link in draft.all_links:
        parent = drafts.get(link.table)
        columns = draft.columns
        if link.many or link.when:
            columns = profile(draft.name, link_values(draft.frame, link, draft.formats.get(link.column_name))[1])
        for position, name in enumerate(link.columns):
            key = parent.columns[parent.key[position]] if parent else None
            check_ids(columns[name], key, is_stated=link.columns in draft.stated.links)
