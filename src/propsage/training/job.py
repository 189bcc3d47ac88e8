"""What `fit` is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from propsage.bundle import Description, Target
from propsage.cluster import Cluster
from propsage.graph import Graph
from propsage.prediction import Labelled
from propsage.schema import Schema


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    frames: Mapping[str, pl.DataFrame]
    schema: Schema
    target: Target
    labelled: pl.DataFrame  # the target table, or the labels file
    label_delay: str | None = None
    insisted: frozenset[tuple[str, str]] = frozenset()  # columns to use even if they look like leaks
    logic: Mapping[str, bytes] = field(default_factory=dict)  # for `Bundle.logic`
    may_be_apart: bool = False  # look for examples that are each a graph of their own, as molecules are
    checkpoints: Path | None = None  # a folder for the networks' state, so that a killed fit can resume
    cluster: Cluster = field(default_factory=Cluster)
    preset: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    epochs: int | None = None
    folds: int = 0  # for cross-validation, or a rolling backtest
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Lesson:
    """All that the networks are trained on."""

    description: Description
    graph: Graph
    rows: Labelled
    epochs: int | None
    checkpoints: Path | None
