"""A model's folder: its files written and read. None is a pickle, and the graph's arrays are memory-mapped."""

import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from propsage.arrays import spool
from propsage.bundle import format as stored
from propsage.bundle.committing import Manifest, commit, id_of_files, read_committed
from propsage.bundle.migration import from_format_1
from propsage.bundle.records import Bundle, Weights
from propsage.bundle.references import Baseline, Profile
from propsage.bundle.results import Report
from propsage.graph import Graph, Layout

_CHECKED_AT_ONCE = 4  # files
_PROFILE: TypeAdapter[Profile | None] = TypeAdapter(Profile | None)
_BASELINE: TypeAdapter[Baseline | None] = TypeAdapter(Baseline | None)


def save(bundle: Bundle, report: Report, page: str, path: Path, over: str | None = None) -> None:
    """Write a model, whole or not at all. With `over`, replace only the model that has that stamp."""
    commit(path, partial(_write_model, bundle, report, page), model_id=bundle.id, over=over)
    shutil.rmtree(cache_folder(path), ignore_errors=True)  # it may hold rows that have just been erased


def cache_folder(path: Path) -> Path:
    """Where runs that append scores keep what they have read. It lasts only until the model is next saved."""
    return path.resolve().with_name(f".{path.resolve().name}.cache")


def model_id(bundle: Bundle) -> str:
    """The model's id, even if it has not been saved yet."""
    return bundle.id or id_of_files(_learned_files(bundle))


def load(path: Path) -> tuple[Bundle, Report]:
    """Open a model of any released format."""
    # A save of format 1 moved the old folder aside first, and could be killed before the new one took its place.
    aside = path.resolve().with_name(f".{path.resolve().name}.previous")
    return read_committed(aside if aside.exists() and not path.exists() else path, _read_model)


class Saved(NamedTuple):
    """What `save_arrays` wrote."""

    arrays: dict[str, np.ndarray]
    about: dict[str, Any]

    def graph(self, layout: Layout) -> Graph | None:
        return stored.read_graph(self.arrays, layout) if "graph/index" in self.arrays else None


def save_graph(graph: Graph, about: dict[str, Any], path: Path) -> None:
    """Write a compacted graph alone, with a few facts about it."""
    save_arrays({}, graph, about, path)


def save_arrays(arrays: Mapping[str, np.ndarray], graph: Graph | None, about: dict[str, Any], path: Path) -> None:
    """Write some arrays and perhaps a compacted graph, with a few facts about them."""

    def write(folder: Path) -> None:
        _write_arrays({**arrays, **(stored.write_graph(graph) if graph is not None else {})}, folder)
        (folder / "about.json").write_bytes(to_json(about))

    commit(path, write)


def load_graph(layout: Layout, path: Path) -> tuple[Graph, dict[str, Any]]:
    """Open what `save_graph` wrote."""
    saved = load_arrays(path)
    return stored.read_graph(saved.arrays, layout), saved.about


def load_arrays(path: Path) -> Saved:
    """Open what `save_arrays` wrote."""
    return read_committed(path, lambda manifest: Saved(_read_arrays(manifest), _read_json(manifest, "about.json")))


def _learned_files(bundle: Bundle) -> dict[str, bytes]:
    return {
        "model.json": to_json(stored.write_description(bundle.description), indent=1),
        "trees.json": to_json(stored.write_trees(bundle.trees)),
        "profile.json": _PROFILE.dump_json(bundle.profile),
        "baseline.json": _BASELINE.dump_json(bundle.baseline),
        "weights.safetensors": bundle.weights.content,
    }


def _write_model(bundle: Bundle, report: Report, page: str, folder: Path) -> None:
    files = _learned_files(bundle) | {
        "report.json": TypeAdapter(Report).dump_json(report, indent=1),
        "report.html": page.encode(),
    }
    files |= {f"logic/{name}": content for name, content in bundle.logic.items()}
    for name, content in files.items():
        _new_file(folder, name).write_bytes(content)
    for table, keys in bundle.keys.items():
        keys.write_ipc(_new_file(folder, f"keys/{bundle.graph.layout.numbers[table]}.arrow"))
    _write_arrays(stored.write_graph(bundle.graph), folder)


def _read_model(manifest: Manifest) -> tuple[Bundle, Report]:
    model = _read_json(manifest, "model.json")
    key_files = {table["name"]: f"keys/{number}.arrow" for number, table in enumerate(model["layout"]["tables"])}
    logic_files = [name for name in manifest.checksums if name.startswith("logic/")]
    content = stored.Content(
        model=model,
        report=_read_json(manifest, "report.json"),
        trees=_read_json(manifest, "trees.json"),
        weights=manifest.path("weights.safetensors").read_bytes(),
        arrays=_read_arrays(manifest),
        keys={table: _read_keys(manifest, file) for table, file in key_files.items() if file in manifest.checksums},
        logic={name.removeprefix("logic/"): manifest.path(name).read_bytes() for name in logic_files},
    )
    if manifest.format == 1:
        content = from_format_1(content, _read_keys(manifest, "graph/keys.arrow"))
    description = stored.read_description(content.model)
    bundle = Bundle(
        description=description,
        weights=Weights(description, content.weights),
        graph=stored.read_graph(content.arrays, description.layout),
        keys=content.keys,
        logic=content.logic,
        trees=stored.read_trees(content.trees),
        profile=_read_optional(manifest, "profile.json", _PROFILE),
        baseline=_read_optional(manifest, "baseline.json", _BASELINE),
        id=manifest.id,
    )
    return bundle, TypeAdapter(Report).validate_python(content.report)


def _new_file(folder: Path, name: str) -> Path:
    (folder / name).parent.mkdir(exist_ok=True)
    return folder / name


def _read_json(manifest: Manifest, name: str) -> Any:
    return from_json(manifest.path(name).read_bytes())


def _read_optional(manifest: Manifest, name: str, adapter: TypeAdapter[Any]) -> Any:
    """A record that format 1 lacks."""
    return adapter.validate_json(manifest.path(name).read_bytes()) if name in manifest.checksums else None


def _read_keys(manifest: Manifest, name: str) -> pl.DataFrame:
    return spool.in_place(pa.memory_map(str(manifest.path(name))))


def _write_arrays(arrays: Mapping[str, np.ndarray], folder: Path) -> None:
    for name, array in arrays.items():
        np.save(_new_file(folder, f"{name}.npy"), array, allow_pickle=False)
        spool.release()


def _read_arrays(manifest: Manifest) -> dict[str, np.ndarray]:
    names = [name for name in manifest.checksums if name.endswith(".npy")]
    with ThreadPoolExecutor(_CHECKED_AT_ONCE) as pool:  # most of the time that a large model takes to open
        paths = list(pool.map(manifest.path, names))
    # Copy-on-write pages count as writable, so kernels are not compiled again for read-only arrays.
    return {
        name.removesuffix(".npy"): np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
        for name, path in zip(names, paths, strict=True)
    }
