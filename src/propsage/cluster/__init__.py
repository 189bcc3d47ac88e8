"""Ray: several processes that train one network, or score pieces of one set of rows."""

from propsage.cluster.jobs import Cluster
from propsage.cluster.team import Team

__all__ = ["Cluster", "Team"]
