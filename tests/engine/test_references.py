"""Records that kernels take by address."""

from typing import NamedTuple

import numba
import numpy as np

from propsage.kernels.references import by_reference


@by_reference
class Inner(NamedTuple):
    values: np.ndarray
    scale: float


@by_reference
class Outer(NamedTuple):
    first: Inner
    second: Inner
    out: np.ndarray
    is_added: bool


@numba.njit(_nrt=False)
def _scaled(inner, at):
    return inner.values[at] * inner.scale


@numba.njit(_nrt=False)
def _combine(outer):
    for at in range(len(outer.out)):
        for inner in (outer.first, outer.second):
            outer.out[at] += _scaled(inner, at) if outer.is_added else -_scaled(inner, at)


def test_nested_records_are_read_and_their_arrays_written():
    first = Inner(np.arange(3.0), 2.0)
    second = Inner(np.ones(3), 10.0)
    for is_added, wanted in ((True, [10, 12, 14]), (False, [-10, -12, -14])):
        out = np.zeros(3)
        _combine(Outer(first, second, out, is_added))
        assert out.tolist() == wanted
    assert len(_combine.signatures) == 1


def test_fields_of_other_types_get_code_of_their_own():
    for dtype in (np.float32, np.int64):
        assert _scaled(Inner(np.array([1, 2], dtype), 1.5), 1) == 3
