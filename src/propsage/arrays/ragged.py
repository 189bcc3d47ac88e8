"""Rows of unequal length, in compressed sparse row form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from propsage.arrays import spool
from propsage.kernels.aggregate import order_by_group, transpose
from propsage.kernels.rows import Entries, count_entries, gather_entries

_KEEP_ALL = np.empty(0, bool)
_FIRST_OFFSET = np.zeros(1, np.int64)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """int64 [rows + 1]: where each row starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = lengths
    return np.add.accumulate(offsets, out=offsets)


def count(groups: np.ndarray, size: int) -> np.ndarray:
    """How many items each of `size` groups has. `np.bincount` alone would copy them all to int64."""
    counts = np.zeros(size, int)
    for span in spool.spans(len(groups)):
        counts += np.bincount(groups[span], minlength=size)
    return counts


def group(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's offset, and the order that sorts items by group and keeps ties as they are.

    >>> group(np.array([2, 0, 2]), 3)
    (array([0, 1, 1, 3]), array([1, 0, 2]))
    """
    offsets = np.zeros(count + 2, np.int64)
    order = np.empty(len(groups), np.int64)
    order_by_group(groups.astype(np.int32, copy=False), offsets, order)
    return offsets[:-1], order


@dataclass(frozen=True, eq=False)
class Ragged:
    """Each row is a list of entries, and each entry has a slot, which is its column, and a value."""

    offsets: np.ndarray  # int64 [rows + 1]
    slots: np.ndarray  # int32 [entries]
    values: np.ndarray  # [entries]

    @classmethod
    def empty(cls, rows: int, dtype: type) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, dtype))

    @classmethod
    def from_entries(cls, count: int, rows: np.ndarray, slots: np.ndarray, values: np.ndarray) -> Self:
        """`count` rows, from entries in any order. Those of one row keep their order."""
        offsets, order = group(rows, count)
        return cls(offsets, slots[order].astype(np.int32, copy=False), values[order])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of the parts, one after another."""
        if sum(len(part.offsets) + len(part.slots) for part in parts) > spool.PIECE:
            return cls.collect(part.piece(span) for part in parts for span in spool.spans(len(part)))
        starts = accumulate((len(part.slots) for part in parts), initial=0)
        return cls(
            np.concatenate(
                [_FIRST_OFFSET, *(part.offsets[1:] + start for part, start in zip(parts, starts, strict=False))]
            ),
            np.concatenate([part.slots for part in parts]),
            np.concatenate([part.values for part in parts]),
        )

    @classmethod
    def collect(cls, parts: Iterable["Ragged"]) -> Self:
        """`join` for parts that are made one after another, and need not all be held."""
        offsets = spool.Spool()
        slots = spool.Spool()
        values = spool.Spool()
        start = 0
        offsets.add(_FIRST_OFFSET)
        for part in parts:
            offsets.add(part.offsets[1:] + start)
            slots.add(part.slots)
            values.add(part.values)
            start += len(part.slots)
        return cls(offsets.close(), slots.close(), values.close())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def arrays(self) -> Entries:
        """The form that kernels take."""
        return Entries(self.offsets, self.slots, self.values)

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.arange(len(self), dtype=np.int32).repeat(self.lengths)

    def head(self, rows: int) -> Self:
        """The first rows, with no copy."""
        end = self.offsets[rows]
        return type(self)(self.offsets[: rows + 1], self.slots[:end], self.values[:end])

    def piece(self, rows: slice) -> Self:
        """Some consecutive rows, with no copy of their entries."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        return type(self)(offsets - offsets[0], self.slots[entries], self.values[entries])

    def filter(self, entries: np.ndarray) -> Self:
        """The same rows, with only the entries where `entries` (bool) is true."""
        kept = np.flatnonzero(entries)
        return type(self)(kept.searchsorted(self.offsets), self.slots[kept], self.values[kept])

    def scatter(self, rows: np.ndarray, count: int) -> Self:
        """Spread these rows among `count` empty ones, at the rising positions `rows`."""
        lengths = np.zeros(count, np.int64)
        lengths[rows] = self.lengths
        return type(self)(offsets_of(lengths), self.slots, self.values)

    def take(self, rows: np.ndarray, keep: np.ndarray | None = None) -> "Ragged":
        """The given rows, emptied where `keep` is false."""
        return gather(self, self, np.ascontiguousarray(rows, np.int64), keep)


def gather(base: Ragged, overlay: Ragged, places: np.ndarray, keep: np.ndarray | None) -> Ragged:
    """Rows of two arrays, emptied where `keep` is false. A place is a row of `base`, or `~row` of `overlay`."""
    offsets = spool.empty(len(places) + 1, np.int64)
    count_entries(base.offsets, overlay.offsets, places, _KEEP_ALL if keep is None else keep, offsets)
    entries = offsets.item(-1)
    out = Ragged(offsets, spool.empty(entries, np.int32), spool.empty(entries, base.values.dtype))
    gather_entries(base.arrays, overlay.arrays, places, out.arrays)
    return out


@dataclass(frozen=True, eq=False)
class Sparse:
    """A float32 matrix. Its transpose, which gradients need, is made once."""

    entries: Ragged
    columns: int

    @cached_property
    def transposed(self) -> Ragged:
        old = self.entries
        offsets = np.zeros(self.columns + 2, np.int64)
        slots = np.empty_like(old.slots)
        values = np.empty_like(old.values)
        transpose(old.offsets, old.slots, old.values, offsets, slots, values)
        return Ragged(offsets[:-1], slots, values)
