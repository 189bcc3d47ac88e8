"""Columns that restate a count, a total, a flag or the latest value of an entity's rows over all time.

Such a column may be in the entity's own table, in a table beside it, or repeated on each of its rows. It may be a
little stale, so it is compared with the aggregate as it stood at any moment in the last part of the data.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propsage.discovery import history
from propsage.discovery.aggregates import FEW_VALUES, Aggregate, aggregates, numbers_at, variation
from propsage.discovery.families import Members, sample_family
from propsage.discovery.measures import ENOUGH, NEARLY_ALL, correlation, share, spread, standard_ranks
from propsage.discovery.profiles import Column
from propsage.discovery.samples import EMPTY, Database, times_at

_FRESH = 0.7  # a stale column was computed after this share of the rows
_MOST_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class _Holder:
    """A column that has one value for each entity. Its arrays have a place for each sampled entity."""

    members: Members
    column: Column
    present: np.ndarray  # bool: which entities have a row here
    codes: np.ndarray
    numbers: np.ndarray | None  # times, for a date

    @property
    def is_date(self) -> bool:
        return self.column.name in self.members.draft.dates

    @cached_property
    def ranks(self) -> np.ndarray | None:
        return None if self.numbers is None else standard_ranks(np.nan_to_num(self.numbers[self.present]))

    @cached_property
    def flags(self) -> np.ndarray:
        """bool [flags, present entities]: the ways to read the column as yes or no."""
        codes = self.codes[self.present]
        values, counts = np.unique(codes, return_counts=True)
        flags = codes == (values if len(values) <= FEW_VALUES else values[[counts.argmax()]])[:, None]
        return np.concatenate([flags, ~flags])


@dataclass(frozen=True, eq=False)
class _Source:
    """Rows that a column might sum up."""

    members: Members
    entities: int

    @cached_property
    def is_old(self) -> np.ndarray:
        """Which rows even a stale column has taken in."""
        times = self.members.times
        return np.ones(len(times), bool) if np.isnan(times).all() else times <= np.nanquantile(times, _FRESH)

    @cached_property
    def may_end(self) -> np.ndarray:
        """Which rows may be the last that a column has taken in."""
        return self.members.is_last | ~np.roll(self.is_old, -1)

    def at(self, chosen: np.ndarray, values: np.ndarray, otherwise: float = 0) -> np.ndarray:
        """For each entity, the value at the last of its chosen rows."""
        by_entity = np.full(self.entities, otherwise, values.dtype)
        by_entity[self.members.owners[chosen]] = values[chosen]
        return by_entity

    def has(self, chosen: np.ndarray) -> np.ndarray:
        """Which entities have one of the chosen rows."""
        return np.bincount(self.members.owners[chosen], minlength=self.entities) > 0


def _holders(members: Members, entities: int) -> Iterator[_Holder]:
    draft = members.draft
    source = _Source(members, entities)
    one_each = members.is_first.all() and (members.link is None or not draft.time or members.link.columns == draft.key)
    present = source.has(members.is_first)
    for column in draft.inputs[:_MOST_COLUMNS]:
        name = column.name
        if (
            name in draft.late_links
            or (members.link and name in members.link.columns)
            or len(column.distinct) < 2 - (column.filled < 1)
        ):
            continue
        if draft.known.get(name, name) != name or column.shape in ("list", "vector") or not draft.may_hide(name):
            continue
        codes = members.codes(name)
        if one_each or variation(members, codes) == 0:
            numbers = times_at(draft, name, members.rows) if name in draft.dates else numbers_at(members, column)
            by_entity = None if numbers is None else source.at(members.is_first, numbers, np.nan)
            yield _Holder(members, column, present, source.at(members.is_first, codes), by_entity)


def _tolerance(values: np.ndarray) -> float:
    """How far rounding may have moved values, which is never much of their spread."""
    decimals = next((digits for digits in range(7) if np.allclose(values, values.round(digits), rtol=0, atol=1e-9)), 6)
    return min(0.51 * 10.0**-decimals, float(values.std()) / 20)


def _equals(holder: _Holder, source: _Source, aggregate: Aggregate, final: np.ndarray, *, of_label: bool) -> bool:
    """Whether a column of numbers is the aggregate as it stood lately, in the same unit or a power of ten of it."""
    assert holder.numbers is not None
    members = source.members
    values = np.nan_to_num(holder.numbers)
    both = holder.present & (values * final > 0)
    if both.sum() < ENOUGH // 2:
        return False
    scale = 10.0 ** np.round(np.log10(np.median(values[both] / final[both])))
    slack = _tolerance(values[holder.present]) + 1e-6 * np.abs(values)
    close = np.abs(values[members.owners] - scale * aggregate.running) <= slack[members.owners]
    matches = source.has(close & source.may_end) | ((values == 0) & ~source.has(source.is_old))
    if aggregate.kind in ("count", "sum"):
        telling = holder.present & ((values != 0) | (final != 0))
    else:
        # A list price is also the highest that was paid, but then it is as a rule the first as well.
        telling = holder.present & source.has(aggregate.running != aggregate.running[members.firsts])
        several = holder.present & source.has(~members.is_first) & (values != 0)
        if share(source.has(close & members.is_first)[several]) > 0.7 and not of_label:
            return False
    if aggregate.kind == "sum" and not of_label:
        # An invoice's amount is the sum of the payments that settle it, but is there before them, and while unpaid.
        if share((np.abs(values) > scale * np.abs(final) + slack)[telling]) > 0.02:
            return False
        if holder.members.draft.reserved and holder.members.link is None and telling[holder.present].all():
            return False
    return telling.sum() >= ENOUGH and share(matches[telling]) >= 0.8


def _is_flag(holder: _Holder, ever: np.ndarray, long_ago: np.ndarray) -> bool:
    """Whether a column is set for just those entities that have ever had a certain kind of row."""
    ever, long_ago = ever[holder.present], long_ago[holder.present]
    if not 0 < ever.sum() < len(ever) or not long_ago.any():
        return False
    flags = holder.flags
    flagged = flags.sum(axis=1)
    exact = (flags[:, ever].sum(axis=1) >= 0.98 * flagged) & (flags[:, long_ago].mean(axis=1) >= NEARLY_ALL)
    beyond_chance = flagged * -math.log(share(ever)) >= 15
    return bool((exact & beyond_chance & (flags[:, ~ever].mean(axis=1) <= 0.05)).any())


def _is_last_time(holder: _Holder, source: _Source, counted: np.ndarray) -> bool:
    """Whether a column moves with the time of each entity's latest row, and not with that of its first."""
    assert holder.numbers is not None
    times = source.members.times
    last = source.at(counted, times, np.nan)
    first = np.full(source.entities, np.nan)
    first[source.members.owners[counted][::-1]] = times[counted][::-1]
    telling = holder.present & ~np.isnan(holder.numbers) & (last - first > spread(times) / 20)
    if telling.sum() < 2 * ENOUGH:
        return False
    with_last, with_first = (abs(correlation(holder.numbers[telling], ends[telling])) for ends in (last, first))
    return with_last >= (0.9 if holder.is_date else 0.98) and 1 - with_last < (1 - with_first) / 3


def _restated_aggregates(
    source: _Source, holders: list[_Holder], label: str | None
) -> Iterator[tuple[_Holder, str, bool]]:
    """Each column that restates an aggregate, with the evidence and whether that is an aggregate of the label."""
    members = source.members
    for aggregate in aggregates(members, source.entities, label):
        final = np.nan_to_num(source.at(members.is_last, aggregate.running))
        ranks = {holder.members: holder.present for holder in holders}
        final_ranks = {table: standard_ranks(final[present]) for table, present in ranks.items()}
        of_label = label in aggregate.columns
        counted = aggregate.counted
        ever = (source.has(counted), source.has(counted & source.is_old)) if counted is not None else None
        for holder in holders:
            if holder.members.draft is members.draft and holder.column.name in aggregate.columns:
                continue
            alike = 0.0 if holder.ranks is None else float(holder.ranks @ final_ranks[holder.members])
            rescaled = counted is not None and alike >= 0.995 and len(np.unique(final)) >= 5
            if not holder.is_date and (
                rescaled or (alike >= 0.5 and _equals(holder, source, aggregate, final, of_label=of_label))
            ):
                yield holder, f"it restates {aggregate.description} over all time", of_label
            elif ever and not holder.is_date and _is_flag(holder, *ever):
                yield holder, f"it says whether {aggregate.description} is ever above zero", of_label
            elif (
                counted is not None
                and holder.numbers is not None
                and (holder.is_date or counted.all())
                and _is_last_time(holder, source, counted)
            ):
                yield holder, f"it follows the time of the latest row of {members.draft.name}", False


def _restated_latest(source: _Source, holders: list[_Holder], label: str | None) -> Iterator[tuple[_Holder, str, bool]]:
    """Each column that holds what an entity's latest row does, among the entities for which that has changed."""
    members = source.members
    draft = members.draft
    for name in ([label] if label else []) + [column.name for column in draft.inputs[:_MOST_COLUMNS]]:
        codes = members.codes(name)
        first, last = source.at(members.is_first, codes), source.at(members.is_last, codes)
        for holder in holders:
            changed = holder.present & (first != last) & (last != EMPTY)
            if changed.sum() < ENOUGH or share((holder.codes == last)[changed]) < 0.6:
                continue
            lately = source.has((holder.codes[members.owners] == codes) & source.may_end)
            if share(lately[changed]) >= 0.9 and share((holder.codes == first)[changed]) < 0.35:
                yield holder, f"it restates the latest {draft.name}.{name}", name == label


def _comes_after(source: _Source, holder: Members) -> bool:
    """Whether some of the source's rows are later than the rows that hold the column, and so unknown to them."""
    members = source.members
    if np.isnan(members.times).all() or (
        holder.link is None and members.link and members.link.name in members.draft.with_parent
    ):
        return False
    written = _Source(holder, source.entities).at(holder.is_first, holder.times, np.nan)[members.owners]
    return np.isnan(holder.times).all() or share(members.times > written) >= 0.02


def _hide_current_flags(members: Members) -> None:
    """A flag that marks each entity's newest row tells the older ones that another is coming."""
    draft = members.draft
    if members.link is None or not draft.time or (~members.is_last).sum() < ENOUGH:
        return
    for column in draft.inputs:
        if len(column.distinct) <= 2 and column.name not in draft.known:
            codes = members.codes(column.name)
            current = codes == np.sort(codes[members.is_last])[members.is_last.sum() // 2]
            if min(share(current[members.is_last]), share(~current[~members.is_last])) >= 0.98:
                evidence = f"{column.name} marks the newest row of each {members.link.name}"
                draft.hide(column.name, f"it marks the newest row of each {members.link.name}")
                history.mark_history(draft, members.link, evidence)


def find_restated(database: Database, *, dated: bool) -> None:
    """Hide restated aggregates from dated examples, and those of the label from all."""
    examples = database.examples if database.target else None
    for table, children in list(database.children.items()):
        near = {child for child, _ in children} | {
            lower for child, _ in children for lower, _ in database.children.get(child.name, ())
        }
        if not children or not (examples in near or (dated and any(map(database.is_dated, near)))):
            continue
        entities, family = sample_family(database, table)
        direct = [members for members in family if members.link is None or members.link.table == table]
        for members in direct if dated else ():
            _hide_current_flags(members)
        holders = [holder for members in direct for holder in _holders(members, entities)]
        for members in family:
            source = _Source(members, entities)
            label = database.target if members.draft is examples else None
            if members.link is None or members.link.name in members.draft.late_links:
                continue
            after = {one: dated and _comes_after(source, one) for one in {holder.members for holder in holders}}
            suspects = [holder for holder in holders if after[holder.members] or (label and not members.is_first.all())]
            for find in (_restated_latest, _restated_aggregates) if suspects else ():
                for holder, evidence, of_label in find(source, suspects, label):
                    if of_label or after[holder.members]:
                        holder.members.draft.hide(holder.column.name, evidence, undated_too=not dated)
