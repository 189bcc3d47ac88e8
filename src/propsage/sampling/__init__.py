"""Each example's subgraph, as the networks read it."""

from propsage.sampling.batch import Batch, Examples, Topology
from propsage.sampling.inputs import Sampler, hide_labels
from propsage.sampling.subgraph import Scope, Subgraph, expand

__all__ = ["Batch", "Examples", "Sampler", "Scope", "Subgraph", "Topology", "expand", "hide_labels"]
