"""The links that are to be predicted, in their final values, and the examples that are made from them."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import polars as pl

from propsage.arrays.ragged import Ragged
from propsage.graph import Graph
from propsage.query.reaching import LATEST
from propsage.ranking.ends import follow
from propsage.ranking.plan import Route
from propsage.sampling import Examples


@dataclass(frozen=True, eq=False)
class Linked:
    """Examples, each with the items that it does link to."""

    examples: Examples
    truth: Ragged  # a row per example, whose slots are distinct nodes
    hidden: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # `as_links`, that no feature may read

    @classmethod
    def of(cls, examples: Examples, places: np.ndarray, items: np.ndarray) -> Self:
        """From the place of an example and an item for each link, in any order and with any repeats."""
        pairs = np.unique(as_links(places, items))
        truth = Ragged.from_entries(len(examples), pairs >> 32, pairs & 0xFFFF_FFFF, np.ones(len(pairs), np.float32))
        return cls(examples, truth)

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, rows: np.ndarray) -> "Linked":
        return Linked(self.examples.take(rows), self.truth.take(rows), self.hidden)

    def answered(self) -> "Linked":
        """Those that link to anything. No ranking is better than another for the rest."""
        return self.take(np.flatnonzero(self.truth.lengths))

    def hits(self, owners: np.ndarray, items: np.ndarray) -> np.ndarray:
        """bool: whether each of some items, which may be -1, is one that the example at its place links to."""
        wanted = np.sort(as_links(self.truth.rows, self.truth.slots))
        pairs = as_links(owners, items)
        return np.append(wanted, -2)[wanted.searchsorted(pairs)] == pairs


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    """The examples of a fit. Those of one `Linked` share the links that are hidden from them."""

    method: Literal["time", "random"]
    training: list[Linked]
    validation: Linked
    gap: Linked | None = None  # earlier than the validation examples, but answered only after they began


def as_links(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """int64: one number for each link from a row to an item."""
    return rows.astype(np.int64) << 32 | items


def rows_of(graph: Graph, table: int) -> np.ndarray:
    """int32: the nodes of a table's rows and bare keys, without later versions."""
    in_base = (graph.base.table == table) & (graph.base.version_of < 0)
    in_base[graph.overlaid[graph.overlaid < len(in_base)]] = False
    in_overlay = (graph.overlay.table == table) & (graph.overlay.version_of < 0)
    return np.append(np.flatnonzero(in_base), graph.overlaid[in_overlay]).astype(np.int32)


def final_links(graph: Graph, rows: np.ndarray, entity: Route, item: Route) -> pl.DataFrame:
    """The `row`, its `place` among the rows, and the `time`, `entity` and `item` of each link that they make.

    Each end also has its digest, as in `item digest`.
    """
    nows = np.full(len(rows), LATEST)
    ends = [
        pl.DataFrame({"place": reached.places, name: reached.ids.astype(np.int32), f"{name} digest": reached.digests})
        for name, reached in (("entity", follow(graph, rows, nows, entity)), ("item", follow(graph, rows, nows, item)))
    ]
    links = ends[0].join(ends[1], "place", maintain_order="left")
    places = links["place"].to_numpy()
    times = graph.reader(graph.versions_at(rows)).get("time")
    return links.with_columns(row=rows[places], time=times[places])


def in_order(graph: Graph, examples: Examples) -> np.ndarray:
    """The examples' places by time and then by digest, which no file's order changes."""
    return np.lexsort((graph.reader(examples.nodes).get("digest")[:, 0], examples.times))
