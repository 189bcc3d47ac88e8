import shutil
from pathlib import Path

import polars as pl
from commands import follow


def test_the_guide_for_aleph_users_runs(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    follow("aleph.md")
    assert sorted(pl.read_csv("scores.csv")["example"]) == [f"lucky(n{number})" for number in range(81, 85)]
