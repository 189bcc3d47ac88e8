"""Every setting, with its one default and its range; and the papers' models as presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from propsage.errors import SettingError, nearest


def _as_tuple(value: Any) -> Any:
    if isinstance(value, str):
        return [part for part in value.strip("[]() ").split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


Partitions = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], BeforeValidator(_as_tuple)]
Fanout = Annotated[tuple[Annotated[int, Field(ge=1, le=100_000)], ...], BeforeValidator(_as_tuple)]
Propagation = Literal["gat", "sum", "mean"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    width: int = Field(64, ge=1, le=2048, description="The length of the vector that a network keeps for each node.")
    partitions: Partitions = Field(
        (4, 16, 64),
        max_length=16,
        description="How many partitions the graph is cut into, at each level. It is PropInit's P.",
    )
    nested: bool = Field(False, description="Make each level of partitions split those of the level before.")
    rounds: int = Field(
        1, ge=0, le=32, description="How many rounds mix each starting vector with its neighbours'. It is PropInit's K."
    )
    propagation: Propagation = Field("gat", description="How each of those rounds combines a node's neighbours.")
    encoder: Literal["rgcn", "gat", "mlp", "hetsage"] = Field(
        "rgcn", description="The kind of layer that follows those rounds."
    )
    layers: int = Field(3, ge=0, le=16, description="How many such layers there are. Each sees one link further.")
    aggregation: Literal["mean", "sum"] = Field("mean", description="How a layer combines neighbours' messages.")
    residual: bool = Field(True, description="Give rounds and layers a skip connection, and normalise layers.")
    features: bool = Field(True, description="Read the tables' columns.")
    curves: bool = Field(True, description="Give each number a learned piecewise-linear curve.")
    context: bool = Field(True, description="Read each row's number of links, its age, and its hour and weekday.")
    labels: bool = Field(True, description="Read neighbours' labels, where they were known.")
    tally: bool = Field(True, description="Also give each node the count and the mean of its neighbours' labels.")
    blend: bool = Field(True, description="Also train a network with no PropInit, and blend the two.")
    extremes: bool = Field(
        True, description="In whole-graph mode, also blend in a network on labels alone, and one on columns alone."
    )
    trees: bool = Field(True, description="Also train trees on summaries, and blend them in.")
    summaries: int = Field(
        64, ge=0, le=1024, description="In sampled mode, how many of the trees' summaries a network reads."
    )
    marks: bool = Field(True, description="In sampled mode, mark the example and its neighbours in its subgraph.")
    refit: bool = Field(True, description="Once the blend is chosen, refit with the validation rows too.")
    twins: int = Field(
        1, ge=0, le=16, description="In whole-graph mode, how many more copies of each network the refit trains."
    )
    tree_rows: int = Field(400_000, ge=10, description="The trees read at most this many of the newest training rows.")
    calibrate: bool = Field(True, description="Adjust probabilities to match how often the validation rows are yes.")
    study: bool = Field(
        True, description="For the report, measure importance and train trees on the target's own columns."
    )
    audit: bool = Field(True, description="For the audit, train quick trees to test undated inputs and new entities.")
    effort: Literal["low", "medium", "high"] = Field("medium", description="How much time to spend on the fit.")

    mode: Literal["auto", "whole", "sampled"] = Field(
        "auto", description="Whether a network sees the whole graph, or a subgraph for each example."
    )
    fanout: Fanout = Field(
        (16, 8),
        min_length=1,
        description="The most neighbours sampled by each relation, at each distance. The last number repeats.",
    )
    budget: int = Field(
        512, ge=1, description="The most edges for one example at each distance. Past that, fewer are sampled."
    )
    folds: int = Field(
        10,
        ge=2,
        le=100,
        description="In whole-graph mode, labels are split into this many folds, and a row's own fold is hidden.",
    )

    optimizer: Literal["adam", "rmsprop"] = Field(
        "adam", description="The optimizer. Adam has decoupled weight decay, as in AdamW."
    )
    learning_rate: float = Field(0.002, gt=0, le=10, description="The optimizer's step size.")
    weight_decay: float = Field(0.01, ge=0, le=10, description="The pull of weights toward zero.")
    dropout: float = Field(0.4, ge=0, lt=1, description="The share of channels dropped in training.")
    shown: float = Field(
        0.8, ge=0, lt=1, description="In whole-graph mode, the share of labels that a training step reads as inputs."
    )
    forget: float = Field(
        0.1,
        ge=0,
        le=1,
        description="The share of nodes that a training step treats as new, with no partition of their own.",
    )
    average: float = Field(
        0.9, ge=0, lt=1, description="The model keeps a running mean of its weights, with this decay. 0 turns that off."
    )
    batch_size: int = Field(128, ge=1, description="In sampled mode, the examples in one training step.")
    epoch_size: int = Field(
        20_000, ge=0, description="In sampled mode, the most examples in one epoch. 0 means all of them."
    )
    max_epochs: int = Field(200, ge=1, description="The most epochs to run.")
    patience: int = Field(30, ge=1, description="Stop after this many epochs with no better validation loss.")
    validation: float = Field(
        0.2, gt=0, lt=1, description="The share of labelled rows that are held out for validation."
    )
    threshold: float | None = Field(
        None, gt=0, lt=1, description="The least probability that means yes. If unset, the fit chooses it."
    )
    target_precision: float | None = Field(
        None, gt=0, le=1, description="Choose the threshold to reach this precision."
    )
    review_rate: float | None = Field(
        None, gt=0, lt=1, description="Choose the threshold so that this share of rows is a yes."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where to train. Scoring is on the CPU.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.nested and any(finer % coarser for coarser, finer in pairwise(self.partitions)):
            raise ValueError("nested needs each of the partitions to be a multiple of the one before, as in 4,16,64")
        if self.target_precision and self.review_rate:
            raise ValueError("target_precision and review_rate each decide the threshold, so give only one")
        return self

    @property
    def levels(self) -> tuple[int, ...]:
        """The partitions that have vectors. With P = 1 a node has its type's vector alone."""
        return tuple(count for count in self.partitions if count > 1)

    @property
    def members(self) -> dict[str, "Settings"]:
        """Each network's name and settings.

        Where communities say nothing of the label, partitions only help to overfit. And a network that reads labels
        and columns leans on whichever it can memorise sooner, and learns little from the other.
        """
        plain = self.model_copy(update={"partitions": (), "rounds": 0})
        members = {"with PropInit" if self.levels or self.rounds else "without PropInit": self}
        if self.blend and self.levels:
            members["without PropInit"] = plain
        if self.blend and self.extremes and self.labels:
            members["on labels alone"] = plain.model_copy(update={"features": False})
            members["on columns alone"] = plain.model_copy(update={"labels": False, "encoder": "gat"})
        return members

    @property
    def members_and_twins(self) -> list["Settings"]:
        """The settings of every network in a blend, in their order."""
        return [*self.members.values()] * (1 + self.twins)

    @property
    def round_slopes(self) -> list[float]:
        """For each of PropInit's rounds of attention, its activation's slope below zero. The last is linear."""
        return [1.0 if done == self.rounds else 0.2 for done in range(1, self.rounds + 1)]

    @property
    def reach(self) -> int:
        """How many hops the layers after the rounds cover."""
        return 0 if self.encoder == "mlp" else self.layers


_AS_PUBLISHED: dict[str, Any] = {
    "residual": False,
    "curves": False,
    "context": False,
    "tally": False,
    "blend": False,
    "extremes": False,
    "trees": False,
    "summaries": 0,
    "marks": False,
    "refit": False,
    "twins": 0,
    "calibrate": False,
    "study": False,
    "weight_decay": 0,
    "dropout": 0,
    "forget": 0,
    "average": 0,
    "epoch_size": 0,
    "threshold": 0.5,
}

PRESETS: dict[str, dict[str, Any]] = {
    "propinit": _AS_PUBLISHED
    | {
        "width": 16,
        "partitions": 4,
        "rounds": 3,
        "layers": 3,
        "labels": False,
        "learning_rate": 0.001,
        "fanout": 10,
        "max_epochs": 3000,
        "patience": 100,
    },
    "hetsage": _AS_PUBLISHED
    | {
        "width": 32,
        "partitions": 1,
        "rounds": 0,
        "encoder": "hetsage",
        "layers": 2,
        "mode": "sampled",
        "fanout": 50,
        "budget": 10_000,
        "optimizer": "rmsprop",
        "learning_rate": 0.005,
        "batch_size": 200,
        "max_epochs": 50,
        "patience": 50,
    },
}


_EFFORT_SCALES = {"low": 0.3, "medium": 1.0, "high": 3.0}
_EFFORTS: dict[object, dict[str, Any]] = {
    "low": {"max_epochs": 60, "patience": 9, "tree_rows": 120_000, "blend": False, "width": 32},
    "high": {"max_epochs": 600, "patience": 90, "tree_rows": 1_200_000, "partitions": (4, 16, 64, 256)},
}


@dataclass(frozen=True, kw_only=True)
class SettingsRequest:
    """The settings as far as the user's arguments decide them. `training.planning` resolves the rest from the data."""

    settings: Settings
    preset: str | None
    stated: frozenset[str]  # the names that the user gave, which the data does not override
    epochs: int | None  # train one network for exactly this many

    @property
    def effort_scale(self) -> float:
        return _EFFORT_SCALES[self.settings.effort]


def request_settings(
    preset: str | None = None, changes: Mapping[str, Any] | None = None, epochs: int | None = None
) -> SettingsRequest:
    """Check the user's changes, and apply them to a preset or to the default for their effort.

    >>> request_settings("propinit", {"partitions": "4,16"}).settings.partitions
    (4, 16)
    """
    if preset is not None and preset not in PRESETS:
        raise SettingError(f"There is no preset {preset!r}. {nearest(preset, PRESETS)}")
    changes = dict(changes or {})
    start = PRESETS[preset] if preset else _EFFORTS.get(str(changes.get("effort")), {})
    return SettingsRequest(
        settings=_validated(start | changes), preset=preset, stated=frozenset(changes), epochs=epochs
    )


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise SettingError(f"The setting {reason}.") from None
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise SettingError(f"There is no setting {name!r}. {nearest(name, Settings.model_fields)}") from None
        raise SettingError(f"The setting {name} cannot be {problem['input']!r}: {reason}.") from None
