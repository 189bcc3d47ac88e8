"""A first look at every pair of a column and an aggregate, in a few products of matrices.

Few pairs pass, and only those are compared with care. So the work grows with the columns and with the aggregates, and
hardly with their product. A pair that a comparison would accept passes with much to spare.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from propsage.discovery.aggregates import Aggregate
from propsage.discovery.comparisons import Suspect, long_lived
from propsage.discovery.families import Members
from propsage.discovery.measures import ENOUGH, standard_ranks
from propsage.discovery.samples import EMPTY

_ALIKE = 0.3  # a rank correlation
_FOLLOWS = 0.6


class Screen:
    """Some columns that have one value for each entity, side by side."""

    def __init__(self, suspects: Sequence[Suspect]) -> None:
        self.suspects = suspects
        holders = list(dict.fromkeys(suspect.members for suspect in suspects))
        self._holder = np.array([holders.index(suspect.members) for suspect in suspects])  # of each suspect
        self._present = np.array([holder.present for holder in holders], np.float64)  # [holders, entities]
        self._is_date = np.array([suspect.is_date for suspect in suspects])

    def for_latest(self, source: Members, column: str) -> np.ndarray:
        """bool [suspects]: whether each may hold the value of a column in each entity's latest row."""
        codes = source.codes(column)
        last = source.by_entity(codes, source.is_last)
        changed = np.flatnonzero((source.by_entity(codes, source.is_first) != last) & (last != EMPTY))
        matches = (self._codes[changed] == last[changed, None]).sum(0)
        return matches >= np.maximum(0.6 * self._present[:, changed].sum(1)[self._holder], 1) - 1e-6

    def for_aggregates(self, aggregates: Sequence[Aggregate]) -> np.ndarray:
        """bool [aggregates, suspects]: whether each suspect may restate each of one table's aggregates."""
        passed = self._alike(aggregates) >= _ALIKE
        counts = [at for at, aggregate in enumerate(aggregates) if aggregate.kind == "count"]
        passed[counts] |= self._flag([aggregates[at] for at in counts])
        passed[:, self._is_date] = False
        for at in counts:
            tried = np.flatnonzero(self._is_date | (not aggregates[at].columns))
            if len(tried):
                passed[at, tried] |= self._follow(aggregates[at], tried)
        return passed

    def _alike(self, aggregates: Sequence[Aggregate]) -> np.ndarray:
        """Correlations over each suspect's own entities, of ranks that for an aggregate are among all entities."""
        finals = pl.DataFrame([aggregate.final for aggregate in aggregates])
        ranks = finals.select(pl.all().rank()).to_numpy().T - (finals.height + 1) / 2
        squares = ranks**2 @ self._present.T - (ranks @ self._present.T) ** 2 / self._present.sum(1)
        return ranks.astype(np.float32) @ self._ranks / np.sqrt(np.maximum(squares, 1e-3))[:, self._holder]

    def _flag(self, counts: Sequence[Aggregate]) -> np.ndarray:
        """Whether a suspect has a value that almost only entities with a counted row have, beyond chance."""
        flags, owners = self._flags
        ever = np.array([count.final > 0 for count in counts], np.float32).reshape(len(counts), len(flags))
        flagged = flags.sum(0)
        shares = (ever @ self._present.T / self._present.sum(1))[:, self._holder[owners]]
        is_telling = (ever @ flags >= 0.97 * flagged) & (flagged * -np.log(np.maximum(shares, 1e-12)) >= 14)
        return np.logical_or.reduceat(is_telling, owners.searchsorted(np.arange(len(self.suspects))), axis=1)

    def _follow(self, count: Aggregate, tried: np.ndarray) -> np.ndarray:
        """Whether each of some suspects goes with the time of the latest counted row."""
        entities = np.flatnonzero(long_lived(count))
        if len(entities) < 2 * ENOUGH:
            return np.zeros(len(tried), bool)
        is_known = self._is_known[np.ix_(entities, tried)]
        sizes = np.maximum(is_known.sum(0), 1)
        own, times = (
            (ranks - (ranks * is_known).sum(0) / sizes) * is_known
            for ranks in (self._ranks[np.ix_(entities, tried)], standard_ranks(count.time_span[1][entities])[:, None])
        )
        return np.abs((own * times).sum(0)) >= _FOLLOWS * np.sqrt((own**2).sum(0) * (times**2).sum(0))

    @cached_property
    def _codes(self) -> np.ndarray:
        """uint64 [entities, suspects]."""
        return np.column_stack([suspect.codes for suspect in self.suspects])

    @cached_property
    def _is_known(self) -> np.ndarray:
        """bool [entities, suspects]."""
        return np.column_stack([suspect.present & ~np.isnan(suspect.numbers) for suspect in self.suspects])

    @cached_property
    def _ranks(self) -> np.ndarray:
        """float32 [entities, suspects], with 0 where an entity is absent."""
        return np.column_stack([_spread_out(suspect, suspect.ranks) for suspect in self.suspects])

    @cached_property
    def _flags(self) -> tuple[np.ndarray, np.ndarray]:
        """float32 [entities, flags]: every way to read a suspect as yes or no; and the suspect of each, rising."""
        flags = [_spread_out(suspect, flag) for suspect in self.suspects for flag in suspect.flags]
        owners = np.arange(len(self.suspects)).repeat([len(suspect.flags) for suspect in self.suspects])
        return np.column_stack(flags), owners


def _spread_out(suspect: Suspect, values: np.ndarray) -> np.ndarray:
    """float32 [entities], from a value for each entity that is present."""
    spread = np.zeros(len(suspect.present), np.float32)
    spread[suspect.present] = values
    return spread
