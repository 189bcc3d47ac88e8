"""What a model keeps beside a graph's rows: encoded columns, partitions and labels."""

from propsage.features.attached import empty_graph, empty_rows, kernel_values
from propsage.features.encoding import Encoder, Encoding

__all__ = ["Encoder", "Encoding", "empty_graph", "empty_rows", "kernel_values"]
