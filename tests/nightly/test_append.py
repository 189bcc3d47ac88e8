"""`predict --append` adds what the output lacks, with the scores that a full `predict` gives."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from commands import run
from kinds_of_question import NUMBER, QUESTIONS
from polars.testing import assert_frame_equal

import propsage
from propsage import bundle, ingest, sources
from propsage.errors import DataError, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def joined(*parts):
    return {name: pl.concat(part[name] for part in parts) for name in parts[0]}


def load(database, tables):
    for name, frame in tables.items():
        sources.write_table([frame], f"{database.url}?table={name}", [], replace=True)


def read_scores(output):
    return sources.read_table(output)[0]


def assert_same_scores(written, expected, key="payment_id"):
    written = written.select(expected.columns).cast(expected.schema)
    assert_frame_equal(written.sort(key), expected.sort(key), abs_tol=1e-5)


@pytest.fixture
def parsed(monkeypatch):
    """The number of rows of each call that adds rows to a graph."""
    counts = []
    receive = ingest.receive

    def counting(plan, graph, frames, *arguments, **options):
        counts.append(sum(frame.height for frame in frames.values()))
        return receive(plan, graph, frames, *arguments, **options)

    monkeypatch.setattr(ingest, "receive", counting)
    return counts


@pytest.fixture(params=["fingerprints", "graph"])
def cached(request, monkeypatch):
    """What the cache holds: only which rows the model has, or a graph with later ones too."""
    monkeypatch.setattr("propsage.nightly.history._PIECE", 150)
    if request.param == "graph":
        monkeypatch.setattr("propsage.nightly.history.MOST_PENDING", 40)
    return request.param


def test_a_night_adds_its_own_rows_and_reads_no_old_ones(database, folder, tables, parsed):
    history, later = tables
    output = f"{database.url}?table=scores"
    load(database, history)
    assert run("predict", folder, database.url, "--append", "-o", output).out.count("Added 400 scores") == 1
    first = read_scores(output)

    load(database, joined(history, later))
    result = run("predict", folder, database.url, "--append", "-o", output)
    assert (result.status, "Added 100 scores" in result.out) == (0, True)
    assert parsed[-1] == sum(frame.height for frame in later.values())
    assert "Added 0 scores" in run("predict", folder, database.url, "--append", "-o", output).out

    written = read_scores(output)
    assert_same_scores(written.filter(NUMBER > 400), propsage.load(folder).predict(later))
    assert_frame_equal(written.filter(NUMBER <= 400), first, check_row_order=False)
    assert written["model_id"].unique().to_list() == [bundle.read_stamp(folder)[0]]
    ((newest,),) = database.rows("SELECT max(scored_at) FROM scores")
    assert abs(datetime.fromisoformat(str(newest)).replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(hours=1)


def disturbed(tables, arriving, generator):
    """The tables after a day on which some rows arrive, in no order, and every kind of change is made to others."""

    def some(frame, share):
        return pl.Series(generator.random(frame.height) < share)

    def changed(frame, share, column, value):
        return frame.with_columns(pl.when(some(frame, share)).then(value).otherwise(column).alias(column))

    tables = joined(tables, arriving)
    payments = tables["payments"]
    payments = changed(payments, 0.05, "is_fraud", 1 - pl.col("is_fraud"))
    payments = changed(payments, 0.05, "is_fraud", None)
    payments = changed(payments, 0.02, "amount", pl.col("amount") * 9)
    payments = changed(payments, 0.02, "card_id", pl.col("card_id").reverse())
    payments = changed(payments, 0.02, "created_at", pl.col("created_at") - timedelta(days=3))
    payments = changed(payments, 0.03, "reviewed_at", pl.col("created_at") + timedelta(hours=5))
    payments = changed(payments, 0.03, "reviewed_at", None)
    logins = tables["logins"]
    tables |= {
        "payments": payments,
        "users": changed(tables["users"], 0.05, "age", 18),
        "logins": pl.concat([logins, logins.filter(some(logins, 0.05))]),
    }
    losing = [name for name in tables if generator.random() < 0.6]
    return tables | {name: tables[name].filter(~some(tables[name], 0.04)) for name in losing}


def test_scores_equal_a_full_predict_whatever_happens_to_the_data(database, folder, tables, cached, generator):
    model = propsage.load(folder)
    present, later = tables
    output = f"{database.url}?table=scores"
    nights = 4 if database.engine in ("postgresql", "sqlite") else 2
    later = {name: frame.sample(fraction=1, shuffle=True, seed=0) for name, frame in later.items()}
    for night in range(nights):
        arriving = {name: frame.gather_every(nights, night) for name, frame in later.items()}
        present = disturbed(present, arriving, generator)
        load(database, present)
        kept = []
        if night:  # a third of the old rows are scored again, so that any stale value would show
            database.run(f"DELETE FROM scores WHERE payment_id LIKE '%{night}' OR payment_id LIKE 'p4%'")
            kept = [key for (key,) in database.rows("SELECT payment_id FROM scores")]
        else:  # the cache is made while most rows have scores already, as it is after a refit
            model.write(output, tables[0]["payments"][:300])
            kept = tables[0]["payments"]["payment_id"][:300].to_list()
        count = model.write(output, database.url, append=True)

        is_added = ~pl.col("payment_id").is_in(kept)
        expected = model.predict(database.url).filter(is_added)
        assert count == expected.height
        assert_same_scores(read_scores(output).filter(is_added), expected)
    assert bool(list(bundle.cache_folder(folder).glob("*/graph"))) == (cached == "graph")


@pytest.mark.parametrize(
    ("kind", "cached"),
    [*((kind, "graph") for kind in QUESTIONS), ("forecast", "fingerprints"), ("dated labels file", "fingerprints")],
    indirect=["cached"],
)
def test_every_kind_of_question_appends(kind, cached, tmp_path, fit_of_kind):
    question = QUESTIONS[kind]
    (history, later), fitted = fit_of_kind(kind)
    fitted.save(tmp_path / "model")
    model = propsage.load(tmp_path / "model")
    output = f"sqlite:///{tmp_path}/out.db?table=scores"
    halves = {name: frame.head(frame.height // 2) for name, frame in later.items()}
    seen = None
    for tables in (joined(history, halves), joined(history, later), joined(history, later)):
        data = question.data(tables)
        at = question.at(tables["payments"].tail(90)) if kind in ("labels of pairs", "logic program") else None
        full = model.predict(data, at=at)
        key = full.columns[: min(full.columns.index(name) for name in ("rank", "prediction") if name in full)]
        expected = full if seen is None else full.join(seen, key, "anti")
        assert model.write(output, data, at=at, append=True) == expected.height
        if expected.height:
            numbers = expected.select(pl.col(pl.Float32, pl.Float64))
            written = read_scores(output).tail(expected.height).select(numbers.columns).cast(numbers.schema)
            assert_frame_equal(written.select(pl.all().sort()), numbers.select(pl.all().sort()), abs_tol=1e-5)
        seen = pl.concat([full[key], *([] if seen is None else [seen])])
    assert expected.is_empty()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_a_file_gains_rows_and_the_new_columns(folder, tables, tmp_path, suffix):
    model = propsage.load(folder)
    odd_keys = pl.Series(["=1+1", 'a,b\t"c"', "-x", *(f"q{number}" for number in range(97))])
    payments = tables[1]["payments"].with_columns(payment_id=odd_keys)
    output = tmp_path / f"scores.{suffix}"
    model.write(output, {"payments": payments[:40]})
    counts = [model.write(output, {"payments": payments[:rows]}, append=True) for rows in (70, 100, 100)]
    assert counts == [30, 30, 0]
    written = read_scores(output).with_columns(pl.col("payment_id").str.strip_prefix("'"))
    assert_same_scores(written, model.predict({"payments": payments}))
    assert written["model_id"].null_count() == 40


def test_a_table_that_predict_wrote_gains_the_new_columns(database, folder, tables):
    model = propsage.load(folder)
    output = f"{database.url}?table=scores"
    payments = tables[1]["payments"]
    model.write(output, {"payments": payments[:60]})
    assert model.write(output, {"payments": payments}, append=True) == 40
    assert database.rows("SELECT count(*), count(model_id), count(scored_at) FROM scores") == [(100, 40, 40)]


def test_reasons_are_appended_beside_their_scores(folder, tables, tmp_path):
    model = propsage.load(folder)
    output = f"sqlite:///{tmp_path}/out.db?table=scores"
    payments = tables[1]["payments"]
    assert [model.write(output, payments[:rows], reasons=2, append=True) for rows in (10, 20)] == [10, 10]
    assert_same_scores(read_scores(output), model.predict(payments[:20], reasons=2))


def test_a_model_that_was_never_saved_gives_the_id_that_it_would_have(fitted, folder, tables, tmp_path):
    fitted.write(tmp_path / "scores.csv", tables[1], append=True)
    assert set(read_scores(tmp_path / "scores.csv")["model_id"]) == {bundle.read_stamp(folder)[0]}


def test_a_repeated_key_is_refused_though_its_twin_is_cached(folder, tables, tmp_path):
    model = propsage.load(folder)
    history = tables[0]
    model.write(tmp_path / "scores.csv", history, append=True)
    twin = history["payments"][5].with_columns(amount=1.0)
    with pytest.raises(DataError, match="'p6' appears 2 times"):
        model.write(tmp_path / "scores.csv", history | {"payments": history["payments"].vstack(twin)}, append=True)


def flip_a_byte(cache):
    file = max(cache.rglob("*.npy"), key=lambda file: file.stat().st_size)
    content = file.read_bytes()
    file.write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])


def block(cache):
    shutil.rmtree(cache)
    cache.write_text("not a folder")


@pytest.mark.parametrize("spoil", [flip_a_byte, block, shutil.rmtree, lambda cache: (cache / "about.json").unlink()])
def test_the_cache_is_only_a_cache(folder, tables, tmp_path, cached, spoil):
    model = propsage.load(folder)
    data = joined(*tables)
    model.write(tmp_path / "first.csv", data, append=True)
    spoil(bundle.cache_folder(folder))
    notes = []
    model.write(tmp_path / "second.csv", data, append=True, notes=notes)
    assert_same_scores(read_scores(tmp_path / "second.csv"), model.predict(data))
    assert any("cannot be written" in note.text for note in notes) == (spoil is block)


def test_the_cache_of_another_model_is_not_used(folder, tables, tmp_path, cached):
    data = joined(*tables)
    propsage.load(folder).write(tmp_path / "first.csv", data, append=True)
    other = propsage.fit(tables[0] | {"payments": data["payments"][:300]}, "payments.is_fraud", epochs=1)
    other.save(tmp_path / "other")
    shutil.rmtree(folder)
    (tmp_path / "other").rename(folder)
    propsage.load(folder).write(tmp_path / "second.csv", data, append=True)
    assert_same_scores(read_scores(tmp_path / "second.csv"), other.predict(data))


def test_the_cache_has_no_password_and_outlasts_no_row(new_postgresql, folder, tables, cached):
    def cache_bytes():
        return b"".join(file.read_bytes() for file in bundle.cache_folder(folder).rglob("*") if file.is_file())

    database = new_postgresql()
    model = propsage.load(folder)
    load(database, joined(*tables))
    database.run("UPDATE payments SET amount = 98765.4321, device_id = 'mine' WHERE payment_id = 'p450'")
    layout = model._bundle.graph.layout
    traces = [pl.Series([98765.4321]).to_numpy().tobytes()]
    for table, key in (("payments", "p450"), ("device_id", "mine")):
        own = next(one for one in layout.tables if one.name.startswith(table[:6]))
        traces.append(ingest.key_digests(pl.Series([key]), own).tobytes())
    model.write(f"{database.url}?table=scores", database.url, append=True)
    assert [trace in cache_bytes() for trace in traces] == [cached == "graph"] * 3
    assert b"s3cr" not in cache_bytes()

    database.run("DELETE FROM payments WHERE payment_id = 'p450'; DELETE FROM lines WHERE payment_id = 'p450'")
    database.run("UPDATE logins SET device_id = NULL WHERE device_id = 'mine'")
    model.write(f"{database.url}?table=scores", database.url, append=True)
    assert not any(trace in cache_bytes() for trace in traces)

    with propsage.Live(folder) as live:
        live.remove({"payments": [{"payment_id": "p7"}]})
    assert not bundle.cache_folder(folder).exists()
    model.write(f"{database.url}?table=again", database.url, append=True)  # a run that began before the erasure
    assert not bundle.cache_folder(folder).exists()


def test_runs_at_once_add_each_row_once(database, folder, tables, tmp_path):
    model = propsage.load(folder)
    for output in (f"{database.url}?table=scores", tmp_path / "scores.csv"):
        for data in (tables[0], joined(*tables)):
            with ThreadPoolExecutor(3) as pool:
                runs = [pool.submit(model.write, output, data, append=True, notes=[]) for _ in range(3)]
            assert sorted(one.result() for one in runs)[:2] == [0, 0]
        assert read_scores(output)["payment_id"].sort().equals(data["payments"]["payment_id"].sort())


KILLED_WHILE_WRITING = """
import os, sys
import propsage
from propsage.sources.databases.engine import Engine

def fill(self, table, frames):
    self.insert(table, next(iter(frames))[:50])
    os._exit(9)

Engine.fill = fill
propsage.load(sys.argv[1]).write(sys.argv[2] + "?table=scores", sys.argv[2], append=True, notes=[])
"""


def test_a_run_that_is_killed_adds_nothing_and_holds_no_lock(new_postgresql, folder, tables):
    database = new_postgresql()
    model = propsage.load(folder)
    output = f"{database.url}?table=scores"
    load(database, joined(*tables))
    model.write(output, tables[0], append=True)
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, folder, database.url]).returncode == 9
    assert database.rows("SELECT count(*) FROM scores") == [(400,)]
    assert model.write(output, database.url, append=True) == 100


def test_a_failure_after_some_rows_adds_none(database, folder, tables, monkeypatch):
    def fill(self, table, frames):
        self.insert(table, next(iter(frames))[:50])
        raise KeyboardInterrupt

    model = propsage.load(folder)
    output = f"{database.url}?table=scores"
    model.write(output, tables[0], append=True)
    monkeypatch.setattr("propsage.sources.databases.engine.Engine.fill", fill)
    with pytest.raises(KeyboardInterrupt):
        model.write(output, tables[1], append=True)
    assert database.rows("SELECT count(*) FROM scores") == [(400,)]


def test_what_cannot_be_appended_to_is_refused(new_postgresql, new_mariadb, folder, tables, tmp_path):
    model = propsage.load(folder)
    postgresql = new_postgresql()
    postgresql.run("""
        CREATE TABLE refunds (payment_id text, reason text);
        CREATE TABLE coarse (payment_id text, prediction int, probability int);
        CREATE TABLE lossy (payment_id uuid, prediction int, probability real);
    """)
    mariadb = new_mariadb()
    mariadb.run("CREATE TABLE scores (payment_id text, prediction int) ENGINE = MyISAM")
    (tmp_path / "notes.csv").write_text("day,note\n1,mine\n")
    payment = tables[1]["payments"][0].with_columns(payment_id=pl.lit("ABCDEF01" * 4))
    for output, options, message in [
        (f"{postgresql.url}?table=refunds", {}, "has no column 'prediction'"),
        (f"{postgresql.url}?table=coarse", {}, "The type of probability"),
        (f"{postgresql.url}?table=lossy", {}, "does not keep the key ABCDEF01"),
        (f"{mariadb.url}?table=scores", {}, "has no transactions"),
        (tmp_path / "notes.csv", {}, "has no column 'payment_id'"),
        (tmp_path / "scores.xlsx", {}, "cannot add to a workbook"),
        (tmp_path / "scores.csv", {"replace": True}, "not both"),
        (tmp_path / "scores.csv", {"what": "vectors"}, "adds scores, and not vectors"),
    ]:
        with pytest.raises(SettingError, match=message):
            model.write(output, {"payments": payment}, append=True, **options)
    assert postgresql.rows("SELECT count(*) FROM lossy") == [(0,)]
    assert (tmp_path / "notes.csv").read_text() == "day,note\n1,mine\n"

    keyless = {"payments": tables[0]["payments"].drop("payment_id")}
    with pytest.raises(SettingError, match="payments has no key"):
        propsage.fit(keyless, "payments.is_fraud", epochs=1).write(tmp_path / "scores.csv", keyless, append=True)


def test_a_view_whose_values_never_repeat_is_read_whole(new_postgresql, folder, tables):
    database = new_postgresql()
    model = propsage.load(folder)
    url = f"{database.url}?tables=*,users=(SELECT user_id, country, age + random() / 1e9 AS age FROM users)"
    for data in (tables[0], joined(*tables)):
        load(database, data)
        model.write(f"{database.url}?table=scores", url, append=True)
    assert_same_scores(read_scores(f"{database.url}?table=scores").filter(NUMBER > 400), model.predict(tables[1]))
