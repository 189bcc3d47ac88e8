"""The schema of a table of examples: whom each is about, when, and its label."""

from typing import NamedTuple

import polars as pl

from propsage.discovery import clocks, dates, kinds, names, time_names
from propsage.discovery.affinity import Affinity, affinity, names_table, role_rank
from propsage.discovery.dates import Spelling
from propsage.discovery.draft import Draft
from propsage.discovery.profiles import Column, profile
from propsage.errors import DataError, nearest
from propsage.schema import NUMERIC_TIMES, STEPS, Kind, Link, PartialTable, Schema, TableSchema
from propsage.tables import Tables, match_name, match_names, squash
from propsage.values import as_keys, link_values


class _Holder(NamedTuple):
    """Columns that hold a table's keys: its own key, or a link to it."""

    table: str  # whose columns they are
    link: Link

    @property
    def name(self) -> str:
        return names.item_name(self.link.column_name) if self.link.many else self.link.column_name


class _Merit(NamedTuple):
    """How well a column of examples fits a table. The fields are in order of their weight."""

    shares_values: bool
    has_name_of_key: bool
    affinity_to_table: Affinity
    affinity_to_table_or_key: Affinity
    shared_values: int


def _holders(schema: Schema) -> dict[str, list[_Holder]]:
    """For each table that an example can be about, real or made from values, where its keys are."""
    holders = {
        name: [_Holder(name, Link(columns=table.key, table=name))] for name, table in schema.tables.items() if table.key
    }
    for name, table in schema.tables.items():
        for link in table.links:
            holders.setdefault(link.table, []).append(_Holder(name, link))
    return holders


def _merit(column: Column, table: str, holders: list[_Holder], schema: Schema, tables: Tables) -> _Merit | None:
    """None unless the column is named after the table, its key or a link to it, and that is clear or borne out."""
    first = holders[0]
    name = squash(column.name)
    is_namesake = any(name == squash(holder.name) for holder in holders if not holder.link.when)
    closeness = affinity(column.name, table, first.name)
    has_key_in_name = len(first.name) > 2 and squash(first.name) in name
    if not (is_namesake or closeness or has_key_in_name or role_rank(column.name, "", table) is not None):
        return None
    spelling = schema.tables[first.table].formats.get(first.link.column_name)
    keys = as_keys(link_values(tables.frames[first.table], first.link, spelling)[1], first.link.columns)
    shared = int(column.distinct.is_in(keys.implode()).sum())
    if not is_namesake and closeness < Affinity.EXACT and shared <= len(column.distinct) / 2:
        return None
    return _Merit(shared > 0, name == squash(first.name), names_table(column.name, table), closeness, shared)


def _link(column: Column, schema: Schema, tables: Tables) -> Link | None:
    """The table whose key a column is named after. Where several are, the one that has its values."""
    merits = {}
    for table, holders in _holders(schema).items():
        single = [holder for holder in holders if len(holder.link.columns) == 1]
        if single and (merit := _merit(column, table, single, schema, tables)):
            merits[table] = merit
    likeliest = sorted(merits, key=lambda table: (merits[table], table), reverse=True)
    if len(likeliest) > 1 and merits[likeliest[0]] == merits[likeliest[1]] and not names.stem(column.name):
        raise DataError(
            f"{column.table}: {column.name!r} could be the key of {likeliest[0]} or of {likeliest[1]}. "
            f"Name the column after its table, such as '{likeliest[0]}_id'."
        )
    return Link(columns=(column.name,), table=likeliest[0]) if likeliest else None


def _links(free: list[Column], schema: Schema, tables: Tables, place: str) -> list[Link]:
    for name, table in schema.tables.items():
        namesakes = match_names(table.key, [column.name for column in free])
        if len(table.key) > 1 and len(namesakes) == len(table.key):
            return [Link(columns=tuple(namesakes[column] for column in table.key), table=name)]
    links = [link for column in free if column.shape != "date" and (link := _link(column, schema, tables))]
    if not links:
        hint = nearest(free[0].name if free else "", [holders[0].name for holders in _holders(schema).values()])
        raise DataError(f"{place} needs the key column of one table, to say what each example is about. {hint}")
    return links


def _time(draft: Draft, schema: Schema) -> str | None:
    """The one column of times, which must be on the tables' clock."""
    timed = {table.time: table.formats.get(table.time) for table in schema.tables.values() if table.time}
    in_steps = STEPS in timed.values()
    free = [column for column in draft.open if column.name not in draft.linked]
    own_names = {"date", "asof", *map(squash, timed)}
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
