"""Which labelled rows train the model, which choose its epoch, and which it never meets."""

from dataclasses import dataclass, field

import numpy as np

from propsage.errors import DataError, Note
from propsage.graph import NEVER, UNPLACED


@dataclass(frozen=True, eq=False)
class Split:
    train: np.ndarray  # int64, rows of the labelled frame, in an order that does not depend on the file's
    validation: np.ndarray
    method: str
    fold: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # the test rows of a cross-validation


def settled(
    times: np.ndarray, known: np.ndarray | None, delay: int, newest: int, place: str, notes: list[Note]
) -> np.ndarray:
    """Whether each labelled row has a time, and is old enough for its label to be final.

    Young rows go whatever their label, since keeping only the positives among them would bias the model.
    """
    placed = times != UNPLACED
    if unplaced := int(np.sum(~placed)):
        notes.append(
            Note("dropped", place, f"{unplaced:,} labelled rows have no time, and are not trained on", unplaced)
        )
    young = times + delay > newest
    if known is not None:
        # Where only some labels have a time, as with chargebacks, the rest mean "nothing so far".
        timed = placed & (known != NEVER)
        if timed.any() and not timed[placed].all():
            wait = np.quantile((known - times)[timed], 0.95, method="higher")
            young = times + wait > max(newest, known[timed].max())
    if count := int(np.sum(young & placed)):
        text = f"{count:,} labels are so recent that they could still turn, and are not trained on"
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
    if not len(tested) or len(rest) < 3:
        raise DataError(f"There are too few labelled rows, or distinct times, for {count} folds. Ask for fewer.")
    return rest, tested


def split(rows: np.ndarray, given: np.ndarray, times: np.ndarray, strata: np.ndarray, share: float, seed: int) -> Split:
    """Hold out some of `rows`, which are in order of time: those `given`, or else the newest, or else at random."""
    if (held := given[rows]).any():
        return Split(rows[~held], rows[held], "as the labels file gives it")
    instants = times[rows]
    if instants[0] != instants[-1]:
        cutoff = instants[max(0, round(len(rows) * (1 - share)) - 1)]
        held = instants > cutoff if cutoff < instants[-1] else instants == cutoff
        return Split(rows[~held], rows[held], "by time, with the newest rows held out")
    generator, strata = np.random.default_rng(seed), strata[rows]
    for stratum in np.unique(strata):
        members = generator.permutation(np.flatnonzero(strata == stratum))
        held[members[: min(max(1, round(len(members) * share)), len(members) - 1)]] = True
    if not held.any():
        held[generator.integers(len(rows))] = True
    return Split(rows[~held], rows[held], "at random")
