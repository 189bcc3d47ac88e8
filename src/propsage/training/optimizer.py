"""AdamW and RMSprop, through torch's functions. Its optimizer classes load its compiler, which takes a second."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.rmsprop import rmsprop

from propsage.config import Settings


class Optimizer:
    """Takes steps with torch's default constants. A weight that has no gradient is left as it is."""

    def __init__(self, weights: Sequence[Tensor], settings: Settings) -> None:
        self._weights = list(weights)
        self._settings = settings
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        is_fused = settings.optimizer == "adam"
        self._counts = [torch.zeros((), device=weight.device if is_fused else "cpu") for weight in weights]

    @property
    def state(self) -> list[Tensor]:
        """All that it remembers. Copying into these resumes it."""
        return [*self._means, *self._squares, *self._counts]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        moved = [place for place, weight in enumerate(self._weights) if weight.grad is not None]
        if not moved:
            return
        weights, means, squares, counts = (
            [tensors[place] for place in moved] for tensors in (self._weights, self._means, self._squares, self._counts)
        )
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        shared: dict[str, Any] = {
            "lr": learning_rate,
            "weight_decay": self._settings.weight_decay,
            "eps": 1e-8,
            "maximize": False,
        }
        if self._settings.optimizer == "rmsprop":
            options: dict = {"foreach": True, "alpha": 0.99, "momentum": 0, "centered": False}
            rmsprop(weights, gradients, squares, [], [], counts, **shared, **options)
        else:
            options = {"fused": True, "amsgrad": False, "beta1": 0.9, "beta2": 0.999}
            adamw(weights, gradients, means, squares, [], counts, **shared, **options)
