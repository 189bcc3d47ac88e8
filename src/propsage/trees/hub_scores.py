"""Hub scores: a linear model on which hubs an undated example leads to, such as the films that a user rated.

Label counts take each hub alone, so twenty films that the same people rate count twenty times over. Here a hub keeps
the sum of its training rows' residuals under a ridge regression instead, which shares the credit out. A new hub has
none, and adds nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy

from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.trees import hubs, ridge
from propsage.trees.families import Context, Family, Source, Term, Training
from propsage.trees.folds import FOLDS, MOST_OUTPUTS, RESIDUAL_SLOTS, bounded, folds_of, read_counts, with_counts
from propsage.trees.groups import Group, GroupedPart
from propsage.trees.paths import Path, fans_out, restored_path

_SLOTS = FOLDS * MOST_OUTPUTS  # of each path, by fold and then by output
_MOST_ROWS = 100_000
_MOST_ENDS = 4_000_000  # by one path
_MOST_HUBS = 200_000  # by one path, times the outputs. The commonest are kept


class _Design(NamedTuple):
    """What the regression reads: a column for each hub of each path."""

    inputs: "scipy.sparse.csr_array"  # [rows, columns]
    truth: np.ndarray  # float64 [rows, outputs]
    folds: np.ndarray  # int64 [rows]
    nodes: np.ndarray  # [columns]
    paths: np.ndarray  # [columns], as places in the plan
    scales: np.ndarray  # float64 [columns]: what each was multiplied by


@dataclass(frozen=True, kw_only=True)
class HubScores(Family):
    kind: ClassVar[str] = "hub scores"
    is_learned: ClassVar[bool] = True
    is_kept_on_nodes: ClassVar[bool] = True
    is_linear_score: ClassVar[bool] = True

    paths: tuple[Path, ...]
    penalty: float

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        context = training.context
        if context.encoding.dated or not training.labels_allowed or training.truth.shape[1] > MOST_OUTPUTS:
            return None
        paths = hubs.paths_to_hubs(training)
        if len(paths) < 2 and not any(fans_out(context.layout, step) for path in paths for step in path):
            return None  # with one hub to an example, its label counts say it all
        design = _design(context, training.graph, paths, training.examples, training.truth)
        return cls(paths=paths, penalty=ridge.choose_penalty(design.inputs, design.truth, design.folds))

    def attach(self, context: Context, graph: Graph, examples: Examples, truth: np.ndarray) -> Graph:
        design = _design(context, graph, self.paths, examples, truth)
        sums = ridge.fit_folds(design.inputs, design.truth, design.folds, self.penalty)
        sums = sums.reshape(len(design.nodes), -1) * design.scales[:, None]
        columns, slots = sums.nonzero()
        places = design.nodes[columns], design.paths[columns] * _SLOTS + slots
        counts = scipy.sparse.csr_array((sums[columns, slots], places), (len(graph), len(RESIDUAL_SLOTS)))
        return with_counts(graph, RESIDUAL_SLOTS, counts)

    def part(self, context: Context, columns: Sequence[int] | None) -> GroupedPart:
        names = [f"all shared hubs: linear score of {output}" for output in context.outputs]
        sources = [Source(context.visibility.table, context.label)] * len(names)
        return GroupedPart([Group(names, sources, partial(self._scores, context))], columns)

    def stored(self) -> dict[str, Any]:
        return {"paths": self.paths, "penalty": self.penalty}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(paths=tuple(map(restored_path, stored["paths"])), penalty=stored["penalty"])

    def terms(self, context: Context) -> list[Term]:
        return [
            Term(hubs.label_source(context, path), partial(self._by_path, context, number))
            for number, path in enumerate(self.paths)
        ]

    def _scores(self, context: Context, graph: Graph, examples: Examples) -> np.ndarray:
        return np.sum([self._by_path(context, number, graph, examples) for number in range(len(self.paths))], 0)

    def _by_path(self, context: Context, number: int, graph: Graph, examples: Examples) -> np.ndarray:
        outputs = len(context.outputs)
        slots = np.arange(FOLDS * outputs)
        columns = np.where(slots // outputs == np.arange(FOLDS)[:, None], slots % outputs, -1)
        folds = folds_of(context, graph, examples)
        ends = hubs.reach(context, graph, self.paths[number], examples)
        sums = read_counts(graph, ends.nodes, folds[ends.starts], RESIDUAL_SLOTS.start + number * _SLOTS, columns)
        return ends.pool(np.add, sums, empty=0) / np.sqrt(np.maximum(ends.sizes, 1))[:, None]


def _design(context: Context, graph: Graph, paths: Sequence[Path], examples: Examples, truth: np.ndarray) -> _Design:
    """Each path counts alike, however many hubs it leads to. The columns' order does not depend on nodes' numbers."""
    examples = examples.take(slice(-_MOST_ROWS, None))
    incidences = [hubs.incidence(context, graph, path, examples, _MOST_ENDS) for path in paths]
    rows = slice(-min(reached.shape[0] for reached in incidences), None)
    blocks = []
    nodes = []
    for reached in (whole[rows] for whole in incidences):
        sizes = np.diff(reached.indptr)
        reached.data /= np.sqrt(sizes.repeat(sizes))
        met, frequencies = np.unique(reached.indices, return_counts=True)
        nodes.append(met[np.lexsort((graph.base.digest[met, 0], -frequencies))[: _MOST_HUBS // truth.shape[1]]])
        blocks.append(reached[:, nodes[-1]])
    scales = np.concatenate([ridge.rarity_scales(block) for block in blocks])
    inputs = scipy.sparse.hstack(blocks, format="csr")
    inputs.data *= scales[inputs.indices]
    return _Design(
        inputs=inputs,
        truth=bounded(truth[rows]),
        folds=folds_of(context, graph, examples.take(rows)),
        nodes=np.concatenate(nodes),
        paths=np.arange(len(paths)).repeat(list(map(len, nodes))),
        scales=scales,
    )
