"""Models, stores and schema files of format 1 open whole, and give the scores that they gave."""

import json
import shutil

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

needs_prolog = pytest.mark.skipif(shutil.which("swipl") is None, reason="SWI-Prolog is not installed")
CASES = [
    "dated",
    "epoch",
    "frames",
    "hetsage",
    "hetsage_dated",
    "label_time",
    "labels_dated",
    "labels_pairs",
    "labels_undated",
    pytest.param("logic", marks=needs_prolog),
    "multi_class",
    "multi_label",
    "propinit",
    "propinit_dated",
    "regression",
    pytest.param("rules", marks=needs_prolog),
    "sampled",
    "steps",
    "store",
    "two_words",
    "whole_graph",
]


def contents(folder):
    """Every file's bytes, but for those that SQLite keeps beside a database while it is read."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(("-wal", "-shm")))
    return {path: path.read_bytes() for path in files}


def assert_same_scores(model, folder):
    for name, question in json.loads((folder / "questions.json").read_text()).items():
        data = [folder / path for path in question.get("data", [])] or None
        if "frames" in question:
            data = {path.stem: pl.read_parquet(path) for path in (folder / question["frames"]).iterdir()}
        at = folder / question["at"] if "at" in question else None
        expected = pl.read_parquet(folder / f"{name}.scores.parquet")
        assert expected[:, -1].n_unique() > 1, "a constant score would pass anything"
        assert_frame_equal(model.predict(data, at=at), expected, rel_tol=0, abs_tol=1e-5)


def test_every_case_in_the_archive_is_tested(format_1):
    names = [case if isinstance(case, str) else case.values[0] for case in CASES]
    assert sorted(path.name for path in format_1.iterdir()) == names


@pytest.mark.parametrize("case", CASES)
def test_a_model_gives_its_old_scores_before_and_after_a_new_save(format_1, case, tmp_path):
    folder = format_1 / case
    before = contents(folder)
    model = propsage.load(folder / "model")
    assert_same_scores(model, folder)
    model.save(tmp_path / "model")
    assert_same_scores(propsage.load(tmp_path / "model"), folder)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "case", ["dated", "hetsage", "labels_dated", "multi_class", "propinit", "regression", "whole_graph"]
)
def test_a_model_gives_reasons_though_it_stored_no_typical_rows(format_1, case):
    folder = format_1 / case
    model = propsage.load(folder / "model")
    question = next(iter(json.loads((folder / "questions.json").read_text()).values()))
    data = [folder / path for path in question.get("data", [])] or None
    answers = model.predict(data, at=folder / question["at"] if "at" in question else None, reasons=300)
    scores = answers[list(model.base)].to_numpy()
    bases = pl.Series(list(model.base.values())).gather(scores.argmax(1))
    assert answers["reason_1"].null_count() == 0
    assert (answers.select("^effect_.*$").sum_horizontal() + bases).to_list() == pytest.approx(scores.max(1), abs=1e-6)


def test_a_store_deletes_rows_from_a_model_that_still_remembers_them(format_1):
    assert_same_scores(propsage.load(format_1 / "store" / "original"), format_1 / "store")


@pytest.mark.parametrize("model", ["model", "original"])
def test_a_served_store_gives_its_old_scores_and_knows_its_request_ids(format_1, model, tmp_path):
    folder = shutil.copytree(format_1 / "store", tmp_path / "store")
    expected = pl.read_parquet(folder / "stored.scores.parquet")
    user = json.loads((folder / "writes.json").read_text())["patched user"]
    with propsage.Live(folder / model, folder / "model.store") as live:
        scores = live.score(at=expected.select("payment_id")).scores
        assert_frame_equal(pl.DataFrame(scores), expected, check_dtypes=False, rel_tol=0, abs_tol=1e-5)
        assert live.change({"users": [{"user_id": user, "age": 99}]}, request_id="birthday").rows == 0
        with pytest.raises(propsage.DataError, match="different request"):
            live.change({"users": [{"user_id": user, "age": 98}]}, request_id="birthday")
    assert_same_scores(propsage.load(folder / model), folder)


def test_a_schema_file_still_means_what_it_says(format_1):
    folder = format_1 / "dated"
    schema = propsage.inspect(folder / "history", schema=folder / "schema.yaml").schema
    fitted = propsage.load(folder / "model").schema
    assert set(schema.tables) == set(yaml.safe_load((folder / "schema.yaml").read_text())["tables"])
    for name, table in fitted.tables.items():
        read = schema.tables[name]
        assert (read.key, read.time, read.links, read.columns) == (table.key, table.time, table.links, table.columns)
