"""How much an Arrow file holds once it is unpacked, which PyArrow cannot tell without unpacking it.

The file says so in FlatBuffers tables, which File.fbs and Message.fbs of the Arrow format define.
"""

import struct
from dataclasses import dataclass

_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_NODES, _BATCH_BUFFERS, _BATCH_COMPRESSION = 1, 2, 3
_TRAILER_BYTES = 10  # the footer's length, and ARROW1


def _number(data: bytes, code: str, position: int) -> int:
    return int(struct.unpack_from(f"<{code}", data, position)[0])


def _follow(data: bytes, position: int) -> int:
    return position + _number(data, "I", position)


@dataclass(frozen=True)
class _Table:
    data: bytes
    start: int

    def find(self, field: int) -> int | None:
        """Where the table or vector in a field lies, if the field is set."""
        index = self.start - _number(self.data, "i", self.start)
        slot = 4 + 2 * field
        offset = _number(self.data, "H", index + slot) if slot < _number(self.data, "H", index) else 0
        return _follow(self.data, self.start + offset) if offset else None

    def table(self, field: int) -> "_Table":
        if (start := self.find(field)) is None:
            raise ValueError("a message is incomplete")
        return _Table(self.data, start)

    def records(self, field: int, layout: str) -> list[tuple[int, ...]]:
        if (start := self.find(field)) is None:
            return []
        size = _number(self.data, "I", start) * struct.calcsize(layout)
        return list(struct.iter_unpack(layout, self.data[start + 4 : start + 4 + size]))


def declared_size(data: bytes) -> tuple[int, int]:
    """The number of values, with the items of lists, and their bytes. Raises struct.error or ValueError if damaged."""
    end = len(data) - _TRAILER_BYTES
    footer = _Table(data, _follow(data, end - _number(data, "i", end)))
    values = 0
    size = 0
    for kind in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for start, header_bytes, _ in footer.records(kind, "<qi4xq"):
            prefix = 8 if _number(data, "i", start) == -1 else 4  # older files have no continuation marker
            batch = _Table(data, _follow(data, start + prefix)).table(_MESSAGE_HEADER)
            if kind == _FOOTER_DICTIONARIES:
                batch = batch.table(_DICTIONARY_DATA)
            values += sum(abs(length) for length, _ in batch.records(_BATCH_NODES, "<qq"))
            is_compressed = batch.find(_BATCH_COMPRESSION) is not None
            for offset, length in batch.records(_BATCH_BUFFERS, "<qq"):
                # A compressed buffer starts with its unpacked length.
                unpacked = _number(data, "q", start + header_bytes + offset) if is_compressed and length else 0
                size += max(length, unpacked, 0)
    return values, size
