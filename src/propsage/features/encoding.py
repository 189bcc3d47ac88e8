"""Where each column's inputs sit in the network. It is learned once, in `fit`, and replayed on every later row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from propsage.graph import Layout
from propsage.kernels.features import KNOTS, SPREAD_DATE, SPREAD_NUMBER


@dataclass(frozen=True)
class Encoder:
    """One column's slots. The first stands for a missing value.

    A number or date then has a slot for its normal score, followed, if `bent`, by one for each bend of a
    piecewise-linear curve. A category, text or list has a slot for unknown tokens, then its vocabulary.
    A boolean has one slot, and a vector one per component.
    """

    table: int
    column: str
    kind: Literal["number", "date", "boolean", "category", "text", "list", "vector"]
    first: int
    size: int
    calendar: bool = False  # made from the row's own time
    bent: bool = False
    knots: tuple[float, ...] = ()  # rising values; for a date under a dated target, distances in time
    scores: tuple[float, ...] = ()  # the normal score at each knot
    vocabulary: tuple[str, ...] = ()
    scale: float = 1.0  # for a vector
    # If training met too few gaps to learn from, the typical value that fills one. It is a number, the median; for a
    # boolean, 1 or 0; for a category, a slot counted from that for unknown tokens. The first slot then holds a zero.
    fill: float | None = None

    @property
    def slots(self) -> slice:
        return slice(self.first, self.first + self.size)

    @cached_property
    def pair_slots(self) -> range:
        """The last slots of a text, which stand for two words in a row. Only word scores read them."""
        pairs = sum(" " in token for token in self.vocabulary) if self.kind == "text" else 0
        return range(self.slots.stop - pairs, self.slots.stop)

    @cached_property
    def token_slots(self) -> dict[str, int]:
        """Each known token's slot, counted from the one for unknown tokens."""
        return {token: slot for slot, token in enumerate(self.vocabulary, 1)}


@dataclass(frozen=True)
class Encoding:
    """Every input of a node or edge is a few weighted slots of one table of vectors."""

    encoders: tuple[Encoder, ...]
    age_slots: tuple[int, ...]  # per table, where its rows' ages start, or -1
    count_slots: tuple[int, ...]  # per relation, where its degree starts, or -1
    spans: tuple[tuple[int, int], ...]  # per table, its first and one past its last slot
    size: int
    tick: int  # one second, or one step, in the unit of times
    dated: bool  # examples have times

    @cached_property
    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """For the kernel. Per slot: how to spread it, if bent, its curve and that curve's length; then the curves."""
        rules = np.zeros((self.size, 4), np.int32)
        curved = [encoder for encoder in self.encoders if encoder.knots]
        curves = np.zeros((len(curved), 2, KNOTS))
        for row, encoder in enumerate(curved):
            spread = SPREAD_DATE if encoder.kind == "date" and self.dated else SPREAD_NUMBER
            rules[encoder.first + 1] = spread, encoder.bent, row, len(encoder.knots)
            curves[row, :, : len(encoder.knots)] = encoder.knots, encoder.scores
        return rules, curves

    @cached_property
    def column_starts(self) -> np.ndarray:
        """int64 [slots]: the first slot of the column that each belongs to, or -1 for ages and degrees."""
        starts = np.full(self.size, -1)
        for encoder in self.encoders:
            starts[encoder.slots] = encoder.first
        return starts

    @property
    def column_slots(self) -> int:
        """How many slots, at the start, are those of columns."""
        return max((encoder.slots.stop for encoder in self.encoders), default=0)

    @property
    def pair_slots(self) -> tuple[range, ...]:
        """The slots of pairs of words, which no network reads."""
        return tuple(encoder.pair_slots for encoder in self.encoders if encoder.pair_slots)

    def channel_offsets(self, layout: Layout) -> np.ndarray:
        """int64 [relations + 1]. An edge has a channel for its relation, then, from here, its attributes' slots."""
        sizes = np.array([stop - start for start, stop in self.spans])[layout.owner_of]
        return len(layout.relations) + np.concatenate(
            [[0], np.cumsum(np.where(layout.is_edge[layout.owner_of], sizes, 0))]
        )
