"""Hubs: the nodes that several examples lead to, such as a category, a merchant, or a film that users rated."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import scipy

from propsage.arrays.ragged import offsets_of
from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.trees.families import Context, Source, Training
from propsage.trees.paths import Ends, Path, candidate_paths, end_table, fans_out, follow, relations_of

# How many nodes an example reads by one path, and how many paths it takes. Dated rows are many, and are scored live.
_MOST_UNDATED_ENDS = 1024
_MOST_DATED_ENDS = 16
_MOST_PATHS = 12
_MOST_PATHS_BESIDE_WINDOWS = 4  # where windows read labels too

_PROBED = 4096  # examples that show whether a path leads anywhere
_BATCH = 2048


def reach(context: Context, graph: Graph, path: Path, examples: Examples) -> Ends:
    """The nodes at the end of a path. The empty path leads to the example itself."""
    if not path:
        return Ends(len(examples), np.arange(len(examples)), examples.nodes)
    most = _MOST_DATED_ENDS if context.encoding.dated else _MOST_UNDATED_ENDS
    return follow(graph, context.visibility, path, examples, most)


def label_source(context: Context, path: Path) -> Source:
    """The labels of the examples that share the hubs at the end of a path: there, and a step back."""
    layout = context.layout
    last = layout.relations[path[-1][0]]
    return Source(context.visibility.table, context.label, (*relations_of(path), int(layout.relation_of[1, last.link])))


def incidence(context: Context, graph: Graph, path: Path, examples: Examples, most: int) -> "scipy.sparse.csr_array":
    """[the last examples, nodes]: a one where an example reaches a node. It has as many as give about `most` ones."""
    sizes = [np.empty(0, np.int64)]
    nodes = [np.empty(0, np.int32)]
    for stop in range(len(examples), 0, -_BATCH):
        ends = reach(context, graph, path, examples.take(slice(max(stop - _BATCH, 0), stop)))
        sizes.append(ends.sizes)
        nodes.append(ends.nodes)
        most -= len(ends.nodes)
        if most <= 0:
            break
    offsets = offsets_of(np.concatenate(sizes[::-1]))
    arrays = np.ones(offsets[-1]), np.concatenate(nodes[::-1]), offsets
    return scipy.sparse.csr_array(arrays, (len(offsets) - 1, len(graph)))


def paths_to_hubs(training: Training) -> tuple[Path, ...]:
    """The shortest paths by which training examples meet at the same nodes. No label is read to choose them."""
    layout = training.context.layout

    def can_meet(path: Path) -> bool:
        """Examples that reach the same child have already met at its one parent."""
        relation = layout.relations[path[-1][0]]
        link = layout.links[relation.link]
        return not relation.upward or layout.tables[link.table].edges or link.many

    paths = filter(can_meet, _candidates(training.context))
    return _first(training.context, (path for path in paths if _has_repeats(_probe(training, path))))


def paths_to_examples(training: Training) -> tuple[Path, ...]:
    """The shortest paths that lead from an example to other rows of its own table."""
    visibility = training.context.visibility
    paths = (path for path in _candidates(training.context) if end_table(visibility, path) == visibility.table)
    return _first(training.context, (path for path in paths if len(_probe(training, path))))


def _candidates(context: Context) -> Iterator[Path]:
    for path in candidate_paths(context.visibility, partial(_is_affordable, context)):
        is_parent = len(path) == 1 and not fans_out(context.layout, path[0])
        if not (is_parent and _windows_read_labels(context)):
            yield path


def _is_affordable(context: Context, path: Path) -> bool:
    branchings = [step for step in path if fans_out(context.layout, step)]
    if not context.encoding.dated:
        return len(branchings) <= 2
    to_examples = any(context.layout.relations[step[0]].source == context.visibility.table for step in branchings)
    return len(branchings) <= 1 and not to_examples


def _windows_read_labels(context: Context) -> bool:
    return context.encoding.dated and context.visibility.labels


def _first(context: Context, paths: Iterator[Path]) -> tuple[Path, ...]:
    return tuple(islice(paths, _MOST_PATHS_BESIDE_WINDOWS if _windows_read_labels(context) else _MOST_PATHS))


def _probe(training: Training, path: Path) -> np.ndarray:
    return reach(training.context, training.graph, path, training.examples.take(slice(-_PROBED, None))).nodes


def _has_repeats(nodes: np.ndarray) -> bool:
    return len(np.unique(nodes)) < len(nodes)
