"""`explain`, tested by taking what it names out of the user's own data; and the report in a real browser."""

import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from browser import rendered
from commands import run

import propsage
from propsage.example import make_shop, split_shop

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")
TRAP = "<script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def case():
    tables = make_shop(2500)
    tables["users"] = tables["users"].rename({"age": TRAP})
    old, new = split_shop(tables)
    model = propsage.fit(
        old, "payments.is_fraud", label_delay="1d", settings={"width": 16, "blend": False, "max_epochs": 8}
    )
    return model, new, model.predict(new).sort("probability", "payment_id").tail(40).gather_every(5)


def score(model, tables, key):
    return model.predict(tables, at=pl.DataFrame({"payment_id": [key]}))["probability"].item()


def without(tables, factor, key):
    table, _, column = factor.place.partition(".")
    if factor.kind == "row":
        return tables | {table: tables[table].filter(pl.col("payment_id") != factor.key)}
    return tables | {table: tables[table].with_columns(pl.when(pl.col("payment_id") != key).then(column))}


def test_taking_away_what_it_names_moves_the_score_more_than_taking_away_something_random(case):
    model, new, top = case
    generator, named, random = np.random.default_rng(0), [], []
    for key, _, probability in top.rows():
        found = model.explain(key, new)
        assert found.score == pytest.approx(probability, abs=1e-6)
        removable = [
            factor
            for factor in found.rows
            if factor.key in new["payments"]["payment_id"].to_list()
            or factor.place in ("payments.device_id", "payments.card_id", "payments.user_id")
        ]
        tried = removable[0], generator.choice(removable[1:])
        moved = [probability - score(model, without(new, factor, key), key) for factor in tried]
        assert moved == pytest.approx([factor.effect for factor in tried], abs=1e-5)
        named.append(abs(moved[0]))
        random.append(abs(moved[1]))
    assert np.mean(named) > max(np.mean(random), 0.01)


def test_a_link_is_explained_in_the_users_names(case):
    model, new, top = case
    row = new["payments"].filter(payment_id=top["payment_id"][-1]).row(0, named=True)
    earlier = make_shop(2500)["payments"].filter(pl.col("created_at") < row["created_at"], device_id=row["device_id"])
    texts = "\n".join(factor.text for factor in model.explain(row["payment_id"], new).factors)
    assert f"the number and timing of payments with the same device_id: {earlier.height} rows, the last" in texts
    assert f"payments.card_id among rows with the same device_id: {earlier['card_id'].n_unique()} distinct" in texts


def test_the_command_gives_text_json_and_a_picture(case, tmp_path):
    case[0].save(tmp_path / "model")
    assert re.match(
        r"p900: probability .*\n .* a typical row\n",
        run("explain", tmp_path / "model", "p900", "--draw", tmp_path / "p.svg").out,
    )
    found = json.loads(run("explain", tmp_path / "model", "p900", "--json").out)
    assert len(ElementTree.parse(tmp_path / "p.svg").findall("{*}circle")) == len(found["nodes"]) > 3
    refused = run("explain", tmp_path / "model", "p99999")
    assert (refused.status, "remembers no row 'p99999'" in refused.error) == (2, True)


@pytest.mark.parametrize("kind", ["whole graph", "labels with times", "no links"])
def test_other_kinds_of_model_are_explained(shop, kind):
    payments, options = shop[0]["payments"], {"epochs": 3, "settings": {"width": 16}}
    if kind == "labels with times":
        labels = payments.select("user_id", date="created_at", label="amount")
        model, key = propsage.fit(shop[0], labels=labels, **options), labels.row(-1)[:2]
        wanted = model.predict(at=labels.tail(1))["prediction"].item()
    else:
        tables = {"payments": payments.drop("created_at", *["user_id", "card_id", "device_id"] * (kind == "no links"))}
        model, key = propsage.fit(tables, "payments.is_fraud", **options), "p7"
        wanted = score(model, None, key)
    found = model.explain(key)
    assert found.score == pytest.approx(wanted, rel=1e-5)
    assert found.factors[0].effect != 0


def test_the_study_finds_that_the_graph_matters_here(case):
    study, held = case[0].report.study, case[0].report.validation
    assert study.own_columns < 0.75 < held.intervals["auroc"][0]
    assert "device_id" in next(iter(study.reasons))
    assert study.tables["payments"] > 5 * study.columns["users.country"]


def test_a_notebook_shows_the_summary(case):
    page = case[0]._repr_html_()
    assert page.startswith("<h2>Will the figure hold?</h2>")
    assert '<p class="verdict"><b>The graph helps: AUROC' in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_in_a_browser(case, tmp_path):
    case[0].save(tmp_path / "model")
    page = rendered((tmp_path / "model" / "report.html").as_uri())
    assert "<title>payments.is_fraud - propsage</title>" in page
    assert "&lt;script&gt;document.title" in page
    assert not re.search(r"<script|\b(src|href)=", page)
    assert page.count("<svg") >= 3
    assert page.index("The graph helps") < page.index("<table")
