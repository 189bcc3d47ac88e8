"""Whether one column holds another's keys.

The weaker a name's hint, the more the values must show. Small whole numbers are the hard case: any column of them
lies within the keys of any table numbered from 1, so containment alone is never enough.
"""

import math
from dataclasses import dataclass

import polars as pl

from propsage.discovery import names, time_names
from propsage.discovery.affinity import Affinity, affinity, is_verb_phrase, names_table, role_rank
from propsage.discovery.keys import ENOUGH_ROWS
from propsage.discovery.profiles import Column
from propsage.tables import squash

HALF = 0.5
NEARLY_ALL = 0.9
ALL_BUT_SLIPS = 0.98


@dataclass(frozen=True)
class Match:
    """A key that a column may point at."""

    key: Column
    affinity: Affinity
    matched: float  # the share of the column's values that the key has
    evidence: str
    by_span: bool = False  # the only evidence is that the values cover the key's range


def match_rate(column: Column, key: Column) -> float:
    """The share of a column's sampled values that a key has."""
    return int(key.has(column.values).sum()) / max(len(column.values), 1)


def describe_rate(matched: float, key: Column) -> str:
    return f"{math.floor(matched * 1000) / 10:g}% of its values are in {key.place}"


def name_merit(column: Column, key: Column) -> tuple[int, ...]:
    """Orders the keys that a column's name points at, likeliest last. The first entry is their `Affinity`."""
    closeness = affinity(column.name, key.table, key.name)
    rank = role_rank(column.name, column.table, key.table)
    if not closeness and rank is not None:
        return Affinity.ROLE, -rank
    return closeness, names_table(column.name, key.table), names_table(key.name, key.table)


def by_name(column: Column, key: Column) -> Match | None:
    """A match that the names suggest, and that the values bear out."""
    closeness = Affinity(name_merit(column, key)[0])
    if not closeness:
        return None
    is_id = names.is_id(column.name)
    if "empty" in (column.shape, key.shape):
        is_sure = (is_id and closeness >= Affinity.PARTIAL) or squash(column.name) == squash(key.name)
        return Match(key, closeness, 0, "the names match, and there are no values to compare") if is_sure else None
    if not is_id and column.shape == "whole" and _is_a_quantity(column, key, closeness):
        return None
    matched = match_rate(column, key)
    if closeness == Affinity.EXACT:
        least = 0 if is_id else HALF if column.shape == "string" else NEARLY_ALL
        reason = "the names match"
    elif closeness == Affinity.PARTIAL:
        least = HALF if is_id else NEARLY_ALL
        reason = "the names are alike"
    else:
        least = math.inf if column.is_boolean else NEARLY_ALL
        reason = f"its name is a role that {key.table} can play"
    return Match(key, closeness, matched, f"{reason}, and {describe_rate(matched, key)}") if matched >= least else None


def _is_a_quantity(column: Column, key: Column, closeness: Affinity) -> bool:
    """Whether whole numbers that are not called ids count or measure something, in spite of their name."""
    bare = squash(column.name)
    is_plural = bare.endswith("s") and not bare.endswith(("ss", "us"))
    if is_plural and bare != squash(key.name):
        return True  # `orders` holds a count, where `order` holds a key
    if closeness == Affinity.PARTIAL and names.is_measure(column.name) and not names.is_id_or_code(column.name):
        return True
    if key.table == column.table:
        # A hierarchy has a root, with no parent.
        is_clear = closeness == Affinity.ROLE and column.filled < 1
    elif closeness == Affinity.EXACT:
        is_clear = names_table(column.name, key.table) == Affinity.EXACT and not names.is_numbered(column.name)
    else:
        is_clear = names.is_id_or_code(column.name)
    return not (is_clear or is_verb_phrase(column.name)) and is_huddled(column, key)


def is_huddled(column: Column, key: Column) -> bool:
    """Whether whole numbers keep to the low end of keys that are numbered from 1, as counts and ratings would."""
    if key.shape != "whole":
        return False
    first, last = key.full_span
    return first <= 1 and column.span[1] < last / 2 and not _is_too_sparse_for_chance(column, key)


def _is_too_sparse_for_chance(column: Column, key: Column) -> bool:
    first, last = key.full_span
    low, high = column.span
    width = last - first + 1
    log_odds = len(column.distinct) * math.log10(width / len(key.series))
    return len(column.distinct) >= 3 and log_odds >= 6 and (high - low) * 4 >= width


def span_slack(column: Column, width: int) -> float:
    """How far short of the ends of a range of keys the values of a column that is spread over all of it may stop."""
    count = len(column.distinct)
    return 5 * width / count if count < width / 2 else max(1, width / 20)


def spans(column: Column, key: Column) -> bool:
    """Whether whole numbers that repeat are spread over a key's range from end to end."""
    first, last = key.full_span
    low, high = column.span
    width = last - first + 1
    slack = span_slack(column, width)
    if not ENOUGH_ROWS <= len(column.distinct) < len(column.values) or max(low - first, last - high) > slack:
        return False
    middle = (column.values.cast(pl.Float64).to_numpy().mean() - first) / width
    return bool(0.2 <= middle <= 0.8)


def has_blank_name(column: Column) -> bool:
    """Whether a name leaves open what its whole numbers are. `device_id` and `age` do not."""
    name = column.name
    if names.is_id(name):
        return len(names.stem(name)) <= 3 or names.pair_end(name) is not None
    return not names.is_measure(name) and not time_names.is_counter(name)


def by_values(column: Column, key: Column) -> Match | None:
    """A match that the values alone show."""
    if column.shape != key.shape or column.is_boolean:
        return None
    if column.shape == "whole":
        return _by_whole_numbers(column, key)
    if len(column.distinct) < 2 or column.share(r"^.$") >= HALF:
        return None
    matched = match_rate(column, key)
    return Match(key, Affinity.NONE, matched, describe_rate(matched, key)) if matched >= NEARLY_ALL else None


def _by_whole_numbers(column: Column, key: Column) -> Match | None:
    if column.span[0] < key.full_span[0] or column.span[1] > key.full_span[1]:
        return None
    is_sparse = _is_too_sparse_for_chance(column, key)
    if not is_sparse and not (key.table != column.table and has_blank_name(column) and spans(column, key)):
        return None
    if key.has(column.distinct).sum() < ALL_BUT_SLIPS * len(column.distinct):
        return None
    matched = match_rate(column, key)
    why = "which is too sparse for that to be chance" if is_sparse else "and they span it from end to end"
    return Match(key, Affinity.NONE, matched, f"{describe_rate(matched, key)}, {why}", by_span=not is_sparse)


def points_at(column: Column, key: Column) -> bool:
    """Whether a column's name and values say that it holds those of `key`."""
    return bool(by_name(column, key) or by_values(column, key))
