"""Tables as they were read, before anything is known about their meaning."""

from dataclasses import dataclass

import polars as pl

from propsage.errors import Note


@dataclass(frozen=True, eq=False)
class Tables:
    frames: dict[str, pl.DataFrame]  # text files give String columns; typed sources keep their types
    notes: tuple[Note, ...] = ()
