"""A row's other dates, sampled beside the row's own time."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from propsage.discovery import time_names
from propsage.discovery.draft import Draft
from propsage.discovery.measures import ENOUGH, SOME, both_filled, share, top_share, whole_days
from propsage.discovery.samples import Database, rows_of, times_at, without_zero_dates
from propsage.discovery.time_names import Role
from propsage.schema import STEPS, join_format, split_format
from propsage.values.numeric_times import DAY


@dataclass(frozen=True, eq=False)
class Stamp:
    """One date column over a sample of rows."""

    name: str
    role: Role
    rows: np.ndarray
    times: np.ndarray  # NaN where empty. A whole day beside a finer time counts as its end
    events: np.ndarray  # the rows' own times, which are all NaN in an undated table
    has_zero_dates: bool
    is_whole_days: bool

    @property
    def lags(self) -> np.ndarray:
        """How long after its row's time it is, where both are filled."""
        return np.subtract(*both_filled(self.times, self.events))

    @property
    def empty(self) -> np.ndarray:
        return np.isnan(self.times)

    @property
    def closes(self) -> bool:
        """Whether its name says that it ends what the row began."""
        return self.role in (Role.AFTERWARDS, Role.ENDING) and not time_names.ends_a_period(self.name)

    def comes_later(self, examples: np.ndarray) -> bool:
        """Whether it follows its row's time or, in an undated table, falls after some of the examples' times."""
        if len(lags := self.lags):
            return share(lags >= 0) >= 0.9 and share(lags > 0) > 0.01
        return len(examples) > 0 and share(self.times[~self.empty] > np.quantile(examples, 0.05)) >= SOME

    def is_plan(self) -> bool:
        """Whether it is a due date, which lies one of a few set terms after its row's time."""
        if self.role != Role.UNKNOWN or time_names.ends_a_period(self.name):
            return self.role in (Role.PLAN, Role.BIRTH)
        days = self.lags // DAY if self.is_whole_days else self.lags / DAY
        terms = np.unique(days)
        in_a_run = len(terms) > 1 and bool((np.diff(terms) <= 1).all())
        return len(days) >= 2 * ENOUGH and top_share(days, 5) >= 0.9 and not in_a_run and terms[-1] >= 1


def sample_stamp(database: Database, draft: Draft, name: str) -> Stamp:
    rows = rows_of(draft, name)
    written = times_at(draft, name, rows)
    events = database.times(draft, rows)
    in_steps = draft.dates[name].format == STEPS
    times = written if in_steps else without_zero_dates(written)
    has_zero_dates = bool(np.isnan(times).sum() > np.isnan(written).sum())
    is_whole_days = not in_steps and whole_days(times)
    if is_whole_days and not whole_days(events):
        times = times + (DAY - 1)
    return Stamp(name, time_names.role(name, draft.name), rows, times, events, has_zero_dates, is_whole_days)


def count_as_empty(draft: Draft, name: str, before: date) -> None:
    """Have a column's early dates read as empty, unless its stated format already says which are."""
    parts = split_format(draft.dates[name].format)
    if parts.earliest is None:
        draft.dates[name] = replace(draft.dates[name], format=join_format(parts._replace(earliest=before)))
