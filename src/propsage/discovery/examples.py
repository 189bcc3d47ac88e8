"""The schema of a table of examples: whom each is about, when, and its label."""

from typing import NamedTuple

import polars as pl

from propsage.discovery import clocks, dates, kinds, names, time_names
from propsage.discovery.dates import Spelling
from propsage.discovery.draft import Draft
from propsage.discovery.profiles import Column, profile
from propsage.errors import DataError, nearest
from propsage.schema import NUMERIC_TIMES, STEPS, Kind, Link, PartialTable, Schema, TableSchema
from propsage.tables import Tables, match_name, match_names, squash
from propsage.values import as_keys


def _identified(schema: Schema) -> dict[str, list[tuple[str, tuple[str, ...]]]]:
    """For each table that an example can be about, real or made from values, the columns that hold its keys."""
    holders = {name: [(name, table.key)] for name, table in schema.tables.items() if table.key}
    for name, table in schema.tables.items():
        for link in table.links:
            holders.setdefault(link.table, []).append((name, link.columns))
    return holders


class _Match(NamedTuple):
    """How well a column fits a table. The fields are in order of weight, so the greatest is the best."""

    has_values: bool
    is_key_name: bool
    by_table_name: names.Affinity
    affinity: names.Affinity
    matched: int


def _match(column: Column, table: str, holders: list[tuple[str, str]], tables: Tables) -> _Match | None:
    holder, key = holders[0]
    is_link_name = any(squash(column.name) == squash(name) for _, name in holders)
    contains_key = squash(key) in squash(column.name) and len(key) > 2
    affinity = names.affinity(column.name, table, key)
    if not (is_link_name or affinity or contains_key or names.role_rank(column.name, "", table) is not None):
        return None
    matched = int(column.distinct.is_in(as_keys(tables.frames[holder], [key]).implode()).sum())
    if not (is_link_name or affinity == names.Affinity.EXACT or matched > len(column.distinct) / 2):
        return None
    is_key_name = squash(column.name) == squash(key)
    return _Match(matched > 0, is_key_name, names.names_table(column.name, table), affinity, matched)


def _link(column: Column, schema: Schema, tables: Tables) -> Link | None:
    """The table whose key a column is named after. Where several are, the one that has its values."""
    matches = {}
    for table, holders in _identified(schema).items():
        single = [(holder, columns[0]) for holder, columns in holders if len(columns) == 1]
        if single and (match := _match(column, table, single, tables)):
            matches[table] = match
    best = sorted((table for table in matches if matches[table] == max(matches.values())), reverse=True)
    if len(best) > 1 and not names.stem(column.name):
        raise DataError(
            f"{column.table}: {column.name!r} could be the key of {best[0]} or of {best[1]}. "
            f"Name the column after its table, such as '{best[0]}_id'."
        )
    return Link(columns=(column.name,), table=best[0]) if best else None


def _links(free: list[Column], schema: Schema, tables: Tables, place: str) -> list[Link]:
    for name, table in schema.tables.items():
        spelt = match_names(table.key, [column.name for column in free])
        if len(table.key) > 1 and len(spelt) == len(table.key):
            return [Link(columns=tuple(spelt[column] for column in table.key), table=name)]
    links = [link for column in free if column.shape != "date" and (link := _link(column, schema, tables))]
    if not links:
        known = ["+".join(holders[0][1]) for holders in _identified(schema).values()]
        hint = nearest(free[0].name if free else "", known)
        raise DataError(f"{place} needs the key column of one table, to say what each example is about. {hint}")
    return links


def _time(draft: Draft, schema: Schema) -> str | None:
    """The one column of times, which must be on the tables' clock."""
    timed = {table.time: table.formats.get(table.time) for table in schema.tables.values() if table.time}
    in_steps = STEPS in timed.values()
    free = [column for column in draft.open if column.name not in draft.linked]
    own_names = {"date", *map(squash, timed)}
    named = [column for column in free if time_names.is_counter(column.name) or squash(column.name) in own_names]
    candidates = [column for column in free if column.name in draft.dates] or named
    if len(candidates) > 1:
        listed = " and ".join(column.name for column in candidates[:2])
        raise DataError(f"{draft.name} has more than one column of times, {listed}. Keep the one to predict from.")
    for column in candidates:
        spelling = dates.stated_spelling(column, free)
        if column.shape == "whole" and in_steps:
            spelling = Spelling(STEPS)
        elif spelling.format == STEPS:  # too few numbers to show their format, so it is that of the tables' own
            namesakes = (fmt for name, fmt in timed.items() if squash(name) == squash(column.name))
            spelling = Spelling(next((fmt for fmt in namesakes if fmt in NUMERIC_TIMES), STEPS))
        draft.dates[column.name] = spelling
        clocks.settle_format(draft, column.name, vital=True)
        if timed and in_steps != (spelling.format == STEPS):
            theirs = "whole numbers" if in_steps else "dates"
            raise DataError(f"{column.place} must hold {theirs}, as the times in the tables do.")
    return candidates[0].name if candidates else None


def draft_examples(frame: pl.DataFrame, schema: Schema, tables: Tables, *, place: str) -> tuple[Draft, str]:
    """A table of examples with its links and time, and the name of its label column."""
    label = match_name("label", frame.columns)
    if label is None:
        raise DataError(f"{place} needs a column called 'label'. It has {', '.join(frame.columns)}.")
    if not frame.height:
        raise DataError(f"{place} has no examples.")
    reserved = {label, match_name("split", frame.columns) or label}
    draft = Draft(place, frame, profile(place, frame), PartialTable(), reserved, [])
    draft.links = dict.fromkeys(_links(draft.open, schema, tables, place), "")
    clocks.read_dates(draft)
    draft.time = _time(draft, schema)
    draft.unread = set(frame.columns) - draft.linked - {draft.time, label}
    return draft, label


def discover_examples(frame: pl.DataFrame, schema: Schema, tables: Tables, *, place: str) -> TableSchema:
    """Work out how a table of examples links to the data. Columns other than its links, time and label are ignored."""
    draft, label = draft_examples(frame, schema, tables, place=place)
    columns: dict[str, Kind] = {name: "ignore" for name in frame.columns if name in (*draft.unread, label)}
    columns[label] = kinds.label_kind(draft.columns[label])[0]
    return TableSchema(time=draft.time, links=tuple(draft.links), columns=columns, formats=draft.formats)
