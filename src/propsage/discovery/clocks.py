"""Which column is a row's time. All tables share one clock: dates, or else steps."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from propsage.discovery import dates, names, time_names
from propsage.discovery.dates import Spelling
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.measures import (
    ENOUGH,
    NEARLY_ALL,
    both_filled,
    correlation,
    is_bulk,
    share,
    top_share,
    whole_days,
)
from propsage.discovery.profiles import Column
from propsage.discovery.samples import codes_at, rows_of, rows_with, times_at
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
from propsage.tables import squash
from propsage.values import AmbiguousDateError, as_times
from propsage.values.numeric_times import DAY
from propsage.values.times import unsettled_order


@dataclass(frozen=True, eq=False)
class _Candidate:
    name: str
    role: Role
    times: np.ndarray  # of the table's sample

    @property
    def is_full(self) -> bool:
        return share(np.isnan(self.times)) <= 0.01


def _is_for_times(fmt: str) -> bool:
    return fmt not in (DECIMAL_COMMA, DECIMAL_POINT, KEEP_NA, KEEP_NULL, HEX)


def read_dates(draft: Draft, label_time: str | None = None) -> None:
    """Find the columns that hold times, and how each is written."""
    stated = draft.stated
    declared = {*(stated.time or ()), stated.arrival, label_time, *(set(stated.known.values()) - {NEVER})}
    declared |= {name for name, kind in stated.columns.items() if kind == "date"}
    neighbours = list(draft.columns.values())
    for name, column in draft.columns.items():
        time_format = stated.formats.get(name)
        if time_format and _is_for_times(time_format):
            spelling: Spelling | None = Spelling(time_format)
        else:
            spelling = dates.spelling(column, neighbours, stated=name in declared)
        # An ignored date may still show that other columns are filled in later.
        is_free = name not in draft.reserved and stated.columns.get(name, "ignore") == "ignore"
        if spelling and (name in declared or is_free):
            draft.dates[name] = spelling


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
    in_order = [one for one in (first, second) if abs(correlation(one.times, np.arange(len(one.times)))) >= 0.98]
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


def _candidates(draft: Draft, *, is_parent: bool) -> list[_Candidate]:
    candidates = []
    for column in draft.open:
        name = column.name
        if draft.key == (name,) and names.is_id(name) and len(draft.dates) > 1:
            continue
        if name not in draft.dates or name in draft.linked or name in draft.never or draft.stated.known.get(name):
            continue
        candidate = _Candidate(name, time_names.role(name, draft.name), times_at(draft, name, rows_of(draft)))
        filled = column.filled if np.isnan(candidate.times).all() else share(~np.isnan(candidate.times))
        enough = 0.5 if candidate.role <= Role.EVENT or time_names.says_creation(name) else 0.9
        if filled >= enough and candidate.role <= _least_likely_role(draft, is_parent=is_parent):
            candidates.append(candidate)
    return sorted(candidates, key=lambda candidate: candidate.role)


def choose_date(draft: Draft, *, is_parent: bool) -> None:
    """Take the date that is likeliest to be the moment at which each row came to be."""
    candidates = _candidates(draft, is_parent=is_parent)
    draft.time = None
    if candidates:
        draft.time = reduce(lambda best, other: _likelier(draft, best, other), candidates).name
        rivals = f", and fits best of {len(candidates)} such columns" if len(candidates) > 1 else ""
        draft.reasons[draft.time] = f"it holds dates{rivals}"


def _is_counter(column: Column, draft: Draft) -> bool:
    if not time_names.is_counter(column.name) or time_names.role(column.name, "") > Role.LOAD or column.is_boolean:
        return False
    if column.shape == "decimal":  # a `time` with fractions is as often a duration, unless the rows are in its order
        numbers = column.values.cast(pl.Float64, strict=False)
        return not numbers.has_nulls() and (squash(column.name) not in ("t", "time") or numbers.is_sorted())
    # A day of the month, a week of the year and a time of day come round again, and so put nothing in order.
    cycles = {"day": 31, "week": 53, "time": 2400 if {"day", "month", "date"} & set(map(squash, draft.columns)) else 0}
    return column.shape == "whole" and column.span[1] > cycles.get(squash(column.name), 0)


def numbers_a_panel(draft: Draft, columns: list[str], numbers: pl.Expr) -> bool:
    """Whether whole numbers count the periods in which entities were observed: each has a run of them, one a row."""
    for link in draft.links:
        owner = draft.columns[link.columns[0]]
        rows, owners = rows_with(draft, [owner.name], owner.probe)
        observed = draft.frame[columns][rows].cast(pl.Float64, strict=False).select(number=numbers)
        runs = observed.with_columns(owner=owners).sort("number").group_by("owner").agg("number")
        steps = runs["number"].list.diff().explode().drop_nulls().to_numpy()
        # Lines of an order have such runs too, but all from the same first number.
        staggered = top_share(runs["number"].list.first().to_numpy(), 1) < 0.3
        named = any(time_names.mentions_time(name) or time_names.is_year(name) for name in columns)
        if len(steps) >= ENOUGH and share(steps == 1) >= 0.8 and (named or (staggered and _repeats(observed))):
            return True
    return False


def _repeats(observed: pl.DataFrame) -> bool:
    """Periods are shared by many entities, where a row's own number is not."""
    return observed.n_unique() < observed.height / 3


def _choose_counter(draft: Draft, *, steps_allowed: bool, has_dated_parent: bool) -> None:
    """Take a column of plain numbers as the time, by its name or, in the target's table, by its values."""
    free = [
        column for column in draft.open if column.name not in {*draft.linked, *draft.dates} and column.filled >= 0.5
    ]
    free = [column for column in free if draft.key != (column.name,)]
    counters = [column for column in free if _is_counter(column, draft)]
    evidence = "it holds numbers under a name for time"
    if not counters and draft.reserved and not has_dated_parent:
        whole = [column for column in free if column.shape == "whole" and not column.is_boolean]
        named = [
            column
            for column in whole
            if time_names.is_year(column.name)
            or not names.is_measure(column.name)
            or time_names.mentions_time(column.name)
        ]
        counters = [column for column in named[:20] if numbers_a_panel(draft, [column.name], pl.first())][:1]
        evidence = "it numbers the periods in which each entity was observed"
    for column in sorted(counters, key=lambda column: (time_names.role(column.name, draft.name), column.filled < 0.99)):
        is_year = column.shape == "whole" and time_names.is_year(column.name) and column.span[0] > 1000
        spelling = Spelling("YYYY") if is_year else dates.spelling(column, [], stated=True)
        if spelling and steps_allowed:
            draft.time = column.name
            draft.dates[column.name] = spelling
            draft.reasons[column.name] = evidence
        elif spelling and not is_year:
            draft.warn(column.name, "it looks like a time, but is not on the clock of the other tables' dates")
        return


def _check_one_clock(drafts: Drafts) -> None:
    clocks = {
        in_steps(draft): f"{draft.name}.{draft.time}" for draft in drafts.values() if draft.time and draft.frame.height
    }
    if len(clocks) > 1:
        raise SchemaError(
            f"{clocks[True]} holds whole numbers and {clocks[False]} holds dates, so their rows cannot be put in one "
            "order. Write both the same way, or set `time: null` for one of the tables in the schema."
        )
    for draft in drafts.values() if True in clocks else ():
        if draft.time:
            draft.dates[draft.time] = Spelling(STEPS)
        for column in draft.open if draft.time else ():
            if column.shape == "whole" and time_names.is_counter(column.name) and column.name not in draft.linked:
                draft.dates.setdefault(column.name, Spelling(STEPS))


def _counts(draft: Draft) -> bool:
    """Whether a table's time counts from a start of its own, and so cannot be put beside dates."""
    if draft.time is None or draft.dates[draft.time].format != "epoch seconds":
        return in_steps(draft)
    return dates.numeric_spelling(draft.columns[draft.time], stated=True) is None


def find_times(drafts: Drafts) -> None:
    """Choose each table's time from its own columns. What is stated, then the target's table, decides the clock."""
    parents = {link.table for draft in drafts.values() for link in draft.links if link.table != draft.name}
    for draft in drafts.values():
        draft.time = (
            draft.versions and draft.versions.start
            if draft.stated.time is None
            else next(iter(draft.stated.time), None)
        )
    undecided = [draft for draft in drafts.values() if draft.stated.time is None]
    for group in ([draft for draft in undecided if draft.reserved], undecided):
        if not any(_counts(draft) for draft in drafts.values() if draft.frame.height):
            for draft in group:
                if draft.time is None:
                    choose_date(draft, is_parent=draft.name in parents)
        steps_allowed = all(_counts(draft) for draft in drafts.values() if draft.time and draft.frame.height)
        for draft in group:
            if draft.time is None:
                events = (drafts[link.table] for link in draft.links if link.table in drafts)
                dated = any(
                    time_names.role(name, one.name) <= Role.EVENT and not time_names.says_creation(name)
                    for one in events
                    for name in one.dates
                )
                _choose_counter(draft, steps_allowed=steps_allowed, has_dated_parent=dated)
    _check_one_clock(drafts)


def warn_if_undated(draft: Draft) -> None:
    """Say why the examples have no time, if a column might have given them one."""
    for name, column in draft.columns.items():
        likely = name in draft.dates and time_names.role(name, draft.name) <= Role.UPDATE and column.filled >= 0.5
        if (
            name not in draft.reserved
            and draft.stated.columns.get(name) != "ignore"
            and (likely or _is_counter(column, draft) or (not draft.dates and dates.numeric_spelling(column)))
        ):
            choice = argument("time", column.place)
            draft.warn(name, f"it is not the rows' time, so the examples are undated. If it should be, give {choice}")
            return
