"""One score in full: its reasons with the values behind them, and the nearby rows that it depends on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from propsage import scoring, tasks
from propsage.bundle import Bundle, Description
from propsage.evaluation.evidence import find_evidence
from propsage.evaluation.reasons import find_effects
from propsage.graph import Graph, Rows, is_moment
from propsage.sampling import Examples, Scope, expand

_MOST_ROWS = 40
_NEARBY = Scope(hops=2, whole_graph=False, fanout=(8,), budget=_MOST_ROWS)

KeyFinder = Callable[[np.ndarray], dict[int, str]]


@dataclass(frozen=True)
class Factor:
    """One thing that moved a score."""

    kind: Literal["column", "relation", "row"]
    place: str  # TABLE.COLUMN, or a table
    text: str  # its name and, where there is one to quote, its value
    effect: float
    key: str | None = None  # of a row, if the model knows it
    node: int = 0  # where it is in `Explanation.nodes`
    reason: str | None = None  # its name alone, as `predict` gives it


@dataclass(frozen=True)
class Node:
    """A row near the example."""

    title: str
    via: int  # the node that leads to it, or -1 for the example


@dataclass(frozen=True)
class Explanation:
    """What `explain` returns. The base and the effects of all the factors add up to the score."""

    key: str
    output: str  # what the score is of
    score: float
    base: float  # the score of a typical row
    factors: tuple[Factor, ...]  # the largest effect first
    rows: tuple[Factor, ...]  # nearby rows and links, likewise. Each effect is the score less that without it alone
    nodes: tuple[Node, ...]
    question: str | None = None  # the query, if the model has one


class _Removal(NamedTuple):
    """A row or a link, and the graph without it."""

    factor: Factor
    graph: Graph


def explain(bundle: Bundle, graph: Graph, example: Examples, key: str, find_keys: KeyFinder) -> Explanation:
    """Explain one example's score. `find_keys` gives the user's key for any nodes whose key is at hand."""
    description = bundle.description
    task = description.task
    (effects,) = find_effects(bundle, graph, example)
    head = int(tasks.leading_heads(task, effects.scores)[0])
    evidence = find_evidence(description, graph, example)
    factors = []
    for topic, effect in zip(effects.topics, effects.values[0].tolist(), strict=True):
        text = f"{topic.name}: {evidence[topic.name]}" if topic.name in evidence else topic.name
        kind: Literal["column", "relation"] = "column" if topic.is_one_value else "relation"
        if effect:
            factors.append(Factor(kind, topic.place, text, effect, reason=topic.name))
    nearby = _Neighbourhood(description, graph, example, find_keys)
    rows = []
    for removal in (*nearby.links(), *nearby.children()):
        without = scoring.score(bundle, removal.graph, example)[0, head]
        rows.append(replace(removal.factor, effect=float((effects.scores[0, head] - without) * task.scale)))
    return Explanation(
        key=key,
        output=tasks.output_names(task)[head],
        score=float(tasks.leading_scores(task, effects.scores)[0]),
        base=float(effects.bases[0]),
        factors=_largest_first(factors),
        rows=_largest_first(rows),
        nodes=tuple(nearby.nodes),
        question=description.question.text,
    )


def _largest_first(factors: list[Factor]) -> tuple[Factor, ...]:
    return tuple(sorted(factors, key=lambda factor: -abs(factor.effect)))


class _Neighbourhood:
    """The nearest of what the example sees, with names for it. A `place` is a position among these nodes."""

    def __init__(self, description: Description, graph: Graph, example: Examples, find_keys: KeyFinder) -> None:
        self.description = description
        self.graph = graph
        self.example = example
        self.layout = graph.layout
        visibility = description.visibility.without_categories
        self.near = expand(graph, example, visibility, _NEARBY)
        self.keys = find_keys(self.near.nodes)
        self.rows = graph.reader(graph.versions_at(self.near.nodes, self.near.nows)).rows()
        self.own_links = visibility.parents(graph, example.nodes, example.times)
        places, first_edges = np.unique(self.near.edges.slots, return_index=True)
        self.reached_by = {int(place): int(edge) for place, edge in zip(places, first_edges, strict=True) if place}
        self.nodes = [Node(f"this {self._table(0)} row" if visibility.events else "this example", -1)]
        for place, edge in self.reached_by.items():
            self.nodes.append(Node(self._title(place, edge), int(self.near.edges.rows[edge])))

    def links(self) -> Iterator[_Removal]:
        """The example's links to its parents."""
        nodes, rows = self._versions(self.near.nodes[0])
        for link, parent in islice(zip(self.own_links.slots, self.own_links.values, strict=True), _MOST_ROWS):
            place = int(np.argmax(self.near.nodes == parent))
            column = self.description.place_of(self.description.table, self.layout.links[link].name)
            factor = Factor("relation", column, self._name_parent(link, place, via=0), 0, node=place)
            cut = rows.with_columns(links=rows.links.filter((rows.links.slots != link) | (rows.links.values != parent)))
            yield _Removal(factor, self.graph.with_rows(nodes, cut))

    def children(self) -> Iterator[_Removal]:
        """The nearest rows that link to the example or to its parents."""
        for place, edge in list(self.reached_by.items())[:_MOST_ROWS]:
            if self.layout.relations[self.near.edges.values[edge]].upward:
                key = self.keys.get(int(self.near.nodes[place]))
                factor = Factor("row", self._table(place), self.nodes[place].title, 0, key, place)
                nodes, rows = self._versions(self.near.owners[edge])
                nothing = {name: rows[name].filter(np.empty(0, bool)) for name in ("links", "cells", "labels")}
                yield _Removal(factor, self.graph.with_rows(nodes, rows.with_columns(**nothing)))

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
        if not (is_moment(now) and is_moment(time)) or time == now:
            return title
        return f"{title}, {self.description.spell_span(now - time)} earlier"
