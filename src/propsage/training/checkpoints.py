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
from pydantic_core import to_json
from safetensors import SafetensorError, safe_open
from torch import Tensor

from propsage.arrays import spool
from propsage.bundle.format import write_description, write_graph
from propsage.cluster import Team
from propsage.errors import SettingError
from propsage.schema.saving import replacing
from propsage.training.job import NetworkJob

_EVERY = 20.0  # seconds
_SUFFIX = ".checkpoint"

State = tuple[dict[str, Tensor], dict[str, Any]]


class Checkpoints:
    """The clock decides only when a state is saved. Training from any of them gives the same weights."""

    def __init__(self, job: NetworkJob, team: Team, spare: Path | None) -> None:
        self._folder, self._job, self._team = job.checkpoints or spare, job, team
        self._saved = time.monotonic()

    @cached_property
    def _name(self) -> str:
        """Other data or settings give another name, so their checkpoints are never mixed up."""
        job = self._job
        rows = job.rows
        arrays = [*write_graph(job.graph).values(), rows.examples.nodes, rows.truth, rows.weights]
        facts = write_description(job.description), job.epochs, self._team.size, [*map(_checksum, arrays)]
        return hashlib.sha256(to_json(facts, inf_nan_mode="strings")).hexdigest()[:16]

    def load(self, network: int) -> State | None:
        """A worker on another node may not see the folder, so the first one reads it for all."""
        return self._team.from_first(None if self._team.rank else self._read(network))

    def _read(self, network: int) -> State | None:
        if self._folder is None or not self._folder.is_dir():
            return None
        try:
            with safe_open(self._folder / f"{self._name}-{network}{_SUFFIX}", "pt") as file:
                names, facts = file.keys(), json.loads(file.metadata()["facts"])
                return {name: file.get_tensor(name).clone() for name in names}, facts
        except (OSError, SafetensorError):
            return None

    def offer(self, network: int, state: Callable[[], State]) -> None:
        """A full disk costs the checkpoint, and not the fit."""
        if self._folder is not None and not self._team.rank and time.monotonic() - self._saved >= _EVERY:
            tensors, facts = state()
            with suppress(OSError, SettingError):
                self._folder.mkdir(parents=True, exist_ok=True)
                with replacing(self._folder / f"{self._name}-{network}{_SUFFIX}") as scratch:
                    copies = {
                        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
                    }
                    scratch.write_bytes(safetensors.torch.save(copies, {"facts": json.dumps(facts)}))
            self._saved = time.monotonic()


def _checksum(array: np.ndarray) -> int:
    total = zlib.crc32(array.ravel().data)
    spool.release()
    return total


def clear(folder: Path | None) -> None:
    if folder is not None:
        with suppress(OSError):
            for file in folder.glob(f"*{_SUFFIX}"):
                file.unlink()
            folder.rmdir()
