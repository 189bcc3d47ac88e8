"""The parts of a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from propsage import logic
from propsage.bundle.references import Baseline, Profile
from propsage.config import Settings
from propsage.errors import plural
from propsage.features import Encoding
from propsage.graph import Graph, Layout, Visibility
from propsage.ingest import IngestPlan
from propsage.questions import Question, Remembered
from propsage.sampling import Sampler, Scope
from propsage.schema import Schema
from propsage.tasks import Task
from propsage.trees import Context, Family, Summarizer, Trees

if TYPE_CHECKING:
    from propsage.nn.network import Blend

_SECONDS_IN = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that is fitted, apart from the weights, the trees and the graph."""

    schema: Schema  # the user's tables
    question: Question
    task: Task
    preset: str | None
    settings: Settings
    seed: int
    encoding: Encoding
    visibility: Visibility
    scope: Scope
    summaries: tuple[Family, ...]
    cutoff: int | None  # the time of the last training example
    bookmark: str | None = None  # how much of a store was in the data

    @property
    def layout(self) -> Layout:
        return self.visibility.layout

    @property
    def table(self) -> int:
        """The number of the table whose rows are the examples."""
        return self.visibility.table

    @property
    def steps(self) -> bool:
        """Whether times are whole numbers, not instants."""
        return self.encoding.tick == 1

    @cached_property
    def input_schema(self) -> Schema:
        """The schema as users see it. In `schema`, what only a query reads has a kind, so that later rows bring it."""
        tables = dict(self.schema.tables)
        for name, column in self.ingest_plan.unread:
            if column in tables[name].columns and column not in self.question.optional(name):  # as a label is
                tables[name] = tables[name].model_copy(update={"columns": tables[name].columns | {column: "ignore"}})
        return Schema(tables=tables)

    @cached_property
    def whole_past(self) -> Visibility:
        """Every row from before a time, whether or not the model reads it."""
        return Visibility(layout=self.layout)

    @cached_property
    def ingest_plan(self) -> IngestPlan:
        plan = IngestPlan(
            schema=self.question.graph_schema(self.schema),
            layout=self.layout,
            dated=self.encoding.dated,
            labels=self.question.label_columns,
            encoding=self.encoding,
            task=self.task,
            ignored_links=frozenset(self.layout.relations[relation].link for relation in self.visibility.ignored),
        )
        return self.question.adapt(plan)

    @cached_property
    def summarizer(self) -> Summarizer:
        label = self.question.column
        outputs: tuple[str, ...] = (label,)
        if self.task.kind in ("multiclass", "multilabel"):
            outputs = tuple(f"{label} = {name}" for name in self.task.classes)
        columns = self.question.label_columns
        context = Context(
            visibility=self.visibility,
            encoding=self.encoding,
            label=label,
            outputs=outputs,
            label_times=columns is not None and columns.time is not None,
        )
        return Summarizer(context, self.summaries)

    def sampler(self, graph: Graph) -> Sampler:
        return Sampler(
            graph=graph,
            visibility=self.visibility.without_categories,
            scope=self.scope,
            encoding=self.encoding,
            levels=self.settings.levels,
            layers=self.settings.reach,
            outputs=self.task.outputs,
        )

    def label_folds(self, graph: Graph, nodes: np.ndarray) -> np.ndarray:
        """On the whole graph, rows are scored a fold at a time, with the labels of that fold hidden."""
        return graph.reader(nodes).get("digest")[:, 1] % np.uint64(self.settings.folds)

    def spell_time(self, time: int) -> str:
        return str(time) if self.steps else f"{np.datetime64(time, 'us')} UTC".replace(".000000", "")

    def spell_moment(self, time: int) -> str:
        """A time for people to read: a step, a date, or a date and time to the second."""
        if self.steps:
            return f"step {time:,}"
        return f"{np.datetime64(time, 'us').astype('datetime64[s]')}".replace("T", " ").removesuffix(" 00:00:00")

    def spell_span(self, span: float) -> str:
        """A length of time, given in the unit of times."""
        ticks = span / self.encoding.tick
        units = {"step": 1} if self.steps else _SECONDS_IN
        unit = next((unit for unit, length in units.items() if abs(ticks) >= 2 * length), list(units)[-1])
        count = ticks / units[unit]
        return plural(round(count), unit) if abs(count) >= 100 or count == 1 else f"{count:.3g} {unit}s"

    def place_of(self, table: int, column: str) -> str:
        """TABLE.COLUMN; or the column alone, in the table that only lists the examples, which the user never named."""
        is_listing = table == self.table and not self.visibility.events
        return column if is_listing else f"{self.layout.tables[table].name}.{column}"


def build_network(description: Description) -> "Blend":
    """An untrained network, drawn from the model's seed."""
    from propsage.nn.network import Blend, Shape

    layout = description.layout
    encoding = description.encoding
    shape = Shape(
        types=layout.node_types,
        relations=len(layout.relations),
        channels=int(encoding.channel_offsets(layout)[-1]),
        slots=encoding.size,
        column_slots=encoding.column_slots,
        skipped=encoding.pair_slots,
        outputs=description.task.outputs,
        heads=description.task.heads,
    )
    return Blend.seeded(shape, description.settings, description.seed)


@dataclass(frozen=True, eq=False)
class Weights:
    """The networks as they are saved. Torch is slow to load, and a model whose trees have all the say needs none."""

    description: Description
    content: bytes  # safetensors

    @classmethod
    def of(cls, description: Description, network: "Blend") -> "Weights":
        return cls(description, network.to_bytes())

    @cached_property
    def network(self) -> "Blend":
        return build_network(self.description).restored(self.content)


@dataclass(frozen=True, eq=False)
class Bundle:
    """A fitted model with the graph that it remembers."""

    description: Description
    weights: Weights
    graph: Graph
    keys: Mapping[str, pl.DataFrame]  # for each table that answers name, its keys as they were given, and NODE
    logic: Mapping[str, bytes] = field(default_factory=dict)  # the files of a remembered program, or of rules
    trees: Trees | None = None
    profile: Profile | None = None  # for drift checks; a model of format 1 has none
    baseline: Baseline | None = None  # for reasons; likewise
    id: str | None = None  # given when it is first saved; it stays when rows are erased

    @property
    def network(self) -> "Blend":
        return self.weights.network

    @property
    def is_exported(self) -> bool:
        """Whether it remembers no rows at all."""
        return not len(self.graph)

    @cached_property
    def remembered(self) -> Remembered:
        program = logic.unpack(self.logic) if self.logic else None
        return Remembered(self.description.ingest_plan, self.graph, self.keys, program)

    @cached_property
    def tree_inputs(self) -> Summarizer:
        return self.description.summarizer.only(self.trees.columns if self.trees else ())

    def without(self, *, relations: Sequence[int]) -> "Bundle":
        """The model as it scores when it cannot see these relations."""
        visibility = self.description.visibility
        visibility = replace(visibility, ignored=(*visibility.ignored, *relations))
        return replace(self, description=replace(self.description, visibility=visibility))
