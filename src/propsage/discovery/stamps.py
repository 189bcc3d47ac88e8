"""A row's other dates: its arrival, the stamps that updates rewrite, and the dates at which columns are filled in."""

import math
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from propsage.discovery import clocks, names, time_names
from propsage.discovery.draft import Draft
from propsage.discovery.measures import (
    ENOUGH,
    NEARLY_ALL,
    both_filled,
    correlation,
    is_bulk,
    share,
    spread,
    top_share,
    whole_days,
)
from propsage.discovery.parents import SOME
from propsage.discovery.samples import Database, codes_at, rows_of, times_at
from propsage.discovery.time_names import Role
from propsage.schema import NEVER, STEPS, join_format, split_format
from propsage.values.numeric_times import DAY, HOUR

_SURPRISE = 12  # minus the log of the chance that a column agrees with a date by accident
_ZERO_DATES = date(1971, 1, 1)  # some systems write "no date" as 1970-01-01, 1900-01-01 or 0001-01-01


@dataclass(frozen=True, eq=False)
class _Stamp:
    """One date column over a sample of rows."""

    name: str
    role: Role
    rows: np.ndarray
    times: np.ndarray  # NaN where empty. A whole day beside a finer time counts as its end
    events: np.ndarray  # the rows' own times, which are all NaN in an undated table
    has_zeros: bool
    is_whole_days: bool

    @property
    def lags(self) -> np.ndarray:
        return np.subtract(*both_filled(self.times, self.events))

    @property
    def empty(self) -> np.ndarray:
        return np.isnan(self.times)


def _sample(database: Database, draft: Draft, name: str) -> _Stamp:
    rows = rows_of(draft, name)
    times = times_at(draft, name, rows)
    events = database.times(draft, rows)
    in_steps = draft.dates[name].format == STEPS
    zeros = np.zeros(len(rows), bool) if in_steps else (np.abs(times) < DAY) | (times < -69 * 365 * DAY)
    has_zeros = bool(zeros.any()) and not (times[~zeros] < 366 * DAY).any()
    if has_zeros:
        times = np.where(zeros, np.nan, times)
    is_whole_days = not in_steps and whole_days(times)
    if is_whole_days and not whole_days(events):
        times = times + (DAY - 1)
    return _Stamp(name, time_names.role(name, draft.name), rows, times, events, has_zeros, is_whole_days)


def _amend_format(draft: Draft, name: str, **changes: date | bool) -> None:
    if name not in draft.stated.formats or not any(split_format(draft.stated.formats[name])[1:]):
        spelling = draft.dates[name]
        amended = split_format(spelling.format)._replace(**changes)  # type: ignore[arg-type]
        draft.dates[name] = replace(spelling, format=join_format(amended))


def _is_plan(stamp: _Stamp) -> bool:
    """A due date lies one of a few set terms after its row's time."""
    if stamp.role != Role.UNKNOWN:
        return stamp.role in (Role.PLAN, Role.BIRTH)
    lags = stamp.lags // DAY if stamp.is_whole_days else stamp.lags
    terms = np.unique(lags) * (1 if stamp.is_whole_days else 1 / DAY)
    in_a_run = len(terms) > 1 and bool((np.diff(terms) <= 1).all())
    return len(lags) >= 2 * ENOUGH and top_share(lags, 5) >= 0.9 and not in_a_run and terms[-1] >= 1


def _surprise(codes: np.ndarray, waiting: np.ndarray, done: np.ndarray) -> float:
    """How unlikely it is by chance that the waiting rows hold only a default, or a few values of their own."""
    values, counts = np.unique(codes[waiting], return_counts=True)
    commonest = np.argsort(-counts)
    needed = int(np.searchsorted(np.cumsum(counts[commonest]), 0.98 * counts.sum())) + 1
    elsewhere = (np.isin(codes[done], values[commonest[:needed]]).sum() + 1) / (done.sum() + 2)
    if needed > 5 or (needed > 1 and elsewhere > 0.1):
        return 0.0
    strays = counts[commonest[needed:]].sum() / counts.sum()
    if strays > (1 - elsewhere) / 10:
        return 0.0
    # The rarer side bounds the evidence: one filled row among thousands of empty ones shows nothing.
    set_later = done.sum() - np.isin(codes[done], values[commonest[:needed]]).sum()
    by_waiting = (counts.sum() - needed) * -math.log(elsewhere)
    return min(by_waiting, set_later * -math.log(done.sum() / (done.sum() + counts.sum())))


def _filled_in_with(draft: Draft, stamp: _Stamp, waiting: np.ndarray) -> dict[str, float]:
    """The columns that keep a default on the waiting rows and not on the others, each with its `_surprise`."""
    done = ~waiting
    if not waiting.any() or not done.any():
        return {}
    if not np.isnan(stamp.events).all():
        # Waiting rows are mostly the newest, so they are compared with rows of the same age.
        newest = np.sort(np.nan_to_num(stamp.events[done], nan=-np.inf))[-max(int(waiting.sum()), 100) :][0]
        done = done & (
            stamp.events >= min(np.nanquantile(np.append(stamp.events[waiting], np.inf), 0.1, method="lower"), newest)
        )
    others = [column.name for column in draft.inputs if column.name not in draft.dates and column.name != draft.history]
    surprises = {name: _surprise(codes_at(draft, name, stamp.rows), waiting, done) for name in others}
    return {name: surprise for name, surprise in surprises.items() if surprise >= _SURPRISE}


def _comes_later(stamp: _Stamp, examples: np.ndarray) -> bool:
    """Whether a date follows its row's time or, in an undated table, falls after some examples."""
    if len(lags := stamp.lags):
        return share(lags >= 0) >= 0.9 and share(lags > 0) > 0.01
    return len(examples) > 0 and share(stamp.times[~stamp.empty] > np.quantile(examples, 0.05)) >= SOME


def _hide_rewritten(draft: Draft, stamp: _Stamp, evidence: str) -> None:
    """Hide a stamp that updates rewrite, and the columns that only those updates set."""
    lags = stamp.times if np.isnan(stamp.events).all() else stamp.times - stamp.events
    if not np.isnan(lags).all() and not is_bulk(stamp.times, stamp.events):
        untouched = ~(lags > np.nanquantile(lags, 0.25))
        for name in sorted(_filled_in_with(draft, stamp, untouched).keys() - draft.known.keys() - draft.linked):
            draft.hide(name, f"it is set only on rows that {stamp.name} shows were changed later")
    draft.hide(stamp.name, evidence)


def _backfill_end(stamp: _Stamp) -> date | None:
    """The day after a first load that brought in the rows of a long past, if later rows came as they happened."""
    times, events = both_filled(stamp.times, stamp.events)
    end = (times.min() // DAY + 2) * DAY
    first = times < end
    if share(first) < 0.1 or (~first).sum() < ENOUGH or share(first) > NEARLY_ALL:
        return None
    if spread(events[first]) < max(3 * np.median((times - events)[~first]), 7 * DAY):
        return None
    return date(1970, 1, 1) + timedelta(microseconds=end)


def _why_rewritten(stamp: _Stamp, filled_later: list[_Stamp]) -> str | None:
    """Why a stamp that every row has is not its arrival: it moves whenever the row is changed."""
    times, events = both_filled(stamp.times, stamp.events)
    lags = times - events
    old = lags[events <= np.quantile(events, 0.4)]
    new = lags[events > np.quantile(events, 0.6)]
    far = np.quantile(lags, 0.99) > np.ptp(events) / 4
    if len(new) >= ENOUGH and far and (old.mean() > 1.8 * new.mean() or correlation(times, events) < 0.5):
        return "updates rewrite it: the older a row, the further it lies from the row's time"
    for other in filled_later:
        _, own_rows, other_rows = np.intersect1d(stamp.rows, other.rows, return_indices=True)
        moved, ended = stamp.times[own_rows], other.times[other_rows]
        lag = moved - stamp.events[own_rows]
        is_open = np.isnan(ended)
        if not is_open.any() or share((moved >= ended - DAY)[~is_open]) < NEARLY_ALL:
            continue
        if np.nanmedian(lag[~is_open]) > 2 * np.nanmedian(lag[is_open]):
            return f"updates rewrite it: it moves when {other.name} is filled in"
    return None


def _is_nightly(stamp: _Stamp) -> bool:
    """Whether rows are stamped in one batch a day, soon after they happen."""
    in_batches = top_share(stamp.times % DAY // HOUR, 3) >= 0.9 > top_share(stamp.events % DAY // HOUR, 3)
    return in_batches and len(stamp.lags) >= ENOUGH and np.quantile(stamp.lags, 0.99) < 2 * DAY


def _loaded_with_the_examples(database: Database, stamp: _Stamp) -> bool:
    """An example that itself comes with the nightly load finds the rest of that load there."""
    examples = database.examples
    tables = [examples] if examples else database.drafts.values()
    return _is_nightly(stamp) and all(
        any(_is_nightly(_sample(database, table, name)) for name in table.dates if name != table.time)
        for table in tables
        if table.time
    )


def _in_use_before(database: Database, draft: Draft, name: str) -> bool:
    """Whether other rows point at these rows before this date, which shows that they had arrived by then."""
    pairs = (both_filled(times_at(draft, name, one.rows), one.times) for one in database.mentions(draft))
    return any(share(own > theirs) >= 2 * SOME for own, theirs in pairs)


def _outcomes(draft: Draft, stamp: _Stamp) -> list[str]:
    """The columns whose names tie them to a closing date, for when no row is still open to show it."""
    subject = names.words(stamp.name)[0]
    features = [column.name for column in draft.inputs if column.name not in {*draft.dates, *draft.linked}]
    shares_subject = len(subject) > 3 and names.singular(subject) != names.noun(draft.name)
    return [
        name for name in features if time_names.is_outcome(name) or (shares_subject and names.words(name)[0] == subject)
    ]


def _is_arrival(database: Database, draft: Draft, stamp: _Stamp, filled_later: list[_Stamp]) -> bool:
    """Settle what a later date that nearly every row has is, hiding what must be, and say if it is an arrival."""
    in_steps = clocks.in_steps(draft)
    if stamp.role in (Role.AFTERWARDS, Role.ENDING) and not time_names.ends_a_period(stamp.name):
        outcomes = _outcomes(draft, stamp)
        for name in [*outcomes, stamp.name] if outcomes else ():
            draft.hide_until(name, stamp.name, f"its name ties it to {stamp.name}, which is later than the row")
        if outcomes or draft is database.examples:
            return False
    if not in_steps and (is_bulk(stamp.times, stamp.events) or _loaded_with_the_examples(database, stamp)):
        draft.hide(stamp.name, "it is the date of a bulk load, and not of the row's arrival")
        return False
    if len(stamp.lags) < ENOUGH:
        return stamp.role == Role.LOAD
    backfill = None if in_steps else _backfill_end(stamp)
    if backfill:
        stamp = replace(
            stamp, times=np.where(stamp.times < (backfill - date(1970, 1, 1)).days * DAY, np.nan, stamp.times)
        )
    reason = _why_rewritten(stamp, filled_later)
    deletions = [
        column.name for column in draft.inputs if time_names.is_deletion_flag(column.name) and column.is_boolean
    ]
    if (
        not reason
        and deletions
        and _filled_in_with(draft, stamp, ~(stamp.times - stamp.events > np.quantile(stamp.lags, 0.25))).keys()
        & deletions
    ):
        reason = f"updates rewrite it: it is later where {deletions[0]} is set"
    in_use = stamp.role != Role.LOAD and _in_use_before(database, draft, stamp.name)
    if not reason and in_use and share(stamp.lags == 0) >= SOME:
        reason = "updates rewrite it: it equals the row's time until the row is changed"
    if reason:
        _hide_rewritten(draft, stamp, reason)
        return False
    # Machines stamp the moment. A bare day beside a finer time is one that somebody chose.
    is_chosen = (
        stamp.is_whole_days
        and stamp.role != Role.LOAD
        and not whole_days(stamp.events)
        and top_share(stamp.lags // DAY, 1) >= NEARLY_ALL
    )
    if in_use or is_chosen or draft.time is None:
        return False
    if backfill:
        _amend_format(draft, stamp.name, earliest=backfill)
    return True


def _find_filled_in(draft: Draft, stamps: list[_Stamp]) -> list[_Stamp]:
    """Hide each column until the date that it is filled in with, and return the dates that are filled in later."""
    matches: dict[str, tuple[float, _Stamp]] = {}
    filled_later = []
    for stamp in sorted(stamps, key=lambda stamp: np.median(stamp.lags) if len(stamp.lags) else 0):
        together = _filled_in_with(draft, stamp, stamp.empty)
        for name in together:
            # Of several dates, the best is the one whose empty rows are most nearly those of the default.
            codes = codes_at(draft, name, stamp.rows)
            fit = share(np.isin(codes, codes[stamp.empty]) == stamp.empty)
            if fit >= matches.get(name, (0.0, stamp))[0]:
                matches[name] = fit, stamp
        is_end = draft.versions is not None and stamp.name == draft.versions.end
        if (
            together
            or is_end
            or (len(stamp.lags) and (share(stamp.empty) > 0.01 or stamp.role in (Role.AFTERWARDS, Role.ENDING)))
        ):
            filled_later.append(stamp)
    for stamp in filled_later:
        draft.hide_until(stamp.name, stamp.name, "it is filled in after the row is made")
    for name, (_, stamp) in matches.items():
        draft.hide_until(name, stamp.name, f"it is empty, or keeps a default, on the rows where {stamp.name} is empty")
    return filled_later


def _apply_stated(draft: Draft) -> None:
    for name, known_from in draft.stated.known.items():
        if known_from is None or name in draft.kept or name in draft.reserved:
            continue
        if known_from == NEVER and NEVER not in draft.columns:
            draft.never.add(name)
            draft.reasons[name] = "the schema says that it is never known"
            draft.report(name, "never read", "the schema says so")
        else:
            draft.known[name] = known_from
            draft.report(
                name, f"empty until {'it has passed' if name == known_from else known_from}", "the schema says so"
            )
    if (arrival := draft.stated.arrival) and arrival not in draft.kept:
        draft.arrival = arrival
        draft.report(arrival, "a row is seen only after this time, its arrival", "the schema says so")


def find_stamps(database: Database, draft: Draft, examples: np.ndarray) -> None:
    """Work out what each of a table's other dates means. `examples` is a sample of the examples' times."""
    _apply_stated(draft)
    ignored = {name for name, kind in draft.stated.columns.items() if kind == "ignore"} - draft.reserved
    usable = {column.name for column in draft.inputs} - draft.linked | draft.reserved | {draft.arrival} | ignored
    on_the_clock = [name for name, spelling in draft.dates.items() if (spelling.format == STEPS) == database.in_steps]
    stamps = [_sample(database, draft, name) for name in on_the_clock if name in usable]
    later = [stamp for stamp in stamps if stamp.name != draft.arrival and _comes_later(stamp, examples)]
    is_end = {stamp.name: draft.versions is not None and stamp.name == draft.versions.end for stamp in later}
    later = [
        stamp for stamp in later if is_end[stamp.name] or time_names.ends_a_period(stamp.name) or not _is_plan(stamp)
    ]
    updates = [stamp for stamp in later if stamp.role in (Role.UPDATE, Role.LATEST) and not is_end[stamp.name]]
    others = [stamp for stamp in later if stamp not in updates]
    filled_later = _find_filled_in(draft, [one for one in others if one.empty.any() and one.role != Role.LOAD])
    for stamp in updates:
        _hide_rewritten(draft, stamp, "updates rewrite it, so that it is still to come would tell of the future")
    full = [
        stamp
        for stamp in others
        if stamp not in filled_later and len(stamp.lags) and draft.may_hide(stamp.name) and stamp.name not in ignored
    ]
    arrivals = [stamp for stamp in full if _is_arrival(database, draft, stamp, filled_later)]
    if arrivals and draft.stated.arrival is None and "arrival" not in draft.stated.declined:
        last = max(arrivals, key=lambda stamp: np.median(stamp.lags))
        draft.arrival = last.name
        draft.reasons[last.name] = f"it follows {draft.time}, and is later in {share(last.lags > 0):.0%} of the rows"
        draft.report(last.name, "a row is seen only after this time, its arrival", draft.reasons[last.name])
    for column in draft.inputs:
        if (
            column.is_boolean
            and time_names.is_deletion_flag(column.name)
            and column.name not in draft.known
            and len(column.distinct) > 1
            and not draft.versions
        ):
            draft.hide(column.name, "it marks the rows that were deleted later")
    for name in [name for name, known_from in draft.known.items() if known_from in ignored]:
        draft.hide(name, f"it is filled in with {draft.known[name]}, which is ignored")
        if draft.known.pop(name, None):  # the schema stated it
            draft.never.add(name)
            draft.reasons[name] = "the date from which it is known is ignored"
    for stamp in stamps:
        if stamp.name in (draft.arrival, *draft.known.values()):
            if stamp.has_zeros:
                _amend_format(draft, stamp.name, earliest=_ZERO_DATES)
            if stamp.is_whole_days and not whole_days(examples):
                _amend_format(draft, stamp.name, end_of_day=True)
