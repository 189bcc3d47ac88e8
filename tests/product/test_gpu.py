"""Training on a GPU takes the plain-torch operations, whose arithmetic is checked here on the CPU too."""

import pytest
import torch

import propsage
from propsage.nn import ops

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=on_a_gpu)])
@pytest.mark.parametrize("preset", [None, "propinit", "hetsage"])
@pytest.mark.parametrize("dated", [True, False])
def test_plain_torch_trains_the_model_that_the_kernels_do(shop, monkeypatch, device, preset, dated):
    old, new = (
        {name: frame.drop([] if dated else "created_at", strict=False) for name, frame in part.items()} for part in shop
    )

    def scores(device):
        settings = {"device": device, "calibrate": False, "dropout": 0, "learning_rate": 1e-4, "width": 16}
        model = propsage.fit(
            old, "payments.is_fraud", preset=preset, settings=settings, epochs=2, label_delay="1d" if dated else None
        )
        return model.predict(new)["probability"].to_numpy()

    wanted = scores("cpu")
    monkeypatch.setattr(ops, "_fusable", lambda states: False)
    assert scores(device) == pytest.approx(wanted, abs=2e-3)
    assert wanted.std() > 2e-3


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
