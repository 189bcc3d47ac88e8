"""The log's older writes, a few thousand to a compressed segment. They are the store's snapshot, for any model."""

import io
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from propsage.store.log import as_digests
from propsage.store.sql import Sql, run_among

TYPES = {
    "position": pl.Int64,
    "name": pl.String,
    "identity": pl.Binary,
    "received": pl.Int64,
    "steps": pl.Boolean,
    "whole": pl.Boolean,
    "is_patch": pl.Boolean,
    "restarts": pl.Boolean,
    "content": pl.Binary,
}
COLUMNS = tuple(TYPES)

# SQLite keeps up to a page of a value's start among other rows, where copies of it can linger when those move. The
# rest is in pages of its own, which are zeroed when they are freed.
_PADDING = bytes(4096)


def as_frame(records: Sequence[Sequence[Any]]) -> pl.DataFrame:
    """Rows of the log as a segment's."""
    columns = zip(TYPES.items(), zip(*records, strict=True), strict=True)
    return pl.DataFrame([pl.Series(name, column).cast(dtype) for (name, dtype), column in columns])


def numbers_after(sql: Sql, position: int) -> list[int]:
    """The segments that may have later writes, in order. Each goes by the last position that it was made from."""
    query = "SELECT last_position FROM segments WHERE last_position > ? ORDER BY last_position"
    return [number for (number,) in sql.run(query, (position,))]


def read(sql: Sql, number: int, columns: Sequence[str] = COLUMNS) -> pl.DataFrame:
    ((content,),) = sql.run("SELECT content FROM segments WHERE last_position = ?", (number,))
    return pl.read_parquet(io.BytesIO(content[len(_PADDING) :]), columns=list(columns))


def write(sql: Sql, number: int, writes: pl.DataFrame, before: pl.DataFrame | None = None) -> None:
    """Add a segment, or replace one that was `before`. One with no writes is removed."""
    had: set[int] = set()
    if before is not None:
        had = set(prefixes(before["identity"].to_list()))
        sql.run("DELETE FROM segments WHERE last_position = ?", (number,))
    if writes.height:
        content = io.BytesIO()
        writes.write_parquet(content, compression="zstd", statistics=False)
        sql.insert("segments", ("last_position", "content"), [(number, _PADDING + content.getvalue())])
    has = set(prefixes(writes["identity"].to_list()))
    sql.insert("packed_rows", ("prefix", "segment"), [(prefix, number) for prefix in sorted(has - had)])
    run_among(sql, "DELETE FROM packed_rows WHERE segment = ? AND prefix IN {}", sorted(had - has), number)


def prefixes(identities: Sequence[bytes]) -> list[int]:
    return as_digests(identities)[:, 0].view(np.int64).tolist()


def superseded(writes: pl.DataFrame, keyed: Collection[str]) -> pl.DataFrame:
    """Those of some writes, which are in order, that nothing would miss.

    Until an example is scored and stored, a write replaces its row outright, so only a row's last whole write and its
    last patch from that time count. Later versions were read by examples, and a refit must see them again. Equal rows
    with no key are told apart by their order, so all of those stay.
    """
    row = "name", "identity"
    is_unread = pl.col("received").is_not_null().cum_sum().over(row) == 0
    unread = writes.filter(is_unread & pl.col("name").is_in(list(keyed)))
    return unread.filter(~pl.struct(*row, "is_patch").is_last_distinct())
