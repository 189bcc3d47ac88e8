"""Which column is a row's time, and how each column of times is written."""

import polars as pl

from propsage.discovery import names
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.profiles import Column
from propsage.errors import DataError, SchemaError
from propsage.schema import MONTH_FIRST, STEPS
from propsage.tables import squash
from propsage.values import as_times, times

_OPEN_ORDER = r"^\D*\d\d?[-/. ]+\d\d?[-/. ]+\d"  # neither the year in front nor a named month


def is_date(column: Column) -> bool:
    return column.shape == "date" or (column.is_compact_dates and names.mentions_time(column.name))


def _order(column: Column) -> tuple[str | None, str | None]:
    """Whether the day or the month is first, if the values show it; and a value for which that matters."""
    if column.series.dtype != pl.String or not column.distinct.str.contains(_OPEN_ORDER).any():
        return None, None
    dates = column.distinct
    both = times.readings(dates)
    if times.day_order(both) is None and len(column.sample) < len(column.series):
        dates = column.series.str.head(10).unique(maintain_order=True).str.extract(r"^(\S+)").drop_nulls()
        both = times.readings(dates)
    return times.day_order(both), next(iter(dates.filter(times.two_way(both))), None)


def date_format(column: Column, neighbours: list[Column], draft: Draft, *, vital: bool) -> str | None:
    """The format of a column of times. Where it is ambiguous and the order of rows hangs on it, we stop."""
    if column.name in draft.stated.formats:
        return draft.stated.formats[column.name]
    if column.shape == "whole":
        return None if column.is_compact_dates else STEPS
    order, unsure = _order(column)
    evidence = "no other order reads all of its dates"
    if order is None and unsure is not None:
        shown = {found for other in neighbours if other.shape == "date" and (found := _order(other)[0])}
        if len(shown) == 1:
            order, evidence = shown.pop(), "the table's other dates are"
        elif vital:
            raise DataError(
                f"{times.unsettled_order(column.place, unsure)} "
                f"For example: tables: {{{draft.name}: {{formats: {{{column.name}: day first}}}}}}"
            )
        else:
            draft.warn(column.name, f"read as {MONTH_FIRST}. {times.unsettled_order('It', unsure)}")
            return MONTH_FIRST
    if order:
        draft.guess((column.name,), f"is written {order}", evidence)
    return order


def settle_format(draft: Draft, name: str, *, vital: bool) -> None:
    column = draft.columns[name]
    if fmt := date_format(column, list(draft.columns.values()), draft, vital=vital):
        draft.formats[name] = fmt
    if vital:
        as_times(column.sample, column.place, fmt, [])


def _counts_time(column: Column, draft: Draft) -> bool:
    if column.shape != "whole" or not names.is_counted_time(column.name) or column.is_boolean:
        return False
    # A day of the month, a week of the year and a time of day come round again, and so put nothing in order.
    cycles = {"day": 31, "week": 53, "time": 2400 if {"day", "month", "date"} & set(map(squash, draft.columns)) else 0}
    return column.span[1] > cycles.get(squash(column.name), 0)


def _guess_time(draft: Draft, *, steps: bool) -> None:
    free = [column for column in draft.open if column.name not in draft.linked and draft.key != (column.name,)]
    ranked = [
        (rank, column.filled < 0.99, at, column)
        for at, column in enumerate(free)
        if (_counts_time(column, draft) if steps else is_date(column)) and column.filled >= 0.5
        if (rank := names.event_rank(column.name, draft.name)) is not None
    ]
    if ranked:
        draft.time = min(ranked)[-1].name
        what = "whole numbers under a name for time" if steps else "dates"
        rivals = f", and its name fits best of {len(ranked)} such columns" if len(ranked) > 1 else ""
        draft.guess((draft.time,), "is the rows' time", f"it holds {what}{rivals}")


def _in_steps(draft: Draft) -> bool:
    column = draft.columns[draft.time or ""]
    stated = draft.stated.formats.get(column.name)
    return stated == STEPS if stated else column.shape == "whole" and not column.is_compact_dates


def find_times(drafts: Drafts) -> None:
    """All tables share one clock: dates, or else whole numbers. What is stated, then the target's table, decides."""
    for draft in drafts.values():
        draft.time = next(iter(draft.stated.time or ()), None)
    undecided = [draft for draft in drafts.values() if draft.stated.time is None]
    for group in ([draft for draft in undecided if draft.reserved], undecided):
        for steps in (False, True):
            if all(_in_steps(draft) == steps for draft in drafts.values() if draft.time and draft.frame.height):
                for draft in group:
                    if draft.time is None:
                        _guess_time(draft, steps=steps)
    timed = [draft for draft in drafts.values() if draft.time]
    clocks = {_in_steps(draft): f"{draft.name}.{draft.time}" for draft in timed if draft.frame.height}
    if len(clocks) > 1:
        raise SchemaError(
            f"{clocks[True]} holds whole numbers and {clocks[False]} holds dates, so their rows cannot be put in one "
            "order. Write both the same way, or set `time: null` for one of the tables in the schema."
        )
    for draft in timed:
        settle_format(draft, draft.time or "", vital=True)
        if True in clocks:
            draft.formats[draft.time or ""] = STEPS
