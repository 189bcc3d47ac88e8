"""Views and queries in `tables=`, and tables of scores, which are never read as data."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import propsage
from propsage import sources
from propsage.errors import DataError, SettingError
from propsage.example import make_shop

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


@pytest.fixture
def shop(database):
    database.run("""
        CREATE TABLE users (id int PRIMARY KEY, name varchar(20));
        CREATE TABLE sales (
            id int PRIMARY KEY, buyer int, sold_on date, price float, tax decimal(6, 2),
            FOREIGN KEY (buyer) REFERENCES users (id)
        );
        CREATE VIEW large AS SELECT * FROM sales WHERE price > 2;
        INSERT INTO users VALUES (1, 'a,b)'), (2, '100%');
        INSERT INTO sales VALUES
            (1, 1, '2025-01-01', 1.1, 0.5), (2, 2, '2025-01-02', 2.1, 1.25), (3, 1, '2025-01-03', 3.1, 2);
    """)
    return database


@pytest.mark.parametrize(
    "listed",
    [
        "users,sales=large",
        "*,SALES=large",
        "sales=(SELECT * FROM sales WHERE id IN (2, 3) -- not (1\n),users",
        "users,sales=SELECT s.* FROM sales s JOIN users u ON u.id = s.buyer WHERE s.id > 1 AND u.name <> ';';",
        "users=(select * from users where name in ('a,b)', '100%25')),sales=large",
        "users,sales=(WITH x AS (SELECT * FROM large) SELECT * FROM x)",
        "users%2Csales%3D%28SELECT%20%2A%20FROM%20large%29",
    ],
)
def test_a_stand_in_is_read_as_its_table_with_the_same_types_and_keys(shop, listed):
    whole = sources.read(shop.url)
    tables = sources.read(f"{shop.url}?tables={listed}")
    assert tables.frames.keys() == {"sales", "users"}
    assert_frame_equal(tables.frames["sales"], whole.frames["sales"][1:])
    assert_frame_equal(tables.frames["users"], whole.frames["users"])
    assert tables.declared == whole.declared


def test_a_query_may_make_a_new_table(shop):
    url = f"{shop.url}?tables=*,totals=(SELECT buyer, count(*) AS n FROM sales GROUP BY buyer)"
    frames = sources.read(url).frames
    assert (sorted(frames), frames["totals"].sort("buyer").rows()) == (["sales", "totals", "users"], [(1, 2), (2, 1)])


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("sales=larg", "Did you mean 'large'"),
        ("sales=(SELECT cost FROM sales)", "query for sales cannot be run"),
        ("sales=(DELETE FROM sales)", "query for sales cannot be run"),
        ("sales=(SELECT 1; DELETE FROM sales)", "several statements"),
        ("sales=(SELECT * FROM sales", "no closing bracket"),
        ("sales=(SELECT 1) UNION (SELECT 2)", "goes on after its closing bracket"),
        ("SELECT id, price FROM sales", "needs the name of its table"),
    ],
)
def test_a_bad_stand_in_is_refused(shop, listed, message):
    with pytest.raises(DataError, match=message):
        sources.read(f"{shop.url}?tables={listed}")
    assert shop.rows("SELECT count(*) FROM sales") == [(3,)]


@pytest.fixture(scope="module")
def model():
    return propsage.fit(make_shop(300), "payments.is_fraud", epochs=1, settings={"audit": False, "study": False})


def test_results_are_marked_and_not_read_as_data(shop, model):
    payments = make_shop(300)["payments"]
    model.write(f"{shop.url}?table=plain", payments)
    model.write(f"{shop.url}?table=plain", payments, replace=True)
    model.write(f"{shop.url}?table=vectors", payments, what="vectors")
    shop.run("CREATE TABLE own (payment_id varchar(9), prediction int)")
    model.write(f"{shop.url}?table=own", payments, append=True)
    tables = sources.read(shop.url)
    assert tables.frames.keys() == {"sales", "users"}
    assert any(note.text.endswith("which are not data: own, plain, vectors") for note in tables.notes)
    assert len(model.predict(at=f"{shop.url}?table=plain")) == 300
    with pytest.raises(SettingError, match="one of the inputs"):
        model.write(f"{shop.url}?table=plain", at=f"{shop.url}?tables=keys=plain", replace=True)


def test_a_file_of_appended_scores_may_lie_among_the_data(model, tmp_path):
    for name, frame in make_shop(300).items():
        frame.write_csv(tmp_path / f"{name}.csv")
    assert [model.write(tmp_path / "out.csv", tmp_path, append=True) for _ in range(2)] == [300, 0]
    assert sources.read(tmp_path).frames.keys() == {"cards", "payments", "users"}
    wide = pl.read_csv(tmp_path / "out.csv").join(make_shop(300)["payments"], "payment_id")
    assert sources.read({"payments": wide, "users": make_shop(300)["users"]}).frames.keys() == {"payments", "users"}


@pytest.mark.parametrize(
    "query",
    [
        "PREDICT SUM(payments.amount, 0, 14, days) FOR EACH users.user_id",
        "PREDICT payments.is_fraud = 1 FOR EACH payments.payment_id WHERE payments.amount > 20",
    ],
)
def test_a_column_that_only_a_query_reads_is_fetched_and_stays_no_input(query, tmp_path):
    url = f"sqlite:///{tmp_path}/shop.db"
    for name, frame in make_shop(300).items():
        sources.write_table([frame], f"{url}?table={name}", [])
    options = {"query": query, "epochs": 1, "settings": {"audit": False, "study": False, "width": 8}}
    first = propsage.fit(url, ignore="payments.amount", **options)
    assert first.report.question.total.mean == pytest.approx(propsage.labels(make_shop(300), query)["label"].mean())
    assert first.schema.tables["payments"].columns["amount"] == "ignore"
    second = propsage.fit(url, schema=first.schema, **options)
    assert "amount" not in [encoder.column for encoder in second._bundle.description.encoding.encoders]
    assert_frame_equal(second.predict(url), first.predict(url))
