"""A network's first weights: from the labels' mean and, where it reads summaries, from training on those alone.

The summaries teach most of what the network will know, and an example's cost a small share of what its subgraph does.
"""

import numpy as np
import torch

from propsage.nn.network import Network
from propsage.training import losses
from propsage.training.drawing import draw
from propsage.training.job import NetworkJob
from propsage.training.optimizer import Optimizer

_KNOT_SAMPLE = 20_000

_PASSES = 3
_MOST_EXAMPLES = 160_000  # over all passes
_STEPS = 160  # where a batch's size allows
_FEWEST_STEPS = 30
_BATCH_SIZES = 64, 512
_RATE = 1.5  # times the setting. It falls to zero over the second half of the steps

_SAMPLED_EXAMPLES = 256
_COMMON = 25  # nodes of their subgraphs


def warm_up(network: Network, job: NetworkJob) -> None:
    """Prepare an untrained network for its first epoch."""
    task = job.description.task
    generator = np.random.default_rng(job.description.seed)
    with torch.no_grad():
        network.decoder.bias.copy_(losses.starting_outputs(task))
        if network.tally is not None:
            network.tally.overall.copy_(torch.tensor(task.prior[: task.outputs]))
    if network.summaries is None:
        return
    sample = draw(job.rows, _KNOT_SAMPLE, task, generator)
    assert job.gains is not None and sample.examples.summaries is not None
    network.summaries.adapt(job.gains, sample.examples.summaries)
    batch = job.description.sampler(job.graph).batch(sample.examples.take(slice(_SAMPLED_EXAMPLES)))
    network.scatter_columns(batch, _COMMON)
    _learn_from_summaries(network, job, generator)


def _learn_from_summaries(network: Network, job: NetworkJob, generator: np.random.Generator) -> None:
    task = job.description.task
    settings = job.description.settings
    examples = min(_PASSES * len(job.rows), _MOST_EXAMPLES)
    size = min(int(np.clip(examples // _STEPS, *_BATCH_SIZES)), len(job.rows))
    steps = max(_FEWEST_STEPS, examples // size)
    steps_in_pass = len(job.rows) // size
    optimizer = Optimizer(network.summary_weights(), settings)
    for step in range(steps):
        if step % steps_in_pass == 0:
            drawn = draw(job.rows, size * min(steps_in_pass, steps - step), task, generator)
        first = step % steps_in_pass * size
        rows = drawn.take(slice(first, first + size))
        assert rows.examples.summaries is not None
        losses.loss(task, network.from_summaries(rows.examples.summaries), rows.truth, rows.weights).backward()
        optimizer.step(_RATE * settings.learning_rate * min(1, 2 * (1 - step / steps)))
        network.zero_grad()
