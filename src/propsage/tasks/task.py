"""The kind of label that a model predicts, and labels as the numbers that it is trained toward."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays.ragged import Ragged
from propsage.errors import Note, plural

TaskKind = Literal["binary", "multiclass", "multilabel", "regression", "ranking"]

# What a model of a number gives, in this order. `prediction` is the mean, and the others are quantiles.
ESTIMATES = "prediction", "median", "low", "high"
QUANTILES = 0.5, 0.1, 0.9
MEAN, MEDIAN, LOW, HIGH = range(4)


@dataclass(frozen=True, kw_only=True)
class Task:
    kind: TaskKind
    prior: tuple[float, ...] = ()  # the trivial answer: each class's share, or each estimate

    classes: tuple[str, ...] = ()  # as the user spells them; for a binary task, no and then yes
    typed: Literal["text", "integer", "boolean"] = "text"  # what predictions are returned as
    slope: float = 1.0  # calibration: probabilities come from slope * outputs + shift
    shift: float = 0.0
    threshold: float = 0.5
    never_empty: bool = False  # multi-label: every training row had a class

    # Models work on (number - center) / scale, and so do the entries here.
    estimates: tuple[str, ...] = ()
    center: float = 0.0
    scale: float = 1.0
    variance: float = 1.0
    floor: float | None = None  # zero, if no training label was below it
    stretch: tuple[float, float] = (1.0, 1.0)  # calibration: how many times as far from the median each end moves

    @property
    def outputs(self) -> int:
        """How many numbers a label is."""
        return len(self.classes) if self.kind in ("multiclass", "multilabel") else 1

    @property
    def heads(self) -> int:
        """How many numbers a model gives for an example."""
        return len(self.estimates) or self.outputs

    def recognised(self, labels: pl.Series, place: str, notes: list[Note]) -> pl.Series:
        """Labels from `read_labels`, with null for any that is neither of a binary task's two words."""
        if self.kind != "binary" or labels.dtype == pl.Boolean:
            return labels
        is_other = self._codes(labels).is_null() & labels.is_not_null()
        if count := int(is_other.sum()):
            text = f"{plural(count, 'label is', 'labels are')} neither {' nor '.join(self.classes)}"
            notes.append(
                Note("coerced", place, f"{text}, and so left empty: {labels.filter(is_other)[0]!r} is one", count)
            )
        return labels.set(is_other, None)

    def truth(self, labels: pl.Series, place: str, notes: list[Note]) -> np.ndarray:
        """float32 [rows, outputs], for `recognised` labels with no nulls. An unseen class is never right."""
        if self.kind == "regression":
            scaled = (labels.cast(pl.Float64).to_numpy() - self.center) / self.scale
            return scaled.clip(-1e15, 1e15).astype(np.float32)[:, None]
        if self.kind == "binary":
            is_yes = labels.to_numpy() == self._yes if labels.dtype == pl.Boolean else self._codes(labels).to_numpy()
            return is_yes.astype(np.float32)[:, None]
        truth = np.zeros((len(labels), self.outputs), np.float32)
        rows = np.arange(len(labels))
        if self.kind == "multilabel":
            lengths = labels.list.len().to_numpy().astype(np.int64)
            rows = rows.repeat(lengths)
            labels = labels.filter(lengths > 0).explode()
        codes = self._codes(labels)
        if unseen := codes.null_count():
            text = (
                f"{plural(unseen, 'label is', 'labels are')} of no class that training saw, "
                f"such as {labels.filter(codes.is_null())[0]!r}"
            )
            notes.append(Note("unmatched", place, text, unseen))
        truth[rows[codes.is_not_null().to_numpy()], codes.drop_nulls().to_numpy()] = 1
        return truth

    def as_inputs(self, truth: np.ndarray) -> Ragged:
        """Labels as neighbours read them: the outputs, bounded, then a one that says there is a label."""
        dense = np.column_stack([truth.clip(-10, 10), np.ones(len(truth), np.float32)])
        rows, slots = dense.nonzero()
        return Ragged.from_entries(len(truth), rows, slots, dense[rows, slots])

    def _codes(self, labels: pl.Series) -> pl.Series:
        return values.as_categories(labels).cast(self._class_names, strict=False).to_physical()

    @cached_property
    def _class_names(self) -> pl.Enum:
        return pl.Enum(values.as_categories(pl.Series(self.classes, dtype=pl.String)))

    @cached_property
    def _yes(self) -> bool:
        """Which of true and false means yes."""
        return bool(values.as_booleans(pl.Series(self.classes), "", [])[1])
