"""Ray: several processes that train one network, or score pieces of one set of rows."""

from propsage.cluster.group import WorkerGroup
from propsage.cluster.jobs import Cluster

__all__ = ["Cluster", "WorkerGroup"]
