"""Judging a model: its metrics, what moved a score, and how scored rows drift."""

from propsage.evaluation.assessment import assess, count_in_sample, evaluate, judge
from propsage.evaluation.drift import Observed, drift_reference, observe
from propsage.evaluation.explaining import Explanation, Factor, explain
from propsage.evaluation.gaps import note_gaps

__all__ = [
    "Explanation",
    "Factor",
    "Observed",
    "assess",
    "count_in_sample",
    "drift_reference",
    "evaluate",
    "explain",
    "judge",
    "note_gaps",
    "observe",
]
