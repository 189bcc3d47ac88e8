"""Takes deleted rows out of what is saved: a model's folder, and snapshots of the graph."""

import glob
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from propsage import bundle, ingest
from propsage.arrays.digests import NO_TABLE, digest_keys, index_digests
from propsage.arrays.ragged import Ragged
from propsage.graph import Graph, Rows
from propsage.live.served import ServedModel, State
from propsage.questions import NODE
from propsage.report.page import render_page


def save_without(model: ServedModel, nodes: np.ndarray, folder: Path) -> np.ndarray:
    """Rewrite the model's folder without some rows. Every node keeps its number, so a graph that grew from it holds.

    Returns the bare keys that only those rows named, which are forgotten too.
    """
    whole = model.bundle.graph
    graph = ingest.remove_rows(whole, nodes).compacted()
    parents = np.unique(whole.reader(whole.with_versions(nodes)).get("links").values)
    orphans = parents[_is_unused(graph.base)[parents]]
    graph.base["partitions"][orphans] = -1
    graph = graph.with_attached(counts=graph.base["counts"].filter(~np.isin(graph.base["counts"].rows, orphans)))
    gone = np.concatenate([nodes, orphans])
    keys = {name: own.filter(~np.isin(own[NODE].to_numpy(), gone)) for name, own in model.bundle.keys.items()}
    smaller = replace(model.bundle, graph=anonymous(graph), keys=keys)
    page = render_page(model.report, smaller.description.input_schema)
    bundle.save(smaller, model.report, page, folder, over=model.stamp)
    return orphans


def under_smaller_model(model: ServedModel, orphans: np.ndarray, state: State) -> State:
    """The state with its rewritten model, and with the keys that it forgot as new to the graph as they are to it."""
    graph = state.graph
    nodes = graph.with_versions(orphans)
    rows = graph.reader(nodes).rows()
    partitions = np.full_like(rows["partitions"], -1)
    rows = rows.with_columns(partitions=partitions, counts=Ragged.empty(len(nodes), np.float32))
    return State(model, graph.with_rows(nodes, rows), state.bookmark)


def anonymous(graph: Graph, first: int = 0) -> Graph:
    """A compacted graph with no trace of the keys that nothing names any more, among the nodes from `first` on."""
    rows = graph.base
    unused = np.flatnonzero(_is_unused(rows) & (rows["partitions"] < 0).all(1) & (rows["counts"].lengths == 0))
    unused = unused[unused >= first]
    if not len(unused):
        return graph
    digests = rows.digest.copy()
    digests[unused] = digest_keys(pl.Series(unused).cast(pl.String), NO_TABLE)
    return Graph.frozen(graph.layout, rows.with_columns(digest=digests), index_digests(digests)[0], graph.edges)


def _is_unused(rows: Rows) -> np.ndarray:
    return rows.stub & (np.bincount(rows.links.values, minlength=len(rows)) == 0) & (rows["labels"].lengths == 0)


def remove_leftovers(folder: Path) -> bool:
    """Remove the drafts and superseded files of a model or a snapshot. False if some cannot go yet."""
    folder = folder.resolve()
    hidden = glob.escape(f".{folder.name}")
    # Format 1 kept these beside the folder. The one that was moved aside may hold the user's own files too.
    beside = [*folder.parent.glob(f"{hidden}.{'[0-9a-f]' * 8}.draft"), *folder.parent.glob(f"{hidden}.previous/graph")]
    for leftover in beside:
        with suppress(OSError):
            shutil.rmtree(leftover)
    return bundle.sweep(folder) and not any(leftover.exists() for leftover in beside)
