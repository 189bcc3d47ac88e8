"""What scored rows were like, measured in the same way on the validation rows and on live ones."""

from dataclasses import dataclass

import numpy as np

from propsage import tasks
from propsage.bundle import Description, DriftReference
from propsage.graph import Graph
from propsage.sampling import Examples


@dataclass(frozen=True, eq=False)
class Observed:
    scores: np.ndarray  # float64 [examples]: the probability of yes or of the likeliest class, or the prediction
    unseen: dict[str, int]  # per category column, the values that were rare or absent in training
    unknown: dict[str, int]  # per link, the keys that no earlier row had


def observe(description: Description, graph: Graph, examples: Examples, scores: np.ndarray) -> Observed:
    """Measure some scored examples."""
    layout = graph.layout
    task = description.task
    rows = graph.reader(examples.nodes)
    slot_counts = np.bincount(rows.get("cells").slots, minlength=description.encoding.size)
    links = rows.get("links")
    runs = description.whole_past.children(graph, links.values, examples.times[links.rows])
    siblings = np.bincount(runs.items, runs.counts, len(links.values))
    if not description.encoding.dated:  # an undated row is among its parent's rows itself
        siblings -= 1
    rows_and_links = np.unique(np.stack([links.rows, links.slots])[:, siblings <= 0], axis=1)  # a list counts once
    unknown = np.bincount(rows_and_links[1], minlength=len(layout.links))
    return Observed(
        scores=scores[np.arange(len(scores)), tasks.leading_heads(task, scores)] * task.scale + task.center,
        unseen={
            encoder.column: int(slot_counts[encoder.first + 1])
            for encoder in description.encoding.encoders
            if encoder.table == description.table and encoder.kind == "category" and not encoder.calendar
        },
        unknown={
            link.name: int(unknown[at])
            for at, link in enumerate(layout.links)
            if link.table == description.table and not link.category
        },
    )


def drift_reference(description: Description, graph: Graph, examples: Examples, scores: np.ndarray) -> DriftReference:
    """What later rows will be compared with, from the validation rows."""
    observed = observe(description, graph, examples, scores)
    bounds = np.unique(np.quantile(observed.scores, [*np.arange(1, 10) / 10, 0.95, 0.99]))
    shares = np.bincount(bounds.searchsorted(observed.scores), minlength=len(bounds) + 1) / len(examples)
    return DriftReference(
        bounds=tuple(bounds.tolist()),
        shares=tuple(shares.tolist()),
        unseen={name: count / len(examples) for name, count in observed.unseen.items()},
        unknown={name: count / len(examples) for name, count in observed.unknown.items()},
    )
