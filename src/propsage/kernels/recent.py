"""The newest rows around one anchor, laid out column by column.

Examples that share an anchor come one after another, oldest first, and see nearly the same rows. So each row is read
from the graph once, and the columns slide forward as time passes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.anchors import Values, label_output, layer_of
from propsage.kernels.launch import kernel
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Entries, Layers, row_of
from propsage.kernels.visibility import (
    NEVER,
    UNKNOWN,
    Rule,
    first_version,
    link_is_shown,
    row_is_visible,
    version_in_force,
)


class Wanted(NamedTuple):
    """What is read of each row."""

    cell_columns: ndarray  # int64 [slots]: a column of `values`, or -1
    link_columns: ndarray  # int64 [links]: a column of `parents`, or -1
    outputs: int  # of the label, which take the first columns of `values`; 0 if it is not read
    values: int  # how many columns are in use
    parents: int  # likewise


@by_reference
class Recent(NamedTuple):
    """Room for the rows. It fills from its end, so that the newest row comes first."""

    nodes: ndarray  # int32 [room]: each row's first version, or -1 if the row may not be read
    versions: ndarray  # int32 [room]: the version in force
    times: ndarray  # int64 [room]
    label_times: ndarray  # int64 [room], NEVER where there is no label
    values: ndarray  # float64 [columns, room], NaN where there is none
    parents: ndarray  # int32 [columns, room], -1 where there is none


@kernel
def _read_cells(wanted: Wanted, cells: Entries, row: int, values: ndarray, at: int) -> None:
    for entry in range(cells.offsets[row], cells.offsets[row + 1]):
        column = wanted.cell_columns[cells.slots[entry]]
        if column < 0:
            continue
        if math.isnan(values[column, at]):
            values[column, at] = cells.values[entry]
        else:  # a text's rare words share a slot
            values[column, at] += cells.values[entry]


@kernel
def read_rows(
    wanted: Wanted,
    rule: Rule,
    graph: Layers,
    base: Values,
    overlay: Values,
    nodes: ndarray,
    may_be_hidden: bool,
    now: int,
    recent: Recent,
    first: int,
) -> bool:
    """Lay out some rows from place `first` on. Returns whether every later example will see them as they are now.

    Whether a label or a date is known yet is left to whoever reads the columns.
    """
    stop = first + len(nodes)
    recent.values[: wanted.values, first:stop] = math.nan
    recent.parents[: wanted.parents, first:stop] = -1
    has_versions = len(graph.base.versions.slots) + len(graph.overlay.versions.slots) > 0
    is_final = True
    for at in range(first, stop):
        node = version = nodes[at - first]
        recent.nodes[at] = -1
        recent.times[at] = UNKNOWN
        recent.label_times[at] = NEVER
        if may_be_hidden:
            rows, row = row_of(graph, node)
            if not row_is_visible(rule, rows, row, now, now):
                is_final = False
                continue
        if has_versions:
            node = first_version(graph, node)
            version = version_in_force(graph, node, now)
            is_final &= version == version_in_force(graph, node, np.int64(NEVER))
        rows, values, row = layer_of(graph, base, overlay, version)
        recent.nodes[at] = node
        recent.versions[at] = version
        recent.times[at] = rows.time[row]
        if wanted.values > wanted.outputs:
            _read_cells(wanted, values.cells, row, recent.values, at)

        if wanted.outputs and values.labels.offsets[row] < values.labels.offsets[row + 1]:
            recent.label_times[at] = values.label_time[row]
            for output in range(wanted.outputs):
                recent.values[output, at] = label_output(values.labels, row, output)

        if wanted.parents:
            for entry in range(rows.links.offsets[row], rows.links.offsets[row + 1]):
                link = rows.links.slots[entry]
                if wanted.link_columns[link] < 0:
                    continue
                if rule.late[link] and not link_is_shown(rule, graph, link, rows.links.values[entry], now):
                    is_final = False
                else:
                    recent.parents[wanted.link_columns[link], at] = rows.links.values[entry]
    return is_final
