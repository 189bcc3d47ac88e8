"""The remembered graph: a frozen base, which can be memory-mapped, and an overlay of rows that came later.

Every row of every table has a node number, and so does every key that a link names without a row (a stub). A row
makes its own edges and they share its time, so replacing a row is the only kind of change there is.
"""

from propsage.graph.edges import Adjacency
from propsage.graph.layered import Graph
from propsage.graph.rows import ALWAYS, CLOSED, NEVER, UNKNOWN, UNPLACED, WHENEVER, Rows

__all__ = ["ALWAYS", "CLOSED", "NEVER", "UNKNOWN", "UNPLACED", "WHENEVER", "Adjacency", "Graph", "Rows"]
