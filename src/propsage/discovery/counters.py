"""Plain numbers that count time, such as a `step`, or the months of a panel."""

import polars as pl

from propsage.discovery import dates, names, time_names
from propsage.discovery.dates import Spelling
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.measures import ENOUGH, share, top_share
from propsage.discovery.profiles import Column
from propsage.discovery.samples import rows_with
from propsage.discovery.time_names import Role
from propsage.tables import squash
from propsage.values.times import MONTH_NAME

_MOST_COLUMNS = 20  # that are tried as a panel's periods


def is_named_counter(column: Column, draft: Draft) -> bool:
    if not time_names.is_counter(column.name) or time_names.role(column.name, "") > Role.LOAD or column.is_boolean:
        return False
    if column.shape == "decimal":  # a `time` with fractions is as often a duration, unless the rows are in its order
        numbers = column.values.cast(pl.Float64, strict=False)
        return not numbers.has_nulls() and (squash(column.name) not in ("t", "time") or numbers.is_sorted())
    # A day of the month, a week of the year and a time of day come round again, and so put nothing in order.
    cycles = {"day": 31, "week": 53, "time": 2400 if {"day", "month", "date"} & set(map(squash, draft.columns)) else 0}
    return column.shape == "whole" and column.span[1] > cycles.get(squash(column.name), 0)


def _numbers_a_panel(draft: Draft, periods: pl.Series, *, named: bool) -> bool:
    """Whether whole numbers count the periods in which entities were observed: each has a run of them, one a row."""
    for link in draft.links:
        owner = draft.columns[link.columns[0]]
        rows, owners = rows_with(draft, [owner.name], owner.probe)
        observed = pl.DataFrame({"owner": owners, "period": periods.gather(rows)}).drop_nulls()
        runs = observed.sort("period").group_by("owner").agg("period")["period"]
        steps = runs.list.diff().explode(empty_as_null=False).drop_nulls().to_numpy()
        # The lines of an order have such runs too, but all from the same first number; and ids are not shared.
        staggered = top_share(runs.list.first().to_numpy(), 1) < 0.3
        shared = observed["period"].n_unique() < observed.height / 3
        if len(steps) >= ENOUGH and share(steps == 1) >= 0.8 and (named or (staggered and shared)):
            return True
    return False


def _panel_periods(draft: Draft, free: list[Column]) -> Column | None:
    whole = [column for column in free if column.shape == "whole" and not column.is_boolean]
    for column in whole[:_MOST_COLUMNS]:
        named = time_names.mentions_time(column.name) or time_names.calendar_part(column.name) == ("", "year")
        periods = column.series.cast(pl.Float64, strict=False)
        if (named or not names.is_measure(column.name)) and _numbers_a_panel(draft, periods, named=named):
            return column
    return None


def _within(column: Column | None, least: int, most: int) -> bool:
    return column is not None and column.shape == "whole" and least <= column.span[0] and column.span[1] <= most


def choose_year_and_month(draft: Draft) -> None:
    """Take a year and a month in columns of their own as the time, with any day beside them."""
    parts = {time_names.calendar_part(column.name): column for column in draft.open if column.filled >= 0.9}
    for subject, _ in filter(None, parts):
        year, month, day = (parts.get((subject, part)) for part in ("year", "month", "day"))
        is_event = not subject or time_names.role(subject, draft.name) <= Role.EVENT
        if not year or not month or not is_event or not _within(year, 1950, 2089):
            continue
        if _within(month, 1, 12) or month.share(f"(?i)^{MONTH_NAME}$") == 1:
            draft.time = year.name
            draft.time_parts = (month.name, day.name) if day and _within(day, 1, 31) else (month.name,)
            draft.dates[year.name] = Spelling("YYYY")
            draft.reasons[year.name] = f"it holds years, which go with {' and '.join(draft.time_parts)}"
            return


def _has_dated_parent(draft: Draft, drafts: Drafts) -> bool:
    """Whether a table links to an event, from which it can take its time."""
    parents = (drafts[link.table] for link in draft.links if link.table in drafts)
    return any(
        time_names.role(name, parent.name) <= Role.EVENT and not time_names.says_creation(name)
        for parent in parents
        for name in parent.dates
    )


def choose_counter(draft: Draft, drafts: Drafts, *, allowed: bool) -> None:
    """Take plain numbers as the time, by their name or, in the target's table, by their values.

    They are not `allowed` where other tables already have dates.
    """
    free = [column for column in draft.open if column.name not in {*draft.linked, *draft.dates}]
    free = [column for column in free if column.filled >= 0.5 and draft.key != (column.name,)]
    named = (column for column in free if is_named_counter(column, draft))
    column = min(named, key=lambda one: (time_names.role(one.name, draft.name), one.filled < 0.99), default=None)
    evidence = "it holds numbers under a name for time"
    if column is None and draft.reserved and not _has_dated_parent(draft, drafts):
        column = _panel_periods(draft, free)
        evidence = "it numbers the periods in which each entity was observed"
    if column is None:
        return
    if not allowed:
        draft.warn(column.name, "it looks like a time, but is not on the clock of the other tables' dates")
        return
    is_year = (
        column.shape == "whole" and time_names.calendar_part(column.name) == ("", "year") and column.span[0] > 1000
    )
    draft.dates[column.name] = Spelling("YYYY") if is_year else dates.stated_spelling(column, [])
    draft.time = column.name
    draft.reasons[column.name] = evidence
