"""All that decides how a frame becomes rows of a graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from propsage.features import Encoding
from propsage.graph import Graph, Layout
from propsage.ingest.recording import RecordedColumn
from propsage.schema import Schema
from propsage.tasks import Task

Frames = Mapping[str, pl.DataFrame]
# For some nodes of the labels' table: their labels, made from their recorded columns, and when those became known.
MakeLabels = Callable[[Task, Graph, np.ndarray], tuple[pl.Series, np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class LabelColumns:
    """The columns of a table that hold its label, or tell of it. They are never features."""

    table: str
    label: str
    time: str | None = None  # when the label became known
    weight: str | None = None

    @property
    def names(self) -> set[str]:
        return {name for name in (self.label, self.time, self.weight) if name}


@dataclass(frozen=True, kw_only=True)
class IngestPlan:
    """A fit first builds the graph with no `encoding` or `task`, as those are learned from what the graph shows."""

    schema: Schema  # of every table that has rows
    layout: Layout
    dated: bool  # examples have times, so it matters when each value became known
    labels: LabelColumns | None = None
    encoding: Encoding | None = None
    task: Task | None = None
    ignored_links: frozenset[int] = frozenset()  # those that training never met
    recorded: tuple[RecordedColumn, ...] = ()  # by slot
    unread: frozenset[tuple[str, str]] = frozenset()  # tables' columns that are recorded, but are no features
    make_labels: MakeLabels | None = None

    def labels_of(self, table: str) -> LabelColumns | None:
        return self.labels if self.labels is not None and self.labels.table == table else None

    def hidden(self, table: str) -> set[str]:
        """The table's columns that are never features."""
        unread = {column for name, column in self.unread if name == table}
        return unread | labels.names if (labels := self.labels_of(table)) else unread
