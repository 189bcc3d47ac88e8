"""A sample of entities with every row that links to them, which is what an aggregate needs."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from propsage.discovery.draft import Draft
from propsage.discovery.measures import ENOUGH, commonest, share, spread
from propsage.discovery.profiles import Column
from propsage.discovery.samples import EMPTY, Database, codes_at, keys_at, rows_naming, rows_of, times_at
from propsage.errors import DataError
from propsage.schema import Link
from propsage.values import as_numbers

_ENTITIES = 3000
_RARE = 300  # more entities, from those that a rare child or label concerns
_ROWS = 60_000  # of each table
_LARGEST = 1e15  # a larger number would drown the others in a running sum
_FRESH = 0.7  # a stale aggregate was computed after this share of the rows


@dataclass(frozen=True, eq=False)
class Members:
    """One table's rows of the sampled entities, grouped by entity and oldest first."""

    draft: Draft
    link: Link | None  # None for the entities' own rows
    entities: int  # how many were sampled
    rows: np.ndarray  # int64 [members]
    owners: np.ndarray  # int64 [members], each one's entity
    times: np.ndarray  # float64 [members], from when each can be seen
    _codes: dict[str, np.ndarray] = field(default_factory=dict)
    _variations: dict[str, float | None] = field(default_factory=dict)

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

    @cached_property
    def present(self) -> np.ndarray:
        """Which entities have a row here."""
        return self.has(self.is_first)

    @cached_property
    def is_old(self) -> np.ndarray:
        """Which rows even a stale aggregate has taken in."""
        if np.isnan(self.times).all():
            return np.ones(len(self.times), bool)
        return self.times <= np.nanquantile(self.times, _FRESH)

    @cached_property
    def time_spread(self) -> float:
        return spread(self.times)

    @cached_property
    def may_end(self) -> np.ndarray:
        """Which rows may be the last that an aggregate has taken in."""
        return self.is_last | ~np.roll(self.is_old, -1)

    def has(self, chosen: np.ndarray) -> np.ndarray:
        """Which entities have one of the chosen rows."""
        return np.bincount(self.owners[chosen], minlength=self.entities) > 0

    def by_entity(self, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """For each entity, the value at its one chosen row. With no such row, a float is NaN and a code is empty."""
        by_entity = np.full(self.entities, np.nan if values.dtype.kind == "f" else EMPTY, values.dtype)
        by_entity[self.owners[chosen]] = values[chosen]
        return by_entity

    def codes(self, column: str) -> np.ndarray:
        if column not in self._codes:
            self._codes[column] = codes_at(self.draft, column, self.rows)
        return self._codes[column]

    def numbers(self, column: Column) -> np.ndarray:
        """A column's values as floats, which are all NaN unless it holds numbers."""
        if column.shape in ("whole", "decimal") and column.name not in {*self.draft.linked, *self.draft.dates}:
            with suppress(DataError):  # reported when the whole column is read
                numbers = as_numbers(column.series.gather(self.rows), column.place, column.decimal_mark, []).to_numpy()
                return np.where(np.abs(numbers) < _LARGEST, numbers, np.nan)
        return np.full(len(self.rows), np.nan)

    def variation(self, column: str) -> float | None:
        """Of the entities with several rows and an uncommon value, the share whose rows differ; None if too few."""
        if column not in self._variations:
            codes = self.codes(column)
            telling = self.has(~self.is_first) & self.has(codes != commonest(codes))
            differing = self.has(codes != codes[self.firsts])
            self._variations[column] = share(differing[telling]) if telling.sum() >= ENOUGH else None
        return self._variations[column]

    def varies(self, column: str) -> bool:
        """Whether a column differs among an entity's rows, and so is not just copied from the entity."""
        return (self.variation(column) or 0) > 0.02


def _members(
    database: Database, draft: Draft, link: Link | None, entities: int, rows: np.ndarray, owners: np.ndarray
) -> Members:
    times = database.times(draft, rows)
    if draft.arrival:
        times = np.fmax(times, times_at(draft, draft.arrival, rows))
    order = np.lexsort((times, owners))
    return Members(draft, link, entities, rows[order], owners[order], times[order])


def _sampled_keys(database: Database, table: str) -> pl.Series:
    parent = database.drafts.get(table)
    children = database.children[table]
    holder, columns = (parent, parent.key) if parent else (children[0][0], children[0][1].columns)
    keys = [keys_at(holder, columns, rows_of(holder)).drop_nulls().unique(maintain_order=True).head(_ENTITIES)]
    for child, link in children if holder.frame.height > _ENTITIES else ():
        rows = rows_of(child)
        if child is database.examples and database.target:
            labels = codes_at(child, database.target, rows)
            rows = rows[labels != commonest(labels)]
        elif child.frame.height > holder.frame.height / 10:
            continue
        keys.append(keys_at(child, link.columns, rows[:: len(rows) // _RARE + 1]).drop_nulls())
    distinct = pl.concat(part.alias("key") for part in keys).unique()
    return distinct.gather(distinct.hash().arg_sort())


def sample_family(database: Database, table: str) -> list[Members]:
    """Sample the entities of a table, real or made from values, with their rows up to two links away."""
    keys = _sampled_keys(database, table)
    tables: list[tuple[Draft, Link | None]] = list(database.children[table])
    if parent := database.drafts.get(table):
        tables.insert(0, (parent, None))
    matches = [rows_naming(draft, link, keys) for draft, link in tables]
    sizes = np.max([np.bincount(owners, minlength=len(keys)) for _, owners in matches], axis=0)
    chosen = (sizes < _ROWS) & (np.cumsum(np.where(sizes < _ROWS, sizes, 0)) <= _ROWS)
    entities = int(chosen.sum())
    places = np.cumsum(chosen) - 1
    family = [
        _members(database, draft, link, entities, rows[chosen[owners]], places[owners[chosen[owners]]])
        for (draft, link), (rows, owners) in zip(tables, matches, strict=True)
    ]
    near = {members.draft for members in family}
    for members in [one for one in family if one.link and one.draft.key]:
        for child, link in database.children[members.draft.name]:
            if child not in near and link.name not in child.late_links:
                rows, through = rows_naming(child, link, keys_at(members.draft, members.draft.key, members.rows))
                if len(rows) <= 4 * _ROWS:
                    family.append(_members(database, child, link, entities, rows, members.owners[through]))
    return [members for members in family if len(members.rows)]
