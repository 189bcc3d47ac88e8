"""The life of the process that trains boosters."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from propsage import PropsageError
from propsage.trees import boost, check_lightgbm, lightgbm_started, trainer

INPUTS = np.random.default_rng(0).normal(size=(500, 5)).astype(np.float32)
LABELS = INPUTS.prod(1)
ENDLESS = {"learning_rate": 1e-9}, INPUTS, LABELS, 10**7
PARENT = """
import numpy as np, os, sys
from propsage.trees import boost, check_lightgbm, trainer

inputs = np.random.default_rng(0).normal(size=(500, 5))
check_lightgbm()
boost({"learning_rate": 1e-9}, inputs, inputs.prod(1), 10**7)
if os.fork():
    print(trainer._shared.current.process.pid, flush=True)
sys.stdin.read()
"""


def child():
    return trainer._shared.current.process


def test_a_booster_does_not_depend_on_what_runs_beside_it(monkeypatch):
    def texts(cores):
        trainer.stop_lightgbm()
        monkeypatch.setattr(trainer, "threads", lambda: cores)
        common = {"bagging_fraction": 0.5, "bagging_freq": 1, "deterministic": True, "force_col_wise": True}
        calls = [common | {"seed": seed, "num_threads": 2 if seed == 3 else 1} for seed in range(6)]
        return [future.result().text for future in [boost(params, INPUTS, LABELS, 20) for params in calls]]

    one_by_one = texts(1)
    assert texts(3) == one_by_one
    assert len(set(one_by_one)) == 6
    with lightgbm_started():
        endless = boost(*ENDLESS)
        assert boost({}, INPUTS, LABELS, 2).result().best_iteration == 2
        assert not endless.done()


def test_inputs_are_sent_once_and_held_no_longer_than_here():
    inputs = INPUTS.copy()
    first = boost({}, inputs, LABELS, 3).result()
    keys = dict(trainer._shared.current._keys)
    assert boost({}, inputs, LABELS, 3).result().text == first.text
    assert trainer._shared.current._keys == keys
    del inputs
    assert len(trainer._shared.current._keys) == len(keys) - 1


def test_lightgbms_complaint_is_an_error_and_the_child_goes_on():
    failing = boost({"objective": "nonsense"}, INPUTS, LABELS, 3)
    process = child()
    with pytest.raises(PropsageError, match="nonsense"):
        failing.result()
    with lightgbm_started():
        assert boost({}, INPUTS, LABELS, 3).result().best_iteration == 3
    assert child() is process and process.poll() is None


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize(("cause", "words"), [("SIGKILL", "memory runs out"), ("SIGTERM", "status -15")])
def test_a_child_that_dies_fails_its_boosters_and_is_replaced(cause, words):
    check_lightgbm()
    futures = [boost(*ENDLESS) for _ in range(3)]
    child().send_signal(getattr(signal, cause))
    for future in futures:
        with pytest.raises(PropsageError, match=words):
            future.result()
    assert boost({}, INPUTS, LABELS, 3).result().best_iteration == 3


@pytest.mark.skipif(signal.getsignal(signal.SIGINT) is not signal.default_int_handler, reason="Ctrl-C is ignored")
def test_ctrl_c_ends_the_wait_and_the_child():
    with pytest.raises(KeyboardInterrupt), lightgbm_started():
        future = boost(*ENDLESS)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        future.result()
    assert child().poll() is not None


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_child_ends_with_a_killed_parent_even_if_a_fork_of_that_lives():
    def is_running(process_id):
        try:
            return "zombie" not in Path(f"/proc/{process_id}/status").read_text()
        except OSError:
            return False

    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        process_id = int(parent.stdout.readline())
        assert is_running(process_id)
        parent.kill()
        for _ in range(600):
            if not is_running(process_id):
                return
            time.sleep(0.1)
    pytest.fail("the child outlived its parent")
