"""How large an input may be. Each limit is far above ordinary use, and stops a damaged or hostile file early."""

from dataclasses import dataclass

import polars as pl

from propsage.errors import DataError

MAX_COLUMNS = 20_000
MAX_CELL_BYTES = 4 * 2**20
MAX_NESTING = 16
MAX_UNPACKED_BYTES = 16 * 2**30  # of one compressed file, which is held in memory

# What a file holds must be in proportion to its size, once it is past what any machine can spare.
FREE_UNPACKED_BYTES = 128 * 2**20
MAX_PACKING_RATIO = 200  # real tables shrink 3 to 50 times
FREE_VALUES = 8_000_000
MAX_VALUES_PER_BYTE = 200  # Parquet packs empty and repeated values into almost nothing
FREE_CELLS = 4_000_000
MAX_CELLS_PER_VALUE = 200
PYTHON_VALUE_COST = 16  # a value that is parsed into Python objects, against one in a column
_USUAL_VALUE_BYTES = 32


@dataclass
class Budget:
    """How much may come out of the files that one call reads.

    It is shared, so that neither many small files nor one archive within another can multiply it.
    """

    file_bytes: int = 0  # as they are stored
    unpacked_bytes: int = 0
    values: int = 0

    @property
    def values_left(self) -> int:
        return max(FREE_VALUES, self.file_bytes * MAX_VALUES_PER_BYTE) - self.values

    def spend_bytes(self, count: int, place: str, values: int = 0) -> None:
        """Count unpacked bytes. Where they are typed `values`, which `spend_values` counts, only long ones add."""
        self.unpacked_bytes += max(0, count - values * _USUAL_VALUE_BYTES)
        limit = max(FREE_UNPACKED_BYTES, self.file_bytes * MAX_PACKING_RATIO)
        if self.unpacked_bytes > limit:
            raise too_large_unpacked(limit, place)

    def check_text(self, data: bytes, separators: bytes, place: str, cost: int = 1) -> None:
        """Count the values in text before it is parsed, where there could be too many. Each weighs `cost` values."""
        if len(data) * cost > self.values_left:
            self._check_values(sum(map(data.count, separators)), self.values_left // cost, place)

    def spend_values(self, count: int, place: str) -> None:
        self._check_values(count, self.values_left, place)
        self.values += count

    @staticmethod
    def _check_values(count: int, limit: int, place: str) -> None:
        if count > limit:
            raise DataError(
                f"{place} holds {count:,} values, and the limit for a file of its size is {limit:,}. "
                "If it is sound, leave out its empty and constant columns, or save it with no compression."
            )


def too_large_unpacked(limit: int, place: str) -> DataError:
    return DataError(
        f"{place} unpacks to more than {limit >> 20:,} MB, the limit for a file of its size. "
        "If it is sound, unpack it or save it with no compression, and give the result."
    )


def check_width(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{place} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Put long vectors in one list column."
        )


def check_density(cells: int, filled: int, place: str, advice: str) -> None:
    """Refuse a large table that would be almost all empty cells, each of which takes memory."""
    if cells > max(FREE_CELLS, filled * MAX_CELLS_PER_VALUE):
        raise DataError(
            f"{place} would be a table of {cells:,} cells for only {filled:,} values, and the limit is "
            f"{MAX_CELLS_PER_VALUE} cells for each value. {advice}"
        )


def long_row(place: str) -> DataError:
    return DataError(
        f"{place} has a row longer than the limit for a cell, {MAX_CELL_BYTES >> 20} MB. "
        "Shorten it, or look for a quote that is not closed."
    )


def too_deep(place: str) -> DataError:
    return DataError(f"{place} is nested more than {MAX_NESTING} levels deep. Flatten it into columns.")


def check_cells(frame: pl.DataFrame, place: str) -> None:
    longest = frame.select(pl.col(pl.String).str.len_bytes().max())
    for column in longest:
        if (column[0] or 0) > MAX_CELL_BYTES:
            row = (frame[column.name].str.len_bytes().arg_max() or 0) + 1
            raise DataError(
                f"{place}: row {row:,} of the column {column.name!r} holds {column[0]:,} bytes, and the limit "
                f"for a cell is {MAX_CELL_BYTES >> 20} MB. Shorten it, or look for a quote that is not closed."
            )
