"""What a fit found out, as `report.json` holds it."""

from dataclasses import dataclass, field
from typing import Literal

from propsage.errors import Note
from propsage.progress import Epoch
from propsage.query import Statement
from propsage.schema.findings import Hidden

FEWEST_TO_JUDGE = 10  # rows of the rarer of yes and no


@dataclass(frozen=True)
class NetworkRun:
    """How one network of the blend was trained."""

    name: str
    share: float  # of the networks' part in the blend
    best_epoch: int
    epochs: tuple[Epoch, ...]


@dataclass(frozen=True)
class TreeRun:
    """The trees' part in the blend."""

    share: float
    summaries: int  # how many they read
    score: float | None  # their own headline metric on the validation rows, before any refit


@dataclass(frozen=True)
class Slice:
    """Some of the rows that were judged: a period, or those whose parent training had or had not met."""

    name: str
    rows: int
    score: float | None  # the headline metric


@dataclass(frozen=True)
class Study:
    """What the model leans on and how a plain table would do, measured on the validation rows."""

    own_columns: float | None  # the headline metric of trees on the target's own columns, if it has any
    precision_recall: tuple[tuple[float, float], ...]  # recall, then precision
    calibration: tuple[tuple[float, float], ...]  # a bin's mean score, then its mean label
    tables: dict[str, float]  # the mean size of each table's effect on a score, the largest first
    columns: dict[str, float]  # the same for each column
    reasons: dict[str, float] = field(default_factory=dict)  # and for each reason; a model of format 1 has none


@dataclass(frozen=True)
class Confusion:
    """How many rows of each class were predicted as each."""

    classes: tuple[str, ...]  # for yes or no, no and then yes
    counts: tuple[tuple[int, ...], ...]  # by the true class, and then by the predicted one


@dataclass(frozen=True)
class Cut:
    """What one threshold would have flagged."""

    threshold: float
    flagged: int  # rows with at least that probability
    caught: int  # those of them that are yes


@dataclass(frozen=True)
class SliceDifference:
    """The headline metric of two models on one period or slice."""

    name: str
    rows: int
    score: float | None
    other: float | None
    interval: tuple[float, float] | None  # 95%, of this model's score less the other's


@dataclass(frozen=True, kw_only=True)
class ChangedDecisions:
    """The rows whose `prediction` differs between two models, each at its own threshold."""

    changed: int
    now_right: int  # those that this model gets right
    now_wrong: int  # those that the other gets right
    now_yes: int | None  # for yes or no: those that only this model flags


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A model beside another, on the rows that both score and neither was fitted on. It is `Evaluation.against`."""

    verdict: Literal["better", "worse", "unclear"]  # by the interval of the headline metric's difference
    rows: int
    metrics: dict[str, float | None]
    other: dict[str, float | None]
    differences: dict[str, float | None]  # this model's less the other's
    intervals: dict[str, tuple[float, float]]  # 95%, of the differences; none if there are too few rows
    resampled: str | None  # the link whose entities the intervals resample, if not rows
    slices: tuple[SliceDifference, ...]
    decisions: ChangedDecisions | None  # a number has none


@dataclass(frozen=True, kw_only=True)
class RankingFigures:
    """What is measured of a ranking beside its metrics. The evaluation's baseline ranks by popularity."""

    top: int  # the K of every metric
    links: int  # that were to be found
    again: dict[str, float | None] | None  # the metrics of ranking each entity's own items first, if those may repeat
    candidates: float  # that were scored for an example, on average
    candidate_recall: float  # the share of the links whose item was among them
    coverage: float  # the share of all items that are in some ranking
    parts: dict[str, dict[str, float | None]]  # the metrics on repeats or first links, and on known or new ends


@dataclass(frozen=True)
class Evaluation:
    """Scores on labelled rows, beside those of the trivial answer. It is what `Model.evaluate` returns."""

    rows: int
    metrics: dict[str, float | None]  # the headline first; None where the labels leave one undefined
    baseline: dict[str, float | None]
    intervals: dict[str, tuple[float, float]]  # 95%; none if there are too few of yes or of no
    slices: tuple[Slice, ...]
    in_sample: int  # how many of the rows the model was fitted on, or are no later than its cutoff
    positives: int | None = None  # how many of the rows are yes
    dates: int | None = None  # how many dates there are, if rows were ranked only within each
    resampled: str | None = None  # the link whose entities the intervals resample, if not rows
    confusion: Confusion | None = None
    thresholds: tuple[Cut, ...] = ()  # for yes or no, the highest first
    against: Comparison | None = None  # if another model was given
    ranking: RankingFigures | None = None

    @property
    def is_too_small(self) -> bool:
        """Whether yes or no is too rare among the rows for any conclusion."""
        return self.positives is not None and min(self.positives, self.rows - self.positives) < FEWEST_TO_JUDGE


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """What the inputs whose time is unknown are worth, as quick trees on the summaries measure it."""

    inputs: tuple[str, ...]  # the tables that have them
    score_with: float | None  # the headline metric
    score_without: float | None
    carriers: tuple[str, ...]  # the columns and tables that make the difference, if there is a clear one


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Whether the validation figure will hold."""

    split: Literal["time", "random", "given"]
    gap_rows: int  # labelled too late to be trained on before the validation rows
    doubt: Doubt | None  # None if every input has a time, or the examples have none
    near_perfect: tuple[str, ...]  # the inputs that carry the figure, if it is nearly perfect
    new_entities: dict[str, dict[str, float | None]]  # per link column, the metrics where training never met its value
    new_entity_rows: dict[str, int] = field(default_factory=dict)  # how many rows each of those is measured on
    estimated: tuple[str, ...] = ()  # the links for which validation had too few, so quick trees held entities out
    hidden: tuple[Hidden, ...] = ()  # what examples do not see, or see later, and how to have it back


@dataclass(frozen=True, kw_only=True)
class NodeState:
    """How far scores move without what a model keeps for each node, as they do when it is exported."""

    kept: tuple[str, ...]  # such as partitions and label counts
    rows: int = 0  # that were scored both ways
    mean_change: float = 0  # in a probability, or in the predicted number
    largest_change: float = 0
    score_with: float | None = None  # the headline metric, if the rows were validation rows
    score_without: float | None = None


@dataclass(frozen=True)
class DriftReference:
    """What the validation rows were like, to measure drift against."""

    bounds: tuple[float, ...]  # the upper ends of all but the last bin of scores
    shares: tuple[float, ...]  # of the rows, in each bin
    unseen: dict[str, float]  # per category column of the target table, the share of values that are rare or new
    unknown: dict[str, float]  # per link from it, the share of keys that no earlier row had


@dataclass(frozen=True)
class Part:
    """The training, validation or test rows."""

    rows: int
    positives: int | None  # how many are yes
    period: tuple[str, str] | None = None  # the times of the first and the last


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a model was made."""

    date: str
    version: str  # of propsage
    seed: int
    command: str  # or the Python call. It holds no password
    fingerprint: str  # of the tables and any labels file, whatever the order of their rows
    rows: dict[str, int]  # that were read, by table


@dataclass(frozen=True, kw_only=True)
class Report:
    """All that a fit found out. It is `Model.report`."""

    target: str  # TABLE.COLUMN, or a query
    question: Statement | None = None  # a query in plain words, with its examples
    task: str
    audit: Audit | None = None  # a model of format 1 has none
    mode: str
    split: str  # how rows were held out, in words
    cutoff: str | None  # the time of the last row that was fitted on
    training_rows: int
    parts: dict[str, Part] = field(default_factory=dict)  # "training", "validation" and any "test"
    validation: Evaluation
    study: Study | None
    node_state: NodeState | None = None  # measured with the study
    usual: DriftReference
    test: Evaluation | None
    folds: tuple[Evaluation, ...]
    threshold: float | None
    base: dict[str, float] = field(default_factory=dict)  # a typical row's score, by the column of answers that has it
    nodes: dict[str, int]  # per table
    edges: int
    parameters: int
    networks: tuple[NetworkRun, ...]
    trees: TreeRun | None
    refitted: bool  # with the validation rows, whose scores are from before that
    notes: tuple[Note, ...]  # the worst first
    provenance: Provenance | None = field(default=None, compare=False)  # the same fit may be made on another day
