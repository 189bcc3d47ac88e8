"""Trains the networks of a blend, chooses their epochs, and weighs them on the validation rows."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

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
from propsage.training.steps import Steps, Validation, draw

_SHARES = 0.5, 0.25, 0.75, 0.0, 1.0  # few, since few rows may be choosing
_SLOPES = 1.0, 0.5, 0.6, 0.7, 0.85, 1.2, 1.4
_TWIN_EPOCHS = 1.15  # a twin has more rows than its original had, and so can train for longer
_CLEAR_GAIN = 0.001  # as a share of the loss
_KNOT_SAMPLE = 20_000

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
    description = job.description
    settings = description.settings
    blend = build_network(description)
    sampler = description.sampler(job.graph)
    checkpoints = Checkpoints(job, workers, spare)
    validation = Validation(sampler, held, description.task, settings, description.seed, workers)
    steps = Steps(sampler, job.rows, description.task, settings, job.epochs is not None, description.seed, workers)
    histories, outputs = [], []
    with _seeded(description.seed, settings.device), torch.enable_grad():
        for place, network in enumerate(list(blend.members)[: blend.originals]):
            assert isinstance(network, Network)
            _prepare(network, job)
            learner = Learner(network, description, steps, checkpoints.load(place))
            resumed = f", from the checkpoint of epoch {learner.epochs}" if learner.epochs else ""
            name = f"network {place + 1} of {blend.originals}" if blend.originals > 1 else "the network"
            watcher.stage(f"Training {name}{resumed}")
            _train_one(learner, job, validation, watcher, partial(checkpoints.offer, place, learner.state))
            trained = learner.at_its_best()
            if blend.originals > 1:
                outputs.append(validation.outputs(trained))
            blend.members[place] = trained.cpu()
            histories.append((learner.best_epoch, tuple(learner.history)))
    shares = _choose_shares(description.task, outputs, validation.rows) if outputs else [1.0]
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
            _prepare(twin, job)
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


def choose_share(task: tasks.Task, first: Tensor, second: Tensor, rows: Labelled) -> float:
    """The first's share of the blend: the most even one whose loss is within a standard error of the least."""
    weights = torch.from_numpy(rows.weights / (rows.weights.mean() or 1))
    slopes = _SLOPES[:1] if task.kind == "regression" else _SLOPES

    def losses_at(share: float) -> Tensor:
        """Calibration comes later, so a part gains nothing just by toning the other down."""
        blended = second.lerp(first, share)
        return min((losses.row_losses(task, blended * slope, rows.truth) * weights for slope in slopes), key=torch.mean)

    tried = {share: losses_at(share) for share in _SHARES}
    best = min(tried.values(), key=torch.mean)
    for share, row_losses in tried.items():
        excess = row_losses - best
        if excess.mean() <= excess.std(correction=0) / len(excess) ** 0.5:
            return share
    return _SHARES[0]


def _choose_shares(task: tasks.Task, outputs: list[Tensor], rows: Labelled) -> list[float]:
    """Weigh each network against the blend of those before it."""
    shares = [1.0]
    blended = outputs[0]
    for more in outputs[1:]:
        share = choose_share(task, more, blended, rows)
        shares = [*(earlier * (1 - share) for earlier in shares), share]
        blended = blended.lerp(more, share)
    return shares


@torch.no_grad()
def _prepare(network: Network, job: NetworkJob) -> None:
    """Start an untrained network from the labels' mean, and fit its reader of summaries to the rows'."""
    task = job.description.task
    network.decoder.bias.copy_(losses.starting_outputs(task))
    if network.tally is not None:
        network.tally.overall.copy_(torch.tensor(task.prior[: task.outputs]))
    if network.summaries is not None:
        sample = draw(job.rows, _KNOT_SAMPLE, job.description.task, np.random.default_rng(job.description.seed))
        assert job.gains is not None and sample.examples.summaries is not None
        network.summaries.adapt(job.gains, sample.examples.summaries)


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
        held_loss = losses.loss(task, blended, rows.truth, rows.weights).item()
        if not math.isfinite(held_loss):
            if learner.best_epoch:
                break
            raise SettingError(
                f"Training diverged. Try a lower setting of learning_rate than {settings.learning_rate}."
            )
        score = tasks.headline(evaluation.judge(job.description, outputs.numpy(), rows))
        learner.record(Epoch(learner.epochs, loss, held_loss, *score))
        offer()
        watcher.epoch(learner.history[-1])


def _planned_epochs(learner: Learner, job: NetworkJob) -> int:
    """How long training goes on unless it gains again. Beside trees, only a clear gain counts."""
    settings = job.description.settings
    last_gain = learner.best_epoch
    if job.trees is not None and last_gain:
        enough = learner.history[last_gain - 1].validation_loss * (1 + _CLEAR_GAIN)
        last_gain = next(number for number, epoch in enumerate(learner.history, 1) if epoch.validation_loss <= enough)
    return job.epochs or min(settings.max_epochs, last_gain + settings.patience)
