"""Format 2 of a model: what each file holds, entry by entry.

The names here are the format, whatever the code calls the same things. The schema, the settings and the report are
public types, and are stored as users see them. A change here needs a new format number and a migration.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from propsage.arrays.ragged import Ragged
from propsage.bundle.rankers import RankerDescription
from propsage.bundle.records import Description
from propsage.config import Settings
from propsage.features import Encoder, Encoding, empty_rows
from propsage.graph import Adjacency, Graph, Layout, Visibility
from propsage.graph.layout import LinkLayout, Relation, TableLayout
from propsage.questions import KINDS
from propsage.ranking import RankerPlan
from propsage.sampling import Scope
from propsage.schema import RowType, Schema
from propsage.tasks import Task
from propsage.trees import FAMILIES, Start, Trees

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Content:
    """A model's files, read but not yet understood. A migration turns an older format's into these."""

    model: Json  # model.json
    report: Json  # report.json
    trees: Json | None  # trees.json
    weights: bytes  # weights.safetensors
    arrays: Mapping[str, np.ndarray]  # graph/*.npy and features/*.npy, by path less the ending
    keys: Mapping[str, pl.DataFrame]  # keys/N.arrow, by the name of table N
    logic: Mapping[str, bytes]  # logic/*


@dataclass(frozen=True)
class _Record:
    """How a class is stored: its entries, and for any that the code calls something else, the attribute."""

    kind: type
    entries: str
    attributes: Mapping[str, str] | None = None

    def _names(self) -> Iterator[tuple[str, str]]:
        return ((entry, (self.attributes or {}).get(entry, entry)) for entry in self.entries.split())

    def write(self, record: Any, **nested: Any) -> Json:
        return {entry: getattr(record, attribute) for entry, attribute in self._names()} | nested

    def read(self, stored: Json, **nested: Any) -> Any:
        return self.kind(**{attribute: _as_tuples(stored[entry]) for entry, attribute in self._names()}, **nested)


_MODEL = _Record(Description, "preset seed cutoff bookmark")
_LAYOUT = _Record(Layout, "dating_order")
_TABLE = _Record(TableLayout, "name salt collation edges dated period")
_LINK = _Record(LinkLayout, "table columns parent dates with_parent late history category many")
_RELATION = _Record(Relation, "link source target upward")
_VISIBILITY = _Record(Visibility, "table events labels label_delay ignored_relations", {"ignored_relations": "ignored"})
_SAMPLING = _Record(Scope, "hops whole_graph fanout budget partitions_after")
_ENCODING = _Record(Encoding, "age_slots count_slots spans size tick dated")
_ENCODER = _Record(Encoder, "table column kind first size calendar bent knots scores vocabulary scale fill")
_TASK = _Record(
    Task, "kind prior classes typed slope shift threshold never_empty estimates center scale variance floor stretch"
)
_TREES = _Record(Trees, "share columns boosters log_floor typical_gaps")
_START = _Record(Start, "columns slopes offsets")

# The file of each column of `Rows`. A ragged one has three: NAME.offsets, NAME.slots and NAME.values.
_COLUMN_FILES = {
    "table": "graph/table",
    "digest": "graph/digest",
    "stub": "graph/stub",
    "time": "graph/time",
    "arrival": "graph/arrival",
    "visible": "graph/visible",
    "version_of": "graph/version_of",
    "versions": "graph/versions",
    "links": "graph/links",
    "cells": "features/cells",
    "partitions": "features/partitions",
    "labels": "features/labels",
    "counts": "features/counts",
    "recorded": "features/recorded",
    "label_time": "features/label_time",
}
_RAGGED_PARTS = "offsets", "slots", "values"
_EDGE_PARTS = "nodes", "offsets", "relations", "sources", "owners"


def write_description(description: Description) -> Json:
    layout = description.layout
    encoding = description.encoding
    ranker = {"ranker": description.plan.model_dump(mode="json")} if isinstance(description, RankerDescription) else {}
    return _MODEL.write(
        description,
        **ranker,
        schema=description.schema.model_dump(mode="json"),
        question=description.question.stored(),
        task=_TASK.write(description.task),
        settings=description.settings.model_dump(mode="json"),
        layout=_LAYOUT.write(
            layout,
            tables=[_TABLE.write(table) for table in layout.tables],
            links=[_LINK.write(link, when=link.when and link.when._asdict()) for link in layout.links],
            relations=[_RELATION.write(relation) for relation in layout.relations],
        ),
        visibility=_VISIBILITY.write(description.visibility),
        sampling=_SAMPLING.write(description.scope),
        encoding=_ENCODING.write(encoding, encoders=[_ENCODER.write(encoder) for encoder in encoding.encoders]),
        summaries=[{"kind": family.kind, **family.stored()} for family in description.summaries],
    )


def read_description(stored: Json) -> Description:
    layout = _LAYOUT.read(
        stored["layout"],
        tables=tuple(map(_TABLE.read, stored["layout"]["tables"])),
        links=tuple(
            _LINK.read(link, when=link["when"] and RowType(**link["when"])) for link in stored["layout"]["links"]
        ),
        relations=tuple(map(_RELATION.read, stored["layout"]["relations"])),
    )
    encoding = stored["encoding"]
    families = {family.kind: family for family in FAMILIES}
    ranker = {"plan": RankerPlan.model_validate(stored["ranker"])} if "ranker" in stored else {}
    return replace(_MODEL, kind=RankerDescription if ranker else Description).read(
        stored,
        **ranker,
        schema=Schema.model_validate(stored["schema"]),
        question=KINDS[stored["question"]["kind"]].restored(stored["question"]),
        task=_TASK.read(stored["task"]),
        settings=Settings.model_validate(stored["settings"]),
        visibility=_VISIBILITY.read(stored["visibility"], layout=layout),
        scope=_SAMPLING.read(stored["sampling"]),
        encoding=_ENCODING.read(encoding, encoders=tuple(map(_ENCODER.read, encoding["encoders"]))),
        summaries=tuple(families[family["kind"]].restored(family) for family in stored["summaries"]),
    )


def write_trees(trees: Trees | None) -> Json | None:
    return None if trees is None else _TREES.write(trees, start=trees.start and _START.write(trees.start))


def read_trees(stored: Json | None) -> Trees | None:
    return None if stored is None else _TREES.read(stored, start=stored["start"] and _START.read(stored["start"]))


def write_graph(graph: Graph) -> dict[str, np.ndarray]:
    """The arrays of a compacted graph, by their files."""
    arrays = {"graph/index": graph.index} | {f"graph/edges.{part}": getattr(graph.edges, part) for part in _EDGE_PARTS}
    for name, file in _COLUMN_FILES.items():
        column = graph.base[name]
        if isinstance(column, Ragged):
            arrays |= {f"{file}.{part}": getattr(column, part) for part in _RAGGED_PARTS}
        else:
            arrays[file] = column
    return arrays


def read_graph(arrays: Mapping[str, np.ndarray], layout: Layout) -> Graph:
    def column(name: str) -> np.ndarray | Ragged:
        file = _COLUMN_FILES[name]
        return arrays[file] if file in arrays else Ragged(*(arrays[f"{file}.{part}"] for part in _RAGGED_PARTS))

    edges = Adjacency(**{part: arrays[f"graph/edges.{part}"] for part in _EDGE_PARTS})
    return Graph.frozen(layout, empty_rows().rebuilt(column), arrays["graph/index"], edges)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
