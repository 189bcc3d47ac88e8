"""The batches that training and validation read."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from propsage import prediction, tasks
from propsage.batch import Batch
from propsage.config import Settings
from propsage.nn.network import Network
from propsage.prediction import Labelled
from propsage.sampling import Sampler, hide_labels

_MOST_KEPT = 4096  # up to this many validation examples are sampled once, not in every epoch
_RARE = 0.1  # a draw holds at least this share of yes, if there are that many


def draw(rows: Labelled, count: int, task: tasks.Task, generator: np.random.Generator) -> Labelled:
    """Some rows, in random order. A rare yes is drawn more often and weighs less, so the loss is not biased."""
    order = generator.permutation(len(rows))
    if count >= len(rows) or task.kind != "binary" or rows.truth.mean() >= _RARE:
        return rows.take(order[:count])
    yes, no = (order[rows.truth[order, 0] == side] for side in (1, 0))
    taken = min(len(yes), math.ceil(count * _RARE))
    picks = generator.permutation(np.concatenate([yes[:taken], no[: count - taken]]))
    stands_for = np.where(rows.truth[picks, 0], len(yes) / max(taken, 1), len(no) / max(count - taken, 1))
    return replace(rows.take(picks), weights=(rows.weights[picks] * stands_for).astype(np.float32))


class Steps:
    """Yields the batches of one epoch after another, each with the rows that its roots are."""

    def __init__(
        self, sampler: Sampler, train: Labelled, task: tasks.Task, settings: Settings, exact: bool, seed: int
    ) -> None:
        self.sampler, self.train, self.task, self.settings = sampler, train, task, settings
        self.generator = np.random.default_rng(seed)
        self.whole = sampler.batch(train.examples) if sampler.scope.whole else None
        self.size = len(train) if exact else min(len(train), settings.epoch_size or len(train))
        self.per_epoch = 1 if self.whole else math.ceil(self.size / settings.batch_size)

    def epoch(self, network: Network) -> Iterator[tuple[Batch, Labelled]]:
        partitioned = network.partitioned
        if self.whole is not None:
            batch = self._forget(self.whole) if partitioned else self.whole
            yield self._mask(batch) if network.labelled else (batch, self.train)
            return
        rows = draw(self.train, self.size, self.task, self.generator)
        groups = [rows.take(group) for group in np.array_split(np.arange(len(rows)), self.per_epoch)]
        sampled = prediction.batches(self.sampler, (group.examples for group in groups))
        for batch, group in zip(sampled, groups, strict=True):
            yield self._forget(batch) if partitioned else batch, group

    def _forget(self, batch: Batch) -> Batch:
        """Treat some nodes as new, so that the model learns to rely on a vote as it will have to later."""
        if not self.settings.forget:
            return batch
        new = self.generator.random((len(batch.nodes), 1)) < self.settings.forget
        return replace(batch, starts=self.sampler.starts(batch.topology, np.where(new, np.int16(-1), batch.fitted)))

    def _mask(self, batch: Batch) -> tuple[Batch, Labelled]:
        """In a shared graph a label is either an input or a thing to predict, never both in one step."""
        if not self.sampler.scope.labels:
            return batch, self.train
        count = len(batch.roots)
        asked = self.generator.permutation(count)[: math.ceil(count * (1 - self.settings.shown))]
        hidden = np.zeros(len(batch.nodes), bool)
        hidden[batch.roots[asked]] = True
        return replace(hide_labels(batch, hidden), roots=batch.roots[asked]), self.train.take(asked)


class Validation:
    def __init__(self, sampler: Sampler, held: Labelled, task: tasks.Task, settings: Settings, seed: int) -> None:
        if not sampler.scope.whole and len(held) > settings.epoch_size // 2 > 0:
            held = draw(held, settings.epoch_size // 2, task, np.random.default_rng(seed))
        self.sampler, self.rows = sampler, held
        self.groups = [held.examples] if sampler.scope.whole else prediction.in_groups(held.examples)
        self.kept = list(map(sampler.batch, self.groups)) if sampler.scope.whole or len(held) <= _MOST_KEPT else None

    @torch.no_grad()
    def outputs(self, network: Network) -> Tensor:
        network.eval()
        return torch.cat([network(batch) for batch in self.kept or prediction.batches(self.sampler, self.groups)]).cpu()
