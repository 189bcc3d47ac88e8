"""Runs a fitted model over examples."""

from dataclasses import replace

import numpy as np

from propsage import tasks
from propsage.bundle import Bundle
from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.scoring.frozen import frozen

_FEW = 32  # examples, for which plain loops are quicker than torch
_AT_ONCE = 32_768  # examples whose summaries are held together


def score(bundle: Bundle, graph: Graph, examples: Examples) -> np.ndarray:
    """float64 [examples, outputs]: probabilities, or for regression the scaled values."""
    return tasks.activate(bundle.description.task, run(bundle, graph, examples))


def run(bundle: Bundle, graph: Graph, examples: Examples) -> np.ndarray:
    """The model's outputs, before the softmax or sigmoid: a row per example."""
    if len(examples) > _AT_ONCE and not bundle.description.scope.whole_graph:
        return np.concatenate([run(bundle, graph, group) for group in examples.in_groups(_AT_ONCE)])
    trees = bundle.trees
    if trees is None or not trees.share or not len(examples):
        return run_networks(bundle, graph, examples)
    summaries = bundle.tree_inputs.summarize(graph, examples) if examples.summaries is None else examples.summaries
    outputs = trees.outputs(summaries)
    if trees.share == 1:
        return outputs
    return trees.blend(outputs, run_networks(bundle, graph, replace(examples, summaries=summaries)))


def run_networks(bundle: Bundle, graph: Graph, examples: Examples, *, embed: bool = False) -> np.ndarray:
    """The networks' outputs or, with `embed`, the vectors that their decoders read."""
    if bundle.description.settings.summaries and examples.summaries is None:
        examples = replace(examples, summaries=bundle.tree_inputs.summarize(graph, examples))
    if 0 < len(examples) <= _FEW and not embed and (blend := frozen(bundle.weights)) is not None:
        return blend(bundle.description.sampler(graph).batch(examples))
    from propsage.scoring import networks  # and with it torch

    return networks.run(bundle.network, bundle.description, graph, examples, embed=embed).numpy()
