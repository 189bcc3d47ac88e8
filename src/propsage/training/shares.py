"""The shares of a blend, as the validation rows choose them."""

import numpy as np
import torch
from torch import Tensor

from propsage.questions import Labelled
from propsage.tasks import Task
from propsage.training import losses

_SHARES = 0.5, 0.25, 0.75, 0.0, 1.0  # few, since few rows may be choosing
_SLOPES = 1.0, 0.5, 0.6, 0.7, 0.85, 1.2, 1.4


def best_share(task: Task, first: np.ndarray, second: np.ndarray, rows: Labelled) -> float:
    """The first's share of the blend whose loss is least."""
    tried = _losses_by_share(task, first, second, rows)
    return min(tried, key=lambda share: tried[share].mean())


def choose_share(task: Task, first: np.ndarray, second: np.ndarray, rows: Labelled) -> float:
    """The first's share of the blend: the most even one whose loss is within a standard error of the least."""
    tried = _losses_by_share(task, first, second, rows)
    best = min(tried.values(), key=torch.mean)
    for share, row_losses in tried.items():
        excess = row_losses - best
        if excess.mean() <= excess.std(correction=0) / len(excess) ** 0.5:
            return share
    return _SHARES[0]


def choose_shares(task: Task, outputs: list[np.ndarray], rows: Labelled) -> list[float]:
    """Weigh each network against the blend of those before it."""
    shares = [1.0]
    blended = outputs[0]
    for more in outputs[1:]:
        share = choose_share(task, more, blended, rows)
        shares = [*(earlier * (1 - share) for earlier in shares), share]
        blended = share * more + (1 - share) * blended
    return shares


def _losses_by_share(task: Task, first: np.ndarray, second: np.ndarray, rows: Labelled) -> dict[float, Tensor]:
    """Each row's weighted loss. Calibration comes later, so a part gains nothing just by toning the other down."""
    slopes = _SLOPES[:1] if task.kind == "regression" else _SLOPES

    def losses_at(share: float) -> Tensor:
        blended = torch.from_numpy(share * first + (1 - share) * second)
        return min((losses.weighted_losses(task, blended * slope, rows) for slope in slopes), key=torch.mean)

    return {share: losses_at(share) for share in _SHARES}
