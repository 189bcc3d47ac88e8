"""Tables that can say which rows they hold, as a 64-bit hash of each, and then give only some of those rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl


class Fingerprinted(Protocol):
    """A table that stays as it is while it is open. Equal rows have equal fingerprints."""

    @property
    def scheme(self) -> str:
        """All that fingerprints depend on but the values. Those of two schemes cannot be compared."""

    def fingerprints(self, expected: int) -> np.ndarray:
        """uint64 [rows], in any order. `expected` is roughly how many there were last time."""

    def fetch(self, wanted: np.ndarray | None) -> tuple[pl.DataFrame, np.ndarray]:
        """Every row that has a wanted fingerprint, or with None all rows; and the fingerprint of each."""


@dataclass(frozen=True, eq=False)
class FingerprintedFrame:
    """A table that has been read whole."""

    frame: pl.DataFrame

    @property
    def scheme(self) -> str:
        return f"Polars {pl.__version__}: {self.frame.schema}"

    def fingerprints(self, expected: int) -> np.ndarray:
        return self._hashes

    def fetch(self, wanted: np.ndarray | None) -> tuple[pl.DataFrame, np.ndarray]:
        return only_wanted(self.frame, self._hashes, wanted)

    @cached_property
    def _hashes(self) -> np.ndarray:
        return self.frame.hash_rows().to_numpy() if self.frame.height else np.empty(0, np.uint64)


def only_wanted(
    frame: pl.DataFrame, fingerprints: np.ndarray, wanted: np.ndarray | None
) -> tuple[pl.DataFrame, np.ndarray]:
    """`Fingerprinted.fetch`, from rows that are at hand."""
    if wanted is None:
        return frame, fingerprints
    is_wanted = pl.Series(fingerprints).is_in(pl.Series(wanted).implode())
    return frame.filter(is_wanted), fingerprints[is_wanted.to_numpy()]
