"""Identities of rows, and exact lookups among them."""

import hashlib
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from propsage.arrays import spool
from propsage.arrays.ragged import offsets_of
from propsage.kernels.keys import digest_texts, fill_index, look_up, number_new
from propsage.kernels.launch import launch
from propsage.kernels.overlay import digest_salted

_FEW = 256  # up to this many keys, Python is quicker than two Polars queries

NO_TABLE = 2**63  # a salt that no table has


def digest_bytes(offsets: np.ndarray, content: np.ndarray, salt: int = 0) -> np.ndarray:
    """uint64 [rows, 2]: a digest of each row's bytes, the same on every machine and in every release."""
    digests = np.empty((len(offsets) - 1, 2), np.uint64)
    launch(digest_texts, offsets, offsets, content.view(np.uint8), np.uint64(salt), digests)
    return digests


def table_salt(name: str, *, exact: bool = False) -> int:
    """The salt of a table's digests. It depends on the name alone, so other tables never rename its rows.

    `InvoiceLine` and `invoice_line` have one salt, unless it is to be `exact`. It has 63 bits, to fit a database's
    signed integers.
    """
    spelled = f"={name}" if exact else name.lower().replace("_", "").replace(" ", "")
    return int.from_bytes(hashlib.sha256(spelled.encode()).digest()[:8]) >> 1


def digest_keys(keys: pl.Series, salt: int) -> np.ndarray:
    """uint64 [keys, 2]: the digests of one table's keys, given as text with no nulls."""
    if len(keys) > spool.PIECE:
        return spool.collect(digest_keys(keys[span], salt) for span in spool.spans(len(keys)))
    if len(keys) <= _FEW:
        encoded = [key.encode() for key in keys.to_list()]
        content = b"".join(encoded)
        lengths = np.array([len(key) for key in encoded], np.int64)
    else:
        content = keys.str.join("").cast(pl.Binary).item()
        lengths = keys.str.len_bytes().to_numpy()
    return digest_bytes(offsets_of(lengths), np.frombuffer(bytearray(content), np.uint8), salt)


def digest_few(keys: Sequence[str], salts: Sequence[int]) -> np.ndarray:
    """`digest_keys` for a few keys of any tables, each beside its table's salt."""
    encoded = [key.encode() for key in keys]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int64)
    digests = np.empty((len(keys), 2), np.uint64)
    digest_salted(offsets, np.frombuffer(bytearray().join(encoded), np.uint8), np.array(salts, np.uint64), digests)
    return digests


def index_digests(digests: np.ndarray, room: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A hash table for `find`, with `room` for more, and for each digest the first row that holds it."""
    index = np.full(1 << ((len(digests) + room) * 3 // 2).bit_length(), -1, np.int32)
    firsts = np.empty(len(digests), np.int32)
    fill_index(index, digests, firsts)
    return index, firsts


class Numbering:
    """Numbers distinct digests from `first` on, in order of appearance, as they arrive in pieces."""

    def __init__(self, first: int, expected: int) -> None:
        self._first = first
        self._count = 0
        self._digests = np.empty((0, 2), np.uint64)
        self._make_room(expected)

    @property
    def digests(self) -> np.ndarray:
        return self._digests[: self._count]

    def number(self, digests: np.ndarray, numbers: np.ndarray) -> None:
        """Fill in the `numbers` that are below zero."""
        if self._count + len(digests) > len(self._digests):
            self._make_room(len(digests))
        self._count = number_new(self._index, self._digests, self._count, self._first, digests, numbers)

    def _make_room(self, room: int) -> None:
        old = self.digests
        self._index, _ = index_digests(old, room)
        self._digests = spool.empty((len(self._index) * 2 // 3 + 1, 2), np.uint64)
        self._digests[: len(old)] = old


def number_distinct(digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number distinct digests in order of appearance: each row's number, and each number's first row."""
    _, firsts = index_digests(digests)
    is_first = firsts == np.arange(len(firsts), dtype=np.int32)
    return (np.cumsum(is_first, dtype=np.int32) - 1)[firsts], np.flatnonzero(is_first)


def number_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`number_distinct` for pairs of int32 numbers that are not negative."""
    digests = np.empty((len(second), 2), np.uint64)
    digests[:, 1] = first.astype(np.int64) << 32 | second
    # The table picks a slot from the first word, so that one is a hash of the pair.
    digests[:, 0] = digests[:, 1] * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(31)
    return number_distinct(digests)


def find(index: np.ndarray, digests: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The row of each wanted digest, or -1."""
    rows = np.empty(len(wanted), np.int32)
    launch(look_up, len(wanted), index, digests, wanted, rows, cost=8)
    return rows


def find_among(digests: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`find` in digests that have no index yet."""
    return find(index_digests(digests)[0], digests, wanted)


def mix_bits(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, for an array of uint64."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
