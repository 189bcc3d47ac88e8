"""The kind of question being asked: its labels, outputs, decisions and metrics."""

from propsage.tasks.decisions import choose_threshold, is_balanced
from propsage.tasks.labels import Task, fit_task, read_labels, task_kind
from propsage.tasks.metrics import Metrics, headline, intervals, measure, measure_baseline, ranked
from propsage.tasks.outputs import activate, score_columns, score_values

__all__ = [
    "Metrics",
    "Task",
    "activate",
    "choose_threshold",
    "fit_task",
    "headline",
    "intervals",
    "is_balanced",
    "measure",
    "measure_baseline",
    "ranked",
    "read_labels",
    "score_columns",
    "score_values",
    "task_kind",
]
