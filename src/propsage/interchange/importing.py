"""A `HeteroData` as tables: one per node type, keyed by index, and one per edge type."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from propsage.errors import DataError, Note, nearest
from propsage.schema import STEPS, Kind, Link, Schema, TableSchema

KEY = "node"
_MASKS = {"train_mask": "train", "val_mask": "val", "test_mask": "test"}  # the later wins where two overlap
_NARROW = 3  # features this narrow become a column each, which lets an edge type with them stay edges


def is_hetero_data(data: Any) -> bool:
    return any(
        kind.__name__ == "HeteroData" and kind.__module__.startswith("torch_geometric") for kind in type(data).__mro__
    )


def graph_tables(
    data: Any, notes: list[Note], wanted: Collection[str] | None = None
) -> tuple[dict[str, pl.DataFrame], Schema]:
    """Reads `x`, `edge_index`, `edge_attr` and `time`. `wanted` names the tables of a model that is already fitted."""
    frames, tables = {}, {}
    for name, store in data.node_items():
        if store.num_nodes is None:
            raise DataError(f"The number of {name} nodes is unknown. Set data[{name!r}].num_nodes.")
        frames[name], table = _table(store, {KEY: np.arange(store.num_nodes)}, "x", name, notes)
        tables[name] = table.model_copy(update={"key": (KEY,)})
    kept: dict[str, tuple[tuple[str, str], np.ndarray]] = {}
    for (source, relation, target), store in data.edge_items():
        name = f"{source}__{relation}__{target}"
        if "edge_index" not in store:
            raise DataError(f"{name} has no edge_index. Convert a sparse adjacency matrix to one.")
        index = _array(store.edge_index)
        for end, ends in zip((source, target), index, strict=True):
            if end not in data.node_types:
                raise DataError(
                    f"{name} names the node type {end!r}, which has no nodes. {nearest(end, data.node_types)}"
                )
            if len(outside := ends[(ends < 0) | (ends >= frames[end].height)]):
                raise DataError(f"{name} names {end} {outside[0]}, but there are {frames[end].height}.")
        frame, table = _table(store, {"source": index[0], "target": index[1]}, "edge_attr", name, notes)
        mirrored = frame.rename({"source": "target", "target": "source"}).select(frame.columns)
        twins = (
            other
            for other, (ends, _) in kept.items()
            if ends == (target, source) and _same_rows(frames[other], mirrored)
        )
        if name not in (wanted or ()) and (twin := next(twins, None)):
            notes.append(
                Note("dropped", name, f"it is {twin} reversed, and every edge runs both ways already", frame.height)
            )
            continue
        links = Link(columns=("source",), table=source), Link(columns=("target",), table=target)
        frames[name], tables[name], kept[name] = (
            frame,
            table.model_copy(update={"links": links}),
            ((source, target), index),
        )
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
    usual = [place for place, (_, field) in places.items() if field == "y"]
    if target is None and len(usual) != 1:
        raise DataError(f"{len(usual)} node types have a y, so say what to predict, as in target='paper.y'.")
    if (target := target or usual[0]) not in places:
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
            notes.append(Note("dropped", target, f"{unused:,} labels are in no mask, and are not read", unused))
        frame = frame.with_columns(split=pl.Series(parts.tolist(), dtype=pl.String)).filter(pl.col("split") != "")
    return name, frame, TableSchema(links=(Link(columns=(KEY,), table=name),), columns={"label": kind})


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().to_dense().numpy() if hasattr(tensor, "detach") else np.asarray(tensor)


def _table(
    store: Any, ends: dict[str, np.ndarray], field: str, name: str, notes: list[Note]
) -> tuple[pl.DataFrame, TableSchema]:
    columns: dict[str, np.ndarray] = {}
    count = len(next(iter(ends.values())))
    for part in (field, "time"):
        if part in store and len(store[part]) != count:
            raise DataError(f"{name}.{part} has {len(store[part]):,} rows, and should have {count:,}.")
    if field in store:
        values = _array(store[field]).astype(np.float32)
        values = values.reshape(count, int(np.prod(values.shape[1:])))
        columns = (
            {field: values}
            if values.shape[1] > _NARROW
            else {f"{field}{at}": column for at, column in enumerate(values.T)}
        )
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
    """By PyG's customs: whole numbers are classes and below zero is none, and a matrix marks each row's classes."""
    if values.ndim == 2 and values.shape[1] > 1:
        if not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise DataError(f"{place} has several columns, so it must hold just 0 and 1. Fit a model per number.")
        lists = [None if np.isnan(row).any() else np.flatnonzero(row).tolist() for row in values]
        return pl.Series(lists, dtype=pl.List(pl.Int64)), "list"
    labels = pl.Series(values.ravel())
    labels = (
        labels.set(labels < 0, None)
        if labels.dtype.is_integer()
        else labels.fill_nan(None)
        if labels.dtype.is_float()
        else labels
    )
    if labels.dtype == pl.Boolean or (labels.dtype.is_numeric() and set(labels.drop_nulls().unique()) <= {0, 1}):
        return labels, "boolean"
    return labels, "number" if labels.dtype.is_float() else "category"
