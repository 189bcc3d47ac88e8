"""Folds, which keep a row's own label out of its summaries, and the numbers that are kept for each node by fold.

Whatever is learned from labels is learned once for each fold, from the rows of the other folds. Training, validation
and new rows all read their own fold's version. Leaving out only the row itself would not do: trees would work its
label out by subtraction.
"""

import numpy as np
import scipy

from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.graph import Graph
from propsage.kernels.counts import sum_counts
from propsage.sampling import Examples
from propsage.trees.families import Context

FOLDS = 10
MOST_OUTPUTS = 16  # of a label that trees or summaries learn from. Each costs a forest, and slots in the format
_LARGEST_LABEL = 10  # in units of its spread, so that one outlier cannot take over a mean

# How families share the slots of the attached column "counts". This is part of the model format.
LABEL_COUNT_SLOTS = range(2**20)
RESIDUAL_SLOTS = range(2**20, 2**21)


def folds_of(context: Context, graph: Graph, examples: Examples) -> np.ndarray:
    """int64 [examples], from the digests of their keys.

    Examples about one row at several times share a fold, since their labels may cover the same days.
    """
    nodes = examples.nodes
    if context.encoding.dated and not context.visibility.events:
        links = graph.reader(nodes).get("links")
        has_subject = links.lengths > 0
        nodes = nodes.copy()
        nodes[has_subject] = links.values[links.offsets[:-1][has_subject]]
    return (graph.reader(nodes).get("digest")[:, 1] % np.uint64(FOLDS)).astype(np.int64)


def bounded(truth: np.ndarray) -> np.ndarray:
    """Labels as float64, with outlying numbers pulled in."""
    return truth.astype(np.float64).clip(-_LARGEST_LABEL, _LARGEST_LABEL)


def with_counts(graph: Graph, slots: range, counts: "scipy.sparse.csr_array") -> Graph:
    """A compacted graph with `counts`, [nodes, slots from the range's first], in place of all it held in the range."""
    old = graph.base["counts"]
    shape = len(graph), RESIDUAL_SLOTS.stop
    old = old.filter((old.slots < slots.start) | (old.slots >= slots.stop))
    others = scipy.sparse.csr_array((old.values, old.slots, old.offsets), shape)
    own = scipy.sparse.csr_array((counts.data.astype(np.float32), counts.indices + slots.start, counts.indptr), shape)
    both = (others + own).sorted_indices()
    arrays = both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data
    return graph.with_attached(counts=Ragged(*map(spool.kept, arrays)))


def read_counts(
    graph: Graph,
    nodes: np.ndarray,
    folds: np.ndarray,
    first: int,
    columns: np.ndarray,
    lengths: np.ndarray | None = None,
) -> np.ndarray:
    """float64 [nodes, columns]: sums of the nodes' counts, as `kernels.counts.sum_counts` describes them."""
    if lengths is None:
        lengths = np.full(len(nodes), columns.shape[1])
    out = np.zeros((len(nodes), columns[:, -1].max() + 1))
    layers = graph.base["counts"].arrays, graph.overlay["counts"].arrays, graph.overlaid
    sum_counts(*layers, nodes, folds, lengths, first, columns, out)
    return out
