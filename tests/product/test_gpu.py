"""Training on a GPU takes the plain-torch operations, whose arithmetic is checked here on the CPU too."""

import copy

import pytest
import torch

import propsage
from propsage.nn import ops
from propsage.questions import NODE, examples_of

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_a_gpu)])
@pytest.mark.parametrize("preset", [None, "propinit", "hetsage"])
@pytest.mark.parametrize("dated", [True, False])
def test_plain_torch_gives_the_outputs_and_gradients_that_the_kernels_do(shop, monkeypatch, device, preset, dated):
    old = {name: frame.drop([] if dated else "created_at", strict=False) for name, frame in shop[0].items()}
    settings = {"device": device, "dropout": 0, "width": 16}
    delay = "1d" if dated else None
    bundle = propsage.fit(
        old, "payments.is_fraud", preset=preset, settings=settings, epochs=3, label_delay=delay
    )._bundle
    nodes = bundle.keys["payments"][NODE].to_numpy(writable=True)[-100:]
    batch = bundle.description.sampler(bundle.graph).batch(examples_of(bundle.graph, bundle.description.table, nodes))

    def outputs_and_gradients(device):
        network = copy.deepcopy(bundle.network).to(device).train()
        outputs = network(batch)
        (outputs[:, 0] @ torch.linspace(-1, 2, 100, device=device)).backward()
        gradients = [weight.grad.flatten() for weight in network.parameters() if weight.grad is not None]
        return outputs.detach().cpu(), torch.cat(gradients).cpu()

    wanted = outputs_and_gradients("cpu")
    monkeypatch.setattr(ops, "_fusable", lambda states: False)
    for found, right in zip(outputs_and_gradients(device), wanted, strict=True):
        assert (found - right).abs().max() < 2e-3 * right.abs().max()


@on_a_gpu
def test_the_same_seed_fits_the_same_model_on_a_gpu(shop):
    first, second = (
        propsage.fit(shop[0], "payments.is_fraud", settings={"device": "cuda"}, epochs=5).predict(shop[1]) for _ in "12"
    )
    assert first.equals(second)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_gpu_where_there_is_none_is_an_error(shop):
    with pytest.raises(propsage.SettingError, match="no GPU"):
        propsage.fit(shop[0], "payments.is_fraud", settings={"device": "cuda"})
