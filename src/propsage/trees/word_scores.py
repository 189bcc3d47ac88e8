"""Word scores: a linear model on the words, list items and vectors in the example's own row.

Trees read only a table's few commonest words. This gives them all of them, and pairs of words too, as one number
for each output.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy

from propsage.arrays.ragged import Ragged
from propsage.features import Encoder
from propsage.graph import Graph, Visibility
from propsage.sampling import Examples
from propsage.trees import hubs, ridge
from propsage.trees.families import Context, Family, Source, Term, Training
from propsage.trees.folds import FOLDS, MOST_OUTPUTS, bounded, folds_of
from propsage.trees.groups import Group, GroupedPart
from propsage.trees.paths import Path, end_table, path_name, relations_of, restored_path, steps_from

_MOST_FIELDS = 8
_MOST_CELLS = 8_000_000  # that the regression reads, from the newest rows
_LENGTH_POWER = 0.2  # a title counts for less than the text below it, though for more than its share of the words
_PROBED = 1024  # rows that show how many cells a row has


class Field(NamedTuple):
    """A column of the example's row or, where examples are listed apart, of a row that it is about."""

    path: Path
    column: str


@dataclass(frozen=True, kw_only=True)
class WordScores(Family):
    kind: ClassVar[str] = "word scores"
    is_learned: ClassVar[bool] = True
    is_linear_score: ClassVar[bool] = True

    fields: tuple[Field, ...]
    penalty: float
    coefficients: bytes  # little-endian float32 [the fields' slots, folds, outputs]

    @classmethod
    def plan(cls, training: Training) -> Self | None:
        context = training.context
        visibility = context.visibility
        fields = tuple(
            Field(path, encoder.column)
            for path in _paths(visibility)
            for encoder in context.encoding.encoders
            if encoder.table == end_table(visibility, path) and encoder.kind in ("text", "list", "vector")
        )[:_MOST_FIELDS]
        if not fields or training.truth.shape[1] > MOST_OUTPUTS:
            return None
        return cls._fitted(context, training.graph, fields, training.examples, training.truth, penalty=None)

    def refitted(self, context: Context, graph: Graph, examples: Examples, truth: np.ndarray) -> Self:
        return self._fitted(context, graph, self.fields, examples, truth, self.penalty)

    @classmethod
    def _fitted(
        cls,
        context: Context,
        graph: Graph,
        fields: tuple[Field, ...],
        examples: Examples,
        truth: np.ndarray,
        penalty: float | None,
    ) -> Self:
        """With no `penalty`, one is chosen."""
        probed = examples.take(slice(-_PROBED, None))
        cells = sum(len(_cells(context, graph, field, probed).slots) for field in fields)
        rows = slice(-(_MOST_CELLS * len(probed) // (cells + len(probed))), None)
        examples = examples.take(rows)
        blocks = []
        for field in fields:
            own = _cells(context, graph, field, examples)
            shape = len(examples), _encoder(context, field).size
            blocks.append(scipy.sparse.csr_array((own.values, own.slots, own.offsets), shape))
        longest = max(1, *(block.nnz for block in blocks))
        scales = np.concatenate(
            [ridge.rarity_scales(block) * (block.nnz / longest) ** _LENGTH_POWER for block in blocks]
        )
        inputs = scipy.sparse.hstack(blocks, format="csr")
        inputs.data *= scales[inputs.indices]
        labels = bounded(truth[rows])
        folds = folds_of(context, graph, examples)
        if penalty is None:
            penalty = ridge.choose_penalty(inputs, labels, folds)
        coefficients = ridge.fit_folds(inputs, labels, folds, penalty) * scales[:, None, None]
        return cls(fields=fields, penalty=penalty, coefficients=coefficients.astype("<f4").tobytes())

    def part(self, context: Context, columns: Sequence[int] | None) -> GroupedPart:
        table = context.layout.tables[context.visibility.table].name
        title = ", ".join(f"{path_name(context.layout, path) or table}.{column}" for path, column in self.fields)
        names = [f"{title}: linear score of {output}" for output in context.outputs]
        sources = [self._source(context)] * len(names)
        return GroupedPart([Group(names, sources, partial(self._scores, context))], columns)

    def stored(self) -> dict[str, Any]:
        return {
            "fields": [field._asdict() for field in self.fields],
            "penalty": self.penalty,
            "coefficients": base64.b64encode(self.coefficients).decode(),
        }

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            fields=tuple(Field(restored_path(field["path"]), field["column"]) for field in stored["fields"]),
            penalty=stored["penalty"],
            coefficients=base64.b64decode(stored["coefficients"]),
        )

    def _by_field(self, context: Context) -> list[np.ndarray]:
        """Each field's coefficients: float32 [its slots, folds, outputs]."""
        coefficients = np.frombuffer(self.coefficients, "<f4").reshape(-1, FOLDS, len(context.outputs))
        return np.split(coefficients, np.cumsum([_encoder(context, field).size for field in self.fields])[:-1])

    def terms(self, context: Context) -> list[Term]:
        return [
            Term(
                Source(end_table(context.visibility, field.path), field.column, relations_of(field.path)),
                partial(_field_scores, context, field, coefficients),
            )
            for field, coefficients in zip(self.fields, self._by_field(context), strict=True)
        ]

    def _source(self, context: Context) -> Source:
        """The column with the largest coefficients. It is not the label, since a new entity's words can be read."""
        field = self.fields[np.argmax([np.linalg.norm(own) for own in self._by_field(context)])]
        return Source(end_table(context.visibility, field.path), field.column)

    def _scores(self, context: Context, graph: Graph, examples: Examples) -> np.ndarray:
        return np.sum([term.compute(graph, examples) for term in self.terms(context)], 0)


def _field_scores(
    context: Context, field: Field, coefficients: np.ndarray, graph: Graph, examples: Examples
) -> np.ndarray:
    folds = folds_of(context, graph, examples)
    cells = _cells(context, graph, field, examples)
    scores = np.zeros((len(examples), len(context.outputs)))
    np.add.at(scores, cells.rows, coefficients[cells.slots, folds[cells.rows]] * cells.values[:, None])
    return scores


def scored_tables(visibility: Visibility) -> set[int]:
    """The tables whose texts word scores read."""
    return {end_table(visibility, path) for path in _paths(visibility)}


def _paths(visibility: Visibility) -> list[Path]:
    return [()] if visibility.events else [(step,) for step in steps_from(visibility, visibility.table)]


def _encoder(context: Context, field: Field) -> Encoder:
    place = end_table(context.visibility, field.path), field.column
    return next(encoder for encoder in context.encoding.encoders if (encoder.table, encoder.column) == place)


def _cells(context: Context, graph: Graph, field: Field, examples: Examples) -> Ragged:
    """Each example's cells in a field, with slots counted from its first. A missing value has none."""
    encoder = _encoder(context, field)
    ends = hubs.reach(context, graph, field.path, examples)
    nows = examples.times[ends.starts]
    visible = context.visibility.rows(graph, ends.nodes, nows) if field.path else None
    cells = graph.reader(graph.versions_at(ends.nodes, nows)).get("cells", visible)
    cells = cells.filter((cells.slots > encoder.first) & (cells.slots < encoder.slots.stop))
    return replace(cells, slots=cells.slots - encoder.first).scatter(ends.starts, len(examples))
