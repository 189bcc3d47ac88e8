"""Stored cells, ages and degrees, turned into the weighted slots that the network reads."""

import math

from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.visibility import TIMELESS, date_is_known, is_instant

# How a slot's value is spread. One whose rule is zero is copied as it is.
SPREAD_NUMBER = 1
SPREAD_DATE = 2

_SPREAD, _IS_BENT, _CURVE, _CURVE_KNOTS = range(4)  # the columns of `rules`

KNOTS = 25  # quantiles kept per column, at normal scores from -3 to 3
NUMBER_BENDS = 7  # one per unit of normal score
AGE_BENDS = 17  # one per factor of four, from a second to a century
COUNT_BENDS = 9  # one per factor of two, from 1 to 256


@kernel
def _normal_score(value: float, curve: ndarray, knots: int) -> float:
    """Interpolate in `curve`, whose first row has rising values and whose second has their normal scores."""
    above = 0
    while above < knots and curve[0, above] < value:
        above += 1
    if above == 0 or above == knots:
        return float(curve[1, min(above, knots - 1)])
    share = (value - curve[0, above - 1]) / (curve[0, above] - curve[0, above - 1])
    return float(curve[1, above - 1] + share * (curve[1, above] - curve[1, above - 1]))


@kernel
def _write(slots: ndarray, values: ndarray, at: int, slot: int, value: float, position: float, bends: int) -> int:
    """Write `value`, then share a weight of one between the two bends on either side of `position`.

    Returns where the next entry goes.
    """
    slots[at] = slot
    values[at] = value
    if bends == 0:
        return at + 1
    position = min(max(position, 0.0), bends - 1.0)
    below = min(int(position), bends - 2)
    slots[at + 1] = slot + 1 + below
    values[at + 1] = below + 1 - position
    slots[at + 2] = slot + 2 + below
    values[at + 2] = position - below
    return at + 3


@kernel
def spread_features(
    cell_offsets: ndarray,
    cell_slots: ndarray,
    cell_values: ndarray,
    rules: ndarray,
    curves: ndarray,
    times: ndarray,
    nows: ndarray,
    age_slots: ndarray,
    age_bends: int,
    tick: int,
    count_offsets: ndarray,
    count_slots: ndarray,
    counts: ndarray,
    offsets: ndarray,
    slots: ndarray,
    values: ndarray,
) -> None:
    """Fill a sparse row per node, with at most three entries for each cell, each count and its age."""
    offsets[0] = 0
    at = 0
    for node in range(len(times)):
        for cell in range(cell_offsets[node], cell_offsets[node + 1]):
            slot = int(cell_slots[cell])
            value = cell_values[cell]
            bends = 0
            if rules[slot, _SPREAD] == SPREAD_DATE:
                if not date_is_known(value, nows[node]):
                    # A date that has not come yet must look exactly like one that is missing.
                    slot -= 1
                    value = 1.0
                else:
                    value = (times[node] if abs(times[node]) < TIMELESS else nows[node]) - value
            if rules[slot, _SPREAD]:
                value = _normal_score(value, curves[rules[slot, _CURVE]], rules[slot, _CURVE_KNOTS])
                bends = NUMBER_BENDS if rules[slot, _IS_BENT] else 0
            at = _write(slots, values, at, slot, value, value + 3, bends)
        if age_slots[node] >= 0 and is_instant(nows[node]) and abs(times[node]) < TIMELESS:
            age = max(nows[node] - times[node], 0) / tick
            position = min(math.log2(1 + age) / 2, AGE_BENDS - 1.0)
            at = _write(slots, values, at, int(age_slots[node]), (8 - position) / 4, position, age_bends)
        for run in range(count_offsets[node], count_offsets[node + 1]):
            position = min(math.log2(counts[run]), COUNT_BENDS - 1.0)
            at = _write(slots, values, at, int(count_slots[run]), (1 + position) / 3, position, COUNT_BENDS)
        offsets[node + 1] = at
