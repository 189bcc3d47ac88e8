"""Rules over tables: what they add, and that they reveal no later row and no label."""

from datetime import timedelta

import polars as pl
import pytest
from commands import run
from numpy.testing import assert_allclose

import propsage
from propsage import logic
from propsage.api import requests
from propsage.example import make_shop, split_shop

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

RULES = r"""
uses(U,D) :- payments_user_id(P,U), payments_device_id(P,D).
shares_device(U,V) :- uses(U,D), uses(V,D), U \= V.
ring(U,V) :- shares_device(U,V).
ring(U,W) :- ring(U,V), shares_device(V,W).
same_card(P,Q) :- payments_card_id(P,C), payments_card_id(Q,C), P \= Q.
size(P,S) :- payments_amount(P,A), ( A > 50 -> S = large ; S = small ).
abroad(U) :- \+ users_country(U,de).
"""
OPTIONS = {"label_delay": "1d", "epochs": 2, "settings": {"width": 16, "learning_rate": 0.01}}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A model, its history, and later rows. Times are cut to the day, so that many rows share an instant."""
    tables = make_shop(400, seed=1)
    tables["payments"] = tables["payments"].with_columns(pl.col("created_at").dt.truncate("1d"))
    old, new = split_shop(tables)
    folder = tmp_path_factory.mktemp("shop")
    (folder / "rules.pl").write_text(RULES)
    propsage.fit([old, folder / "rules.pl"], "payments.is_fraud", **OPTIONS).save(folder / "model")
    (folder / "rules.pl").unlink()
    return propsage.load(folder / "model"), old, new


def test_derived_predicates_become_tables_that_link_to_the_rows(shop):
    tables = shop[0].schema.tables
    assert [link.table for link in tables["shares_device/2"].links] == ["users", "users"]
    assert (tables["size/2"].links[0].table, tables["size/2"].columns) == ("payments", {"2": "category"})
    assert (tables["ring/2"].time, tables["abroad/1"].time) == ("time", None)
    derived = {"uses/2", "shares_device/2", "ring/2", "same_card/2", "size/2", "abroad/1"}
    assert set(tables) == derived | set(shop[1]), "the columns that rules read are not tables themselves"


def test_a_score_ignores_later_rows_and_others_of_its_instant(shop):
    model, _, new = shop
    payments = new["payments"].drop("is_fraud")
    together = model.predict(new | {"payments": payments.reverse()})["probability"].reverse()
    crowded = payments.with_row_index().filter(pl.len().over("created_at", "device_id") > 1)["index"]
    for row in (crowded[0], crowded[1], 40):
        seen = pl.concat([payments.filter(pl.col("created_at") < payments["created_at"][row]), payments[row]])
        assert model.predict(new | {"payments": seen})["probability"][-1] == pytest.approx(together[row], abs=1e-5)


def test_later_rows_leave_remembered_scores_alone(shop):
    model, old, new = shop
    at = old["payments"].filter(pl.col("created_at") < pl.col("created_at").max())[-60:, ["payment_id"]]
    assert_allclose(model.predict(new, at=at)["probability"], model.predict(at=at)["probability"], atol=1e-5)


def derive(tables, rules, write, target="payments"):
    context = logic.RuleContext(schema=propsage.inspect(tables).schema, target=target, timed=True)
    named = logic.list_files([write({"rules.pl": rules})], [])
    return logic.derive(named, tables, context, logic.Budget(), []).frames


def test_each_fact_is_dated_by_the_first_moment_at_which_it_could_be_derived(shop, write):
    payments = shop[1]["payments"]
    frames = derive(shop[1], RULES, write)
    pairs = payments.join(payments, on="device_id").filter(pl.col("user_id") != pl.col("user_id_right"))
    first = pairs.group_by("user_id", "user_id_right").agg(pl.max_horizontal("created_at", "created_at_right").min())
    assert set(frames["shares_device/2"].rows()) == set(first.rows())

    middle = payments["created_at"][200]
    early = derive(shop[1] | {"payments": payments.filter(pl.col("created_at") <= middle)}, RULES, write)
    assert early["ring/2"].height > early["shares_device/2"].height
    assert set(early["ring/2"].rows()) == set(frames["ring/2"].filter(pl.col("time") <= middle).rows())


def test_a_child_row_has_its_parents_time_and_a_date_is_unknown_until_it_passes(shop, write):
    refunded_at = pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.col("created_at") + timedelta(days=9))
    payments = shop[1]["payments"].with_columns(refunded_at=refunded_at)
    lines = pl.DataFrame({"line_id": range(300), "payment_id": payments["payment_id"][:300], "price": [2.5, 7.0] * 150})
    rules = "dear(P) :- lines_payment_id(L,P), lines_price(L,7).\nrefunded(P) :- payments_refunded_at(P,_)."
    frames = derive(shop[1] | {"payments": payments, "lines": lines}, rules, write)
    assert set(frames["dear/1"].rows()) == set(payments[1:300:2, ["payment_id", "created_at"]].rows())
    known = frames["refunded/1"].join(payments, left_on="1", right_on="payment_id")
    assert known.height == payments["refunded_at"].count() and (known["time"] >= known["refunded_at"]).all()


def test_new_child_rows_take_their_time_from_remembered_parents(shop, write):
    old = shop[1]
    lines = pl.DataFrame({"payment_id": old["payments"]["payment_id"][:300], "price": [2.5, 7.0] * 150})
    rules = write({"rules.pl": "dear(P) :- lines_payment_id(L,P), lines_price(L,X), X > 5."})
    model = propsage.fit([old | {"lines": lines}, rules], "payments.is_fraud", **OPTIONS)
    later = {"lines": lines[:1].with_columns(price=pl.lit(9.0))}
    remembered = model._bundle.remembered.program
    facts = logic.derive_again(remembered.rules, remembered.rows, [], later, []).frames["dear/1"]
    assert facts.height == 151 and old["payments"]["payment_id", "created_at"].row(0) in facts.rows()
    assert model.predict(later, at=lines[:1, :1])["probability"].is_finite().all()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (
            "bad(U) :- payments_user_id(P,U), payments_is_fraud(P,true).",
            "calls payments_is_fraud/2, and so reads labels",
        ),
        (r"bad(U) :- users(U), \+ payments_user_id(_,U).", "uses payments_user_id/2 where a later row could change"),
        ("bad(U,N) :- users(U), aggregate_all(count, payments_user_id(_,U), N).", "uses payments_user_id/2 where"),
        ("bad(U,P) :- users(U), payments_user_id(P,U), !.", "uses !/0 where"),
        ("bad(U) :- users(U), G = payments_user_id(_,U), \\+ G.", "uses payments_user_id/2 where"),
        ("bad(U) :- users_contry(U,de).", "Did you mean 'users_country'"),
    ],
)
def test_a_rule_that_cannot_be_made_safe_is_refused(shop, write, rule, message):
    with pytest.raises(propsage.DataError, match=f"rules.pl, line 2.*{message}"):
        propsage.fit([shop[1], write({"rules.pl": f"\n{rule}"})], "payments.is_fraud", **OPTIONS)


def test_without_times_rules_may_count_and_new_rows_change_the_count(write, tmp_path):
    keys = [f"{n:03}" if n % 2 else f"O'Neil\\{n}" for n in range(80)]
    users = pl.DataFrame({"user_id": keys, "busy": [n % 4 > 1 for n in range(80)]})
    visits = [(key, f"page {page % 2}") for key, busy in users.rows() for page in range(0, 4, 1 if busy else 2)]
    folder = write(
        {
            "users.csv": users.write_csv(),
            "visits.csv": pl.DataFrame(visits, ["user_id", "page"], orient="row").write_csv(),
            "rules.pl": "pages(U,N) :- users(U), aggregate_all(count, distinct(P, saw(U,P)), N).\n"
            "saw(U,P) :- visits_user_id(V,U), visits_page(V,P).\nbody_pred(pages,2).",
        }
    )
    listed = run("inspect", folder, folder / "rules.pl").out
    assert "visits_page/2" in listed and "pages/2 users, number 80 rules" in " ".join(listed.split())
    options = {"epochs": 30, "settings": {"width": 16, "learning_rate": 0.02}, "keep": "visits.page"}
    model = propsage.fit([folder, folder / "rules.pl"], "users.busy", **options)
    later = {"visits": pl.DataFrame({"user_id": [keys[0]] * 2, "page": ["page 1"] * 2})}
    at = pl.DataFrame({"user_id": keys[:1]})
    graph = requests.receive(model._bundle, later, []).graph
    changed = graph.reader(graph.overlaid)
    assert changed.get("stub")[changed.get("table") == graph.layout.numbers["pages/2"]].sum() == 1
    assert model.predict(at=at)["probability"][0] < 0.5 < model.predict(later, at=at)["probability"][0]
