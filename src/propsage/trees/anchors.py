"""The rows that an example leads to, around which its summaries are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propsage.graph import Layout


@dataclass(frozen=True, kw_only=True)
class Anchor:
    """A row that the example leads to. From an earlier anchor, go to its newest child, follow a link, or do both."""

    table: int
    origin: int = -1  # -1 for the example itself
    newest: int = -1  # the upward relation that gives the newest child
    link: int = -1


def anchor_steps(anchors: Sequence[Anchor]) -> np.ndarray:
    """How a kernel reaches each anchor."""
    return np.array([(anchor.origin, anchor.newest, anchor.link) for anchor in anchors], np.int64)


def anchor_path(anchors: Sequence[Anchor], number: int, layout: Layout) -> tuple[int, ...]:
    """The relations that lead from the example to an anchor."""
    anchor = anchors[number]
    if anchor.origin < 0:
        return ()
    steps = anchor.newest, -1 if anchor.link < 0 else int(layout.relation_of[0, anchor.link])
    return (*anchor_path(anchors, anchor.origin, layout), *(step for step in steps if step >= 0))


def anchor_title(anchors: Sequence[Anchor], number: int, layout: Layout) -> str:
    """The path from the example to an anchor."""
    anchor = anchors[number]
    table = layout.tables[anchor.table].name
    if anchor.origin < 0:
        return table
    path = [anchor_title(anchors, anchor.origin, layout)] if anchor.origin > 0 else []
    if anchor.link < 0:
        return " > ".join([*path, f"{table} in force"])
    link = layout.links[anchor.link]
    if anchor.newest >= 0:
        path.append(f"newest {layout.tables[link.table].name}")
    return " > ".join([*path, link.name])
