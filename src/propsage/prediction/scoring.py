"""Runs a fitted network over examples."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from propsage import tasks
from propsage.batch import Batch, Examples
from propsage.bundle import Bundle, Held
from propsage.graph import UNPLACED, Graph
from propsage.kernels.launch import threads
from propsage.nn.threads import torch_on_one_thread
from propsage.sampling import Sampler, hide_labels

_BATCH = 256


def batches(sampler: Sampler, groups: Iterable[Examples]) -> Iterator[Batch]:
    """Each group's batch, in order. Other cores sample the next few while this one is in use."""
    workers = min(threads() - 1, 4)
    if not workers:
        yield from map(sampler.batch, groups)
        return
    ahead: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="propsage-sampler") as pool:
        for examples in groups:
            ahead.append(pool.submit(sampler.batch, examples))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def in_groups(examples: Examples, size: int = _BATCH) -> list[Examples]:
    return [examples.take(slice(start, start + size)) for start in range(0, len(examples), size)]


@torch_on_one_thread()
@torch.inference_mode()
def run(bundle: Bundle, graph: Graph, examples: Examples, embed: bool = False) -> Tensor:
    """The network's outputs, or the vectors that its decoder reads: a row per example."""
    description = bundle.description
    sampler, forward = description.sampler(graph), bundle.network.embed if embed else bundle.network
    width = description.settings.width * len(bundle.network.members) if embed else description.task.outputs
    out = torch.empty(len(examples), width, dtype=torch.float32)
    if not len(examples):
        return out
    if not description.scope.whole and len(examples) > _BATCH:
        return torch.cat([forward(batch) for batch in batches(sampler, in_groups(examples))])
    batch = sampler.batch(examples)
    if not (description.scope.whole and description.scope.labels):
        return forward(batch)
    # A row's fold is hidden whether or not the row has a label, so having one cannot change its score.
    folds = graph.reader(batch.nodes).get("digest")[:, 1] % np.uint64(description.settings.folds)
    for fold in np.unique(folds[batch.roots]):
        members = torch.from_numpy(folds[batch.roots] == fold)
        out[members] = forward(hide_labels(batch, folds == fold))[members]
    return out


def assess(task: tasks.Task, scores: np.ndarray, truth: np.ndarray, in_sample: int = 0) -> Held:
    return Held(len(truth), tasks.measure(task, scores, truth), tasks.measure_baseline(task, truth), in_sample)


def count_in_sample(bundle: Bundle, examples: Examples) -> int:
    """Dated examples up to the cutoff, and undated ones whose label the model was given."""
    if (cutoff := bundle.description.cutoff) is not None:
        return int(np.sum((examples.times <= cutoff) & (examples.times != UNPLACED)))
    labels = bundle.graph.base.labels
    return int(np.count_nonzero(labels.take(examples.nodes[examples.nodes < len(labels)]).lengths))
