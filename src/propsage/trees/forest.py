"""Boosted trees over window summaries, kept as LightGBM's text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Trees:
    share: float  # of the model's outputs; the networks have the rest
    columns: tuple[int, ...]  # the summaries that they read
    forests: tuple[tuple[str, ...], ...]  # averaged; each has one booster, or one per class of a multi-label task

    @cached_property
    def _boosters(self) -> list[list[Any]]:
        import lightgbm  # slow to import, and undated models never need it

        return [[lightgbm.Booster(model_str=text) for text in forest] for forest in self.forests]

    def outputs(self, summaries: np.ndarray) -> np.ndarray:
        """float32 [examples, outputs], on the network's scale, from the summaries in `columns`."""
        found = [
            np.column_stack([booster.predict(summaries, raw_score=True, num_threads=1) for booster in forest])
            for forest in self._boosters
        ]
        return np.mean(found, 0).astype(np.float32)

    def blend(self, own: np.ndarray, networks: np.ndarray) -> np.ndarray:
        return self.share * own + (1 - self.share) * networks
