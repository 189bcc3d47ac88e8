"""What a user does with a ranker: limits, reasons, labels, comparisons, nightly scores, and the server."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest
from commands import follow, run
from kinds_of_ranking import KINDS, MISSING, WINDOW, assert_same, joined, quick_fit
from serving import Server

import propsage
from propsage import DataError, SettingError
from propsage.training.ranker_trees import Recipe

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

WINDOWED = KINDS["window"]
UNDATED = KINDS["missing links"]
LINKED = KINDS["link"]


def pairs(frame, item):
    return set(frame.select("customer_id", item).rows())


def test_any_number_of_places_is_filled_with_popular_items_once_the_candidates_run_out():
    old = WINDOWED.tables[0]
    ranked = WINDOWED.model.predict(at=pl.DataFrame({"customer_id": ["stranger"]}), top=10**9)
    assert sorted(ranked["prediction"]) == sorted(old["products"]["product_id"])
    week = (
        old["purchases"].filter(pl.col("bought_at") >= ranked["as_of"][0] - timedelta(days=7))["product_id"].to_list()
    )
    padding = [week.count(item) for item in ranked.filter(score=0)["prediction"]]
    assert len(set(padding)) > 1
    assert padding == sorted(padding, reverse=True)


def test_repeats_can_be_forbidden_and_missing_links_never_have_any():
    bought = pairs(WINDOWED.tables[0]["purchases"], "product_id")
    assert pairs(WINDOWED.model.predict(), "prediction") & bought
    assert not pairs(WINDOWED.model.predict(repeats=False, top=99), "prediction") & bought
    everything = joined(*UNDATED.tables)
    ranked = pairs(UNDATED.model.predict(UNDATED.tables[1], top=99), "prediction")
    unbought = everything["customers"].join(everything["products"], how="cross")
    assert ranked == pairs(unbought, "product_id") - pairs(everything["purchases"], "product_id")


def test_a_limit_on_the_items_changes_no_score(tmp_path):
    stock = WINDOWED.tables[0]["products"].gather_every(3)
    stock.write_csv(tmp_path / "stock.csv")
    limited = WINDOWED.model.predict(among=tmp_path / "stock.csv", top=99)
    assert set(limited["prediction"]) == set(stock["product_id"])
    assert (limited["score"] > 0).all()
    both = limited.join(WINDOWED.model.predict(), ["customer_id", "prediction"])
    assert both.height > 50
    assert both["score"].equals(both["score_right"])
    assert WINDOWED.model.predict(among=[]).is_empty()


def test_evaluate_equals_the_metrics_of_predict_against_the_labels():
    old, new = WINDOWED.tables
    labels = propsage.labels(joined(old, new), WINDOW, as_of="2026-04-08")
    week = new["purchases"].filter(pl.col("bought_at").dt.ordinal_day().is_between(98, 104))
    assert pairs(labels, "label") == pairs(week, "product_id")
    ranked = WINDOWED.model.predict(new, as_of="2026-04-08", top=8)
    found = labels.join(ranked, left_on=["customer_id", "label"], right_on=["customer_id", "prediction"], how="left")
    recall = found.group_by("customer_id").agg(pl.col("rank").is_not_null().mean())["rank"].mean()
    evaluation = WINDOWED.model.evaluate(new, as_of="2026-04-08", top=8)
    assert evaluation.metrics["recall"] == pytest.approx(recall)
    assert evaluation.ranking.links == labels.height
    assert {"repeats", "first links", "known items", "new items"} <= evaluation.ranking.parts.keys()
    assert WINDOWED.model.evaluate(new, labels=labels, top=8).metrics == pytest.approx(evaluation.metrics)


@pytest.mark.parametrize("kind", [WINDOWED, UNDATED, LINKED], ids=["window", "missing links", "link"])
def test_reasons_add_up_to_the_score_of_a_pair(kind):
    new = kind.tables[1]
    asked = new["purchases"].tail(1)
    second = kind.rank(new, asked, reasons=2).row(1, named=True)
    key, *time = kind.at(asked).row(0)
    explanation = kind.model.explain((key, second["prediction"], *time), new)
    assert explanation.score == pytest.approx(second["score"])
    assert kind.model.base == {"score": pytest.approx(explanation.base, abs=1e-5)}
    assert explanation.base + sum(factor.effect for factor in explanation.factors) == pytest.approx(second["score"])
    assert (explanation.factors[0].reason, explanation.factors[0].effect) == (
        second["reason_1"],
        pytest.approx(second["effect_1"]),
    )
    with pytest.raises(DataError, match="no row 'p999' of products"):
        kind.model.explain(f"{key},p999", new)


def test_a_model_that_knows_the_customers_is_better_than_one_that_does_not():
    old, new = LINKED.tables
    blind = LINKED.fit(old, ignore=["purchases.customer_id", "customers"])
    comparison = LINKED.model.evaluate(new, against=blind).against
    assert (comparison.verdict, comparison.rows) == ("better", new["purchases"].height)


def test_a_delay_hides_each_link_until_it_is_known():
    old, new = LINKED.tables
    model = LINKED.fit(old, label_delay="40d")
    asked = new["purchases"].tail(9)
    unlinked = new | {"purchases": new["purchases"].drop("product_id")}
    assert_same(LINKED.rank(new, asked, model), LINKED.rank(unlinked, asked, model))


def test_an_exported_ranker_gives_the_same_ranking_from_the_same_rows(tmp_path):
    exported = WINDOWED.model.export(tmp_path / "exported")
    assert_same(exported.predict(WINDOWED.tables[0]), WINDOWED.model.predict())


def test_nightly_rankings_are_added_once(tmp_path):
    LINKED.model.save(tmp_path / "model")
    model = propsage.load(tmp_path / "model")
    new = LINKED.tables[1]
    sqlite3.connect(tmp_path / "out.db").close()
    output = f"sqlite:///{tmp_path}/out.db?table=ranked"
    assert model.write(output, new | {"purchases": new["purchases"].head(30)}, top=3, append=True) == 90
    assert model.write(output, new, top=3, append=True) == 3 * (new["purchases"].height - 30)
    assert model.write(output, new, top=3, append=True) == 0
    with closing(sqlite3.connect(tmp_path / "out.db")) as connection:
        written = set(connection.execute("SELECT purchase_id, rank, prediction FROM ranked"))
    assert written == set(model.predict(new, top=3).drop("score").rows())


def test_two_workers_give_the_ranking_of_one(tmp_path):
    pytest.importorskip("ray")
    WINDOWED.model.write(tmp_path / "out.parquet", WINDOWED.tables[1], workers=2)
    assert_same(pl.read_parquet(tmp_path / "out.parquet"), WINDOWED.model.predict(WINDOWED.tables[1]))


def test_two_workers_fit_the_ranker_of_one(monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setattr("propsage.training.sharing._WORTH_SHARING", 0)
    shared = WINDOWED.fit(WINDOWED.tables[0], workers=2)
    alone = WINDOWED.model
    assert shared._bundle.trees == alone._bundle.trees
    assert shared.report.validation == alone.report.validation


def test_a_long_gap_does_not_take_the_refit_past_its_budget(monkeypatch):
    budget = 20_000
    sizes = []
    retrain = Recipe.retrain
    monkeypatch.setattr("propsage.training.ranker_pairs._PAIRS", budget)
    monkeypatch.setattr("propsage.training.ranker_pairs._FEWEST_THINNED", 10)
    monkeypatch.setattr(Recipe, "retrain", lambda *given: sizes.append(len(given[1].labels)) or retrain(*given))
    quick_fit(WINDOWED.tables[0], query=WINDOW.replace("0, 7,", "0, 30,"))
    assert budget < sizes[0] < 2.5 * budget


def test_a_server_ranks_new_items_under_their_keys_and_never_a_deleted_one(tmp_path):
    UNDATED.model.save(tmp_path / "model")
    product = UNDATED.tables[0]["products"].row(0, named=True) | {"product_id": "brand new"}
    at = [{"customer_id": "c1"}]
    with Server(tmp_path / "model") as server:

        def items(**options):
            status, answer = server.ask("POST", "/score", {"at": at, **options})
            assert status == 200, answer
            return [place["prediction"] for place in answer["scores"]]

        best = items()
        assert best == UNDATED.model.predict(at=pl.DataFrame(at))["prediction"].to_list()
        assert server.ask("POST", "/rows", {"rows": {"products": [product]}})[0] == 200
        assert items(among=["brand new"]) == ["brand new"]
        assert server.ask("DELETE", "/rows", {"rows": {"products": [{"product_id": best[0]}]}})[0] == 200
        assert best[0] not in items(top=99)
        assert server.ask("POST", "/explain", {"key": ["c1", "brand new"]})[1]["key"] == "c1, brand new"
        for wrong in ({"top": 0}, {"top": 10**6}, {"among": "stock.csv"}):
            assert server.ask("POST", "/score", {"at": at, **wrong})[1]["field"] in wrong
        assert '"rank"' in json.dumps(server.ask("GET", "/openapi.json")[1])


def test_a_live_item_that_is_only_an_id_is_ranked_from_its_first_link(tmp_path):
    old, new = LINKED.tables
    LINKED.fit({"purchases": old["purchases"]}).save(tmp_path / "model")
    first, second = new["purchases"].head(2).with_columns(customer_id=pl.lit("c1")).to_dicts()
    del second["product_id"]
    with propsage.Live(tmp_path / "model") as live:
        live.score({"purchases": [first | {"product_id": None}]}, store=True)
        live.change({"purchases": [{"purchase_id": first["purchase_id"], "product_id": "unheard of"}]})
        assert "unheard of" in [place["prediction"] for place in live.score({"purchases": [second]}, top=99).scores]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": WINDOW.replace("0, 7", "-7, 0")}, "looks ahead"),
        ({"query": WINDOW.replace("purchases.product_id", "products.price")}, "ids or of categories"),
        ({"query": WINDOW.replace("purchases.product_id", "purchases.customer_id")}, "No other links"),
        ({"query": WINDOW.replace("TOP 5", "TOP 0")}, "from 1 to 1,000"),
        ({"query": MISSING, "as_of": "2026-02-01"}, "missing now"),
        ({"target": "purchases.product_id", "epochs": 3}, "takes no epochs=. To predict it as a class"),
    ],
)
def test_a_question_that_cannot_be_ranked_says_why(arguments, message):
    with pytest.raises(SettingError, match=message):
        quick_fit(WINDOWED.tables[0], **arguments)


def test_other_mistakes_say_what_is_wrong(tmp_path):
    with pytest.raises(SettingError, match="top= must be a whole number"):
        WINDOWED.model.predict(top=0)
    with pytest.raises(SettingError, match="ranks items, and has no vectors"):
        WINDOWED.model.embed()
    with pytest.raises(DataError, match="needs a column called 'product_id'"):
        WINDOWED.model.predict(among=WINDOWED.tables[0]["customers"])
    with pytest.raises(DataError, match="no new link"):
        UNDATED.model.evaluate(UNDATED.tables[0])
    with pytest.raises(DataError, match="too few links"):
        LINKED.fit(
            {"purchases": LINKED.tables[0]["purchases"].unique("product_id").head(3)}
            | {"products": LINKED.tables[0]["products"]}
        )
    WINDOWED.model.save(tmp_path / "model")
    assert "the same again" in (tmp_path / "model" / "report.html").read_text()
    assert "among the candidates" in run("evaluate", tmp_path / "model", "--as-of", "2026-03-20").out


def test_the_guide_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("propsage.training.ranker_trees._MOST_ROUNDS", 10)
    monkeypatch.setattr("propsage.training.ranker._EXAMPLES", 500)
    follow("recommend.md")
    assert pl.read_csv("top.csv").columns == ["customer_id", "as_of", "rank", "prediction", "score"]
