"""What large fits need: checkpoints, and partitions of a graph that is too large for METIS."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import propsage
from propsage.arrays.ragged import Ragged
from propsage.config import request_settings
from propsage.example import make_shop
from propsage.features import partitions
from propsage.graph import Visibility
from propsage.sampling import Examples, Scope, expand
from propsage.training import reach
from propsage.training.learner import Learner

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.mark.parametrize("device", ["cpu", "auto"])
@pytest.mark.parametrize(("preset", "dated", "last"), [(None, True, 6), (None, False, 18), ("hetsage", False, 3)])
def test_a_killed_fit_resumes_and_ends_with_the_same_model(shop, tmp_path, monkeypatch, preset, dated, last, device):
    old, new = (
        {name: frame.drop([] if dated else "created_at", strict=False) for name, frame in part.items()} for part in shop
    )
    settings = {"width": 16, "max_epochs": 4, "trees": False, "study": False, "device": device, "blend": not preset}
    epochs = []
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


@pytest.mark.parametrize("zeroed", [slice(0, 40), slice(300, 400), slice(-20_000, None), slice(None)])
def test_a_damaged_checkpoint_is_passed_over(shop, tmp_path, monkeypatch, zeroed):
    monkeypatch.setattr("propsage.training.checkpoints._EVERY", 0)
    monkeypatch.setattr("propsage.training.checkpoints.clear", lambda folder: None)
    fit = partial(propsage.fit, shop[0], "payments.is_fraud", epochs=1, settings={"width": 16}, checkpoints=tmp_path)
    wanted = fit()
    (file,) = tmp_path.iterdir()
    sound = file.read_bytes()
    damaged = np.frombuffer(sound, np.uint8).copy()
    damaged[zeroed] = 0
    damaged.tofile(file)
    assert fit().predict(shop[1]).equals(wanted.predict(shop[1]))
    assert file.read_bytes() == sound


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


def shop_graph(tables, **options):
    model = propsage.fit(tables, "payments.is_fraud", epochs=1, settings={"width": 8} | options)
    description = model._bundle.description
    return model._bundle.graph, Visibility(layout=description.layout, table=description.table)


@pytest.mark.parametrize("share", [0.3, 1])
def test_the_reach_is_what_the_sampler_finds(shop, share):
    payments = shop[0]["payments"]
    graph, visibility = shop_graph(
        shop[0] | {"logins": payments.select("user_id", "device_id", logged_at="created_at")}
    )
    now = int(payments["created_at"].dt.epoch("us").quantile(share))
    starts = np.flatnonzero((graph.base.table == visibility.table) & (graph.base.time < now)).astype(np.int32)
    seen = expand(graph, Examples(starts, np.full(len(starts), now)), visibility, Scope(hops=99, whole_graph=True))
    wanted = np.union1d(seen.nodes[seen.visible], seen.owners)
    assert sorted(reach.Reach(graph, visibility, now).rows) == wanted[~graph.base.stub[wanted]].tolist()


@pytest.mark.parametrize("nested", [False, True])
def test_a_sample_and_the_vote_cut_few_edges_and_evenly(monkeypatch, nested):
    tables = make_shop(3000)
    tables["payments"] = tables["payments"].drop("created_at")
    monkeypatch.setattr(reach, "_MOST_EDGES", 0)
    monkeypatch.setattr(reach, "_SAMPLE", 500)
    graph = shop_graph(tables, partitions=(4, 16), nested=nested, mode="sampled")[0]
    parts, links = graph.base["partitions"], graph.base.links
    assert (parts >= 0).all()
    assert ((parts[links.rows] != parts[links.values]).mean(0) < 0.05).all()
    assert np.bincount(parts[:, 1]).max() < 1.1 * len(parts) / 16
    assert not nested or (parts[:, 1] // 4 == parts[:, 0]).all()


def test_a_large_graph_s_partitions_know_nothing_of_later_rows(shop, monkeypatch):
    monkeypatch.setattr(reach, "_MOST_EDGES", 0)
    monkeypatch.setattr(reach, "_SAMPLE", 300)
    everything = {name: pl.concat([shop[0][name], shop[1][name]])[::-1] for name in shop[0]}
    now = int(shop[0]["payments"]["created_at"].dt.epoch("us").median())
    found = []
    for graph, visibility in map(shop_graph, (shop[0], everything)):
        parts = reach.Reach(graph, visibility, now).partitions(request_settings().settings, 0, [])
        cut = parts[:, 0] >= 0
        found.append(dict(zip(graph.base.digest[cut, 0].tolist(), parts[cut].tolist(), strict=True)))
    assert found[0] == found[1] and len(found[0]) > 300


@pytest.mark.parametrize(
    "options", [{}, {"preset": "propinit"}, {"preset": "hetsage"}, {"settings": {"encoder": "mlp"}}]
)
def test_a_prepared_batch_needs_no_further_plan(shop, options):
    bundle = propsage.fit(shop[0], "payments.is_fraud", label_delay="1d", epochs=1, **options)._bundle
    nodes = np.flatnonzero(bundle.graph.base.table == bundle.description.table)[-50:].astype(np.int32)
    batch = bundle.description.sampler(bundle.graph).batch(Examples(nodes, bundle.graph.base.time[nodes]))
    (network,) = bundle.network.in_use(embed=False)
    network.prepare(batch)
    planned = set(batch.topology._plans)
    network(batch)
    assert planned == {key for key in batch.topology._plans if key[0].__module__ == "propsage.nn.plans"}
