"""Rows and the links between them: a frozen base, which can be memory-mapped, and an overlay of rows that came later.

Every row of every table has a node number, and so does every key that a link names without a row (a stub). A row
makes its own edges and they become visible with it, so replacing a row is the only kind of change there is. A graph
knows nothing of what is predicted: a model attaches its own columns beside the rows.
"""

from propsage.graph.buffers import Scratch
from propsage.graph.edges import Adjacency
from propsage.graph.layered import Graph, Runs
from propsage.graph.layout import Layout
from propsage.graph.planning import dated_tables, plan_layout
from propsage.graph.rows import Rows
from propsage.graph.visibility import Visibility, is_moment
from propsage.kernels.visibility import ALWAYS, NEVER, UNKNOWN, UNPLACED, WHENEVER

__all__ = [
    "ALWAYS",
    "NEVER",
    "UNKNOWN",
    "UNPLACED",
    "WHENEVER",
    "Adjacency",
    "Graph",
    "Layout",
    "Rows",
    "Runs",
    "Scratch",
    "Visibility",
    "dated_tables",
    "is_moment",
    "plan_layout",
]
