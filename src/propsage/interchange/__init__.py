"""To and from PyG's `HeteroData`. PyG is imported only to make one."""

from propsage.interchange.exporting import to_hetero_data
from propsage.interchange.importing import graph_labels, graph_tables, is_hetero_data

__all__ = ["graph_labels", "graph_tables", "is_hetero_data", "to_hetero_data"]
