"""The rows of every table, as columns of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from propsage.arrays import spool
from propsage.arrays.ragged import Ragged
from propsage.kernels.features import TIMELESS
from propsage.kernels.rows import RowArrays

# Times that are not instants. An example sees what is strictly before its own time.
ALWAYS = -TIMELESS  # an undated row
UNPLACED = ALWAYS + 1  # an example whose time is empty: it sees undated rows alone
UNKNOWN = TIMELESS  # a row whose time is empty
WHENEVER = UNKNOWN + 1  # an example of an undated target: it sees every row
NEVER = WHENEVER + 1  # a row or label that no other example sees
CLOSED = -TIMELESS  # the shift that shuts a relation


@dataclass(frozen=True, eq=False)
class Rows:
    table: np.ndarray  # int32 [rows]
    digest: np.ndarray  # uint64 [rows, 2], of the table and key
    stub: np.ndarray  # bool [rows]: only the key is known
    time: np.ndarray  # int64 [rows]
    known: np.ndarray  # int64 [rows], when the label became known
    parts: np.ndarray  # int16 [rows, levels], the fitted partitions, or -1
    links: Ragged  # link -> int32 parent node
    cells: Ragged  # slot -> float64 value
    labels: Ragged  # output -> float32 value; empty when there is no label

    @classmethod
    def stubs(cls, table: np.ndarray, digest: np.ndarray, time: np.ndarray, levels: int) -> Self:
        count = len(table)
        stub, known, parts = np.ones(count, bool), np.full(count, NEVER), np.full((count, levels), -1, np.int16)
        links, cells, labels = (Ragged.empty(count, dtype) for dtype in (np.int32, np.float64, np.float32))
        return cls(spool.kept(table), digest, stub, spool.kept(time), spool.kept(known), parts, links, cells, labels)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, name) for part in parts] for name in FIELDS)
        return cls(*(_join(column) for column in columns))

    def __len__(self) -> int:
        return len(self.table)

    def head(self, count: int) -> Self:
        return type(self)(*(_head(getattr(self, name), count) for name in FIELDS))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(_take(getattr(self, name), rows) for name in FIELDS))

    @cached_property
    def arrays(self) -> RowArrays:
        return RowArrays(
            self.stub, self.time, self.known, *(part.arrays for part in (self.links, self.cells, self.labels))
        )


FIELDS = [field.name for field in fields(Rows)]


def _head(column: Any, count: int) -> Any:
    return column.head(count) if isinstance(column, Ragged) else column[:count]


def _take(column: Any, rows: np.ndarray) -> Any:
    return column.take(rows) if isinstance(column, Ragged) else column.take(rows, axis=0)


def _join(columns: Sequence[Any]) -> Any:
    return Ragged.join(columns) if isinstance(columns[0], Ragged) else spool.concatenate(columns)
