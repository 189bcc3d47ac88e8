"""Tables whose rows are versions of an entity, such as a dbt snapshot or a log of changes to a table."""

import re
from dataclasses import replace
from itertools import permutations

import numpy as np

from propsage.discovery import links, names, time_names
from propsage.discovery.affinity import Affinity, names_table
from propsage.discovery.draft import Draft, Drafts, Versions
from propsage.discovery.measures import NEARLY_ALL, share
from propsage.discovery.profiles import Column
from propsage.discovery.samples import codes_at, rows_of, rows_with, times_at, without_zero_dates
from propsage.discovery.time_names import Role
from propsage.schema import STEPS, Link
from propsage.values.numeric_times import DAY

_MOST_DATES = 8
_ENTITIES = 1000  # whose versions are looked at
_HISTORY_AFFIX = re.compile(r"(?i)^(?:hist|snap|scd2?)[_ -]|[_ -]?(?:history|hist|snapshots?|scd2?|versions|log|cdc)$")


def _ids(draft: Draft) -> list[Column]:
    """The columns that could name the entity: filled, varied and repeating, with ids first."""
    closed = {*draft.dates, *draft.reserved, *draft.stated.columns}
    possible = (column for name, column in draft.columns.items() if name not in closed and column.filled == 1)
    many = [column for column in possible if column.shape in ("whole", "string") and len(column.distinct) > 2]
    return [column for column in sorted(many, key=lambda column: not names.is_id(column.name)) if column.repeats][:6]


def _chained(draft: Draft, entity: Column, start: str, end: str) -> float:
    """The share of an entity's versions that end as its next one starts."""
    rows, owners = rows_with(draft, [entity.name], entity.distinct.head(_ENTITIES))
    starts = times_at(draft, start, rows)
    order = np.lexsort((starts, owners))
    followed = np.diff(owners[order]) == 0
    gaps = (starts[order][1:] - times_at(draft, end, rows)[order][:-1])[followed]
    tolerance = 1 if draft.dates[start].format == STEPS else DAY
    # Rows that merely follow within a day, as shifts do, leave gaps of every length.
    exact = len(gaps) >= 3 and share(gaps == np.median(np.nan_to_num(gaps))) >= 0.8
    return share((gaps >= 0) & (gaps <= tolerance)) if exact else 0.0


def _with_ends(draft: Draft) -> Versions | None:
    rows = rows_of(draft)
    times = {
        name: times_at(draft, name, rows) for name in list(draft.dates)[:_MOST_DATES] if name not in draft.reserved
    }
    starts_first = sorted(times, key=lambda name: time_names.role(name, draft.name) >= Role.LOAD)
    for start, end in permutations(starts_first, 2):
        is_open = np.isnan(without_zero_dates(times[end]))
        if draft.stated.time not in (None, (start,)) or share(np.isnan(times[start])) > 0.01 or not is_open.any():
            continue
        if share((times[end] >= times[start])[~is_open]) < NEARLY_ALL:
            continue
        for entity in _ids(draft):
            current = codes_at(draft, entity.name, rows[is_open])
            if len(np.unique(current)) >= NEARLY_ALL * len(current) and _chained(draft, entity, start, end) >= 0.9:
                return Versions(entity.name, start, end, f"each {end} is the next {start} of the same {entity.name}")
    return None


def _without_ends(draft: Draft) -> Versions | None:
    """A table whose own id repeats, each time with another stamp, is a log of changes and not one with a spoilt key."""
    if draft.reserved or draft.stated.key:
        return None
    for entity in _ids(draft):
        is_own = not names.stem(entity.name) or names_table(entity.name, draft.name) == Affinity.EXACT
        if not names.is_id(entity.name) or not is_own:
            continue
        rows, owners = rows_with(draft, [entity.name], entity.distinct.head(_ENTITIES))
        repeats = len(rows) - len(np.unique(owners))
        for name in sorted(draft.dates, key=lambda name: time_names.role(name, draft.name) != Role.UPDATE):
            times = times_at(draft, name, rows)
            apart = len(np.unique(np.column_stack([owners, times]), axis=0)) - len(np.unique(owners))
            stamped = not np.isnan(times).any() and draft.stated.time in (None, (name,))
            if stamped and repeats >= max(10, len(rows) / 20) and apart >= NEARLY_ALL * repeats:
                return Versions(entity.name, name, None, f"each {entity.name} has several rows, at different {name}")
    return None


def find_versions(draft: Draft) -> None:
    """See if a table is a history. This comes before keys, since a history's entity id looks like a spoilt key."""
    if draft.dates and draft.frame.height:
        draft.versions = _with_ends(draft) or _without_ends(draft)


def _link_entity(draft: Draft, entity: Column, drafts: Drafts) -> None:
    """Link a history to the table that it is named after, or else make that table from its ids."""
    subject = _HISTORY_AFFIX.sub("", draft.name) or draft.name
    for other in drafts.values():
        is_namesake = other is not draft and len(other.key) == 1 and names.noun(other.name) == names.noun(subject)
        if is_namesake and links.match_rate(entity, other.columns[other.key[0]]) >= 0.5:
            draft.guess_link(
                Link(columns=(entity.name,), table=other.name), "the table is named after it, and holds its keys"
            )
            return
    table = names.unused_table(names.plural(names.stem(entity.name)) if names.stem(entity.name) else subject, drafts)
    key = replace(entity, table=subject)
    evidence = f"{draft.name} holds its versions, so that table is made from the values"
    draft.guess_link(Link(columns=(entity.name,), table=table), evidence)
    for other in drafts.values():
        for column in other.linkable:
            is_own_key = other.key == (column.name,) and column.name != entity.name
            if column.name not in other.dates and not is_own_key and links.points_at(column, key):
                other.guess_link(Link(columns=(column.name,), table=table), evidence)


def link_histories(drafts: Drafts) -> None:
    """Give each history its link to the entity, once the links to real tables are known."""
    for draft in drafts.values():
        if draft.versions and (entity := draft.columns[draft.versions.entity]) in draft.linkable:
            _link_entity(draft, entity, drafts)


def mark_history(draft: Draft, link: Link | None, evidence: str) -> None:
    """Have the version in force read as the columns of the entity that `link` names."""
    if link and draft.time and not draft.reserved and not draft.history and "history" not in draft.stated.declined:
        draft.history = link.name
        draft.guess(link.columns, "names the entity of which each row is a version", evidence)
