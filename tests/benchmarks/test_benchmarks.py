"""Every benchmark runs, at a tiny size."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

TINY = Path(__file__).parents[2] / "benchmarks" / "tiny.py"


@pytest.fixture(scope="module")
def outcomes():
    done = subprocess.run([sys.executable, TINY], capture_output=True, text=True)
    assert done.stdout.endswith("}\n"), done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("script", runpy.run_path(str(TINY))["scripts"]())
def test_a_benchmark_runs_and_prints_its_figures(script, outcomes):
    outcome = outcomes[script]
    if outcome["status"] == "skipped":
        pytest.skip(outcome["text"])
    assert outcome["status"] == "ran", outcome["text"]
    assert re.search(r"\d", outcome["text"])
