"""To and from PyG's `HeteroData`. Only `exporting` imports PyG and torch."""

from propsage.interchange.importing import graph_labels, graph_tables, is_hetero_data

__all__ = ["graph_labels", "graph_tables", "is_hetero_data"]
