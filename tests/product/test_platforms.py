"""What macOS and Windows demand, checked on Linux: one OpenMP in a process, and no renaming of files in use."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from serving import Server

import propsage
from propsage.trees import trainer

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="these read /proc"),
    pytest.mark.filterwarnings("ignore::propsage.PropsageWarning"),
]

SETTINGS = {"width": 16, "max_epochs": 1, "study": False, "audit": False}
AS_ON_WINDOWS = os.pathsep.join([str(Path(__file__).parents[1] / "as_on_windows"), *sys.path])
SAVE_OVER_ITSELF = """
import pathlib, propsage, pytest
from propsage.bundle import sweep

folder = pathlib.Path("model")
model = propsage.load(folder)
(mapped,) = folder.glob("data-*")
with pytest.raises(PermissionError):
    mapped.rename("elsewhere")
model.save(folder)
assert propsage.load(folder).report == model.report
assert not sweep(folder)
del model
assert sweep(folder) and not mapped.exists()
"""


def libraries(process_id):
    maps = Path(f"/proc/{process_id}/maps").read_text()
    return {name for name in ("lib_lightgbm", "libtorch", "libllvmlite", "/sklearn/") if name in maps}


@pytest.fixture(scope="module")
def saved(shop, tmp_path_factory):
    """Half networks and half trees."""
    folder = tmp_path_factory.mktemp("platforms") / "model"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("propsage.training.shares._SHARES", (0.5,))
        propsage.fit(shop[0], "payments.is_fraud", settings=SETTINGS).save(folder)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def test_a_fit_and_its_scores_keep_lightgbm_and_torch_apart(shop, saved):
    model = propsage.load(saved)
    assert model.report.trees.share == 0.5
    assert model.predict(shop[1])["probability"].is_finite().all()
    assert "lightgbm" not in sys.modules
    assert libraries(os.getpid()) & {"lib_lightgbm", "libtorch"} == {"libtorch"}
    assert libraries(trainer._shared.current.process.pid) == {"lib_lightgbm"}


def test_a_missing_openmp_library_is_named_before_any_training(shop, tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: @rpath/libomp.dylib')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(trainer._shared, "current", None)
    with monkeypatch.context() as patch:
        patch.setattr("propsage.training.learner.Learner.epoch", lambda *_: pytest.fail("a network was trained"))
        with pytest.raises(propsage.PropsageError, match=r"LightGBM.*libomp\.dylib.*install libgomp.*trees, study"):
            propsage.fit(shop[0], "payments.is_fraud", settings=SETTINGS)
    assert propsage.fit(shop[0], "payments.is_fraud", settings=SETTINGS | {"trees": False}).report.trees is None


def test_a_loaded_model_can_be_saved_over_on_windows(folder):
    environment = os.environ | {"PYTHONPATH": AS_ON_WINDOWS}
    subprocess.run([sys.executable, "-c", SAVE_OVER_ITSELF], cwd=folder.parent, env=environment, check=True)


def test_a_server_on_windows_erases_rows_and_loads_no_lightgbm(shop, folder):
    row = shop[1]["payments"].drop("is_fraud").row(0, named=True)
    with Server(folder, PYTHONPATH=AS_ON_WINDOWS) as server:
        for key in shop[0]["payments"]["payment_id"][:2]:
            (before,) = folder.glob("data-*")
            status, answer = server.ask("DELETE", "/rows", {"rows": {"payments": [{"payment_id": key}]}})
            assert status == 200, answer
            assert (answer["rows"], answer["erased"]) == (1, True)
            assert not before.exists()
            assert server.ask("POST", "/score", {"rows": {"payments": [row]}})[0] == 200
        assert libraries(server.process.pid) == {"libtorch", "libllvmlite"}
