"""Discovery from start to end: what is stated, then keys, links, times, things without tables, and kinds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from propsage.discovery import clocks, entities, keys, kinds, links, stated
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.facts import table_facts
from propsage.discovery.leaks import likely_leaks
from propsage.discovery.profiles import profile
from propsage.errors import DataError, Note, SchemaError
from propsage.schema import (
    KEEP_NA,
    KEEP_NULL,
    Discovery,
    Kind,
    PartialSchema,
    PartialTable,
    Schema,
    TableSchema,
    read_schema,
)
from propsage.tables import Tables, find_column, match_name
from propsage.values.text import MISSING


def _reserved(tables: Tables, target: tuple[str, str], label_time: str | None) -> list[str]:
    """The target column, then its label time if there is one."""
    if label_time is None:
        return [target[1]]
    own = match_name(label_time, tables.frames[target[0]].columns) or "." not in label_time
    table, column = find_column(tables, f"{target[0]}.{label_time}" if own else label_time)
    if table != target[0] or column == target[1]:
        raise DataError(f"The label time must be another column of {target[0]}, and {table}.{column} is not.")
    return [target[1], column]


def _check_target(target: tuple[str, str], user: dict[str, PartialTable]) -> None:
    table, column = target
    if table not in user:
        raise SchemaError(f"{table}.{column} is the target, but its table is ignored.")
    if user[table].columns.get(column) in ("date", "vector"):
        raise SchemaError(f"{table}.{column} is the target, so its kind must be boolean, category, number or list.")
    if column in (user[table].key or ()):
        raise SchemaError(f"{table}.{column} is both the key and the target. Choose another for one of them.")


def _kind(draft: Draft, name: str, reserved: list[str]) -> Kind:
    column, given = draft.columns[name], draft.stated.columns.get(name)
    if name in reserved[1:]:
        draft.reasons[name] = "it is the label time"
        return "date"
    if name in reserved and given in (None, "ignore", "text"):
        kind, evidence = kinds.label_kind(column)
        draft.guess((name,), f"is predicted as a {kind}", evidence)
        return kind
    if name in reserved and given in ("number", "category") and kinds.label_kind(column)[0] != given:
        draft.warn(name, f"it is predicted as a {given}, as the schema says, though {kinds.label_kind(column)[1]}")
    if given:
        return given
    kind, draft.reasons[name] = kinds.feature_kind(column)
    if kind == "ignore" and draft.frame.height:
        draft.notes.append(Note("dropped", column.place, f"ignored: {draft.reasons[name]}"))
    return kind


def _kept_words(series: pl.Series) -> str | None:
    """The format that keeps words such as NA as values, if the reader left any in the column."""
    if series.dtype != pl.String:
        return None
    if series.is_in([word for word in MISSING if word]).any():
        return KEEP_NULL
    return KEEP_NA if (series == "NA").any() else None


def _table_schema(draft: Draft, reserved: list[str]) -> TableSchema:
    structure = {*draft.key, draft.time, *draft.linked}
    columns = {name: _kind(draft, name, reserved) for name in draft.columns if name not in structure}
    for name, column in draft.columns.items():
        kind = columns.get(name)
        if kind == "date":
            clocks.settle_format(draft, name, vital=name in reserved)
            if column.shape == "empty" and draft.time in draft.formats:
                draft.formats[name] = draft.formats[draft.time]
        elif kind == "number" and column.series.dtype == pl.String and column.decimal_mark:
            draft.formats[name] = column.decimal_mark
        elif kind in (None, "category", "text") and name != draft.time and (kept := _kept_words(column.series)):
            draft.formats.setdefault(name, kept)
    order = list(draft.columns)
    draft.links = dict(sorted(draft.links.items(), key=lambda entry: [order.index(name) for name in entry[0].columns]))
    formats = draft.formats | draft.stated.formats
    return TableSchema(
        key=draft.key,
        time=draft.time,
        links=tuple(draft.links),
        columns=columns,
        formats=formats,
        encoding=draft.stated.encoding,
        collation=draft.stated.collation or "exact",
    )


def _share_na(drafts: Drafts) -> None:
    """A link may come to hold NA wherever the key that it points at does."""
    for draft in drafts.values():
        for link in draft.links:
            parent = drafts.get(link.table)
            key = parent.columns[parent.key[0]] if parent and len(parent.key) == 1 else None
            if key and key.shape == "string" and (kept := _kept_words(key.series)):
                draft.formats[link.name] = KEEP_NULL if _kept_words(draft.frame[link.name]) == KEEP_NULL else kept


def _find_structure(drafts: Drafts, user: dict[str, PartialTable]) -> None:
    for draft in drafts.values():
        keys.find_own_key(draft, drafts)
        links.apply_stated(draft, drafts, set(user[draft.name].links))
    links.find_links(drafts)
    clocks.find_times(drafts)
    entities.find_entities(drafts)
    for draft in drafts.values():
        keys.find_borrowed_key(draft)
    links.check_links(drafts)
    pointed_at = {link.table for draft in drafts.values() for link in draft.links}
    for draft in drafts.values():
        # A database gives a link table a key to forbid repeats. Its rows are edges all the same.
        if keys.is_link_table(draft) and user[draft.name].key is None and draft.name not in pointed_at:
            draft.key = ()
        if len(drafts) > 1 and not draft.links and draft.name not in pointed_at:
            draft.warn(None, "no link joins this table to another. If one should, add it under `links` in the schema")
    _share_na(drafts)


def discover(
    tables: Tables,
    given: PartialSchema | Schema | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    target: tuple[str, str] | None = None,
    label_time: str | None = None,
    ignore: Sequence[str] = (),
    times: Sequence[str] = (),
    keep: Sequence[str] = (),
    labels: pl.DataFrame | None = None,
    labels_name: str = "labels",
) -> Discovery:
    """A complete schema for the tables: what is `given` or declared, and a guess with its evidence for the rest."""
    user = stated.user_statements(tables, read_schema({} if given is None else given), ignore, times)
    reserved: dict[str, list[str]] = {name: [] for name in user}
    if target:
        _check_target(target, user)
        if any(find_column(tables, place) == target for place in ignore if place not in tables.frames and "." in place):
            raise SchemaError(f"{'.'.join(target)} is the target, so it cannot be ignored.")
        reserved[target[0]] = _reserved(tables, target, label_time)
    notes = [
        Note("dropped", name, "the table is ignored", frame.height or None)
        for name, frame in tables.frames.items()
        if name not in user
    ]
    drafts: Drafts = {}
    for name, table in stated.with_declared(user, tables).items():
        table = stated.without_roles(table, reserved[name])
        gone = [columns for columns, other in table.links.items() if other in tables.frames and other not in user]
        table = replace(table, links={columns: other for columns, other in table.links.items() if columns not in gone})
        drafts[name] = Draft(
            name, tables.frames[name], profile(name, tables.frames[name]), table, set(reserved[name]), notes
        )
    _find_structure(drafts, user)
    schema = Schema(tables={name: _table_schema(draft, reserved[name]) for name, draft in drafts.items()})
    facts = {name: table_facts(draft, drafts) for name, draft in drafts.items()}
    leaks = tuple(likely_leaks(schema, drafts))
    return Discovery(schema=schema, notes=tuple(notes), facts=facts, leaks=leaks, reading=tables.notes)
