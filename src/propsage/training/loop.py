"""Gradient steps, validation, and the choice of the best epoch."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from propsage import tasks
from propsage.bundle import Description, Run
from propsage.config import Settings
from propsage.errors import SettingError
from propsage.nn.network import Blend, Network
from propsage.nn.threads import torch_on_one_thread
from propsage.prediction import Labelled
from propsage.progress import Epoch, Watcher
from propsage.sampling import Sampler
from propsage.training.steps import Steps, Validation

_SHARES = 0.5, 0.25, 0.75, 0.0, 1.0  # few, since few rows may be choosing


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
    validation = Validation(sampler, held, description.task, settings, description.seed)
    steps = Steps(sampler, rows, description.task, settings, epochs is not None, description.seed)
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
        share = choose_share(description.task, outputs[0], outputs[1], validation.rows)
        blend.shares.copy_(torch.tensor([share, 1 - share]))
    blend.eval()
    return tuple(
        Run(names[not (member.levels or member.rounds)], share, *run)
        for member, share, run in zip(settings.members, blend.shares.tolist(), found, strict=True)
    )


def choose_share(task: tasks.Task, first: Tensor, second: Tensor, rows: Labelled) -> float:
    """The first's share of the blend with the least loss."""
    return min(_SHARES, key=lambda share: tasks.loss(task, second.lerp(first, share), rows.truth, rows.weights).item())


def _train_one(
    network: Network,
    description: Description,
    steps: Steps,
    validation: Validation,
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
        for step, (batch, rows) in enumerate(steps.epoch(network.partitioned), 1):
            optimizer.zero_grad()
            loss = tasks.loss(task, network(batch), rows.truth, rows.weights)
            loss.backward()
            optimizer.step()
            total, taken = total + loss.item(), taken + 1
            if settings.average:
                _move(kept, live, max(1 - settings.average, 2 / (taken + 1)))
            watcher.step(len(history) + step / steps.per_epoch, planned)
        outputs = validation.outputs(averaged)
        held_loss = tasks.loss(task, outputs, validation.rows.truth, validation.rows.weights).item()
        if not math.isfinite(held_loss):
            if best:
                break
            raise SettingError(f"Training diverged. Try a lower --set learning_rate than {settings.learning_rate}.")
        score = tasks.headline(task, tasks.activate(task, outputs), validation.rows.truth)
        history.append(Epoch(len(history) + 1, total / steps.per_epoch, held_loss, *score))
        watcher.epoch(history[-1])
        if held_loss < best_loss - 1e-5:
            best, best_loss, best_weights = len(history), held_loss, [weight.clone() for weight in kept]
    _move(kept, best_weights, 1)
    return averaged, history, best


def _move(kept: list[Tensor], live: list[Tensor], share: float) -> None:
    for old, new in zip(kept, live, strict=True):
        old.lerp_(new, share) if share < 1 and old.is_floating_point() else old.copy_(new)
