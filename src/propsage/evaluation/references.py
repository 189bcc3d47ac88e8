"""What a model's drift checks are measured against. A model of format 1 stored none, so its own rows stand in."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from propsage import questions, scoring
from propsage.bundle import Bundle, Profile
from propsage.evaluation.profiling import fit_profile
from propsage.evaluation.readings import Readings
from propsage.graph import UNPLACED
from propsage.sampling import Examples

_SCORED = 1000  # of the newest remembered examples, in place of the validation rows

T = TypeVar("T")


def once_per_model(work: Callable[[Bundle], T]) -> Callable[[Bundle], T]:
    """Keep a function's result for as long as the model lives. The result must not refer to the bundle."""
    results: WeakKeyDictionary[Bundle, T] = WeakKeyDictionary()

    @wraps(work)
    def cached(bundle: Bundle) -> T:
        if bundle not in results:
            results[bundle] = work(bundle)
        return results[bundle]

    return cached


@once_per_model
def readings_of(bundle: Bundle) -> Readings:
    return Readings(bundle.description)


@once_per_model
def profile_of(bundle: Bundle) -> Profile:
    if bundle.profile is not None:
        return bundle.profile
    examples = _remembered_examples(bundle)
    scores = scoring.score(bundle, bundle.graph, examples.take(slice(-_SCORED, None)))
    return fit_profile(bundle.description, bundle.graph, examples, scores)


def with_references(bundle: Bundle) -> Bundle:
    """The model with all that it would otherwise work out from its rows, so that it can do without them."""
    return replace(bundle, profile=profile_of(bundle))


def _remembered_examples(bundle: Bundle) -> Examples:
    """Those that have a label, oldest first and then by digest."""
    rows = bundle.graph.base
    table = bundle.description.table
    nodes = np.flatnonzero((rows.table == table) & (rows["labels"].lengths > 0)).astype(np.int32)
    examples = questions.examples_of(bundle.graph, table, nodes)
    order = np.lexsort((rows.digest[nodes, 0], examples.times))
    return examples.take(order[examples.times[order] != UNPLACED])
