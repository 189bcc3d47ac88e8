"""Examples with their labels, and the parts that a labels file puts them in."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage import values
from propsage.errors import DataError, nearest
from propsage.graph import UNKNOWN, UNPLACED, WHENEVER, Graph
from propsage.sampling import Examples
from propsage.tables import match_name

TRAIN, VALIDATION, TEST = range(3)
_PARTS = {"train": TRAIN, "training": TRAIN, "test": TEST} | dict.fromkeys(
    ("val", "valid", "validation", "dev"), VALIDATION
)


@dataclass(frozen=True, eq=False)
class Labelled:
    examples: Examples
    truth: np.ndarray  # float32 [examples, outputs]
    weights: np.ndarray  # float32 [examples], in the loss
    amounts: np.ndarray | None = None  # float64 [examples], in recall

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        amounts = None if self.amounts is None else self.amounts[rows]
        return Labelled(self.examples.take(rows), self.truth[rows], self.weights[rows], amounts)

    def then(self, other: "Labelled") -> "Labelled":
        """These rows and the other's, for training."""
        parts = ((rows.examples.nodes, rows.examples.times, rows.truth, rows.weights) for rows in (self, other))
        nodes, times, truth, weights = map(np.concatenate, zip(*parts, strict=True))
        return Labelled(Examples(nodes, times), truth, weights)


def examples_of(graph: Graph, table: int, nodes: np.ndarray, times: np.ndarray | None = None) -> Examples:
    """Rows of a table as examples, each at its own time unless others are given."""
    if times is None:
        if not graph.layout.tables[table].dated:
            return Examples(nodes, np.full(len(nodes), WHENEVER))
        times = graph.reader(nodes).get("time")
    return Examples(nodes, np.where(np.abs(times) >= UNKNOWN, UNPLACED, times))


def read_split(frame: pl.DataFrame, place: str) -> np.ndarray:
    """TRAIN, VALIDATION or TEST for each row, as its `split` column says."""
    column = match_name("split", frame.columns)
    if column is None:
        return np.full(frame.height, TRAIN)
    names = values.as_categories(frame[column])
    parts = names.replace_strict(_PARTS, default=None, return_dtype=pl.Int64)
    if parts.has_nulls():
        row = parts.is_null().arg_true()[0]
        hint = nearest(names[row] or "", ["train", "val", "test"])
        raise DataError(f"{place} has the {column} {names[row] or ''!r} in row {row + 1}. {hint}")
    return parts.to_numpy()
