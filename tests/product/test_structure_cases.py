"""What a fit makes of cycles, rings and far tables, with nothing said about them."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import propsage

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
QUICK = {"width": 8, "max_epochs": 1, "blend": False, "audit": False}
START = datetime(2024, 1, 1)


def summary(model, *parts):
    """The one summary whose name has all these parts."""
    summaries = model.embed(summaries=True)
    (name,) = (name for name in summaries.columns if all(part in name for part in parts))
    return summaries[name]


def test_money_that_comes_back_is_told_from_money_that_does_not_after_a_reload_too(tmp_path):
    generator = np.random.default_rng(0)
    rows = []
    for chain in range(300):
        steps = int(generator.integers(2, 7))
        closes = chain % 2
        accounts = [f"a{number}" for number in generator.choice(400, steps + 1, replace=False)]
        accounts[-1] = accounts[0] if closes else accounts[-1]
        for step in range(steps):
            time = START + timedelta(days=chain, minutes=17 * step)
            rows.append((f"t{len(rows)}", *accounts[step : step + 2], time, closes if step == steps - 1 else None))
    transfers = pl.DataFrame(rows, ["transfer_id", "sender_id", "receiver_id", "created_at", "is_fraud"], orient="row")
    model = propsage.fit({"transfers": transfers}, "transfers.is_fraud", settings=QUICK)
    assert model.report.validation.metrics["auroc"] > 0.98
    model.save(tmp_path / "model")
    assert propsage.load(tmp_path / "model").embed(summaries=True).equals(model.embed(summaries=True))


def test_a_placeholder_device_does_not_join_the_rings():
    sizes = [12, 150, 40, 7, 90]
    logins = []
    for ring, size in enumerate(sizes):
        for place in range(size):
            devices = [f"d{ring}-{place}", f"d{ring}-{place + 1}", *["placeholder"] * (place % 4 == 0)]
            logins += [(f"u{ring}-{place}", device) for device in devices]
    logins = pl.DataFrame(logins, ["user_id", "device_id"], orient="row")
    users = logins.select("user_id").unique(maintain_order=True).with_columns(bad=pl.int_range(pl.len()) % 2)
    model = propsage.fit({"users": users, "logins": logins}, "users.bad", settings=QUICK)
    assert summary(model, "ring", "over 32", "count of users").to_list() == np.repeat(sizes, sizes).tolist()
    assert not [name for name in model.embed(summaries=True).columns if "ring" in name and "bad" in name]


def chain_of_tables(ways):
    """Examples, then a table for each letter: a parent of the one before for "p", and a child for "c"."""
    keys = np.arange(60)
    names = [f"level{letter}" for letter in "abcdefghijklmnop"[: len(ways) + 1]]
    tables = {name: {f"{name}_id": [f"{name}{key}" for key in keys]} for name in names}
    for before, name, way in zip(names, names[1:], ways, strict=False):
        child, parent = (before, name) if way == "p" else (name, before)
        tables[child][f"{parent}_id"] = tables[parent][f"{parent}_id"]
    tables[names[0]]["bad"] = keys % 2
    tables[names[-1]]["risk"] = keys * 7 % 11 + 0.5
    return {name: pl.DataFrame(columns) for name, columns in tables.items()}


@pytest.mark.parametrize("ways", ["pppppppp", "cccc", "pcppcc"])
def test_a_far_column_reaches_the_example(ways):
    tables = chain_of_tables(ways)
    model = propsage.fit(tables, "levela.bad", settings=QUICK)
    assert summary(model, ": risk").to_list() == [*tables.values()][-1]["risk"].to_list()
    assert not [note for note in model.report.notes if "no summary reads it" in note.text]


def test_a_table_that_is_too_far_is_named():
    model = propsage.fit(chain_of_tables("p" * 13), "levela.bad", settings=QUICK)
    assert [note.place for note in model.report.notes if "no summary reads it" in note.text] == ["leveln"]
