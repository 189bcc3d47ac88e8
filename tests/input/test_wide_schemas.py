"""Many tables around one parent."""

import numpy as np
import polars as pl

import propsage
from propsage.discovery import restated


def test_only_likely_pairs_of_a_column_and_an_aggregate_are_compared(monkeypatch):
    generator = np.random.default_rng(0)
    users = np.arange(300)
    tables = {"users": pl.DataFrame({"user_id": users, "age": generator.integers(18, 80, 300)})}
    for number in range(8):
        seconds = generator.integers(10**7, size=900).astype("timedelta64[s]")
        events = {"user_id": generator.choice(users, 900), "at": np.datetime64("2025-01-01", "us") + seconds}
        tables[f"events{number}"] = pl.DataFrame(
            events | {"size": generator.random(900), "kind": generator.choice(list("abc"), 900)}
        )
        tables[f"profile{number}"] = pl.DataFrame(
            {"user_id": users, "level": generator.random(300), "tier": generator.choice(list("xy"), 300)}
        )
    totals = tables["events5"].group_by("user_id").agg(total=pl.col("size").sum())
    tables["profile2"] = tables["profile2"].join(totals, "user_id", "left").fill_null(0)
    schema = {name: {"links": {"user_id": "users"}} for name in tables if name != "users"}

    compared = []
    why_restated = restated._why_restated
    monkeypatch.setattr(restated, "_why_restated", lambda *pair: compared.append(pair) or why_restated(*pair))
    hidden = propsage.inspect(tables, schema={"tables": schema}).hidden
    assert [(one.place, one.evidence) for one in hidden] == [
        ("profile2.total", "it restates the sum of events5.size over all time")
    ]
    assert len(compared) < 30  # of over 3,000 pairs
