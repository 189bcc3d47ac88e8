"""Every kind of format 1 model is served with its old scores, and answers as its OpenAPI document says."""

import json
import shutil

import jsonschema_rs
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import propsage
from propsage.server import messages
from propsage.server.specification import specify

CASES = [
    "dated",
    "epoch",
    "frames",
    "hetsage_dated",
    "label_time",
    "labels_dated",
    "labels_pairs",
    "labels_undated",
    "multi_class",
    "multi_label",
    "regression",
    "steps",
    "two_words",
    "whole_graph",
]


def read(path):
    return pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path, infer_schema=False)


@pytest.mark.parametrize("case", CASES)
def test_a_served_model_gives_its_old_scores_in_the_shape_that_it_documents(format_1, case, tmp_path):
    folder = shutil.copytree(format_1 / case, tmp_path / case)
    name, question = next(iter(json.loads((folder / "questions.json").read_text()).items()))
    body = {"rows": {path.stem: read(path).to_dicts() for path in (folder / "later").iterdir()}}
    if "at" in question:
        body["at"] = read(folder / question["at"]).to_dicts()
    with propsage.Live(folder / "model") as live:
        answer = live.score(**body, store=True)
        operation = specify(live.state.model)["paths"]["/score"]["post"]
    expected = pl.read_parquet(folder / f"{name}.scores.parquet")
    scores = pl.DataFrame(answer.scores).with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S"))
    assert_frame_equal(scores, expected, check_dtypes=False, rel_tol=0, abs_tol=1e-5)

    sent = messages.ScoreAnswer(model=answer.model, scores=answer.scores).model_dump(mode="json")
    asked = json.loads(json.dumps(body, default=str))
    for message, described in (asked, operation["requestBody"]), (sent, operation["responses"]["200"]):
        jsonschema_rs.validate(described["content"]["application/json"]["schema"], message)
    documented = operation["responses"]["200"]["content"]["application/json"]["schema"]["properties"]["scores"][
        "items"
    ]["properties"]
    assert set(expected.columns) <= set(documented)
