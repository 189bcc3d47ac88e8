"""What a fit found out, as `report.json` holds it."""

from dataclasses import dataclass

from propsage.errors import Note
from propsage.progress import Epoch


@dataclass(frozen=True)
class NetworkRun:
    """How one network of the blend was trained."""

    name: str
    share: float
    best_epoch: int
    epochs: tuple[Epoch, ...]


@dataclass(frozen=True)
class TreeRun:
    """The trees' part in the blend."""

    share: float
    summaries: int
    score: float | None  # their own headline metric on the validation rows, before any refit


@dataclass(frozen=True)
class Slice:
    name: str
    rows: int
    score: float | None  # the headline metric


@dataclass(frozen=True)
class Study:
    """Measured on the validation rows."""

    own_columns: float | None  # the headline metric of trees on the target's own columns, if it has any
    precision_recall: tuple[tuple[float, float], ...]  # recall, then precision
    calibration: tuple[tuple[float, float], ...]  # a bin's mean probability, then its share of yes
    tables: dict[str, float]  # the mean change in a score when a table's links are cut
    columns: dict[str, float]  # the same when a column is emptied


@dataclass(frozen=True)
class Evaluation:
    """Scores on labelled rows, beside those of the trivial answer."""

    rows: int
    metrics: dict[str, float | None]
    baseline: dict[str, float | None]
    intervals: dict[str, tuple[float, float]]  # 95%
    slices: tuple[Slice, ...]  # by time, and by whether training had met each parent
    in_sample: int  # how many of the rows the model was fitted on, or are no later than its cutoff


@dataclass(frozen=True)
class DriftReference:
    """What the validation rows were like, to measure drift against."""

    bounds: tuple[float, ...]  # the upper ends of all but the last bin of scores
    shares: tuple[float, ...]  # of the rows, in each bin
    unseen: dict[str, float]  # per category column of the target table, the share of values that are rare or new
    unknown: dict[str, float]  # per link from it, the share of keys that no earlier row had


@dataclass(frozen=True, kw_only=True)
class Report:
    target: str
    task: str
    mode: str
    split: str  # how rows were held out
    cutoff: str | None
    training_rows: int
    validation: Evaluation
    study: Study | None
    usual: DriftReference
    test: Evaluation | None
    folds: tuple[Evaluation, ...]
    threshold: float | None
    nodes: dict[str, int]  # per table
    edges: int
    parameters: int
    networks: tuple[NetworkRun, ...]
    trees: TreeRun | None
    refitted: bool  # with the validation rows, whose scores are from before that
    notes: tuple[Note, ...]
