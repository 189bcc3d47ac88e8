"""What a model's drift checks are measured against. A model of format 1 stored none, so its own rows stand in."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from propsage import scoring
from propsage.bundle import Bundle, Profile
from propsage.evaluation.profiling import fit_profile, in_order
from propsage.evaluation.readings import Readings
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
    """Those that have a label."""
    rows = bundle.graph.base
    nodes = np.flatnonzero((rows.table == bundle.description.table) & (rows["labels"].lengths > 0))
    return in_order(bundle.description, bundle.graph, nodes)
