"""Judging a model: its metrics, how it compares with another, what moved a score, and how scored rows drift."""

from propsage.evaluation.assessment import (
    Scored,
    assess,
    count_in_sample,
    describe_part,
    evaluate,
    evaluate_scored,
    judge,
    score_labelled,
)
from propsage.evaluation.comparing import check_same_task, compare
from propsage.evaluation.drift import Alarm, DriftWindow, Observed, drift_reference, find_drift, observe, watched
from propsage.evaluation.explaining import Explanation, Factor, explain
from propsage.evaluation.gaps import note_gaps
from propsage.evaluation.node_state import measure_node_state, measure_remembered_node_state
from propsage.evaluation.profiling import fit_profile
from propsage.evaluation.reasons import (
    MOST_REASONS,
    base_scores,
    check_reasons,
    columns_with_reasons,
    find_effects,
    fit_baseline,
    reason_types,
    score_with_reasons,
    with_references,
)

__all__ = [
    "MOST_REASONS",
    "Alarm",
    "DriftWindow",
    "Explanation",
    "Factor",
    "Observed",
    "Scored",
    "assess",
    "base_scores",
    "check_reasons",
    "check_same_task",
    "columns_with_reasons",
    "compare",
    "count_in_sample",
    "describe_part",
    "drift_reference",
    "evaluate",
    "evaluate_scored",
    "explain",
    "find_drift",
    "find_effects",
    "fit_baseline",
    "fit_profile",
    "judge",
    "measure_node_state",
    "measure_remembered_node_state",
    "note_gaps",
    "observe",
    "reason_types",
    "score_labelled",
    "score_with_reasons",
    "watched",
    "with_references",
]
