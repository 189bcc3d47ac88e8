"""Arrays with room to spare, so that an overlay gains rows at its end without being copied."""

import threading
from typing import Any, Self

import numpy as np

from propsage.arrays.ragged import Ragged
from propsage.graph.rows import OWN_COLUMNS, Rows

_LEAST_ROOM = 256

_claiming = threading.Lock()


class RowBuffer:
    """An overlay's rows and their nodes. Graphs hold views of its first rows, which are never written again."""

    def __init__(self, like: Rows) -> None:
        self.count = 0
        self._fills = like.fills
        self._nodes = np.empty(0, np.int32)
        self._columns: dict[str, Any] = {name: like[name] for name in (*OWN_COLUMNS, *like.attached)}
        for name, column in self._columns.items():
            is_ragged = isinstance(column, Ragged)
            self._columns[name] = Ragged.empty(0, column.values.dtype.type) if is_ragged else column[:0].copy()

    @classmethod
    def of(cls, nodes: np.ndarray, rows: Rows) -> Self:
        buffer = cls(rows)
        buffer.claim(0, len(rows))
        buffer.write(0, nodes, rows)
        return buffer

    def claim(self, start: int, stop: int) -> bool:
        """Reserve some rows. False if another graph has already grown from `start`."""
        with _claiming:
            if self.count != start:
                return False
            self.count = stop
            return True

    def write(self, start: int, nodes: np.ndarray, rows: Rows) -> tuple[np.ndarray, Rows]:
        """Put rows from `start` on, and give all the nodes and rows up to their end."""
        stop = start + len(nodes)
        if stop > len(self._nodes):
            self._make_room(start, stop)
        self._nodes[start:stop] = nodes
        views: dict[str, Any] = {}
        for name, column in self._columns.items():
            new = rows[name]
            if not isinstance(column, Ragged):
                column[start:stop] = new
                views[name] = column[:stop]
                continue
            first = column.offsets.item(start)
            last = first + len(new.slots)
            if last > len(column.slots):
                column = Ragged(column.offsets, *(_grown(part, first, last) for part in (column.slots, column.values)))
                self._columns[name] = column
            if last > first:
                np.add(new.offsets[1:], first, out=column.offsets[start + 1 : stop + 1])
                column.slots[first:last] = new.slots
                column.values[first:last] = new.values
            else:
                column.offsets[start + 1 : stop + 1] = first
            views[name] = Ragged(column.offsets[: stop + 1], column.slots[:last], column.values[:last])
        own = [views.pop(name) for name in OWN_COLUMNS]
        return self._nodes[:stop], Rows(*own, attached=views, fills=self._fills)  # type: ignore[misc]

    def _make_room(self, used: int, needed: int) -> None:
        self._nodes = _grown(self._nodes, used, needed)
        for name, column in self._columns.items():
            if isinstance(column, Ragged):
                self._columns[name] = Ragged(_grown(column.offsets, used + 1, needed + 1), column.slots, column.values)
            else:
                self._columns[name] = _grown(column, used, needed)


class Scratch:
    """Room for one thread's rows that are only looked at. Each use overwrites the rows of the last.

    It keeps its own copy of the overlay, and copies only what that has gained meanwhile.
    """

    def __init__(self) -> None:
        self._source: object = None
        self._copied = 0
        self._buffer: RowBuffer | None = None

    def write(
        self, source: object, overlaid: np.ndarray, overlay: Rows, nodes: np.ndarray, rows: Rows
    ) -> tuple[np.ndarray, Rows]:
        """An overlay with more rows after it. Overlays of one `source` agree in the rows that both have."""
        count = len(overlaid)
        if self._buffer is None or source is not self._source:
            self._buffer = RowBuffer.of(overlaid, overlay)
        elif self._copied < count:
            gained = slice(self._copied, count)
            self._buffer.write(self._copied, overlaid[gained], overlay.piece(gained))
        self._source = source
        self._copied = count
        return self._buffer.write(count, nodes, rows)


def _grown(array: np.ndarray, used: int, needed: int) -> np.ndarray:
    grown = np.empty((2 * needed + _LEAST_ROOM, *array.shape[1:]), array.dtype)
    grown[:used] = array[:used]
    return grown
