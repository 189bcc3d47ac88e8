"""The parts of a fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from propsage.config import Settings
from propsage.graph import Graph
from propsage.layout import Encoding, Layout
from propsage.sampling import Sampler, Scope, Summarizer, Survey
from propsage.schema import STEPS, Schema, TableSchema
from propsage.tasks import Task
from propsage.trees import Trees

if TYPE_CHECKING:
    from propsage.nn.network import Blend

NODE = "propsage node"  # the column of `Bundle.keys` that is not the user's


@dataclass(frozen=True, kw_only=True)
class Target:
    table: str
    column: str
    label_time: str | None = None
    weight: str | None = None  # a column beside the label: how much each row counts in the loss
    amount: str | None = None  # likewise: what recall is also weighted by
    examples: TableSchema | None = None  # the labels file's schema, if labels came in one

    @property
    def listed(self) -> bool:
        """Examples with a time, or about several rows, are rows of a table of their own."""
        return self.examples is not None and (self.examples.time is not None or len(self.examples.links) > 1)

    @property
    def place(self) -> str:
        return f"{self.table}.{self.column}"

    def hidden(self, table: str) -> set[str]:
        """The table's columns that are never features."""
        inside = table == self.table and (self.examples is None or self.listed)
        return {self.column, self.label_time or self.column, self.weight or self.column} if inside else set()

    def widen(self, schema: Schema) -> Schema:
        """The schema of the graph: the user's tables, and the table of examples if there is one."""
        return Schema(tables=schema.tables | {self.table: self.examples}) if self.examples and self.listed else schema


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that is fitted, apart from the weights and the graph."""

    schema: Schema
    target: Target
    task: Task
    preset: str | None
    settings: Settings
    seed: int
    layout: Layout
    encoding: Encoding
    scope: Scope
    survey: Survey  # which window summaries an example has
    cutoff: int | None  # the time of the last training example

    @property
    def steps(self) -> bool:
        return counts_steps(self.target.widen(self.schema))

    def spell_time(self, time: int) -> str:
        return str(time) if self.steps else f"{np.datetime64(time, 'us')} UTC".replace(".000000", "")

    def sampler(self, graph: Graph) -> Sampler:
        return Sampler(graph, self.scope, self.encoding, self.settings.levels, self.settings.reach, self.task.outputs)

    @cached_property
    def summarizer(self) -> Summarizer:
        """Undated summaries read no labels: trees would work a row's own out from the mean of all the others."""
        label, several = self.target.column, self.task.kind in ("multiclass", "multilabel")
        names = tuple(f"{label} = {name}" for name in self.task.classes) if several else (label,)
        outputs = names if self.scope.labels and self.encoding.dated else ()
        return Summarizer(self.layout, self.scope, self.encoding, self.survey, outputs, bool(self.target.label_time))


def counts_steps(schema: Schema) -> bool:
    """Whether times are whole numbers, not instants."""
    return any(table.formats.get(table.time) == STEPS for table in schema.tables.values() if table.time)


def build_network(description: Description) -> "Blend":
    """An untrained network, drawn from the model's seed."""
    from propsage.nn.network import Blend, Shape

    layout, encoding = description.layout, description.encoding
    channels = int(encoding.channel_offsets(layout)[-1])
    columns = max((encoder.first + encoder.size for encoder in encoding.encoders), default=0)
    shape = Shape(layout.node_types, len(layout.relations), channels, encoding.size, columns, description.task.outputs)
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
    description: Description
    weights: Weights
    graph: Graph
    keys: pl.DataFrame  # the target table's keys as they were given, and NODE
    logic: Mapping[str, bytes] = field(default_factory=dict)  # the files of a remembered program, or of rules
    trees: Trees | None = None

    @property
    def network(self) -> "Blend":
        return self.weights.network

    @cached_property
    def tree_inputs(self) -> Summarizer:
        return self.description.summarizer.only(self.trees.columns if self.trees else ())

    def without(self, relations: Sequence[int]) -> "Bundle":
        """The model as it scores when it cannot see these relations."""
        scope = replace(self.description.scope, ignored=(*self.description.scope.ignored, *relations))
        return replace(self, description=replace(self.description, scope=scope))
