"""How a ranker's trees are grown. Each pair is judged alone, which ranks as well as LambdaMART, and sooner."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from propsage.kernels.launch import threads
from propsage.questions import WindowRanking
from propsage.training.job import Job
from propsage.training.ranker_pairs import Pairs
from propsage.trees.trainer import Booster, boost

_MOST_ROUNDS = 150  # at medium effort. Every candidate of every answer passes through all the trees
_PATIENCE = 20
_MANY_PAIRS = 100_000
# Where windows overlap, each link is the answer of several examples, and trees would learn to single out its entity.
# Random thresholds and few features for each tree prevent that, and more and larger trees make up for them.
_FOR_WINDOWS = {"extra_trees": True, "feature_fraction": 0.3, "num_leaves": 63, "learning_rate": 0.06}


@dataclass(frozen=True)
class Recipe:
    params: dict[str, Any]  # LightGBM's
    rounds: int
    has_windows: bool

    def train(self, pairs: Pairs, held: Pairs) -> Future[Booster]:
        """Stop once the held-out pairs gain no more."""
        check = (held.features, held.labels, self._weights(held), None) if held.labels.any() else None
        weights = self._weights(pairs)
        return boost(
            self.params, pairs.features, pairs.labels, self.rounds, weights=weights, check=check, patience=_PATIENCE
        )

    def retrain(self, pairs: Pairs, first: Booster) -> Future[Booster]:
        """On more pairs, for a little longer than was best before."""
        rounds = round(1.1 * first.best_iteration)
        return boost(self.params, pairs.features, pairs.labels, rounds, weights=self._weights(pairs))

    def _weights(self, pairs: Pairs) -> np.ndarray:
        """For windows, later dates count for more, and so do examples with many links, as they do in MAP."""
        if not self.has_windows:
            return pairs.weights
        lateness = np.sort(pairs.times).searchsorted(pairs.times, "right") / len(pairs.times)
        return (np.sqrt(pairs.weights) * (0.2 + 2 * lateness**2)).astype(np.float32)


def choose_recipe(job: Job, pairs: Pairs) -> Recipe:
    is_large = len(pairs.labels) > _MANY_PAIRS
    has_windows = is_large and isinstance(job.problem.question, WindowRanking)
    params = {
        "objective": "binary",
        "learning_rate": 0.1,
        "num_leaves": 31,
        "min_data_in_leaf": int(np.clip(pairs.labels.sum() // 50, 5, 300 if has_windows else 100)),
        "lambda_l2": 10,
        "feature_fraction": 0.5,
        "max_bin": 63,
        "bin_construct_sample_cnt": 50_000,
        "force_col_wise": True,
        "deterministic": True,
        "seed": job.seed % 2**31,
        "num_threads": threads() if is_large else 1,
    }
    rounds = _MOST_ROUNDS * max(job.settings.effort_scale, 0.5)
    if has_windows:
        return Recipe(params | _FOR_WINDOWS, round(rounds * 4 / 3), has_windows=True)
    return Recipe(params, round(rounds), has_windows=False)
