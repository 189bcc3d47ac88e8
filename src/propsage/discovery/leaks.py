"""Columns and tables that may know more than was known at a row's time. These need no target to be seen."""

from collections.abc import Iterator

from propsage.discovery import names
from propsage.discovery.draft import Draft, Drafts
from propsage.errors import DataError, Note
from propsage.schema import STEPS, Schema
from propsage.values import as_times


def _dated(schema: Schema) -> set[str]:
    """The tables that have a time, or take one from a table that they link to."""
    dated = {name for name, table in schema.tables.items() if table.time}
    while (
        more := {name for name, table in schema.tables.items() if any(link.table in dated for link in table.links)}
        - dated
    ):
        dated |= more
    return dated


def _later_dates(draft: Draft, columns: list[str]) -> Iterator[Note]:
    if draft.time is None or draft.formats.get(draft.time) == STEPS:
        return
    own = as_times(draft.columns[draft.time].sample, draft.name, draft.formats.get(draft.time), [])
    for name in columns:
        try:
            later = (as_times(draft.columns[name].sample, name, draft.formats.get(name), []) > own).drop_nulls()
        except DataError:  # reported when the column is encoded
            continue
        if later.sum() > len(later) / 2:
            text = f"it is usually later than {draft.time}, so other columns may also have been filled in afterwards"
            yield Note("warning", f"{draft.name}.{name}", text)


def likely_leaks(schema: Schema, drafts: Drafts) -> Iterator[Note]:
    dated = _dated(schema)
    pointed_at = {link.table for name in dated for link in schema.tables[name].links}
    for name, table in schema.tables.items():
        draft = drafts[name]
        if "prediction" in table.columns and any(column.startswith("probability") for column in table.columns):
            yield Note("warning", name, "it looks like a model's scores; move it, or leave it out with --ignore")
        features = {
            column: kind for column, kind in table.columns.items() if kind != "ignore" and column not in draft.reserved
        }
        yield from _later_dates(draft, [column for column, kind in features.items() if kind == "date"])
        if name in pointed_at - dated and features:
            listed = ", ".join(list(features)[:6]) + (", ..." if len(features) > 6 else "")
            yield Note("warning", name, f"it has no time, so earlier rows see today's values of {listed}")
        for column in features:
            if dated and features[column] != "date" and names.is_outcome(column):
                yield Note(
                    "warning", f"{name}.{column}", "its name suggests an outcome, which is filled in after the event"
                )
