"""Boosted trees, and the window summaries that they read."""

from propsage.trees.forest import Trees
from propsage.trees.plan import Anchor, SummaryPlan, plan_summaries
from propsage.trees.summaries import Source, Summarizer

__all__ = ["Anchor", "Source", "Summarizer", "SummaryPlan", "Trees", "plan_summaries"]
