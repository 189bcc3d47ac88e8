"""A sample of entities with every row that links to them, which is what an aggregate needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from propsage.discovery.draft import Draft
from propsage.discovery.samples import Database, codes_at, keys_at, rows_of, rows_with, times_at
from propsage.schema import Link

_ENTITIES = 3000
_RARE = 300  # more entities, from those that a rare child or label concerns
_ROWS = 60_000  # of all tables together


@dataclass(frozen=True, eq=False)
class Members:
    """One table's rows of the sampled entities, grouped by entity and oldest first."""

    draft: Draft
    link: Link | None  # None for the entities' own rows
    rows: np.ndarray  # int64 [members]
    owners: np.ndarray  # int64 [members], each one's entity
    times: np.ndarray  # float64 [members], from when each can be seen

    @cached_property
    def is_first(self) -> np.ndarray:
        return np.diff(self.owners, prepend=-1) != 0

    @cached_property
    def is_last(self) -> np.ndarray:
        return np.diff(self.owners, append=-1) != 0

    @cached_property
    def firsts(self) -> np.ndarray:
        """For each member, the place of its entity's first."""
        return np.flatnonzero(self.is_first)[np.cumsum(self.is_first) - 1]

    def codes(self, column: str) -> np.ndarray:
        return codes_at(self.draft, column, self.rows)


def _members(database: Database, draft: Draft, link: Link | None, rows: np.ndarray, owners: np.ndarray) -> Members:
    times = database.times(draft, rows)
    if draft.arrival:
        times = np.fmax(times, times_at(draft, draft.arrival, rows))
    order = np.lexsort((times, owners))
    return Members(draft, link, rows[order], owners[order], times[order])


def _sampled_keys(database: Database, table: str) -> pl.Series:
    parent = database.drafts.get(table)
    children = database.children[table]
    holder, columns = (parent, parent.key) if parent else (children[0][0], children[0][1].columns)
    keys = [keys_at(holder, columns, rows_of(holder)).drop_nulls().unique(maintain_order=True).head(_ENTITIES)]
    for child, link in children if holder.frame.height > _ENTITIES else ():
        rows = rows_of(child)
        if child is database.examples and database.target:
            labels = codes_at(child, database.target, rows)
            values, counts = np.unique(labels, return_counts=True)
            rows = rows[labels != values[counts.argmax()]]
        elif child.frame.height > holder.frame.height / 10:
            continue
        keys.append(keys_at(child, link.columns, rows[:: len(rows) // _RARE + 1]).drop_nulls())
    distinct = pl.concat(part.alias("key") for part in keys).unique()
    return distinct.gather(distinct.hash().arg_sort())


def sample_family(database: Database, table: str) -> tuple[int, list[Members]]:
    """The number of entities sampled from a table, real or made from values, and their rows up to two links away."""
    keys = _sampled_keys(database, table)
    tables: list[tuple[Draft, Link | None]] = list(database.children[table])
    if parent := database.drafts.get(table):
        tables.insert(0, (parent, None))
    matches = [rows_with(draft, link.columns if link else draft.key, keys) for draft, link in tables]
    sizes = np.bincount(np.concatenate([owners for _, owners in matches]), minlength=len(keys))
    count = int(np.searchsorted(np.cumsum(np.where(sizes < _ROWS, sizes, 0)), _ROWS, side="right"))
    chosen = (np.arange(len(keys)) < count) & (sizes < _ROWS)
    places = np.cumsum(chosen) - 1
    family = [
        _members(database, draft, link, rows[chosen[owners]], places[owners[chosen[owners]]])
        for (draft, link), (rows, owners) in zip(tables, matches, strict=True)
    ]
    near = {members.draft for members in family}
    for members in [one for one in family if one.link and one.draft.key]:
        for child, link in database.children[members.draft.name]:
            if child not in near and link.name not in child.late_links:
                rows, through = rows_with(child, link.columns, keys_at(members.draft, members.draft.key, members.rows))
                if len(rows) <= 4 * _ROWS:
                    family.append(_members(database, child, link, rows, members.owners[through]))
    return int(chosen.sum()), [members for members in family if len(members.rows)]
