"""From a column as it was read, text or typed, to the values that it stands for."""

from propsage.values.arrays import FEW, filled, present
from propsage.values.cells import plain_column, plain_value
from propsage.values.collation import collated
from propsage.values.delays import common_clock, parse_delay
from propsage.values.links import check_digits, has_type, link_keys, link_values, listed_values
from propsage.values.numbers import as_booleans, as_numbers, as_vectors, is_boolean
from propsage.values.text import KEY_SEPARATOR, as_categories, as_keys, as_lists, as_text, as_words, is_plain
from propsage.values.times import AmbiguousDateError, as_times, with_month_and_day

__all__ = [
    "FEW",
    "KEY_SEPARATOR",
    "AmbiguousDateError",
    "as_booleans",
    "as_categories",
    "as_keys",
    "as_lists",
    "as_numbers",
    "as_text",
    "as_times",
    "as_vectors",
    "as_words",
    "check_digits",
    "collated",
    "common_clock",
    "filled",
    "has_type",
    "is_boolean",
    "is_plain",
    "link_keys",
    "link_values",
    "listed_values",
    "parse_delay",
    "plain_column",
    "plain_value",
    "present",
    "with_month_and_day",
]
