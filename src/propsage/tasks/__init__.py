"""The kind of question being asked: its labels, loss, decisions and metrics."""

from propsage.tasks.labels import Task, fit_task, read_labels, task_kind
from propsage.tasks.metrics import choose_threshold, headline, measure, measure_baseline
from propsage.tasks.outputs import activate, loss, score_columns, starting_outputs

__all__ = [
    "Task",
    "activate",
    "choose_threshold",
    "fit_task",
    "headline",
    "loss",
    "measure",
    "measure_baseline",
    "read_labels",
    "score_columns",
    "starting_outputs",
    "task_kind",
]
