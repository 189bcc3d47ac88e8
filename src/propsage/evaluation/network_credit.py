"""The networks' part in a score, divided among topics: the values in each example's subgraph, and its shape."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propsage.bundle import Baseline, Description, ShapeEffect
from propsage.evaluation.topics import split_path
from propsage.graph import Graph, Layout
from propsage.nn.credit import NetworkCredit, Pools, SlotGroups, slot_matrices
from propsage.nn.network import Blend
from propsage.nn.threads import torch_on_one_thread
from propsage.sampling import Batch, Examples, Scope, hide_labels
from propsage.trees import Source

# Examples that share the whole graph have no gradients of their own, so each is given a sample of its surroundings.
_AROUND_EACH = Scope(hops=3, whole_graph=False, fanout=(16, 4, 1), budget=24)
_ANY_EDGES, _LOG_EDGES = -2, -1  # the measures of a shape that are no attribute's slot
_PENALTY = 0.01  # of the lines through the shapes, per row

Path = tuple[int, ...]


class Credit(NamedTuple):
    """What the networks put down to some sources. One source may come several times."""

    sources: list[Source]
    values: np.ndarray  # float64 [examples, sources]
    summaries: np.ndarray  # float64 [examples, the trees' summaries]


@dataclass(frozen=True, eq=False)
class _Subgraphs:
    """A batch, with the example that each node belongs to and the path by which it was first reached."""

    batch: Batch
    owners: np.ndarray  # int64 [nodes]
    paths: list[Path]  # the first is the empty one
    node_paths: np.ndarray  # int64 [nodes]
    edge_paths: np.ndarray  # int64 [edges]

    @classmethod
    def of(cls, description: Description, graph: Graph, examples: Examples) -> "_Subgraphs":
        layout = description.layout
        sampler = description.sampler(graph)
        batch = (replace(sampler, scope=_AROUND_EACH) if sampler.scope.whole_graph else sampler).batch(examples)
        edges = batch.topology.edges
        targets = edges.rows
        owners = np.arange(len(batch.nodes))
        node_paths = np.zeros(len(batch.nodes), np.int64)
        edge_paths = np.zeros(len(targets), np.int64)
        numbers: dict[Path, int] = {(): 0}
        start = 0
        for stop in batch.topology.sizes:
            hop = slice(edges.offsets[start], edges.offsets[stop])
            steps = node_paths[targets[hop]] * len(layout.relations) + edges.values[hop]
            longer = np.zeros(len(numbers) * len(layout.relations), np.int64)
            paths = list(numbers)
            for step in np.flatnonzero(np.bincount(steps)).tolist():
                path, relation = divmod(step, len(layout.relations))
                longer[step] = numbers.setdefault(_shortened(layout, (*paths[path], relation)), len(numbers))
            edge_paths[hop] = longer[steps]
            # Nodes are numbered as they are met, so an edge is the first to its source if none before led as far.
            reached = np.maximum.accumulate(np.append(stop - 1, edges.slots[hop]))
            firsts = hop.start + np.flatnonzero(np.diff(reached))
            owners[edges.slots[firsts]] = owners[targets[firsts]]
            node_paths[edges.slots[firsts]] = edge_paths[firsts]
            start = stop
        if sampler.scope.whole_graph and description.visibility.labels:
            folds = description.label_folds(graph, batch.nodes)
            batch = hide_labels(batch, folds == folds[owners])
        return cls(batch, owners, list(numbers), node_paths, edge_paths)

    def shapes(self, description: Description) -> dict[tuple[Path, int], np.ndarray]:
        """For each path's edges, in each example: whether there are any, how many, and their attributes' means."""
        topology = self.batch.topology
        count = len(self.batch.roots)
        cells = self.edge_paths * count + self.owners[topology.edges.rows]
        counts = np.bincount(cells, minlength=len(self.paths) * count).reshape(-1, count)
        shapes = {}
        for path, own in zip(self.paths[1:], counts[1:], strict=True):
            shapes[path, _ANY_EDGES] = own.clip(max=1)
            shapes[path, _LOG_EDGES] = np.log1p(own)
        if topology.channels is None:
            return shapes
        layout = description.layout
        encoding = description.encoding
        channels = topology.channels.entries
        channels = channels.filter(channels.slots >= len(layout.relations))
        edges = channels.rows
        relations = topology.edges.values[edges]
        moves = np.array(encoding.spans)[layout.owner_of, 0] - encoding.channel_offsets(layout)[:-1]
        measures, places = np.unique(
            self.edge_paths[edges] * encoding.size + channels.slots + moves[relations], return_inverse=True
        )
        totals = np.bincount(places * count + cells[edges] % count, channels.values, len(measures) * count)
        for measure, total in zip(measures.tolist(), totals.reshape(-1, count), strict=True):
            path, slot = divmod(measure, encoding.size)
            shapes[self.paths[path], slot] = total / counts[path].clip(min=1)
        return shapes


def _shortened(layout: Layout, path: Path) -> Path:
    """Past the first step that leads to several rows, only the last one tells topics apart."""
    to_one, rest = split_path(layout, path)
    return (*to_one, rest[0], rest[-1]) if len(rest) > 2 else path


class _Kind(NamedTuple):
    """The groups of one kind of input."""

    groups: np.ndarray  # int64 [slots]
    types: np.ndarray  # int64 [groups]
    sources: list[Source]  # for each group, with the path from the node that has it


def _kinds(description: Description) -> dict[str, _Kind]:
    layout = description.layout
    encoding = description.encoding
    inputs = [(one.first, one.table, Source(one.table, one.column)) for one in encoding.encoders]
    inputs += [(slot, table, Source(table, is_age=True)) for table, slot in enumerate(encoding.age_slots)]
    for number, (slot, relation) in enumerate(zip(encoding.count_slots, layout.relations, strict=True)):
        inputs.append((slot, relation.target, Source(int(layout.owner_of[number]), None, (number,))))
    inputs = sorted((one for one in inputs if one[0] >= 0), key=lambda one: one[0])
    feature_groups = np.searchsorted([first for first, _, _ in inputs], np.arange(encoding.size), "right") - 1
    types = np.arange(layout.node_types)
    label = Source(description.table, description.question.column)
    return {
        "starts": _Kind(np.tile(types, 1 + sum(description.settings.levels)), types, list(map(Source, types.tolist()))),
        "features": _Kind(feature_groups, np.array([one[1] for one in inputs], np.int64), [one[2] for one in inputs]),
        "labels": _Kind(np.zeros(description.task.outputs + 1, np.int64), np.array([description.table]), [label]),
    }


@torch_on_one_thread()
def with_typical_inputs(
    baseline: Baseline, description: Description, blend: Blend, graph: Graph, examples: Examples
) -> Baseline:
    """The baseline with the mean inputs of these examples' subgraphs, and what the shapes of those are worth."""
    subgraphs = _Subgraphs.of(description, graph, examples)
    batch = subgraphs.batch
    tables = len(description.layout.tables)
    is_example = (np.arange(len(batch.nodes)) < len(examples)).astype(np.int64)
    inputs = {}
    for (name, kind), matrix in zip(_kinds(description).items(), slot_matrices(batch).values(), strict=True):
        entries = matrix.entries
        nodes = np.bincount((is_example * tables + batch.topology.types)[: len(entries)], minlength=2 * tables)
        totals = np.bincount(
            is_example[entries.rows] * matrix.columns + entries.slots, entries.values, 2 * matrix.columns
        )
        means = totals.reshape(2, -1) / nodes.reshape(2, -1)[:, kind.types[kind.groups]].clip(min=1)
        inputs[name] = tuple(map(tuple, means.round(6).tolist()))
    if reader := blend.in_use(embed=False)[0].summaries:
        assert examples.summaries is not None
        inputs["summaries"] = tuple(
            map(tuple, reader.pieces(examples.summaries).double().mean(0).numpy().round(6).tolist())
        )
    baseline = replace(baseline, inputs=inputs)

    outputs = NetworksCredit(description, blend, baseline).typical_outputs(batch)[:, : description.task.outputs]
    shapes = {key: values for key, values in subgraphs.shapes(description).items() if np.ptp(values) > 1e-6}
    return replace(baseline, shapes=tuple(_fit_shapes(shapes, outputs)) if shapes else ())


def _fit_shapes(shapes: dict[tuple[Path, int], np.ndarray], outputs: np.ndarray) -> Iterator[ShapeEffect]:
    """A ridge regression of the outputs on the measures."""
    measures = np.column_stack(list(shapes.values())).astype(np.float64)
    means = measures.mean(0)
    left, sizes, right = np.linalg.svd(measures - means, full_matrices=False)
    slopes = right.T * (sizes / (sizes**2 + _PENALTY * len(measures))) @ (left.T @ outputs)
    for (path, measure), mean, own in zip(shapes, means.tolist(), slopes.tolist(), strict=True):
        yield ShapeEffect(path=path, measure=measure, mean=mean, slopes=tuple(own))


class NetworksCredit:
    """The credits of a blend's networks, weighed by their shares."""

    def __init__(self, description: Description, blend: Blend, baseline: Baseline) -> None:
        self._description = description
        self._shapes = baseline.shapes
        self._kinds = _kinds(description)
        typical = {name: np.array(means, np.float32) for name, means in baseline.inputs.items()}
        slots = {name: SlotGroups(kind.groups, kind.types, typical[name]) for name, kind in self._kinds.items()}
        pieces = typical.get("summaries", np.empty(0, np.float32))
        self._shares = [share for share in blend.shares.tolist() if share]
        self._networks = [
            NetworkCredit(network, slots, pieces, len(description.layout.tables))
            for network in blend.in_use(embed=False)
        ]

    def typical_outputs(self, batch: Batch) -> np.ndarray:
        return np.tensordot(self._shares, [network.typical_outputs(batch) for network in self._networks], 1)

    @torch_on_one_thread()
    def __call__(self, graph: Graph, examples: Examples, direction: np.ndarray) -> Credit:
        """`direction` is [examples, outputs], and weighs the outputs into the one number that is explained."""
        subgraphs = _Subgraphs.of(self._description, graph, examples)
        batch = subgraphs.batch
        count = len(examples)
        codes, of_nodes = np.unique(subgraphs.node_paths * count + subgraphs.owners, return_inverse=True)
        paths, owners = np.divmod(codes, count)
        types = np.empty(len(codes), np.int64)
        types[of_nodes] = batch.topology.types
        pools = Pools(of_nodes, types, is_example=paths == 0)

        pooled: dict[str, np.ndarray] = {}
        for share, network in zip(self._shares, self._networks, strict=True):
            for name, credit in network.credit(batch, pools, share * direction).items():
                pooled[name] = pooled.get(name, 0) + credit
        unread = np.zeros((count, 0 if examples.summaries is None else examples.summaries.shape[1]))
        summaries = pooled.pop("summaries", unread)

        sources = list(self._shape_sources)
        blocks = [self._of_shapes(subgraphs, direction)]
        for own in np.split(np.arange(len(paths)), np.flatnonzero(np.diff(paths)) + 1):
            path = subgraphs.paths[paths[own[0]]]
            for name, credit in pooled.items():
                kind = self._kinds[name]
                groups = np.flatnonzero(kind.types == types[own[0]])
                sources += [_along(path, kind.sources[group]) for group in groups.tolist()]
                blocks.append(np.zeros((count, len(groups))))
                blocks[-1][owners[own]] = credit[np.ix_(own, groups)]
        return Credit(sources, np.hstack(blocks), summaries)

    def _of_shapes(self, subgraphs: _Subgraphs, direction: np.ndarray) -> np.ndarray:
        measured = subgraphs.shapes(self._description)
        credit = direction @ self._shape_slopes
        for place, shape in enumerate(self._shapes):
            credit[:, place] *= measured.get((shape.path, shape.measure), 0) - shape.mean
        return credit

    @cached_property
    def _shape_slopes(self) -> np.ndarray:
        return np.array([shape.slopes for shape in self._shapes]).reshape(-1, self._description.task.outputs).T

    @cached_property
    def _shape_sources(self) -> list[Source]:
        layout = self._description.layout
        features = self._kinds["features"]
        sources = []
        for shape in self._shapes:
            relation = layout.relations[shape.path[-1]]
            rows = Source(layout.links[relation.link].table if relation.upward else relation.source)
            sources.append(
                _along(shape.path, rows if shape.measure < 0 else features.sources[features.groups[shape.measure]])
            )
        return sources


def _along(path: Path, source: Source) -> Source:
    return Source(source.table, source.column, path + source.path, source.is_age)
