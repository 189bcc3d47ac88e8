"""The trees' credit to each summary, against a slow and obvious answer; and gaps that training never saw."""

from itertools import permutations

import numpy as np
import pytest

from propsage.trees import Start, Trees, boost
from propsage.trees.credit import TreeCredit

INPUTS = np.random.default_rng(0).normal(size=(1500, 4)).astype(np.float32)
INPUTS[::7, 3] = np.nan
SIGNAL = 3 * ((INPUTS[:, 0] > 0.5) & (INPUTS[:, 1] > 0)) + np.nan_to_num(INPUTS[:, 3], nan=2)


def grown(labels, rounds=10, **params):
    return boost({"objective": "l2"} | params, INPUTS, labels, rounds).result().text


def trees_of(*texts, **options):
    return Trees(share=1, columns=(0, 1, 2, 3), boosters=(texts,), **options)


@pytest.mark.parametrize("kind", ["plain", "logarithms", "classes from a start", "one leaf"])
def test_credits_and_one_constant_add_up_to_the_outputs_in_any_batch(kind):
    start = Start(columns=((0, 1, 2),), slopes=(0.7,), offsets=(0.1, 0.2, 0.3))
    trees = {
        "plain": lambda: trees_of(grown(SIGNAL), grown(SIGNAL, extra_trees=True)),
        "logarithms": lambda: trees_of(grown(SIGNAL.clip(min=0), objective="tweedie"), log_floor=-1.0),
        "classes from a start": lambda: trees_of(
            grown(np.digitize(SIGNAL, [0, 2]), objective="multiclass", num_class=3), start=start
        ),
        "one leaf": lambda: trees_of(grown(SIGNAL, min_data_in_leaf=5000)),
    }[kind]()
    outputs = trees.outputs(INPUTS[:300])
    credit = TreeCredit(trees, outputs.shape[1])
    assert np.ptp(outputs - credit(INPUTS[:300]).sum(2), axis=0).max() < 1e-5
    np.testing.assert_array_equal(credit(INPUTS[299:300]), credit(INPUTS[:300])[299:])


def test_the_credits_of_two_splits_are_their_shapley_values():
    trees = trees_of(grown(3 * ((INPUTS[:, 0] > 0.5) & (INPUTS[:, 1] > 0)), rounds=1, num_leaves=3, learning_rate=1))
    (forest,) = trees.forests[0]
    splits = forest.splits

    def expected(row, known, node=0):
        if node < 0:
            return forest.leaves[~node]
        below = [expected(row, known, child) for child in splits.children[node]]
        if splits.column[node] in known:
            return below[int(row[splits.column[node]] > splits.threshold[node])]
        return np.average(below, weights=forest.counts[node])

    assert sorted(splits.column) == [0, 1]
    for row, credit in zip(INPUTS[:20], TreeCredit(trees, 1)(INPUTS[:20])[:, 0], strict=True):
        shapley = np.zeros(4)
        for order in permutations([0, 1]):
            for place, column in enumerate(order):
                shapley[column] += (expected(row, order[: place + 1]) - expected(row, order[:place])) / 2
        assert credit == pytest.approx(shapley, abs=1e-6)


def test_a_summary_that_was_never_empty_acts_as_a_typical_one_when_it_is():
    text = grown(5.0 * (np.abs(INPUTS[:, 0]) < 0.05), rounds=40)
    emptied = np.where(np.arange(4) == 0, np.nan, INPUTS[:50])
    assert trees_of(text).outputs(emptied).max() < 0.5
    assert trees_of(text, typical_gaps=False).outputs(emptied).min() > 3  # as LightGBM has it, an empty value is zero
