"""A classifier and a regressor for scikit-learn. `X` has the rows to score, and the related tables are a parameter."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl

from propsage import extras, sources
from propsage.api.bare_frames import UNNAMED
from propsage.api.fitting import fit
from propsage.schema import Kind, PartialSchema, PartialTable, read_schema
from propsage.sources.frames import from_frame, is_frame
from propsage.tables import match_name, match_names

extras.load("sklearn", "sklearn", "propsage.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import Tags, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["PropsageClassifier", "PropsageRegressor"]

_LABEL = "propsage label"
_FEWEST_ROWS = 3
_UNREPORTED = {"study": False, "audit": False}  # scikit-learn judges the model, so these would only take time


class _Estimator(BaseEstimator):
    def __init__(
        self,
        tables: Any = None,
        *,
        table: str | None = None,
        schema: Any = None,
        ignore: str | Sequence[str] = (),
        keep: str | Sequence[str] = (),
        time: str | Sequence[str] = (),
        label_delay: str | int | None = None,
        preset: str | None = None,
        effort: str | None = None,
        settings: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        """Make an estimator. Its other parameters are those of `propsage.fit`.

        Args:
            tables: The related tables, in any form that `propsage.fit` takes tables in. If the table of `X` is among
                them, it is left out, so that no held-out label is read.
            table: The name of the table of `X`. By default it is the one of `tables` that has all the columns of `X`,
                or else "rows".
            schema: As for `propsage.fit`.
            ignore: As for `propsage.fit`.
            keep: As for `propsage.fit`.
            time: As for `propsage.fit`.
            label_delay: As for `propsage.fit`.
            preset: As for `propsage.fit`.
            effort: As for `propsage.fit`.
            settings: As for `propsage.fit`. The study and the audit are off unless they are asked for here.
            epochs: As for `propsage.fit`.
            random_state: The seed.
        """
        self.tables = tables
        self.table = table
        self.schema = schema
        self.ignore = ignore
        self.keep = keep
        self.time = time
        self.label_delay = label_delay
        self.preset = preset
        self.effort = effort
        self.settings = settings
        self.epochs = epochs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model is pickled apart, or joblib could give its arrays back as read-only maps, which kernels refuse."""
        state = dict(super().__getstate__())
        return state | {"model_": pickle.dumps(self.model_)} if "model_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"model_": pickle.loads(state["model_"])} if "model_" in state else state)

    def _fit(self, rows: pl.DataFrame, labels: pl.Series, *, is_array: bool, positive: str | None = None) -> Self:
        stated = PartialSchema() if self.schema is None else read_schema(self.schema)
        related = {} if self.tables is None else sources.read(self.tables, stated).frames
        self.table_ = self.table or _table_with(rows.columns, related) or UNNAMED
        own_name = match_name(self.table_, related)
        data = {name: frame for name, frame in related.items() if name != own_name}

        own_name = match_name(self.table_, stated.tables) or self.table_
        own = stated.tables.get(own_name, PartialTable())
        kinds: dict[str, Kind] = {_LABEL: "number" if labels.dtype.is_float() else "category"}
        if is_array and own_name not in stated.tables:
            own = PartialTable(key=(), time=(), columns=dict.fromkeys(rows.columns, "number"))
        stated = replace(stated, tables=stated.tables | {own_name: replace(own, columns=own.columns | kinds)})

        seed = self.random_state
        self.model_ = fit(
            data | {self.table_: rows.with_columns(labels.alias(_LABEL))},
            f"{self.table_}.{_LABEL}",
            schema=stated,
            ignore=self.ignore,
            keep=self.keep,
            time=self.time,
            label_delay=self.label_delay,
            positive=positive,
            preset=self.preset,
            effort=self.effort,
            settings=_UNREPORTED | dict(self.settings or {}),
            epochs=self.epochs,
            seed=int(seed) if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1),
            progress=False,
        )
        self._columns = rows.columns
        return self

    def _rows(self, X: Any, *, reset: bool) -> pl.DataFrame:
        """A frame is taken as it is, with its keys, links and text. Anything else must be an array of numbers."""
        if is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return from_frame(X, "X")
        fewest = _FEWEST_ROWS if reset else 1
        array = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=fewest)
        names = [f"x{place}" for place in range(array.shape[1])] if reset else self._columns
        return pl.DataFrame(array.astype(np.float64), names, orient="row")

    def _answers(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        answers = self.model_.predict({self.table_: self._rows(X, reset=False)})
        assert isinstance(answers, pl.DataFrame)
        return answers


def _table_with(columns: list[str], frames: Mapping[str, pl.DataFrame]) -> str | None:
    return next(
        (name for name, frame in frames.items() if len(match_names(columns, frame.columns)) == len(columns)), None
    )


def _labels(y: Any, rows: pl.DataFrame, estimator: BaseEstimator, dtype: type | None) -> np.ndarray:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    labels = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
    check_consistent_length(range(rows.height), labels)
    return labels


class PropsageClassifier(ClassifierMixin, _Estimator):
    """Predicts a class for each row of `X`, from its own columns and the rows that it is linked to.

    Attributes:
        model_: The fitted `propsage.Model`, with its report.
        classes_: The classes, in the order of the columns of `predict_proba`.

    Example:
        `cross_val_score(PropsageClassifier({"users": users}), payments, is_fraud, scoring="roc_auc")`
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on a frame of rows, which has no label among its columns, or on an array of numbers."""
        rows = self._rows(X, reset=True)
        labels = _labels(y, rows, self, dtype=None)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs two.")
        positive = "class 1" if len(self.classes_) == 2 else None
        return self._fit(
            rows, "class " + pl.Series(numbers).cast(pl.String), is_array=not is_frame(X), positive=positive
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """float64 [rows, classes]. A class that no training row had gets none."""
        answers = self._answers(X)
        if "probability" in answers.columns:
            yes = answers["probability"].to_numpy()
            classes = self.model_._bundle.description.task.classes
            answers = pl.DataFrame(
                {f"probability_{name}": own for name, own in zip(classes, (1 - yes, yes), strict=True)}
            )
        absent = pl.zeros(answers.height, eager=True)
        names = [f"probability_class {number}" for number in range(len(self.classes_))]
        return np.column_stack([answers.get_column(name, default=absent).to_numpy() for name in names])

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class, as scikit-learn expects. `model_.predict` uses the threshold that the fit chose."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class PropsageRegressor(RegressorMixin, _Estimator):
    """Predicts a number for each row of `X`, from its own columns and the rows that it is linked to.

    Attributes:
        model_: The fitted `propsage.Model`, with its report.

    Example:
        `PropsageRegressor({"users": users}).fit(payments, amounts).predict(new_payments)`
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on a frame of rows, which has no label among its columns, or on an array of numbers."""
        rows = self._rows(X, reset=True)
        return self._fit(rows, pl.Series(_labels(y, rows, self, np.float64)), is_array=not is_frame(X))

    def predict(self, X: Any) -> np.ndarray:
        """The mean."""
        return self._answers(X)["prediction"].to_numpy(writable=True)
