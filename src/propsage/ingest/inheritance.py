"""Times for the rows that have none of their own, which take those of their latest dated parent."""

import numpy as np

from propsage.arrays import spool
from propsage.errors import Note, plural
from propsage.graph import ALWAYS, NEVER, UNKNOWN, Graph, Visibility


def dependants(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Every version of the rows whose time comes from these nodes, at any remove."""
    layout = graph.layout
    reached = [nodes[:0]]
    if not layout.dating_order:
        return reached[0]
    other_links = tuple(at for at, relation in enumerate(layout.relations) if not layout.links[relation.link].dates)
    visibility = Visibility(layout=layout, ignored=other_links)
    while len(nodes):
        runs = visibility.children(graph, nodes, np.full(len(nodes), NEVER + 1))
        nodes = graph.with_versions(graph.newest(runs, runs.counts)[1])
        reached.append(nodes)
    return np.concatenate(reached)


def inherit_times(graph: Graph, nodes: np.ndarray, notes: list[Note]) -> None:
    """Date the undated children among some rows, in place. They must have just been written, and not be read yet."""
    layout = graph.layout
    if not layout.dating_order:
        return
    overlay = graph.overlay
    is_written = np.zeros(len(overlay), bool)
    for span in spool.spans(len(nodes)):
        is_written[graph.overlaid.searchsorted(graph.with_versions(nodes[span]))] = True
    for table in layout.dating_order:
        dates = np.array([link.dates for link in layout.links])
        children = np.flatnonzero(is_written & (overlay.table == table) & ~overlay.stub)
        waiting = 0
        for span in spool.spans(len(children)):
            rows = children[span]
            links = overlay.links.take(rows)
            links = links.filter(dates[links.slots])
            parents = graph.reader(links.values)
            times = np.full(len(rows), ALWAYS)
            visible = overlay.arrival[rows]
            np.maximum.at(times, links.rows, parents.get("time"))
            np.maximum.at(visible, links.rows, parents.get("visible"))
            overlay.time[rows] = times
            overlay.visible[rows] = visible
            waiting += int(np.sum(times >= UNKNOWN))
        if waiting:
            text = (
                f"{plural(waiting, 'row inherits', 'rows inherit')} a time that is missing, and can be seen by "
                "no dated example"
            )
            notes.append(Note("warning", layout.tables[table].name, text, waiting))
