"""What earlier tools left in the data, and no example may read: row numbers, and a model's scores."""

import re
from itertools import permutations

import numpy as np
import polars as pl

from propsage.discovery import names
from propsage.discovery.draft import Draft
from propsage.discovery.measures import ENOUGH, share
from propsage.discovery.profiles import Column
from propsage.discovery.samples import Database
from propsage.errors import argument
from propsage.schema import Hidden
from propsage.tables import squash

_PREDICTION = re.compile(names.any_of("predict ^pred$ ^ypred ^yhat ^proba$ modelscore modeloutput"))
_SCORE = re.compile(names.any_of("score scoring probab propensity"))
_MOST_SCORE_COLUMNS = 12
_FEW_SCORE_COLUMNS = 4


def _why_a_row_number(column: Column) -> str | None:
    if column.shape != "whole" or column.filled < 1 or len(column.series) < 5 * ENOUGH:
        return None
    steps = np.diff(column.series.head(100_000).cast(pl.Float64, strict=False).to_numpy())
    # It may have gaps where rows were filtered out, and start again with each file.
    if share(steps > 0) >= 0.98 and np.median(steps) <= 20:
        return "it counts up with the rows"
    low, high = column.span
    expected_repeats = len(column.values) ** 2 / (2 * (high - low + 1))
    if expected_repeats >= 20 and not column.repeats and not names.is_measure(column.name):
        return "it numbers the rows: so many values so close together would repeat by chance"
    return None


def hide_row_numbers(draft: Draft) -> None:
    """An export is often sorted by its label or by its last change, and a row's number then tells of those."""
    for column in draft.features:
        if evidence := _why_a_row_number(column):
            draft.hide(column.name, evidence, undated_too=True)


def _scores(column: Column) -> np.ndarray | None:
    """The sample's values, if they are numbers with many levels."""
    if column.shape != "decimal" or len(column.distinct) < ENOUGH:
        return None
    return column.sampled_keys.cast(pl.Float64, strict=False).to_numpy()


def _is_chance(column: Column) -> bool:
    scores = _scores(column)
    return scores is not None and not ((scores < 0) | (scores > 1)).any() and not np.isnan(scores).all()


def _is_cut_from(decision: Column, score: Column) -> bool:
    """Whether a column of two values is a score cut at a threshold."""
    scores = _scores(score)
    if scores is None or len(decision.distinct) != 2:
        return False
    first, second = (
        scores[decision.sampled_keys.eq_missing(value).to_numpy() & ~np.isnan(scores)] for value in decision.distinct
    )
    return min(len(first), len(second)) >= 3 and (first.max() <= second.min() or second.max() <= first.min())


def _why_scores(draft: Draft, *, one_for_each_example: bool) -> str | None:
    """Why a table that hangs from another holds a model's output. Less is needed with a row for each example."""
    features = [column for column in draft.features if len(column.distinct) > 1]
    if not 0 < len(features) <= _MOST_SCORE_COLUMNS:
        return None
    chances = [column for column in features if _is_chance(column)]
    for column in features:
        is_sure = chances or one_for_each_example or squash(column.name) == "prediction"
        if is_sure and _PREDICTION.search(squash(column.name)):
            return f"{column.name} is named as a model's output"
    if len(features) > _FEW_SCORE_COLUMNS:
        return None
    for score, decision in permutations(features, 2):
        if (one_for_each_example or score in chances) and _is_cut_from(decision, score):
            return f"{decision.name} is {score.name} cut at a threshold"
    named = any(_SCORE.search(squash(name)) for name in (draft.name, *(column.name for column in chances)))
    if chances and named and (one_for_each_example or not draft.time):
        return f"it holds little but {chances[0].name}, which runs from 0 to 1, and is named as a score"
    if chances == features and len(features) == 1 and one_for_each_example and not draft.time:
        return f"it holds nothing but {chances[0].name}, which runs from 0 to 1, for each example"
    return "it is named so" if _PREDICTION.search(squash(draft.name)) else None


def _subjects(database: Database) -> set[str]:
    """The tables that the examples are rows of, or are about."""
    if database.examples is None:
        return set()
    if database.examples in database.drafts.values():
        return {database.examples.name}
    return {link.table for link in database.examples.links}


def find_score_tables(database: Database) -> dict[str, Hidden]:
    """The tables that hold a model's scores, which are left out whole."""
    subjects = _subjects(database)
    tables = {}
    for name, draft in database.drafts.items():
        # Two tables with the same key may have been linked either way round.
        twins = {child.name for child, link in database.children[name] if link.columns == child.key}
        is_leaf = len(twins) == len(database.children[name]) and bool(draft.links or twins)
        is_wanted = draft.kept or draft.singled_out or "known" in draft.stated.declined
        if name in subjects or not is_leaf or is_wanted:
            continue
        extended = twins | {link.table for link in draft.links if not draft.columns[link.columns[0]].repeats}
        if evidence := _why_scores(draft, one_for_each_example=bool(extended & subjects)):
            remedy = f"To undo that, give {argument('keep', draft.features[-1].place)}."
            what = "taken for a model's scores and never read"
            tables[name] = Hidden(place=name, what=what, evidence=evidence, remedy=remedy)
    return tables


def hide_score_columns(draft: Draft) -> None:
    """Scores that were written back beside other columns are told by their names, with values to match."""
    features = draft.features
    for column in (column for column in features if _PREDICTION.search(squash(column.name))):
        partners = [other for other in features if _is_cut_from(column, other) or _is_cut_from(other, column)]
        if partners or _is_chance(column) or squash(column.name) == "prediction":
            for score in (column, *partners):
                draft.hide(score.name, f"{column.name} is a model's output", undated_too=True)
