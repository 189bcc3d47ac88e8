"""Rows' digests, which saved models and stores hold, and so may never change."""

import numpy as np
import polars as pl
import pytest

import propsage
from propsage import ingest
from propsage.arrays.digests import digest_keys, table_salt
from propsage.example import make_shop
from propsage.ingest.identity import version_digests
from propsage.schema import Link, TableSchema

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

KEYS = ["", "7", "São Paulo", "a key of more than sixteen bytes"]
# Format 1 salted a table by its position. These digests, and those of TABLES, were made by the release that wrote it.
KEY_DIGESTS = {
    0: [
        "48218226ff3cd4bf48218226ff3cd4bf",
        "5f6adc963334c9f2488c3de076863644",
        "25cd155bebd807c7545a788714fb299f",
        "0bd4d458248112f0b95b443cf2ca8202",
    ],
    3: [
        "d6c157a44c3816b9d6c157a44c3816b9",
        "2487d0953daca2de330b866157affce7",
        "5622fdc3dfedb03b7ee467c69cd7b293",
        "be83efd647749c7cc9372a835904bdc5",
    ],
}
VISIT = {"user": 7, "at": "2024-03-01 09:30:00", "paid": "yes", "amount": "12.50", "page": "Home", "tags": ["a", "b"]}
VISIT |= {"note": "Left at the door", "born": "1990-05-17"}
VISIT_KINDS = {"paid": "boolean", "amount": "number", "page": "category", "tags": "list", "note": "text"}
VISIT_KINDS |= {"born": "date", "skipped": "ignore"}
TABLES = {
    "a key of two columns": (
        TableSchema(key=("order", "number")),
        [{"order": "a", "number": 1}, {"order": "a", "number": 2}],
        0,
        ["ccfa661746577f15885ba326aaf7a5dc", "081de68b55d910b76a5d766bf6ad9bbe"],
    ),
    "a key that holds the time": (
        TableSchema(key=("item", "day"), time="day"),
        [{"item": "a", "day": "2024-03-01"}],
        1,
        ["4954fb4c9769e000e5db1008d8c825e7"],
    ),
    "no key, with a row twice": (
        TableSchema(time="at", links=(Link(columns=("user",), table="users"),), columns=VISIT_KINDS),
        [VISIT | {"skipped": 1}, VISIT | {"skipped": 2}, {"paid": "no", "amount": "3", "tags": []}],
        3,
        ["7f747fb66d2f93fad05e5d9928ca5120", "abbf8d869ec531a8be88cf61947e1851", "e98a361584395277a8905a2a98bfa314"],
    ),
}


def in_hex(digests):
    return [f"{first:016x}{second:016x}" for first, second in digests.tolist()]


def test_a_salt_is_the_first_63_bits_of_the_sha_256_of_a_tables_name():
    assert table_salt("users") == 0x7DFB4CF67742CB06 >> 1
    assert table_salt("InvoiceLine") == table_salt("invoice_line") != table_salt("invoice_line", exact=True)
    assert table_salt("größen") == 0x7808ADA4380C99C6 >> 1


@pytest.mark.parametrize("salt", KEY_DIGESTS)
@pytest.mark.parametrize("copies", [1, 100])  # few keys and many are spelt out by different code
def test_the_digests_of_keys(salt, copies):
    assert in_hex(digest_keys(pl.Series(KEYS * copies), salt)) == KEY_DIGESTS[salt] * copies


def test_the_digest_of_a_key_under_a_salt_from_a_name():
    assert in_hex(digest_keys(pl.Series(["7"]), table_salt("users"))) == ["7c2d0ba1616806cc8f7aeac9fa36ddbc"]


@pytest.mark.parametrize("name", TABLES)
def test_the_digests_of_rows(name):
    table, rows, salt, digests = TABLES[name]
    assert in_hex(ingest.identify(pl.DataFrame(rows), name, table, (), salt)) == digests


def test_the_digests_of_later_versions():
    versions = version_digests(digest_keys(pl.Series(["7", "7"]), 3), np.array([1, 2]))
    assert in_hex(versions) == ["2487d0956eefc81d4431dd1477e3b6c4", "2487d095877ccbd133a61b71dfadec19"]


@pytest.fixture(scope="module")
def shop():
    """With keys that nothing else in a model's files could spell by chance, and a table that has no key."""
    tables = make_shop(300)
    tables["logins"] = tables["payments"].select("user_id", "device_id", seconds="amount").head(50)
    marked = pl.col("^.*_id$").str.replace("^", "secret-")
    return {name: frame.with_columns(marked) for name, frame in tables.items()}


def fit(tables, target):
    return propsage.fit(tables, target, epochs=1, settings={"width": 4, "audit": False})


@pytest.fixture(scope="module")
def model(shop):
    return fit(shop, "payments.is_fraud")


def digests_by_table(model):
    graph = model._bundle.graph
    names = ["payments", "users", "cards", "logins"]
    return {name: set(in_hex(graph.base.digest[graph.base.table == graph.layout.numbers[name]])) for name in names}


def test_adding_a_table_and_changing_the_target_rename_no_row(shop, model):
    accounts = shop["users"].select("user_id", account_id=pl.int_range(pl.len()), balance="age")
    other = fit({"accounts": accounts} | shop, "users.country")
    assert other._bundle.graph.layout.numbers["cards"] != model._bundle.graph.layout.numbers["cards"]
    assert digests_by_table(other) == digests_by_table(model)


def test_a_model_keeps_plain_keys_only_for_the_table_that_it_answers_about(model, tmp_path):
    model.save(tmp_path / "model")
    saved = b"".join(path.read_bytes() for path in (tmp_path / "model").rglob("*") if path.is_file())
    assert b"secret-p300" in saved
    assert [prefix for prefix in (b"secret-u", b"secret-c", b"secret-d") if prefix in saved] == []
