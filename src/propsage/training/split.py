"""Which labelled rows train the model, which choose its epoch, and which it never meets."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from propsage.errors import DataError, Note, plural
from propsage.graph import NEVER, UNPLACED

Method = Literal["time", "random", "given"]

_FEWEST_TRAINED = 3
_LEAST_SHARE_TRAINED = 0.1  # of the labelled rows; the gap may not leave fewer
_ENOUGH_VALIDATION = 100_000  # rows, if they hold this many of the rarest class
_ENOUGH_OF_A_CLASS = 5000


def _no_rows() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    """Each part is int64 rows of the labelled frame, in an order that does not depend on the file's."""

    method: Method
    train: np.ndarray
    validation: np.ndarray
    gap: np.ndarray = field(default_factory=_no_rows)  # earlier than the validation rows, but labelled only after them
    test: np.ndarray = field(default_factory=_no_rows)  # of one fold of a cross-validation
    unsampled: np.ndarray = field(default_factory=_no_rows)  # every held-out row, if `validation` is a sample of them

    @property
    def held_out(self) -> np.ndarray:
        """The validation rows, or all those that they are a sample of."""
        return self.unsampled if len(self.unsampled) else self.validation

    @property
    def later(self) -> np.ndarray:
        """The rows that a refit adds to the training rows."""
        return np.concatenate([self.gap, self.held_out])


def settling_times(times: np.ndarray, label_times: np.ndarray | None, delay: int) -> np.ndarray:
    """When each example's label became final.

    Where only some labels have a time, as with chargebacks, the rest mean "nothing so far". All are then given the
    same wait, since going by their own times would keep the positives and the negatives of different periods.
    """
    if label_times is None:
        return times + delay
    placed = times != UNPLACED
    timed = placed & (label_times != NEVER)
    if not timed.any():
        return times
    if timed[placed].all():
        return np.maximum(times, np.where(timed, label_times, times))
    return times + max(np.quantile(label_times[timed] - times[timed], 0.95, method="higher"), 0)


def usable(times: np.ndarray, settles: np.ndarray, end: int, place: str, notes: list[Note]) -> np.ndarray:
    """Whether each labelled row has a time, and a label that was final by the `end` of the data."""
    placed = times != UNPLACED
    if unplaced := int(np.sum(~placed)):
        notes.append(
            Note(
                "dropped",
                place,
                f"{plural(unplaced, 'labelled row has', 'labelled rows have')} no time, and cannot be trained on",
                unplaced,
            )
        )
    young = placed & (settles > end)
    if count := int(np.sum(young)):
        text = (
            f"{plural(count, 'label is', 'labels are')} not trained on, being so recent that the answer could "
            "still change"
        )
        notes.append(Note("dropped", place, text, count))
    return placed & ~young


def fold(
    rows: np.ndarray, times: np.ndarray, settles: np.ndarray, strata: np.ndarray, number: int, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fit on and those to test on: one of `count` stratified parts, or of periods in the later half.

    A period is tested by a model of the rows whose labels had settled before it began.
    """
    if times[rows[0]] == times[rows[-1]]:
        shuffled = np.random.default_rng(seed).permutation(rows)
        tested = shuffled[np.argsort(strata[shuffled], kind="stable")][number::count]
        rest = rows[~np.isin(rows, tested)]
    else:
        instants = np.unique(times[rows[len(rows) // 2 :]])
        period = np.array_split(instants, count)[number]
        tested = rows[np.isin(times[rows], period)]
        rest = rows[settles[rows] < period[0]] if len(period) else rows
    if not len(tested) or len(rest) < _FEWEST_TRAINED:
        raise DataError(f"There are too few labelled rows, or distinct times, for {count} folds. Ask for fewer.")
    return rest, tested


def by_time(
    rows: np.ndarray, times: np.ndarray, settles: np.ndarray, share: float, place: str, notes: list[Note]
) -> Split:
    """Hold out the newest of `rows`, which are in order of time, and train on those that were labelled before them.

    If that leaves too few to train on, the validation rows start later.
    """
    instants = times[rows]
    last_earlier = instants[max(0, round(len(rows) * (1 - share)) - 1)]
    later = instants[instants > last_earlier]
    start = later[0] if len(later) else instants[-1]
    needed = min(max(_FEWEST_TRAINED, round(len(rows) * _LEAST_SHARE_TRAINED)), int(np.sum(instants < start)))
    enough_settled = np.sort(settles[rows])[needed - 1] + 1
    if enough_settled > instants[-1]:
        text = (
            "labels take so long to be known that no gap fits between the training and the validation rows, so the "
            "validation figure may be too high. Fit on a longer period"
        )
        notes.append(Note("warning", place, text))
        return Split(method="time", train=rows[instants < start], validation=rows[instants >= start])
    start = instants[instants.searchsorted(max(start, enough_settled))]
    earlier = rows[instants < start]
    is_settled = settles[earlier] < start
    return Split(method="time", train=earlier[is_settled], validation=rows[instants >= start], gap=earlier[~is_settled])


def with_validation_sampled(split: Split, strata: np.ndarray, seed: int, place: str, notes: list[Note]) -> Split:
    """Validate on a random sample of the held-out rows, where they are more than the figures need."""
    held = split.validation
    rarest = np.unique(strata[held], return_counts=True)[1].min()
    count = max(_ENOUGH_VALIDATION, round(len(held) * _ENOUGH_OF_A_CLASS / rarest))
    if count >= len(held):
        return split
    text = f"the figures are from {count:,} of the {len(held):,} held-out rows, drawn at random"
    notes.append(Note("dropped", place, text, len(held) - count))
    picks = np.sort(np.random.default_rng(seed).choice(len(held), count, replace=False))
    return replace(split, validation=held[picks], unsampled=held)


def at_random(rows: np.ndarray, strata: np.ndarray, share: float, seed: int) -> Split:
    """Hold out a share of each class."""
    generator = np.random.default_rng(seed)
    strata = strata[rows]
    held = np.zeros(len(rows), bool)
    for stratum in np.unique(strata):
        members = generator.permutation(np.flatnonzero(strata == stratum))
        held[members[: min(max(1, round(len(members) * share)), len(members) - 1)]] = True
    if not held.any():
        held[generator.integers(len(rows))] = True
    return Split(method="random", train=rows[~held], validation=rows[held])
