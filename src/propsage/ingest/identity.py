"""What a row is known by: a digest of its table's salt and its key, or of its content if it has no key.

Saved models and stores hold these digests, so how they are made is part of both formats.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from propsage import values
from propsage.arrays import spool
from propsage.arrays.digests import digest_bytes, digest_keys, index_digests
from propsage.errors import DataError, plural
from propsage.graph.layout import TableLayout
from propsage.ingest.columns import Columns, read_features, read_times
from propsage.schema import Link, TableSchema

_HIGH_BITS = np.uint64(0xFFFF_FFFF_0000_0000)


def key_digests(keys: pl.Series, table: TableLayout) -> np.ndarray:
    """uint64 [keys, 2], for a table's keys as `values.as_keys` spells them. None may be null."""
    return digest_keys(values.collated(keys, table.collation), table.salt)


def checked_keys(frame: pl.DataFrame, columns: tuple[str, ...], table: str) -> pl.Series:
    """`values.as_keys`, refusing ids that have lost digits."""
    for column in columns:
        values.check_digits(frame[column], f"{table}.{column}")
    return values.as_keys(frame, columns)


def named_digests(frame: pl.DataFrame, naming: TableSchema, table: TableLayout, place: str) -> np.ndarray:
    """The digests of the rows that a labels file, or a list of keys to score, names by the key of `naming`."""
    key = naming.key
    if naming.time and naming.time in key:
        spelling = naming.formats.get(naming.time)
        frame = frame.with_columns(read_times(frame[naming.time], f"{place}.{naming.time}", spelling, []))
    keys = checked_keys(frame, key, place)
    if keys.has_nulls():
        row = keys.is_null().arg_true()[0] + 1
        raise DataError(f"{place} has an empty {'+'.join(key)} in row {row}. Fill it in or remove the row.")
    return key_digests(keys, table)


def version_digests(digests: np.ndarray, ordinals: np.ndarray) -> np.ndarray:
    """The digests of later versions, from those of their rows and their numbers, which count from 1.

    Each begins as its row's does. Digests order the rows of one instant, and that order must not depend on how many
    versions a row has had, since a fit leaves out some that a server keeps.
    """
    content = np.column_stack([digests, ordinals.astype(np.uint64)]).astype("<u8")
    versions = digest_bytes(np.arange(len(content) + 1) * 24, content.ravel())
    versions[:, 0] = (digests[:, 0] & _HIGH_BITS) | (versions[:, 0] & ~_HIGH_BITS)
    return versions


def identify(frame: pl.DataFrame, name: str, table: TableSchema, hidden: Collection[str], salt: int) -> np.ndarray:
    """uint64 [rows, 2]: the digests that `parse` would give the rows. A table with a key needs no other column."""
    features = Columns() if table.key else read_features(frame, name, table, hidden, [])
    instants = None
    if table.time and (table.time in table.key or not table.key):
        instants = read_times(frame[table.time], f"{name}.{table.time}", table.formats.get(table.time), [])
    return row_digests(frame, table, TableLayout(name=name, salt=salt, collation=table.collation), features, instants)


def row_digests(
    frame: pl.DataFrame, table: TableSchema, layout: TableLayout, features: Columns, instants: pl.Series | None
) -> np.ndarray:
    """The digests of a frame's rows, given its typed columns and times. A key that is empty or repeated is refused."""
    pieces = in_pieces(frame, instants)
    if table.key:
        return _by_key(frame, pieces, table.key, layout)
    # What is filled in later is left out, so that a row is the same row before and after.
    later = {*table.known, *table.known.values(), *table.late_links}
    content = [series for column, (_, series) in features.items() if column not in later]
    links = _identifying_links(table, later)
    return _by_content(content if instants is None else [*content, instants], pieces, links, table, layout.salt)


def _identifying_links(table: TableSchema, later: Collection[str]) -> list[Link]:
    """The links that are part of a keyless row's content, in the order of their columns."""
    kept = {(link.columns, link.name): link for link in table.links if not {link.name, link.column_name} & {*later}}
    return [kept[place] for place in sorted(kept)]


def in_pieces(frame: pl.DataFrame, instants: pl.Series | None) -> list[pl.DataFrame]:
    """The frame in pieces, with typed times, so that a key that holds the time is the same in any spelling."""
    if instants is not None:
        frame = frame.clone().replace_column(frame.get_column_index(instants.name), instants)
    return [frame[span] for span in spool.spans(frame.height)] if frame.height > values.FEW else [frame]


def _by_key(frame: pl.DataFrame, pieces: list[pl.DataFrame], key: tuple[str, ...], table: TableLayout) -> np.ndarray:
    place = f"{table.name}.{'+'.join(key)}"

    def digest(piece: pl.DataFrame) -> np.ndarray:
        keys = checked_keys(piece, key, table.name)
        if not keys.has_nulls():
            return key_digests(keys, table)
        empty = pl.concat(values.as_keys(one, key).is_null() for one in pieces).arg_true()
        raise DataError(
            f"{place} is the key, but it is empty in {plural(len(empty), 'row')}, first in row {empty[0] + 1}. "
            "Fill it in or remove those rows."
        )

    digests = spool.collect(map(digest, pieces))
    firsts = index_digests(digests)[1]
    repeats = np.flatnonzero(firsts != np.arange(len(firsts), dtype=np.int32))
    if len(repeats):
        value = ", ".join(map(str, frame.select(key).row(int(repeats[0]))))
        raise DataError(
            f"{place} is the key, but {value!r} appears {np.sum(firsts == firsts[repeats[0]])} times. "
            "Remove the repeats or choose another key in the schema."
        )
    return digests


def _by_content(
    content: list[pl.Series], pieces: list[pl.DataFrame], links: list[Link], table: TableSchema, salt: int
) -> np.ndarray:
    """A row with no key is known by its content, and by how many equal rows came before it."""

    def digests(suffixes: pl.Series | None) -> np.ndarray:
        collected = spool.Spool()
        start = 0
        for piece in pieces:
            text = pl.repeat("", piece.height, eager=True)
            columns = [series.slice(start, piece.height) for series in content]
            columns += [values.link_keys(piece, link, table.formats.get(link.columns[0])) for link in links]
            for series in columns:
                if isinstance(series.dtype, pl.List):
                    series = series.cast(pl.List(pl.String)).list.join("\x1e")
                text = text + series.cast(pl.String).fill_null("") + "\x1f"
            if suffixes is not None:
                text = text + suffixes.slice(start, piece.height).cast(pl.String).replace("0", "")
            collected.add(digest_keys(text, salt))
            start += piece.height
        return collected.close()

    plain = digests(None)
    firsts = index_digests(plain)[1]
    if (firsts == np.arange(len(firsts), dtype=np.int32)).all():
        return plain
    return digests(pl.DataFrame({"first": firsts}).select(pl.int_range(pl.len()).over("first")).to_series())
