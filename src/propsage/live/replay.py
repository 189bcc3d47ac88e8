"""From a model and a store to the graph that holds them both. Starting, folding, a new model and `predict` share it."""

import sqlite3
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic_core import from_json

from propsage import ingest
from propsage.arrays.digests import digest_keys, index_digests
from propsage.bundle import Bundle, Description
from propsage.errors import Note, StoreError
from propsage.graph import Graph, Rows
from propsage.live.form import Form
from propsage.questions import NODE
from propsage.sources import store


def position(connection: sqlite3.Connection) -> int:
    """The id of the newest write."""
    return int(connection.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0])


def replay(
    form: Form, graph: Graph, connection: sqlite3.Connection, after: int, notes: list[Note]
) -> tuple[Graph, dict[str, pl.DataFrame], dict[int, np.ndarray]]:
    """The graph with what was written after a position; and the whole rows among that, with their nodes."""
    chunks = {
        name: [form.frame(name, rows) for rows in store.stored_rows(connection, name, "whole", after)]
        for name in form.fields
    }
    frames = {name: pl.concat(parts, rechunk=True) for name, parts in chunks.items() if parts}
    graph, nodes = prediction.receive(form.description, graph, frames, notes)
    for name in form.fields:
        for columns, patches in store.stored_patches(connection, name, after).items():
            graph = prediction.amend(form.description, graph, name, form.frame(name, patches, columns), notes)
    return graph, frames, nodes


def digests_of(description: Description, name: str, frame: pl.DataFrame) -> np.ndarray:
    """uint64 [rows, 2]: what the graph and the store know the frame's rows by."""
    table = description.schema.tables[name]
    return ingest.identify(frame, name, table, description.layout, description.question.hidden(name))


def new_digests(form: Form, connection: sqlite3.Connection) -> dict[int, bytes]:
    """By id, for the stored rows that this model knows by other digests than the last one did."""
    description, found = form.description, dict[int, bytes]()
    for name, (salt, old) in store.stored_tables(connection).items():
        new = description.schema.tables.get(name)
        if new is None or (salt, old.key or old) == (description.layout.numbers[name], new.key or new):
            continue
        query = "SELECT id, coalesce(whole, patch) FROM rows WHERE name = ? ORDER BY id"
        if not (rows := {number: from_json(text) for number, text in connection.execute(query, (name,))}):
            continue
        if old.key != new.key:
            raise StoreError(
                f"The stored rows of {name} have the key {'+'.join(old.key) or 'none'}, and this model's is "
                f"{'+'.join(new.key) or 'none'}. Fit with the same key, or choose another --store."
            )
        found |= zip(rows, map(bytes, digests_of(description, name, form.frame(name, [*rows.values()]))), strict=True)
    return found


def deleted_nodes(description: Description, graph: Graph, connection: sqlite3.Connection) -> np.ndarray:
    """The rows of a graph that the store says were deleted."""
    digests = [store.deleted_digests(connection, name, salt) for name, salt in description.layout.numbers.items()]
    nodes = graph.find(np.concatenate(digests))
    return nodes[prediction.has_rows(graph, nodes)]


def without_rows(bundle: Bundle, nodes: np.ndarray) -> tuple[Bundle, np.ndarray]:
    """The model less some remembered rows, and the bare keys that only they named, which are forgotten too."""
    graph = ingest.remove_rows(bundle.graph, nodes).compacted()
    parents = np.unique(bundle.graph.reader(nodes).get("links").values)
    orphans = parents[_is_unused(graph.base)[parents]]
    graph.base.parts[orphans] = -1
    keys = bundle.keys.filter(~np.isin(bundle.keys[NODE].to_numpy(), np.concatenate([nodes, orphans])))
    return replace(bundle, graph=anonymous(graph), keys=keys), orphans


def anonymous(graph: Graph) -> Graph:
    """A folded graph with no trace of the keys that nothing names any more."""
    rows = graph.base
    unused = np.flatnonzero(_is_unused(rows) & (rows.parts < 0).all(1))
    if not len(unused):
        return graph
    digest = rows.digest.copy()
    digest[unused] = digest_keys(pl.Series(unused).cast(pl.String), len(graph.layout.tables))
    return Graph.frozen(graph.layout, replace(rows, digest=digest), index_digests(digest)[0], graph.edges)


def _is_unused(rows: Rows) -> np.ndarray:
    return rows.stub & (np.bincount(rows.links.values, minlength=len(rows)) == 0) & (rows.labels.lengths == 0)
