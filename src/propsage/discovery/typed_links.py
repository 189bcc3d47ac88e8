"""Links by type, where `owner_type` says which table each `owner_id` is a key of.

There are three kinds of evidence, and any two will do: the columns' names go together; the types name tables, or are
keys of a table of names, as Django's content types are; and the ids of each type fit one table beyond chance.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import polars as pl

from propsage.discovery import matching, names
from propsage.discovery.affinity import Affinity, names_table
from propsage.discovery.draft import Draft
from propsage.discovery.key_index import KeyIndex
from propsage.discovery.matching import ALL_BUT_SLIPS, HALF, NEARLY_ALL, Match
from propsage.discovery.profiles import Column, profile
from propsage.errors import SchemaError
from propsage.schema import ByType, Link, RowType
from propsage.tables import squash
from propsage.values import as_categories, as_keys, as_text

_MOST_TYPES = 100
_TYPE_NAME = re.compile(names.any_of("type typ tipo kind class model table"))
_ANY_ROW = ("object", "obj", "entity", "record", "resource", "target", "subject", "ref", "reference", "related")
_NAMESPACE = re.compile(r".*(?:::|[\\./|])\s*")  # Admin::Post, App\Models\Post, blog.post
_ALIKE = 0.75  # a word and its plural, in any language


def _without_accents(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFD", text) if not unicodedata.combining(letter))


@dataclass(frozen=True, eq=False)
class _Types:
    """A column that may hold types."""

    column: Column
    draft: Draft
    index: KeyIndex

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each type in lower case, with one way that it is written."""
        written = as_text(self.column.series.unique()).drop_nulls().sort()
        return dict(zip(as_categories(written), written, strict=True))

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        """For each type, the words that may name its table, fullest first."""
        labels = {
            kind: [] if text.isdigit() else [text, _NAMESPACE.sub("", text) or text]
            for kind, text in self.spellings.items()
        }
        if (key := self._lookup_key()) is not None:
            lookup = self.index.drafts[key.table]
            texts = [name for name, column in lookup.columns.items() if column.shape == "string" and column is not key]
            rows = lookup.frame.select(as_categories(key.series).alias(key.name), *texts)
            for kind, *words in rows.filter(pl.col(key.name).is_in(list(labels))).iter_rows():
                parts = [_NAMESPACE.sub("", word) or word for word in words if isinstance(word, str)]
                labels[kind] = ["_".join(parts), *reversed(parts)] if parts else labels[kind]
        return labels

    def _lookup_key(self) -> Column | None:
        """The key of the table that lists the types, if this column links to one."""
        for link in self.draft.links:
            if link.columns == (self.column.name,) and (lookup := self.index.drafts.get(link.table)) and lookup.key:
                return lookup.columns[lookup.key[0]]
        match = self.index.first_open(self.index.by_name(self.column))
        return match.key if match else None

    @cached_property
    def names_tables(self) -> bool:
        """Whether two types are spelt just as tables are. This is quick, and says if a closer look is worth it."""
        exact = (any(self.index.names.exact(f"{label}_id") for label in labels) for labels in self._labels.values())
        return sum(exact) >= 2

    def named_key(self, kind: str) -> Column | None:
        """The key of the table that a type names: exactly, in part, or nearly, as an irregular plural does."""
        keys = self.index.keys
        for least in (Affinity.EXACT, Affinity.PARTIAL):
            for label in self._labels[kind]:
                name = f"{label}_id"
                similar = (keys[position] for position in self.index.names.similar(name))
                if key := next((key for key in similar if names_table(name, key.table) >= least), None):
                    return key
        by_noun = {_without_accents(names.noun(key.table)): key for key in reversed(keys)}
        for label in self._labels[kind]:
            if close := get_close_matches(_without_accents(squash(label)), by_noun, 1, _ALIKE):
                return by_noun[close[0]]
        return None

    def table_to_make(self, kind: str) -> str:
        """A name for the table of a type that the data lacks."""
        label = next(iter(self._labels[kind][1:]), "")
        table = names.plural("_".join(names.words(label))) if len(label) > 2 else f"{self.column.name}_{kind}"
        return names.unused_table(table, self.index.drafts)


@dataclass(frozen=True)
class _Fit:
    """The table that the ids of one type are keys of."""

    match: Match
    is_named: bool
    strength: int  # of the values' evidence: 1 if they span the keys, and 2 if chance cannot explain them


def _shares_a_stem(type_name: str, id_name: str) -> bool:
    """As `owner_type` and `owner_id` do, or `tipo_autor` and `autor`. `A1` and `A2` do not."""
    if names.is_numbered(type_name) and squash(type_name).rstrip("0123456789") == squash(id_name).rstrip("0123456789"):
        return False
    stem = names.stem(id_name)
    if len(stem) > 1 and stem in squash(type_name):
        return True
    if not id_name.isascii() and type_name[:2] == id_name[:2]:  # some scripts put nothing between words
        return True
    return any(len(word) > 3 and word in names.words(type_name) for word in names.words(id_name))


def _go_together(type_name: str, id_name: str) -> bool:
    is_general = names.stem(id_name) in _ANY_ROW and bool(_TYPE_NAME.search(squash(type_name)))
    return is_general or _shares_a_stem(type_name, id_name)


def _ids_by_type(types: Column, ids: Column) -> dict[str, Column]:
    """The ids of each type, under a name that says nothing."""
    frame = pl.DataFrame({"type": as_categories(types.series), "id": ids.series}).drop_nulls()
    parts = frame.partition_by("type", as_dict=True, include_key=False)
    return {str(kind): profile(ids.table, part)["id"] for (kind,), part in sorted(parts.items())}


def _fits(types: _Types, groups: dict[str, Column], *, together: bool) -> dict[str, _Fit]:
    by_values = types.index.by_values(list(groups.values()))
    fits = {}
    for kind, ids in groups.items():
        if key := types.named_key(kind):
            matched = matching.match_rate(ids, key)
            match = Match(
                key, Affinity.EXACT, matched, f"that names the table, and {matching.describe_rate(matched, key)}"
            )
            if matched >= (HALF if together else NEARLY_ALL) and types.index.is_open(match):
                fits[kind] = _Fit(match, is_named=True, strength=_strength(matching.by_values(ids, key)))
                continue
        if len(by_values[ids]) == 1 and (proven := types.index.first_open(by_values[ids])):
            fits[kind] = _Fit(proven, is_named=False, strength=_strength(proven))
    return fits


def _strength(match: Match | None) -> int:
    if match is None:
        return 0
    return 1 if match.by_span else 2


def _is_convincing(types: _Types, ids: Column, fits: dict[str, _Fit]) -> bool:
    together = _go_together(types.column.name, ids.name)
    named = sum(fit.is_named for fit in fits.values())
    is_called_type = _shares_a_stem(types.column.name, ids.name) and _TYPE_NAME.search(squash(types.column.name))
    if together and named and (is_called_type or 2 * named >= len(types.spellings)):
        return True
    proven = {fit.match.key for fit in fits.values() if sum([together, fit.is_named, fit.strength]) >= 2}
    return len(proven) >= 2


def _is_plain_link(types: _Types, ids: Column, fits: dict[str, _Fit]) -> bool:
    """Whether the ids all belong to the table that they are named after, and the type only describes those rows."""
    is_paired = _shares_a_stem(types.column.name, ids.name)
    least = Affinity.EXACT if is_paired else Affinity.PARTIAL
    own = [match for match in types.index.by_name(ids) if match.affinity >= least and match.matched >= ALL_BUT_SLIPS]
    if not own or (is_paired and any(fit.match.key is own[0].key and fit.is_named for fit in fits.values())):
        return False
    pairs = as_keys(pl.DataFrame([types.column.sample, ids.sample]), [types.column.name, ids.name]).drop_nulls()
    return not is_paired or pairs.n_unique() <= len(ids.distinct) / ALL_BUT_SLIPS


def _pairs_to_try(draft: Draft, index: KeyIndex) -> Iterator[tuple[_Types, Column]]:
    """Columns of types beside columns of ids, those whose names go together first."""
    positions = {name: position for position, name in enumerate(draft.columns)}
    id_columns = [column for column in draft.linkable if _may_hold_ids(column, draft)]
    type_columns = [_Types(column, draft, index) for column in draft.columns.values() if _may_hold_types(column, draft)]
    others: list[tuple[_Types, Column]] = []
    for types in type_columns:
        for ids in id_columns:
            if ids is types.column or (len(ids.distinct) < len(types.column.distinct) and not names.is_id(ids.name)):
                continue
            is_id = names.is_id_or_code(ids.name)
            is_beside = abs(positions[ids.name] - positions[types.column.name]) == 1
            if _shares_a_stem(types.column.name, ids.name) and (is_id or types.column.shape == "string"):
                yield types, ids
            elif is_id and index.names.exact(ids.name):
                continue
            elif _go_together(types.column.name, ids.name):
                others.insert(0, (types, ids))
            elif (is_id or is_beside) and (types.names_tables or (is_id and is_beside and ids.shape == "string")):
                others.append((types, ids))
    yield from others


def _may_hold_types(column: Column, draft: Draft) -> bool:
    if column.shape not in ("whole", "string") or len(column.distinct) > _MOST_TYPES or draft.key == (column.name,):
        return False
    return not names.is_id(column.name) or bool(_TYPE_NAME.search(squash(column.name)))


def _may_hold_ids(column: Column, draft: Draft) -> bool:
    if column.shape == "empty" or names.is_measure(column.name) or column.name in draft.dates:
        return False
    is_own_id = names.says_nothing(column.name) or names_table(column.name, draft.name) == Affinity.EXACT
    return not (draft.key == (column.name,) and is_own_id)


def _may_read_types(draft: Draft, id_column: str, type_column: str) -> bool:
    """A link by type tells its row's type. If that is the target or is ignored, the ids are left out with it."""
    if type_column not in draft.reserved and (type_column not in draft.ignored or id_column in draft.kept):
        return True
    draft.set_never(
        id_column, f"it says which row only together with {type_column}, which is not read", undated_too=True
    )
    return False


def links_by_type(draft: Draft, id_column: str, stated: ByType) -> list[Link]:
    """The links that a schema states, one for each type."""
    kinds = as_categories(pl.Series([kind for kind, _ in stated.tables], dtype=pl.String))
    if stated.column == id_column or kinds.has_nulls() or kinds.n_unique() < len(kinds):
        raise SchemaError(
            f"{draft.name}.{id_column} needs its types in another column, and each of them once, in any letter case."
        )
    if not _may_read_types(draft, id_column, stated.column):
        return []
    return [Link(columns=(id_column,), table=table, when=RowType(stated.column, kind)) for kind, table in stated.tables]


def find_typed_links(draft: Draft, index: KeyIndex) -> None:
    """Give each type of such a pair its own link. A type with no table gets one that is made from its ids."""
    settled: set[str] = set()
    for types, ids in _pairs_to_try(draft, index):
        if settled & {types.column.name, ids.name} or len(types.spellings) > _MOST_TYPES:
            continue
        groups = _ids_by_type(types.column, ids)
        fits = _fits(types, groups, together=_go_together(types.column.name, ids.name))
        if not _is_convincing(types, ids, fits) or _is_plain_link(types, ids, fits):
            continue
        settled |= {types.column.name, ids.name}
        if draft.key == (ids.name,) and draft.stated.key is None and ids.shape == "whole":
            draft.key = ()  # numbers from several tables are distinct only by chance
        if _may_read_types(draft, ids.name, types.column.name):
            for kind in groups:
                _link_type(types, ids, kind, fits.get(kind))


def _link_type(types: _Types, ids: Column, kind: str, fit: _Fit | None) -> None:
    when = RowType(types.column.name, types.spellings[kind])
    if fit:
        types.index.accept(types.draft, Link(columns=(ids.name,), table=fit.match.key.table, when=when), fit.match)
        return
    link = Link(columns=(ids.name,), table=types.table_to_make(kind), when=when)
    types.draft.guess_link(link, "no table has the ids of that type, so one is made from the values")
