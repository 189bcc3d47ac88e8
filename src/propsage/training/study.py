"""What the report says of a fitted model besides its metrics: what it leans on, and how a plain table would do."""

from dataclasses import replace

import numpy as np

from propsage import scoring, tasks
from propsage.bundle import Bundle, Study
from propsage.questions import Labelled
from propsage.training.boosting import MOST_CLASSES, plain_trees
from propsage.trees.window_plan import choose_slots, choose_windows
from propsage.trees.windows import RowWindows

_SAMPLE, _MOST_COLUMNS, _MOST_TABLES = 128, 30, 20
_POINTS, _BINS = 100, 10


def study(bundle: Bundle, rows: Labelled, held: Labelled, scores: np.ndarray) -> Study:
    binary = bundle.description.task.kind == "binary"
    return Study(
        own_columns=_own_columns(bundle, rows, held),
        precision_recall=_precision_recall(scores, held.truth) if binary and held.truth.any() else (),
        calibration=_calibration(scores, held.truth) if bundle.description.task.kind != "regression" else (),
        **_importance(bundle, held),
    )


def _own_columns(bundle: Bundle, rows: Labelled, held: Labelled) -> float | None:
    """The headline metric of trees that read the target's own columns, and nothing of the graph."""
    description, graph = bundle.description, bundle.graph
    nodes = rows.examples.nodes
    listed = not description.visibility.events
    if listed:
        nodes = np.append(nodes, graph.base.links.take(nodes).values)
    slots = choose_slots(graph, description.encoding, nodes, most=256)
    anchors = choose_windows(graph, description.visibility, nodes)[0]
    anchors = tuple(anchor for anchor in anchors if anchor.origin < listed and anchor.newest < 0)
    if description.task.outputs > MOST_CLASSES or not any(slots[anchor.table] for anchor in anchors):
        return None
    summarizer = replace(description.summarizer, families=(RowWindows(anchors=anchors, windows=(), slots=slots),))
    outputs = plain_trees(bundle, summarizer, rows, held)
    return tasks.headline(description.task, tasks.activate(description.task, outputs), held.truth)[1]


def _precision_recall(scores: np.ndarray, truth: np.ndarray) -> tuple[tuple[float, float], ...]:
    _, rows, hits = tasks.ranked(scores, truth)
    picks = np.unique(hits.searchsorted(np.linspace(1, hits[-1], _POINTS)))
    return tuple(zip((hits[picks] / hits[-1]).tolist(), (hits[picks] / rows[picks]).tolist(), strict=True))


def _calibration(scores: np.ndarray, truth: np.ndarray) -> tuple[tuple[float, float], ...]:
    """Bins hold equal expected numbers of yes, so a rare label's few high scores are not lost in one."""
    order = np.argsort(scores.ravel(), kind="stable")
    scores, truth = scores.ravel()[order], truth.ravel()[order]
    bins = np.split(np.arange(len(order)), np.cumsum(scores).searchsorted(scores.sum() * np.arange(1, _BINS) / _BINS))
    return tuple((float(scores[rows].mean()), float(truth[rows].mean())) for rows in bins if len(rows))


def _importance(bundle: Bundle, held: Labelled) -> dict[str, dict[str, float]]:
    """The mean change in some validation rows' scores when a link is cut, or a column is emptied."""
    description = bundle.description
    graph = bundle.graph
    layout = graph.layout
    examples = held.examples
    if description.scope.whole_graph:  # one fold needs one pass
        folds = description.label_folds(graph, examples.nodes)
        examples = examples.take(np.flatnonzero(folds == folds[0]))
    examples = examples.take(np.random.default_rng(0).permutation(len(examples))[:_SAMPLE])
    scores = scoring.score(bundle, graph, examples)

    def change(other: Bundle) -> float:
        return float(np.abs(scoring.score(other, graph, examples) - scores).max(1).mean() * description.task.scale)

    tables = {}
    for number, table in enumerate(layout.tables[:_MOST_TABLES]):
        links = [link for link in layout.links if number in (link.table, link.parent) and not link.category]
        cut = [at for at, relation in enumerate(layout.relations) if layout.links[relation.link] in links]
        if number != description.table and cut:
            tables[table.name] = change(bundle.without(relations=cut))
    columns = {}
    for encoder in sorted(description.encoding.encoders, key=lambda one: one.table != description.table)[
        :_MOST_COLUMNS
    ]:
        columns[f"{layout.tables[encoder.table].name}.{encoder.column}"] = change(bundle.without(columns=[encoder]))
    return {"tables": _largest_first(tables), "columns": _largest_first(columns)}


def _largest_first(changes: dict[str, float]) -> dict[str, float]:
    return dict(sorted(changes.items(), key=lambda item: -item[1]))
