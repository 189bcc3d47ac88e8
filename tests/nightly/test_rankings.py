"""Rankings are appended from a cache, and exported, though their answers name rows that came after the fit."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import propsage
from propsage import sources
from propsage.example import make_shop

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

QUESTIONS = {
    "a link to values": {"target": "payments.device_id"},
    "a link to its own table": {"target": "payments.previous_payment_id"},
    "a window": {"query": "PREDICT LIST_DISTINCT(payments.card_id, 0, 14, days) RANK TOP 3 FOR EACH users.user_id"},
}


def shop_until(count):
    shop = make_shop(500, seed=4)
    payments = shop["payments"].drop("is_fraud").head(count)
    payments = payments.with_columns(previous_payment_id=pl.col("payment_id").shift().over("user_id"))
    parents = {name: shop[name].join(payments, shop[name].columns[0], "semi") for name in ("users", "cards")}
    return parents | {"payments": payments}


@pytest.mark.parametrize("kind", QUESTIONS)
def test_a_ranking_is_appended_and_exported(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("propsage.nightly.history.MOST_PENDING", 40)
    schema = {"tables": {"payments": {"links": {"previous_payment_id": "payments"}}}}
    settings = {"audit": False, "study": False}
    propsage.fit(shop_until(350), **QUESTIONS[kind], schema=schema, effort="low", settings=settings).save(
        tmp_path / "m"
    )
    model = propsage.load(tmp_path / "m")
    output = tmp_path / "scores.parquet"
    for count in (450, 470, 490):
        added = model.write(output, shop_until(count), top=3, append=True)
        written = sources.read_table(output)[0].tail(added).drop("model_id", "scored_at")
        key = written.columns[: written.columns.index("rank") + 1]
        expected = model.predict(shop_until(count), top=3).join(written, key[:-1], "semi")
        assert added >= 3 * 20
        assert_frame_equal(written.sort(key), expected.sort(key), abs_tol=1e-5)

    exported = model.export(tmp_path / "exported")
    content = b"".join(file.read_bytes() for file in (tmp_path / "exported").rglob("*") if file.is_file())
    assert not any(f"p{number}".encode() in content for number in range(300, 340))
    assert "gives the same scores" in exported.report.notes[0].text
    answers = (one.predict(shop_until(490), top=3).sort(key) for one in (exported, model))
    assert_frame_equal(*answers, abs_tol=1e-5)
