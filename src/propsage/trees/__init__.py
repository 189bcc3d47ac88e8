"""Boosted trees, and the summaries that they read."""

from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.forest import Forest, Trees
from propsage.trees.starts import Start, fit_start
from propsage.trees.summaries import FAMILIES, Summarizer, plan_summaries
from propsage.trees.trainer import Booster, boost, check_lightgbm, lightgbm_started

__all__ = [
    "FAMILIES",
    "Booster",
    "Context",
    "Family",
    "Forest",
    "Source",
    "Start",
    "Summarizer",
    "Training",
    "Trees",
    "boost",
    "check_lightgbm",
    "fit_start",
    "lightgbm_started",
    "plan_summaries",
]
