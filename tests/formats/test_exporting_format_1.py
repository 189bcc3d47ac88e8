"""A model of format 1 is exported, and adds scores every night, as a new one does."""

import json
import shutil

import polars as pl
import pytest

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.mark.parametrize("case", ["dated", "labels_dated", "whole_graph"])
def test_it_is_exported_and_appends(format_1, case, tmp_path):
    folder = format_1 / case
    name, question = next(
        one for one in json.loads((folder / "questions.json").read_text()).items() if "data" in one[1]
    )
    data = [folder / path for path in question["data"]]
    at = folder / question["at"] if "at" in question else None
    expected = pl.read_parquet(folder / f"{name}.scores.parquet")
    copy = shutil.copytree(folder / "model", tmp_path / "model")

    model = propsage.load(copy)
    assert [model.write(tmp_path / "scores.parquet", data, at=at, append=True) for _ in range(2)] == [len(expected), 0]
    written = pl.read_parquet(tmp_path / "scores.parquet")
    assert written[expected.columns[-1]].to_list() == pytest.approx(expected[:, -1].to_list(), abs=1e-5)

    exported = model.export(tmp_path / "exported")
    assert exported.report.node_state.rows > 0
    assert exported.predict(data, at=at)[:, -1].is_finite().all()
