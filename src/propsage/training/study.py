"""What the report says of a fitted model besides its metrics: what it leans on, and how a plain table would do."""

from dataclasses import replace

import numpy as np

from propsage import evaluation, tasks
from propsage.bundle import Bundle, Study
from propsage.questions import Labelled
from propsage.training.drawing import draw
from propsage.training.forests import Sample, grow
from propsage.training.plain_table import PlainTable
from propsage.trees.folds import MOST_OUTPUTS
from propsage.trees.word_scores import WordScores

_SAMPLE = 512  # validation rows whose reasons measure importance
_MOST_NAMED = 50  # reasons, tables or columns
_POINTS = 100  # of the precision-recall curve
_BINS = 10  # of the calibration curve
_PLAIN_ROWS = 60_000
_PLAIN = {"learning_rate": 0.1, "num_leaves": 15, "feature_fraction": 0.8, "min_data_per_group": 20, "cat_smooth": 5}


def study(final: Bundle, held: Labelled, scores: np.ndarray, own_columns: float | None) -> Study:
    """Study a model, given its validation rows with their scores, and its `own_columns_score`.

    Importance is that of the `final` model, whose reasons users will see. The rest is from before any refit.
    """
    task = final.description.task
    reasons, tables, columns = _importance(final, held)
    return Study(
        own_columns=own_columns,
        precision_recall=_precision_recall(scores, held.truth) if task.kind == "binary" and held.truth.any() else (),
        calibration=(
            _estimates_by_tenth(task, scores, held.truth)
            if task.kind == "regression"
            else _calibration(scores, held.truth)
        ),
        tables=tables,
        columns=columns,
        reasons=reasons,
    )


def own_columns_score(bundle: Bundle, rows: Labelled, held: Labelled) -> float | None:
    """The headline metric of trees that read the target's own columns, words included, and nothing of the graph."""
    description = bundle.description
    task = replace(description.task, slope=1.0, shift=0.0, estimates=description.task.estimates[:1])
    if task.outputs > MOST_OUTPUTS:
        return None
    if len(rows) > _PLAIN_ROWS:
        rows = draw(rows, _PLAIN_ROWS, task, np.random.default_rng(description.seed))
    table = PlainTable(description, bundle.graph, rows.examples)
    if not table.has_columns:
        return None
    families = tuple(family for family in description.summaries if isinstance(family, WordScores))
    words = replace(description.summarizer, families=families)

    def sample(part: Labelled) -> Sample:
        return Sample(np.hstack([table.values(part.examples), words.summarize(bundle.graph, part.examples)]), part)

    check = sample(held)
    params = _PLAIN | {"seed": description.seed % 2**31, "min_data_in_leaf": min(20, len(rows) // 25 + 2)}
    forest = grow(task, params, sample(rows), 300, check, categorical=table.categorical, patience=20)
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


def _estimates_by_tenth(task: tasks.Task, scores: np.ndarray, truth: np.ndarray) -> tuple[tuple[float, float], ...]:
    """For each tenth of the rows by their predictions, the mean prediction and the mean label."""
    pairs = np.column_stack([scores[:, 0], truth[:, 0]]) * task.scale + task.center
    bins = np.array_split(pairs[np.argsort(pairs[:, 0], kind="stable")], _BINS)
    return tuple(tuple(rows.mean(0).tolist()) for rows in bins if len(rows))


def _importance(bundle: Bundle, held: Labelled) -> list[dict[str, float]]:
    """The mean size of some validation rows' effects: by reason, by table, and by column."""
    examples = held.examples.take(np.sort(np.random.default_rng(0).permutation(len(held))[:_SAMPLE]))
    totals: list[dict[str, float]] = [{}, {}, {}]
    for effects in evaluation.find_effects(bundle, bundle.graph, examples):
        topics = effects.topics
        groupings = [one.name for one in topics], [one.table for one in topics], [one.column or "" for one in topics]
        for sizes, names in zip(totals, groupings, strict=True):
            distinct, places = np.unique(names, return_inverse=True)
            summed = np.zeros((len(distinct), len(effects.values)))
            np.add.at(summed, places, effects.values.T)
            for name, size in zip(distinct.tolist(), np.abs(summed).sum(1).tolist(), strict=True):
                if name and size:
                    sizes[name] = sizes.get(name, 0) + size / len(examples)
    return [dict(sorted(sizes.items(), key=lambda item: (-item[1], item[0]))[:_MOST_NAMED]) for sizes in totals]
