"""Gradient steps, validation, and the choice of the best epoch."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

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
_SLOPES = 1.0, 0.5, 0.6, 0.7, 0.85, 1.2, 1.4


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
    found, outputs = [], []
    with _seeded(description.seed, settings.device), torch.enable_grad():
        for place, network in enumerate(list(blend.members)[: blend.originals]):
            assert isinstance(network, Network)
            watcher.stage(f"Training network {place + 1} of {blend.originals}")
            trained, history, best = _train_one(network, description, steps, validation, epochs, watcher)
            outputs.append(validation.outputs(trained))
            blend.members[place] = trained.cpu()
            found.append((best, tuple(history)))
    shares, blended = [1.0], outputs[0]
    for more in outputs[1:]:
        share = choose_share(description.task, more, blended, validation.rows)
        shares, blended = [*(earlier * (1 - share) for earlier in shares), share], blended.lerp(more, share)
    blend.shares[: blend.originals] = torch.tensor(shares)
    blend.eval()
    return tuple(Run(name, share, *run) for name, share, run in zip(settings.members, shares, found, strict=True))


@torch_on_one_thread()
def train_twins(
    blend: Blend, description: Description, sampler: Sampler, rows: Labelled, runs: Sequence[Run], watcher: Watcher
) -> Blend:
    """A copy in which each network in use shares its part with twins, trained for as long, on all these rows."""
    blend, settings = copy.deepcopy(blend), description.settings
    steps = Steps(sampler, rows, description.task, settings, False, description.seed + 1)
    with _seeded(description.seed + 1, settings.device), torch.enable_grad():
        for place in range(len(runs), len(blend.members)):
            twin, run = blend.members[place], runs[place % len(runs)]
            assert isinstance(twin, Network)
            if run.share:
                watcher.stage(f"Training the network {run.name} again, with the validation rows")
                learner, epochs = Learner(twin, description, steps), math.ceil(run.best_epoch * 1.15)
                for done in range(epochs):
                    learner.epoch(partial(watcher.step, planned=epochs), done)
                blend.members[place] = learner.averaged.cpu()
    blend.shares.copy_(blend.shares[: len(runs)].repeat(1 + settings.twins) / (1 + settings.twins))
    return blend.eval()


def choose_share(task: tasks.Task, first: Tensor, second: Tensor, rows: Labelled) -> float:
    """The first's share of the blend: the most even one whose loss is within a standard error of the least."""
    weights = torch.from_numpy(rows.weights / (rows.weights.mean() or 1))

    def losses_at(share: float) -> Tensor:
        """Calibration comes later, so a part gains nothing just by toning the other down."""
        blended, slopes = second.lerp(first, share), _SLOPES[: 1 if task.kind == "regression" else None]
        return min((tasks.row_losses(task, blended * slope, rows.truth) * weights for slope in slopes), key=torch.mean)

    losses = {share: losses_at(share) for share in _SHARES}
    best = min(losses.values(), key=lambda found: found.mean().item())
    gaps = {share: found - best for share, found in losses.items()}
    return next((share for share, gap in gaps.items() if gap.mean() <= gap.std(correction=0) / len(gap) ** 0.5), 0.5)


class Learner:
    """A network in training, and the running mean of its weights."""

    def __init__(self, network: Network, description: Description, steps: Steps) -> None:
        self.network, self.settings, self.task, self.steps = network, description.settings, description.task, steps
        network.to(self.settings.device)
        with torch.no_grad():
            network.decoder.bias.copy_(tasks.starting_outputs(self.task))
            if network.tally is not None:
                network.tally.overall.copy_(torch.tensor(self.task.prior))
        self.optimizer, self.taken = _optimizer(network.parameters(), self.settings), 0
        self.averaged = copy.deepcopy(network) if self.settings.average else network
        self.live, self.kept = list(network.state_dict().values()), list(self.averaged.state_dict().values())

    def epoch(self, report: Callable[[float], None], done: int) -> float:
        """The mean loss. `report` is told how many epochs are done, with part of this one."""
        self.network.train()
        total = 0.0
        for step, (batch, rows) in enumerate(self.steps.epoch(self.network), 1):
            self.optimizer.zero_grad()
            loss = tasks.loss(self.task, self.network(batch), rows.truth, rows.weights)
            loss.backward()
            self.optimizer.step()
            total, self.taken = total + loss.item(), self.taken + 1
            if self.settings.average:
                _move(self.kept, self.live, max(1 - self.settings.average, 2 / (self.taken + 1)))
            report(done + step / self.steps.per_epoch)
        return total / self.steps.per_epoch


def _train_one(
    network: Network,
    description: Description,
    steps: Steps,
    validation: Validation,
    epochs: int | None,
    watcher: Watcher,
) -> tuple[Network, list[Epoch], int]:
    """The network as it was at its best epoch, every epoch's record, and that epoch's number."""
    settings, task, learner = description.settings, description.task, Learner(network, description, steps)
    averaged, kept = learner.averaged, learner.kept
    history: list[Epoch] = []
    best, best_loss, best_weights = 0, math.inf, kept
    while len(history) < (planned := epochs or min(settings.max_epochs, best + settings.patience)):
        loss = learner.epoch(partial(watcher.step, planned=planned), len(history))
        outputs = validation.outputs(averaged)
        held_loss = tasks.loss(task, outputs, validation.rows.truth, validation.rows.weights).item()
        if not math.isfinite(held_loss):
            if best:
                break
            raise SettingError(f"Training diverged. Try a lower --set learning_rate than {settings.learning_rate}.")
        score = tasks.headline(task, tasks.activate(task, outputs), validation.rows.truth)
        history.append(Epoch(len(history) + 1, loss, held_loss, *score))
        watcher.epoch(history[-1])
        if held_loss < best_loss - 1e-5:
            best, best_loss, best_weights = len(history), held_loss, [weight.clone() for weight in kept]
    _move(kept, best_weights, 1)
    return averaged, history, best


def _move(kept: list[Tensor], live: list[Tensor], share: float) -> None:
    for old, new in zip(kept, live, strict=True):
        old.lerp_(new, share) if share < 1 and old.is_floating_point() else old.copy_(new)
