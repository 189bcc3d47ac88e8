"""Finds columns and tables that are the label in disguise, before they are trained on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage.errors import Note
from propsage.graph import CLOSED, Graph
from propsage.schema import Kind, Schema
from propsage.training.skeleton import Skeleton

_RESTATES, _STRONG = 0.99, 0.95  # balanced accuracy, or rank correlation, of one signal alone
_FEWEST, _MOST = 8, 1000  # rows per class: too few to judge by, and enough


@dataclass(frozen=True, eq=False)
class _Signal:
    table: str
    columns: tuple[str, ...]
    link: bool  # the columns are a link, and the signal is whether the table has a row at all
    values: pl.Series  # one per example


def remove_leaks(skeleton: Skeleton, schema: Schema, insisted: frozenset[tuple[str, str]], notes: list[Note]) -> Schema:
    """The schema without the columns and links that restate the label, unless the user insists on them."""
    rows, classes = _sample(skeleton)
    tables = dict(schema.tables)
    for signal in _signals(skeleton, rows) if len(rows) else ():
        strength = _strength(signal.values, classes, skeleton.rows.truth[rows, 0])
        if strength < _STRONG or signal.table not in tables:
            continue
        table, column = tables[signal.table], f"{signal.table}.{signal.columns[0]}"
        place, clue = (signal.table, "having a row here") if signal.link else (column, "its value")
        finding = f"{clue} alone gives the label ({strength:.1%} agreement)"
        if strength < _RESTATES or (signal.table, signal.columns[0]) in insisted:
            notes.append(Note("warning", place, f"{finding}. If it is filled in after the event, --ignore {column}"))
            continue
        notes.append(Note("warning", place, f"{finding}, so it is left out as a leak. To use it, --keep {column}"))
        links = tuple(link for link in table.links if link.columns != signal.columns)
        columns = table.columns | {name: "ignore" for name in signal.columns if name not in table.key}
        tables[signal.table] = table.model_copy(update={"links": links, "columns": columns})
    return Schema(tables=tables)


def _sample(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray | None]:
    """Training rows to judge by, and their classes; a set of labels counts as one class."""
    rows = np.random.default_rng(0).permutation(skeleton.split.train)
    if skeleton.task.kind == "regression":
        return rows[: _MOST * (len(rows) >= 2 * _FEWEST)], None
    truth = np.packbits(skeleton.rows.truth[rows] > 0, axis=1)
    classes = np.unique(truth, axis=0 if truth.shape[1] > 1 else None, return_inverse=True)[1].ravel()
    common = np.flatnonzero(np.bincount(classes) >= _FEWEST)
    if len(common) < 2:
        return rows[:0], None
    picks = [np.flatnonzero(classes == name)[: max(_FEWEST, 2 * _MOST // len(common))] for name in common]
    return rows[np.concatenate(picks)], np.arange(len(picks)).repeat(list(map(len, picks)))


def _signals(skeleton: Skeleton, rows: np.ndarray) -> Iterator[_Signal]:
    """The examples' columns and their parents', and those of children that no time of their own keeps out of sight."""
    graph, layout, examples = skeleton.graph, skeleton.graph.layout, skeleton.rows.examples.take(rows)
    parsed = {table.table: table for table in skeleton.tables}

    def columns_at(table: int, nodes: np.ndarray) -> Iterator[_Signal]:
        if table not in parsed or not len(parsed[table]):
            return
        row = nodes - skeleton.nodes[table][0]  # a table's rows are numbered in one run
        inside = (nodes >= 0) & ~graph.base.stub[nodes] & (graph.base.time[nodes] <= examples.times)
        for column, (kind, series) in parsed[table].columns.items():
            picked = _comparable(
                series.gather(pl.Series(row).scatter(np.flatnonzero(~inside), None)), kind, examples.times
            )
            yield _Signal(layout.tables[table].name, (column,), False, picked)

    links = graph.base.links.take(examples.nodes)
    anchors = [(skeleton.table, examples.nodes)]
    for number, link in enumerate(layout.links):
        if link.table == skeleton.table:
            parents = np.full(len(rows), -1)
            parents[links.rows[links.slots == number]] = links.values[links.slots == number]
            anchors.append((link.parent, parents))
    for table, nodes in anchors:
        yield from columns_at(table, nodes)
        for number, link in enumerate(layout.links):
            if link.parent != table or link.table == skeleton.table or link.table not in parsed:
                continue
            if skeleton.dated and parsed[link.table].calendar and table != skeleton.table:
                continue
            children = _newest_children(graph, nodes, examples.times, number)
            yield _Signal(layout.tables[link.table].name, link.columns, True, pl.Series(children >= 0))
            if (children >= 0).mean() > 0.9:  # otherwise its columns would only echo whether there is a row
                yield from columns_at(link.table, children)


def _newest_children(graph: Graph, nodes: np.ndarray, times: np.ndarray, link: int) -> np.ndarray:
    """For each node, the newest row up to its time that points at it by the link; -1 stands for none, in both."""
    shifts = np.where(np.arange(len(graph.layout.relations)) == graph.layout.relation_of[1, link], 1, CLOSED)[None]
    children, real = np.full(len(nodes), -1), np.flatnonzero(nodes >= 0)
    runs = graph.runs(nodes[real].astype(np.int32), times[real], np.zeros(len(real), np.uint8), shifts)
    children[real[runs[:, 0]]] = graph.newest(runs, np.ones(len(runs), np.int64))[1]
    return children


def _comparable(series: pl.Series, kind: Kind, times: np.ndarray) -> pl.Series:
    if kind == "date":  # only whether it is known yet; its value would track any drift in the label
        return (series <= pl.Series(times)).fill_null(False)
    if kind == "vector":
        return series.is_null()
    return series.list.sort().list.join(" ") if kind in ("text", "list") else series


def _strength(values: pl.Series, classes: np.ndarray | None, numbers: np.ndarray) -> float:
    """How nearly one signal determines the label, by a rule too simple to memorise it."""
    if classes is None:
        if not values.dtype.is_numeric() or values.null_count() > len(values) // 10 or values.n_unique() < 2:
            return 0.0
        agreement = pl.select(pl.corr(pl.lit(values), pl.lit(pl.Series(numbers)), method="spearman")).item()
        return float(np.nan_to_num(agreement)) ** 10  # so that restating takes 0.999
    sizes = np.bincount(classes)
    codes = values.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    if values.dtype.is_numeric() and codes.max() > 3 * len(sizes):
        codes = _bands(codes, classes, sizes)
    else:  # values too rare to judge share a bucket
        codes = np.where(np.bincount(codes)[codes] >= _FEWEST, codes + 1, 0)
        if len(np.unique(codes)) > max(12, 3 * len(sizes)):
            return 0.0
    shares = np.zeros((codes.max() + 1, len(sizes)))
    np.add.at(shares, (codes, classes), 1 / sizes[classes])
    return float(shares.max(1).sum() / len(sizes))


def _bands(ranks: np.ndarray, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Cut a number where it best parts each class from the next, in order of their medians. Empty is band 0."""
    medians = np.array([np.median(ranks[classes == name]) for name in range(len(sizes))])
    counts = np.zeros((len(sizes), ranks.max() + 1))
    np.add.at(counts, (classes, ranks), 1 / sizes[classes])
    below = counts[np.argsort(medians)].cumsum(1)
    return np.unique(np.append((below[:-1] - below[1:]).argmax(1), 0)).searchsorted(ranks)
