"""What drift is measured against. A model of format 1 stored no such thing, so its own rows stand in."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from propsage import scoring
from propsage.bundle import Bundle, Profile
from propsage.evaluation.profiling import fit_profile, in_order, in_periods
from propsage.evaluation.readings import Readings
from propsage.sampling import Examples

_SCORED_PERIODS = 10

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
    newest = typical_examples(bundle)
    scores = scoring.score(bundle, bundle.graph, newest.take(in_periods(len(newest), _SCORED_PERIODS)))
    return fit_profile(bundle.description, bundle.graph, _remembered_examples(bundle), scores)


def typical_examples(bundle: Bundle) -> Examples:
    """The newest of the remembered examples, in place of the validation rows."""
    examples = _remembered_examples(bundle)
    return examples.take(slice(int(len(examples) * (1 - bundle.description.settings.validation)), None))


def _remembered_examples(bundle: Bundle) -> Examples:
    """Those that have a label."""
    rows = bundle.graph.base
    nodes = np.flatnonzero((rows.table == bundle.description.table) & (rows["labels"].lengths > 0))
    return in_order(bundle.description, bundle.graph, nodes)
