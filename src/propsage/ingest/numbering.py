"""Node numbers for keys. Those that a graph lacks get stubs, which continue its numbering."""

from collections.abc import Sequence

import numpy as np

from propsage.arrays import spool
from propsage.arrays.digests import Numbering
from propsage.graph import Graph, Rows


def add_keys(graph: Graph, table: int, digests: np.ndarray) -> tuple[Graph, np.ndarray]:
    """A graph that has a stub for each of a table's keys that was new, and the node for each key."""
    (nodes,), stubs = number_keys(graph, [(table, digests)], len(digests))
    return graph.with_rows(np.arange(len(graph), len(graph) + len(stubs), dtype=np.int32), stubs), nodes


def number_keys(graph: Graph, keys: Sequence[tuple[int, np.ndarray]], expected: int) -> tuple[list[np.ndarray], Rows]:
    """The nodes for each pair of a table and digests, and stubs for the new ones in order of appearance.

    `expected` is about how many are new.
    """
    numbering = Numbering(len(graph), expected)
    nodes = []
    counts = []
    for _, digests in keys:
        numbered = spool.Spool()
        before = len(numbering.digests)
        for span in spool.spans(len(digests)):
            piece = graph.find(digests[span])
            numbering.number(digests[span], piece)
            numbered.add(piece)
        nodes.append(numbered.close())
        counts.append(len(numbering.digests) - before)
        if len(digests) > spool.PIECE:
            spool.release()
    tables = np.array([table for table, _ in keys], np.int32).repeat(counts)
    return nodes, graph.stubs(tables, numbering.digests)
