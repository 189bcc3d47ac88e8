"""How a network reads an example's summaries."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from propsage.nn.layers import Dropout

_QUANTILES = 0, 0.02, 0.1, 0.25, 0.4, 0.55, 0.7, 0.82, 0.92, 0.98, 1
_PIECES = len(_QUANTILES) - 1


class SummaryReader(nn.Module):
    """Gives each summary a piecewise-linear curve (Gorishniy et al. 2022), and mixes them in two layers."""

    columns: Tensor
    knots: Tensor
    scales: Tensor

    def __init__(self, count: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(count, dtype=torch.int64))
        self.register_buffer("knots", torch.zeros(count, _PIECES + 1))
        self.register_buffer("scales", torch.ones(count, 1))
        self.first = nn.Linear(count * (_PIECES + 1), 2 * width)
        self.second = nn.Linear(2 * width, 2 * width)
        self.last = nn.Linear(2 * width, width)
        self.dropout = Dropout(dropout)

    def adapt(self, gains: np.ndarray, sample: np.ndarray) -> None:
        """Read the summaries that trees gain most from, and bend their curves at the quantiles of a sample.

        Each is scaled by its gain, so that the network learns from the best before it can overfit the others.
        """
        columns = np.argsort(-gains, kind="stable")[: len(self.columns)]
        self.columns.copy_(torch.from_numpy(columns))
        if gains.any():
            self.scales[:, 0] = torch.from_numpy(np.sqrt(gains[columns] / gains[columns].mean()))
        for place, values in enumerate(sample[:, columns].T):
            self.knots[place] = torch.from_numpy(_knots(values[~np.isnan(values)]))

    def pieces(self, summaries: np.ndarray) -> Tensor:
        """[examples, the summaries that it reads, pieces + 1], from float32 [examples, the trees' summaries]."""
        values = torch.from_numpy(summaries).to(self.knots)[:, self.columns, None]
        lengths = self.knots.diff().clamp(min=1e-30)
        pieces = ((values - self.knots[:, :-1]) / lengths).clamp(0, 1) - 0.5
        return torch.cat([pieces.nan_to_num(0), values.isnan().to(pieces)], 2)

    def forward(self, pieces: Tensor) -> Tensor:
        """[examples, width]."""
        hidden = functional.silu(self.first((pieces * self.scales).flatten(1)))
        hidden = hidden + functional.silu(self.second(self.dropout(hidden)))
        return self.last(self.dropout(hidden))


def _knots(values: np.ndarray) -> np.ndarray:
    """Quantiles. A value that most rows share, such as a count of zero, takes up no more than one piece."""
    if not len(values):
        return np.zeros(_PIECES + 1)
    distinct, counts = np.unique(values, return_counts=True)
    thinned = np.repeat(distinct, counts.clip(max=len(values) // _PIECES + 1))
    return np.quantile(thinned.astype(np.float64), _QUANTILES).clip(-1e30, 1e30)
