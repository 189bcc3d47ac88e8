"""Boosted trees, and the summaries that they read."""

from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.forest import Forest, Trees
from propsage.trees.summaries import FAMILIES, Summarizer, plan_summaries
from propsage.trees.trainer import Booster, boost, check_lightgbm, lightgbm_started

__all__ = [
    "FAMILIES",
    "Booster",
    "Context",
    "Family",
    "Forest",
    "Source",
    "Summarizer",
    "Training",
    "Trees",
    "boost",
    "check_lightgbm",
    "lightgbm_started",
    "plan_summaries",
]
