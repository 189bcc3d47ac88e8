"""The rows of every table, as columns of arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.kernels.rows import RowArrays
from propsage.kernels.visibility import ALWAYS

Column = np.ndarray | Ragged

_MOST_PIECES = 8  # runs of rows that are copied as they lie. More are gathered one by one

OWN_COLUMNS = "table", "digest", "stub", "time", "arrival", "visible", "version_of", "versions", "links"


@dataclass(frozen=True, eq=False)
class Rows:
    """Each later version of a row is a row here too. Links and examples always name the first."""

    table: np.ndarray  # int32 [rows]
    digest: np.ndarray  # uint64 [rows, 2], of the table's salt and the key
    stub: np.ndarray  # bool [rows]: only the key is known
    time: np.ndarray  # int64 [rows], of the event; a row's age counts from it
    arrival: np.ndarray  # int64 [rows]: when these values were received or filled in, or ALWAYS
    visible: np.ndarray  # int64 [rows]: the later of the arrival and the end of the event; later examples see it
    version_of: np.ndarray  # int32 [rows]: for a later version, the node of the first; otherwise -1
    versions: Ragged  # for a first version, each later one's node -> the int64 time after which it is in force
    links: Ragged  # link -> int32 parent node
    attached: Mapping[str, Any]  # a model's columns, which the graph carries along and never reads
    fills: Mapping[str, int]  # what a stub holds in each attached array; attached ragged columns are empty there

    @classmethod
    def empty(cls, attached: Mapping[str, Column], fills: Mapping[str, int]) -> Self:
        """No rows, with these attached columns, which have none either."""
        numbers = np.empty(0, np.int32)
        times = np.empty(0, np.int64)
        return cls(
            table=numbers,
            digest=np.empty((0, 2), np.uint64),
            stub=np.empty(0, bool),
            time=times,
            arrival=times,
            visible=times,
            version_of=numbers,
            versions=Ragged.empty(0, np.int64),
            links=Ragged.empty(0, np.int32),
            attached=attached,
            fills=fills,
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return parts[0].rebuilt(lambda name: _join([part[name] for part in parts]))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> Any:
        """A column by its name, be it the graph's own or attached."""
        return self.attached[name] if name in self.attached else getattr(self, name)

    def rebuilt(self, column: Callable[[str], Any]) -> Self:
        """Rows with the same columns as these, each made by a function of its name."""
        own = {name: column(name) for name in OWN_COLUMNS}
        return type(self)(**own, attached={name: column(name) for name in self.attached}, fills=self.fills)

    def with_columns(self, **columns: Column) -> Self:
        return self.rebuilt(lambda name: columns[name] if name in columns else self[name])

    def stubs(self, table: np.ndarray, digest: np.ndarray, time: np.ndarray) -> Self:
        """Rows with the same columns as these, that hold nothing but their keys."""
        given = {"table": table, "digest": digest, "time": time, "visible": time}
        fills = {"stub": True, "arrival": ALWAYS, "version_of": -1, **self.fills}

        def column(name: str) -> Column:
            if name in given:
                return given[name]
            if isinstance(like := self[name], Ragged):
                return Ragged.empty(len(table), like.values.dtype.type)
            filled = spool.empty((len(table), *like.shape[1:]), like.dtype)
            filled.fill(fills[name])
            return filled

        return self.rebuilt(column)

    def piece(self, rows: slice) -> Self:
        """Some consecutive rows, with no copy of their values."""
        return self.rebuilt(lambda name: _piece(self[name], rows))

    def take(self, rows: np.ndarray) -> Self:
        return self.rebuilt(lambda name: _take(self[name], rows))

    @cached_property
    def arrays(self) -> RowArrays:
        return RowArrays(
            self.table, self.stub, self.time, self.visible, self.version_of, self.versions.arrays, self.links.arrays
        )


def merged(old_nodes: np.ndarray, old: Rows, new_nodes: np.ndarray, new: Rows) -> tuple[np.ndarray, Rows]:
    """Two sets of rising nodes and their rows as one. A node that is in both has its new row."""
    starts = old_nodes.searchsorted(new_nodes)
    stops = old_nodes.searchsorted(new_nodes, "right")
    cuts = [0, *(1 + np.flatnonzero(starts[1:] > stops[:-1])).tolist(), len(new_nodes)]  # old rows lie between these
    if len(cuts) > _MOST_PIECES:
        kept = np.delete(np.arange(len(old_nodes)), starts[starts < stops])
        nodes = np.concatenate([old_nodes[kept], new_nodes])
        order = np.argsort(nodes, kind="stable")
        places = np.concatenate([kept, len(old_nodes) + np.arange(len(new_nodes))])[order]
        return nodes[order], Rows.join([old, new]).take(places)
    pieces = []
    done = 0
    for first, last in pairwise(cuts):
        pieces += [(old_nodes, old, slice(done, int(starts[first]))), (new_nodes, new, slice(first, last))]
        done = int(stops[last - 1])
    pieces.append((old_nodes, old, slice(done, len(old_nodes))))
    pieces = [piece for piece in pieces if piece[2].start < piece[2].stop]
    parts = [rows if span.stop - span.start == len(rows) else rows.piece(span) for _, rows, span in pieces]
    return np.concatenate([nodes[span] for nodes, _, span in pieces]), Rows.join(parts)


def _piece(column: Column, rows: slice) -> Column:
    return column.piece(rows) if isinstance(column, Ragged) else column[rows]


def _take(column: Column, rows: np.ndarray) -> Column:
    return column.take(rows) if isinstance(column, Ragged) else column.take(rows, axis=0)


def _join(columns: Sequence[Any]) -> Column:
    return Ragged.join(columns) if isinstance(columns[0], Ragged) else spool.concatenate(columns)
