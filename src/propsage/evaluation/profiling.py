"""Chooses the drift checks, and how far each share may move, from short periods all through a fit's rows.

A share that swings from period to period, as a temperature's does, gets wide limits, and a steady one narrow ones.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from propsage import questions, tasks
from propsage.arrays.ordering import order_by
from propsage.bundle import Check, Description, Profile
from propsage.evaluation.readings import EMPTY, Readings
from propsage.features import Encoder
from propsage.graph import UNPLACED, Graph
from propsage.sampling import Examples

FEWEST_ROWS = 20  # that a share is judged on
_PERIODS = 24
_PERIOD_ROWS = 200
_FEWEST_PERIODS = 4
_HORIZON_SHARE = 0.25  # of the time that the examples cover
_MOSTLY = 0.9  # of a table's rows; where fewer are examples, the others are measured too
_SEASONAL = 0.6  # a share that swings by this much is of a column that follows the calendar
_QUANTILES = 0, 0.1, 0.25, 0.75, 0.9, 1
_FAR = 3  # times the width of a number's range
_MARGIN = 0.1  # a share may pass the most that was seen by this,
_SWINGS = 1.5  # and by this many times its swing;
_COLLAPSE = 4  # but a steady one may not fall to less than one over this of the least that was seen
_STEADY = 3  # a share is steady if no period had less than one over this of the usual
_LEAST_EXPLAINED = 0.01  # of the labels' variance. Scores that vary less than this are mostly noise
_LARGEST = float(np.finfo(np.float64).max)


class _Share(NamedTuple):
    """A check, before it is measured."""

    place: str
    what: str
    reading: int
    counted: tuple[float, float] | None
    alarms: Literal["rise", "fall", "either"] = "rise"
    may_collapse: bool = False  # it or its complement may be small, and vanish from a batch for no bad reason
    settles: bool = False  # it starts from nothing with the history, so only the later periods count


def fit_profile(description: Description, graph: Graph, examples: Examples, scores: np.ndarray) -> Profile:
    """The checks for a model, from its examples, oldest first, and the scores of some held-out ones."""
    dated = description.encoding.dated and len(examples)
    horizon = int(np.ptp(examples.times) * _HORIZON_SHARE) if dated else 0
    readings = Readings(description)
    checks = []
    if size := _period_size(len(examples)):
        populations = [examples, *_with_unlabelled(description, graph, examples)]
        taken = [_read_periods(readings, graph, population, size, horizon) for population in populations]
        every = np.concatenate(taken)
        later = np.concatenate([periods[len(periods) // 2 :] for periods in taken]) if dated else every
        for share in (
            *_of_columns(readings, every),
            *_of_links(readings, horizon),
            *_of_ages(readings, every),
            *_of_times(readings),
        ):
            checks.append(_measured(share, (later if share.settles else every)[:, :, share.reading]))
    leading = tasks.leading_scores(description.task, scores)
    periods = _periods(len(leading), _period_size(len(leading)))
    checks += [_measured(share, leading[periods]) for share in _of_scores(readings, leading)]
    return Profile(horizon, tuple(filter(None, checks)))


def _with_unlabelled(description: Description, graph: Graph, examples: Examples) -> Iterator[Examples]:
    """All the rows of the examples' table, if many have no label. Those that have one may be of a special kind."""
    rows = graph.base
    nodes = np.flatnonzero((rows.table == description.table) & ~rows.stub & (rows.version_of < 0))
    if description.visibility.events and len(examples) < _MOSTLY * len(nodes):
        yield in_order(description, graph, nodes)


def in_order(description: Description, graph: Graph, nodes: np.ndarray) -> Examples:
    """Some rows of a compacted graph as examples, oldest first and then by digest, less any that lack their time."""
    examples = questions.examples_of(graph, description.table, nodes.astype(np.int32))
    order = order_by(examples.times, graph.base.digest[nodes, 0])
    return examples.take(order[examples.times[order] != UNPLACED])


def _read_periods(readings: Readings, graph: Graph, examples: Examples, size: int, horizon: int) -> np.ndarray:
    """float64 [periods, rows, readings]."""
    periods = _periods(len(examples), size)
    return readings.take(graph, examples.take(periods.ravel()), horizon, len(graph)).reshape(*periods.shape, -1)


def in_periods(count: int, most: int) -> np.ndarray:
    """The places, among `count` rows, of those in `most` periods."""
    return _periods(count, _period_size(count), most).ravel()


def _period_size(count: int) -> int:
    return min(_PERIOD_ROWS, count // _FEWEST_PERIODS)


def _periods(count: int, size: int, most: int = _PERIODS) -> np.ndarray:
    """int64 [periods, rows]: runs of consecutive places, spread evenly. A night's rows are as alike as these."""
    starts = np.linspace(0, count - size, min(most, count // size) if size else 0).astype(np.int64)
    return starts[:, None] + np.arange(size)


def _of_columns(readings: Readings, taken: np.ndarray) -> Iterator[_Share]:
    description = readings.description
    for reading, encoder in enumerate(readings.encoders):
        if encoder.calendar:
            continue
        place = f"{description.layout.tables[encoder.table].name}.{encoder.column}"
        yield _Share(place, "rows have it empty", reading, None)
        values = taken[:, :, reading]
        if not np.isfinite(values).any():
            continue
        if encoder.kind == "boolean":
            yield _Share(place, "values are true", reading, (1, 1), "either")
        elif encoder.kind == "category":
            yield from _of_categories(encoder, place, reading, values)
        elif encoder.kind == "number" or (encoder.kind == "date" and description.encoding.dated):
            yield from _of_numbers(description, encoder, place, reading, values)


def _of_categories(encoder: Encoder, place: str, reading: int, values: np.ndarray) -> Iterator[_Share]:
    """The values that training did not know, and the commonest one."""
    shares = [_Share(place, "values were rare or unseen in training", reading, (0, 0))]
    if slot := int(np.bincount(values[np.isfinite(values)].astype(np.int64)).argmax()):
        what = f"values are {encoder.vocabulary[slot - 1]!r}"
        shares.append(_Share(place, what, reading, (slot, slot), "either", may_collapse=True))
    yield from _unless_seasonal(shares, values)


def _unless_seasonal(shares: list[_Share], values: np.ndarray) -> list[_Share]:
    """A column that moves with the calendar, as a year or a month does, will go on to values that the fit never had."""
    swings = (np.ptp(own) for share in shares if len(own := _count(share, values)[0]))
    return [] if max(swings, default=0) > _SEASONAL else shares


def _of_numbers(
    description: Description, encoder: Encoder, place: str, reading: int, values: np.ndarray
) -> Iterator[_Share]:
    """Each end's tenth, the middle half, and what lies far outside the whole range, as a change of unit does."""

    def beyond(bound: float, side: Literal["above", "below"]) -> _Share:
        what = f"values are {side} {bound:,.6g}"
        if encoder.kind == "date":
            what = f"dates are {'more' if side == 'above' else 'less'} than {description.spell_span(bound)} old"
        end = float(np.nextafter(bound, _LARGEST if side == "above" else -_LARGEST))
        return _Share(place, what, reading, (end, _LARGEST) if side == "above" else (-_LARGEST, end))

    present = values[np.isfinite(values)].clip(-1e300, 1e300)
    least, low, first, third, high, greatest = np.quantile(present, _QUANTILES, method="nearest").tolist()
    middle = f"values are from {first:,.6g} to {third:,.6g}"
    if encoder.kind == "date":
        middle = f"dates are from {description.spell_span(first)} to {description.spell_span(third)} old"
    shares = [
        beyond(high, "above"),
        beyond(low, "below"),
        _Share(place, middle, reading, (first, third), may_collapse=True),
    ]
    yield from _unless_seasonal(shares, values)
    yield beyond(greatest + _FAR * (greatest - least), "above")
    yield beyond(least - _FAR * (greatest - least), "below")


def _of_links(readings: Readings, horizon: int) -> Iterator[_Share]:
    description = readings.description
    layout = description.layout
    old = f"keys were first met over {description.spell_span(horizon)} earlier" if horizon else "keys are known"
    for number, link in enumerate(layout.links):
        if link.category:
            continue
        place = description.place_of(link.table, link.name)
        dangling = int(readings.dangling[number])
        yield _Share(place, "rows have it empty", dangling, None)
        yield _Share(place, f"keys name no row of {layout.tables[link.parent].name}", dangling, (1, 1))
        yield _Share(place, "keys are new", int(readings.new[number]), (1, 1), settles=True)
        yield _Share(place, old, int(readings.old[number]), (1, 1), "fall", settles=True)


def _of_ages(readings: Readings, taken: np.ndarray) -> Iterator[_Share]:
    """A table whose feed has stopped grows old."""
    for table, reading in zip(readings.description.layout.tables, readings.ages.tolist(), strict=True):
        ages = taken[np.isfinite(taken[:, :, reading]), reading]
        if len(ages):
            bound = float(np.quantile(ages, 0.9))
            what = f"scored rows' newest row of it is over {readings.description.spell_span(bound)} old"
            yield _Share(table.name, what, reading, (bound + 1, _LARGEST))


def _of_times(readings: Readings) -> Iterator[_Share]:
    """A row with no time, or with one that is too late, is hidden from dated examples with all its columns."""
    description = readings.description
    for name, table in description.schema.tables.items():
        if table.time and description.encoding.dated:
            reading = int(readings.times[description.layout.numbers[name]])
            yield _Share(f"{name}.{table.time}", "rows have it empty", reading, None)
            yield _Share(f"{name}.{table.time}", "rows are later than the scored row", reading, (1, 1))


def _of_scores(readings: Readings, scores: np.ndarray) -> Iterator[_Share]:
    task = readings.description.task
    variance = task.variance * task.scale**2 if task.kind == "regression" else max(task.prior) * (1 - max(task.prior))
    if not len(scores) or scores.var() < _LEAST_EXPLAINED * variance:
        return
    bound = task.threshold if task.kind == "binary" else float(scores.mean() + scores.std() / 2)
    what = "rows are flagged" if task.kind == "binary" else f"scores are above {bound:,.3g}"
    yield _Share("scores", what, readings.score, (bound, _LARGEST), "either")


def _count(share: _Share, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From readings as [periods, rows]: the share in each period that has enough of them, and how many it has."""
    low, high = share.counted or (EMPTY, EMPTY)
    hits = ((values >= low) & (values <= high)).sum(1)
    totals = (np.isfinite(values) if share.counted else ~np.isnan(values)).sum(1)
    is_enough = totals >= FEWEST_ROWS
    return hits[is_enough] / totals[is_enough], totals[is_enough]


def _measured(share: _Share, values: np.ndarray) -> Check | None:
    """The check with its limits, or None if it could never raise an alarm."""
    shares, totals = _count(share, values)
    if not len(shares):
        return None
    least = 0.0 if share.alarms == "rise" else _lowest_allowed(shares, may_collapse=share.may_collapse)
    most = 1.0 if share.alarms == "fall" else 1 - _lowest_allowed(1 - shares, may_collapse=share.may_collapse)
    if (least, most) == (0, 1):
        return None
    return Check(
        place=share.place,
        what=share.what,
        reading=share.reading,
        counted=share.counted,
        usual=float(np.average(shares, weights=totals)),
        seen=(float(shares.min()), float(shares.max())),
        allowed=(least, most),
    )


def _lowest_allowed(shares: np.ndarray, *, may_collapse: bool) -> float:
    least = float(shares.min())
    collapsed = least / _COLLAPSE if least >= shares.mean() / _STEADY and not may_collapse else 0.0
    return max(least - _MARGIN - _SWINGS * float(np.ptp(shares)), collapsed)
