"""Things that have ids but no table: devices, cards, IP addresses. Each kind becomes a table made from the values."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from propsage.discovery import names
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.key_index import ValueIndex
from propsage.discovery.keys import ENOUGH_ROWS
from propsage.discovery.list_links import ListColumn
from propsage.discovery.profiles import Column
from propsage.schema import Link
from propsage.tables import match_name, squash

_MANY = 50  # distinct values; a `device` column with fewer is a category, such as phone or tablet
_ADDRESSES = {"ip": r"^(?:\d{1,3}\.){3}\d{1,3}$", "email": r"^[^@\s]+@[^@\s]+\.\w+$"}
_CODE = r"^[\w*:-]*(?:\d[\w*:-]*[A-Za-z]|[A-Za-z][\w*:-]*\d)[\w*:-]*$"  # letters and digits
_MOST_COMPARED = 20  # columns of one kind of thing
_SHORTEST_NAME = 4  # letters, for a thing whose name another's ends in


class _Ids(NamedTuple):
    """A column that identifies one kind of thing."""

    thing: str
    evidence: str
    column: Column  # for a list, its items
    listed: ListColumn | None = None


def _overlap(first: Column, second: Column) -> int:
    return int(second.has(first.distinct).sum())


def _thing_at_both_ends(column: Column, draft: Draft) -> str | None:
    """The thing that a pair of columns such as sender_id and receiver_id identify."""
    if not (end := names.pair_end(column.name)):
        return None
    thing = "party" if end.rest in ("", "name") else end.rest
    for other in draft.linkable:
        if names.pair_end(other.name) != names.PairEnd(not end.is_start, end.rest):
            continue
        are_many = len(column.distinct) + len(other.distinct) > _MANY
        are_values = names.is_measure(thing) or names.is_coded(thing)
        if names.is_id(column.name) or (are_many and not are_values and _overlap(column, other)):
            return thing
    return None


def _plain_ids(column: Column) -> _Ids | None:
    """What a column clearly identifies, by its name or by the form of its values."""
    if thing := names.shared_thing(column.name):
        return _Ids(thing, f"its name says that it identifies {'an' if thing[0] in 'aei' else 'a'} {thing}", column)
    if names.is_id(column.name):
        return _Ids(names.stem(column.name) or "node", "it is an id that no table has", column)
    for thing, pattern in _ADDRESSES.items():
        if column.shape == "string" and column.share(pattern) >= 0.9:
            return _Ids(thing, f"its values are {thing} addresses", column)
    return None


def _column_ids(column: Column, draft: Draft) -> _Ids | None:
    if column.shape == "empty" or (column.is_boolean and not names.is_id(column.name)):
        return None
    if not names.shared_thing(column.name) and (thing := _thing_at_both_ends(column, draft)):
        return _Ids(thing, "it is one end of a pair of columns", column)
    if ids := _plain_ids(column):
        return ids
    if names.is_actor(column.name) and len(column.distinct) > _MANY:
        return _Ids(squash(column.name), "it names one of many", column)
    has_many_texts = column.shape == "string" and len(column.distinct) >= 10 * _MANY
    if has_many_texts and column.share(_CODE) >= 0.9 and not names.is_coded(column.name):
        return _Ids(squash(column.name), "it holds many codes that rows share", column)
    return None


def _list_ids(listed: ListColumn) -> _Ids | None:
    """Text with separators is a list only under a plural name, since one id or phone number may have them."""
    is_plural = squash(listed.items.name) != squash(listed.column.name)
    if listed.column.shape == "vector" or listed.items.shape == "empty" or not (listed.is_marked or is_plural):
        return None
    ids = _plain_ids(listed.items)
    return ids and ids._replace(listed=listed)


def _all_ids(drafts: Drafts, lists: list[ListColumn]) -> Iterator[_Ids]:
    unlinked = {column for draft in drafts.values() for column in draft.unlinked}
    of_lists = {listed.column: ids for listed in lists if listed.column in unlinked and (ids := _list_ids(listed))}
    for draft in drafts.values():
        for column in draft.linkable:
            is_free = draft.key != (column.name,) and column.name not in draft.dates and column not in of_lists
            if is_free and (ids := _column_ids(column, draft)):
                yield ids
    yield from of_lists.values()


def _joins_rows(columns: list[Column]) -> bool:
    """Whether any value is, or may well come to be, shared. If none is, the nodes would connect nothing."""
    for column in columns:
        may_repeat = len(column.series) < ENOUGH_ROWS or names.acts_in(column.name, column.table)
        if names.is_id(column.name) and (may_repeat or column.repeats):
            return True
        slips = 0 if len(column.values) >= 5 * ENOUGH_ROWS else 1  # one shared phone number in an address book
        if column.repeats and column.repeated > slips:
            return True
    least = 1 if names.is_id(columns[0].name) else 3
    compared = columns[:_MOST_COMPARED]
    return any(_overlap(first, second) >= least for at, first in enumerate(compared) for second in compared[:at])


def _merge_groups(groups: dict[str, list[_Ids]]) -> None:
    """referrer_user_id is a user_id. Ids in text that share many values are one thing, whatever they are called."""
    columns = {thing: members[0].column for thing, members in groups.items()}
    texts = {column: thing for thing, column in columns.items() if column.shape == "string"}
    holders = ValueIndex(texts).holders([column for column in texts if len(column.distinct) >= ENOUGH_ROWS])

    def same_things(thing: str) -> Iterator[str]:
        column = columns[thing]
        for start in range(1, len(thing) - _SHORTEST_NAME + 1):
            other = columns.get(thing[start:])
            if other and other.shape == column.shape and _overlap(column, other):
                yield thing[start:]
        for holder in holders.get(column, ()):
            if holder is not column and holder.has(column.probe).sum() >= len(column.probe) / 4:
                yield texts[holder]

    for thing in sorted(groups, key=len, reverse=True):
        if others := [other for other in same_things(thing) if other in groups]:
            groups[min(others, key=len)] += groups.pop(thing)


def find_entities(drafts: Drafts, lists: list[ListColumn]) -> None:
    """Link the ids that no table has, in single columns and in `lists`, to tables that are made from them."""
    groups: dict[str, list[_Ids]] = defaultdict(list)
    for ids in _all_ids(drafts, lists):
        groups[ids.thing].append(ids)
    _merge_groups(groups)
    for thing, members in groups.items():
        if not _joins_rows([ids.column for ids in members]):
            continue
        table = names.plural(thing)
        if (namesake := match_name(table, drafts)) is not None:
            first = members[0].listed.column if members[0].listed else members[0].column
            drafts[first.table].warn(first.name, f"it does not link to {namesake}, as no key there has its values")
        table = names.unused_table(table, drafts)
        for ids in members:
            draft = drafts[ids.column.table]
            link = Link(columns=(ids.column.name,), table=table)
            if ids.listed:
                ids.listed.record_format(draft)
                link = ids.listed.link(table)
            draft.guess_link(link, f"{ids.evidence}, so that table is made from the values")
