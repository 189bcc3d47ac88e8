"""Which labelled rows train the model, which choose its epoch, and which it never meets."""

from dataclasses import dataclass

import numpy as np

from propsage.errors import Note
from propsage.graph import NEVER, UNPLACED
from propsage.prediction import VALIDATION


@dataclass(frozen=True, eq=False)
class Split:
    train: np.ndarray  # int64, rows of the labelled frame, in an order that does not depend on the file's
    validation: np.ndarray
    method: str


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


def split(
    rows: np.ndarray,
    parts: np.ndarray,
    times: np.ndarray,
    digests: np.ndarray,
    strata: np.ndarray,
    share: float,
    seed: int,
) -> Split:
    """Split the usable `rows`: as the user did, or else by time, or else at random within each stratum."""
    rows = rows[np.lexsort((digests[rows, 0], times[rows]))]
    if (held := parts[rows] == VALIDATION).any():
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
