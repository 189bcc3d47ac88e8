"""Discovery from start to end: what is stated, then keys, links and times, when values are known, and kinds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from propsage.discovery import (
    by_products,
    clocks,
    entities,
    examples,
    history,
    keys,
    links,
    results,
    rounded_ids,
    stated,
    visibility,
)
from propsage.discovery.affinity import NameIndex
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.facts import table_facts
from propsage.discovery.profiles import profile
from propsage.discovery.samples import Database
from propsage.errors import DataError, Note, SchemaError
from propsage.schema import Discovery, Hidden, PartialSchema, PartialTable, Schema, TableSchema, read_schema
from propsage.tables import Tables, find_column, match_name


def _label_time_column(tables: Tables, target: tuple[str, str], label_time: str) -> str:
    own = match_name(label_time, tables.frames[target[0]].columns) or "." not in label_time
    table, column = find_column(tables, f"{target[0]}.{label_time}" if own else label_time)
    if table != target[0] or column == target[1]:
        raise DataError(f"The label time must be another column of {target[0]}, and {table}.{column} is not.")
    return column


def _check_target(
    tables: Tables, target: tuple[str, str], user: dict[str, PartialTable], ignore: Sequence[str]
) -> None:
    table, column = target
    if table not in user:
        raise SchemaError(f"{table}.{column} is the target, but its table is ignored.")
    if user[table].columns.get(column) in ("date", "vector"):
        raise SchemaError(f"{table}.{column} is the target, so its kind must be boolean, category, number or list.")
    if column in (user[table].key or ()):
        raise SchemaError(f"{table}.{column} is both the key and the target. Choose another for one of them.")
    if any(find_column(tables, place) == target for place in ignore if place not in tables.frames and "." in place):
        raise SchemaError(f"{table}.{column} is the target, so it cannot be ignored.")


def _drafts(
    tables: Tables, user: dict[str, PartialTable], target: tuple[str, str] | None, label_time: str | None
) -> Drafts:
    notes = [
        Note("dropped", name, "the table is ignored", frame.height or None)
        for name, frame in tables.frames.items()
        if name not in user
    ]
    drafts: Drafts = {}
    for name, table in stated.with_declared(user, tables).items():
        is_target = target is not None and name == target[0]
        reserved = set(filter(None, [target[1], label_time])) if target and is_target else set()
        table = stated.without_roles(table, reserved)
        gone = [columns for columns, other in table.links.items() if other in tables.frames and other not in user]
        table = replace(table, links={columns: other for columns, other in table.links.items() if columns not in gone})
        draft = Draft(name, tables.frames[name], profile(name, tables.frames[name]), table, reserved, notes)
        draft.kept = {column for column, date in table.known.items() if date is None}
        draft.singled_out = stated.singled_out(user[name], draft.columns)
        clocks.read_dates(draft, label_time if is_target else None)
        drafts[name] = draft
    return drafts


def _find_structure(drafts: Drafts, user: dict[str, PartialTable]) -> None:
    table_names = NameIndex((name, "") for name in drafts)
    for draft in drafts.values():
        history.find_versions(draft)
        keys.find_own_key(draft, table_names)
    for draft in drafts.values():
        links.apply_stated(draft, drafts, set(user[draft.name].links))
    unmatched_lists = links.find_links(drafts, table_names)
    history.link_histories(drafts)
    entities.find_entities(drafts, unmatched_lists)
    clocks.find_times(drafts)
    for draft in drafts.values():
        keys.find_borrowed_key(draft)
    links.check_links(drafts)
    pointed_at = {link.table for draft in drafts.values() for link in draft.all_links}
    for draft in drafts.values():
        rounded_ids.check_links(draft, drafts)
        stated.check_timing(draft)
        # A database gives a link table a key to forbid repeats. Its rows are edges all the same.
        if keys.is_link_table(draft) and user[draft.name].key is None and draft.name not in pointed_at:
            draft.key = ()
        if len(drafts) > 1 and not draft.all_links and draft.name not in pointed_at:
            draft.warn(None, "no link joins this table to another. If one should, add it under `links` in the schema")
    results.share_kept_words(drafts)


def _with_labels(drafts: Drafts, tables: Tables, labels: pl.DataFrame, labels_name: str) -> Database:
    """A labels file with one key and no time is about the rows that it names; any other has rows of its own."""
    structure = {
        name: TableSchema(
            key=draft.key,
            time=draft.time,
            links=tuple(draft.all_links),
            formats={column: spelling.format for column, spelling in draft.dates.items() if spelling.format},
        )
        for name, draft in drafts.items()
    }
    draft, label = examples.draft_examples(labels, Schema(tables=structure), tables, place=labels_name)
    if draft.time is None and len(draft.links) == 1:
        return Database(drafts, drafts.get(next(iter(draft.links)).table), has_question=True)
    return Database(drafts, draft, label, has_question=True)


def _leave_out_scores(database: Database) -> tuple[Database, list[Hidden]]:
    scores = by_products.find_score_tables(database)
    for name, hidden in scores.items():
        draft = database.drafts[name]
        draft.notes[:] = [note for note in draft.notes if note.place.removeprefix(f"{name}.") not in draft.columns]
        draft.notes.append(Note("dropped", name, f"{hidden.what}: {hidden.evidence}", draft.frame.height))
    drafts = {name: draft for name, draft in database.drafts.items() if name not in scores}
    for draft in drafts.values():
        draft.links = {link: evidence for link, evidence in draft.links.items() if link.table not in scores}
    return replace(database, drafts=drafts), list(scores.values())


def is_link(
    tables: Tables,
    given: PartialSchema | None,
    place: tuple[str, str],
    *,
    ignore: Sequence[str],
    times: Sequence[str],
    keep: Sequence[str],
) -> bool:
    """Whether `discover`, with no target, would take a table's column for a link by itself."""
    user = stated.user_statements(tables, read_schema({} if given is None else given), ignore, times, keep)
    drafts = _drafts(tables, user, None, None)
    _find_structure(drafts, user)
    name, column = place
    return name in drafts and any(link.columns == (column,) for link in drafts[name].all_links)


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
    examples_table: str | None = None,
) -> Discovery:
    """Work out a complete schema: what is `given` or declared, and a guess with its evidence for the rest.

    The question, which is a `target` (table, column), a frame of `labels` or just an `examples_table`, decides whether
    examples have times and how fine those are. With none, they are taken to be as fine as any table's. `ignore` names
    tables or columns, `times` their time columns, and `keep` the columns that no rule may hide, each as TABLE.COLUMN.
    """
    user = stated.user_statements(tables, read_schema({} if given is None else given), ignore, times, keep)
    if target:
        _check_target(tables, target, user, ignore)
        label_time = label_time and _label_time_column(tables, target, label_time)
    drafts = _drafts(tables, user, target, label_time)
    notes = next((draft.notes for draft in drafts.values()), [])
    _find_structure(drafts, user)
    if target:
        database = Database(drafts, drafts[target[0]], target[1], has_question=True)
    elif examples_table:
        database = Database(drafts, drafts[examples_table], has_question=True)
    else:
        database = Database(drafts) if labels is None else _with_labels(drafts, tables, labels, labels_name)
    database, hidden = _leave_out_scores(database)
    visibility.find_when_known(database)
    drafts = database.drafts
    schemas = {
        name: results.table_schema(draft, target[1] if target and name == target[0] else None)
        for name, draft in drafts.items()
    }
    facts = {name: table_facts(draft, drafts) for name, draft in drafts.items()}
    return Discovery(
        schema=Schema(tables=schemas),
        notes=tuple(notes),
        facts=facts,
        reading=tables.notes,
        hidden=(*hidden, *(entry for draft in drafts.values() for entry in draft.hidden)),
        leaks=tuple(visibility.undatable(database, schemas)),
    )
