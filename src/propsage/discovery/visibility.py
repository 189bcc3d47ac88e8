"""When each value is known: the rules in the order that they run. Where the data leaves doubt, it is the later time."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from propsage.discovery import arrivals, by_products, clocks, filled_in, history, parents, periods, restated, time_names
from propsage.discovery.draft import Draft
from propsage.discovery.samples import Database
from propsage.discovery.stamps import count_as_empty, sample_stamp
from propsage.discovery.time_names import Role
from propsage.errors import Note
from propsage.schema import NEVER, STEPS, TableSchema

_AFTER_ZERO_DATES = date(1971, 1, 1)


def _mark_histories(database: Database) -> None:
    for draft in database.drafts.values():
        draft.history = draft.stated.history if draft.stated.history in draft.linked else None
        if draft.versions and draft.time == draft.versions.start:
            link = next((link for link in draft.links if link.columns == (draft.versions.entity,)), None)
            history.mark_history(draft, link, draft.versions.evidence)


def _apply_stated(draft: Draft) -> None:
    for name, known_from in draft.stated.known.items():
        if known_from is None or name in draft.reserved:
            continue
        if known_from == NEVER:
            draft.set_never(name, "the schema says so")
        else:
            draft.set_known(name, known_from, "the schema says so")
    if draft.stated.arrival and draft.stated.arrival not in draft.kept:
        draft.set_arrival(draft.stated.arrival, "the schema says so")


def _date_an_undated_log(database: Database, draft: Draft) -> None:
    """Hide a log's values until its `updated_at`, where a file that lists the whole table gives it no time."""
    is_listed = draft.stated.time == () and draft.stated.key is not None and not draft.singled_out
    if not is_listed or not draft.links or database.children[draft.name] or draft is database.examples:
        return
    for stamp in draft.inputs:
        is_late = time_names.role(stamp.name, draft.name) in (Role.UPDATE, Role.ENDING)
        if stamp.name in draft.dates and is_late and stamp.filled == 1 and draft.may_hide(stamp.name):
            for column in draft.inputs:
                draft.hide_until(column.name, stamp.name, f"the table is a log that only {stamp.name} dates")


def _read_other_dates(database: Database, draft: Draft, examples: np.ndarray) -> None:
    """Work out what each of a table's other dates means. `examples` is a sample of the examples' times."""
    taken = {*draft.key, draft.time, *draft.linked, *draft.never, *draft.unread}
    stamps = [
        sample_stamp(database, draft, name)
        for name, spelling in draft.dates.items()
        if name not in taken and (spelling.format == STEPS) == database.in_steps
    ]
    settled = {draft.arrival, *(draft.known.get(link.column_name) for link in draft.links if not draft.time)}
    later = [stamp for stamp in stamps if stamp.name not in settled and stamp.comes_later(examples)]
    later = [stamp for stamp in later if stamp.name == draft.version_end or not stamp.is_plan()]
    updates = [one for one in later if one.role in (Role.UPDATE, Role.LATEST) and one.name != draft.version_end]
    others = [stamp for stamp in later if stamp not in updates]
    filled_later = filled_in.hide_filled_in(draft, [stamp for stamp in others if stamp.empty.any()])
    for stamp in updates:
        arrivals.hide_rewritten(draft, stamp, "its name says so, and it is later than the row")
    full = [stamp for stamp in others if stamp not in filled_later and len(stamp.lags)]
    full = [stamp for stamp in full if draft.may_hide(stamp.name) and stamp.name not in draft.ignored]
    arrivals.find_arrival(database, draft, full, filled_later)
    for name in sorted(draft.ignored & set(draft.known.values())):
        draft.set_never(name, "it is ignored")
    for stamp in stamps:
        if stamp.has_zero_dates and stamp.name in (draft.arrival, *draft.known.values()):
            count_as_empty(draft, stamp.name, before=_AFTER_ZERO_DATES)


def _hide_deletion_flags(draft: Draft) -> None:
    """Loaders keep a deleted row and mark it. In a history that mark is a version of its own, with its own time."""
    for column in draft.features:
        is_flag = column.is_boolean and len(column.distinct) > 1 and time_names.is_deletion_flag(column.name)
        if is_flag and column.name not in draft.known and not draft.versions:
            draft.hide(column.name, "it marks the rows that were deleted later")


def examples_are_dated(database: Database) -> bool:
    """With no question yet, they are taken to be if any table is."""
    if database.examples is None:
        return not database.has_question and any(draft.time for draft in database.drafts.values())
    return database.is_dated(database.examples)


def find_when_known(database: Database) -> None:
    """Fill in each draft's arrival, period, late columns and links, and what is never read."""
    for draft in database.drafts.values():
        by_products.hide_row_numbers(draft)
        by_products.hide_score_columns(draft)
    if examples_are_dated(database):
        parents.reject_false_times(database)
        parents.find_late_links(database)
    if dated := examples_are_dated(database):
        _mark_histories(database)
        parents.find_rows_written_together(database)
        periods.find_periods(database)
        examples = database.example_times()
        for draft in database.drafts.values():
            _apply_stated(draft)
            _date_an_undated_log(database, draft)
            _read_other_dates(database, draft, examples)
            _hide_deletion_flags(draft)
    elif database.examples:
        clocks.warn_if_undated(database.examples)
    restated.hide_restated(database, dated=dated)
    for draft in database.drafts.values():
        if draft.time and draft.stated.time is None:
            draft.guess((draft.time,), "is the rows' time", draft.reasons[draft.time])


def undatable(database: Database, schemas: dict[str, TableSchema]) -> Iterator[Note]:
    """The undated tables that dated rows point at. No rule can say when their values were written."""
    for name, draft in database.drafts.items():
        table = schemas[name]
        features = [column for column, kind in table.columns.items() if kind != "ignore" and column not in table.known]
        read_by_dated_rows = any(database.is_dated(child) for child, _ in database.children[name])
        if features and read_by_dated_rows and not database.is_dated(draft):
            listed = ", ".join(features[:6]) + (", ..." if len(features) > 6 else "")
            yield Note("warning", name, f"it has no time, so earlier rows see today's values of {listed}")
