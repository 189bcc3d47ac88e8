"""One network in training: its gradient steps, the running mean of its weights, and its best epoch so far."""

import copy
import math
from collections.abc import Callable
from dataclasses import astuple

import torch
from torch import Tensor

from propsage import tasks
from propsage.bundle import Description
from propsage.cluster import WorkerGroup
from propsage.config import Settings
from propsage.nn.layers import Dropout
from propsage.nn.network import Network
from propsage.progress import Epoch
from propsage.training import losses
from propsage.training.checkpoints import State
from propsage.training.optimizer import Optimizer
from propsage.training.steps import Step, Steps

# Multiples of the learning rate in a network that was warmed up on summaries. Its other weights have to catch up.
_WARMED_RATE = 0.25
_FRESH_RATE = 4
_CLEAR_GAIN = 2.5  # standard errors


def _optimizers(network: Network, settings: Settings) -> list[tuple[Optimizer, float]]:
    """One for each group of weights, with its learning rate."""
    warmed = network.summary_weights()
    fresh: list[Tensor] = [weight for weight in network.parameters() if not any(weight is one for one in warmed)]
    groups = [(fresh, _FRESH_RATE), (warmed, _WARMED_RATE)] if warmed else [(fresh, 1)]
    return [(Optimizer(weights, settings), settings.learning_rate * multiple) for weights, multiple in groups]


def find_gradients(network: Network, task: tasks.Task, step: Step, workers: WorkerGroup) -> float:
    """Leave in the network the gradients of all the workers' loss, and return that."""
    network.zero_grad()
    loss = losses.loss(task, network(step.batch), step.rows.truth, step.rows.weights)
    if workers.size == 1:
        loss.backward()
        return loss.item()
    (loss * step.share).backward()
    return _sum_over_workers(network, loss.item() * step.share, workers)


def _sum_over_workers(network: Network, loss: float, workers: WorkerGroup) -> float:
    """In one exchange, sum the gradients and the loss, and average the buffers, such as batch norm's statistics."""
    weights = list(network.parameters())
    buffers = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
    parts = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    parts += [buffer / workers.size for buffer in buffers]
    parts.append(torch.tensor([float(weight.grad is not None) for weight in weights]))
    parts.append(torch.tensor([loss]))
    flat = workers.all_reduce(torch.cat([part.flatten() for part in parts]))
    *sums, gradient_counts, total_loss = flat.split([part.numel() for part in parts])
    for weight, total, count in zip(weights, sums[: len(weights)], gradient_counts.tolist(), strict=True):
        # A relation that no worker's batch has leaves its weights with no gradient, as it does in one process.
        weight.grad = total.view_as(weight) if count else None
    for buffer, mean in zip(buffers, sums[len(weights) :], strict=True):
        buffer.copy_(mean.view_as(buffer))
    return total_loss.item()


class Learner:
    """Trains a network an epoch at a time, from its start or from a `saved` state."""

    def __init__(self, network: Network, description: Description, steps: Steps, saved: State | None) -> None:
        self._network = network
        self._settings = description.settings
        self._task = description.task
        self._steps = steps
        network.to(self._settings.device)
        self._optimizers = _optimizers(network, self._settings)
        self.averaged = copy.deepcopy(network) if self._settings.average else network
        self._weights = list(network.state_dict().values())
        self._averages = list(self.averaged.state_dict().values())
        self._best = [weight.clone() for weight in self._averages]
        self._dropouts = [module for module in network.modules() if isinstance(module, Dropout)]
        self.history: list[Epoch] = []
        self.epochs = 0
        self.best_epoch = 0
        self.last_clear_gain = 0  # the last epoch that beat the best before it by more than chance would
        self._best_losses = torch.empty(0)
        self._steps_taken = 0
        if saved is not None:
            self._resume(*saved)

    def epoch(self, report: Callable[[float], None]) -> float:
        """Train for an epoch, and return its mean loss. `report` is told the epochs done after each step."""
        self._network.train()
        total = 0.0
        for done, step in enumerate(self._steps.epoch(self._network), 1):
            total += find_gradients(self._network, self._task, step, self._steps.workers)
            for optimizer, learning_rate in self._optimizers:
                optimizer.step(learning_rate)
            self._steps_taken += 1
            if self._settings.average:
                _move_toward(
                    self._averages, self._weights, max(1 - self._settings.average, 2 / (self._steps_taken + 1))
                )
            report(self.epochs + done / self._steps.per_epoch)
        self.epochs += 1
        return total / self._steps.per_epoch

    def record(self, epoch: Epoch, row_losses: Tensor) -> None:
        """Add an epoch to the history, and remember its weights if its validation loss is the least so far."""
        least = self.history[self.best_epoch - 1].validation_loss if self.best_epoch else math.inf
        self.history.append(epoch)
        if epoch.validation_loss >= least - 1e-5:
            return
        if not self.best_epoch or _is_clear(self._best_losses - row_losses):
            self.last_clear_gain = len(self.history)
        self.best_epoch = len(self.history)
        self._best_losses = row_losses
        _move_toward(self._best, self._averages, 1)

    def at_its_best(self) -> Network:
        """The network, with the weights of its best epoch put back."""
        _move_toward(self._averages, self._best, 1)
        return self.averaged

    def state(self) -> State:
        """All that later epochs depend on, random draws included."""
        tensors = {f"weight {at}": weight for at, weight in enumerate(self._remembered)}
        tensors |= {f"mask {at}": dropout.mask for at, dropout in enumerate(self._dropouts)}
        tensors["best losses"] = self._best_losses
        tensors["random cpu"] = torch.get_rng_state()
        if self._settings.device == "cuda":
            tensors["random cuda"] = torch.cuda.get_rng_state()
        facts = {
            "epochs": self.epochs,
            "best_epoch": self.best_epoch,
            "last_clear_gain": self.last_clear_gain,
            "steps_taken": self._steps_taken,
            "history": [astuple(epoch) for epoch in self.history],
            "generator": self._steps.generator.bit_generator.state,
        }
        return tensors, facts

    @property
    def _remembered(self) -> list[Tensor]:
        moments = [tensor for optimizer, _ in self._optimizers for tensor in optimizer.state]
        return [*self._weights, *self._averages, *self._best, *moments]

    def _resume(self, tensors: dict[str, Tensor], facts: dict) -> None:
        for at, weight in enumerate(self._remembered):
            weight.copy_(tensors[f"weight {at}"])
        for at, dropout in enumerate(self._dropouts):
            dropout.mask = tensors[f"mask {at}"].to(self._settings.device)
        torch.set_rng_state(tensors["random cpu"])
        if "random cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random cuda"])
        self.epochs = facts["epochs"]
        self.best_epoch = facts["best_epoch"]
        self.last_clear_gain = facts["last_clear_gain"]
        self._best_losses = tensors["best losses"]
        self._steps_taken = facts["steps_taken"]
        self.history = [Epoch(*fields) for fields in facts["history"]]
        self._steps.generator.bit_generator.state = facts["generator"]


def _is_clear(gains: Tensor) -> bool:
    return bool(gains.mean() > _CLEAR_GAIN * gains.std(correction=0) / len(gains) ** 0.5)


def _move_toward(weights: list[Tensor], goals: list[Tensor], share: float) -> None:
    """Move weights, in place, a share of the way toward others. Counters are copied."""
    for weight, goal in zip(weights, goals, strict=True):
        if share < 1 and weight.is_floating_point():
            weight.lerp_(goal, share)
        else:
            weight.copy_(goal)
