"""What predicates with several inputs say of an example's arguments taken together, as a row for each example.

For `beats(A, B)` and the mode `heavier(+box, +box)`, the column `heavier/2 of 1,2` tells whether `heavier(A, B)` holds.
Only its own example links to a row, so no score depends on which other examples are asked about.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from propsage.logic.constants import as_numbers, is_number

TABLE = "comparisons of arguments"


@dataclass(frozen=True)
class Comparison:
    """One column: whether the predicate has an answer, or else one of its outputs."""

    predicate: str  # with its arity
    arguments: str  # for each input, the example's argument that it comes from, as in "2,1"
    position: int  # of the output, or 0 for whether there is an answer
    kind: Literal["boolean", "number", "list"]

    @property
    def column(self) -> str:
        name = f"{self.predicate} of {self.arguments}"
        return f"{name} [{self.position}]" if self.position else name


def plan_comparisons(answers: pl.DataFrame) -> tuple[Comparison, ...]:
    """A column for each comparison that holds of some example. `answers` is `Grounding.comparisons`."""
    planned = []
    groups = answers.partition_by("predicate", "arguments", "position", as_dict=True)
    for (predicate, arguments, position), rows in sorted(groups.items()):
        kind: Literal["boolean", "number", "list"] = "boolean"
        if position != "0":
            kind = "number" if is_number(rows["value"]).all() else "list"
        planned.append(Comparison(predicate, arguments, int(position), kind))
    return tuple(planned)


def comparison_columns(planned: Sequence[Comparison], answers: pl.DataFrame, examples: pl.Series) -> pl.DataFrame:
    """The planned columns, with a row for each of `examples`. Several numbers for one example give their mean."""
    frame = examples.to_frame("example")
    for comparison in planned:
        rows = answers.filter(
            predicate=comparison.predicate, arguments=comparison.arguments, position=str(comparison.position)
        )
        if comparison.kind == "boolean":
            frame = frame.with_columns(examples.is_in(rows["example"].implode()).alias(comparison.column))
            continue
        if comparison.kind == "number":
            rows = rows.with_columns(value=as_numbers(rows["value"]))
            merged = pl.col("value").sort().mean()
        else:
            merged = (":" + pl.col("value")).sort()
        values = rows.group_by("example").agg(merged.alias(comparison.column))
        frame = frame.join(values, on="example", how="left", maintain_order="left")
    return frame.drop("example")
