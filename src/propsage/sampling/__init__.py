"""Decides which rows and labels an example may see, and lays them out for the network."""

from propsage.sampling.inputs import Sampler, hide_labels
from propsage.sampling.subgraph import Scope, Subgraph, expand
from propsage.sampling.summaries import Summarizer
from propsage.sampling.survey import Survey, plan_survey

__all__ = ["Sampler", "Scope", "Subgraph", "Summarizer", "Survey", "expand", "hide_labels", "plan_survey"]
