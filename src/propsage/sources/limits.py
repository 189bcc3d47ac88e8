"""How large an input may be. Each limit is far above ordinary use, and stops a damaged or hostile file early."""

import polars as pl

from propsage.errors import DataError

MAX_COLUMNS = 20_000
MAX_CELL_BYTES = 4 * 2**20
MAX_NESTING = 16
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_PACKING_RATIO = 200  # real tables shrink 3 to 50 times
FREE_UNPACKED_BYTES = 128 * 2**20  # below this, any ratio is accepted
MAX_VALUES = 4_000_000_000  # rows times columns of a Parquet file, which packs repeats into almost nothing
MAX_SHEET_CELLS = 100_000_000


def check_width(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{place} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Put long vectors in one list column."
        )


def check_unpacked(unpacked: int, packed: int, place: str) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(FREE_UNPACKED_BYTES, packed * MAX_PACKING_RATIO))
    if unpacked > limit:
        raise DataError(
            f"{place} unpacks to more than {limit >> 20:,} MB, the limit for a file of its size. "
            "If it is sound, unpack it yourself and give the result."
        )


def check_values(count: int, place: str) -> None:
    if count > MAX_VALUES:
        raise DataError(f"{place} holds {count:,} values, and the limit for a file is {MAX_VALUES:,}. Give fewer rows.")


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
