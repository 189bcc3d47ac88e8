"""What scored rows were like, measured in the same way on the validation rows and on live ones."""

from dataclasses import dataclass

import numpy as np

from propsage.batch import Examples
from propsage.bundle import Description, Usual
from propsage.graph import Graph


@dataclass(frozen=True, eq=False)
class Observed:
    scores: np.ndarray  # float64 [examples]: the probability of yes or of the likeliest class, or the prediction
    unseen: dict[str, int]  # per category column, the values that were rare or absent in training
    unknown: dict[str, int]  # per link, the keys that no earlier row had


def observe(description: Description, graph: Graph, examples: Examples, scores: np.ndarray) -> Observed:
    layout, table, task = graph.layout, description.scope.table, description.task
    rows = graph.reader(examples.nodes)
    slots, links = np.bincount(rows.get("cells").slots, minlength=description.encoding.size), rows.get("links")
    shifts = np.zeros((1, len(layout.relations)), np.int64)
    runs = graph.runs(links.values, examples.times[links.rows], np.zeros(len(links.values), np.uint8), shifts)
    # An undated row is among its parent's rows itself.
    others = np.bincount(runs[:, 0], runs[:, 2], len(links.values)) - (not description.encoding.dated)
    unknown = np.bincount(links.slots[others <= 0], minlength=len(layout.links))
    return Observed(
        scores.max(1) * task.scale + task.center,
        {
            encoder.column: int(slots[encoder.first + 1])
            for encoder in description.encoding.encoders
            if encoder.table == table and encoder.kind == "category" and not encoder.calendar
        },
        {"+".join(link.columns): int(unknown[at]) for at, link in enumerate(layout.links) if link.table == table},
    )


def usual(description: Description, graph: Graph, examples: Examples, scores: np.ndarray) -> Usual:
    found = observe(description, graph, examples, scores)
    bounds = np.unique(np.quantile(found.scores, [*np.arange(1, 10) / 10, 0.95, 0.99]))
    shares = np.bincount(bounds.searchsorted(found.scores), minlength=len(bounds) + 1) / len(examples)
    unseen, unknown = (
        {name: count / len(examples) for name, count in part.items()} for part in (found.unseen, found.unknown)
    )
    return Usual(tuple(bounds.tolist()), tuple(shares.tolist()), unseen, unknown)
