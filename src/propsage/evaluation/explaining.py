"""What moved one score: each nearby column, link and row is taken away in turn, and the example is scored again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from propsage import scoring, tasks
from propsage.arrays.ragged import Ragged
from propsage.bundle import Bundle
from propsage.features import Encoder
from propsage.graph import UNKNOWN, Graph, Rows
from propsage.kernels.series import MOST_COMPARED
from propsage.sampling import Examples, Scope, expand
from propsage.sampling.inputs import empty_column
from propsage.trees.windows import WINDOWS, WindowSummaries

_MOST_COLUMNS = 40
_MOST_ROWS = 40
_NEARBY = Scope(hops=2, whole_graph=False, fanout=(8,), budget=_MOST_ROWS)
_QUOTED_WINDOW = 2  # the last 16 rows
_SECONDS_IN = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}

KeyFinder = Callable[[np.ndarray], dict[int, str]]


@dataclass(frozen=True)
class Factor:
    """One thing that moved a score."""

    kind: Literal["column", "relation", "row"]
    place: str  # TABLE.COLUMN, or a table
    text: str
    effect: float  # the score, less the score without this
    key: str | None = None  # of a row, if the model knows it
    node: int = 0  # where it is in `Explanation.nodes`


@dataclass(frozen=True)
class Node:
    """A row near the example."""

    title: str
    via: int  # the node that leads to it, or -1 for the example


@dataclass(frozen=True)
class Explanation:
    """What `explain` returns."""

    key: str
    output: str  # what the score is of
    score: float
    factors: tuple[Factor, ...]  # the largest effect first
    nodes: tuple[Node, ...]
    question: str | None = None  # the query, if the model has one


class _Removal(NamedTuple):
    """A factor, and the model and graph without it."""

    factor: Factor
    bundle: Bundle
    graph: Graph


def explain(bundle: Bundle, graph: Graph, example: Examples, key: str, find_keys: KeyFinder) -> Explanation:
    """Explain one example's score. `find_keys` gives the user's key for any nodes whose key is at hand."""
    task = bundle.description.task
    scores = scoring.score(bundle, graph, example)[0]
    output = int(tasks.leading_heads(task, scores[None])[0])
    nearby = _Neighbourhood(bundle, graph, example, find_keys)
    factors = []
    for removal in (*nearby.columns(), *nearby.relations(), *nearby.children()):
        without = scoring.score(removal.bundle, removal.graph, example)[0, output]
        factors.append(replace(removal.factor, effect=float((scores[output] - without) * task.scale)))
    factors.sort(key=lambda factor: -abs(factor.effect))
    name = {"regression": "prediction", "binary": "probability"}.get(task.kind) or f"probability_{task.classes[output]}"
    return Explanation(
        key,
        name,
        float(scores[output] * task.scale + task.center),
        tuple(factors),
        tuple(nearby.nodes),
        bundle.description.question.text,
    )


class _Neighbourhood:
    """The nearest of what the example sees, with names for it. A `place` is a position among these nodes."""

    def __init__(self, bundle: Bundle, graph: Graph, example: Examples, find_keys: KeyFinder) -> None:
        self.bundle = bundle
        self.graph = graph
        self.example = example
        self.layout = graph.layout
        visibility = bundle.description.visibility.without_categories
        self.near = expand(graph, example, visibility, _NEARBY)
        self.keys = find_keys(self.near.nodes)
        self.rows = graph.reader(graph.versions_at(self.near.nodes, self.near.nows)).rows()
        self.own_links = visibility.parents(graph, example.nodes, example.times)
        places, first_edges = np.unique(self.near.edges.slots, return_index=True)
        self.reached_by = {int(place): int(edge) for place, edge in zip(places, first_edges, strict=True) if place}
        self.nodes = [Node(f"this {self._table(0)} row", -1)]
        for place, edge in self.reached_by.items():
            self.nodes.append(Node(self._title(place, edge), int(self.near.edges.rows[edge])))

    def columns(self) -> Iterator[_Removal]:
        """Those of the example's row and its parents' that have a value."""
        is_close = np.isin(self.near.nodes, [self.near.nodes[0], *self.own_links.values])
        places = np.flatnonzero(is_close & self.near.visible & ~self.rows.stub).tolist()
        encoders = self.bundle.description.encoding.encoders
        columns = [
            (place, encoder) for place in places for encoder in encoders if encoder.table == self.rows.table[place]
        ]
        for place, encoder in columns[:_MOST_COLUMNS]:
            cells = self.rows["cells"].take(np.array([place]))
            if encoder.first in cells.slots:
                continue
            text = f"{encoder.column} of {self.nodes[place].title} {_describe_value(encoder, cells)}"
            factor = Factor("column", f"{self._table(place)}.{encoder.column}", text, 0, node=place)
            nodes, rows = self._versions(self.near.nodes[place])
            emptied = rows.with_columns(cells=empty_column(rows["cells"], encoder))
            yield _Removal(factor, self.bundle, self.graph.with_rows(nodes, emptied))

    def relations(self) -> Iterator[_Removal]:
        """The example's links to its parents, and each kind of row that links to it."""
        sentences = self._describe_parents()
        nodes, rows = self._versions(self.near.nodes[0])
        for link, parent in islice(zip(self.own_links.slots, self.own_links.values, strict=True), _MOST_ROWS):
            place = int(np.argmax(self.near.nodes == parent))
            text = sentences.get(link, self._name_parent(link, place, via=0))
            cut = rows.with_columns(links=rows.links.filter((rows.links.slots != link) | (rows.links.values != parent)))
            factor = Factor("relation", self.layout.link_name(link), text, 0, node=place)
            yield _Removal(factor, self.bundle, self.graph.with_rows(nodes, cut))
        degrees = self.near.degrees.head(1)
        for relation, count in zip(degrees.slots, degrees.values, strict=True):
            name = self.layout.link_name(self.layout.relations[relation].link)
            factor = Factor("relation", name, f"{count:,} rows link to it by {name}", 0)
            yield _Removal(factor, self.bundle.without(relations=[int(relation)]), self.graph)

    def children(self) -> Iterator[_Removal]:
        """The nearest rows that link to the example or to its parents."""
        for place, edge in list(self.reached_by.items())[:_MOST_ROWS]:
            if self.layout.relations[self.near.edges.values[edge]].upward:
                key = self.keys.get(int(self.near.nodes[place]))
                factor = Factor("row", self._table(place), self.nodes[place].title, 0, key, place)
                nodes, rows = self._versions(self.near.owners[edge])
                nothing = {name: rows[name].filter(np.empty(0, bool)) for name in ("links", "cells", "labels")}
                yield _Removal(factor, self.bundle, self.graph.with_rows(nodes, rows.with_columns(**nothing)))

    def _versions(self, node: int) -> tuple[np.ndarray, Rows]:
        nodes = self.graph.with_versions(np.array([node], np.int32))
        return nodes, self.graph.reader(nodes).rows()

    def _table(self, place: int) -> str:
        return self.layout.tables[self.rows.table[place]].name

    def _name_parent(self, number: int, place: int, via: int) -> str:
        link = self.layout.links[number]
        name = f"the {link.name} of {self.nodes[via].title}" if via else f"its {link.name}"
        if not link.many:
            return name
        key = self.keys.get(int(self.near.nodes[place]))
        return f"{self._table(place)} {key}, in {name}" if key else f"one of {name}"

    def _title(self, place: int, edge: int) -> str:
        relation = self.layout.relations[self.near.edges.values[edge]]
        via = int(self.near.edges.rows[edge])
        if not relation.upward:
            return self._name_parent(relation.link, place, via)
        key = self.keys.get(int(self.near.nodes[place]))
        row = f"{self._table(place)} {key}" if key else f"a row of {self._table(place)}"
        title = f"{row}, linked to {self.nodes[via].title if via else 'it'}"
        now = self.example.times[0]
        time = self.rows.time[place]
        if max(abs(now), abs(time)) >= UNKNOWN - 1 or time == now:
            return title
        age = (now - time) / self.bundle.description.encoding.tick
        units = {"steps": 1} if self.bundle.description.steps else _SECONDS_IN
        unit = next((unit for unit, length in units.items() if age >= 2 * length), list(units)[-1])
        return f"{title}, {age / units[unit]:.3g} {unit} earlier"

    def _describe_parents(self) -> dict[int, str]:
        """For each of the example's links, a sentence on that parent's newest rows, from the window summaries."""
        parts = self.bundle.description.summarizer.parts
        (summarizer,) = (part for part in parts if isinstance(part, WindowSummaries))
        values = summarizer.summarize(self.graph, self.example)[0]
        sentences: dict[int, str] = {}
        for number, block in enumerate(summarizer.blocks):
            anchor = summarizer.plan.anchors[block.anchor]
            if block.relation < 0 or block.far or anchor.origin != 0 or anchor.link in sentences:
                continue
            is_ordered = summarizer.is_ordered(block.table)
            pairs = zip(summarizer.summaries, values, strict=True)
            in_block = [(summary, value) for summary, value in pairs if summary.block == number]
            count = in_block[0][1]
            if not count > 0:
                continue
            quoted = [
                (summary.measure, value)
                for summary, value in in_block
                if summary.statistic == summary.measure.statistic and not np.isnan(value)
                if summary.window == _QUOTED_WINDOW or not is_ordered
            ]
            details = [f"{value:.0f} {one.name}" for one, value in quoted if one.kind == "distinct parents"]
            details += [f"a mean {one.name} of {value:.2f}" for one, value in quoted if one.kind == "label"][:3]
            sentence = f"its {self.layout.links[anchor.link].name} has {int(count):,} rows"
            sentence += f" of {self.layout.tables[block.table].name}"
            if details:
                most = WINDOWS[_QUOTED_WINDOW] if is_ordered else MOST_COMPARED
                among = f" in {'the last ' if is_ordered else ''}{most} of them" if count > most else ""
                sentence += f"; {', '.join(details)}{among}"
            sentences[anchor.link] = sentence
        return sentences


def _describe_value(encoder: Encoder, cells: Ragged) -> str:
    inside = (cells.slots >= encoder.first) & (cells.slots < encoder.first + encoder.size)
    if encoder.kind == "boolean":
        return "is true" if inside.any() else "is false"
    if encoder.kind == "number":
        return f"is {cells.values[inside][0]:.6g}"
    if encoder.kind in ("date", "vector"):
        return "is filled in"
    tokens = [("something rare", *encoder.vocabulary)[slot - encoder.first - 1] for slot in cells.slots[inside]]
    return f"{'is' if encoder.kind == 'category' else 'has'} {', '.join(tokens[:8]) or 'nothing'}"
