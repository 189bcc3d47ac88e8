"""Runs the fitted networks over examples."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from propsage.bundle import Description
from propsage.graph import Graph
from propsage.kernels.launch import threads
from propsage.nn.network import Blend, Network
from propsage.nn.threads import torch_on_one_thread
from propsage.sampling import Sampler, hide_labels
from propsage.sampling.batch import Batch, Examples

BATCH = 256


def batches(sampler: Sampler, groups: Iterable[Examples], networks: Sequence[Network]) -> Iterator[Batch]:
    """Each group's batch, in order. Other cores sample the next few, and prepare them, while this one is in use."""
    workers = min(threads() - 1, 4)
    if not workers:
        yield from map(sampler.batch, groups)
        return

    def ready(examples: Examples) -> Batch:
        batch = sampler.batch(examples)
        for network in networks:
            network.prepare(batch)
        return batch

    ahead: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="propsage-sampler") as pool:
        for examples in groups:
            ahead.append(pool.submit(ready, examples))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


@torch_on_one_thread()
@torch.inference_mode()
def run(network: Blend, description: Description, graph: Graph, examples: Examples, *, embed: bool) -> Tensor:
    """The networks' outputs or, with `embed`, the vectors that their decoders read."""
    sampler = description.sampler(graph)
    forward = network.embed if embed else network
    width = description.settings.width * network.originals if embed else description.task.heads
    out = torch.empty(len(examples), width, dtype=torch.float32)
    if not len(examples):
        return out
    if not description.scope.whole_graph and len(examples) > BATCH:
        return torch.cat(list(map(forward, batches(sampler, examples.in_groups(BATCH), network.in_use(embed)))))
    batch = sampler.batch(examples)
    if not (description.scope.whole_graph and description.visibility.labels):
        return forward(batch)
    # A row's fold is hidden whether or not the row has a label, so having one cannot change its score.
    folds = description.label_folds(graph, batch.nodes)
    for fold in np.unique(folds[batch.roots]):
        members = torch.from_numpy(folds[batch.roots] == fold)
        out[members] = forward(hide_labels(batch, folds == fold))[members]
    return out
