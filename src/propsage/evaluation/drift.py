"""Whether scored rows are still like those of the fit: their columns, their links and their scores.

A batch and the server count in the same way, and counts add up, so the server can judge its latest requests together.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage import tasks
from propsage.bundle import Bundle, Check, DriftReference, Profile
from propsage.errors import DriftError, Note
from propsage.evaluation.assessment import are_in_sample
from propsage.evaluation.profiling import FEWEST_ROWS
from propsage.evaluation.readings import EMPTY
from propsage.evaluation.references import profile_of, readings_of
from propsage.graph import Graph
from propsage.questions import Asked
from propsage.sampling import Examples

_MOST_READINGS = 4_000_000  # of a batch. A larger one is checked on a sample
_MOST_ROWS = 20_000
_BLOCK_ROWS = 250
_WINDOW_BLOCKS = 5
_SURPRISE = 14  # chance gives so large a share with a probability of at most e to the minus this
_RAREST = 0.005  # a share that no period had may still have been this


@dataclass(frozen=True, eq=False)
class Observed:
    """Counts of some scored rows."""

    scores: np.ndarray  # float64 [examples]: the probability of yes or of the likeliest class, or the prediction
    unseen: dict[str, int]  # per category column of the examples, the values that were rare or absent in training
    unknown: dict[str, int]  # per link from them, the keys that no earlier row had
    counts: np.ndarray  # int64 [2, checks]: the rows that each check counts, and those that it looks at


@dataclass(frozen=True)
class Alarm:
    """A column, a link, a table or the scores, whose rows are no longer like those of the fit."""

    place: str  # TABLE.COLUMN, a table, or "scores"
    text: str
    rows: int  # about how many are affected

    def as_note(self) -> Note:
        return Note("warning", self.place, f"drift: {self.text}", self.rows)


class DriftWindow:
    """The counts of a server's latest rows, which are between 1,000 and 1,250 unless they came in larger requests."""

    def __init__(self) -> None:
        self._blocks: deque[np.ndarray] = deque(maxlen=_WINDOW_BLOCKS)
        self._rows = _BLOCK_ROWS  # in the newest block

    def add(self, observed: Observed) -> None:
        if self._rows >= _BLOCK_ROWS:
            self._blocks.append(np.zeros_like(observed.counts))
            self._rows = 0
        self._blocks[-1] += observed.counts
        self._rows += len(observed.scores)

    def alarms_by_place(self, bundle: Bundle) -> dict[str, int]:
        """1 or 0 for every place that is checked."""
        alarms = find_drift(bundle, np.sum(self._blocks, 0)) if self._blocks else []
        return {check.place: 0 for check in profile_of(bundle).checks} | {alarm.place: 1 for alarm in alarms}


def observe(bundle: Bundle, graph: Graph, examples: Examples, scores: np.ndarray) -> Observed:
    """Count some scored examples, of which there is at least one."""
    description = bundle.description
    readings = readings_of(bundle)
    taken = _take(bundle, graph, examples)
    taken[:, readings.score] = tasks.leading_scores(description.task, scores)
    unseen = {
        encoder.column: int(np.sum(taken[:, reading] == 0))
        for reading, encoder in enumerate(readings.encoders)
        if encoder.table == description.table and encoder.kind == "category" and not encoder.calendar
    }
    unknown = {
        link.name: int(np.sum(taken[:, reading] == 1))
        for reading, link in zip(readings.new, description.layout.links, strict=True)
        if link.table == description.table and not link.category
    }
    return Observed(taken[:, readings.score].copy(), unseen, unknown, _count(profile_of(bundle), taken))


def find_drift(bundle: Bundle, counts: np.ndarray) -> list[Alarm]:
    """The alarms that a sum of `Observed.counts` raises: one for each place, those that affect the most rows first."""
    checks = zip(profile_of(bundle).checks, *counts.tolist(), strict=True)
    alarms = [_alarm(check, hits, total) for check, hits, total in checks if _has_drifted(check, hits, total)]
    worst: dict[str, Alarm] = {}
    for alarm in sorted(alarms, key=lambda alarm: -alarm.rows):
        worst.setdefault(alarm.place, alarm)
    return list(worst.values())


def watched(
    bundle: Bundle, asked: Asked, pieces: Iterable[pl.DataFrame], notes: list[Note], *, fail: bool
) -> Iterator[pl.DataFrame]:
    """The pieces of a batch of answers, with a note for each alarm or, with `fail`, a `DriftError`.

    Columns and links are checked before the first piece, and scores after the last. So a writer that commits only once
    it has had them all leaves its output as it was.
    """
    if len(asked.examples) < FEWEST_ROWS:
        yield from pieces
        return
    profile = profile_of(bundle)
    readings = readings_of(bundle)
    is_fitted = are_in_sample(bundle, asked.examples)
    later = np.flatnonzero(~is_fitted)  # the fit's own rows would only hide what has happened to these
    picks = _sample(bundle, later if len(later) >= FEWEST_ROWS else np.arange(len(is_fitted)))
    taken = _take(bundle, asked.graph, asked.examples.take(picks))
    taken[np.ix_(is_fitted[picks], [*readings.new, *readings.old])] = np.nan  # every key was new once
    _sound(find_drift(bundle, _count(profile, taken)), notes, fail=fail)
    if not any(check.reading == readings.score for check in profile.checks):  # as for a ranking
        yield from pieces
        return
    scores = []
    for piece in pieces:
        scores.append(piece[tasks.output_names(bundle.description.task)].to_numpy().max(1))
        yield piece
    taken = readings.blank(len(picks))
    taken[:, readings.score] = np.concatenate(scores)[picks]
    _sound(find_drift(bundle, _count(profile, taken)), notes, fail=fail)


def drift_reference(bundle: Bundle, examples: Examples, scores: np.ndarray) -> DriftReference:
    """What the server's metrics are shown beside, from the validation rows."""
    picks = _sample(bundle, np.arange(len(examples)))
    observed = observe(bundle, bundle.graph, examples.take(picks), scores[picks])
    leading = tasks.leading_scores(bundle.description.task, scores)
    bounds = np.unique(np.quantile(leading, [*np.arange(1, 10) / 10, 0.95, 0.99]))
    shares = np.bincount(bounds.searchsorted(leading), minlength=len(bounds) + 1) / len(examples)
    return DriftReference(
        bounds=tuple(bounds.tolist()),
        shares=tuple(shares.tolist()),
        unseen={name: count / len(observed.scores) for name, count in observed.unseen.items()},
        unknown={name: count / len(observed.scores) for name, count in observed.unknown.items()},
    )


def _sample(bundle: Bundle, places: np.ndarray) -> np.ndarray:
    """As many of the places as can be checked at once, evenly spread."""
    most = min(_MOST_ROWS, _MOST_READINGS // (len(readings_of(bundle)) + len(profile_of(bundle).checks)))
    return places[:: -(-len(places) // most)]


def _take(bundle: Bundle, graph: Graph, examples: Examples) -> np.ndarray:
    """A model that was exported without its rows takes the data's for its own."""
    return readings_of(bundle).take(graph, examples, profile_of(bundle).horizon, len(bundle.graph) or len(graph))


def _count(profile: Profile, taken: np.ndarray) -> np.ndarray:
    readings, lows, highs = profile.arrays
    values = taken[:, readings]
    looked_at = (values > EMPTY) | ((values == EMPTY) & (lows == EMPTY))
    return np.stack([((values >= lows) & (values <= highs)).sum(0), looked_at.sum(0)])


def _has_drifted(check: Check, hits: int, total: int) -> bool:
    """Whether the share is past its limit, and further from the fit's nearest period than chance would take it."""
    if total < FEWEST_ROWS or check.allowed[0] <= (share := hits / total) <= check.allowed[1]:
        return False
    nearest = min(max(check.seen[int(share > check.usual)], _RAREST), 1 - _RAREST)
    sides = (share, nearest), (1 - share, 1 - nearest)
    return total * sum(now * math.log(now / then) for now, then in sides if now) > _SURPRISE  # Chernoff's bound


def _alarm(check: Check, hits: int, total: int) -> Alarm:
    text = f"{_percent(hits / total)} of {total:,} {check.what}, against {_percent(check.usual)} in the fit"
    return Alarm(check.place, text, round(abs(hits - check.usual * total)))


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def _sound(alarms: list[Alarm], notes: list[Note], *, fail: bool) -> None:
    if alarms and fail:
        lines = [f"  {alarm.place}: {alarm.text}" for alarm in alarms]
        raise DriftError("\n".join(["The data has drifted from that of the fit, so no score is given.", *lines]))
    notes += [alarm.as_note() for alarm in alarms]
