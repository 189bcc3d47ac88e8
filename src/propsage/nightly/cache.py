"""What one run leaves beside the model for the next: which rows of the data a graph holds already.

Rows are known by fingerprints of their content, and not by where or when they were read. So nothing here can go stale:
a row that has changed has another fingerprint, and one that is gone is missed. The graph is the model's own, until
so many rows have come since the fit that a copy with those in it is saved too.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from propsage import bundle
from propsage.errors import ModelError, Note
from propsage.graph import Graph
from propsage.ingest.versions import is_first, places_in_runs


class Origin(NamedTuple):
    """The folder that a model was read from."""

    folder: Path
    stamp: str  # it changes when the folder does


@dataclass(frozen=True, eq=False)
class Held:
    """Rows of one table that a graph holds."""

    scheme: str  # of the fingerprints
    fingerprints: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # uint64 [rows], rising
    nodes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # int32 [rows]

    def __len__(self) -> int:
        return len(self.nodes)

    def filter(self, rows: np.ndarray) -> Self:
        return type(self)(self.scheme, self.fingerprints[rows], self.nodes[rows])

    def adding(self, fingerprints: np.ndarray, nodes: np.ndarray) -> Self:
        fingerprints = np.concatenate([self.fingerprints, fingerprints])
        order = np.argsort(fingerprints)
        return type(self)(self.scheme, fingerprints[order], np.concatenate([self.nodes, nodes])[order])

    def compare(self, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Given a table's fingerprints: whether each held row is still there, and those of its rows that are not held.

        Equal rows are counted, so a second copy of a held row is news.

        >>> held = Held("", np.array([10, 20], np.uint64), np.array([0, 1], np.int32))
        >>> [part.tolist() for part in held.compare(np.array([30, 20, 20], np.uint64))]
        [[False, True], [20, 30]]
        """
        present = np.sort(present)
        places = present.searchsorted(self.fingerprints)
        if not is_first(self.fingerprints).all():
            places += places_in_runs(self.fingerprints)
        is_there = places < len(present)
        is_there[is_there] = present[places[is_there]] == self.fingerprints[is_there]
        is_new = np.ones(len(present), bool)
        is_new[places[is_there]] = False
        return is_there, present[is_new]

    def without(self, fingerprints: np.ndarray) -> Self:
        """Less every row that has one of these fingerprints."""
        distinct = np.unique(fingerprints)
        starts = self.fingerprints.searchsorted(distinct)
        counts = self.fingerprints.searchsorted(distinct, "right") - starts
        if not counts.any():
            return self
        rows = starts.repeat(counts)
        is_kept = np.ones(len(self), bool)
        is_kept[rows + places_in_runs(rows)] = False
        return self.filter(is_kept)


@dataclass(frozen=True, kw_only=True, eq=False)
class Cache:
    """Adding the held rows to the model's graph gives this graph."""

    graph: Graph | None = None  # compacted; None for the model's own
    tables: Mapping[str, Held] = field(default_factory=dict)
    scored: Held = field(default_factory=lambda: Held(""))  # rows of an output, and the nodes that they name


def load_cache(origin: Origin | None, model: Graph) -> Cache:
    """The saved cache, or an empty one if that is missing, damaged, or of another model or release."""
    if origin is None:
        return Cache()
    try:
        saved = bundle.load_arrays(bundle.cache_folder(origin.folder))
        about = saved.about
        if about["made by"] != _maker(origin):
            return Cache()
        held = [
            Held(scheme, saved.arrays[f"held/{number}.fingerprints"], saved.arrays[f"held/{number}.nodes"])
            for number, scheme in enumerate(about["schemes"])
        ]
        tables = dict(zip(about["tables"], held[1:], strict=True))
        return Cache(graph=saved.graph(model.layout), tables=tables, scored=held[0])
    except (ModelError, OSError, LookupError):
        return Cache()


def save_cache(cache: Cache, origin: Origin | None, notes: list[Note]) -> None:
    """A cache that cannot be written costs only time, and is noted."""
    if origin is None:
        return
    folder = bundle.cache_folder(origin.folder)
    held = [cache.scored, *cache.tables.values()]
    about = {"made by": _maker(origin), "tables": list(cache.tables), "schemes": [one.scheme for one in held]}
    arrays: dict[str, np.ndarray] = {}
    for number, one in enumerate(held):
        arrays |= {f"held/{number}.fingerprints": one.fingerprints, f"held/{number}.nodes": one.nodes}
    try:
        bundle.save_arrays(arrays, cache.graph, about, folder)
    except ModelError:
        notes.append(Note("warning", str(folder), "this cache cannot be written, so every run reads all of the data"))
    # Saving a model removes its cache, as rows may have been erased. One may have been saved during this run.
    if (stamps := bundle.read_stamp(origin.folder)) is None or stamps[1] != origin.stamp:
        shutil.rmtree(folder, ignore_errors=True)


def _maker(origin: Origin) -> list[str]:
    return [origin.stamp, version("propsage")]
