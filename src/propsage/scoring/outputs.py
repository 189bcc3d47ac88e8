"""Runs a fitted model over examples."""

import numpy as np

from propsage import tasks
from propsage.bundle import Bundle
from propsage.graph import Graph
from propsage.sampling import Examples

_AT_ONCE = 32_768  # examples whose summaries are held together


def score(bundle: Bundle, graph: Graph, examples: Examples) -> np.ndarray:
    """float64 [examples, outputs]: probabilities, or for regression the scaled values."""
    return tasks.activate(bundle.description.task, run(bundle, graph, examples))


def run(bundle: Bundle, graph: Graph, examples: Examples) -> np.ndarray:
    """The model's outputs, before the softmax or sigmoid: a row per example."""
    trees = bundle.trees
    if trees is None or not trees.share or not len(examples):
        return run_networks(bundle, graph, examples)
    groups = examples.in_groups(_AT_ONCE)
    outputs = np.concatenate([trees.outputs(bundle.tree_inputs.summarize(graph, group)) for group in groups])
    return outputs if trees.share == 1 else trees.blend(outputs, run_networks(bundle, graph, examples))


def run_networks(bundle: Bundle, graph: Graph, examples: Examples, *, embed: bool = False) -> np.ndarray:
    """The networks' outputs or, with `embed`, the vectors that their decoders read."""
    from propsage.scoring import networks  # and with it torch

    return networks.run(bundle.network, bundle.description, graph, examples, embed=embed).numpy()
