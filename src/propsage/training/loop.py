"""Trains the networks of a blend, chooses their epochs, and weighs them on the validation rows."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from propsage import evaluation, tasks
from propsage.bundle import Description, NetworkRun, build_network
from propsage.cluster import WorkerGroup
from propsage.errors import SettingError
from propsage.nn.network import Blend, Network
from propsage.nn.threads import torch_on_one_thread
from propsage.progress import Epoch, Watcher
from propsage.questions import Labelled
from propsage.training import losses
from propsage.training.checkpoints import Checkpoints
from propsage.training.job import NetworkJob
from propsage.training.learner import Learner
from propsage.training.steps import Steps, Validation

_SHARES = 0.5, 0.25, 0.75, 0.0, 1.0  # few, since few rows may be choosing
_SLOPES = 1.0, 0.5, 0.6, 0.7, 0.85, 1.2, 1.4

Runs = tuple[NetworkRun, ...]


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
    job: NetworkJob, held: Labelled, watcher: Watcher, workers: WorkerGroup, spare: Path | None
) -> tuple[Blend, Runs]:
    """Each network of the blend as it was at its best epoch, weighted by the validation rows.

    Checkpoints go in the `spare` folder if the job names none.
    """
    description, settings, blend = job.description, job.description.settings, build_network(job.description)
    sampler, checkpoints = description.sampler(job.graph), Checkpoints(job, workers, spare)
    validation = Validation(sampler, held, description.task, settings, description.seed, workers)
    steps = Steps(sampler, job.rows, description.task, settings, job.epochs is not None, description.seed, workers)
    found, outputs = [], []
    with _seeded(description.seed, settings.device), torch.enable_grad():
        for place, network in enumerate(list(blend.members)[: blend.originals]):
            assert isinstance(network, Network)
            learner = Learner(network, description, steps, checkpoints.load(place))
            resumed = f", from the checkpoint of epoch {learner.epochs}" if learner.epochs else ""
            watcher.stage(f"Training network {place + 1} of {blend.originals}{resumed}")
            offer = partial(checkpoints.offer, place, learner.state)
            _train_one(learner, description, validation, job.epochs, watcher, offer)
            trained = learner.at_its_best()
            outputs += [validation.outputs(trained)] if blend.originals > 1 else []
            blend.members[place] = trained.cpu()
            found.append((learner.best_epoch, tuple(learner.history)))
    shares = [1.0]
    for more in outputs[1:]:
        share = choose_share(description.task, more, outputs[0], validation.rows)
        shares, outputs[0] = [*(earlier * (1 - share) for earlier in shares), share], outputs[0].lerp(more, share)
    blend.shares[: blend.originals] = torch.tensor(shares)
    named = zip(settings.members, shares, found, strict=True)
    return blend.eval(), tuple(NetworkRun(name, share, *run) for name, share, run in named)


@torch_on_one_thread()
def train_twins(
    job: NetworkJob, blend: Blend, runs: Runs, watcher: Watcher, workers: WorkerGroup, spare: Path | None
) -> Blend:
    """A copy in which each network in use shares its part with twins, trained for as long, on the job's rows."""
    description, settings, blend = job.description, job.description.settings, copy.deepcopy(blend)
    sampler, checkpoints = description.sampler(job.graph), Checkpoints(job, workers, spare)
    steps = Steps(sampler, job.rows, description.task, settings, False, description.seed + 1, workers)
    with _seeded(description.seed + 1, settings.device), torch.enable_grad():
        for place in range(len(runs), len(blend.members)):
            twin, run = blend.members[place], runs[place % len(runs)]
            assert isinstance(twin, Network)
            if run.share:
                watcher.stage(f"Training the network {run.name} again, with the validation rows")
                learner = Learner(twin, description, steps, checkpoints.load(place))
                while learner.epochs < (epochs := math.ceil(run.best_epoch * 1.15)):
                    learner.epoch(partial(watcher.step, planned=epochs))
                    checkpoints.offer(place, learner.state)
                blend.members[place] = learner.averaged.cpu()
    blend.shares.copy_(blend.shares[: len(runs)].repeat(1 + settings.twins) / (1 + settings.twins))
    return blend.eval()


def choose_share(task: tasks.Task, first: Tensor, second: Tensor, rows: Labelled) -> float:
    """The first's share of the blend: the most even one whose loss is within a standard error of the least."""
    weights = torch.from_numpy(rows.weights / (rows.weights.mean() or 1))

    def losses_at(share: float) -> Tensor:
        """Calibration comes later, so a part gains nothing just by toning the other down."""
        blended, slopes = second.lerp(first, share), _SLOPES[: 1 if task.kind == "regression" else None]
        return min((losses.row_losses(task, blended * slope, rows.truth) * weights for slope in slopes), key=torch.mean)

    tried = {share: losses_at(share) for share in _SHARES}
    best = min(tried.values(), key=lambda found: found.mean().item())
    gaps = {share: found - best for share, found in tried.items()}
    return next((share for share, gap in gaps.items() if gap.mean() <= gap.std(correction=0) / len(gap) ** 0.5), 0.5)


def _train_one(
    learner: Learner,
    description: Description,
    validation: Validation,
    epochs: int | None,
    watcher: Watcher,
    offer: Callable[[], None],
) -> None:
    settings, task, rows = description.settings, description.task, validation.rows
    while learner.epochs < (planned := epochs or min(settings.max_epochs, learner.best_epoch + settings.patience)):
        loss = learner.epoch(partial(watcher.step, planned=planned))
        outputs = validation.outputs(learner.averaged)
        held_loss = losses.loss(task, outputs, rows.truth, rows.weights).item()
        if not math.isfinite(held_loss):
            if learner.best_epoch:
                break
            raise SettingError(
                f"Training diverged. Try a lower setting of learning_rate than {settings.learning_rate}."
            )
        score = tasks.headline(evaluation.judge(description, outputs.numpy(), rows))
        learner.record(Epoch(learner.epochs, loss, held_loss, *score))
        offer()
        watcher.epoch(learner.history[-1])
