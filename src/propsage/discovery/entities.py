"""Things that have ids but no table: devices, cards, IP addresses. Each kind becomes a table made from the values."""

from collections import defaultdict

from propsage.discovery import names
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.keys import ENOUGH_ROWS
from propsage.discovery.profiles import Column
from propsage.tables import match_name, squash

_MANY = 50  # distinct values; a `device` column with fewer is a category, such as phone or tablet
_IP = r"^(?:\d{1,3}\.){3}\d{1,3}$"
_EMAIL = r"^[^@\s]+@[^@\s]+\.\w+$"
_CODE = r"^[\w*:-]*(?:\d[\w*:-]*[A-Za-z]|[A-Za-z][\w*:-]*\d)[\w*:-]*$"


def _overlap(first: Column, second: Column) -> int:
    return int(second.has(first.distinct).sum())


def _paired(column: Column, draft: Draft) -> str | None:
    """The thing at both ends of a pair such as sender_id and receiver_id."""
    if not (end := names.pair_end(column.name)):
        return None
    for other in draft.linkable:
        if names.pair_end(other.name) == (not end[0], end[1]):
            many = len(column.distinct) + len(other.distinct) > _MANY and not names.is_measure(end[1] or "party")
            if names.is_id(column.name) or (many and not names.is_coded(end[1] or "party") and _overlap(column, other)):
                return end[1] if end[1] not in ("", "name") else "party"
    return None


def _thing(column: Column, draft: Draft) -> tuple[str, str] | None:
    """What a column identifies, and why we think so."""
    if column.shape == "empty" or (column.is_boolean and not names.is_id(column.name)):
        return None
    if thing := names.shared_thing(column.name):
        return thing, f"its name says that it identifies {'an' if thing[0] in 'aei' else 'a'} {thing}"
    if thing := _paired(column, draft):
        return thing, "it is one end of a pair of columns"
    if names.is_id(column.name):
        return names.stem(column.name) or "node", "it is an id that no table has"
    if names.is_actor(column.name) and len(column.distinct) > _MANY:
        return squash(column.name), "it names one of many"
    if column.shape == "string":
        for thing, pattern in (("ip", _IP), ("email", _EMAIL)):
            if column.share(pattern) >= 0.9:
                return thing, f"its values are {thing} addresses"
        if len(column.distinct) >= 10 * _MANY and column.share(_CODE) >= 0.9 and not names.is_coded(column.name):
            return squash(column.name), "it holds many codes that rows share"
    return None


def _joins_rows(columns: list[Column]) -> bool:
    """Whether any value is, or may well come to be, shared. If none is, the nodes would connect nothing."""
    for column in (column for column in columns if names.is_id(column.name)):
        if len(column.series) < ENOUGH_ROWS or names.acts_in(column.name, column.table) or column.repeats:
            return True
    # One shared phone number in an address book is a slip, and not a structure.
    if any(
        column.repeats and column.repeated > (0 if len(column.values) >= 5 * ENOUGH_ROWS else 1) for column in columns
    ):
        return True
    least = 1 if names.is_id(columns[0].name) else 3
    return any(_overlap(first, second) >= least for at, first in enumerate(columns[:20]) for second in columns[:at])


def _merge_qualified(groups: dict[str, list[tuple[Column, str]]]) -> None:
    """referrer_user_id is a user_id. Ids in text that share many values are one thing, whatever they are called."""
    for thing in sorted(groups, key=len, reverse=True):
        column = groups[thing][0][0]
        for other in sorted(groups, key=len):
            known = groups[other][0][0]
            if other == thing or column.shape != known.shape:
                continue
            by_name = len(other) > 3 and thing.endswith(other) and _overlap(column, known)
            by_values = column.shape == "string" and len(column.distinct) >= ENOUGH_ROWS
            if by_name or (by_values and known.has(column.probe).sum() >= len(column.probe) / 4):
                groups[other] += groups.pop(thing)
                break


def find_entities(drafts: Drafts) -> None:
    groups: dict[str, list[tuple[Column, str]]] = defaultdict(list)
    for draft in drafts.values():
        for column in draft.linkable:
            if draft.key != (column.name,) and column.name not in draft.dates and (found := _thing(column, draft)):
                groups[found[0]].append((column, found[1]))
    _merge_qualified(groups)
    for thing, members in groups.items():
        if not _joins_rows([column for column, _ in members]):
            continue
        table = names.plural(thing)
        if (namesake := match_name(table, drafts)) is not None:
            first = members[0][0]
            drafts[first.table].warn(first.name, f"it does not link to {namesake}, as no key there has its values")
        while match_name(table, drafts) is not None:
            table += "_values"
        for column, evidence in members:
            drafts[column.table].guess_link((column.name,), table, f"{evidence}, so that table is made from the values")
