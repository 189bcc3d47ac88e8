"""The rows that belong to some entities, found along links in a graph."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage.graph import ALWAYS, NEVER, Graph, Layout, Visibility
from propsage.query.terms import Path, Step

LATEST = NEVER + 1  # a time from which every row is seen, in its newest version


@dataclass(frozen=True, eq=False)
class Reached:
    """Each row once for each entity that it belongs to, entity by entity."""

    entities: np.ndarray  # int32 [rows]: places among the entities that were asked about
    nodes: np.ndarray  # int32 [rows]
    visible: np.ndarray  # int64 [rows]: when the row, and the links that lead to it, were all known


def link_number(layout: Layout, step: Step) -> int:
    table = layout.numbers[step.table]
    return next(at for at, link in enumerate(layout.links) if (link.table, link.name) == (table, step.link))


def parents(graph: Graph, step: Step, nodes: np.ndarray, nows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places among the nodes of the rows that fill a link as of their times, and the nodes that those name."""
    links = Visibility(layout=graph.layout).parents(graph, nodes, nows)
    links = links.filter(links.slots == link_number(graph.layout, step))
    return links.rows, links.values


def reach(graph: Graph, entities: np.ndarray, path: Path) -> Reached:
    reached = Reached(np.arange(len(entities), dtype=np.int32), entities, np.full(len(entities), ALWAYS))
    for step in path:
        if step.down:
            places, nodes, visible = _children(graph, step, reached.nodes)
        else:
            places, nodes = parents(graph, step, reached.nodes, np.full(len(reached.nodes), LATEST))
            visible = graph.reader(nodes).get("visible") if step is path[-1] else np.full(len(nodes), ALWAYS)
        reached = Reached(reached.entities[places], nodes, np.maximum(reached.visible[places], visible))
        if len(path) > 1:
            reached = _distinct(reached)
    return reached


def _children(graph: Graph, step: Step, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    layout = graph.layout
    link = link_number(layout, step)
    others = tuple(at for at, relation in enumerate(layout.relations) if relation.link != link)
    runs = Visibility(layout=layout, ignored=others).children(graph, nodes, np.full(len(nodes), LATEST))
    places = runs.items.repeat(runs.counts)
    owners = graph.newest(runs, runs.counts)[1]
    visible = graph.reader(owners).get("visible")
    newest = graph.versions_at(owners)
    # An edge never ends, so a row whose link was corrected would otherwise belong to both parents.
    changed = np.flatnonzero(newest != owners)
    holders, named = parents(graph, step, newest[changed], np.full(len(changed), LATEST))
    is_kept = newest == owners
    is_kept[changed[holders[named == nodes[places[changed[holders]]]]]] = True
    return places[is_kept], newest[is_kept], visible[is_kept]


def _distinct(reached: Reached) -> Reached:
    frame = pl.DataFrame({"entity": reached.entities, "node": reached.nodes, "visible": reached.visible})
    frame = frame.group_by("entity", "node", maintain_order=True).min()
    return Reached(*(column.to_numpy(writable=True) for column in frame))
