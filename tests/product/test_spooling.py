"""A fit that works in pieces and on disk gives what one in memory does."""

import mmap
import sqlite3
from collections import namedtuple

import numpy as np
import polars as pl
import pytest
from commands import run

import propsage
from propsage.arrays import spool
from propsage.scoring import answers
from propsage.sources import read, write_table
from propsage.training import needs

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def shrink(monkeypatch):
    monkeypatch.setattr(spool, "LARGE", 256)
    monkeypatch.setattr(spool, "PIECE", 97)
    monkeypatch.setattr(answers, "_PIECE", 33)


def with_every_shape(tables):
    """Edges with attributes, rows with no key that repeat and inherit a time, text, and links that lead nowhere."""
    payments = tables["payments"]
    logins = payments.select("user_id", "device_id", logged_at="created_at", seconds=pl.col("amount") * 3)
    notes = pl.concat([payments.select("payment_id", note=pl.format("paid {} by {}", "amount", "card_id"))] * 2)
    payments = payments.with_columns(pl.when(pl.col("amount") > 10).then("device_id"))
    return tables | {"payments": payments, "logins": logins, "notes": notes, "users": tables["users"][9:]}


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", None), mmap.mmap)


def save(tables, folder, how):
    folder.mkdir()
    for name, frame in tables.items():
        if how == "parquet":
            frame.write_parquet(folder / f"{name}.parquet", row_group_size=50)
        elif how == "parts":
            (folder / name).mkdir()
            for number, part in enumerate(frame.iter_slices(120)):
                part.write_parquet(folder / name / f"part-{number}.parquet")
        else:
            write_table([frame], f"{how}:///{folder}/shop.db?table={name}", [])
    return folder


@pytest.mark.parametrize("how", ["parquet", "parts", "sqlite", "duckdb"])
def test_pieces_on_disk_give_the_same_model(shop, tmp_path, monkeypatch, how):
    old, new = (save(with_every_shape(part), tmp_path / name, how) for part, name in zip(shop, "ab", strict=True))

    def fit():
        model, notes = propsage.fit(old, "payments.is_fraud", label_delay="1d", epochs=1, settings={"width": 8}), []
        return model, model.predict(new, notes=notes), notes

    wanted, scores, notes = fit()
    shrink(monkeypatch)
    monkeypatch.setattr("propsage.sources.databases.engine.BATCH_ROWS", 70)
    assert read(old).frames["payments"].n_chunks() > 1 or how == "duckdb"
    model, same_scores, same_notes = fit()
    graph = model._bundle.graph
    assert all(map(is_mapped, [graph.index, graph.edges.sources, graph.base.links.values, graph.base["cells"].values]))
    assert (model.report, same_notes) == (wanted.report, notes)
    assert same_scores["payment_id"].equals(scores["payment_id"])
    assert same_scores["probability"].to_numpy() == pytest.approx(scores["probability"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize("what", ["scores", "vectors", "summaries"])
def test_answers_are_written_as_they_are_made(shop, tmp_path, monkeypatch, what):
    model = propsage.fit(shop[0], "payments.is_fraud", epochs=1, settings={"width": 8})
    wanted = model.predict(shop[1]) if what == "scores" else model.embed(shop[1], summaries=what == "summaries")
    shrink(monkeypatch)
    sizes, make = [], answers._of_piece

    def watched(*arguments):
        sizes.append(sum(file.stat().st_size for file in tmp_path.iterdir()))
        return make(*arguments)

    monkeypatch.setattr(answers, "_of_piece", watched)
    assert model.write(tmp_path / "out.parquet", shop[1], what=what) == len(wanted)
    assert sizes == sorted(set(sizes)) and len(sizes) == 5
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert written.schema == wanted.schema and written["payment_id"].equals(wanted["payment_id"])
    np.testing.assert_allclose(written[:, 1:].to_numpy(), wanted[:, 1:].to_numpy(), atol=1e-5)
    model.write(f"sqlite:///{tmp_path}/out.db?table=out", shop[1], what="scores")
    assert sqlite3.connect(tmp_path / "out.db").execute("SELECT count(*) FROM out").fetchone() == (len(wanted),)


@pytest.mark.parametrize(("short", "cause"), [("memory", "larger machine"), ("disk", "TMPDIR"), (None, None)])
def test_a_large_fit_says_what_it_needs_before_it_starts(shop, tmp_path, monkeypatch, short, cause):
    monkeypatch.setattr(needs, "_WORTH_CHECKING", 0)
    if short == "memory":
        monkeypatch.setattr(needs, "_memory", lambda: 1e8)
    if short == "disk":
        monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    data, model = save(shop[0], tmp_path / "shop", "parquet"), tmp_path / "model"
    result = run("fit", data, "--target", "payments.is_fraud", "--epochs", 1, "-o", model)
    assert "GB of memory" in result.error and "GB for the model" in result.error
    assert (result.status, model.exists()) == ((2, False) if short else (0, True))
    assert not short or (cause in result.error and "Building" not in result.error)


def test_a_full_temporary_folder_is_named(shop, tmp_path, monkeypatch):
    data = save(shop[0], tmp_path / "shop", "parquet")
    shrink(monkeypatch)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: PTH123, SIM115
    with pytest.raises(propsage.DataError, match=r"No space left.*TMPDIR"):
        propsage.inspect(data)
