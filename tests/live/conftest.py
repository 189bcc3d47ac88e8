import shutil
import warnings
from datetime import timedelta

import polars as pl
import pytest

import propsage
from propsage.example import make_shop, split_shop


@pytest.fixture(scope="session")
def shop():
    """History and later rows, with label times, a table of edges with no key, and one that inherits its time."""
    parts = split_shop(make_shop(700, seed=1))
    number = pl.col("payment_id").str.slice(1).cast(pl.Int64)
    for tables in parts:
        payments = tables["payments"].with_columns(known_at=pl.col("created_at") + timedelta(hours=5))
        tables["payments"] = payments
        tables["lines"] = payments.filter(number % 2 == 0).select(
            "payment_id", line_id=number, price=pl.col("amount") / 2
        )
        tables["logins"] = payments.filter(number % 3 == 0).select(
            "user_id", "device_id", logged_at=pl.col("created_at") - timedelta(seconds=1)
        )
    return parts


@pytest.fixture(scope="session")
def fit_shop(shop):
    def fit(data=shop[0], **options):
        """Half networks and half trees, so that both paths are compared."""
        with warnings.catch_warnings(action="ignore"), pytest.MonkeyPatch.context() as patch:
            patch.setattr("propsage.training.shares._SHARES", (0.5,))
            settings = {"width": 16, "max_epochs": 3, "learning_rate": 0.01, "study": False}
            return propsage.fit(data, "payments.is_fraud", label_time="known_at", settings=settings, **options)

    return fit


@pytest.fixture(scope="session")
def fit_quickly():
    def fit(data, partitions=2, **options):
        """One small network, for tests of which rows a model has."""
        options = {"target": "payments.is_fraud", "label_time": "known_at"} | options
        settings = {"width": 4, "partitions": partitions, "layers": 2, "study": False, "trees": False}
        with warnings.catch_warnings(action="ignore"):
            return propsage.fit(data, epochs=1, settings=settings, **options)

    return fit


@pytest.fixture(scope="session")
def saved(fit_shop, tmp_path_factory):
    fit_shop().save(path := tmp_path_factory.mktemp("live") / "model")
    return path


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")
