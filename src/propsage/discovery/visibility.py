"""When each value is known: the rules in the order that they run. Where the data leaves doubt, it is the later time."""

from collections.abc import Iterator

from propsage.discovery import by_products, clocks, history, parents, periods, restated, stamps
from propsage.discovery.samples import Database
from propsage.errors import Note
from propsage.schema import TableSchema


def _mark_histories(database: Database) -> None:
    for draft in database.drafts.values():
        draft.history = draft.stated.history if draft.stated.history in draft.linked else None
        if draft.versions and draft.time == draft.versions.start:
            link = next((link for link in draft.links if link.columns == (draft.versions.entity,)), None)
            history.mark_history(draft, link, draft.versions.evidence)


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
            stamps.find_stamps(database, draft, examples)
    elif database.examples:
        clocks.warn_if_undated(database.examples)
    restated.find_restated(database, dated=dated)
    for draft in database.drafts.values():
        if draft.time and draft.stated.time is None:
            draft.guess((draft.time,), "is the rows' time", draft.reasons.get(draft.time, "each version starts at it"))


def undatable(database: Database, schemas: dict[str, TableSchema]) -> Iterator[Note]:
    """The undated tables that dated rows point at. No rule can say when their values were written."""
    for name, draft in database.drafts.items():
        table = schemas[name]
        features = [column for column, kind in table.columns.items() if kind != "ignore" and column not in table.known]
        read_by_dated_rows = any(database.is_dated(child) for child, _ in database.children[name])
        if features and read_by_dated_rows and not database.is_dated(draft):
            listed = ", ".join(features[:6]) + (", ..." if len(features) > 6 else "")
            yield Note("warning", name, f"it has no time, so earlier rows see today's values of {listed}")
