"""Reads the numbers that families of summaries keep for each node."""

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.rows import Entries, first_at_least, overlay_row


@kernel
def sum_counts(
    base: Entries,
    overlay: Entries,
    overlaid: ndarray,
    nodes: ndarray,
    folds: ndarray,
    lengths: ndarray,
    first: int,
    columns: ndarray,
    out: ndarray,
) -> None:
    """Add to out[item] its node's entries in the `lengths[item]` slots from `first` on. A node's slots rise.

    columns[fold, slot - first] is the column that an entry adds to, or -1 if readers in that fold pass over it.
    """
    for item in range(len(nodes)):
        place = overlay_row(overlaid, len(base.offsets) - 1, nodes[item])
        entries, row = (base, np.int64(nodes[item])) if place < 0 else (overlay, place)
        end = entries.offsets[row + 1]
        for at in range(first_at_least(entries.slots, entries.offsets[row], end, first), end):
            slot = entries.slots[at] - first
            if slot >= lengths[item]:
                break
            column = columns[folds[item], slot]
            if column >= 0:
                out[item, column] += entries.values[at]
