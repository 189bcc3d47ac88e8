"""The one way from rows to scores, for validation, test, batch and live use."""

from propsage.prediction.answers import Wanted, answer
from propsage.prediction.assessment import Labelled, assess, count_in_sample, evaluate, label
from propsage.prediction.drift import observe, usual
from propsage.prediction.explaining import Explanation, explain
from propsage.prediction.questions import (
    TEST,
    VALIDATION,
    Questions,
    about_key,
    about_keys,
    about_rows,
    as_examples,
    find_entities,
    keyed_nodes,
    known_keys,
    read_parts,
    subject,
)
from propsage.prediction.scoring import run, summarize
from propsage.prediction.updates import amend, has_rows, label_times, parse_tables, read_target, receive, store_labels

__all__ = [
    "TEST",
    "VALIDATION",
    "Explanation",
    "Labelled",
    "Questions",
    "Wanted",
    "about_key",
    "about_keys",
    "about_rows",
    "amend",
    "answer",
    "as_examples",
    "assess",
    "count_in_sample",
    "evaluate",
    "explain",
    "find_entities",
    "has_rows",
    "keyed_nodes",
    "known_keys",
    "label",
    "label_times",
    "observe",
    "parse_tables",
    "read_parts",
    "read_target",
    "receive",
    "run",
    "store_labels",
    "subject",
    "summarize",
    "usual",
]
