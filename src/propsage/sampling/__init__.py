"""Decides which rows and labels an example may see, and lays them out for the network."""

from propsage.sampling.inputs import Sampler, hide_labels
from propsage.sampling.subgraph import Scope, Subgraph, expand

__all__ = ["Sampler", "Scope", "Subgraph", "expand", "hide_labels"]
