"""The seven promises, for every kind of ranking."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from commands import run
from kinds_of_ranking import KINDS, MISSING, PURCHASES, assert_same, joined

import propsage
from propsage.kernels import launch

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def kinds(where=lambda kind: True):
    return pytest.mark.parametrize("kind", [pytest.param(kind, id=name) for name, kind in KINDS.items() if where(kind)])


every_kind = kinds()
as_of_a_time = kinds(lambda kind: kind.dated and kind.query != MISSING)


def shuffled(tables):
    return {name: frame.sample(fraction=1, shuffle=True, seed=0) for name, frame in reversed(tables.items())}


def learned(model):
    return model._bundle.trees, model._bundle.description.plan, model._bundle.description.task


@every_kind
def test_1_a_stranger_gets_a_whole_ranking(kind):
    purchase = kind.tables[1]["purchases"].head(1).with_columns(customer_id=pl.lit("stranger"))
    ranked = kind.rank(None if kind.query else {"purchases": purchase.drop("product_id")}, purchase, top=5)
    assert ranked.columns[-3:] == ["rank", "prediction", "score"]
    assert ranked["rank"].to_list() == [1, 2, 3, 4, 5]
    assert ranked["prediction"].n_unique() == 5
    assert ranked["score"].is_between(0, 1, "none").all()
    assert ranked["score"].is_sorted(descending=True)


@every_kind
def test_2_order_batch_threads_and_rows_sent_again_change_nothing(kind, monkeypatch):
    old, new = kind.tables
    asked = new["purchases"].tail(40)
    wanted = kind.rank(new, asked, top=5)
    assert_same(kind.rank(shuffled(new), asked, top=5), wanted)
    assert_same(kind.rank(new, asked[7], top=5), wanted[35:40])
    assert_same(kind.rank(joined(old, new), asked, top=5), wanted)
    some_again = new | {name: joined(old, new)[name].tail(len(new.get(name, ())) + 9) for name in old}
    assert_same(kind.rank(some_again, asked, top=5), wanted)
    assert_same(kind.rank(new, asked, top=30).filter(pl.col("rank") <= 5), wanted)
    monkeypatch.setattr(launch, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(launch, "threads", lambda: 5)
    assert_same(kind.rank(new, asked, top=5), wanted)


@every_kind
def test_2_the_command_line_and_a_server_give_the_same_ranking(kind, tmp_path):
    new = kind.tables[1]
    asked = new["purchases"].tail(20)
    wanted = kind.rank(new, asked, top=12)
    kind.model.save(tmp_path / "model")
    (tmp_path / "new").mkdir()
    for name, frame in new.items():
        frame.write_csv(tmp_path / "new" / f"{name}.csv")
    kind.at(asked).write_csv(tmp_path / "at.csv")
    output = tmp_path / "out.parquet"
    result = run(
        "predict", tmp_path / "model", tmp_path / "new", "--at", tmp_path / "at.csv", "--top", 12, "-o", output
    )
    assert result.status == 0, result.error
    assert_same(pl.read_parquet(output), wanted)
    with propsage.Live(tmp_path / "model") as live:
        assert_same(pl.DataFrame(live.score(new, at=kind.at(asked), top=12).scores), wanted)
        live.add(new)
        assert_same(pl.DataFrame(live.score(at=kind.at(asked), top=12).scores), wanted)


@every_kind
def test_2_the_same_seed_fits_the_same_model_from_rows_in_any_order(kind):
    assert learned(kind.fit(shuffled(kind.tables[0]))) == learned(kind.model)


@as_of_a_time
def test_3_later_rows_and_those_of_the_same_instant_change_no_ranking(kind):
    new = kind.tables[1]
    early = new["purchases"].head(60)
    now = early["bought_at"].max()
    then = {"purchases": early, "products": new["products"].filter(pl.col("created_at") < now)}
    again = early.with_columns(pl.col("purchase_id") + "x", bought_at=now, product_id=pl.lit("p1"))
    everything = kind.rank(new | {"purchases": pl.concat([new["purchases"], again])}, early, top=1000)
    assert_same(everything, kind.rank(then, early, top=1000))
    assert not set(everything["prediction"]) & set(new["products"].filter(pl.col("created_at") >= now)["product_id"])
    assert new["products"].height > then["products"].height


@as_of_a_time
def test_3_products_and_values_from_after_the_cutoff_change_nothing_that_is_fitted(kind):
    old = kind.tables[0]
    cutoff = datetime.fromisoformat(kind.model.report.cutoff.removesuffix(" UTC"))
    quantity = pl.when(pl.col("bought_at") > cutoff).then(99).otherwise("quantity")
    unborn = old["products"].head(9).with_columns(pl.col("product_id") + "x", created_at=cutoff + timedelta(seconds=1))
    changed = {
        "purchases": old["purchases"].with_columns(quantity=quantity),
        "products": pl.concat([old["products"], unborn]),
    }
    assert learned(kind.fit(old | changed)) == learned(kind.model)


@kinds(lambda kind: kind.query is None)
def test_4_a_rows_own_link_never_reaches_its_ranking_and_its_neighbours_see_it(kind):
    old, new = kind.tables
    for purchase in (new["purchases"].head(1), old["purchases"].tail(1)):
        wanted = kind.rank({"purchases": purchase.drop("product_id")}, purchase, top=1000)
        for product in (purchase["product_id"].item(), "p3"):
            sent = {"purchases": purchase.with_columns(product_id=pl.lit(product))}
            assert_same(kind.rank(sent, purchase, top=1000), wanted)
    unlinked = kind.rank({"purchases": new["purchases"].drop("product_id")}, new["purchases"].tail(20))
    assert not unlinked.equals(kind.rank(new, new["purchases"].tail(20)))


@every_kind
def test_5_what_is_learned_does_not_grow_with_rows(kind):
    large = kind.fit(kind.market(2 * PURCHASES, seed=2)[0])
    assert large.report.trees.summaries == kind.model.report.trees.summaries
    assert len(large._bundle.trees.forests[0][0].leaves) <= 58 * 63  # the most rounds and leaves, whatever the data
    assert not len(large._bundle.graph.base["counts"].slots)


@every_kind
def test_6_whatever_is_dropped_coerced_or_unmatched_is_counted(kind):
    purchases = kind.tables[1]["purchases"]
    row = pl.int_range(pl.len())
    spoiled = purchases.with_columns(
        quantity=pl.when(row < 2).then(pl.lit("lots")).otherwise(pl.col("quantity").cast(pl.String)),
        customer_id=pl.when(row < 3).then(pl.lit("nobody")).otherwise("customer_id"),
    )
    notes = []
    kind.rank(kind.tables[1] | {"purchases": spoiled}, purchases.tail(3), among=["p1", "p2", "none"], notes=notes)
    wanted = {("coerced", "purchases.quantity", 2), ("unmatched", "purchases.customer_id", 3), ("warning", "among", 1)}
    assert {(note.kind, note.place, note.count) for note in notes} >= wanted


@every_kind
def test_7_later_rows_match_the_reported_figure_which_beats_the_simple_rules(kind):
    reported = kind.model.report.validation
    later = kind.model.evaluate(kind.tables[1])
    headline = next(iter(reported.metrics))
    standard_errors = [np.ptp(figure.intervals[headline]) / (2 * 1.96) for figure in (reported, later)]
    assert abs(reported.metrics[headline] - later.metrics[headline]) <= 3 * np.hypot(*standard_errors)
    assert later.metrics[headline] > max(later.baseline[headline], (later.ranking.again or later.baseline)[headline])
