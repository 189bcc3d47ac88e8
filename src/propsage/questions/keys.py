"""Keys as the user gave them. A graph holds only digests, so a model keeps those that its answers name."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from propsage import ingest, sources, values
from propsage.ingest import Received
from propsage.schema import Link, Schema

NODE = "propsage node"  # the column beside the user's keys


def keyed_nodes(received: Received, schema: Schema, name: str, key: Sequence[str]) -> pl.DataFrame | None:
    """The keys that some frames hold for one table, with NODE; None if they hold none.

    A table with no key has its rows' numbers instead, and one made from values has those of its links, named `key`.
    """
    layout = received.graph.layout
    table = layout.numbers[name]
    if name in schema.tables:
        frame = received.frames.get(name)
        if frame is None:
            return None
        own = schema.tables[name].key
        keys = frame[list(own)] if own else pl.DataFrame({"row": np.arange(frame.height)})
        return keys.with_columns(pl.Series(NODE, received.nodes[table]))
    pieces = []
    for link in layout.links:
        child = layout.tables[link.table].name
        if link.parent == table and child in received.frames:
            spelling = schema.tables[child].formats.get(link.columns[0]) if link.many else None
            given = values.link_values(received.frames[child], link.source, spelling)[1]
            pieces.append(pl.DataFrame({new: given[old] for old, new in zip(link.columns, key, strict=True)}))
    if not pieces:
        return None
    keys = pl.concat(pieces, how="vertical_relaxed")
    keys = keys.filter(values.as_keys(keys, key).is_not_null())
    nodes = received.graph.find(ingest.key_digests(values.as_keys(keys, key), layout.tables[table]))
    keys = keys.with_columns(pl.Series(NODE, nodes)).filter(nodes >= 0)
    return keys.unique(NODE, keep="first", maintain_order=True)


def every_key(
    kept: Mapping[str, pl.DataFrame], received: Received, schema: Schema, name: str, key: str
) -> pl.DataFrame:
    """The key and NODE of each of a table's rows that is remembered or has just come, and has not been deleted."""
    arrivals = (one for one in (received.before, received) if one is not None)
    new = [keyed_nodes(one, schema, name, (key,)) for one in arrivals]
    parts = [part.rename({part.columns[0]: key}) for part in (kept[name], *new) if part is not None]
    keys = stacked(parts).unique(NODE, keep="first", maintain_order=True)
    if name in schema.tables:
        keys = keys.filter(received.graph.has_rows(keys[NODE].to_numpy(writable=True)))
    return keys


def keys_of(keys: pl.DataFrame, nodes: np.ndarray) -> pl.Series:
    """Each node's key or null, from a frame of one column of keys that is in order of NODE."""
    known = keys[NODE].to_numpy()
    places = known.searchsorted(nodes)
    is_found = places < len(known)
    is_found[is_found] = known[places[is_found]] == nodes[is_found]
    return keys.to_series().gather(places if is_found.all() else pl.Series(places).set(pl.Series(~is_found), None))


def known_keys(kept: Iterable[pl.DataFrame], received: Received, schema: Schema, wanted: np.ndarray) -> dict[int, str]:
    """The keys, as text, of those wanted nodes that are among a model's `kept` keys or the frames' rows."""
    given = (keyed_nodes(received, schema, name, ()) for name in received.frames if schema.tables[name].key)
    spelt: dict[int, str] = {}
    for keys in (*kept, *given):
        if keys is not None and len(keys := keys.filter(pl.col(NODE).is_in(wanted.tolist()))):
            texts = values.as_keys(keys, keys.drop(NODE).columns).str.replace_all(values.KEY_SEPARATOR, ", ")
            spelt |= zip(keys[NODE], texts, strict=True)
    return spelt


def key_origins(
    named: Iterable[Link], kept: Mapping[str, pl.DataFrame], schema: Schema
) -> dict[str, sources.KeyOrigin]:
    """For each column by which answers name a row, the column of the data that it came from, and its type at fit."""
    origins = {}
    for link in named:
        table, columns = _key_columns(link.table, schema)
        dtypes = kept[link.table].drop(NODE).dtypes if link.table in kept else [pl.String()] * len(columns)
        for name, column, dtype in zip(link.columns, columns, dtypes, strict=False):
            origins[name] = sources.KeyOrigin(table, column, dtype)
    return origins


def _key_columns(table: str, schema: Schema) -> tuple[str, tuple[str, ...]]:
    """Where a table's keys are in the data. Those of a table that is made from values are in a link to it."""
    if table in schema.tables:
        return table, schema.tables[table].key
    links = ((name, link) for name, other in schema.tables.items() for link in other.links if link.table == table)
    return next(((name, link.columns) for name, link in links), (table, ()))


def stacked(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """Keys from several sources, in the type that the first gives them if the others fit it."""
    if len(parts) == 1:
        return parts[0]
    key = parts[0].columns[0]
    typed = [part.with_columns(pl.col(key).cast(parts[0][key].dtype, strict=False)) for part in parts]
    texts = [values.as_keys(part, [key]).alias(key) for part in parts]
    if all(text.equals(values.as_keys(part, [key])) for text, part in zip(texts, typed, strict=True)):
        return pl.concat(typed)
    return pl.concat(part.with_columns(text) for text, part in zip(texts, parts, strict=True))
