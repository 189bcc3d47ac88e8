"""What moved one score: each nearby column, link and row is taken away in turn, and the example is scored again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from propsage import tasks
from propsage.arrays.ragged import Ragged
from propsage.batch import Examples
from propsage.bundle import Bundle
from propsage.graph import UNKNOWN, Graph
from propsage.kernels.windows import MOST_COMPARED
from propsage.layout import Encoder
from propsage.prediction.scoring import run
from propsage.sampling import Subgraph, expand

_MOST_COLUMNS, _MOST_ROWS = 40, 40
Keys = Callable[[np.ndarray], dict[int, str]]
_SPANS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


@dataclass(frozen=True)
class Factor:
    kind: Literal["column", "relation", "row"]
    place: str  # TABLE.COLUMN, or a table
    text: str
    effect: float  # the score, less the score without this
    key: str | None = None  # of a row, if the model knows it
    node: int = 0  # where it is in `Explanation.nodes`


@dataclass(frozen=True)
class Node:
    title: str
    via: int  # the node that leads to it, or -1 for the example


@dataclass(frozen=True)
class Explanation:
    key: str
    output: str  # what the score is of
    score: float
    factors: tuple[Factor, ...]  # the largest effect first
    nodes: tuple[Node, ...]


def explain(bundle: Bundle, graph: Graph, example: Examples, key: str, keys: Keys) -> Explanation:
    """`keys` gives the user's key for any nodes whose key is at hand."""
    task = bundle.description.task
    scores = tasks.activate(task, run(bundle, graph, example))[0]
    output = int(scores.argmax())

    def score(changed: Bundle, edited: Graph) -> float:
        return float(tasks.activate(task, run(changed, edited, example))[0, output] * task.scale + task.center)

    whole, view = float(scores[output] * task.scale + task.center), _View(bundle, graph, example, keys)
    factors = [replace(factor, effect=whole - score(*without)) for factor, without in view.removals()]
    name = {"regression": "prediction", "binary": "probability"}.get(task.kind) or f"probability_{task.classes[output]}"
    return Explanation(key, name, whole, tuple(sorted(factors, key=lambda factor: -abs(factor.effect))), view.nodes)


class _View:
    """The nearest of what the example sees, and names for it."""

    def __init__(self, bundle: Bundle, graph: Graph, example: Examples, keys: Keys) -> None:
        self.bundle, self.graph, self.example, self.layout = bundle, graph, example, graph.layout
        scope = replace(bundle.description.scope, hops=2, whole=False, fanout=(8,), budget=_MOST_ROWS)
        self.near: Subgraph = expand(graph, example, scope)
        self.keys: dict[int, str] = keys(self.near.nodes)
        self.rows = graph.reader(self.near.nodes).rows()
        self.arrivals = np.unique(self.near.edges.slots, return_index=True)[1][-(len(self.near.nodes) - 1) :]
        self.nodes: tuple[Node, ...] = (Node(f"this {self._table(0)} row", -1),)
        for place, edge in zip(range(1, len(self.near.nodes)), self.arrivals, strict=False):
            self.nodes += (Node(self._title(place, edge), int(self.near.edges.rows[edge])),)

    def removals(self) -> Iterator[tuple[Factor, tuple[Bundle, Graph]]]:
        close = [
            place
            for place in range(len(self.nodes))
            if self.near.visible[place] and not self.rows.stub[place] and self._is_own_or_parent(place)
        ]
        encoders = self.bundle.description.encoding.encoders
        columns = [
            (place, encoder) for place in close for encoder in encoders if encoder.table == self.rows.table[place]
        ]
        for place, encoder in columns[:_MOST_COLUMNS]:
            cells = self.rows.cells.take(np.array([place]))
            inside = (cells.slots >= encoder.first) & (cells.slots < encoder.first + encoder.size)
            if encoder.first not in cells.slots:
                blank = _row(np.append(cells.slots[~inside], encoder.first), np.append(cells.values[~inside], 1.0))
                text = f"{encoder.column} of {self.nodes[place].title} {self._value(encoder, cells, inside)}"
                factor = Factor("column", f"{self._table(place)}.{encoder.column}", text, 0, node=place)
                yield factor, self._edit(self.near.nodes[place], cells=blank)

        links, evidence = self.rows.links.take(np.array([0])), self._evidence()
        for link, parent in zip(links.slots, links.values, strict=True):
            place, kept = int(np.argmax(self.near.nodes == parent)), links.slots != link
            factor = Factor(
                "relation", self.layout.link_name(link), evidence.get(link, f"its {self._column(link)}"), 0, node=place
            )
            yield factor, self._edit(self.near.nodes[0], links=_row(links.slots[kept], links.values[kept]))
        degrees = self.near.degrees.head(1)
        for relation, count in zip(degrees.slots, degrees.values, strict=True):
            name = self.layout.link_name(self.layout.relations[relation].link)
            factor = Factor("relation", name, f"{count:,} rows link to it by {name}", 0)
            yield factor, (self.bundle.without([int(relation)]), self.graph)

        for place, edge in list(zip(range(1, len(self.nodes)), self.arrivals, strict=False))[:_MOST_ROWS]:
            if self.layout.relations[self.near.edges.values[edge]].upward:
                nothing = {
                    part: getattr(self.rows, part).take(np.array([0]), np.array([False]))
                    for part in ("links", "cells", "labels")
                }
                factor = Factor(
                    "row",
                    self._table(place),
                    self.nodes[place].title,
                    0,
                    self.keys.get(int(self.near.nodes[place])),
                    place,
                )
                yield factor, self._edit(self.near.owners[edge], **nothing)

    def _edit(self, node: int, **parts: Ragged) -> tuple[Bundle, Graph]:
        nodes = np.array([node], np.int32)
        return self.bundle, self.graph.with_rows(nodes, replace(self.graph.reader(nodes).rows(), **parts))  # type: ignore[arg-type]

    def _is_own_or_parent(self, place: int) -> bool:
        return place == 0 or self.near.nodes[place] in self.rows.links.head(1).values

    def _table(self, place: int) -> str:
        return self.layout.tables[self.rows.table[place]].name

    def _column(self, link: int) -> str:
        return "+".join(self.layout.links[link].columns)

    def _title(self, place: int, edge: int) -> str:
        relation, via = self.layout.relations[self.near.edges.values[edge]], int(self.near.edges.rows[edge])
        if not relation.upward:
            return (
                f"the {self._column(relation.link)} of {self.nodes[via].title}"
                if via
                else f"its {self._column(relation.link)}"
            )
        key, table = self.keys.get(int(self.near.nodes[place])), self._table(place)
        title = (
            f"{f'{table} {key}' if key else f'a row of {table}'}, linked to {self.nodes[via].title if via else 'it'}"
        )
        now, time = self.example.times[0], self.rows.time[place]
        if max(abs(now), abs(time)) >= UNKNOWN - 1 or time == now:
            return title
        gap = (now - time) / self.bundle.description.encoding.tick
        spans = {"steps": 1} if self.bundle.description.steps else _SPANS
        unit = next((unit for unit, span in spans.items() if gap >= 2 * span), list(spans)[-1])
        return f"{title}, {gap / spans[unit]:.3g} {unit} earlier"

    def _value(self, encoder: Encoder, cells: Ragged, inside: np.ndarray) -> str:
        if encoder.kind == "boolean":
            return "is true" if inside.any() else "is false"
        if encoder.kind == "number":
            return f"is {cells.values[inside][0]:.6g}"
        if encoder.kind in ("date", "vector"):
            return "is filled in"
        tokens = [("something rare", *encoder.vocabulary)[slot - encoder.first - 1] for slot in cells.slots[inside]]
        return f"{'is' if encoder.kind == 'category' else 'has'} {', '.join(tokens[:8]) or 'nothing'}"

    def _evidence(self) -> dict[int, str]:
        """For each of the example's links, a sentence on that parent's newest rows, from the window summaries."""
        summarizer, sentences = self.bundle.description.summarizer, {}
        found = dict(zip(summarizer.names, summarizer.summarize(self.graph, self.example)[0], strict=True))
        for at, relation in reversed(summarizer.survey.windows):
            anchor, link = summarizer.survey.anchors[at], self.layout.relations[relation].link
            start, table = (
                f"{self._column(anchor.link)} > {self.layout.link_name(link)}",
                self.layout.tables[self.layout.links[link].table],
            )
            if anchor.origin or not found[f"{start}: count"] > 0:
                continue
            prefix = f"{start}, last 16: " if table.dated and summarizer.encoding.dated else f"{start}: "
            window = {name.removeprefix(prefix): value for name, value in found.items() if not np.isnan(value)}
            labels = [f"known {name}" for name in summarizer.outputs if f"known {name}" in window][:3]
            parts = [f"{value:.0f} {name}" for name, value in window.items() if name.startswith("distinct ")]
            parts += [f"a mean {name} of {window[name]:.2f}" for name in labels]
            count, details = int(found[f"{start}: count"]), f"; {', '.join(parts)}" if parts else ""
            most, which = (16, "the last ") if "last 16" in prefix else (MOST_COMPARED, "")
            among = f" in {which}{most} of them" if parts and count > most else ""
            sentences[anchor.link] = (
                f"its {self._column(anchor.link)} has {count:,} rows of {table.name}{details}{among}"
            )
        return sentences


def _row(slots: np.ndarray, values: np.ndarray) -> Ragged:
    return Ragged(np.array([0, len(slots)]), slots.astype(np.int32), values)
