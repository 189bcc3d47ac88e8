"""Which columns point at which tables.

The weaker a name's hint, the more the values must show. Small whole numbers are the hard case: any column of them
lies within the keys of any table numbered from 1, so containment alone is never enough.
"""

import math
from dataclasses import dataclass

import polars as pl

from propsage.discovery import keys, names, time_names
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.names import Affinity
from propsage.discovery.profiles import Column
from propsage.errors import SchemaError, nearest
from propsage.schema import Link
from propsage.tables import match_names, squash
from propsage.values import as_keys

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class _Candidate:
    key: Column
    affinity: Affinity
    matched: float
    evidence: str
    rank: int = 0  # among roles; lower is likelier


def match_rate(column: Column, key: Column) -> float:
    return int(key.has(column.values).sum()) / max(len(column.values), 1)


def _found(matched: float, key: Column) -> str:
    return f"{math.floor(matched * 1000) / 10:g}% of its values are in {key.place}"


def _by_name(column: Column, key: Column) -> _Candidate | None:
    affinity = names.affinity(column.name, key.table, key.name)
    rank = names.role_rank(column.name, column.table, key.table)
    if not affinity and rank is None and not names.hints_at(column.name, key.table):
        return None
    is_id = names.is_id(column.name)
    if column.shape == "empty" or key.shape == "empty":
        sure = affinity == Affinity.EXACT and (is_id or squash(column.name) == squash(key.name))
        sure = sure or (is_id and affinity == Affinity.PARTIAL)
        return _Candidate(key, affinity, 0, "the names match, and there are no values to compare") if sure else None
    if not is_id and column.shape == "whole" and _counts(column.name, key, affinity):
        return None
    matched = match_rate(column, key)
    if affinity == Affinity.EXACT and matched >= (0 if is_id else 0.5 if column.shape == "string" else _NEARLY_ALL):
        return _Candidate(key, affinity, matched, f"the names match, and {_found(matched, key)}")
    if affinity == Affinity.PARTIAL and matched >= (0.5 if is_id else _NEARLY_ALL):
        return _Candidate(key, affinity, matched, f"the names are alike, and {_found(matched, key)}")
    if not affinity and matched >= _NEARLY_ALL and not column.is_boolean:
        evidence = f"its name is a role that {key.table} can play, and {_found(matched, key)}"
        return _Candidate(key, Affinity.ROLE, matched, evidence, 99 if rank is None else rank)
    return None


def _counts(name: str, key: Column, affinity: Affinity) -> bool:
    """A column called `orders` or `num_orders` holds a count, where one called `order` holds a key."""
    bare = squash(name)
    plural = bare.endswith("s") and not bare.endswith(("ss", "us")) and bare != squash(key.name)
    return plural or (affinity == Affinity.PARTIAL and names.is_measure(name) and names.stem(name) == bare)


def _beyond_chance(column: Column, key: Column) -> str | None:
    """Why whole numbers that lie among a table's keys would not do so by accident."""
    (low, high), (first, last) = column.span, key.full_span
    count, rows, width = len(column.distinct), len(key.series), last - first + 1
    if low < first or high > last or count < 3:
        return None
    if count * math.log10(width / rows) >= 6 and (high - low) * 4 >= width:
        return "which is too sparse for that to be chance"
    slack = 5 * width / count if count < rows / 2 else max(1, width / 20)
    spans = keys.ENOUGH_ROWS <= count < len(column.values) and low - first <= slack and last - high <= slack
    says_nothing = not names.is_id(column.name) or len(names.stem(column.name)) <= 3 or names.pair_end(column.name)
    if spans and says_nothing and not names.is_measure(column.name) and not time_names.is_counter(column.name):
        middle = (column.values.cast(pl.Float64).to_numpy().mean() - first) / width
        if 0.2 <= middle <= 0.8:
            return "and they span it from end to end"
    return None


def _by_values(column: Column, key: Column) -> _Candidate | None:
    if column.shape != key.shape or column.is_boolean:
        return None
    if column.shape == "whole":
        why = _beyond_chance(column, key)
        if why and key.has(column.distinct).sum() >= 0.98 * len(column.distinct):
            matched = match_rate(column, key)
            return _Candidate(key, Affinity.NONE, matched, f"{_found(matched, key)}, {why}")
    elif (
        len(column.distinct) > 1 and column.share(r"^.$") < 0.5 and (matched := match_rate(column, key)) >= _NEARLY_ALL
    ):
        return _Candidate(key, Affinity.NONE, matched, _found(matched, key))
    return None


def points_at(column: Column, key: Column) -> bool:
    """Whether a column's name and values say that it holds those of `key`."""
    return bool(_by_name(column, key) or _by_values(column, key))


def _text_overlaps(columns: list[Column], targets: list[Column]) -> set[tuple[Column, Column]]:
    """The pairs of a text column and a text key that share values, found with one pass over each key."""
    columns = [column for column in columns if column.shape == "string"]
    if not columns:
        return set()
    probes = pl.concat(
        pl.DataFrame({"value": column.probe.head(16)}).with_columns(at=at) for at, column in enumerate(columns)
    ).rechunk()
    found = ((key, probes["at"].filter(key.has(probes["value"]))) for key in targets if key.shape == "string")
    return {(columns[at], key) for key, hits in found for at in hits.unique()}


def _same_rows(draft: Draft, parent: Draft, key: Column) -> bool:
    """Whether two tables keyed alike describe the same things. If they do, the ids that both carry agree."""
    shared = match_names(
        (name for name in draft.columns if names.is_id(name) and name not in draft.key), parent.columns
    )
    for own, other in shared.items():
        pairs = as_keys(draft.frame.head(1000), [draft.key[0], own]).drop_nulls()
        if other != key.name and pairs.is_in(as_keys(parent.frame, [key.name, other]).implode()).sum() < len(pairs) / 2:
            return False
    return True


def _extends(draft: Draft, candidate: _Candidate, drafts: Drafts) -> bool:
    """Whether a table's own key is also a link, as in a table of extra columns for some of another's rows."""
    column, key = draft.columns[draft.key[0]], candidate.key
    parent = drafts[key.table]
    if candidate.matched < 0.5 or (column.shape == "whole" and candidate.affinity < Affinity.EXACT):
        return False

    def seniority(table: Draft, name: str) -> tuple[int, int, int]:
        return names.names_table(name, table.name), table.frame.height, -list(drafts).index(table.name)

    return seniority(parent, key.name) > seniority(draft, column.name) and _same_rows(draft, parent, key)


def _best(column: Column, candidates: list[_Candidate]) -> _Candidate:
    def merit(candidate: _Candidate) -> tuple[float, ...]:
        key = candidate.key
        closeness = names.names_table(column.name, key.table), names.names_table(key.name, key.table)
        return (
            candidate.matched >= 0.5,
            candidate.affinity,
            -candidate.rank,
            *closeness,
            candidate.matched,
            -len(key.series),
        )

    return max(candidates, key=merit)


def _link_column(draft: Draft, column: Column, candidates: list[_Candidate], drafts: Drafts) -> None:
    if draft.key == (column.name,):
        candidates = [candidate for candidate in candidates if _extends(draft, candidate, drafts)]
    # A spare key may since have become a link, or have lost to another column.
    candidates = [
        candidate
        for candidate in candidates
        if (parent := drafts[candidate.key.table]).key == (candidate.key.name,)
        or (not parent.key and candidate.key.name not in parent.linked and candidate.matched >= _NEARLY_ALL)
    ]
    if not candidates:
        return
    best = _best(column, candidates)
    parent = drafts[best.key.table]
    if not parent.key:
        parent.key = (best.key.name,)
        parent.guess(parent.key, "is the key", f"every row has its own value and {column.place} points at it")
    draft.guess_link((column.name,), parent.name, best.evidence)


def _link_pairs(drafts: Drafts) -> None:
    """Two-column links: another table has both of a key's columns, under the same names."""
    for parent in drafts.values():
        pair = parent.key or (() if parent.stated.key is not None else tuple(column.name for column in parent.open[:2]))
        for draft in drafts.values() if len(pair) > 1 else ():
            found = match_names(pair, [column.name for column in draft.open]) if draft is not parent else {}
            columns = tuple(found[name] for name in pair if name in found)
            if (
                len(columns) < len(pair)
                or columns in draft.stated.links
                or any(link.table == draft.name for link in parent.links)
            ):
                continue
            if not parent.key and (set(pair) <= parent.linked or keys.leading_pair(parent) != pair):
                continue
            values = as_keys(pl.DataFrame([draft.columns[name].sample for name in columns]), columns).drop_nulls()
            matched = int(values.is_in(as_keys(parent.frame, pair).implode()).sum())
            if matched and matched >= _NEARLY_ALL * len(values) and not set(columns) <= _stated_links(draft):
                if not parent.key:
                    parent.key = pair
                    parent.guess(pair, "is the key", f"every row has its own pair and {draft.name} points at it")
                draft.guess_link(
                    columns, parent.name, f"the names match, and {matched / len(values):.0%} of the pairs are there"
                )


def _stated_links(draft: Draft) -> set[str]:
    return {name for columns in draft.stated.links for name in columns}


def apply_stated(draft: Draft, drafts: Drafts, by_user: set[tuple[str, ...]]) -> None:
    for columns, table in draft.stated.links.items():
        if table is None:
            continue
        draft.links[Link(columns=columns, table=table)] = "stated in the schema" if columns in by_user else "declared"
        if table not in drafts and columns in by_user and (hint := nearest(table, drafts)).startswith("Did"):
            draft.warn("+".join(columns), f"there is no table {table!r}, so one is made from the values. {hint}")


def check_links(drafts: Drafts) -> None:
    """Every link to a real table needs a key of the same width there."""
    for draft in drafts.values():
        for link in draft.links:
            if (parent := drafts.get(link.table)) is None:
                continue
            if not parent.key and parent.stated.key is None:
                pair = keys.leading_pair(parent) if len(link.columns) == 2 else ()
                parent.key = pair or tuple(column.name for column in keys.spare_keys(parent)[:1])
                if parent.key:
                    parent.guess(parent.key, "is the key", f"it is unique and {draft.name}.{link.name} needs one")
            if len(parent.key) != len(link.columns):
                has = f"whose key is {'+'.join(parent.key)}" if parent.key else "which has no key"
                raise SchemaError(
                    f"{draft.name}.{link.name} links to {link.table}, {has}. "
                    "A link needs as many columns as that table's key; correct one of them in the schema."
                )


def find_links(drafts: Drafts) -> None:
    targets = [draft.columns[draft.key[0]] for draft in drafts.values() if len(draft.key) == 1]
    targets += [
        key for draft in drafts.values() for key in keys.spare_keys(draft) if not keys.named_for_another(key, drafts)
    ]
    overlaps = _text_overlaps([column for draft in drafts.values() for column in draft.linkable], targets)
    for draft in drafts.values():
        for column in draft.linkable:
            others = [key for key in targets if key is not column and not names.is_row_number(column.name)]
            candidates = [found for key in others if (found := _by_name(column, key))]
            if not any(candidate.matched >= 0.5 for candidate in candidates):
                comparable = (key for key in others if column.shape == "whole" or (column, key) in overlaps)
                candidates += [found for key in comparable if (found := _by_values(column, key))]
            _link_column(draft, column, candidates, drafts)
    _link_pairs(drafts)
