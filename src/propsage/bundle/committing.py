"""A folder that is written whole or not at all, and checked when it is read.

A save writes everything into a new subfolder, and commits by replacing the manifest, which names that subfolder. So
nothing that is memory-mapped is ever renamed, which Windows forbids, and no moment has no model. The few small files
that people look for are then moved up beside the manifest, and what was superseded is removed.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from propsage.errors import ModelError, nearest
from propsage.interrupts import raise_if_interrupted

FORMAT = 2
MANIFEST = "propsage.json"
_LOCK = ".lock"
_DATA = re.compile(r"data-[0-9a-f]{12}")
_FORMAT_1_FILE = re.compile(r"(?:graph|logic)/\w[\w.-]*")
_LEARNED = "model.json", "weights.safetensors", "trees.json"
_SYNCED_AT_ONCE = 4  # files
_UNCHECKED = "report.html"
_RETRY_SECONDS = 0.01, 0.05, 0.2, 1.0

T = TypeVar("T")


@dataclass(frozen=True)
class Manifest:
    folder: Path
    format: int
    id: str  # of the model; it stays when remembered rows are erased
    stamp: str  # changes with every save that changes a byte
    data: str  # the subfolder with the files; empty in format 1
    checksums: dict[str, int]  # CRC-32, by path within that subfolder
    superseded: tuple[str, ...]  # files of format 1 that are still to be removed

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Raises OSError, ValueError, LookupError or TypeError if there is no sound manifest."""
        content = (folder / MANIFEST).read_bytes()
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise ModelError(
                f"{folder} has format {stored['format']}, and this propsage reads up to {FORMAT}. Upgrade propsage."
            )
        checksums = dict(stored["crc32"])
        data = stored.get("data", "")
        if data and not _DATA.fullmatch(data):
            raise ValueError
        return cls(
            folder=folder,
            format=stored["format"],
            id=stored.get("id") or _model_id(checksums),
            stamp=hashlib.sha256(content).hexdigest(),
            data=data,
            checksums=checksums,
            superseded=tuple(filter(_FORMAT_1_FILE.fullmatch, stored.get("superseded", ()))),
        )

    def path(self, name: str) -> Path:
        """Where a file is, once its checksum has been checked. Kernels trust their indices, so no change may pass."""
        path = self.folder / self.data / name
        if "/" not in name and not path.exists():
            path = self.folder / name
        try:
            if _checksum(path) == self.checksums[name]:
                return path
            problem = "is cut short, changed or unreadable"
        except (OSError, LookupError) as error:
            problem = "is missing" if isinstance(error, FileNotFoundError | LookupError) else "is unreadable"
        raise _damaged(self.folder, name, problem)


def check_destination(path: Path) -> None:
    """Refuse a place where saving would fail, or would destroy something that is not a model."""
    if (
        path.exists()
        and not (path / MANIFEST).is_file()
        and (not path.is_dir() or any(map(_is_foreign, path.iterdir())))
    ):
        raise ModelError(f"{path} exists and is not a propsage model, so it will not be replaced. Choose another name.")
    if Path.cwd().is_relative_to(path.resolve()):
        raise ModelError(f"{path} is the working folder, and a model is a folder of its own. Choose a name inside it.")
    existing = next(folder for folder in (path.resolve(), *path.resolve().parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ModelError(f"{path} cannot be written, as {existing} is not a folder that you may write in.")


def read_stamp(path: Path) -> tuple[str, str] | None:
    """The id of the model in a folder, and a stamp that also changes when its remembered rows do."""
    manifest = _manifest_if_sound(path)
    return None if manifest is None else (manifest.id, manifest.stamp)


def read_committed(path: Path, read: Callable[[Manifest], T]) -> T:
    """What `read` makes of a folder. If another process saves over it meanwhile, the reading starts again."""
    while True:
        manifest = _manifest(path)
        unmoved = _unmoved(manifest)
        try:
            result = read(manifest)
        except (ModelError, OSError, ValueError, LookupError):
            if _manifest(path).stamp == manifest.stamp and _unmoved(manifest) == unmoved:
                raise
        else:
            if _manifest(path).stamp == manifest.stamp:
                return result


def commit(path: Path, write: Callable[[Path], None], *, model_id: str | None = None, over: str | None = None) -> None:
    """Replace a folder's content by what `write` puts in an empty one. With `over`, only if it has that stamp."""
    check_destination(path)
    folder = path.resolve()
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            old = _manifest_if_sound(folder)
            if over is not None and (old is None or old.stamp != over):
                raise ModelError(f"{path} was replaced by another model just now. Try again.")
            draft = folder / f"data-{secrets.token_hex(6)}"
            try:
                draft.mkdir()
                write(draft)
                manifest = _seal(draft, model_id, old)
                raise_if_interrupted()
                _replace(manifest, folder / MANIFEST)
                _sync(folder)
                _sync(folder.parent)
            finally:
                _sweep(folder)
    except OSError as error:
        raise ModelError(
            f"{path} cannot be written: {error.strerror or error}. Any model there is unchanged."
        ) from None
    finally:
        if is_new and not (folder / MANIFEST).exists():
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()


def sweep(folder: Path) -> bool:
    """Remove what a killed save left behind, and superseded files. False while something is left or being written."""
    if not folder.is_dir():
        return True
    try:
        if _is_tidy(folder):
            return True
        with _locked(folder, wait=0):
            return _sweep(folder)
    except (Timeout, OSError):
        return False


@contextmanager
def _locked(folder: Path, wait: float = -1) -> Iterator[None]:
    with FileLock(folder / _LOCK, timeout=wait):
        yield


def _is_foreign(entry: Path) -> bool:
    return entry.name != _LOCK and not _DATA.fullmatch(entry.name)


def _manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        problem = f"has no {MANIFEST}, so it is not a whole propsage model" if path.exists() else "does not exist"
        others = [str(manifest.parent) for manifest in sorted(path.parent.glob(f"[!.]*/{MANIFEST}"))]
        raise ModelError(f"{path} {problem}. {nearest(str(path), others) if others else 'Make one with propsage fit.'}")
    try:
        return Manifest.read(path)
    except (OSError, ValueError, LookupError, TypeError):
        raise _damaged(path, MANIFEST, "is cut short, changed or unreadable") from None


def _manifest_if_sound(folder: Path) -> Manifest | None:
    try:
        return _manifest(folder)
    except ModelError:
        return None


def _damaged(folder: Path, name: str, problem: str) -> ModelError:
    return ModelError(f"{folder} is damaged: {name} {problem}. Restore it from a copy, or fit again.")


def id_of_files(files: Mapping[str, bytes]) -> str:
    """The id that a model gets when these files of it are first saved."""
    return _model_id({name: zlib.crc32(content) for name, content in files.items()})


def _model_id(checksums: dict[str, int]) -> str:
    return hashlib.sha256(repr([checksums.get(name) for name in _LEARNED]).encode()).hexdigest()[:12]


def _seal(draft: Path, model_id: str | None, old: Manifest | None) -> Path:
    """Write the draft's manifest inside it, and put it all on the disk."""
    files = sorted(file for file in draft.rglob("*") if file.is_file() and file.name != _UNCHECKED)
    with ThreadPoolExecutor(_SYNCED_AT_ONCE) as pool:
        syncing = pool.map(_sync, files)
        checksums = {file.relative_to(draft).as_posix(): _checksum(file) for file in files}
        list(syncing)
    superseded: list[str] = []
    if old is not None:
        superseded += old.superseded if old.data else filter(_FORMAT_1_FILE.fullmatch, old.checksums)
    stored = {
        "format": FORMAT,
        "id": model_id or _model_id(checksums),
        "data": draft.name,
        "crc32": checksums,
        "superseded": [name for name in superseded if (draft.parent / name).exists()],
    }
    (draft / MANIFEST).write_text(json.dumps(stored, indent=1))
    for entry in [*sorted(set(draft.rglob("*")) - set(files)), draft, draft.parent]:
        _sync(entry)
    return draft / MANIFEST


def _leftovers(folder: Path) -> list[Path]:
    """Drafts, and what earlier saves wrote. With a manifest that cannot be read, nothing is known to be spare."""
    manifest = _manifest_if_sound(folder)
    if manifest is None and (folder / MANIFEST).exists():
        return []
    current = manifest.data if manifest else ""
    subfolders = [entry for entry in folder.iterdir() if _DATA.fullmatch(entry.name) and entry.name != current]
    files = [folder / name for name in (manifest.superseded if manifest else ())]
    return [*subfolders, *filter(Path.exists, files)]


def _sweep(folder: Path) -> bool:
    """With the lock. On Windows a file that is still mapped cannot go, and is left for a later sweep."""
    for file in _unmoved(_manifest_if_sound(folder)):
        with suppress(OSError):
            _replace(file, folder / file.name)
    for entry in _leftovers(folder):
        with suppress(OSError):
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
                entry.parent.rmdir()  # fails while it holds other files, the user's included
    return _is_tidy(folder)


def _is_tidy(folder: Path) -> bool:
    return not _leftovers(folder) and not _unmoved(_manifest_if_sound(folder))


def _unmoved(manifest: Manifest | None) -> set[Path]:
    """The small files that are still to be moved up beside the manifest."""
    if manifest is None or not manifest.data:
        return set()
    with suppress(OSError):  # a later save has removed the subfolder
        return {entry for entry in (manifest.folder / manifest.data).iterdir() if entry.is_file()}
    return set()


def _replace(source: Path, target: Path) -> None:
    """Windows refuses to replace a file while a reader has it open, which is only ever for a moment."""
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


def _sync(path: Path) -> None:
    if path.is_file():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot sync one
        handle = os.open(path, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _checksum(file: Path) -> int:
    total = 0
    with file.open("rb") as handle:
        while chunk := handle.read(1 << 20):
            total = zlib.crc32(chunk, total)
    return total
