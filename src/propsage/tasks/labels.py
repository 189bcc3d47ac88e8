"""Labels as the numbers that the network is trained toward."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays.ragged import Ragged
from propsage.errors import DataError, Note
from propsage.schema import Kind

TaskKind = Literal["binary", "multiclass", "multilabel", "regression"]

_KINDS: dict[str, TaskKind] = {
    "boolean": "binary",
    "category": "multiclass",
    "text": "multiclass",
    "list": "multilabel",
    "number": "regression",
}
_MOST_CLASSES = 1000


@dataclass(frozen=True, kw_only=True)
class Task:
    kind: TaskKind
    classes: tuple[str, ...] = ()  # as the user spells them; for a binary task, no and then yes
    typed: Literal["text", "integer", "boolean"] = "text"  # what predictions are returned as
    center: float = 0.0  # regression: the network works on (value - center) / scale
    scale: float = 1.0
    prior: tuple[float, ...] = ()  # the trivial answer: each class's share, or the median
    slope: float = 1.0  # calibration: probabilities come from slope * outputs + shift
    shift: float = 0.0
    threshold: float = 0.5
    never_empty: bool = False  # multi-label: every training row had a class

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.kind in ("multiclass", "multilabel") else 1

    def truth(self, labels: pl.Series, place: str, notes: list[Note]) -> np.ndarray:
        """float32 [rows, outputs], for labels from `read_labels` with no nulls. An unseen class is never right."""
        if self.kind in ("binary", "regression"):
            scaled = (labels.cast(pl.Float64).to_numpy() - self.center) / self.scale
            return scaled.clip(-1e15, 1e15).astype(np.float32)[:, None]
        rows = np.arange(len(labels))
        if self.kind == "multilabel":
            lengths = labels.list.len().to_numpy().astype(np.int64)
            rows, labels = rows.repeat(lengths), labels.filter(lengths > 0).explode()
        folded = pl.Enum(values.as_categories(pl.Series(self.classes, dtype=pl.String)))
        codes = values.as_categories(labels).cast(folded, strict=False).to_physical()
        if unseen := codes.null_count():
            text = (
                f"{unseen:,} labels, such as {labels.filter(codes.is_null())[0]!r}, are of no class that training saw"
            )
            notes.append(Note("unmatched", place, text, unseen))
        truth = np.zeros((len(lengths) if self.kind == "multilabel" else len(rows), self.outputs), np.float32)
        truth[rows[codes.is_not_null().to_numpy()], codes.drop_nulls().to_numpy()] = 1
        return truth

    def as_inputs(self, truth: np.ndarray) -> Ragged:
        """Labels as neighbours read them: the outputs, bounded, then a one that says there is a label."""
        dense = np.column_stack([truth.clip(-10, 10), np.ones(len(truth), np.float32)])
        rows, slots = dense.nonzero()
        return Ragged.from_entries(len(truth), rows, slots, dense[rows, slots])


def task_kind(kind: Kind, place: str) -> TaskKind:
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


def fit_task(kind: TaskKind, labels: pl.Series, given: pl.Series, place: str) -> Task:
    """From the training rows' labels, both as `read_labels` gave them and as the user did."""
    if kind == "regression":
        numbers = labels.to_numpy()
        center = float(np.median(numbers))
        spread = np.abs(numbers - center)
        if not spread.any():
            raise DataError(f"{place} is {center:g} in every training row, so there is nothing to learn.")
        scale = float(spread.clip(max=np.quantile(spread[spread > 0], 0.99, method="lower")).mean())
        return Task(kind=kind, center=center, scale=scale, prior=(0.0,))
    if kind == "binary":
        spelt = values.as_text(given)
        classes = [str(spelt.filter(side).min()) for side in (~labels, labels) if side.any()]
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
    whole = all(name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name for name in classes)
    if whole:
        classes.sort(key=int)
    typed: Literal["text", "integer", "boolean"] = "integer" if whole else "text"
    task = Task(kind=kind, classes=tuple(classes), typed="boolean" if given.dtype == pl.Boolean else typed)
    truth = task.truth(labels, place, [])
    return replace(task, prior=tuple(truth.mean(0, np.float64).tolist()), never_empty=bool(truth.any(1).all()))
