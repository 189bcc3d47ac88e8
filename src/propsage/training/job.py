"""What `fit` is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from propsage.bundle import Description
from propsage.cluster import Cluster
from propsage.config import SettingsRequest
from propsage.graph import Graph
from propsage.ingest import Frames
from propsage.query import Statement
from propsage.questions import Labelled, Question
from propsage.schema import Schema
from propsage.schema.findings import Hidden
from propsage.tables import Versions
from propsage.trees import Trees


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """Some tables and a question about them, whatever form the user gave them in."""

    frames: Frames
    schema: Schema
    question: Question
    labelled: pl.DataFrame  # the target table, or the labels file
    versions: Mapping[str, Versions] = field(default_factory=dict)  # from a store
    bookmark: str | None = None  # how much of that store was read
    hidden: tuple[Hidden, ...] = ()  # what discovery hides from examples, for the audit
    kept: frozenset[tuple[str, str]] = frozenset()  # columns to use even if they look like leaks
    logic: Mapping[str, bytes] = field(default_factory=dict)  # for `Bundle.logic`
    statement: Statement | None = None  # a query in plain words, for the report
    may_be_apart: bool = False  # look for examples that are each a graph of their own, as molecules are


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """A problem, and how to fit it."""

    problem: Problem
    settings: SettingsRequest
    label_delay: str | None = None
    positive: str | None = None  # which of a label's two values means yes
    folds: int = 0  # for cross-validation, or a rolling backtest
    seed: int = 0
    checkpoints: Path | None = None  # a folder for the networks' state, so that a killed fit can resume
    cluster: Cluster = field(default_factory=Cluster)


@dataclass(frozen=True, eq=False)
class NetworkJob:
    """All that the networks are trained on."""

    description: Description
    graph: Graph
    rows: Labelled
    epochs: int | None
    checkpoints: Path | None
    trees: Trees | None = None  # those that it is to add to; the rows then carry their summaries
    gains: np.ndarray | None = None  # how useful the trees find each of those
