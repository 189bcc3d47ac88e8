"""The kind of question being asked: its labels, loss, row_losses, decisions and metrics."""

from propsage.tasks.decisions import calibrate, choose_threshold
from propsage.tasks.labels import Task, fit_task, read_labels, task_kind
from propsage.tasks.metrics import headline, intervals, measure, measure_baseline, ranked
from propsage.tasks.outputs import activate, loss, row_losses, score_columns, score_values, starting_outputs

__all__ = [
    "Task",
    "activate",
    "calibrate",
    "choose_threshold",
    "fit_task",
    "headline",
    "intervals",
    "loss",
    "measure",
    "measure_baseline",
    "ranked",
    "read_labels",
    "row_losses",
    "score_columns",
    "score_values",
    "starting_outputs",
    "task_kind",
]
