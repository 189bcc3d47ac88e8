"""The plain loops that score a few examples, against the network that they stand in for."""

import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import propsage
from propsage import questions
from propsage.bundle import Weights, build_network
from propsage.example import make_shop
from propsage.scoring.frozen import FrozenBlend


@pytest.fixture(scope="module")
def model():
    settings = {"width": 8, "max_epochs": 1, "study": False, "audit": False}
    with warnings.catch_warnings(action="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("propsage.training.shares._SHARES", (0.5,))
        return propsage.fit(make_shop(400), "payments.is_fraud", label_delay="1h", settings=settings)


@pytest.fixture
def bundle(model):
    return model._bundle


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"width": 22, "rounds": 2, "layers": 1},
        {"blend": True, "twins": 1},
        {"rounds": 0, "layers": 3, "summaries": 0, "marks": False},
        {"labels": False, "features": False},
        {"tally": False},
    ],
    ids=str,
)
def test_the_loops_give_the_networks_outputs(bundle, changes):
    settings = bundle.description.settings.model_copy(update=changes)
    description = replace(bundle.description, settings=settings)
    graph = bundle.graph
    nodes = np.flatnonzero(graph.base.table == description.table).astype(np.int32)[[0, 200, 399, 399, 398]]
    examples = questions.examples_of(graph, description.table, nodes)
    summaries = bundle.tree_inputs.summarize(graph, examples)
    batch = description.sampler(graph).batch(replace(examples, summaries=summaries))
    assert len(batch.labels.entries.slots) and np.isnan(summaries).any()

    blend = build_network(description).eval()
    generator = torch.Generator().manual_seed(0)
    for name, tensor in blend.state_dict().items():  # so that no weight is left at zero or one
        if tensor.is_floating_point():
            tensor += 0.3 * torch.randn(tensor.shape, generator=generator)
        if name.endswith(".knots"):
            tensor.copy_(tensor.sort().values * 10)
        if name.endswith(".columns"):
            tensor.copy_(torch.randint(summaries.shape[1], tensor.shape, generator=generator))
    with torch.inference_mode():
        wanted = blend(batch).numpy()
    assert np.ptp(wanted) > 0.01
    assert_allclose(FrozenBlend.of(Weights.of(description, blend))(batch), wanted, atol=1e-5)


def test_a_few_rows_are_scored_without_loading_torch(model, tmp_path):
    assert model.report.trees.share < 1
    script = f"""
import sys, propsage
from propsage.example import make_shop
scores = propsage.load({str(tmp_path / "model")!r}).predict({{"payments": make_shop(400)["payments"].tail(2)}})
assert len(scores) == 2 and "torch" not in sys.modules
"""
    model.save(tmp_path / "model")
    subprocess.run([sys.executable, "-c", script], check=True)


def test_other_shapes_are_left_to_torch(bundle):
    for changes in ({"encoder": "hetsage"}, {"residual": False}, {"aggregation": "sum"}, {"propagation": "mean"}):
        settings = bundle.description.settings.model_copy(update={"rounds": 1} | changes)
        description = replace(bundle.description, settings=settings)
        assert FrozenBlend.of(Weights.of(description, build_network(description))) is None
