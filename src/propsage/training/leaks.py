"""Finds columns and tables that are the label in disguise, before they are trained on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage.errors import Note, argument
from propsage.graph import WHENEVER, Visibility
from propsage.graph.visibility import known_dates
from propsage.schema import Kind, Schema, TableSchema
from propsage.training.dataset import Dataset

# The balanced accuracy of one signal alone, or a power of its rank correlation.
_RESTATES = 0.99
_STRONG = 0.95
# Rows per class: too few to judge by, and enough.
_FEWEST = 8
_MOST = 1000


@dataclass(frozen=True, eq=False)
class _Signal:
    table: str
    columns: tuple[str, ...]
    values: pl.Series  # one per example
    is_link: bool = False  # the columns are a link, and the signal is whether the table has a row at all


def remove_leaks(dataset: Dataset, kept: frozenset[tuple[str, str]], notes: list[Note]) -> Schema:
    """The schema without the columns and links that restate the label, but for those that the user has `kept`."""
    rows, classes = _sample(dataset)
    tables = dict(dataset.schema.tables)
    for signal in _Signals(dataset, rows) if len(rows) else ():
        strength = _strength(signal.values, classes, dataset.rows.truth[rows, 0])
        if strength < _STRONG or signal.table not in tables:
            continue
        column = f"{signal.table}.{signal.columns[0]}"
        place = signal.table if signal.is_link else column
        clue = "having a row here" if signal.is_link else "its value"
        finding = f"{clue} alone gives the label ({strength:.1%} agreement)"
        if strength < _RESTATES or (signal.table, signal.columns[0]) in kept:
            text = f"{finding}. If it is filled in after the event, give {argument('ignore', column)}"
        else:
            text = f"{finding}, so it is left out as a leak. To use it, give {argument('keep', column)}"
            tables[signal.table] = _without(tables[signal.table], signal.columns)
        notes.append(Note("warning", place, text))
    return Schema(tables=tables)


def _without(table: TableSchema, columns: tuple[str, ...]) -> TableSchema:
    # A link by type would tell its type.
    gone = {columns, *(link.columns for link in table.links if link.when and (link.when.column,) == columns)}
    links = tuple(link for link in table.links if link.columns not in gone)
    kinds = table.columns | {name: "ignore" for names in gone for name in names if name not in table.key}
    return table.model_copy(update={"links": links, "columns": kinds})


def _sample(dataset: Dataset) -> tuple[np.ndarray, np.ndarray | None]:
    """Training rows to judge by, and their classes; a set of labels counts as one class."""
    rows = np.random.default_rng(0).permutation(dataset.split.train)
    if dataset.task.kind == "regression":
        return rows[: _MOST if len(rows) >= 2 * _FEWEST else 0], None
    truth = np.packbits(dataset.rows.truth[rows] > 0, axis=1)
    classes = np.unique(truth, axis=0 if truth.shape[1] > 1 else None, return_inverse=True)[1].ravel()
    common = np.flatnonzero(np.bincount(classes) >= _FEWEST)
    if len(common) < 2:
        return rows[:0], None
    picks = [np.flatnonzero(classes == name)[: max(_FEWEST, 2 * _MOST // len(common))] for name in common]
    return rows[np.concatenate(picks)], np.arange(len(picks)).repeat(list(map(len, picks)))


class _Signals:
    """What some examples see of their own rows and their parents, and of the newest children of either."""

    def __init__(self, dataset: Dataset, rows: np.ndarray) -> None:
        self.dataset = dataset
        self.graph = dataset.graph
        self.layout = dataset.graph.layout
        self.parsed = {table.table: table for table in dataset.tables}
        self.visibility = Visibility(
            layout=self.layout, table=dataset.table, events=dataset.question.examples_are_events
        )
        self.examples = dataset.rows.examples.take(rows)
        self.nows = self.examples.times

    def __iter__(self) -> Iterator[_Signal]:
        own = self.dataset.table
        direct = self.visibility.direct_limits(self.graph, self.examples.nodes, self.nows)
        yield from self._columns(own, self.examples.nodes)
        yield from self._children(own, self.examples.nodes, direct)
        links = self.visibility.parents(self.graph, self.examples.nodes, self.nows)
        for number, link in enumerate(self.layout.links):
            if link.table == own:
                parents = np.full(len(self.nows), -1, np.int32)
                parents[links.rows[links.slots == number]] = links.values[links.slots == number]
                is_visible = self.visibility.rows(self.graph, parents.clip(min=0), self.nows, direct)
                yield from self._columns(link.parent, np.where(is_visible, parents, np.int32(-1)))
                yield from self._children(link.parent, parents, self.nows)

    def _columns(self, table: int, nodes: np.ndarray) -> Iterator[_Signal]:
        """The columns of a visible row for each example, or of none where the node is -1."""
        if table not in self.parsed or not len(self.parsed[table]):
            return
        rows = pl.Series(self.graph.versions_at(nodes.clip(min=0), self.nows) - self.dataset.nodes[table][0])
        rows = rows.scatter(np.flatnonzero(~self.graph.has_rows(nodes)), None)
        for column, (kind, series) in self.parsed[table].columns.items():
            yield _Signal(self.layout.tables[table].name, (column,), _comparable(series.gather(rows), kind, self.nows))

    def _children(self, table: int, nodes: np.ndarray, direct: np.ndarray) -> Iterator[_Signal]:
        """A parent's children that have times of their own are honest history, and are passed over."""
        own = self.dataset.table
        present = np.flatnonzero(nodes >= 0)
        runs = self.visibility.children(self.graph, nodes[present], self.nows[present], direct[present])
        newest = self.graph.newest(runs, np.ones(len(runs.items), np.int64))[1]
        for number, link in enumerate(self.layout.links):
            if link.parent != table or link.table == own or link.table not in self.parsed:
                continue
            if self.dataset.plan.dated and self.parsed[link.table].calendar and table != own:
                continue
            children = np.full(len(nodes), -1, np.int32)
            is_of_link = runs.relations == self.layout.relation_of[1, number]
            children[present[runs.items[is_of_link]]] = newest[is_of_link]
            yield _Signal(self.layout.tables[link.table].name, link.columns, pl.Series(children >= 0), is_link=True)
            if (children >= 0).mean() > 0.9:  # otherwise its columns would only echo whether there is a row
                yield from self._columns(link.table, children)


def _comparable(series: pl.Series, kind: Kind, nows: np.ndarray) -> pl.Series:
    if kind == "date":  # only whether it is known yet; its value would track any drift in the label
        dates = series.cast(pl.Float64).to_numpy()
        return series.is_not_null() if nows[0] == WHENEVER else pl.Series(known_dates(dates, nows))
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
