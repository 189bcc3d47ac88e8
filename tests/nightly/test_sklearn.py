"""The estimators for scikit-learn."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from propsage.sklearn import PropsageClassifier, PropsageRegressor

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

SMALL = {"width": 16, "learning_rate": 0.05}


@pytest.fixture(scope="module")
def shop():
    """Orders whose own columns say nothing, and the users that do."""
    generator = np.random.default_rng(0)
    ages = generator.uniform(18, 80, 150).round(1)
    buyers = generator.integers(150, size=300)
    users = pl.DataFrame({"user_id": [f"u{number}" for number in range(150)], "age": ages})
    orders = pl.DataFrame(
        {
            "order_id": [f"o{number}" for number in range(300)],
            "user_id": users["user_id"][buyers],
            "placed_at": np.datetime64("2025-01-01", "us") + np.arange(300) * np.timedelta64(5, "h"),
            "amount": generator.random(300),
        }
    )
    return users, orders.to_pandas(), ages[buyers] + generator.normal(0, 8, 300)


def test_cross_validation_reads_the_related_tables(shop):
    users, orders, spend = shop
    labels = np.where(spend > 50, "large", "small")
    classifier = PropsageClassifier({"users": users}, settings=SMALL, epochs=8)
    assert cross_val_score(classifier, orders, labels, cv=2, scoring="roc_auc").min() > 0.85
    regressor = PropsageRegressor({"users": users}, settings=SMALL, epochs=8)
    assert cross_val_score(regressor, pl.from_pandas(orders), spend, cv=TimeSeriesSplit(2, test_size=50)).min() > 0.5


def test_a_grid_search_finds_that_the_tables_help(shop):
    users, orders, spend = shop
    search = GridSearchCV(PropsageRegressor(settings=SMALL, epochs=8), {"tables": [None, {"users": users}]}, cv=2)
    assert search.fit(orders, spend).best_index_ == 1
    assert search.best_estimator_.model_.report.task == "regression"


def test_the_labels_of_a_whole_database_are_not_read(shop, tmp_path):
    users, orders, _ = shop
    coins = np.random.default_rng(1).integers(3, size=300)
    users.write_parquet(tmp_path / "users.parquet")
    orders.assign(coin=coins).to_parquet(tmp_path / "orders.parquet")
    classifier = PropsageClassifier(tmp_path, settings=SMALL, epochs=8).fit(orders[:200], coins[:200])
    assert classifier.table_ == "orders"
    assert "coin" not in classifier.model_.schema.tables["orders"].columns
    assert classifier.predict_proba(orders[200:]).shape == (100, 3)
    assert classifier.score(orders[200:], coins[200:]) < 0.5


@parametrize_with_checks([PropsageClassifier(settings=SMALL, epochs=1), PropsageRegressor(settings=SMALL, epochs=1)])
def test_the_checks_of_scikit_learn(estimator, check):
    needs_training = check.func.__name__ in ("check_classifiers_train", "check_regressors_train")
    if needs_training and check.keywords and not check.keywords.get("X_dtype"):
        pytest.skip("the same check runs with read-only arrays of float32")
    with_trees = {"epochs": None, "settings": SMALL | {"max_epochs": 1, "blend": False, "refit": False, "twins": 0}}
    check(clone(estimator).set_params(**with_trees) if needs_training else estimator)


def test_scikit_learn_is_optional():
    program = """
import sys
sys.modules["sklearn"] = None
import propsage
from propsage import *
try:
    import propsage.sklearn
except propsage.PropsageError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert 'pip install ".[sklearn]"' in done.stdout
