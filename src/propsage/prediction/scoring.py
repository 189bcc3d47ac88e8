"""Runs a fitted network over examples."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from propsage.batch import Batch, Examples
from propsage.bundle import Bundle
from propsage.graph import Graph
from propsage.kernels.launch import threads
from propsage.nn.network import Network
from propsage.nn.threads import torch_on_one_thread
from propsage.sampling import Sampler, Summarizer, hide_labels

_BATCH, _SUMMARY_BATCH = 256, 1024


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


def in_groups(examples: Examples, size: int = _BATCH) -> list[Examples]:
    return [examples.take(slice(start, start + size)) for start in range(0, len(examples), size)]


def summarize(summarizer: Summarizer, graph: Graph, examples: Examples) -> np.ndarray:
    """float32 [examples, summaries]."""
    if len(examples) <= _SUMMARY_BATCH:
        return summarizer.summarize(graph, examples)
    order = np.argsort(examples.times, kind="stable")  # neighbours in time share most of their rows
    groups = in_groups(examples.take(order), _SUMMARY_BATCH)
    with ThreadPoolExecutor(threads()) as pool:
        found = np.concatenate(list(pool.map(partial(summarizer.summarize, graph), groups)))
    return found if (order[1:] > order[:-1]).all() else found[np.argsort(order)]


def run(bundle: Bundle, graph: Graph, examples: Examples) -> Tensor:
    """The model's outputs, before the softmax or sigmoid: a row per example."""
    trees = bundle.trees
    if trees is None or not trees.share or not len(examples):
        return run_networks(bundle, graph, examples)
    groups = in_groups(examples, 32 * _SUMMARY_BATCH)
    pieces = [trees.outputs(summarize(bundle.tree_inputs, graph, group)) for group in groups]
    outputs = torch.from_numpy(np.concatenate(pieces))
    return outputs if trees.share == 1 else run_networks(bundle, graph, examples).lerp(outputs, trees.share)


@torch_on_one_thread()
@torch.inference_mode()
def run_networks(bundle: Bundle, graph: Graph, examples: Examples, embed: bool = False) -> Tensor:
    """The networks' outputs, or the vectors that their decoders read."""
    description = bundle.description
    sampler, forward = description.sampler(graph), bundle.network.embed if embed else bundle.network
    width = description.settings.width * bundle.network.originals if embed else description.task.outputs
    out = torch.empty(len(examples), width, dtype=torch.float32)
    if not len(examples):
        return out
    if not description.scope.whole and len(examples) > _BATCH:
        return torch.cat(list(map(forward, batches(sampler, in_groups(examples), bundle.network.in_use(embed)))))
    batch = sampler.batch(examples)
    if not (description.scope.whole and description.scope.labels):
        return forward(batch)
    # A row's fold is hidden whether or not the row has a label, so having one cannot change its score.
    folds = graph.reader(batch.nodes).get("digest")[:, 1] % np.uint64(description.settings.folds)
    for fold in np.unique(folds[batch.roots]):
        members = torch.from_numpy(folds[batch.roots] == fold)
        out[members] = forward(hide_labels(batch, folds == fold))[members]
    return out
