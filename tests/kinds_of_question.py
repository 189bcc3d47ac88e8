"""Every kind of question, asked of one made-up shop, so that a promise is stated once for them all.

An adapter turns the shop's tables into what its user would give. Every label follows from `payments.is_fraud`, and
there is one example for each payment. To add a kind, subclass `Question` and list it in `QUESTIONS`.
"""

import tempfile
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from propsage.example import make_shop, split_shop

IS_FRAUD = pl.col("is_fraud") == 1
IS_LARGE = pl.col("amount") > 40
NUMBER = pl.col("payment_id").str.extract(r"(\d+)").cast(pl.Int64)

_SCRATCH = tempfile.TemporaryDirectory()
_FILE_NUMBERS = count()


def _prolog_file(text):
    path = Path(_SCRATCH.name, f"{next(_FILE_NUMBERS)}.pl")
    path.write_text(text)
    return path


@dataclass(frozen=True, kw_only=True, eq=False)
class Question:
    dated: bool
    labels_in_rows = False  # later rows can bring labels of their own
    has_test_rows = False  # a fit is given some labelled rows that it may only be tested on
    keeps_labels = True  # the model remembers its examples, and is told how long their labels take
    is_served = False  # `Live` scores its rows
    guesses = frozenset({"payments.user_id", "payments.device_id"})  # places about which a fit must say that it guessed

    def shop(self, payments, seed):
        """History and later rows, with a table of edges and one that inherits times. Undated, they part at random."""
        tables = make_shop(payments, seed)
        # The rings are too few to measure anything by, so a third of the users and some others cheat as well.
        chance = pl.Series(np.random.default_rng(seed).random(payments))
        is_crook = pl.col("user_id").str.slice(1).cast(pl.Int64) % 3 == 0
        cheats = chance < pl.when(is_crook).then(0.7).otherwise(0.15)
        tables["payments"] = tables["payments"].with_columns(is_fraud=(IS_FRAUD | cheats).cast(pl.Int8))
        if not self.dated:
            tables["payments"] = tables["payments"].sample(fraction=1, shuffle=True, seed=seed)
        return [self._widened(part) for part in split_shop(tables)]

    def _widened(self, tables):
        payments = tables["payments"]
        logins = payments.filter(NUMBER % 3 == 0).select(
            "user_id", "device_id", logged_at=pl.col("created_at") - timedelta(seconds=1), seconds=pl.col("amount") * 3
        )
        lines = payments.filter(NUMBER % 2 == 0).select("payment_id", line_id=NUMBER, price=pl.col("amount") / 2)
        times = [] if self.dated else ["created_at", "logged_at"]
        tables = tables | {"logins": logins, "lines": lines}
        return {name: frame.drop(times, strict=False) for name, frame in tables.items()}

    def data(self, tables):
        """The `data` of `predict`."""
        return tables | {"payments": tables["payments"].drop("is_fraud")}

    def at(self, payments):
        """The `at` of `predict`, which names these payments' examples."""
        return payments.select("payment_id")

    def fit_arguments(self, tables):
        raise NotImplementedError

    def evaluate_arguments(self, tables):
        raise NotImplementedError

    def files(self, tables, folder):
        """The arguments of `propsage predict` that mean the same as `data` and `at`."""
        (folder / "data").mkdir()
        for name, frame in self.data(tables).items():
            if any(dtype == pl.List for dtype in frame.dtypes):
                frame.write_ndjson(folder / "data" / f"{name}.jsonl")
            else:
                frame.write_csv(folder / "data" / f"{name}.csv")
        self.at(tables["payments"]).write_csv(folder / "at.csv")
        return [folder / "data", "--at", folder / "at.csv"]

    def spoiled(self, tables):
        """Data with faults in it; and the kind, the place and the count of the note that each must get."""
        data = self.data(tables)
        row = pl.int_range(pl.len())
        payments = data["payments"].with_columns(
            amount=pl.when(row < 2).then(pl.lit("lots")).otherwise(pl.col("amount").cast(pl.String)),
            user_id=pl.when(row < 3).then(pl.lit("nobody")).otherwise("user_id"),
            card_id=pl.when(row >= 4).then("card_id"),
            surprise=1,
        )
        users = data["users"].with_columns(country=pl.when(row < 5).then(pl.lit("Atlantis")).otherwise("country"))
        return data | {"payments": payments, "users": users, "refunds": users.head(6)}, {
            ("dropped", "payments", 1),
            ("coerced", "payments.amount", 2),
            ("unmatched", "payments.user_id", 3),
            ("unmatched", "payments.card_id", 4),
            ("unmatched", "users.country", 5),
            ("dropped", "refunds", 6),
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Column(Question):
    label: pl.Expr
    labels_in_rows = True
    is_served = True

    def data(self, tables):
        return tables | {"payments": tables["payments"].with_columns(outcome=self.label).drop("is_fraud")}

    def fit_arguments(self, tables):
        return {"data": self.data(tables), "target": "payments.outcome"}

    def evaluate_arguments(self, tables):
        return {"data": self.data(tables)}


class ColumnWithRules(Column):
    is_served = False

    def fit_arguments(self, tables):
        rules = "uses(U, D) :- payments_user_id(P, U), payments_device_id(P, D).\n"
        rules += "large(P) :- payments_amount(P, A), A > 60.\n"
        return super().fit_arguments(tables) | {"data": [self.data(tables), _prolog_file(rules)]}


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelsFile(Question):
    naming: tuple[str, ...]  # the payment's columns that name its example
    has_test_rows = True

    def at(self, payments):
        return payments.select(self.naming)

    def labels(self, payments):
        return self.at(payments).with_columns(label=payments["is_fraud"])

    def fit_arguments(self, tables):
        payments = tables["payments"]
        split = payments.select(split=pl.when(is_test_row()).then(pl.lit("test")).otherwise(pl.lit("train")))
        return {"data": self.data(tables), "labels": self.labels(payments).hstack(split)}

    def evaluate_arguments(self, tables):
        return {"data": self.data(tables), "labels": self.labels(tables["payments"])}


def is_test_row():
    return NUMBER % 7 == 0


class Expression(Column):
    def fit_arguments(self, tables):
        return {
            "data": self.data(tables),
            "query": "PREDICT payments.outcome = 'fraud' FOR EACH payments.payment_id",
        }


class Forecast(Question):
    """Its labels come from no column. Each payment names an example: its user, as of its time."""

    keeps_labels = False

    def at(self, payments):
        return payments.select("user_id", as_of="created_at")

    def fit_arguments(self, tables):
        query = "PREDICT COUNT(payments.*, 0, 7, days) > 0 FOR EACH users.user_id WHERE COUNT(payments.*, -9, 0) > 0"
        return {"data": self.data(tables), "query": query}

    def evaluate_arguments(self, tables):
        return {"data": self.data(tables)}


class Program(Question):
    guesses = frozenset()

    def data(self, tables):
        lines = []
        for name, predicates in {"payments": ["user_id", "card_id", "device_id"], "users": ["country"]}.items():
            for column in predicates if name in tables else ():
                pairs = tables[name].select(pl.first(), column).rows()
                lines += [f"{column}('{key}', '{value}').\n" for key, value in pairs]
        lines += [f"amount('{key}', {amount}).\n" for key, amount in tables["payments"]["payment_id", "amount"].rows()]
        return _prolog_file("".join(lines))

    def at(self, payments):
        return [f"fraud('{key}')" for key in payments["payment_id"]]

    def fit_arguments(self, tables):
        rules = _prolog_file("uses(U, D) :- user_id(P, U), device_id(P, D).\n")
        return self.evaluate_arguments(tables) | {"data": [self.data(tables), rules]}

    def evaluate_arguments(self, tables):
        payments = tables["payments"]
        signs = {"pos": self.at(payments.filter(IS_FRAUD)), "neg": self.at(payments.filter(~IS_FRAUD))}
        return {"data": self.data(tables), **signs}

    def files(self, tables, folder):
        return [self.data(tables), "--at", _prolog_file("".join(f"{atom}.\n" for atom in self.at(tables["payments"])))]

    def spoiled(self, tables):
        users = tables["users"].with_columns(
            country=pl.when(pl.int_range(pl.len()) < 5).then(pl.lit("Atlantis")).otherwise("country")
        )
        data = [self.data(tables | {"users": users}), _prolog_file("refund(p1).\nrefund(p2).\n")]
        return data, {("dropped", "refund/1", 2)}


_WORDS = pl.when(IS_FRAUD).then(pl.lit("fraud")).otherwise(pl.lit("legit"))
_SIZES = pl.when(IS_LARGE).then(pl.lit("large")).otherwise(pl.lit("small"))

QUESTIONS = {
    "yes or no": Column(dated=True, label=pl.col("is_fraud")),
    "yes or no in words": Column(dated=False, label=_WORDS),
    "multi-class": Column(dated=True, label=pl.when(IS_FRAUD).then(_WORDS).otherwise(_SIZES)),
    "multi-label": Column(dated=False, label=pl.concat_list(_WORDS, _SIZES)),
    "number": Column(dated=True, label=pl.col("is_fraud") * 20 + (NUMBER * 37 % 11) / 2),
    "labels file": LabelsFile(dated=False, naming=("payment_id",)),
    "dated labels file": LabelsFile(dated=True, naming=("user_id", "created_at")),
    "labels of pairs": LabelsFile(dated=False, naming=("payment_id", "card_id")),
    "expression": Expression(dated=True, label=_WORDS),
    "forecast": Forecast(dated=True),
    "logic program": Program(dated=False),
    "rules over tables": ColumnWithRules(dated=True, label=pl.col("is_fraud")),
}
