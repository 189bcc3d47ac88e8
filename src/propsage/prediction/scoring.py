"""Runs a fitted network over examples."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from propsage.batch import Batch, Examples
from propsage.bundle import Bundle
from propsage.graph import Graph
from propsage.kernels.launch import threads
from propsage.nn.threads import torch_on_one_thread
from propsage.sampling import Sampler, Summarizer, hide_labels

_BATCH, _SUMMARY_BATCH = 256, 1024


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


def summarize(summarizer: Summarizer, examples: Examples, columns: Sequence[int] | None = None) -> np.ndarray:
    """float32 [examples, summaries], or just some of their columns."""

    def summarize_group(group: Examples) -> np.ndarray:
        return summarizer.summarize(group)[1][:, slice(None) if columns is None else list(columns)]

    if len(examples) <= _SUMMARY_BATCH:
        return summarize_group(examples)
    order = np.argsort(examples.times, kind="stable")  # neighbours in time share most of their rows
    with ThreadPoolExecutor(threads()) as pool:
        found = np.concatenate(list(pool.map(summarize_group, in_groups(examples.take(order), _SUMMARY_BATCH))))
    return found if (order[1:] > order[:-1]).all() else found[np.argsort(order)]


def run(bundle: Bundle, graph: Graph, examples: Examples) -> Tensor:
    """The model's outputs, before the softmax or sigmoid: a row per example."""
    trees = bundle.trees
    if trees is None or not trees.share or not len(examples):
        return run_networks(bundle, graph, examples)
    summarizer = bundle.description.summarizer(graph)
    pieces = [
        trees.outputs(summarize(summarizer, group, trees.columns)) for group in in_groups(examples, 32 * _SUMMARY_BATCH)
    ]
    outputs = torch.from_numpy(np.concatenate(pieces))
    return outputs if trees.share == 1 else run_networks(bundle, graph, examples).lerp(outputs, trees.share)


@torch_on_one_thread()
@torch.inference_mode()
def run_networks(bundle: Bundle, graph: Graph, examples: Examples, embed: bool = False) -> Tensor:
    """The networks' outputs, or the vectors that their decoders read."""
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
