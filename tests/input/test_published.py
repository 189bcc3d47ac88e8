"""Discovery on published data, with no hints and no declared keys."""

import pytest

from propsage.discovery import discover, discover_examples
from propsage.sources import read, read_table
from propsage.tables import Tables

_RACE = "raceId>races driverId>drivers constructorId>constructors"
_ORDER = "CustomerID>Customers ShipVia>Shippers EmployeeID>employees_values"  # the Employees sheet has no ids

# For each table with a link or a time: its key, its time and its links.
EXPECTED = {
    "ergast": {
        "races": ("raceId", "date", "circuitId>circuits"),
        "results": ("resultId", None, f"{_RACE} statusId>status"),
        "sprint_results": ("resultId", None, f"{_RACE} statusId>status"),
        "qualifying": ("qualifyId", None, _RACE),
        "driver_standings": ("driverStandingsId", None, "raceId>races driverId>drivers"),
        "constructor_results": ("constructorResultsId", None, "raceId>races constructorId>constructors"),
        "constructor_standings": ("constructorStandingsId", None, "raceId>races constructorId>constructors"),
    },
    "northwind": {
        "Orders": ("OrderID", "OrderDate", _ORDER),
        "Shipments": ("OrderID", "OrderDate", f"OrderID>Orders {_ORDER}"),
        "Orders Details": ("", None, "OrderID>Orders ProductID>Product"),
        "Product": ("ProductID", None, "SupplierID>Suppliers CategoryID>Categories"),
    },
    "mutagenesis/csv": {
        "atom": ("atom_id", None, "molecule_id>molecule"),
        "bond": ("", None, "atom1_id>atom atom2_id>atom"),
    },
    "tasks/flights/history": {
        "flights": ("flight_id", "scheduled_at", "carrier>airlines tailnum>planes origin>airports dest>airports"),
    },
    "tasks/cloudwalk/history": {
        "transactions": (
            "transaction_id",
            "transaction_date",
            "merchant_id>merchants user_id>users card_number>cards device_id>devices",
        ),
    },
    "tasks/acm/tables": {
        "paper_author": ("", None, "paper_id>paper author_id>author"),
        "paper_paper": ("", None, "paper_id>paper cited_paper_id>paper"),
        "paper_subject": ("", None, "paper_id>paper subject_id>subject"),
        "paper_term": ("", None, "paper_id>paper term_id>term"),
    },
    "tasks/imdb/tables": {
        "movie_actor": ("", None, "movie_id>movie actor_id>actor"),
        "movie_director": ("", None, "movie_id>movie director_id>director"),
        "movie_keyword": ("", None, "movie_id>movie keyword_id>keyword"),
    },
}


@pytest.mark.parametrize("folder", EXPECTED)
def test_every_true_link_and_no_false_one(folder, published):
    if folder == "northwind":
        pytest.importorskip("fastexcel")
    found = {
        name: ("+".join(table.key), table.time, {f"{link.name}>{link.table}" for link in table.links})
        for name, table in discover(read(published / folder)).schema.tables.items()
        if table.links or table.time
    }
    assert found == {name: (key, time, set(links.split())) for name, (key, time, links) in EXPECTED[folder].items()}


@pytest.mark.parametrize("respell", [str, str.upper])
def test_chinook_without_its_declared_keys(published, respell):
    tables = read(published / "chinook" / "Chinook_Sqlite.sqlite")
    declared = {
        (name, respell(column), parent)
        for name, table in tables.declared.items()
        for (column,), parent in table.links.items()
    }
    schema = discover(Tables({name: frame.rename(respell) for name, frame in tables.frames.items()})).schema
    assert {(name, link.name, link.table) for name, table in schema.tables.items() for link in table.links} == declared
    assert len(declared) == 11


def test_the_f1_examples_are_about_drivers(published):
    tables = read(published / "tasks/f1/db")
    schema = discover(tables).schema
    assert {name for name, table in schema.tables.items() if not table.time} == {"circuits", "constructors", "drivers"}
    for task, kind in (("dnf", "boolean"), ("position", "number")):
        frame, _ = read_table(published / f"tasks/f1/driver-{task}.csv")
        examples = discover_examples(frame, schema, tables, place=task)
        assert (examples.links[0].table, examples.time, examples.columns["label"]) == ("drivers", "date", kind)


# The question, if there is one, and what is hidden.
HIDDEN = {
    "chinook/Chinook_Sqlite.sqlite": (None, []),
    "northwind": (None, ["Orders.ShippedDate", "Product.UnitPrice", "Shipments.ShippedDate"]),
    "ergast": (None, []),
    "tasks/f1/db": ("tasks/f1/driver-dnf.csv", []),
    "tasks/flights/history": (("flights", "late"), []),
    "tasks/cloudwalk/history": (("transactions", "has_cbk"), []),
    "tasks/handbook/history": (("transactions", "tx_fraud"), []),
    "tasks/ffsd/history": (("payments", "fraud"), []),
    "tasks/reviews/history": (("reviews", "unhappy"), []),
    "tasks/tolokers/tables": ("tasks/tolokers/labels0.parquet", []),
    "tasks/retail/history": (None, []),
    "tasks/cdnow/history": (None, []),
    "tasks/wikipedia/history": (None, []),
    "tasks/gowalla/tables": (None, []),
    "tasks/acm/tables": (("paper", "label"), []),
    "tasks/dblp/tables": (("author", "label"), []),
    "tasks/imdb/tables": (("movie", "label"), []),
}


@pytest.mark.parametrize("folder", HIDDEN)
def test_nothing_honest_is_hidden(folder, published):
    if folder == "northwind":
        pytest.importorskip("fastexcel")
    question, hidden = HIDDEN[folder]
    options = {"labels": read_table(published / question)[0]} if isinstance(question, str) else {"target": question}
    assert sorted(entry.place for entry in discover(read(published / folder), **options).hidden) == hidden
