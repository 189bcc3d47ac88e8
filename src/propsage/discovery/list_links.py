"""Columns that hold lists of keys: typed lists, JSON or PostgreSQL arrays, and separated text."""

from dataclasses import dataclass

import polars as pl

from propsage.discovery import names
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.key_index import KeyIndex
from propsage.discovery.matching import HALF, Match, match_rate
from propsage.discovery.profiles import Column, profile, sample_rows
from propsage.schema import SPACED, Link
from propsage.values import as_keys, listed_values
from propsage.values.text import is_list

_PUNCTUATED = r"^[^\[{].*[,;|]"
_SEPARATED = r"\S\s*[,;|]\s*\S|^\s*[\[{]"
_WITH_SPACES = r"^[^\"',;|]*\w\s+\w"  # also as NumPy prints an array


@dataclass(frozen=True, eq=False)
class ListColumn:
    """A column that may hold lists of keys."""

    column: Column
    items: Column  # those of a sample of its rows, under the name that one of them would have
    format: str | None

    @property
    def is_marked(self) -> bool:
        """Whether its type, brackets or bars make it a list. Text with commas or spaces may be anything."""
        return self.column.shape in ("list", "vector")

    def record_format(self, draft: Draft) -> None:
        """Tell the draft how the column is read, now that it is known to be a link."""
        draft.dates.pop(self.column.name, None)
        if self.format:
            draft.formats[self.column.name] = self.format

    def link(self, table: str) -> Link:
        return Link(columns=(self.column.name,), table=table, many=True)


def _says_keys(name: str) -> bool:
    return names.is_id_or_code(names.item_name(name))


def _has(column: Column, pattern: str) -> bool:
    """A column that is called ids is searched whole, since few of its rows may have more than one."""
    return bool((column.series if _says_keys(column.name) else column.probe).str.contains(pattern).any())


def _read_list(column: Column, draft: Draft, *, spaces_allowed: bool) -> ListColumn | None:
    """The column as lists, unless it is neither typed so nor has any separator."""
    spelling = draft.stated.formats.get(column.name)
    if not is_list(column.series):
        if column.series.dtype != pl.String or (column.name in draft.dates and not _says_keys(column.name)):
            return None
        if spaces_allowed and _has(column, _WITH_SPACES) and not _has(column, _PUNCTUATED):
            spelling = SPACED
        elif not _has(column, _SEPARATED):
            return None
    filled = column.series.drop_nulls()
    items = listed_values(filled.gather(sample_rows(len(filled))), spelling)[1].alias(names.item_name(column.name))
    return ListColumn(column, profile(column.table, items.to_frame())[items.name], spelling)


def _is_one_key(listed: ListColumn, key: Column) -> bool:
    """Whether the keys themselves have the separators, as `Smith, J` has."""
    if is_list(listed.column.series):
        return False
    values = listed.column.series  # all of it, as `_has` may have read
    separated = values.filter(values.str.contains(f"{_SEPARATED}|{_WITH_SPACES}")).unique()
    return bool(key.has(as_keys(separated.to_frame(), [separated.name])).any())


def holds_lists(draft: Draft, name: str, parent: Draft | None) -> bool:
    """Whether a column that is stated to link to a table holds lists of its keys, and not one in each row."""
    column = draft.columns[name]
    if is_list(column.series):
        return True
    if parent is None or len(parent.key) != 1 or not (listed := _read_list(column, draft, spaces_allowed=True)):
        return False
    key = parent.columns[parent.key[0]]
    if _is_one_key(listed, key) or match_rate(listed.items, key) < HALF:
        return False
    listed.record_format(draft)
    return True


def _is_convincing(listed: ListColumn, match: Match) -> bool:
    if listed.column.shape == "vector" and not match.affinity:
        return False
    if listed.is_marked:
        return not _is_one_key(listed, match.key)
    return match.matched >= HALF and not match.by_span and not _is_one_key(listed, match.key)


def _may_have_spaces(column: Column, index: KeyIndex) -> bool:
    """Spaces are taken for separators only under a name for keys or for a table, or between codes with digits."""
    is_named = _says_keys(column.name) or bool(index.names.exact(names.item_name(column.name)))
    return is_named or (column.shape == "string" and column.share(r"^(?:[\w-]*\d[\w-]*\s*)+$") == 1)


def find_list_links(drafts: Drafts, index: KeyIndex) -> list[ListColumn]:
    """Link the lists whose items are some table's keys, and return the others."""
    lists = []
    for draft in drafts.values():
        for column in draft.unlinked:
            if draft.key == (column.name,) or column.shape in ("whole", "empty"):
                continue
            listed = _read_list(column, draft, spaces_allowed=_may_have_spaces(column, index))
            if listed and listed.items.shape in ("whole", "string", "empty"):
                lists.append(listed)
    matches = index.matches([listed.items for listed in lists])
    unmatched = []
    for listed in lists:
        draft = drafts[listed.column.table]
        if best := index.first_open(match for match in matches[listed.items] if _is_convincing(listed, match)):
            listed.record_format(draft)
            index.accept(draft, listed.link(best.key.table), best)
        else:
            unmatched.append(listed)
    return unmatched
