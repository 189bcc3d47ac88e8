"""The kind of label being predicted: its values, a model's outputs for it, decisions and metrics."""

from propsage.tasks.decisions import choose_stretch, choose_threshold, is_balanced
from propsage.tasks.labels import fit_task, read_labels, task_kind
from propsage.tasks.metrics import Metrics, gain, headline, measure, ranked
from propsage.tasks.outputs import (
    activate,
    decide,
    leading_heads,
    leading_scores,
    output_names,
    score_columns,
    score_names,
    score_values,
)
from propsage.tasks.task import Task

__all__ = [
    "Metrics",
    "Task",
    "activate",
    "choose_stretch",
    "choose_threshold",
    "decide",
    "fit_task",
    "gain",
    "headline",
    "is_balanced",
    "leading_heads",
    "leading_scores",
    "measure",
    "output_names",
    "ranked",
    "read_labels",
    "score_columns",
    "score_names",
    "score_values",
    "task_kind",
]
