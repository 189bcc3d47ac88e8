"""The data's clock: the time of the newest example that has been scored and stored, outliers aside.

A write arrives at this time, so no example that was scored before it can read it. The machine's own clock would not do:
rows that are replayed in order would then all be late, and could never score as they do in a batch.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Self

import numpy as np

from propsage.bundle import Bundle
from propsage.graph import ALWAYS, UNKNOWN, UNPLACED

_KEPT = 32  # recent examples
_KEPT_FROM_A_REQUEST = 8
_FEWEST_TO_AGREE = 3
_HALF_A_YEAR = 183 * 86_400_000_000
_MOST_SAMPLED = 100_000


@dataclass(frozen=True)
class Clock:
    """Reads the time from the recent examples, which the store keeps.

    An example that leaps too far ahead is an outlier until most recent examples agree with it. One that is misdated by
    less holds the clock only while it is recent.
    """

    history_end: int  # where the model's own rows stop
    longest_leap: int
    steps: bool = True  # if not, times are microseconds, and nothing makes one far in the future credible

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        """A leap may be as long as the history. In a history of years, it may be half a year, or a tenth of it."""
        times = bundle.graph.base.time
        times = _instants(times[:: 1 + len(times) // _MOST_SAMPLED])
        if not len(times):
            return cls(history_end=0, longest_leap=UNKNOWN)
        start, end = np.quantile(times, [0.01, 0.99], method="nearest").tolist()
        leap = end - start
        if not bundle.description.steps:
            leap = min(leap, max(_HALF_A_YEAR, leap // 10))
        return cls(history_end=end, longest_leap=leap, steps=bundle.description.steps)

    def now(self, recent: Sequence[int]) -> int:
        """The arrival of the next write, or ALWAYS if no example has come before it."""
        usual = self.history_end
        if len(recent) >= _FEWEST_TO_AGREE:
            usual = max(usual, median_low(recent))
        return max((example for example in recent if example <= usual + self.longest_leap), default=ALWAYS)

    def after(self, recent: Sequence[int], times: np.ndarray) -> list[int]:
        """The recent examples once these are among them. A backfill of older ones does not turn the clock back."""
        oldest = min(recent) if len(recent) >= _FEWEST_TO_AGREE else ALWAYS
        ceiling = UNKNOWN if self.steps else max(self.history_end, time.time_ns() // 1000) + self.longest_leap
        later = sorted(example for example in _instants(times).tolist() if oldest <= example <= ceiling)
        return [*recent, *later[-_KEPT_FROM_A_REQUEST:]][-_KEPT:]


def _instants(times: np.ndarray) -> np.ndarray:
    return times[(times > UNPLACED) & (times < UNKNOWN)]
