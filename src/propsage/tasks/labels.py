"""Reads labels, and works out from the training rows' what the task is."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from propsage import values
from propsage.errors import DataError, Note, SettingError, argument
from propsage.schema import Kind
from propsage.tasks.task import ESTIMATES, QUANTILES, Task, TaskKind

_KINDS: dict[str, TaskKind] = {
    "boolean": "binary",
    "category": "multiclass",
    "text": "multiclass",
    "list": "multilabel",
    "number": "regression",
}
_MOST_CLASSES = 1000
_YES_WORDS = {"true", "t", "yes", "y", "positive", "pos", "+", "ja", "oui", "si", "sí", "sim"}
_NO_WORDS = {"0", "false", "no", "negative", "neg", "-", "none", "nein", "non", "não", "nao"}
_NEGATION = r"(?:not|no|non|un|in|nicht|kein)[ _-]?"


def task_kind(kind: Kind, place: str) -> TaskKind:
    """The task that a column of some kind sets, unless it turns out to have just two classes."""
    if kind not in _KINDS:
        raise DataError(
            f"{place} is the target, but its kind is {kind!r}. Choose a column of yes and no, classes, lists of "
            "classes or numbers, or correct its kind in the schema."
        )
    return _KINDS[kind]


def read_labels(series: pl.Series, kind: TaskKind, place: str, spelling: str | None, notes: list[Note]) -> pl.Series:
    """Typed labels, null where a row has none."""
    match kind:
        case "binary":
            return values.as_booleans(series, place, notes)
        case "regression":
            return values.as_numbers(series, place, spelling, notes)
        case "multilabel":
            return values.as_lists(series)
    return values.as_text(series)


def fit_task(
    kind: TaskKind, labels: pl.Series, given: pl.Series, place: str, notes: list[Note], positive: str | None = None
) -> Task:
    """The task of some training labels, both as `read_labels` gave them and as the user did.

    `positive` is the one of two values that the user says is yes.
    """
    classes = [] if kind == "regression" else _classes(kind, labels, given, place)
    is_binary = kind != "multilabel" and len(classes) == 2
    if positive is not None and not is_binary:
        raise SettingError(f"{argument('positive')} is for a target with two values, and {place} is not one.")
    if kind == "regression":
        return _number_task(labels.to_numpy(), place)
    is_whole = all(name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name for name in classes)
    if is_whole:
        classes.sort(key=int)
    if is_binary:
        classes = _no_then_yes(classes, labels, given.name, positive, place, notes)
    typed: Literal["text", "integer", "boolean"] = "integer" if is_whole else "text"
    task = Task(
        kind="binary" if is_binary else kind,
        classes=tuple(classes),
        typed="boolean" if given.dtype == pl.Boolean else typed,
    )
    truth = task.truth(labels, place, [])
    return replace(task, prior=tuple(truth.mean(0, np.float64).tolist()), never_empty=bool(truth.any(1).all()))


def _number_task(numbers: np.ndarray, place: str) -> Task:
    center = float(np.median(numbers))
    spread = np.abs(numbers - center)
    if not spread.any():
        raise DataError(f"{place} is {center:g} in every training row, so there is nothing to learn.")
    scale = float(spread.clip(max=np.quantile(spread[spread > 0], 0.99, method="lower")).mean())
    scaled = ((numbers - center) / scale).clip(-1e15, 1e15)
    return Task(
        kind="regression",
        prior=(float(scaled.mean()), *np.quantile(scaled, QUANTILES).tolist()),
        estimates=ESTIMATES,
        center=center,
        scale=scale,
        variance=float(scaled.var()),
        floor=-center / scale if numbers.min() >= 0 else None,
    )


def _classes(kind: TaskKind, labels: pl.Series, given: pl.Series, place: str) -> list[str]:
    """One spelling of each class. True comes after false."""
    if kind == "binary":
        classes = [str(values.as_text(given.filter(side).unique()).min()) for side in (~labels, labels) if side.any()]
    else:
        spelt = (labels.explode() if kind == "multilabel" else labels).drop_nulls().unique().sort()
        classes = spelt.filter(values.as_categories(spelt).is_first_distinct()).to_list()
    if len(classes) < 2 and (kind != "multilabel" or labels.n_unique() < 2):
        raise DataError(
            f"{place} has only one class{f', {classes[0]!r},' if classes else ''} in its "
            f"{len(labels):,} training rows. A model needs examples of at least two."
        )
    if len(classes) > _MOST_CLASSES:
        raise DataError(
            f"{place} has {len(classes):,} classes, and the limit is {_MOST_CLASSES:,}. "
            "Merge rare classes, or give it the kind 'number' in the schema."
        )
    return classes


def _no_then_yes(
    classes: list[str], labels: pl.Series, column: str, positive: str | None, place: str, notes: list[Note]
) -> list[str]:
    """Yes is the class that the user names, or else that the words suggest, or else the rarer."""
    first, second, stated = values.as_categories(pl.Series([*classes, positive], dtype=pl.String)).to_list()
    if labels.dtype == pl.Boolean:
        truth = True if positive is None else values.as_booleans(pl.Series([positive]), place, [])[0]
        stated = {False: first, True: second, None: stated}[truth]
    if stated is not None:
        if stated not in (first, second):
            raise SettingError(f"{argument('positive')} is {positive!r}, but {place} holds {' and '.join(classes)}.")
        return classes if stated == second else classes[::-1]
    leaning = _sounds_like_yes(second, first, column) - _sounds_like_yes(first, second, column)
    reason = "the words say so"
    if not leaning:
        leaning = 1 if 2 * (values.as_categories(labels) == second).sum() <= len(labels) else -1
        reason = "it is the rarer"
    no, yes = classes if leaning > 0 else classes[::-1]
    notes.append(
        Note("guessed", place, f"{yes} means yes, as {reason}. To change that, give {argument('positive', no)}")
    )
    return [no, yes]


def _sounds_like_yes(word: str, other: str, column: str) -> int:
    """How strongly a class's name, the other's and the column's suggest that it is the yes."""
    if word in _YES_WORDS or other in _NO_WORDS or re.fullmatch(_NEGATION + re.escape(word), other):
        return 2
    return int(len(word) > 2 and word in re.findall(r"[^\W_]+", column.lower()))
