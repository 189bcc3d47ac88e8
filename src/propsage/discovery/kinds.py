"""What kind of feature, or of label, a column is."""

from propsage.discovery import names
from propsage.discovery.keys import ENOUGH_ROWS
from propsage.discovery.profiles import Column
from propsage.errors import DataError
from propsage.schema import Kind

_FEW = 20  # classes


def _whole_kind(column: Column) -> tuple[Kind, str]:
    if names.is_row_number(column.name) and not column.repeats:
        return "ignore", "it only numbers the rows"
    identifies = names.is_id(column.name) or names.shared_thing(column.name)
    dense = len(column.values) >= ENOUGH_ROWS and column.span[1] - column.span[0] < len(column.series)
    if (identifies or (dense and not names.is_measure(column.name))) and not column.repeats:
        return "ignore", "every row has its own number, as with an id"
    if names.is_label(column.name):  # so that a schema written by `inspect` leads to the same task as none
        return label_kind(column)
    if identifies or names.is_coded(column.name):
        return "category", "its name says that the numbers are codes"
    return "number", "it holds whole numbers"


def _string_kind(column: Column) -> tuple[Kind, str]:
    distinct = len(column.distinct)
    variety = distinct / len(column.values)
    enough = len(column.values) >= ENOUGH_ROWS
    wordy = column.share(r"\p{L}{2}") >= 0.5 and column.mean_words >= (1.5 if enough else 4)
    if wordy and (variety > 0.5 or distinct > 200 or (column.mean_words >= 6 and distinct > _FEW)):
        return "text", "its values are varied and have several words"
    identifies = names.is_id(column.name) or names.shared_thing(column.name)
    if (enough and variety > 0.95) or (identifies and variety == 1):
        return "ignore", "nearly every row has its own value, as with an id"
    return "category", "its values repeat" if variety < 1 else "it holds short labels"


def feature_kind(column: Column, *, is_date: bool) -> tuple[Kind, str]:
    """The kind, and the evidence for it."""
    if column.shape == "empty":
        return "ignore", "it is empty"
    if len(column.distinct) == 1 and column.filled == 1:
        return "ignore", "every row has the same value"
    if column.series.dtype.to_python() is bytes:
        return "ignore", "it holds binary data"
    if column.is_boolean:
        return "boolean", "it holds only yes and no"
    if is_date:
        return "date", "it holds dates"
    if column.shape == "whole":
        return _whole_kind(column)
    if column.shape == "string":
        return _string_kind(column)
    if column.shape == "vector":
        return "vector", "it holds lists of numbers, all of one length"
    return ("list", "it holds lists") if column.shape == "list" else ("number", "it holds numbers")


def label_kind(column: Column) -> tuple[Kind, str]:
    """The kind of a column that is to be predicted, which decides the task."""
    if column.shape == "empty":
        raise DataError(f"{column.place} is empty in every row, so there is nothing to learn from.")
    if column.shape == "date":
        raise DataError(f"{column.place} holds dates, which cannot be predicted. Predict a number of days instead.")
    if column.shape in ("list", "vector"):
        return "list", "it holds lists"
    if column.is_boolean:
        return "boolean", "it holds only yes and no"
    if column.shape == "string":
        return "category", "it holds names of classes"
    if column.shape == "decimal":
        return "number", "it holds numbers"
    count = len(column.distinct)
    low, high = column.span
    if count <= 2 or names.is_coded(column.name) or names.is_id(column.name):
        return "category", "its whole numbers are codes"
    if count <= _FEW and high - low < 2 * count and not names.is_measure(column.name) and not _tails_off(column):
        return "category", f"it holds only {count} whole numbers, from {low} to {high}"
    return "number", "its whole numbers measure or count something"


def _tails_off(column: Column) -> bool:
    """Counts get steadily rarer as they grow, until the largest hardly occur. Class codes do not."""
    counts = column.values.cast(int).alias("value").value_counts().sort("value")["count"].to_numpy()
    return len(counts) > 6 and counts[-2:].sum() < 0.01 * counts.sum()
