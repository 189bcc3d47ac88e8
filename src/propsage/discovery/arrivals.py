"""A later stamp that every row has: its arrival, unless a bulk load shares it or updates rewrite it."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from propsage.discovery import filled_in, time_names
from propsage.discovery.draft import Draft
from propsage.discovery.measures import (
    ENOUGH,
    NEARLY_ALL,
    SOME,
    both_filled,
    correlation,
    is_bulk,
    share,
    spread,
    top_share,
    whole_days,
)
from propsage.discovery.samples import Database, times_at
from propsage.discovery.stamps import Stamp, count_as_empty, sample_stamp
from propsage.discovery.time_names import Role
from propsage.values.numeric_times import DAY, HOUR


def _set_by_updates(draft: Draft, stamp: Stamp) -> list[str]:
    """The columns that leave their default only on rows whose stamp has moved."""
    lags = stamp.times - np.nan_to_num(stamp.events)
    if stamp.empty.all() or is_bulk(stamp.times, stamp.events):
        return []
    untouched = ~(lags > np.nanquantile(lags, 0.25))
    columns = filled_in.set_only_after(draft, stamp.rows, stamp.events, untouched)
    return [name for name in columns if name not in draft.known and name not in draft.linked]


def hide_rewritten(draft: Draft, stamp: Stamp, evidence: str) -> None:
    """Hide a stamp that updates rewrite, since that it is still to come tells of the future, and what they set."""
    for name in _set_by_updates(draft, stamp):
        draft.hide(name, f"it is set only on rows that {stamp.name} shows were changed later")
    draft.hide(stamp.name, f"updates rewrite it: {evidence}")


def _moves_with(stamp: Stamp, closing: Stamp) -> bool:
    """Whether a stamp is renewed when a later date is filled in."""
    _, own_rows, closing_rows = np.intersect1d(stamp.rows, closing.rows, return_indices=True)
    moved = stamp.times[own_rows]
    closed = closing.times[closing_rows]
    lags = moved - stamp.events[own_rows]
    still_open = lags[np.isnan(closed) & ~np.isnan(lags)]
    done = ~np.isnan(closed) & ~np.isnan(lags)
    if not len(still_open) or share(moved[done] >= closed[done] - DAY) < NEARLY_ALL:
        return False
    return bool(np.median(lags[done]) > 2 * np.median(still_open))


def _why_rewritten(draft: Draft, stamp: Stamp, filled_later: list[Stamp]) -> str | None:
    times, events = both_filled(stamp.times, stamp.events)
    lags = times - events
    old = lags[events <= np.quantile(events, 0.4)]
    new = lags[events > np.quantile(events, 0.6)]
    reaches_far = np.quantile(lags, 0.99) > np.ptp(events) / 4
    if len(new) >= ENOUGH and reaches_far and (old.mean() > 1.8 * new.mean() or correlation(times, events) < 0.5):
        return "the older a row, the further it lies from the row's time"
    for closing in filled_later:
        if _moves_with(stamp, closing):
            return f"it moves when {closing.name} is filled in"
    if any(time_names.is_deletion_flag(name) for name in draft.columns):
        for name in filter(time_names.is_deletion_flag, _set_by_updates(draft, stamp)):
            return f"it is later where {name} is set"
    return None


def _backfill_end(stamp: Stamp) -> float | None:
    """The midnight after a first load that brought in a long past, if later rows came as they happened."""
    times, events = both_filled(stamp.times, stamp.events)
    end = (times.min() // DAY + 2) * DAY
    first = times < end
    if not 0.1 <= share(first) <= NEARLY_ALL or (~first).sum() < ENOUGH:
        return None
    usual_lag = np.median((times - events)[~first])
    return end if spread(events[first]) >= max(3 * usual_lag, 7 * DAY) else None


def _is_nightly(stamp: Stamp) -> bool:
    """Whether rows are stamped in one batch a day, soon after they happen."""
    in_batches = top_share(stamp.times % DAY // HOUR, 3) >= 0.9 > top_share(stamp.events % DAY // HOUR, 3)
    return in_batches and len(stamp.lags) >= ENOUGH and np.quantile(stamp.lags, 0.99) < 2 * DAY


def _loaded_with_the_examples(database: Database, stamp: Stamp) -> bool:
    """An example that itself comes with the nightly load finds the rest of that load there."""
    if stamp.is_whole_days or not _is_nightly(stamp):
        return False
    tables = [database.examples] if database.examples else [one for one in database.drafts.values() if one.time]
    return all(
        any(_is_nightly(sample_stamp(database, table, name)) for name in table.dates if name != table.time)
        for table in tables
    )


def _in_use_before(database: Database, draft: Draft, name: str) -> bool:
    """Whether other rows point at these rows before this date, which shows that they had arrived by then."""
    pairs = (both_filled(times_at(draft, name, one.rows), one.times) for one in database.mentions(draft))
    return any(share(own > theirs) >= 2 * SOME for own, theirs in pairs)


def _is_the_rows_own_day(stamp: Stamp) -> bool:
    """A bare day that repeats a finer time, or lies a fixed number of days on, was not stamped by a machine."""
    is_coarser = stamp.is_whole_days and not whole_days(stamp.events)
    return is_coarser and stamp.role != Role.LOAD and top_share(stamp.lags // DAY, 1) >= NEARLY_ALL


def _is_arrival(database: Database, draft: Draft, stamp: Stamp, filled_later: list[Stamp]) -> bool:
    """Say whether a stamp is the row's arrival, and hide what must be hidden if it is something else."""
    if stamp.closes and (filled_in.hide_named_outcomes(draft, stamp) or draft is database.examples):
        return False
    if not database.in_steps and (is_bulk(stamp.times, stamp.events) or _loaded_with_the_examples(database, stamp)):
        draft.hide(stamp.name, "it is the date of a bulk load, and not of the row's arrival")
        return False
    if len(stamp.lags) < ENOUGH:
        return stamp.role == Role.LOAD and draft.time is not None
    backfill_end = None if database.in_steps else _backfill_end(stamp)
    if backfill_end:
        stamp = replace(stamp, times=np.where(stamp.times < backfill_end, np.nan, stamp.times))
    in_use = stamp.role != Role.LOAD and _in_use_before(database, draft, stamp.name)
    evidence = _why_rewritten(draft, stamp, filled_later)
    if in_use and share(stamp.lags == 0) >= SOME:
        evidence = "it equals the row's time until the row is changed"
    if evidence:
        hide_rewritten(draft, stamp, evidence)
    if evidence or in_use or _is_the_rows_own_day(stamp) or draft.time is None:
        return False
    if backfill_end:
        count_as_empty(draft, stamp.name, before=date(1970, 1, 1) + timedelta(microseconds=backfill_end))
    return True


def find_arrival(database: Database, draft: Draft, stamps: list[Stamp], filled_later: list[Stamp]) -> None:
    """Of the stamps that are arrivals, take the last."""
    arrivals = [stamp for stamp in stamps if _is_arrival(database, draft, stamp, filled_later)]
    if arrivals and draft.stated.arrival is None and "arrival" not in draft.stated.declined:
        last = max(arrivals, key=lambda stamp: np.median(stamp.lags))
        draft.set_arrival(last.name, f"it follows {draft.time}, and is later in {share(last.lags > 0):.0%} of the rows")
