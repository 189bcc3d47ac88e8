"""95% intervals from a seeded bootstrap, which resamples whole entities where their rows rise and fall together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from propsage.arrays.ragged import Ragged, group
from propsage.graph import Layout
from propsage.tasks import Metrics

MOST_DRAWS = 400
FEWEST_ENTITIES = 20  # that are worth resampling
_WORTH_RESAMPLING = 1.25  # the design effect: how many times the variance is that of independent rows


class Clusters(NamedTuple):
    link: str
    numbers: np.ndarray  # int64 [rows]: each row's entity, from 0


def find_clusters(parents: Ragged, truth: np.ndarray, layout: Layout) -> Clusters | None:
    """The link whose entities' labels are most alike, if they are enough so to widen an interval."""
    deviations = truth - truth.mean(0)
    alone = float(np.square(deviations).sum())
    best = None
    largest = _WORTH_RESAMPLING * alone
    for link in np.unique(parents.slots):
        entities = -1 - np.arange(len(truth))  # a row with no parent is an entity of its own
        entities[parents.rows[parents.slots == link]] = parents.values[parents.slots == link]
        distinct, numbers = np.unique(entities, return_inverse=True)
        totals = np.zeros((len(distinct), truth.shape[1]))
        np.add.at(totals, numbers, deviations)
        together = float(np.square(totals).sum())
        if len(distinct) >= FEWEST_ENTITIES and together > largest:
            # Numbered by first appearance, so that the draws do not depend on node numbers.
            order = np.argsort(np.argsort(np.unique(numbers, return_index=True)[1]))
            best = Clusters(layout.links[link].name, order[numbers])
            largest = together
    return best


def bootstrap(
    measure: Callable[[np.ndarray], Metrics],
    shape: tuple[int, ...],
    clusters: Clusters | None,
    most_draws: int = MOST_DRAWS,
) -> dict[str, tuple[float, float]]:
    """Each metric's interval. `measure` gives the metrics of some rows, of labels that have this shape."""
    generator = np.random.default_rng(0)
    count = shape[0]
    members = None
    if clusters is not None:
        count = int(clusters.numbers.max()) + 1
        offsets, order = group(clusters.numbers, count)
        members = Ragged(offsets, order.astype(np.int32), order)
    draws = []
    for _ in range(int(np.clip(4_000_000 // np.prod(shape), 40, most_draws))):
        picks = generator.integers(count, size=count)
        draws.append(measure(picks if members is None else members.take(picks).values))
    columns = {name: [value for draw in draws if (value := draw[name]) is not None] for name in draws[0]}
    return {name: tuple(np.quantile(column, [0.025, 0.975]).tolist()) for name, column in columns.items() if column}
