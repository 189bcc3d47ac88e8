"""Statistics over each example's newest rows. Sums run in a fixed order, so every path gives identical bits.

Example i's rows are rows[offsets[i] : offsets[i + 1]], newest first, and `windows` gives rising counts of them.
"""

import math

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel


@kernel
def window_means(
    start: int,
    stop: int,
    offsets: ndarray,
    rows: ndarray,
    values: ndarray,
    ready: ndarray,
    nows: ndarray,
    windows: ndarray,
    out: ndarray,
) -> None:
    """out[example, column, window] = the mean of values[column, row], or NaN. NaN values are left out of it.

    A row that was not `ready` before the example's time is passed over, and takes no place in a window.
    """
    for example in range(start, stop):
        for column in range(len(values)):
            at, taken, filled, total = offsets[example], 0, 0, 0.0
            for window in range(len(windows)):
                while at < offsets[example + 1] and taken < windows[window]:
                    row = np.uint32(rows[at])
                    at += 1
                    if ready[row] < nows[example]:
                        taken += 1
                        if not math.isnan(values[column, row]):
                            total, filled = total + values[column, row], filled + 1
                out[example, column, window] = total / filled


@kernel
def window_links(
    start: int,
    stop: int,
    offsets: ndarray,
    rows: ndarray,
    parents: ndarray,
    own: ndarray,
    windows: ndarray,
    out: ndarray,
) -> None:
    """out[example, 0, window] = how many distinct parents the rows have; [example, 1, window], how many have `own`."""
    for example in range(start, stop):
        at = first = offsets[example]
        distinct = same = 0
        for window in range(len(windows)):
            while at < min(offsets[example + 1], first + windows[window]):
                parent = parents[rows[at]]
                if parent >= 0:
                    earlier = at - 1
                    while earlier >= first and parents[rows[earlier]] != parent:
                        earlier -= 1
                    distinct += earlier < first
                    same += parent == own[example]
                at += 1
            out[example, 0, window], out[example, 1, window] = distinct, same
