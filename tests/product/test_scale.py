"""What large fits need: checkpoints, and partitions of a graph that is too large for METIS."""

import numpy as np
import pytest

import propsage
from propsage import partitions
from propsage.ragged import Ragged
from propsage.training.learner import Learner

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.mark.parametrize("device", ["cpu", "auto"])
@pytest.mark.parametrize(("preset", "dated", "last"), [(None, True, 6), (None, False, 18), ("hetsage", False, 3)])
def test_a_killed_fit_resumes_and_ends_with_the_same_model(shop, tmp_path, monkeypatch, preset, dated, last, device):
    old, new = (
        {name: frame.drop([] if dated else "created_at", strict=False) for name, frame in part.items()} for part in shop
    )
    settings, epochs = {"width": 16, "max_epochs": 4, "trees": False, "study": False, "device": device}, []
    run_epoch = Learner.epoch

    def fit(killed_at=None, **options):
        def epoch(learner, report):
            if len(epochs) == killed_at:
                raise KeyboardInterrupt
            epochs.append(learner.epochs)
            return run_epoch(learner, report)

        epochs.clear()
        monkeypatch.setattr(Learner, "epoch", epoch)
        return propsage.fit(
            old, "payments.is_fraud", preset=preset, settings=settings, checkpoints=tmp_path / "saved", **options
        )

    monkeypatch.setattr("propsage.training.checkpoints._EVERY", 0)
    wanted, total = fit(), len(epochs)
    for options in ({"seed": 1}, {}):  # another seed's checkpoints are not used
        with pytest.raises(KeyboardInterrupt):
            fit(killed_at=last, **options)
    resumed = fit()
    assert len(epochs) == total - last
    assert resumed.report == wanted.report
    assert resumed.predict(new).equals(wanted.predict(new))
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("nested", [False, True])
def test_a_coarsened_graph_is_cut_nearly_as_well_and_as_evenly(monkeypatch, nested):
    """A grid, and some nodes with no edges."""
    grid = np.arange(120 * 120, dtype=np.int32).reshape(120, 120)
    first, second = np.append(grid[1:], grid[:, 1:]), np.append(grid[:-1], grid[:, :-1])
    edges = Ragged.from_entries(grid.size + 501, first, second, np.zeros(len(first)))
    plain = partitions.partition(edges, (4, 16), nested, 0, [])
    monkeypatch.setattr(partitions, "_LARGEST", 2000)
    coarse = partitions.partition(edges, (4, 16), nested, 0, [])
    assert not np.array_equal(plain, coarse)
    assert ((coarse[first] != coarse[second]).sum(0) < 1.7 * (plain[first] != plain[second]).sum(0)).all()
    assert np.bincount(coarse[:, 1]).max() < 1.15 * len(edges) / 16
    assert not nested or (coarse[:, 1] // 4 == coarse[:, 0]).all()
