"""Gradient steps, validation, and the choice of the best epoch."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from propsage import prediction, tasks
from propsage.batch import Batch, Examples
from propsage.bundle import Description, Run
from propsage.config import Settings
from propsage.errors import SettingError
from propsage.nn.network import Blend, Network
from propsage.nn.threads import torch_on_one_thread
from propsage.progress import Epoch, Watcher
from propsage.sampling import Sampler, hide_labels

_SHARES = 0.5, 0.25, 0.75, 0.0, 1.0  # few, since few rows may be choosing
_MOST_KEPT = 4096  # up to this many validation examples are sampled once, not in every epoch


@dataclass(frozen=True, eq=False)
class Labelled:
    examples: Examples
    truth: np.ndarray  # float32 [examples, outputs]

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.examples.take(rows), self.truth[rows])


class _Steps:
    """Yields the batches of one epoch after another, each with the roots to learn from and their labels."""

    def __init__(self, sampler: Sampler, train: Labelled, settings: Settings, exact: bool, seed: int) -> None:
        self.sampler, self.train, self.settings = sampler, train, settings
        self.generator = np.random.default_rng(seed)
        self.whole = sampler.batch(train.examples) if sampler.scope.whole else None
        count = len(train.truth)
        self.size = count if exact else min(count, settings.epoch_size or count)
        self.per_epoch = 1 if self.whole else math.ceil(self.size / settings.batch_size)
        self.waiting = np.empty(0, np.int64)

    def epoch(self, partitioned: bool) -> Iterator[tuple[Batch, np.ndarray]]:
        if self.whole is not None:
            yield self._mask(self._forget(self.whole) if partitioned else self.whole)
            return
        if len(self.waiting) < self.size:
            self.waiting = np.append(self.waiting, self.generator.permutation(len(self.train.truth)))
        rows, self.waiting = np.split(self.waiting, [self.size])
        groups = np.array_split(rows, self.per_epoch)
        sampled = prediction.batches(self.sampler, map(self.train.examples.take, groups))
        for batch, group in zip(sampled, groups, strict=True):
            yield self._forget(batch) if partitioned else batch, self.train.truth[group]

    def _forget(self, batch: Batch) -> Batch:
        """Treat some nodes as new, so that the model learns to rely on a vote as it will have to later."""
        if not self.settings.forget:
            return batch
        fitted = np.where(
            self.generator.random((len(batch.nodes), 1)) < self.settings.forget, np.int16(-1), batch.fitted
        )
        return replace(batch, starts=self.sampler.starts(batch.topology, fitted))

    def _mask(self, batch: Batch) -> tuple[Batch, np.ndarray]:
        """In a shared graph a label is either an input or a thing to predict, never both in one step."""
        if not self.sampler.scope.labels:
            return batch, self.train.truth
        count = len(batch.roots)
        asked = self.generator.permutation(count)[: math.ceil(count * (1 - self.settings.shown))]
        hidden = np.zeros(len(batch.nodes), bool)
        hidden[batch.roots[asked]] = True
        return replace(hide_labels(batch, hidden), roots=batch.roots[asked]), self.train.truth[asked]


class _Validation:
    def __init__(self, sampler: Sampler, held: Labelled, settings: Settings, seed: int) -> None:
        if not sampler.scope.whole and len(held.truth) > settings.epoch_size // 2 > 0:
            held = held.take(
                np.sort(np.random.default_rng(seed).permutation(len(held.truth))[: settings.epoch_size // 2])
            )
        self.sampler, self.truth = sampler, held.truth
        self.groups = [held.examples] if sampler.scope.whole else prediction.in_groups(held.examples)
        self.kept = (
            list(map(sampler.batch, self.groups)) if sampler.scope.whole or len(held.truth) <= _MOST_KEPT else None
        )

    @torch.no_grad()
    def outputs(self, network: Network) -> Tensor:
        network.eval()
        return torch.cat([network(batch) for batch in self.kept or prediction.batches(self.sampler, self.groups)]).cpu()


def _optimizer(parameters: Iterable[Tensor], settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(parameters, settings.learning_rate, weight_decay=settings.weight_decay, foreach=True)
    return torch.optim.AdamW(parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)


@contextmanager
def _seeded(seed: int, device: str) -> Iterator[None]:
    """A GPU adds in no fixed order unless it is asked to. The caller's own state is put back afterwards."""
    strict, lenient = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    with torch.random.fork_rng(devices=[] if device == "cpu" else None):
        torch.default_generator.manual_seed(seed)
        if device == "cpu":
            yield
            return
        torch.cuda.manual_seed(seed)
        torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(strict, warn_only=lenient)


@torch_on_one_thread()
def train(
    blend: Blend,
    description: Description,
    sampler: Sampler,
    rows: Labelled,
    held: Labelled,
    epochs: int | None,
    watcher: Watcher,
) -> tuple[Run, ...]:
    """Leave each network of the blend as it was at its best epoch, and weight them by the validation rows."""
    settings = description.settings
    validation = _Validation(sampler, held, settings, description.seed)
    steps = _Steps(sampler, rows, settings, epochs is not None, description.seed)
    names, found, outputs = ("with PropInit", "without PropInit"), [], []
    with _seeded(description.seed, settings.device), torch.enable_grad():
        for place, network in enumerate(list(blend.members)):
            assert isinstance(network, Network)
            watcher.stage(f"Training network {place + 1} of {len(blend.members)}")
            trained, history, best = _train_one(network, description, steps, validation, epochs, watcher)
            outputs.append(validation.outputs(trained))
            blend.members[place] = trained.cpu()
            found.append((best, tuple(history)))
    if len(outputs) == 2:
        share = choose_share(description.task, outputs[0], outputs[1], validation.truth)
        blend.shares.copy_(torch.tensor([share, 1 - share]))
    blend.eval()
    return tuple(
        Run(names[not (member.levels or member.rounds)], share, *run)
        for member, share, run in zip(settings.members, blend.shares.tolist(), found, strict=True)
    )


def choose_share(task: tasks.Task, first: Tensor, second: Tensor, truth: np.ndarray) -> float:
    """The first's share of the blend with the least loss."""
    return min(_SHARES, key=lambda share: tasks.loss(task, second.lerp(first, share), torch.from_numpy(truth)).item())


def _train_one(
    network: Network,
    description: Description,
    steps: _Steps,
    validation: _Validation,
    epochs: int | None,
    watcher: Watcher,
) -> tuple[Network, list[Epoch], int]:
    """The network as it was at its best epoch, every epoch's record, and that epoch's number."""
    settings, task = description.settings, description.task
    network.to(settings.device)
    with torch.no_grad():
        network.decoder.bias.copy_(tasks.starting_outputs(task))
        if network.tally is not None:
            network.tally.overall.copy_(torch.tensor(task.prior))
    optimizer = _optimizer(network.parameters(), settings)
    averaged = copy.deepcopy(network) if settings.average else network
    live, kept = list(network.state_dict().values()), list(averaged.state_dict().values())
    history: list[Epoch] = []
    best, best_loss, best_weights, taken = 0, math.inf, kept, 0
    while len(history) < (planned := epochs or min(settings.max_epochs, best + settings.patience)):
        network.train()
        total = 0.0
        for step, (batch, truth) in enumerate(steps.epoch(network.partitioned), 1):
            optimizer.zero_grad()
            loss = tasks.loss(task, network(batch), torch.from_numpy(truth).to(settings.device))
            loss.backward()
            optimizer.step()
            total, taken = total + loss.item(), taken + 1
            if settings.average:
                _move(kept, live, max(1 - settings.average, 2 / (taken + 1)))
            watcher.step(len(history) + step / steps.per_epoch, planned)
        outputs = validation.outputs(averaged)
        held_loss = tasks.loss(task, outputs, torch.from_numpy(validation.truth)).item()
        if not math.isfinite(held_loss):
            if best:
                break
            raise SettingError(f"Training diverged. Try a lower --set learning_rate than {settings.learning_rate}.")
        score = tasks.headline(task, tasks.activate(task, outputs), validation.truth)
        history.append(Epoch(len(history) + 1, total / steps.per_epoch, held_loss, *score))
        watcher.epoch(history[-1])
        if held_loss < best_loss - 1e-5:
            best, best_loss, best_weights = len(history), held_loss, [weight.clone() for weight in kept]
    _move(kept, best_weights, 1)
    return averaged, history, best


def _move(kept: list[Tensor], live: list[Tensor], share: float) -> None:
    for old, new in zip(kept, live, strict=True):
        old.lerp_(new, share) if share < 1 and old.is_floating_point() else old.copy_(new)
