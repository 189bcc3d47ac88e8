"""The one way from rows to scores, for validation, test, batch and live use."""

from propsage.prediction.questions import (
    TEST,
    VALIDATION,
    Questions,
    about_keys,
    about_rows,
    as_examples,
    find_entities,
    keyed_nodes,
    read_parts,
    subject,
)
from propsage.prediction.scoring import assess, batches, count_in_sample, in_groups, run, run_networks, summarize
from propsage.prediction.updates import label_times, parse_tables, read_target, receive, store_labels

__all__ = [
    "TEST",
    "VALIDATION",
    "Questions",
    "about_keys",
    "about_rows",
    "as_examples",
    "assess",
    "batches",
    "count_in_sample",
    "find_entities",
    "in_groups",
    "keyed_nodes",
    "label_times",
    "parse_tables",
    "read_parts",
    "read_target",
    "receive",
    "run",
    "run_networks",
    "summarize",
    "store_labels",
    "subject",
]
