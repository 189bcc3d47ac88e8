"""Which columns point at which tables: what is stated, then links by type, lists, single columns and pairs."""

from collections import defaultdict

import polars as pl

from propsage.discovery import keys, list_links, names, typed_links
from propsage.discovery.affinity import Affinity, NameIndex, names_table
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.key_index import MOST_COMPARED, KeyIndex
from propsage.discovery.list_links import ListColumn
from propsage.discovery.matching import HALF, NEARLY_ALL, Match, is_huddled, match_rate, points_at
from propsage.discovery.profiles import Column
from propsage.errors import SchemaError, nearest
from propsage.schema import ByType, Link, LinkTarget, ListOf
from propsage.tables import match_names, squash
from propsage.values import as_keys

__all__ = ["apply_stated", "check_links", "find_links", "match_rate", "points_at"]


def apply_stated(draft: Draft, drafts: Drafts, by_user: set[tuple[str, ...]]) -> None:
    """Make the links that the user or the source states. Tables must have their own keys already."""
    for columns, target in draft.stated.links.items():
        for link in _stated_links(draft, columns, target, drafts) if target else ():
            draft.add_link(link, "stated in the schema" if columns in by_user else "declared")
            if link.table in drafts or columns not in by_user:
                continue
            if (hint := nearest(link.table, drafts)).startswith("Did"):
                draft.warn(link.name, f"there is no table {link.table!r}, so one is made from the values. {hint}")


def _stated_links(draft: Draft, columns: tuple[str, ...], target: LinkTarget, drafts: Drafts) -> list[Link]:
    if isinstance(target, str):
        many = len(columns) == 1 and list_links.holds_lists(draft, columns[0], drafts.get(target))
        return [Link(columns=columns, table=target, many=many)]
    if len(columns) > 1:
        raise SchemaError(f"{draft.name}.{'+'.join(columns)}: a list of keys, or a link by type, must be one column.")
    if isinstance(target, ListOf):
        return [Link(columns=columns, table=target.table, many=True)]
    assert isinstance(target, ByType)
    return typed_links.links_by_type(draft, columns[0], target)


def find_links(drafts: Drafts, table_names: NameIndex) -> list[ListColumn]:
    """Link columns to the tables that the data has. Returns the lists that name none of them."""
    index = KeyIndex(drafts, table_names)
    for draft in drafts.values():
        typed_links.find_typed_links(draft, index)
    unmatched_lists = list_links.find_list_links(drafts, index)
    columns = [column for draft in drafts.values() for column in draft.linkable if not names.is_row_number(column.name)]
    order = {name: position for position, name in enumerate(drafts)}
    for column, matches in index.matches(columns).items():
        draft = drafts[column.table]
        plausible = (match for match in matches if not _numbers_within(draft, column, match))
        if draft.key == (column.name,):
            plausible = (match for match in plausible if _extends(draft, match, drafts[match.key.table], order))
        if best := index.first_open(plausible):
            index.accept(draft, Link(columns=(column.name,), table=best.key.table), best)
    _link_pairs(drafts)
    return unmatched_lists


def _numbers_within(draft: Draft, column: Column, match: Match) -> bool:
    """Whether a column is a small number beside the real id, as `order_number` is beside `order_id`."""
    if names.is_id(column.name) or column.shape != "whole" or not is_huddled(column, match.key):
        return False
    return any(names.is_id(name) and names.stem(name) == names.stem(column.name) for name in draft.columns)


def _extends(draft: Draft, match: Match, parent: Draft, order: dict[str, int]) -> bool:
    """Whether a table's own key is also a link, as in a table of extra columns for some of another's rows."""
    column = draft.columns[draft.key[0]]
    if match.matched < HALF or (column.shape == "whole" and match.affinity < Affinity.EXACT):
        return False

    def seniority(table: Draft, key: str) -> tuple[int, int, int]:
        return names_table(key, table.name), table.frame.height, -order[table.name]

    return seniority(parent, match.key.name) > seniority(draft, column.name) and _same_rows(draft, parent, match.key)


def _same_rows(draft: Draft, parent: Draft, key: Column) -> bool:
    """Whether two tables keyed alike describe the same things. If they do, the other ids that both carry agree."""
    ids = (name for name in draft.columns if names.is_id(name) and name not in draft.key)
    for own, theirs in match_names(ids, parent.columns).items():
        if theirs == key.name:
            continue
        pairs = as_keys(draft.frame.head(1000), [draft.key[0], own]).drop_nulls()
        if pairs.is_in(as_keys(parent.frame, [key.name, theirs]).implode()).sum() < len(pairs) / 2:
            return False
    return True


def _link_pairs(drafts: Drafts) -> None:
    """Links of several columns: another table has all of a key's columns, under the same names."""
    holders: dict[str, list[Draft]] = defaultdict(list)
    for draft in drafts.values():
        for name in {squash(column.name) for column in draft.open}:
            holders[name].append(draft)
    parents: dict[Draft, list[tuple[Draft, tuple[str, ...]]]] = defaultdict(list)
    for parent in drafts.values():
        key = parent.key or _spare_pair(parent, holders)
        rarest = min((holders[squash(name)] for name in key), key=len) if len(key) > 1 else []
        for draft in rarest:
            if draft is not parent and len(parents[draft]) < MOST_COMPARED:
                parents[draft].append((parent, key))
    for draft, candidates in parents.items():
        for parent, key in candidates:
            _link_pair(draft, parent, key)


def _spare_pair(draft: Draft, holders: dict[str, list[Draft]]) -> tuple[str, ...]:
    """In a table with no key, its first two columns, if they would do as one and another table has them too."""
    leading = [column.name for column in draft.open[:2]]
    is_shared = all(len(holders[squash(name)]) > 1 for name in leading)
    if draft.stated.key is not None or not is_shared or set(leading) <= draft.linked:
        return ()
    return keys.leading_pair(draft)


def _link_pair(draft: Draft, parent: Draft, key: tuple[str, ...]) -> None:
    namesakes = match_names(key, [column.name for column in draft.open])
    columns = tuple(namesakes[name] for name in key if name in namesakes)
    stated = {name for stated_columns in draft.stated.links for name in stated_columns}
    if len(columns) < len(key) or set(columns) <= stated or any(link.table == draft.name for link in parent.links):
        return
    if any(link.columns == columns for link in draft.links):
        return
    pairs = as_keys(pl.DataFrame([draft.columns[name].sample for name in columns]), columns).drop_nulls()
    matched = int(pairs.is_in(as_keys(parent.frame, key).implode()).sum()) / max(len(pairs), 1)
    if matched < NEARLY_ALL:
        return
    if not parent.key:
        parent.key = key
        parent.guess(key, "is the key", f"every row has its own pair and {draft.name} points at it")
    evidence = f"the names match, and {matched:.0%} of the pairs are there"
    draft.guess_link(Link(columns=columns, table=parent.name), evidence)


def check_links(drafts: Drafts) -> None:
    """Every link to a real table needs a key of the same width there."""
    for draft in drafts.values():
        for link in draft.all_links:
            if (parent := drafts.get(link.table)) is None:
                continue
            if not parent.key and parent.stated.key is None:
                pair = keys.leading_pair(parent) if len(link.columns) == 2 else ()
                parent.key = pair or tuple(column.name for column in keys.spare_keys(parent)[:1])
                if parent.key:
                    parent.guess(parent.key, "is the key", f"it is unique and {draft.name}.{link.name} needs one")
            if len(parent.key) != len(link.columns):
                its_key = f"whose key is {'+'.join(parent.key)}" if parent.key else "which has no key"
                raise SchemaError(
                    f"{draft.name}.{link.name} links to {link.table}, {its_key}. "
                    "A link needs as many columns as that table's key; correct one of them in the schema."
                )
