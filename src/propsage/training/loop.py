"""Trains the networks of a blend, chooses their epochs, and weighs them on the validation rows."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from propsage import evaluation, tasks
from propsage.bundle import NetworkRun, build_network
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
from propsage.training.shares import choose_shares
from propsage.training.steps import Steps, Validation
from propsage.training.warm_up import warm_up

_TWIN_EPOCHS = 1.15  # a twin has more rows than its original had, and so can train for longer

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
def warmed_up(job: NetworkJob) -> Blend:
    """The networks before their first epoch."""
    blend = build_network(job.description)
    with _seeded(job.description.seed, "cpu"), torch.enable_grad():
        for network in blend.members:
            assert isinstance(network, Network)
            warm_up(network, job)
    return blend


@torch_on_one_thread()
def train(
    job: NetworkJob, blend: Blend, held: Labelled, watcher: Watcher, workers: WorkerGroup, spare: Path | None
) -> tuple[Blend, Runs]:
    """Each network of the blend as it was at its best epoch, weighted by the validation rows.

    Checkpoints go in the `spare` folder if the job names none.
    """
    description = job.description
    settings = description.settings
    sampler = description.sampler(job.graph)
    checkpoints = Checkpoints(job, workers, spare)
    validation = Validation(sampler, held, description.task, settings, description.seed, workers)
    steps = Steps(sampler, job.rows, description.task, settings, job.epochs is not None, description.seed, workers)
    histories, outputs = [], []
    with _seeded(description.seed, settings.device), torch.enable_grad():
        for place, network in enumerate(list(blend.members)[: blend.originals]):
            assert isinstance(network, Network)
            learner = Learner(network, description, steps, checkpoints.load(place))
            resumed = f", from the checkpoint of epoch {learner.epochs}" if learner.epochs else ""
            name = f"network {place + 1} of {blend.originals}" if blend.originals > 1 else "the network"
            watcher.stage(f"Training {name}{resumed}")
            _train_one(learner, job, validation, watcher, partial(checkpoints.offer, place, learner.state))
            trained = learner.at_its_best()
            if blend.originals > 1:
                outputs.append(validation.outputs(trained).numpy())
            blend.members[place] = trained.cpu()
            histories.append((learner.best_epoch, tuple(learner.history)))
    shares = choose_shares(description.task, outputs, validation.rows) if outputs else [1.0]
    blend.shares[: blend.originals] = torch.tensor(shares)
    named = zip(settings.members, shares, histories, strict=True)
    return blend.eval(), tuple(NetworkRun(name, share, *history) for name, share, history in named)


@torch_on_one_thread()
def train_twins(
    job: NetworkJob, blend: Blend, runs: Runs, watcher: Watcher, workers: WorkerGroup, spare: Path | None
) -> Blend:
    """A copy in which each network in use shares its part with twins, trained for as long, on the job's rows."""
    description = job.description
    settings = description.settings
    blend = copy.deepcopy(blend)
    checkpoints = Checkpoints(job, workers, spare)
    seed = description.seed + 1
    steps = Steps(description.sampler(job.graph), job.rows, description.task, settings, False, seed, workers)
    with _seeded(seed, settings.device), torch.enable_grad():
        for place in range(len(runs), len(blend.members)):
            twin = blend.members[place]
            run = runs[place % len(runs)]
            assert isinstance(twin, Network)
            if not run.share:
                continue
            watcher.stage(f"Training the network {run.name} again, with the validation rows")
            learner = Learner(twin, description, steps, checkpoints.load(place))
            epochs = math.ceil(run.best_epoch * _TWIN_EPOCHS)
            while learner.epochs < epochs:
                learner.epoch(partial(watcher.step, planned=epochs))
                checkpoints.offer(place, learner.state)
            blend.members[place] = learner.averaged.cpu()
    copies = 1 + settings.twins
    blend.shares.copy_(blend.shares[: len(runs)].repeat(copies) / copies)
    return blend.eval()


@torch_on_one_thread()
def catch_up(job: NetworkJob, blend: Blend, watcher: Watcher, workers: WorkerGroup, spare: Path | None) -> Blend:
    """A copy in which each network in use has trained for one more epoch, on the job's rows."""
    description = job.description
    settings = description.settings
    blend = copy.deepcopy(blend)
    seed = description.seed + 1
    steps = Steps(description.sampler(job.graph), job.rows, description.task, settings, False, seed, workers)
    with _seeded(seed, settings.device), torch.enable_grad():
        for place, network in enumerate(blend.members):
            assert isinstance(network, Network)
            if blend.shares[place]:
                watcher.stage("Training the network for one more epoch, with the validation rows")
                learner = Learner(network, description, steps, None)
                learner.epoch(partial(watcher.step, planned=1))
                blend.members[place] = learner.averaged.cpu()
    return blend.eval()


def _train_one(
    learner: Learner, job: NetworkJob, validation: Validation, watcher: Watcher, offer: Callable[[], None]
) -> None:
    """Train until the validation loss stops falling. Beside trees, that is the loss of an even blend with them."""
    settings = job.description.settings
    task = job.description.task
    rows = validation.rows
    trees = None
    if job.trees is not None and rows.examples.summaries is not None:
        trees = torch.from_numpy(job.trees.outputs(rows.examples.summaries))
    while learner.epochs < (planned := _planned_epochs(learner, job)):
        loss = learner.epoch(partial(watcher.step, planned=planned))
        outputs = validation.outputs(learner.averaged)
        blended = outputs if trees is None else outputs.lerp(trees, 0.5)
        row_losses = losses.weighted_losses(task, blended, rows)
        held_loss = row_losses.mean().item()
        if not math.isfinite(held_loss):
            if learner.best_epoch:
                break
            raise SettingError(
                f"Training diverged. Try a lower setting of learning_rate than {settings.learning_rate}."
            )
        score = tasks.headline(evaluation.judge(job.description, outputs.numpy(), rows))
        learner.record(Epoch(learner.epochs, loss, held_loss, *score), row_losses)
        offer()
        watcher.epoch(learner.history[-1])


def _planned_epochs(learner: Learner, job: NetworkJob) -> int:
    """How long training goes on unless it gains again. Beside trees, only a clear gain counts."""
    settings = job.description.settings
    last_gain = learner.best_epoch if job.trees is None else learner.last_clear_gain
    return job.epochs or min(settings.max_epochs, last_gain + settings.patience)
