"""Columns that are filled in later: they are empty, or keep a default, on the rows where a later date is empty."""

import math

import numpy as np

from propsage.discovery import names, time_names
from propsage.discovery.draft import Draft
from propsage.discovery.measures import share
from propsage.discovery.samples import codes_at
from propsage.discovery.stamps import Stamp
from propsage.discovery.time_names import Role

_SURPRISE = 12  # minus the log of the chance that a column agrees with a date by accident
_MOST_DEFAULTS = 5  # such as new, open and pending


def _surprise(waiting: np.ndarray, done: np.ndarray) -> float:
    """How unlikely it is by chance that the waiting rows hold only a default, or a few values of their own."""
    values, counts = np.unique(waiting, return_counts=True)
    commonest = np.argsort(-counts)
    needed = int(np.searchsorted(np.cumsum(counts[commonest]), 0.98 * len(waiting))) + 1
    defaults = values[commonest[:needed]]
    changed = int((~np.isin(done, defaults)).sum())
    unchanged_share = (len(done) - changed + 1) / (len(done) + 2)
    stray_share = share(~np.isin(waiting, defaults))
    if needed > _MOST_DEFAULTS or (needed > 1 and unchanged_share > 0.1) or stray_share > (1 - unchanged_share) / 10:
        return 0.0
    # The rarer side bounds the evidence: one filled row among thousands of empty ones shows nothing.
    by_waiting = (len(waiting) - needed) * -math.log(unchanged_share)
    by_changed = changed * -math.log(len(done) / (len(done) + len(waiting)))
    return min(by_waiting, by_changed)


def set_only_after(draft: Draft, rows: np.ndarray, times: np.ndarray, waiting: np.ndarray) -> list[str]:
    """The columns and links that keep a default on the `waiting` ones of some rows, and not on the others."""
    done = ~waiting
    if not waiting.any() or not done.any():
        return []
    # Waiting rows are mostly the newest, so a column that merely drifts must not pass among rows of the same age.
    events = np.nan_to_num(times)
    newest_done = np.sort(events[done])[-max(int(waiting.sum()), 100) :]
    same_age = done & (events >= min(np.quantile(events[waiting], 0.1), newest_done[0]))
    columns = []
    for column in draft.inputs:
        if column.name not in draft.dates and column.name != draft.history:
            codes = codes_at(draft, column.name, rows)
            overall = _surprise(codes[waiting], codes[done])
            if overall >= _SURPRISE and _surprise(codes[waiting], codes[same_age]) >= _SURPRISE / 3:
                columns.append(column.name)
    return columns


def hide_filled_in(draft: Draft, stamps: list[Stamp]) -> list[Stamp]:
    """Hide each column until the date that it is filled in with, and return the dates that are filled in later."""
    best: dict[str, tuple[float, str]] = {}
    filled_later = []
    for stamp in sorted(stamps, key=lambda stamp: np.median(stamp.lags) if len(stamp.lags) else 0):
        partners = set_only_after(draft, stamp.rows, stamp.events, stamp.empty)
        for name in partners:
            # Of several dates, the best is the one whose empty rows are most nearly those that hold the default.
            codes = codes_at(draft, name, stamp.rows)
            fit = share(np.isin(codes, codes[stamp.empty]) == stamp.empty)
            if name not in best or fit >= best[name][0]:
                best[name] = fit, stamp.name
        often_empty = stamp.closes or (share(stamp.empty) > 0.01 and stamp.role != Role.LOAD)  # as an arrival may be
        if partners or stamp.name == draft.version_end or (len(stamp.lags) and often_empty):
            filled_later.append(stamp)
            draft.hide_until(stamp.name, stamp.name, "it is filled in after the row is made")
    for name, (_, date) in best.items():
        draft.hide_until(name, date, f"it is empty, or keeps a default, on the rows where {date} is empty")
    return filled_later


def hide_named_outcomes(draft: Draft, stamp: Stamp) -> bool:
    """Where no row is still open to show what a closing date closes, go by the names. Returns whether any fitted."""
    subject = names.words(stamp.name)[0]
    has_subject = len(subject) > 3 and names.singular(subject) != names.noun(draft.name)
    outcomes = [
        column.name
        for column in draft.features
        if time_names.is_outcome(column.name) or (has_subject and names.words(column.name)[0] == subject)
    ]
    if outcomes:
        draft.hide_until(stamp.name, stamp.name, "it is filled in after the row is made")
    for name in outcomes:
        draft.hide_until(name, stamp.name, f"its name ties it to {stamp.name}, which is later than the row")
    return bool(outcomes)
