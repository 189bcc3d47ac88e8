"""Models fitted on a database, through Python and the command."""

import re

import polars as pl
import pytest
from commands import run

import propsage
from propsage.errors import PropsageError, SettingError

SECRET = "postgresql://ana:hun//ter@127.0.0.1:1/shop"


@pytest.fixture(scope="module")
def fitted(new_postgresql, tmp_path_factory):
    """A database whose users have case-blind keys, and the folder of a model of its sales."""
    database = new_postgresql()
    database.run("""
        CREATE EXTENSION citext;
        CREATE TABLE users (code citext PRIMARY KEY, age int);
        CREATE TABLE sales (id int PRIMARY KEY, buyer citext REFERENCES users, price float, bad boolean);
        INSERT INTO users SELECT 'User' || n, 20 + n * 7 % 40 FROM generate_series(0, 19) n;
        INSERT INTO sales SELECT n, 'USER' || n % 20, n * 13 % 17 + 0.5, n % 7 < 3 FROM generate_series(1, 120) n;
    """)
    folder = tmp_path_factory.mktemp("fitted") / "model"
    propsage.fit(database.url, "sales.bad", epochs=1).save(folder)
    return database, folder


def test_later_rows_find_a_key_in_any_spelling_that_the_database_would_join(fitted):
    model = propsage.load(fitted[1])

    def score(buyer):
        sale = pl.DataFrame({"id": [500], "buyer": [buyer], "price": [3.5]})
        return model.predict({"sales": sale}, notes=[])["probability"].item()

    assert score("User3") == score("user3") == score("USER3 ") != score("nobody")


def test_live_rows_follow_the_collation_too(fitted, tmp_path):
    def score(buyer):
        return live.score({"sales": [{"id": 500, "buyer": buyer, "price": 3.5}]}).scores[0]["probability"]

    with propsage.Live(fitted[1], tmp_path / "store") as live:
        unknown = score("NEWCOMER")
        live.add({"users": [{"code": "Newcomer", "age": 59}]})
        assert score("NEWCOMER") == score("Newcomer") != unknown


def test_keys_from_a_text_file_go_back_with_their_type(fitted, save, tmp_path):
    database, folder = fitted
    keys = save("keys.csv", "ID\n3\n4\n")
    assert run("predict", folder, "--at", keys, "-o", f"{database.url}?table=scores").status == 0
    assert database.rows('SELECT id FROM sales JOIN scores ON "ID" = id ORDER BY id') == [(3,), (4,)]
    elsewhere = f"sqlite:///{tmp_path}/other.db?table=scores"
    assert run("predict", folder, "--at", keys, "-o", elsewhere).status == 0
    assert propsage.sources.read(elsewhere).frames["scores"]["ID"].to_list() == [3, 4]


def test_no_command_writes_over_an_input(fitted, save, tmp_path):
    database, folder = fitted
    sales = save("new/sales.csv", "id,buyer,price\n500,user3,3.5\n")
    schema = save("schema.yaml", "tables: {}  # mine\n")
    for arguments in [
        ("predict", folder, sales.parent, "-o", sales),
        ("embed", folder, "--at", sales, "-o", sales),
        ("predict", folder, sales, "-o", f"{database.url}?table=sales", "--replace"),
        ("inspect", sales, "--schema", schema, "-o", schema),
    ]:
        result = run(*arguments)
        assert (result.status, "one of the inputs" in result.error) == (2, True)
    assert database.rows("SELECT count(*) FROM sales") == [(120,)]

    own = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    model = propsage.load(folder)
    for file in own:
        with pytest.raises(SettingError):
            model.write(file, sales)
    (tmp_path / "link.csv").symlink_to(folder / "model.json")
    model.write(tmp_path / "link.csv", sales, notes=[])
    assert own == {file: file.read_bytes() for file in own}


@pytest.mark.parametrize(
    "line",
    [
        "predict URL -o scores.csv",
        "predict MODEL --ray-storage URL -o scores.csv",
        "predict MODEL --workers=URL -o scores.csv",
        "evaluate URL",
        "explain MODEL URL",
        "explain MODEL 3 --draw URL",
        "inspect DATA -o URL",
        "inspect DATA --schema URL",
        "inspect DATA --draw URL",
        "inspect DATA --ignore URL",
        "inspect rules.pl --pos URL",
        "fit DATA --target sales.bad -o URL",
        "fit DATA --target URL -o model",
        "serve URL",
        "serve MODEL URL",
        "serve MODEL --port 0 --store URL",
        "serve MODEL --token-file URL",
        "example URL",
        "URL",
    ],
)
def test_a_misplaced_url_is_refused_and_its_password_not_printed(fitted, save, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    given = {save("rules.pl", "p(a).\n")}
    words = {"MODEL": fitted[1], "DATA": fitted[0].url}
    result = run(*(words.get(word, word.replace("URL", SECRET)) for word in line.split()))
    assert result.status == 2
    assert not re.search(r"hun\W|\Wter@", result.out + result.error)
    assert set(tmp_path.iterdir()) == given


def test_python_hides_the_password_of_a_misplaced_url_too(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    database, folder = fitted
    for attempt in [
        lambda: propsage.load(SECRET),
        lambda: propsage.load(folder).save(SECRET),
        lambda: propsage.load(folder).write(SECRET.replace("postgresql", "s3")),
        lambda: propsage.inspect(database.url, schema=SECRET),
        lambda: propsage.fit(database.url, "sales.bad", checkpoints=SECRET),
        lambda: propsage.Live(SECRET),
        lambda: propsage.Live(folder, SECRET),
    ]:
        with pytest.raises(PropsageError, match=r"ana:\*\*\*@"):
            attempt()
    assert not list(tmp_path.iterdir())
