"""One network in training: its gradient steps, the running mean of its weights, and its best epoch so far."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import astuple

import torch
from torch import Tensor

from propsage import tasks
from propsage.bundle import Description
from propsage.cluster import Team
from propsage.config import Settings
from propsage.nn.layers import Dropout
from propsage.nn.network import Network
from propsage.progress import Epoch
from propsage.training import losses
from propsage.training.checkpoints import State
from propsage.training.steps import Step, Steps


def _optimizer(parameters: Iterable[Tensor], settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(parameters, settings.learning_rate, weight_decay=settings.weight_decay, foreach=True)
    return torch.optim.AdamW(parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)


def find_gradients(network: Network, task: tasks.Task, step: Step, team: Team) -> float:
    """Leave in the network the gradients of the whole team's loss, and return that."""
    network.zero_grad()
    loss = losses.loss(task, network(step.batch), step.rows.truth, step.rows.weights)
    if team.size == 1:
        loss.backward()
        return loss.item()
    (loss * step.share).backward()
    # A relation that no worker's batch has leaves its weights with no gradient, as it does in one process.
    weights, means = list(network.parameters()), [kept for kept in network.buffers() if kept.is_floating_point()]
    parts = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    parts += [kept / team.size for kept in means]
    parts.append(torch.tensor([*(weight.grad is not None for weight in weights), loss.item() * step.share]))
    *sums, used = team.add_up(torch.cat([part.flatten() for part in parts])).split([part.numel() for part in parts])
    for weight, total, count in zip(weights, sums, used.tolist(), strict=False):
        weight.grad = total.view_as(weight) if count else None
    for kept, total in zip(means, sums[len(weights) :], strict=True):
        kept.copy_(total.view_as(kept))
    return used[-1].item()


class Learner:
    def __init__(self, network: Network, description: Description, steps: Steps, saved: State | None) -> None:
        self._network, self._settings, self._task, self._steps = network, description.settings, description.task, steps
        network.to(self._settings.device)
        with torch.no_grad():
            network.decoder.bias.copy_(losses.starting_outputs(self._task))
            if network.tally is not None:
                network.tally.overall.copy_(torch.tensor(self._task.prior))
        self._optimizer = _optimizer(network.parameters(), self._settings)
        self.averaged = copy.deepcopy(network) if self._settings.average else network
        self._live, self._kept = list(network.state_dict().values()), list(self.averaged.state_dict().values())
        self._best = [weight.clone() for weight in self._kept]
        self._dropouts = [module for module in network.modules() if isinstance(module, Dropout)]
        self.history: list[Epoch] = []
        self.epochs = self.best_epoch = self._taken = 0
        if saved is not None:
            self._resume(*saved)

    def epoch(self, report: Callable[[float], None]) -> float:
        """The mean loss. `report` is told how many epochs are done, with part of this one."""
        self._network.train()
        total = 0.0
        for done, step in enumerate(self._steps.epoch(self._network), 1):
            total += find_gradients(self._network, self._task, step, self._steps.team)
            self._optimizer.step()
            self._taken += 1
            if self._settings.average:
                _move(self._kept, self._live, max(1 - self._settings.average, 2 / (self._taken + 1)))
            report(self.epochs + done / self._steps.per_epoch)
        self.epochs += 1
        return total / self._steps.per_epoch

    def record(self, epoch: Epoch) -> None:
        least = self.history[self.best_epoch - 1].validation_loss if self.best_epoch else math.inf
        self.history.append(epoch)
        if epoch.validation_loss < least - 1e-5:
            self.best_epoch = len(self.history)
            _move(self._best, self._kept, 1)

    def at_its_best(self) -> Network:
        _move(self._kept, self._best, 1)
        return self.averaged

    def state(self) -> State:
        """All that later epochs depend on, random draws included."""
        tensors = {f"weight {at}": weight for at, weight in enumerate([*self._live, *self._kept, *self._best])}
        tensors |= {f"mask {at}": dropout.mask for at, dropout in enumerate(self._dropouts)}
        for at, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"moment {at} {name}": moment for name, moment in moments.items()}
        tensors["random cpu"] = torch.get_rng_state()
        if self._settings.device == "cuda":
            tensors["random cuda"] = torch.cuda.get_rng_state()
        counts, history = [self.epochs, self.best_epoch, self._taken], [*map(astuple, self.history)]
        return tensors, {"counts": counts, "history": history, "draws": self._steps.generator.bit_generator.state}

    def _resume(self, tensors: dict[str, Tensor], facts: dict) -> None:
        for at, weight in enumerate([*self._live, *self._kept, *self._best]):
            weight.copy_(tensors[f"weight {at}"])
        for at, dropout in enumerate(self._dropouts):
            dropout.mask = tensors[f"mask {at}"].to(self._settings.device)
        moments: dict[int, dict[str, Tensor]] = {}
        for kind, number, *name in map(str.split, tensors):
            if kind == "moment":
                moments.setdefault(int(number), {})[name[0]] = tensors[f"moment {number} {name[0]}"]
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        torch.set_rng_state(tensors["random cpu"])
        if "random cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random cuda"])
        self.epochs, self.best_epoch, self._taken = facts["counts"]
        self.history, self._steps.generator.bit_generator.state = (
            [Epoch(*one) for one in facts["history"]],
            facts["draws"],
        )


def _move(kept: list[Tensor], live: list[Tensor], share: float) -> None:
    for old, new in zip(kept, live, strict=True):
        old.lerp_(new, share) if share < 1 and old.is_floating_point() else old.copy_(new)
