"""Wherever the data comes from and however it is spelt, the scores are the same."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from commands import follow, run
from numpy.testing import assert_allclose

import propsage
from propsage.example import make_shop
from propsage.sources import read, write_table

pytestmark = pytest.mark.filterwarnings("ignore::propsage.errors.PropsageWarning")


def payments(count=260):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "payment_id": np.arange(count),
            "user_id": random.integers(0, 40, count),
            "created_at": (np.datetime64("2024-01-01T00:00") + np.arange(count) * 617).astype("datetime64[ms]"),
            "amount": random.uniform(1, 3000, count).round(2),
            "city": random.choice(["München", "São Paulo", "Zürich"], count),
            "items": pl.Series([None, 1, 2500]).gather(random.integers(0, 3, count)),
            "is_fraud": random.random(count) < 0.3,
        }
    )


def save_untidily(frame, path):
    amount = [f"{value:,.2f}".translate(str.maketrans(",.", ".,")) for value in frame["amount"]]
    untidy = frame.with_columns(
        pl.col("created_at").dt.to_string("%d.%m.%Y %H:%M"),
        pl.col("city").str.to_uppercase(),
        pl.col("items").cast(pl.String).replace("2500", "2.500"),
        pl.col("user_id").cast(pl.String),
        amount=pl.Series(amount),
        is_fraud=pl.when("is_fraud").then(pl.lit("Yes")).otherwise(pl.lit("No")),
    )
    text = "Payments export\n\n" + untidy.write_csv(separator=";", null_value="NA") + ";;;;;;\n"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    return path


def test_untidy_files_fit_and_score_as_clean_ones(tmp_path):
    history, new = payments().head(200), payments().tail(60)
    history.write_csv(clean := tmp_path / "payments.csv")
    model = propsage.fit(clean, "payments.is_fraud", epochs=2)
    expected = model.predict({"payments": new})["probability"]
    assert expected.n_unique() > 50
    from_untidy = propsage.fit(save_untidily(history, tmp_path / "payments.txt"), "payments.is_fraud", epochs=2)
    assert_allclose(from_untidy.predict({"payments": new})["probability"], expected, atol=1e-5)
    later = save_untidily(new, tmp_path / "PAYMENTS.dat")
    assert_allclose(model.predict(later)["probability"], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["text", "vector"])
def test_a_label_that_only_words_or_a_vector_reveal_is_learned(kind):
    random, count = np.random.default_rng(0), 600
    label = random.random(count) < 0.5
    filler = [" ".join(random.choice([f"word{n}" for n in range(40)], 5)) for _ in range(count)]
    columns = {
        "text": [f"{words} {'stolen' if bad else 'thanks'}" for words, bad in zip(filler, label, strict=True)],
        "vector": (random.normal(size=(count, 8)) + 2 * label[:, None]).tolist(),
    }
    frame = pl.DataFrame({"id": range(count), "clue": columns[kind], "bad": label})
    model = propsage.fit({"notes": frame.head(500)}, "notes.bad")
    scores = model.predict({"notes": frame.tail(100).drop("bad")})["probability"].to_numpy()
    assert np.mean((scores > 0.5) == label[500:]) > 0.85


def chinook_scores(data):
    """How long a track is, from what surrounds it."""
    model = propsage.fit(data, "track.milliseconds", epochs=1, ignore="track.bytes")
    return model.predict(data).sort(pl.first().cast(pl.Int64))["prediction"]


@pytest.fixture(scope="module")
def chinook(published):
    path = published / "chinook" / "Chinook_Sqlite.sqlite"
    return path, chinook_scores(path)


def test_chinook_scores_the_same_from_csv(chinook, tmp_path):
    for name, frame in read(chinook[0]).frames.items():
        frame.write_csv(tmp_path / f"{name}.csv")
    assert chinook[1].n_unique() > 100
    assert_allclose(chinook_scores(tmp_path), chinook[1], rtol=1e-5)


def test_chinook_scores_the_same_from_a_server(chinook, server):
    dump = chinook[0].with_name("Chinook_PostgreSql.sql" if server.engine == "postgresql" else "Chinook_MySql.sql")
    server.run(re.split(r"(?m)^(?:\\c|USE) .*$", dump.read_text(encoding="utf-8-sig"))[1])
    assert_allclose(chinook_scores(server.url), chinook[1], rtol=1e-5)


def test_ergast_as_exported_does_not_see_later_results(published):
    """Results carry no date. If they leaked, a driver's score would change when the later ones are scrambled."""
    frames = read(published / "ergast").frames
    labels = pl.read_csv(published / "tasks/f1/driver-top3.csv")
    model = propsage.fit(published / "ergast", labels=labels, epochs=1)
    at = labels.filter(pl.col("date") == labels.filter(split="test")["date"].min()).select("driverId", "date")

    def scores_when_scrambled(races):
        chosen = frames["results"].filter(pl.col("raceId").is_in(frames["races"].filter(races)["raceId"].implode()))
        scrambled = chosen.with_columns(pl.col("position", "positionOrder", "points", "grid").shuffle(seed=0))
        return model.predict({"results": scrambled}, at=at)["probability"].to_numpy()

    before = model.predict(at=at)["probability"].to_numpy()
    assert_allclose(scores_when_scrambled(pl.col("date") >= at["date"][0]), before, atol=1e-5)
    assert np.abs(scores_when_scrambled(pl.col("date") < at["date"][0]) - before).max() > 1e-4


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "propsage", *map(str, arguments)], capture_output=True, text=True)


def test_from_a_database_and_back_with_no_trace_of_the_password(new_postgresql, tmp_path):
    database = new_postgresql()
    write_table([payments()], f"{database.url}?table=payments", [])
    propsage.fit(database.url, "payments.is_fraud", epochs=1).save(model := tmp_path / "model")
    assert not any(b"s3cr" in file.read_bytes() for file in model.rglob("*") if file.is_file())
    predict = ("predict", model, database.url, "-o", f"{database.url}?table=scores")
    database.run("CREATE TABLE scores (old int)")
    runs = [command(*predict), command(*predict, "--replace")]
    runs.append(command("inspect", database.url, "--draw", tmp_path / "schema.svg"))
    assert [run.returncode for run in runs] == [2, 0, 0]
    assert not any("s3cr" in run.stdout + run.stderr for run in runs)
    assert read(database.url).frames["scores"].shape == (260, 3)
    assert "payments" in (tmp_path / "schema.svg").read_text()


def test_the_guide_for_fraud_teams_runs(new_postgresql, tmp_path, monkeypatch):
    database = new_postgresql()
    for name, frame in make_shop(1000).items():
        write_table([frame], f"{database.url}?table={name}", [])
    monkeypatch.chdir(tmp_path)
    follow("fraud.md", SHOP=database.url)
    assert read(f"{database.url}?tables=scores").frames["scores"].height == 1000


def test_the_first_example_of_databases_runs(new_postgresql, tmp_path, monkeypatch):
    database = new_postgresql()
    monkeypatch.chdir(tmp_path)
    run("example", ".", "--payments", 400)
    for name, frame in read("history").frames.items():
        for url in (database.url, "sqlite:///shop.sqlite"):
            write_table([frame], f"{url}?table={name}", [])
    page = (Path(__file__).parents[2] / "docs" / "databases.md").read_text()
    example = page.split("```sh\n")[1].split("```")[0].replace("postgresql://ana@db.example/shop", database.url)
    assert "db.example" not in example
    for line in example.splitlines():
        _, *arguments = shlex.split(line)
        assert run(*arguments, *(["--epochs", 1] if arguments[0] == "fit" else [])).status == 0, line
    assert read(f"{database.url}?tables=scores").frames["scores"].height == 80
