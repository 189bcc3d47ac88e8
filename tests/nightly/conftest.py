from functools import cache

import numpy as np
import polars as pl
import pytest
from kinds_of_question import NUMBER, QUESTIONS

import propsage


@pytest.fixture(scope="session")
def tables():
    """History and later rows. Logins have no key, lines inherit their times, and a verdict is filled in later."""
    parts = QUESTIONS["yes or no"].shop(500, seed=2)
    reviewed = pl.when(NUMBER % 3 == 0).then(pl.col("created_at") + pl.duration(hours=NUMBER % 50 + 1))
    verdict = pl.when(NUMBER % 3 == 0).then(NUMBER % 5)
    return [part | {"payments": part["payments"].with_columns(reviewed_at=reviewed, verdict=verdict)} for part in parts]


@pytest.fixture(scope="session")
def fitted(tables):
    """A model with a network and trees, in which every summary and label counts for something."""
    schema = {"tables": {"payments": {"known": {"verdict": "reviewed_at"}}, "logins": {"key": []}}}
    settings = {"width": 16, "max_epochs": 1, "blend": False, "audit": False, "study": False, "refit": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("propsage.training.shares._SHARES", (0.5,))
        patch.setattr("propsage.training.boosting._MOST_ROUNDS", 10)
        return propsage.fit(tables[0], "payments.is_fraud", schema=schema, label_delay="1d", settings=settings)


@pytest.fixture
def folder(fitted, tmp_path):
    """The model's folder, with no cache beside it yet."""
    fitted.save(tmp_path / "fraud.model")
    return tmp_path / "fraud.model"


@pytest.fixture
def generator():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def fit_of_kind():
    """Gives the shop of a kind of question, and a small model of it."""

    @cache
    def fit(kind):
        question = QUESTIONS[kind]
        shop = question.shop(300, seed=1)
        delay = "1d" if question.dated and question.keeps_labels else None
        settings = {"width": 8, "audit": False, "study": False}
        return shop, propsage.fit(**question.fit_arguments(shop[0]), label_delay=delay, epochs=1, settings=settings)

    return fit
