"""Which examples an output has scores for already."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from propsage import ingest, sources, values
from propsage.arrays.digests import find_among
from propsage.bundle import Description
from propsage.graph import Graph
from propsage.nightly.cache import Held
from propsage.nightly.history import Compared
from propsage.schema import TableSchema
from propsage.tables import match_name

_MOST_TIMES = 100  # that an output is asked for by name


@dataclass(frozen=True)
class Identity:
    """The columns that name an example in an answer: its key, and any time that it is asked as of."""

    description: Description
    columns: tuple[str, ...]

    @property
    def time(self) -> str | None:
        time = self._naming.time
        return time and match_name(time, self.columns)

    def digests(self, keys: pl.DataFrame) -> np.ndarray:
        """uint64 [rows, 2], whatever the keys' types. Where a row's key is all, they are the graph's own."""
        spelling = self._naming.formats.get(self._naming.time or "")
        formats = {self.time: spelling} if self.time and spelling else {}
        naming = TableSchema(key=self.columns, time=self.time, formats=formats)
        table = self.description.layout.tables[self.description.table]
        return ingest.named_digests(self._named(keys), naming, table, "The scores")

    def is_complete(self, keys: pl.DataFrame) -> np.ndarray:
        """bool [rows]: whether no part is empty."""
        return values.as_keys(self._named(keys), self.columns).is_not_null().to_numpy()

    def lacks(self, present: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
        """Those of the keys that are not present."""
        there = self.digests(present.filter(self.is_complete(present)))
        return keys.filter(find_among(there, self.digests(keys)) < 0)

    def times_of(self, keys: pl.DataFrame) -> pl.Series | None:
        """The times that some examples are asked as of, if those are few and typed, as a forecast's are."""
        if self.time is None or not (keys[self.time].dtype == pl.Datetime or keys[self.time].dtype.is_integer()):
            return None
        times = keys[self.time].drop_nulls().unique()
        return times if 0 < len(times) <= _MOST_TIMES else None

    @property
    def _naming(self) -> TableSchema:
        return self.description.question.naming(self.description.ingest_plan.schema)

    def _named(self, keys: pl.DataFrame) -> pl.DataFrame:
        return keys.rename(dict(zip(keys.columns, self.columns, strict=True)))


@dataclass(frozen=True, eq=False)
class Scored:
    """The keys in an output."""

    graph: Graph
    cached: Held  # rows that name the graph's nodes, and so did not have to be fetched
    fingerprints: np.ndarray  # uint64 [the other rows]
    digests: np.ndarray  # uint64 [the other rows, 2]

    @classmethod
    def read(
        cls, output: sources.Appender, identity: Identity, graph: Graph, cached: Held, times: pl.Series | None = None
    ) -> Self:
        """With `times`, keys that are as of other times may be left out."""
        rows = output.keys(identity.columns, times)
        scheme = f"{identity.columns}: {rows.scheme}"
        fetched = Compared.of(rows, cached if cached.scheme == scheme else Held(scheme)).fetch()
        is_complete = identity.is_complete(fetched.frame)
        digests = identity.digests(fetched.frame.filter(is_complete))
        return cls(graph, fetched.rest, fetched.fingerprints[is_complete], digests)

    def __len__(self) -> int:
        return len(self.cached) + len(self.digests)

    def nodes(self) -> np.ndarray:
        """bool [the graph's nodes]: whether each has a score."""
        is_scored = np.zeros(len(self.graph) + 1, bool)  # the last is for keys that the graph lacks
        is_scored[self.cached.nodes] = True
        is_scored[self.graph.find(self.digests)] = True
        return is_scored[:-1]

    def has(self, digests: np.ndarray) -> np.ndarray:
        """bool [digests]."""
        return np.append(self.nodes(), False)[self.graph.find(digests)] | (find_among(self.digests, digests) >= 0)

    def held_by(self, graph: Graph) -> Held:
        """The rows that name nodes of this graph, or of one that grew from it and may have forgotten some keys."""
        cached = self.cached
        if graph is not self.graph:
            cached = cached.filter(graph.find(self.graph.reader(cached.nodes).get("digest")) == cached.nodes)
        nodes = graph.find(self.digests)
        return cached.adding(self.fingerprints[nodes >= 0], nodes[nodes >= 0])
