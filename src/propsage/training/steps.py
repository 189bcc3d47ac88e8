"""The batches that training and validation read."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import tee
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from propsage import tasks
from propsage.cluster import WorkerGroup
from propsage.config import Settings
from propsage.nn.network import Network
from propsage.questions import Labelled
from propsage.sampling import Sampler, hide_labels
from propsage.sampling.batch import Batch
from propsage.scoring.networks import BATCH, batches
from propsage.training.drawing import draw

_FEWEST_JUDGED = 8192  # validation examples after each epoch, however short that is
_MOST_KEPT = 800_000  # nodes. Validation subgraphs with no more than this are sampled once, not in every epoch


class Step(NamedTuple):
    batch: Batch
    rows: Labelled  # its roots
    share: float = 1.0  # of the weight of all the workers' rows in this step


def own_part(rows: Labelled, workers: WorkerGroup) -> tuple[Labelled, float]:
    """This worker's rows of a step, and their share. One that is left with none borrows a row for nothing."""
    if workers.size == 1:
        return rows, 1.0
    own = np.arange(workers.rank, len(rows), workers.size)
    share = float(rows.weights[own].sum() / (rows.weights.sum() or 1))
    return rows.take(own if len(own) else np.zeros(1, int)), share


class Steps:
    """Yields the batches of one epoch after another. Every worker draws the same rows, and takes a part."""

    def __init__(
        self,
        sampler: Sampler,
        train: Labelled,
        task: tasks.Task,
        settings: Settings,
        exact: bool,
        seed: int,
        workers: WorkerGroup,
    ) -> None:
        self.sampler, self.train, self.task, self.settings, self.workers = sampler, train, task, settings, workers
        self.generator = np.random.default_rng(seed)
        self.whole = sampler.batch(train.examples) if sampler.scope.whole_graph else None
        self.size = len(train) if exact else min(len(train), settings.epoch_size or len(train))
        self.per_epoch = 1 if self.whole else math.ceil(self.size / settings.batch_size)

    def epoch(self, network: Network) -> Iterator[Step]:
        forget, own = network.partitioned and self.settings.forget, self.generator
        if self.whole is not None:
            batch = self._forget(self.whole, own) if forget else self.whole
            yield Step(*self._mask(batch)) if network.labelled else Step(batch, self.train)
            return
        rows = draw(self.train, self.size, self.task, self.generator)
        if self.workers.size > 1:  # what differs between workers follows from the shared state, so one checkpoint does
            own = np.random.default_rng([int(self.generator.integers(2**63)), self.workers.rank])
            network.reseed(int(own.integers(2**63)))
        groups = np.array_split(np.arange(len(rows)), self.per_epoch)
        parts, asked = tee(own_part(rows.take(group), self.workers) for group in groups)
        sampled = batches(self.sampler, (part.examples for part, _ in asked), [network])
        for batch, part in zip(sampled, parts, strict=True):
            yield Step(self._forget(batch, own) if forget else batch, *part)

    def _forget(self, batch: Batch, generator: np.random.Generator) -> Batch:
        """Treat some nodes as new, so that the model learns to rely on a vote as it will have to later."""
        new = generator.random((len(batch.nodes), 1)) < self.settings.forget
        return replace(batch, starts=self.sampler.starts(batch.topology, np.where(new, np.int16(-1), batch.fitted)))

    def _mask(self, batch: Batch) -> tuple[Batch, Labelled]:
        """In a shared graph a label is either an input or a thing to predict, never both in one step."""
        if not self.sampler.visibility.labels:
            return batch, self.train
        count = len(batch.roots)
        asked = self.generator.permutation(count)[: math.ceil(count * (1 - self.settings.shown))]
        hidden = np.zeros(len(batch.nodes), bool)
        hidden[batch.roots[asked]] = True
        return replace(hide_labels(batch, hidden), roots=batch.roots[asked]), self.train.take(asked)


class Validation:
    def __init__(
        self, sampler: Sampler, held: Labelled, task: tasks.Task, settings: Settings, seed: int, workers: WorkerGroup
    ) -> None:
        judged = max(settings.epoch_size // 2, _FEWEST_JUDGED)
        if not sampler.scope.whole_graph and settings.epoch_size and len(held) > judged:
            held = draw(held, judged, task, np.random.default_rng(seed))
        self.sampler, self.rows, self.workers = sampler, held, workers
        own = held.examples.take(np.arange(workers.rank, len(held), workers.size))
        self.groups = [own] if sampler.scope.whole_graph else own.in_groups(BATCH)
        self.kept = list(map(sampler.batch, self.groups[:1]))
        if len(self.groups) > 1:
            is_small = len(self.kept[0].nodes) * len(self.groups) <= _MOST_KEPT
            self.kept = [*self.kept, *map(sampler.batch, self.groups[1:])] if is_small else []

    @torch.no_grad()
    def outputs(self, network: Network) -> Tensor:
        network.eval()
        out = torch.zeros(len(self.rows), network.decoder.out_features, dtype=torch.float32)
        if found := [network(batch) for batch in self.kept or batches(self.sampler, self.groups, [network])]:
            out[self.workers.rank :: self.workers.size] = torch.cat(found).cpu()
        return self.workers.all_reduce(out)
