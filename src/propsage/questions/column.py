"""The question that a column asks: what is its value in each row of its table?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from propsage.errors import DataError, Note, argument
from propsage.graph import Graph
from propsage.ingest import IngestPlan, LabelColumns, Received
from propsage.questions.base import Question
from propsage.questions.examples import TRAIN
from propsage.questions.requests import Asked, Remembered, Request
from propsage.schema import Schema, TableSchema


@dataclass(frozen=True, kw_only=True)
class ColumnQuestion(Question):
    kind: ClassVar[str] = "column"

    label_time: str | None = None  # a column beside the label: when it became known

    @property
    def label_columns(self) -> LabelColumns:
        return LabelColumns(table=self.table, label=self.column, time=self.label_time, weight=self.weight)

    def label_schema(self, schema: Schema) -> TableSchema:
        return schema.tables[self.table]

    def subject(self, schema: Schema) -> tuple[str, tuple[str, ...]]:
        return self.table, schema.tables[self.table].key

    def naming(self, schema: Schema) -> TableSchema:
        table = schema.tables[self.table]
        return TableSchema(key=table.key, time=table.time, time_parts=table.time_parts, formats=table.formats)

    def read_split(self, labelled: pl.DataFrame) -> np.ndarray:
        return np.full(labelled.height, TRAIN, np.int8)

    def training_nodes(
        self, plan: IngestPlan, built: Received, labelled: pl.DataFrame, rows: np.ndarray, notes: list[Note]
    ) -> tuple[Graph, np.ndarray]:
        return built.graph, built.nodes[plan.layout.numbers[self.table]][rows]

    def ask_own_labels(self, model: Remembered, request: Request, notes: list[Note]) -> tuple[Asked, pl.DataFrame]:
        """Undated rows read none of the data's labels, so that the figure holds for rows that arrive without any."""
        received = request.receive(request.data, notes, labels=model.plan.dated)
        frame = received.frames.get(self.table, pl.DataFrame())
        if self.column not in frame.columns:
            raise DataError(
                f"The data has no {self.place} to evaluate against. Add it, or give {argument('labels', 'FILE')}."
            )
        return self.ask_rows(model, received, notes, only_unlabelled=False), frame

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"label_time": self.label_time}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], **own: Any) -> Self:
        return super().restored(stored, label_time=stored["label_time"], **own)
