"""Random samples of labelled rows, in which a rare yes is still well represented."""

import math
from dataclasses import replace

import numpy as np

from propsage.questions import Labelled
from propsage.tasks import Task

_RARE = 0.1  # a draw holds at least this share of yes, if there are that many


def draw(rows: Labelled, count: int, task: Task, generator: np.random.Generator) -> Labelled:
    """Some rows, in random order. A rare yes is drawn more often and weighs less, so the loss is not biased."""
    order = generator.permutation(len(rows))
    if count >= len(rows) or task.kind != "binary" or rows.truth.mean() >= _RARE:
        return rows.take(order[:count])
    yes, no = (order[rows.truth[order, 0] == side] for side in (1, 0))
    taken = min(len(yes), math.ceil(count * _RARE))
    picks = generator.permutation(np.concatenate([yes[:taken], no[: count - taken]]))
    stands_for = np.where(rows.truth[picks, 0], len(yes) / max(taken, 1), len(no) / max(count - taken, 1))
    return replace(rows.take(picks), weights=(rows.weights[picks] * stands_for).astype(np.float32))
