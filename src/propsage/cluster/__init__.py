"""Ray: several processes that train one network, or score pieces of one set of rows."""

from propsage.cluster.jobs import Cluster, Team

__all__ = ["Cluster", "Team"]
