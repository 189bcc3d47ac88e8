"""An exported model holds no row or key, scores any data, and says what it has lost and what it still tells."""

import sqlite3
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from commands import run
from kinds_of_question import NUMBER, QUESTIONS
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import propsage
from propsage import sources
from propsage.errors import DataError, SettingError
from propsage.evaluation.node_state import _without_node_state

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def all_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def numbers(answers):
    return answers.select(pl.col(pl.Float32, pl.Float64)).to_numpy()


def with_prefix(tables, prefix):
    ids = pl.col("^(payment|user|card|device)_id$")
    return {name: frame.with_columns((prefix + ids).name.keep()) for name, frame in tables.items()}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Undated tables with secrets in keys, rows, notes and the path; their model's folder; and its export's."""
    folder = tmp_path_factory.mktemp("zqxpath")
    tables = with_prefix(QUESTIONS["labels file"].shop(600, seed=3)[0], "zqxkey")
    row = pl.int_range(pl.len())
    tables["payments"] = tables["payments"].with_columns(
        amount=pl.when(row == 7)
        .then(pl.lit("zqxtypo"))
        .when(row == 9)
        .then(pl.lit("27.123456789"))
        .otherwise("amount"),
        memo=pl.format(
            "paid for the {} order zqxword{} today",
            pl.when(NUMBER % 2 == 0).then(pl.lit("usual")).otherwise(pl.lit("other")),
            row,
        ),
        shop=pl.when(row == 3)
        .then(pl.lit("zqxshop"))
        .otherwise(pl.format("shop {}", NUMBER * 7 % 25 // 1 + pl.col("is_fraud") * 5)),
    )
    (folder / "data").mkdir()
    for name, frame in tables.items():
        frame.write_csv(folder / "data" / f"{name}.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("propsage.training.shares._SHARES", (0.5,))
        patch.setattr("propsage.training.boosting._MOST_ROUNDS", 20)
        settings = ["--set=max_epochs=2", "--set=width=16", "--set=blend=false", "--set=refit=false", "--set=twins=0"]
        assert (
            run("fit", folder / "data", "--target", "payments.is_fraud", *settings, "-o", folder / "model").status == 0
        )
    exported = tmp_path_factory.mktemp("out") / "exported"
    return tables, folder / "model", exported, run("export", folder / "model", "-o", exported)


def test_no_key_or_row_is_in_the_folder(planted):
    _, folder, exported, result = planted
    assert result.status == 0
    digests = propsage.load(folder)._bundle.graph.base.digest
    secrets = [b"zqxkey", b"zqxtypo", np.float64(27.123456789).tobytes(), *(word.tobytes() for word in digests.flat)]
    before = all_bytes(folder)
    after = all_bytes(exported)
    assert all(secret in before for secret in secrets[:50])
    assert [secret for secret in (b"zqx", b"27.123456789", *secrets) if secret in after] == []
    assert max(np.load(file).size for file in exported.rglob("*.npy")) <= 1


def test_it_says_what_still_tells_of_the_data(planted):
    _, _, exported, result = planted
    for line in ("words and pairs of words, each of which", "users.country: it still lists 6 values", "thresholds"):
        assert line in result.out
        assert line.rpartition(": ")[2] in (exported / "report.html").read_text()
    assert "a score for each word" in result.out
    assert "payments.amount" in next(line for line in result.out.splitlines() if "quantiles" in line)


def test_it_says_how_far_validation_scores_move(planted):
    _, folder, exported, result = planted
    original = propsage.load(folder)
    state = propsage.load(exported).report.node_state
    assert {"partitions", "label counts"} <= set(state.kept)
    assert state.rows == original.report.validation.rows
    assert state.score_with == original.report.validation.metrics["auroc"]
    assert f"AUROC from {state.score_with:.3f} to {state.score_without:.3f}" in result.out

    data = folder.with_name("data")
    moved = np.abs(numbers(original.predict(data)) - numbers(propsage.load(exported).predict(data)))
    assert 0 < state.largest_change <= moved.max() + 1e-5
    assert state.mean_change == pytest.approx(moved.mean(), rel=0.5)


def test_it_scores_another_database(planted, tmp_path):
    tables, _, exported, _ = planted
    other = with_prefix(tables, "other")
    for name, frame in other.items():
        sources.write_table([frame], f"sqlite:///{tmp_path}/other.db?table={name}", [])
    output = f"sqlite:///{tmp_path}/other.db?table=scores"
    for _ in range(2):
        assert run("predict", exported, tmp_path / "other.db", "--append", "-o", output).status == 0
    rows = sqlite3.connect(tmp_path / "other.db").execute(
        "SELECT is_fraud, probability FROM payments NATURAL JOIN scores"
    )
    truth, scores = zip(*rows, strict=True)
    assert len(scores) == other["payments"].height
    assert roc_auc_score(truth, scores) > 0.6
    with pytest.raises(DataError, match="remembers no rows"):
        propsage.load(exported).predict()


def test_it_is_served(planted, tmp_path):
    tables, _, exported, _ = planted
    row = tables["payments"][0].drop("is_fraud")
    with propsage.Live(exported, tmp_path / "store") as live:
        (score,) = live.score({"payments": row.to_dicts()}).scores
    assert score["probability"] == pytest.approx(numbers(propsage.load(exported).predict(row)).item(), abs=1e-5)


@pytest.mark.parametrize("kind", [kind for kind in QUESTIONS if kind != "logic program"])
def test_given_the_rows_again_it_lacks_only_what_was_kept_for_each_node(kind, fit_of_kind, tmp_path):
    question = QUESTIONS[kind]
    (history, later), model = fit_of_kind(kind)
    exported = model.export(tmp_path / "exported")
    at = question.at(later["payments"])
    bare = replace(model, _bundle=_without_node_state(model._bundle)[1])
    both = {name: pl.concat([history[name], later[name]]) for name in history}
    expected = bare.predict(question.data(both), at=at)
    assert_allclose(numbers(exported.predict(question.data(both), at=at)), numbers(expected), atol=1e-5)
    assert exported.report.node_state.rows > 0
    content = all_bytes(tmp_path / "exported")
    assert not any(f"p{number}".encode() in content for number in range(200, 240))
    assert exported.export(tmp_path / "again").report == exported.report


def test_keys_in_a_vocabulary_are_named(tmp_path):
    payments = QUESTIONS["labels file"].shop(200, seed=3)[0]["payments"]
    payments = payments.with_columns(memo=pl.format("sent by the user {} as payment number {}", "user_id", NUMBER))
    notes = propsage.fit(payments, "is_fraud", epochs=1).export(tmp_path / "exported").report.notes
    assert any(note.place == "rows.memo" and "keys among its words" in note.text for note in notes)


def test_what_cannot_be_exported_is_refused(planted, fit_of_kind, tmp_path):
    folder = planted[1]
    result = run("export", folder, "-o", folder)
    assert (result.status, "whose rows would be lost" in result.error) == (2, True)
    with pytest.raises(SettingError, match="logic program cannot be exported"):
        fit_of_kind("logic program")[1].export(tmp_path / "exported")
    assert not (tmp_path / "exported").exists()
