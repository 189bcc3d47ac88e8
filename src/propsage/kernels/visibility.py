"""The one rule of what an example may see. Every reader of a graph asks these functions, and compares no times itself.

An example has a time, `now`, and sees what became visible strictly before it. The one exception is for an example at
its own row's time: it also sees the rows of other tables that were written together with that row.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from propsage.kernels.launch import kernel
from propsage.kernels.references import by_reference
from propsage.kernels.rows import Layers, RowArrays, first_at_least, row_of

# Times at least this far from zero are markers, not instants. They are part of the model format.
TIMELESS = 2**62
ALWAYS = -TIMELESS  # an undated row
UNPLACED = ALWAYS + 1  # an example whose time is empty: it sees undated rows alone
UNKNOWN = TIMELESS  # a row whose time is empty
WHENEVER = UNKNOWN + 1  # an example of an undated question: it sees every row
NEVER = WHENEVER + 1  # a row or label that no other example sees


@by_reference
class Rule(NamedTuple):
    """A `Visibility`, as arrays."""

    open: ndarray  # bool [relations]: whether its edges are seen at all
    waits: ndarray  # int64 [relations]: how long after its row an edge is seen
    with_parent: ndarray  # bool [relations]: its rows are written together with their parent
    late_children: ndarray  # bool [relations]: it leads up a late link
    followed: ndarray  # bool [links]: whether a row sees this parent at all
    late: ndarray  # bool [links]: the link is empty until its parent is visible
    table: int  # the examples'
    own_instant: bool  # the examples are events, which other rows may be written together with
    label_delay: int


@kernel
def is_instant(now: int) -> bool:
    """Whether an example's time is a real one, and not a marker."""
    return UNPLACED < now < UNKNOWN


@kernel
def direct_limit(rule: Rule, graph: Layers, example: np.int32, now: int) -> int:
    """The time before which a row that links directly to or from the example's own must have become visible."""
    rows, row = row_of(graph, example)
    if rule.own_instant and rows.time[row] == now:
        return max(now, rows.visible[row]) + 1
    return now


@kernel
def row_is_visible(rule: Rule, rows: RowArrays, row: int, now: int, direct: int) -> bool:
    """Whether a row may be read. `direct` is the `direct_limit` for a row next to the example, and otherwise `now`."""
    if rows.visible[row] < now:
        return True
    return rows.visible[row] < direct and rows.time[row] <= now and rows.table[row] != rule.table


@kernel
def edge_limit(rule: Rule, relation: int, now: int, direct: int) -> int:
    """The time before which the row that makes an edge must have become visible. `direct` is as above."""
    if not rule.open[relation]:
        return ALWAYS
    return (direct if rule.with_parent[relation] else now) - rule.waits[relation]


@kernel
def children_limit(rule: Rule, graph: Layers, parent: np.int32, relation: int, now: int, direct: int) -> int:
    """`edge_limit` for the edges into one parent. A late link is as empty from this end as it is from the child's."""
    if rule.late_children[relation]:
        rows, row = row_of(graph, parent)
        if rows.visible[row] >= now:
            return ALWAYS
    return edge_limit(rule, relation, now, direct)


@kernel
def link_is_shown(rule: Rule, graph: Layers, link: np.int32, parent: np.int32, now: int) -> bool:
    """Whether a visible row shows its link to a parent. If not, the link reads as empty."""
    if not rule.late[link]:
        return rule.followed[link]
    rows, row = row_of(graph, parent)
    return rule.followed[link] and rows.visible[row] < now


@kernel
def _has_versions(graph: Layers) -> bool:
    return len(graph.base.versions.slots) + len(graph.overlay.versions.slots) > 0


@kernel
def first_version(graph: Layers, node: np.int32) -> np.int32:
    """The node that stands for a row in the graph, given that of any of its versions."""
    if not _has_versions(graph):
        return node
    rows, row = row_of(graph, node)
    return node if rows.version_of[row] < 0 else rows.version_of[row]


@kernel
def version_in_force(graph: Layers, node: np.int32, now: int) -> np.int32:
    """The node that holds a row's values as of a time: its newest version from before then, or else its first."""
    if not _has_versions(graph):
        return node
    node = first_version(graph, node)
    rows, row = row_of(graph, node)
    offsets, nodes, arrivals = rows.versions
    after = first_at_least(arrivals, offsets[row], offsets[row + 1], now)
    return nodes[after - 1] if after > offsets[row] else node


@kernel
def label_is_known(rule: Rule, time: int, label_time: int, now: int) -> bool:
    """Whether another example's label may be read, given that example's time and any time of the label's own."""
    is_past = max(label_time, time + rule.label_delay) < now
    is_undated = (time == ALWAYS) & (label_time == ALWAYS)  # a delay needs a time to count from
    return now == WHENEVER if is_undated else is_past


@kernel
def date_is_known(date: float, now: int) -> bool:
    """Whether a date in a column may be read. One that is still to come must look exactly like a missing one."""
    return is_instant(now) and date <= now


@kernel
def find_direct_limits(rule: Rule, graph: Layers, examples: ndarray, nows: ndarray, out: ndarray) -> None:
    for item in range(len(out)):
        out[item] = direct_limit(rule, graph, examples[item], nows[item])


@kernel
def find_visible(rule: Rule, graph: Layers, nodes: ndarray, nows: ndarray, directs: ndarray, out: ndarray) -> None:
    for item in range(len(out)):
        rows, row = row_of(graph, nodes[item])
        out[item] = row_is_visible(rule, rows, row, nows[item], directs[item])


@kernel
def find_versions(graph: Layers, nodes: ndarray, nows: ndarray, out: ndarray) -> None:
    for item in range(len(out)):
        out[item] = version_in_force(graph, nodes[item], nows[item])


@kernel
def find_known_labels(rule: Rule, times: ndarray, label_times: ndarray, nows: ndarray, out: ndarray) -> None:
    for item in range(len(out)):
        out[item] = label_is_known(rule, times[item], label_times[item], nows[item])


@kernel
def find_known_dates(dates: ndarray, nows: ndarray, out: ndarray) -> None:
    for item in range(len(out)):
        out[item] = date_is_known(dates[item], nows[item])
