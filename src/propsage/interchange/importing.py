"""A `HeteroData` as tables: one per node type, keyed by index, and one per edge type."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from propsage.errors import DataError, Note, nearest, plural
from propsage.schema import STEPS, Kind, Link, Schema, TableSchema

KEY = "node"
_MASKS = {"train_mask": "train", "val_mask": "val", "test_mask": "test"}  # the later wins where two overlap
_NARROW = 3  # features this narrow become a column each, which lets an edge type with them stay edges


def is_hetero_data(data: Any) -> bool:
    """Whether this is a `HeteroData`, found out without importing PyG."""
    return any(
        kind.__name__ == "HeteroData" and kind.__module__.startswith("torch_geometric") for kind in type(data).__mro__
    )


def graph_tables(
    data: Any, notes: list[Note], wanted: Collection[str] | None = None
) -> tuple[dict[str, pl.DataFrame], Schema]:
    """The tables and their schema, from `x`, `edge_index`, `edge_attr` and `time`.

    An edge type that only reverses an earlier one is left out, unless it is among a fitted model's `wanted` tables.
    """
    frames = {}
    tables = {}
    for name, store in data.node_items():
        if store.num_nodes is None:
            raise DataError(f"The number of {name} nodes is unknown. Set data[{name!r}].num_nodes.")
        frames[name], table = _table(store, {KEY: np.arange(store.num_nodes)}, "x", name, notes)
        tables[name] = table.model_copy(update={"key": (KEY,)})
    end_types: dict[str, tuple[str, str]] = {}  # of the edge types that are kept
    for (source, relation, target), store in data.edge_items():
        name = f"{source}__{relation}__{target}"
        index = _edge_index(data, store, name, (source, target))
        frame, table = _table(store, {"source": index[0], "target": index[1]}, "edge_attr", name, notes)
        mirrored = frame.rename({"source": "target", "target": "source"}).select(frame.columns)
        opposite = (other for other, ends in end_types.items() if ends == (target, source))
        original = next((other for other in opposite if _same_rows(frames[other], mirrored)), None)
        if original and name not in (wanted or ()):
            text = f"it is {original} reversed, and every edge runs both ways already"
            notes.append(Note("dropped", name, text, frame.height))
            continue
        links = Link(columns=("source",), table=source), Link(columns=("target",), table=target)
        frames[name] = frame
        tables[name] = table.model_copy(update={"links": links})
        end_types[name] = source, target
    # A graph's own times say nothing of arrival, so an edge of a node's instant comes with that node.
    tables = {
        name: table.model_copy(update={"with_parent": tuple(link.name for link in table.links)})
        for name, table in tables.items()
    }
    return frames, Schema(tables=tables)


def graph_labels(data: Any, target: str | None, notes: list[Note]) -> tuple[str, pl.DataFrame, TableSchema]:
    """The target's node type, its labels and masks as a labels file, and that file's schema."""
    places = {
        f"{name}.{field}": (name, field)
        for name, store in data.node_items()
        for field in store
        if store.is_node_attr(field)
    }
    named_y = [place for place, (_, field) in places.items() if field == "y"]
    if target is None and len(named_y) != 1:
        raise DataError(f"{len(named_y)} node types have a y, so say what to predict, as in target='paper.y'.")
    target = target or named_y[0]
    if target not in places:
        raise DataError(f"The graph has no node attribute {target!r}. {nearest(target, places)}")
    name, field = places[target]
    if field in ("x", "time"):
        raise DataError(f"{target} is an input, so it cannot be the target too.")
    store = data[name]
    labels, kind = _labels(_array(store[field]), target)
    frame = pl.DataFrame({KEY: np.arange(len(labels)), "label": labels})
    if masks := [mask for mask in _MASKS if mask in store]:
        parts = np.full(len(labels), "", object)
        for mask in masks:
            if store[mask].dim() != 1:
                raise DataError(f"{name}.{mask} holds several splits. Keep one of its columns.")
            parts[_array(store[mask])] = _MASKS[mask]
        if unused := int(np.sum((parts == "") & labels.is_not_null().to_numpy())):
            notes.append(
                Note(
                    "dropped", target, f"{plural(unused, 'label is', 'labels are')} in no mask, and so not read", unused
                )
            )
        frame = frame.with_columns(split=pl.Series(parts.tolist(), dtype=pl.String)).filter(pl.col("split") != "")
    return name, frame, TableSchema(links=(Link(columns=(KEY,), table=name),), columns={"label": kind})


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().to_dense().numpy() if hasattr(tensor, "detach") else np.asarray(tensor)


def _edge_index(data: Any, store: Any, name: str, end_types: tuple[str, str]) -> np.ndarray:
    """[2, edges], once each end is known to be a node."""
    if "edge_index" not in store:
        raise DataError(f"{name} has no edge_index. Convert a sparse adjacency matrix to one.")
    index = _array(store.edge_index)
    for node_type, ends in zip(end_types, index, strict=True):
        if node_type not in data.node_types:
            hint = nearest(node_type, data.node_types)
            raise DataError(f"{name} names the node type {node_type!r}, which has no nodes. {hint}")
        count = data[node_type].num_nodes
        outside = ends[(ends < 0) | (ends >= count)]
        if len(outside):
            raise DataError(f"{name} names {node_type} {outside[0]}, but there are {count}.")
    return index


def _table(
    store: Any, ends: dict[str, np.ndarray], field: str, name: str, notes: list[Note]
) -> tuple[pl.DataFrame, TableSchema]:
    """One node or edge type's frame and schema: the given key or ends, the features in `field`, and any time."""
    columns: dict[str, np.ndarray] = {}
    count = len(next(iter(ends.values())))
    for part in (field, "time"):
        if part in store and len(store[part]) != count:
            raise DataError(f"{name}.{part} has {len(store[part]):,} rows, and should have {count:,}.")
    if field in store:
        values = _array(store[field]).astype(np.float32)
        values = values.reshape(count, int(np.prod(values.shape[1:])))
        if values.shape[1] > _NARROW:
            columns = {field: values}
        else:
            columns = {f"{field}{at}": column for at, column in enumerate(values.T)}
    kinds: dict[str, Kind] = {column: "vector" if values.ndim > 1 else "number" for column, values in columns.items()}
    time = "time" if "time" in store else None
    if time:
        columns[time] = _array(store[time])
    if unread := sorted(set(store) - {field, "time", "edge_index", "num_nodes", "y", *_MASKS}):
        notes.append(
            Note("dropped", name, f"{', '.join(unread)} are not inputs; only {field} and time are", len(unread))
        )
    return pl.DataFrame(ends | columns), TableSchema(time=time, columns=kinds, formats={time: STEPS} if time else {})


def _same_rows(first: pl.DataFrame, second: pl.DataFrame) -> bool:
    alike = first.height == second.height > 0 and first.schema == second.schema
    return alike and first.hash_rows().sort().equals(second.hash_rows().sort())


def _labels(values: np.ndarray, place: str) -> tuple[pl.Series, Kind]:
    """The labels and their kind, by PyG's conventions.

    Whole numbers are classes, and one below zero is no label. A matrix marks each row's classes.
    """
    if values.ndim == 2 and values.shape[1] > 1:
        if not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise DataError(f"{place} has several columns, so it must hold just 0 and 1. Fit a model per number.")
        lists = [None if np.isnan(row).any() else np.flatnonzero(row).tolist() for row in values]
        return pl.Series(lists, dtype=pl.List(pl.Int64)), "list"
    labels = pl.Series(values.ravel())
    if labels.dtype.is_integer():
        labels = labels.set(labels < 0, None)
    elif labels.dtype.is_float():
        labels = labels.fill_nan(None)
    if labels.dtype == pl.Boolean or (labels.dtype.is_numeric() and set(labels.drop_nulls().unique()) <= {0, 1}):
        return labels, "boolean"
    return labels, "number" if labels.dtype.is_float() else "category"
