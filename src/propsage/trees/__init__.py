"""Boosted trees, and the summaries that they read."""

from propsage.trees.families import Context, Family, Source, Training
from propsage.trees.forest import Trees
from propsage.trees.summaries import FAMILIES, Summarizer, plan_summaries

__all__ = ["FAMILIES", "Context", "Family", "Source", "Summarizer", "Training", "Trees", "plan_summaries"]
