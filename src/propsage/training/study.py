"""What the report says of a fitted model besides its metrics: what it leans on, and how a plain table would do."""

from dataclasses import replace

import numpy as np

from propsage import evaluation, scoring, tasks
from propsage.bundle import Bundle, Study
from propsage.questions import Labelled
from propsage.training.forests import MOST_CLASSES, Sample, grow
from propsage.training.plain_table import PlainTable
from propsage.training.steps import draw

_SAMPLE = 128  # validation rows whose scores measure importance
_MOST_COLUMNS = 30
_MOST_TABLES = 20
_POINTS = 100  # of the precision-recall curve
_BINS = 10  # of the calibration curve
_PLAIN_ROWS = 60_000
_PLAIN = {"learning_rate": 0.1, "num_leaves": 15, "feature_fraction": 0.8, "min_data_per_group": 20, "cat_smooth": 5}


def study(bundle: Bundle, rows: Labelled, held: Labelled, scores: np.ndarray) -> Study:
    """Study a model, given its training rows, and its validation rows with their scores."""
    kind = bundle.description.task.kind
    tables, columns = _importance(bundle, held)
    return Study(
        own_columns=_own_columns(bundle, rows, held),
        precision_recall=_precision_recall(scores, held.truth) if kind == "binary" and held.truth.any() else (),
        calibration=() if kind == "regression" else _calibration(scores, held.truth),
        tables=tables,
        columns=columns,
    )


def _own_columns(bundle: Bundle, rows: Labelled, held: Labelled) -> float | None:
    """The headline metric of trees that read the target's own columns, and nothing of the graph."""
    description = bundle.description
    task = replace(description.task, slope=1.0, shift=0.0, estimates=description.task.estimates[:1])
    if task.outputs > MOST_CLASSES:
        return None
    if len(rows) > _PLAIN_ROWS:
        rows = draw(rows, _PLAIN_ROWS, task, np.random.default_rng(description.seed))
    table = PlainTable(description, bundle.graph, rows.examples)
    if not table.has_columns:
        return None
    train = Sample(table.values(rows.examples), rows)
    check = Sample(table.values(held.examples), held)
    params = _PLAIN | {"seed": description.seed % 2**31, "min_data_in_leaf": min(20, len(rows) // 25 + 2)}
    forest = grow(task, params, train, 300, check, categorical=table.categorical, patience=20)
    return tasks.headline(evaluation.judge(replace(description, task=task), forest.outputs(check.inputs), held))[1]


def _precision_recall(scores: np.ndarray, truth: np.ndarray) -> tuple[tuple[float, float], ...]:
    _, rows, hits = tasks.ranked(scores, truth)
    picks = np.unique(hits.searchsorted(np.linspace(1, hits[-1], _POINTS)))
    return tuple(zip((hits[picks] / hits[-1]).tolist(), (hits[picks] / rows[picks]).tolist(), strict=True))


def _calibration(scores: np.ndarray, truth: np.ndarray) -> tuple[tuple[float, float], ...]:
    """Bins hold equal expected numbers of yes, so a rare label's few high scores are not lost in one."""
    order = np.argsort(scores.ravel(), kind="stable")
    scores = scores.ravel()[order]
    truth = truth.ravel()[order]
    bins = np.split(np.arange(len(order)), np.cumsum(scores).searchsorted(scores.sum() * np.arange(1, _BINS) / _BINS))
    return tuple((float(scores[rows].mean()), float(truth[rows].mean())) for rows in bins if len(rows))


def _importance(bundle: Bundle, held: Labelled) -> tuple[dict[str, float], dict[str, float]]:
    """The mean change in some validation rows' scores when each table's links are cut, and each column is emptied."""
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
        moved = np.abs(scoring.score(other, graph, examples) - scores)[:, : description.task.outputs]
        return float(moved.max(1).mean() * description.task.scale)

    tables = {}
    for number, table in enumerate(layout.tables[:_MOST_TABLES]):
        links = [link for link in layout.links if number in (link.table, link.parent) and not link.category]
        cut = [at for at, relation in enumerate(layout.relations) if layout.links[relation.link] in links]
        if number != description.table and cut:
            tables[table.name] = change(bundle.without(relations=cut))
    columns = {}
    encoders = sorted(description.encoding.encoders, key=lambda encoder: encoder.table != description.table)
    for encoder in encoders[:_MOST_COLUMNS]:
        columns[f"{layout.tables[encoder.table].name}.{encoder.column}"] = change(bundle.without(columns=[encoder]))
    return _largest_first(tables), _largest_first(columns)


def _largest_first(changes: dict[str, float]) -> dict[str, float]:
    return dict(sorted(changes.items(), key=lambda item: -item[1]))
