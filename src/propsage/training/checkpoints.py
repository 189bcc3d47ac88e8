"""Each network's state between epochs, saved now and then, so that a killed fit resumes to the same model."""

import hashlib
import json
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from pydantic_core import to_json
from torch import Tensor

from propsage.arrays import spool
from propsage.bundle.format import write_description, write_graph
from propsage.cluster import WorkerGroup
from propsage.errors import SettingError
from propsage.schema.saving import replacing
from propsage.training.job import NetworkJob

_EVERY = 20.0  # seconds
_SUFFIX = ".checkpoint"
_DIGEST_SIZE = 32  # a file is the SHA-256 of its content, and then that content in the safetensors format
_FACTS = "facts"  # the tensor that holds, as JSON, whatever is not a tensor

State = tuple[dict[str, Tensor], dict[str, Any]]


class Checkpoints:
    """The clock decides only when a state is saved. Training from any of them gives the same weights."""

    def __init__(self, job: NetworkJob, workers: WorkerGroup, spare: Path | None) -> None:
        """They go in the `spare` folder if the job names none."""
        self._folder = job.checkpoints or spare
        self._job = job
        self._workers = workers
        self._last_saved = time.monotonic()

    def load(self, network: int) -> State | None:
        """A network's last state, if it is sound. The first worker reads it for all, who may not see the folder."""
        return self._workers.broadcast(self._read(network) if self._workers.rank == 0 else None)

    def offer(self, network: int, state: Callable[[], State]) -> None:
        """Save a network's state if one is due. A full disk costs the checkpoint, and not the fit."""
        if self._folder is None or self._workers.rank != 0 or time.monotonic() - self._last_saved < _EVERY:
            return
        with suppress(OSError, SettingError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / self._file_name(network)) as scratch:
                scratch.write_bytes(_encode(*state()))
        self._last_saved = time.monotonic()

    def _read(self, network: int) -> State | None:
        if self._folder is None or not self._folder.is_dir():
            return None
        try:
            return _decode((self._folder / self._file_name(network)).read_bytes())
        except OSError:
            return None

    def _file_name(self, network: int) -> str:
        return f"{self._fingerprint}-{network}{_SUFFIX}"

    @cached_property
    def _fingerprint(self) -> str:
        """Of the data and the settings, so that the checkpoints of different fits are never mixed up."""
        job = self._job
        rows = job.rows
        arrays = [*write_graph(job.graph).values(), rows.examples.nodes, rows.truth, rows.weights]
        facts = write_description(job.description), job.epochs, self._workers.size, [*map(_checksum, arrays)]
        return hashlib.sha256(to_json(facts, inf_nan_mode="strings")).hexdigest()[:16]


def clear(folder: Path | None) -> None:
    """Remove a folder's checkpoints, and the folder if it holds nothing else."""
    if folder is not None:
        with suppress(OSError):
            for file in folder.glob(f"*{_SUFFIX}"):
                file.unlink()
            folder.rmdir()


def _encode(tensors: dict[str, Tensor], facts: dict[str, Any]) -> bytes:
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    copies[_FACTS] = torch.frombuffer(bytearray(json.dumps(facts), "utf-8"), dtype=torch.uint8)
    content = safetensors.torch.save(copies)
    return hashlib.sha256(content).digest() + content


def _decode(stored: bytes) -> State | None:
    """None if the file is damaged, as one that was written just before a power cut may be."""
    content = stored[_DIGEST_SIZE:]
    if hashlib.sha256(content).digest() != stored[:_DIGEST_SIZE]:
        return None
    tensors = safetensors.torch.load(content)
    facts = json.loads(tensors.pop(_FACTS).numpy().tobytes())
    return tensors, facts


def _checksum(array: np.ndarray) -> int:
    total = zlib.crc32(array.ravel().data)
    spool.release()
    return total
