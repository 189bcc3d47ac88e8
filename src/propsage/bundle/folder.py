"""The model folder: written whole or not at all, checked when read, and free of pickles."""

import hashlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from propsage.arrays import spool
from propsage.bundle.records import Bundle, Description, Weights
from propsage.bundle.results import Report
from propsage.errors import ModelError, nearest
from propsage.graph import Adjacency, Graph, Rows
from propsage.layout import Layout
from propsage.trees import Trees

FORMAT = 1
_MANIFEST = "propsage.json"
_PAGE = "report.html"
_LOGIC = "logic"


def check_destination(path: Path) -> None:
    """Refuse a place where saving would fail, or would destroy something that is not a model."""
    if path.exists() and not (path / _MANIFEST).is_file() and (not path.is_dir() or any(path.iterdir())):
        raise ModelError(f"{path} exists and is not a propsage model, so it will not be replaced. Choose another name.")
    if Path.cwd().is_relative_to(path.resolve()):
        raise ModelError(f"{path} is the working folder, and a model is a folder of its own. Choose a name inside it.")
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise ModelError(f"{path} cannot be written, as {parent} is not a folder that you may write in.")


def save(bundle: Bundle, report: Report, page: str, path: Path, over: str | None = None) -> None:
    """With `over`, replace only the model that has that stamp."""
    _replace(path, partial(_write, bundle, report, page), over)


def save_graph(graph: Graph, about: dict[str, Any], path: Path) -> None:
    """A folded graph alone, with a few facts about it."""

    def write(folder: Path) -> None:
        _write_graph(graph, folder)
        (folder / "model.json").write_text(json.dumps(about))

    _replace(path, write, None)


def load_graph(layout: Layout, path: Path) -> tuple[Graph, dict[str, Any]]:
    _verify(path, path)
    return _read_graph(layout, path), json.loads((path / "model.json").read_bytes())


def read_stamp(path: Path) -> tuple[str, str] | None:
    """The id of the model in a folder, and a stamp that also changes when its remembered rows do."""
    try:
        checksums = json.loads(manifest := (path / _MANIFEST).read_bytes())["crc32"]
        learned = [checksums[name] for name in ("model.json", "weights.safetensors", "trees.json")]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return hashlib.sha256(repr(learned).encode()).hexdigest()[:12], hashlib.sha256(manifest).hexdigest()


def _replace(path: Path, write: Callable[[Path], None], over: str | None) -> None:
    check_destination(path)
    place = path.resolve()
    draft, aside = place.with_name(f".{place.name}.{secrets.token_hex(4)}.draft"), _aside(place)
    try:
        (draft / "graph").mkdir(parents=True)
        write(draft)
        _seal(draft)
        if over is not None and (read_stamp(place) or ("", ""))[1] != over:
            raise ModelError(f"{path} was replaced by another model just now. Try again.")
        # No rename replaces a folder everywhere, so the old one steps aside first. `load` looks there too.
        if place.exists():
            shutil.rmtree(aside, ignore_errors=True)
            place.rename(aside)
        draft.rename(place)
        _sync(place.parent)
        for entry in aside.iterdir() if aside.exists() else ():
            if entry.name != _LOGIC and not (place / entry.name).exists():  # the user's own file
                entry.rename(place / entry.name)
        shutil.rmtree(aside, ignore_errors=True)
    except OSError as error:
        raise ModelError(
            f"{path} cannot be written: {error.strerror or error}. Any model there is unchanged."
        ) from None
    finally:
        if aside.exists() and not place.exists():
            aside.rename(place)
        shutil.rmtree(draft, ignore_errors=True)


def load(path: Path) -> tuple[Bundle, Report]:
    folder = path if path.exists() or not _aside(path.resolve()).exists() else _aside(path.resolve())
    logic = {file.name: file.read_bytes() for file in _verify(folder, path) if file.parent == folder / _LOGIC}
    description = TypeAdapter(Description).validate_json((folder / "model.json").read_bytes())
    weights = Weights(description, (folder / "weights.safetensors").read_bytes())
    graph = _read_graph(description.layout, folder)
    trees: Trees | None = TypeAdapter(Trees | None).validate_json((folder / "trees.json").read_bytes())
    keys = spool.in_place(pa.memory_map(str(folder / "graph" / "keys.arrow")))
    bundle = Bundle(description, weights, graph, keys, logic, trees)
    return bundle, TypeAdapter(Report).validate_json((folder / "report.json").read_bytes())


_GRAPH: dict[str, type] = {"rows": Rows, "index": np.ndarray, "edges": Adjacency}


def _aside(place: Path) -> Path:
    return place.with_name(f".{place.name}.previous")


def _write(bundle: Bundle, report: Report, page: str, folder: Path) -> None:
    (folder / "model.json").write_bytes(TypeAdapter(Description).dump_json(bundle.description, indent=1))
    (folder / "report.json").write_bytes(TypeAdapter(Report).dump_json(report, indent=1))
    (folder / "trees.json").write_bytes(TypeAdapter(Trees | None).dump_json(bundle.trees))
    (folder / _PAGE).write_text(page, encoding="utf-8")
    (folder / "weights.safetensors").write_bytes(bundle.weights.content)
    bundle.keys.write_ipc(folder / "graph" / "keys.arrow")
    _write_graph(bundle.graph, folder)
    for name, content in bundle.logic.items():
        (folder / _LOGIC).mkdir(exist_ok=True)
        (folder / _LOGIC / name).write_bytes(content)


def _write_graph(graph: Graph, folder: Path) -> None:
    for name, part in zip(_GRAPH, (graph.base, graph.index, graph.edges), strict=True):
        for stem, array in _arrays(part, name):
            np.save(folder / "graph" / f"{stem}.npy", array, allow_pickle=False)
            spool.release()


def _read_graph(layout: Layout, folder: Path) -> Graph:
    return Graph.frozen(layout, *(_read_arrays(kind, folder / "graph" / name) for name, kind in _GRAPH.items()))


def _seal(folder: Path) -> None:
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    checksums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files if file.name != _PAGE}
    (folder / _MANIFEST).write_text(json.dumps({"format": FORMAT, "crc32": checksums}, indent=1))
    for entry in [*folder.rglob("*"), folder]:
        _sync(entry)


def _sync(path: Path) -> None:
    if path.is_file() or os.name == "posix":  # Windows cannot open a folder
        handle = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _arrays(record: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if not is_dataclass(record):
        yield name, record
        return
    for field in fields(record):
        yield from _arrays(getattr(record, field.name), f"{name}.{field.name}")


def _read_arrays(kind: type, stem: Path) -> Any:
    if not is_dataclass(kind):
        # Copy-on-write pages count as writable, so kernels are not compiled again for read-only arrays.
        return np.asarray(np.load(f"{stem}.npy", mmap_mode="c", allow_pickle=False))
    return kind(*(_read_arrays(part, Path(f"{stem}.{name}")) for name, part in get_type_hints(kind).items()))


def _checksum(file: Path) -> int:
    total = 0
    with file.open("rb") as handle:
        while chunk := handle.read(1 << 20):
            total = zlib.crc32(chunk, total)
    return total


def _verify(folder: Path, path: Path) -> list[Path]:
    """The model's files. Kernels trust their indices, so a changed byte has to be caught here."""
    if not (folder / _MANIFEST).is_file():
        problem = f"has no {_MANIFEST}, so it is not a whole propsage model" if folder.exists() else "does not exist"
        others = [str(found.parent) for found in sorted(path.parent.glob(f"[!.]*/{_MANIFEST}"))]
        raise ModelError(f"{path} {problem}. {nearest(str(path), others) if others else 'Make one with propsage fit.'}")
    name = _MANIFEST
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise ModelError(
                f"{path} has format {manifest['format']}, and this propsage reads up to {FORMAT}. Upgrade propsage."
            )
        for name in sorted({"model.json", *manifest["crc32"]}):
            if _checksum(folder / name) != manifest["crc32"][name]:
                raise ValueError
    except (OSError, ValueError, LookupError, TypeError) as error:
        problem = "is missing" if isinstance(error, FileNotFoundError) else "is cut short, changed or unreadable"
        raise ModelError(f"{path} is damaged: {name} {problem}. Restore it from a copy, or fit again.") from None
    return [folder / name for name in manifest["crc32"]]
