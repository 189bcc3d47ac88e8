"""Which column is a row's time. All tables share one clock: dates, or else steps."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from propsage.discovery import counters, dates, time_names
from propsage.discovery.dates import Spelling
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.measures import (
    ENOUGH,
    NEARLY_ALL,
    both_filled,
    correlation,
    is_bulk,
    share,
    whole_days,
)
from propsage.discovery.samples import codes_at, rows_of, times_at, without_zero_dates
from propsage.discovery.time_names import Role
from propsage.errors import SchemaError, argument
from propsage.schema import (
    DECIMAL_COMMA,
    DECIMAL_POINT,
    HEX,
    KEEP_NA,
    KEEP_NULL,
    MONTH_FIRST,
    NEVER,
    STEPS,
    split_format,
)
from propsage.values import AmbiguousDateError, as_times
from propsage.values.numeric_times import DAY, EPOCH_UNITS
from propsage.values.times import unsettled_order


@dataclass(frozen=True, eq=False)
class _Candidate:
    name: str
    role: Role
    times: np.ndarray  # of the table's sample

    @property
    def orders_the_rows(self) -> bool:
        return abs(correlation(self.times, np.arange(len(self.times)))) >= 0.98

    @property
    def is_full(self) -> bool:
        return share(np.isnan(without_zero_dates(self.times))) <= 0.01


def _is_for_times(fmt: str) -> bool:
    return fmt not in (DECIMAL_COMMA, DECIMAL_POINT, KEEP_NA, KEEP_NULL, HEX)


def read_dates(draft: Draft, label_time: str | None = None) -> None:
    """Find the columns that hold times, and how each is written."""
    stated = draft.stated
    declared = {*(stated.time or ())[:1], stated.arrival, label_time, *(set(stated.known.values()) - {NEVER})}
    declared |= {name for name, kind in stated.columns.items() if kind == "date"}
    # An ignored date may still show that other columns are filled in later.
    free = draft.columns.keys() - draft.reserved - (stated.columns.keys() - draft.ignored)
    columns = [column for name, column in draft.columns.items() if name in declared or name in free]
    for column in columns:
        time_format = stated.formats.get(column.name)
        if time_format and _is_for_times(time_format):
            draft.dates[column.name] = Spelling(time_format)
        elif stated.time and len(stated.time) > 1 and column.name == stated.time[0]:
            draft.dates[column.name] = Spelling("YYYY")
        elif column.name in declared or column.shape == "date":
            draft.dates[column.name] = dates.stated_spelling(column, columns)
        elif spelling := dates.numeric_spelling(column, named=time_names.mentions_time(column.name)):
            draft.dates[column.name] = spelling
    # Beside one epoch, another in the same unit needs no name.
    epochs = {spelling.format for spelling in draft.dates.values()} & EPOCH_UNITS.keys()
    for column in columns if epochs else ():
        spelling = None if dates.is_otherwise_named(column) else dates.numeric_spelling(column, named=True)
        if spelling and spelling.format in epochs:
            draft.dates.setdefault(column.name, spelling)


def settle_format(draft: Draft, name: str, *, vital: bool) -> None:
    """Record how a column of times is written. If that is in doubt and the order of rows hangs on it, stop."""
    column = draft.columns[name]
    spelling = draft.dates[name]
    if spelling.doubt is not None and vital:
        line = f"tables: {{{draft.name}: {{formats: {{{name}: day first}}}}}}"
        raise AmbiguousDateError(f"{unsettled_order(column.place, spelling.doubt)} For example: {line}")
    if spelling.doubt is not None:
        draft.warn(name, f"read as {MONTH_FIRST}. {unsettled_order('It', spelling.doubt)}")
    elif spelling.evidence and (written := split_format(spelling.format).spelling):
        draft.guess((name,), f"is written {written}", spelling.evidence)
    if spelling.format:
        draft.formats[name] = spelling.format
    if vital:
        as_times(column.sample, column.place, spelling.format, [])


def in_steps(draft: Draft) -> bool:
    return draft.time is not None and draft.dates[draft.time].format == STEPS


def _belongs_to_a_parent(draft: Draft, candidate: _Candidate) -> bool:
    """Whether rows that share a link nearly always share this date, as a customer's orders share a sign-up date."""
    for link in draft.links:
        owners = codes_at(draft, link.columns[0], rows_of(draft))
        order = np.argsort(owners, kind="stable")
        alike = (np.diff(candidate.times[order]) == 0)[np.diff(owners[order]) == 0]
        if len(alike) >= ENOUGH and share(alike) >= NEARLY_ALL:
            return True
    return False


def _by_values(draft: Draft, first: _Candidate, second: _Candidate) -> _Candidate:
    """Choose between two dates whose names are as likely as each other."""
    one, other = both_filled(first.times, second.times)
    if len(one) < ENOUGH or share(one == other) >= NEARLY_ALL:
        return first
    if share(one // DAY == other // DAY) >= NEARLY_ALL and whole_days(one) != whole_days(other):
        return second if whole_days(one) else first
    earlier, later = (first, second) if share(one <= other) >= share(one >= other) else (second, first)
    ordered = max(share(one <= other), share(one >= other)) >= NEARLY_ALL
    if _belongs_to_a_parent(draft, first) != _belongs_to_a_parent(draft, second):
        return second if _belongs_to_a_parent(draft, first) else first
    if ordered and (correlation(one, other) >= 0.9 or share(one == other) >= 0.05):
        return earlier  # the later one is an arrival, a plan or an update
    in_order = [candidate for candidate in (first, second) if candidate.orders_the_rows]
    if len(in_order) == 1:
        return in_order[0]
    if ordered and np.nanquantile(earlier.times, 0.9) < np.nanquantile(later.times, 0.1):
        return later  # the earlier one is background, such as a date of birth
    if draft.reserved and first.role == Role.UNKNOWN:
        raise SchemaError(
            f"{draft.name}.{first.name} and {draft.name}.{second.name} are equally likely to be the time of a row. "
            f"Choose one with {argument('time', f'{draft.name}.{first.name}')}, or with this line in the schema: "
            f"tables: {{{draft.name}: {{time: {first.name}}}}}"
        )
    return later if ordered and first.role == Role.UNKNOWN else first


def _likelier(draft: Draft, first: _Candidate, second: _Candidate) -> _Candidate:
    """Choose between two dates, of which the first has the likelier name."""
    for stamp, event in ((first, second), (second, first)):
        may_be_load = stamp.role >= Role.UNKNOWN or time_names.says_creation(stamp.name)
        if may_be_load and event.role <= Role.AFTERWARDS and is_bulk(stamp.times, event.times):
            return event
        if event.is_full and not stamp.is_full and event.role <= Role.BEGINNING:
            late, early = both_filled(stamp.times, event.times)
            if stamp.role == event.role or (share(late >= early) >= NEARLY_ALL and correlation(late, early) >= 0.5):
                return event
    return first if first.role < second.role else _by_values(draft, first, second)


def _least_likely_role(draft: Draft, *, is_parent: bool) -> Role:
    """A log is dated by whatever stamp it has. An entity's later stamps say nothing of when it began."""
    if is_parent or not draft.links:
        return Role.LOAD
    return Role.UPDATE if draft.reserved else Role.ENDING


def _least_filled(draft: Draft, drafts: Drafts, name: str, *, is_parent: bool) -> float:
    """The share of the rows that must have a date for it to be their time. With fewer, it is filled in later."""
    if time_names.role(name, draft.name) <= Role.EVENT or time_names.says_creation(name):
        return 0.5
    if is_parent or draft.reserved or not draft.links:
        return 0.9
    # In a table about just a few of its parent's rows, that a row exists is news. Else its other columns are.
    parents = [drafts[link.table].frame.height for link in draft.links if link.table in drafts]
    is_sparse = bool(parents) and draft.frame.height < 0.9 * max(parents)
    return 0.5 if is_sparse or not any(column.filled == 1 for column in draft.features) else 0.99


def _candidates(draft: Draft, drafts: Drafts, *, is_parent: bool) -> list[_Candidate]:
    candidates = []
    for column in draft.open:
        name = column.name
        is_taken = name in draft.linked or name in draft.never or draft.stated.known.get(name)
        if name not in draft.dates or is_taken or (draft.key == (name,) and len(draft.dates) > 1):
            continue
        candidate = _Candidate(name, time_names.role(name, draft.name), times_at(draft, name, rows_of(draft)))
        if candidate.role > _least_likely_role(draft, is_parent=is_parent):
            continue
        is_readable = not np.isnan(candidate.times).all()
        filled = share(~np.isnan(without_zero_dates(candidate.times))) if is_readable else column.filled
        if filled >= _least_filled(draft, drafts, name, is_parent=is_parent):
            candidates.append(candidate)
    return sorted(candidates, key=lambda candidate: candidate.role)


def choose_date(draft: Draft, drafts: Drafts, *, is_parent: bool) -> None:
    """Take the date that is likeliest to be the moment at which each row came to be."""
    candidates = _candidates(draft, drafts, is_parent=is_parent)
    draft.time = None
    if candidates:
        draft.time = reduce(lambda best, other: _likelier(draft, best, other), candidates).name
        rivals = f", and fits best of {len(candidates)} such columns" if len(candidates) > 1 else ""
        draft.reasons[draft.time] = f"it holds dates{rivals}"


def _check_one_clock(drafts: Drafts) -> None:
    clocks = {
        in_steps(draft): f"{draft.name}.{draft.time}" for draft in drafts.values() if draft.time and draft.frame.height
    }
    if len(clocks) > 1:
        raise SchemaError(
            f"{clocks[True]} holds whole numbers and {clocks[False]} holds dates, so their rows cannot be put in one "
            "order. Write both the same way, or set `time: null` for one of the tables in the schema."
        )
    if True in clocks:
        _count_in_steps([draft for draft in drafts.values() if draft.time])


def _count_in_steps(drafts: list[Draft]) -> None:
    """Steps are used as given, so warn if they are plainly epochs in different units."""
    units: dict[str | None, str] = {}
    for draft in drafts:
        time = draft.columns[draft.time or ""]
        draft.dates[time.name] = Spelling(STEPS)
        if (spelling := dates.numeric_spelling(time, named=True)) and spelling.format in EPOCH_UNITS:
            for unit, place in units.items() if spelling.format not in units else ():
                text = f"it looks like {spelling.format}, and {place} like {unit}. Remove `steps` from their formats"
                draft.warn(time.name, text)
            units[spelling.format] = time.place
        for column in draft.open:
            if column.shape == "whole" and time_names.is_counter(column.name) and column.name not in draft.linked:
                draft.dates.setdefault(column.name, Spelling(STEPS))


def _counts(draft: Draft) -> bool:
    """Whether a table's time counts from a start of its own, and so cannot be put beside dates."""
    if draft.time is None or draft.dates[draft.time].format != "epoch seconds":
        return in_steps(draft)
    return dates.numeric_spelling(draft.columns[draft.time], named=True) is None


def find_times(drafts: Drafts) -> None:
    """Choose each table's time from its own columns. What is stated, then the target's table, decides the clock."""
    parents = {link.table for draft in drafts.values() for link in draft.links if link.table != draft.name}
    for draft in drafts.values():
        if draft.stated.time:
            draft.time = draft.stated.time[0]
            draft.time_parts = draft.stated.time[1:]
        elif draft.stated.time is None and draft.versions:
            draft.time = draft.versions.start
            draft.reasons[draft.time] = "each version starts at it"
    undecided = [draft for draft in drafts.values() if draft.stated.time is None]
    with_rows = [draft for draft in drafts.values() if draft.frame.height]
    for group in ([draft for draft in undecided if draft.reserved], undecided):
        if not any(map(_counts, with_rows)):
            for draft in (draft for draft in group if draft.time is None):
                choose_date(draft, drafts, is_parent=draft.name in parents)
                if draft.time is None and (draft.reserved or (draft.links and draft.name not in parents)):
                    counters.choose_year_and_month(draft)
        no_dates = all(_counts(draft) for draft in with_rows if draft.time)
        for draft in (draft for draft in group if draft.time is None):
            counters.choose_counter(draft, drafts, allowed=no_dates)
    _check_one_clock(drafts)


def warn_if_undated(draft: Draft) -> None:
    """Say that the examples have no time, if a column might have given them one."""
    for name, column in draft.columns.items():
        if name in draft.reserved or name in draft.ignored or column.filled < 0.5:
            continue
        is_date = name in draft.dates or dates.numeric_spelling(column, named=time_names.mentions_time(name))
        if (is_date and time_names.role(name, draft.name) <= Role.UPDATE) or counters.is_named_counter(column, draft):
            choice = argument("time", column.place)
            draft.warn(name, f"it is not the rows' time, so the examples are undated. If it should be, give {choice}")
            return
