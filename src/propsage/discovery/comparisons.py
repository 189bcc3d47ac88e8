"""Tests of whether a column with one value for each entity says what an aggregate of the entity's rows does."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from propsage.discovery.aggregates import FEW_VALUES, Aggregate
from propsage.discovery.families import Members
from propsage.discovery.measures import ENOUGH, NEARLY_ALL, correlation, share, standard_ranks
from propsage.discovery.profiles import Column
from propsage.discovery.samples import EMPTY


@dataclass(frozen=True, eq=False)
class Suspect:
    """A column that has one value for each entity. Its arrays have a place for each sampled entity."""

    members: Members
    column: Column
    codes: np.ndarray  # uint64
    numbers: np.ndarray  # float64: times for a date; for a category, 1 unless it holds its commonest value

    @property
    def present(self) -> np.ndarray:
        return self.members.present

    @property
    def is_date(self) -> bool:
        return self.column.name in self.members.draft.dates

    @property
    def is_flag(self) -> bool:
        return len(self.column.distinct) <= 2 or self.column.shape == "string"

    @cached_property
    def ranks(self) -> np.ndarray:
        """Over the present entities."""
        return standard_ranks(np.nan_to_num(self.numbers[self.present]))

    @cached_property
    def flags(self) -> np.ndarray:
        """bool [flags, present entities]: the ways to read the column as yes or no."""
        codes = self.codes[self.present]
        values, counts = np.unique(codes, return_counts=True)
        flags = codes == (values if len(values) <= FEW_VALUES else values[[counts.argmax()]])[:, None]
        return np.concatenate([flags, ~flags])


def _rounding(values: np.ndarray) -> float:
    """How far rounding may have moved values, which is never much of their spread."""
    decimals = next((digits for digits in range(7) if np.allclose(values, values.round(digits), rtol=0, atol=1e-9)), 6)
    return min(0.51 * 10.0**-decimals, float(values.std()) / 20)


def equals(suspect: Suspect, aggregate: Aggregate, *, of_label: bool) -> bool:
    """Whether a column of numbers is the aggregate as it stood lately, in the same unit or a power of ten of it."""
    source = aggregate.members
    values = np.nan_to_num(suspect.numbers)
    final = aggregate.final
    comparable = suspect.present & (values * final > 0)
    if comparable.sum() < ENOUGH // 2:
        return False
    scale = 10.0 ** np.round(np.log10(np.median(values[comparable] / final[comparable])))
    slack = _rounding(values[suspect.present]) + 1e-6 * np.abs(values)
    close = np.abs(values[source.owners] - scale * aggregate.running) <= slack[source.owners]
    matches = source.has(close & source.may_end) | ((values == 0) & ~source.has(source.is_old))
    if aggregate.kind in ("count", "sum"):
        telling = suspect.present & ((values != 0) | (final != 0))
    else:
        telling = suspect.present & source.has(aggregate.running != aggregate.running[source.firsts])
        # A list price is also the highest that was paid, but then it is as a rule the first as well.
        several = suspect.present & source.has(~source.is_first) & (values != 0)
        if share(source.has(close & source.is_first)[several]) > 0.7 and not of_label:
            return False
    if aggregate.kind == "sum" and not of_label:
        # An invoice's amount is the sum of the payments that settle it, but is there before them, and while unpaid.
        unpaid = np.abs(values) > scale * np.abs(final) + slack
        is_own_amount = bool(suspect.members.draft.reserved) and suspect.members.link is None
        if share(unpaid[telling]) > 0.02 or (is_own_amount and telling[suspect.present].all()):
            return False
    return telling.sum() >= ENOUGH and share(matches[telling]) >= 0.8


def counts_some_rows(suspect: Suspect, source: Members) -> bool:
    """Whether a column is never more than the entity's number of rows, though by chance it often would be."""
    values = np.nan_to_num(suspect.numbers[suspect.present])
    sizes = np.bincount(source.owners, minlength=source.entities)[suspect.present]
    by_chance = np.searchsorted(np.sort(sizes), values).sum() / len(sizes)
    is_count = (suspect.is_flag or suspect.column.shape == "whole") and values.min() == 0
    return is_count and by_chance >= 2 * ENOUGH and (values > sizes).sum() <= by_chance / 20


def flags_a_count(suspect: Suspect, aggregate: Aggregate) -> bool:
    """Whether a column is set for just those entities that have ever had a counted row."""
    ever = aggregate.final[suspect.present] > 0
    long_ago = aggregate.long_ago[suspect.present]
    if ever.all() or not long_ago.any():
        return False
    flags = suspect.flags
    flagged = flags.sum(axis=1)
    only_those = (flags[:, ever].sum(axis=1) >= 0.98 * flagged) & (flags[:, ~ever].mean(axis=1) <= 0.05)
    all_of_those = flags[:, long_ago].mean(axis=1) >= NEARLY_ALL
    beyond_chance = flagged * -math.log(share(ever)) >= 15
    return bool((only_those & all_of_those & beyond_chance).any())


def long_lived(aggregate: Aggregate) -> np.ndarray:
    """bool [entities]: those whose first and latest counted rows are far enough apart to be told from each other."""
    first, last = aggregate.time_span
    return last - first > aggregate.members.time_spread / 20


def follows_last_time(suspect: Suspect, aggregate: Aggregate) -> bool:
    """Whether a column moves with the time of each entity's latest counted row, and not with that of its first."""
    first, last = aggregate.time_span
    telling = suspect.present & ~np.isnan(suspect.numbers) & long_lived(aggregate)
    if telling.sum() < 2 * ENOUGH:
        return False
    with_last = abs(correlation(suspect.numbers[telling], last[telling]))
    with_first = abs(correlation(suspect.numbers[telling], first[telling]))
    return with_last >= (0.9 if suspect.is_date else 0.98) and 1 - with_last < (1 - with_first) / 3


def holding_the_latest(suspects: list[Suspect], source: Members, column: str) -> list[Suspect]:
    """The columns that hold what each entity's latest row does, among the entities for which that has changed."""
    codes = source.codes(column)
    first = source.by_entity(codes, source.is_first)
    last = source.by_entity(codes, source.is_last)
    holding = []
    for suspect in suspects:
        changed = suspect.present & (first != last) & (last != EMPTY)
        if changed.sum() >= ENOUGH and share((suspect.codes == last)[changed]) >= 0.6:
            lately = source.has((suspect.codes[source.owners] == codes) & source.may_end)
            if share(lately[changed]) >= 0.9 and share((suspect.codes == first)[changed]) < 0.35:
                holding.append(suspect)
    return holding
