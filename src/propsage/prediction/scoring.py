"""Runs a fitted model over examples."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from propsage.batch import Examples
from propsage.bundle import Bundle
from propsage.graph import Graph
from propsage.kernels.launch import threads
from propsage.sampling import Summarizer

_SUMMARY_BATCH = 1024


def summarize(summarizer: Summarizer, graph: Graph, examples: Examples) -> np.ndarray:
    """float32 [examples, summaries]."""
    if len(examples) <= _SUMMARY_BATCH:
        return summarizer.summarize(graph, examples)
    order = np.argsort(examples.times, kind="stable")  # neighbours in time share most of their rows
    groups = examples.take(order).in_groups(_SUMMARY_BATCH)
    with ThreadPoolExecutor(threads()) as pool:
        found = np.concatenate(list(pool.map(partial(summarizer.summarize, graph), groups)))
    return found if (order[1:] > order[:-1]).all() else found[np.argsort(order)]


def run(bundle: Bundle, graph: Graph, examples: Examples) -> np.ndarray:
    """The model's outputs, before the softmax or sigmoid: a row per example."""
    trees = bundle.trees
    if trees is None or not trees.share or not len(examples):
        return run_networks(bundle, graph, examples)
    groups = examples.in_groups(32 * _SUMMARY_BATCH)
    outputs = np.concatenate([trees.outputs(summarize(bundle.tree_inputs, graph, group)) for group in groups])
    return outputs if trees.share == 1 else trees.blend(outputs, run_networks(bundle, graph, examples))


def run_networks(bundle: Bundle, graph: Graph, examples: Examples, embed: bool = False) -> np.ndarray:
    from propsage.prediction import networks  # and with it torch

    return networks.run_networks(bundle, graph, examples, embed)
