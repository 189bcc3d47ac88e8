"""Two real Ray workers on loopback, against one process."""

import os
import signal
import sys
import time
from functools import partial

import numpy as np
import polars as pl
import pytest
import torch
from commands import run

import propsage
from propsage import questions
from propsage.cluster import Cluster, WorkerGroup
from propsage.cluster.session import connected, private_home
from propsage.progress import Watcher
from propsage.training import sharing
from propsage.training.learner import find_gradients
from propsage.training.steps import Step, own_part

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

SMALL = {"width": 16, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def cluster():
    with connected(None, 2):
        yield Cluster(2)


@pytest.fixture(scope="module")
def model(shop):
    return propsage.fit(shop[0], "payments.is_fraud", label_delay="1d", epochs=2, settings=SMALL | {"dropout": 0})


def test_two_workers_find_the_gradients_of_one(model, cluster):
    bundle, generator = model._bundle, np.random.default_rng(0)
    nodes = np.flatnonzero(bundle.graph.base.table == bundle.description.table).astype(np.int32)
    examples = questions.examples_of(bundle.graph, bundle.description.table, nodes)
    truth, weights = (
        (generator.random((len(nodes), 1)) < 0.5).astype(np.float32),
        generator.random(len(nodes), np.float32),
    )
    rows = questions.Labelled(examples, truth, weights)

    def gradients(bundle, watcher, workers, folder):
        network, found = bundle.network.members[0].train(), []
        # The oldest rows have no neighbours' labels, so some weights are used by one worker alone, or by none.
        for picks in (np.arange(-51, 0), np.array([0, -1]), np.array([0])):
            own, share = own_part(rows.take(picks), workers)
            step = Step(bundle.description.sampler(bundle.graph).batch(own.examples), own, share)
            loss = find_gradients(network, bundle.description.task, step, workers)
            found.append((loss, [weight.grad for weight in network.parameters()]))
        network.eval()
        return workers.size, found

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    size, shared = cluster.together(partial(gradients, bundle), Watcher())
    alone = gradients(bundle, None, WorkerGroup(), None)[1]
    assert size == 2 and any(gradient is None for gradient in alone[2][1])
    torch.testing.assert_close(shared, alone, atol=1e-6, rtol=1e-4)


def test_two_workers_fit_the_model_of_one(shop, cluster, tmp_path):
    """Without dropout and forgetting, which each worker draws for itself."""
    settings = SMALL | {"dropout": 0, "forget": 0}
    fit = partial(propsage.fit, shop[0], "payments.is_fraud", label_delay="1d", epochs=1, settings=settings)
    storage = tmp_path / "a space, 100% é#?"
    storage.mkdir()
    shared = fit(workers=2, ray_storage=storage)
    alone = fit()
    assert shared.report.networks[0].epochs[0].loss == pytest.approx(alone.report.networks[0].epochs[0].loss, abs=1e-5)
    got, wanted = (model.predict(shop[1])["probability"].to_numpy() for model in (shared, alone))
    assert got == pytest.approx(wanted, abs=1e-3) and np.ptp(wanted) > 1e-2


def test_two_workers_make_the_summaries_and_trees_of_one(model, cluster, monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_SHARING", 0)
    bundle = model._bundle
    description = bundle.description
    nodes = np.flatnonzero(bundle.graph.base.table == description.table).astype(np.int32)
    examples = questions.examples_of(bundle.graph, description.table, nodes)
    results = []
    for workers in (cluster, Cluster()):
        pieces = sharing.summarize(workers, description.summarizer, bundle.graph, examples)
        summaries = np.concatenate([summaries for _, summaries in pieces])
        labels = np.arange(len(nodes)) % 3
        with sharing.boosters(workers, len(nodes)) as boost:
            futures = [boost({"objective": objective}, summaries, labels, 3) for objective in ("l1", "l2", "huber")]
        results.append((summaries, [future.result().text for future in futures]))
    np.testing.assert_array_equal(results[0][0], results[1][0])
    assert results[0][1] == results[1][1]
    assert len(set(results[0][1])) == 3


@pytest.mark.parametrize("command", ["predict", "embed"])
def test_two_workers_give_the_answers_of_one(model, shop, cluster, tmp_path, command):
    model.save(tmp_path / "model")
    shop[1]["payments"].write_parquet(new := tmp_path / "payments.parquet")
    for workers in (1, 2):
        output = tmp_path / f"{workers}.parquet"
        result = run(command, tmp_path / "model", new, "-o", output, "--workers", workers, "--ray-storage", tmp_path)
        assert result.status == 0, result.error
    alone, shared = (pl.read_parquet(tmp_path / f"{workers}.parquet") for workers in (1, 2))
    assert shared["payment_id"].equals(alone["payment_id"])
    np.testing.assert_allclose(shared[:, 1:].to_numpy(), alone[:, 1:].to_numpy(), atol=1e-5)
    assert not list(tmp_path.glob("propsage-*"))


@pytest.mark.slow
def test_ctrl_c_among_workers_is_an_interrupt(cluster):
    class Interrupting(Watcher):
        def stage(self, text):
            os.kill(os.getpid(), signal.SIGINT)

    def endless(watcher, workers, folder):
        watcher.stage("Training")
        time.sleep(600)

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        cluster.together(endless, Interrupting())
    assert signal.getsignal(signal.SIGINT) is handler


def test_ray_listens_on_loopback_alone_and_asks_no_cloud(cluster):
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
    found = ray.remote(lambda: (os.environ["RAY_USAGE_STATS_ENABLED"], os.listdir(os.environ["HOME"]))).remote()  # noqa: PTH208
    reporting, files = ray.get(found)
    assert reporting == "0" and "ray_bootstrap_config.yaml" in files


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "workers= must be"),
        ({"workers": 999}, "has [0-9]+ cores"),
        ({"workers": 2, "ray_storage": "/no/such/folder"}, "ray_storage="),
        ({"workers": 2, "settings": {"mode": "whole"}}, "sampled batches"),
    ],
)
def test_what_workers_cannot_do_is_refused(shop, cluster, options, cause):
    tables = shop[0] | {"payments": shop[0]["payments"].drop("created_at")}
    with pytest.raises(propsage.SettingError, match=cause):
        propsage.fit(tables, "payments.is_fraud", epochs=1, **options)


@pytest.mark.slow
def test_a_second_node_and_a_killed_worker(shop, cluster, tmp_path, monkeypatch):
    address, cores = ray.get_runtime_context().gcs_address, int(ray.cluster_resources()["CPU"])
    monkeypatch.setenv("HOME", private_home().name)
    # `ray start` will not add a node to a cluster that is held to loopback, so this does what ray.cluster_utils does.
    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    place = {"gcs_address": address, "node_ip_address": "127.0.0.1", "object_store_memory": 2**27}
    node = ray._private.node.Node(
        ray._private.parameter.RayParams(num_cpus=1, **place, **ports), shutdown_at_exit=False
    )
    try:
        elsewhere = ray.util.placement_group([{"CPU": 1}] * (cores + 1))
        assert elsewhere.wait(60)
        ray.util.remove_placement_group(elsewhere)
        options = {"epochs": 3, "settings": SMALL, "workers": cores + 1, "ray_address": address}
        wanted = propsage.fit(shop[0], "payments.is_fraud", label_delay="1d", **options)

        def dying(work, watcher, workers, folder):
            from propsage.training import checkpoints, learner

            checkpoints._EVERY, epoch = 0, learner.Learner.epoch

            def run_or_die(self, report):
                (
                    tmp_path / f"{os.getpid()} ran epoch {self.epochs} on {ray.get_runtime_context().get_node_id()}"
                ).touch()
                if workers.rank == 1 and self.epochs == 2 and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return epoch(self, report)

            learner.Learner.epoch = run_or_die
            return work(watcher, workers, folder)

        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        together = Cluster.together
        monkeypatch.setattr(Cluster, "together", lambda self, work, bar: together(self, partial(dying, work), bar))
        resumed = propsage.fit(shop[0], "payments.is_fraud", label_delay="1d", **options)
        firsts = [file.name.split()[-1] for file in tmp_path.glob("* ran epoch 0 *")]
        assert (tmp_path / "killed").exists() and len(firsts) == cores + 1 and len(set(firsts)) == 2
        assert resumed.predict(shop[1]).equals(wanted.predict(shop[1]))
    finally:
        node.kill_all_processes(check_alive=False)
