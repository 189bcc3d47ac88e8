"""Every table's key, indexed by name, value and range, so that a column is compared with only a few of them."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from propsage.discovery import keys, matching
from propsage.discovery.affinity import Affinity, NameIndex
from propsage.discovery.draft import Draft, Drafts
from propsage.discovery.matching import HALF, NEARLY_ALL, Match
from propsage.discovery.profiles import SAMPLE_ROWS, Column
from propsage.schema import Link

MOST_COMPARED = 8  # keys with which a column's values are compared, of each kind
_PROBED = 32  # values of a column
_MOST_RIVALS = 3  # tables of about one size; among more, some range fits any column by chance


class ValueIndex:
    """Finds which of some columns have another's values."""

    def __init__(self, holders: Iterable[Column]) -> None:
        self._large = []
        self._small: dict[str, list[Column]] = defaultdict(list)
        for holder in holders:
            if len(holder.series) > SAMPLE_ROWS:
                self._large.append(holder)
            else:
                for value in holder.distinct.to_list():
                    self._small[value].append(holder)

    def holders(self, columns: Sequence[Column]) -> dict[Column, list[Column]]:
        """For each column, the few holders that have most of its values. A large one is read once for all of them."""
        probes = {column: column.probe.head(_PROBED).to_list() for column in columns}
        wanted = pl.Series(list({value for probe in probes.values() for value in probe}), dtype=pl.String)
        in_large: dict[str, list[Column]] = defaultdict(list)
        for holder in self._large if len(wanted) else ():
            for value in wanted.filter(holder.has(wanted)).to_list():
                in_large[value].append(holder)

        def likeliest(probe: list[str]) -> list[Column]:
            lists = (index.get(value, []) for value in probe for index in (self._small, in_large))
            counts = Counter(holder for holders in lists for holder in holders[: 4 * MOST_COMPARED])
            return [holder for holder, _ in counts.most_common(MOST_COMPARED)]

        return {column: likeliest(probe) for column, probe in probes.items()}


class KeyIndex:
    """The one-column keys, and in tables that have no key, the columns that would do as one."""

    def __init__(self, drafts: Drafts, table_names: NameIndex) -> None:
        self.drafts = drafts
        self.keys = [draft.columns[draft.key[0]] for draft in drafts.values() if len(draft.key) == 1]
        spare = (key for draft in drafts.values() for key in keys.spare_keys(draft))
        self.keys += [key for key in spare if not table_names.names_another(key.name, key.table)]
        self.names = NameIndex((key.table, key.name) for key in self.keys)
        self._numbered = sorted((key for key in self.keys if key.shape == "whole"), key=_last)
        self._values = ValueIndex(key for key in self.keys if key.shape == "string" or _has_gaps(key))

    def matches(self, columns: Sequence[Column]) -> dict[Column, list[Match]]:
        """For each column, the keys that it may point at, likeliest first."""
        matches = {column: self.by_name(column) for column in columns}
        unsettled = [column for column in columns if not _is_settled(matches[column])]
        for column, more in self.by_values(unsettled).items():
            matches[column] += more
        return {column: _likeliest_first(column, own) for column, own in matches.items()}

    def by_name(self, column: Column) -> list[Match]:
        exact = self._compare_names(column, self.names.exact(column.name), Affinity.EXACT)
        if _is_settled(exact) and not any(match.key.table == column.table for match in exact):
            return exact
        return self._compare_names(column, self.names.similar(column.name, column.table), Affinity.ROLE)

    def by_values(self, columns: Sequence[Column]) -> dict[Column, list[Match]]:
        matches = {}
        for column, holders in self._values.holders(columns).items():
            compared = dict.fromkeys([*holders, *self._same_range(column)])
            own = [match for key in compared if key is not column and (match := matching.by_values(column, key))]
            spanned = [match for match in own if match.by_span]
            if len(spanned) > 1 or (spanned and len(self._ending_near(column, 2)) > _MOST_RIVALS):
                own = [match for match in own if not match.by_span]
            matches[column] = own
        return matches

    def is_open(self, match: Match) -> bool:
        """Whether a key can still be linked to. A spare one may have become a link, or have lost to another column."""
        parent = self.drafts[match.key.table]
        if parent.key:
            return parent.key == (match.key.name,)
        return match.key.name not in parent.linked and match.matched >= NEARLY_ALL

    def first_open(self, matches: Iterable[Match]) -> Match | None:
        return next(filter(self.is_open, matches), None)

    def accept(self, draft: Draft, link: Link, match: Match) -> None:
        """Make a link, and make a spare key that it points at its table's key."""
        parent = self.drafts[match.key.table]
        if not parent.key:
            parent.key = (match.key.name,)
            evidence = f"every row has its own value and {draft.name}.{link.column_name} points at it"
            parent.guess(parent.key, "is the key", evidence)
        draft.guess_link(link, match.evidence)

    def _compare_names(self, column: Column, positions: list[int], least: Affinity) -> list[Match]:
        others = (self.keys[position] for position in positions if self.keys[position] is not column)
        merits = {key: merit for key in others if (merit := matching.name_merit(column, key))[0] >= least}
        likeliest = sorted(merits, key=lambda key: (merits[key], len(key.series)), reverse=True)[:MOST_COMPARED]
        return [match for key in likeliest if (match := matching.by_name(column, key))]

    def _same_range(self, column: Column) -> list[Column]:
        """The keys that end at the column's greatest value, or just after."""
        if column.shape != "whole" or len(column.distinct) < keys.ENOUGH_ROWS or not matching.has_blank_name(column):
            return []
        start = bisect_left(self._numbered, column.span[1], key=_last)
        return self._numbered[start : start + MOST_COMPARED]

    def _ending_near(self, column: Column, factor: int) -> range:
        """The positions of the keys whose greatest value is within a factor of the column's."""
        low, high = column.span
        start = bisect_left(self._numbered, low + (high - low) / factor, key=_last)
        return range(start, bisect_right(self._numbered, low + (high - low) * factor, key=_last))


def _last(key: Column) -> int:
    return key.full_span[1]


def _has_gaps(key: Column) -> bool:
    return key.shape == "whole" and key.full_span[1] - key.full_span[0] >= len(key.series)


def _is_settled(matches: list[Match]) -> bool:
    return any(match.matched >= HALF for match in matches)


def _likeliest_first(column: Column, matches: list[Match]) -> list[Match]:
    def merit(match: Match) -> tuple[object, ...]:
        name_merit = matching.name_merit(column, match.key)
        return match.matched >= HALF, match.affinity, name_merit, match.matched, -len(match.key.series)

    return sorted(matches, key=merit, reverse=True)
