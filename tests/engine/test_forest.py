"""Trees are trained in a child process and scored by a kernel. LightGBM, in a process of its own, is the reference."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from propsage.trees import Forest, boost

REFERENCE = """
import pickle, sys
sys.modules.update(sklearn=None, pandas=None)
import lightgbm
texts, inputs = pickle.load(sys.stdin.buffer)
scores = {name: lightgbm.Booster(model_str=text).predict(inputs, raw_score=True) for name, text in texts.items()}
pickle.dump(scores, sys.stdout.buffer)
"""
CASES = {
    "empty is missing": {"objective": "binary"},
    "zero is missing": {"objective": "binary", "zero_as_missing": True},
    "nothing is missing": {"objective": "binary", "use_missing": False},
    "extra trees": {"objective": "l1", "extra_trees": True},
    "classes, one of them absent": {"objective": "multiclass", "num_class": 4},
    "one leaf": {"objective": "l2", "min_data_in_leaf": 5000},
    "one category against the rest": {"objective": "l2", "max_cat_to_onehot": 200},
}


def rows(count, seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count, 6)).astype(np.float32)
    inputs[:, 4] = random.integers(0, 100, count)
    inputs[:, 5] = random.integers(0, 5, count)
    inputs[:, 1:][random.random((count, 5)) < 0.1] = np.nan
    inputs[random.random(inputs.shape) < 0.1] = 0
    signal = np.nan_to_num(inputs[:, :4], nan=1.5).sum(1) + 2 * (inputs[:, 4] % 3 == 1) - 2 * (inputs[:, 5] == 2)
    return inputs, signal


@pytest.fixture(scope="module")
def texts():
    inputs, signal = rows(2000, 0)
    labels = {"binary": signal > 0, "multiclass": np.digitize(signal, [0, 2])}
    boosters = {
        name: boost(
            params | {"min_data_per_group": 5, "cat_smooth": 1},
            inputs,
            labels.get(params["objective"], signal),
            15,
            categorical=[4, 5],
        )
        for name, params in CASES.items()
    }
    return {name: booster.result().text for name, booster in boosters.items()}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_equal_lightgbms(texts, dtype):
    inputs = rows(3000, 1)[0].astype(dtype)
    random = np.random.default_rng(2)
    thresholds = Forest.parse(texts["empty is missing"]).splits.threshold.clip(-1e30, 1e30)
    odd = [np.nan, np.inf, -np.inf, -0.0, 1e-35, -1e-35, -1e-36, 2e-35, -0.5, -1, 1.7, 127, 128, 1e6, 1e20]
    for values in (thresholds, odd):
        chosen = random.random(inputs.shape) < 0.1
        inputs[chosen] = random.choice(values, chosen.sum())
    reference = subprocess.check_output([sys.executable, "-c", REFERENCE], input=pickle.dumps((texts, inputs)))
    for name, wanted in pickle.loads(reference).items():
        outputs = Forest.parse(texts[name]).outputs(inputs)
        np.testing.assert_allclose(outputs, wanted.reshape(len(inputs), -1), rtol=0, atol=1e-9, err_msg=name)


def test_the_cases_have_every_kind_of_split(texts):
    forests = [Forest.parse(text) for text in texts.values()]
    assert {kind for forest in forests for kind in forest.splits.kind} == {0, 1, 2}
    assert max(np.diff(forest.splits.set_offsets).max(initial=0) for forest in forests) > 1
    assert any(forest.roots.min() < 0 <= forest.roots.max() for forest in forests)


def test_threads_and_batches_do_not_change_a_score(texts, monkeypatch):
    forest = Forest.parse(texts["classes, one of them absent"])
    inputs = rows(3000, 3)[0]
    together = forest.outputs(inputs)
    monkeypatch.setattr("propsage.kernels.launch.threads", lambda: 3)
    np.testing.assert_array_equal(forest.outputs(inputs), together)
    np.testing.assert_array_equal(forest.outputs(inputs[77:78]), together[77:78])
    assert forest.outputs(inputs[:0]).shape == (0, 4)


def test_inputs_of_another_width_are_refused(texts):
    with pytest.raises(ValueError, match="read 6 columns"):
        Forest.parse(texts["one leaf"]).outputs(np.zeros((1, 5), np.float32))


def test_a_booster_ends_at_its_best_iteration_and_leaves_out_the_initial_scores():
    inputs, signal = rows(300, 4)
    later, later_signal = rows(300, 5)
    offset = np.full(300, 100.0)
    check = (later, later_signal + offset, None, offset)
    booster = boost({"learning_rate": 0.9}, inputs, signal + offset, 500, init_scores=offset, check=check).result()
    forest = Forest.parse(booster.text)
    assert len(forest.roots) == booster.best_iteration < 450
    assert np.abs(forest.outputs(later)[:, 0] - later_signal).mean() < 2
    assert booster.gains.shape == (6,) and booster.gains.min() > 0
