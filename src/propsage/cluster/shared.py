"""Objects whose arrays reach the workers through one file, which each of them memory-maps."""

import mmap
import pickle
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from propsage.errors import SettingError, argument

_ALIGNMENT = 64  # bytes


@dataclass(frozen=True)
class SharedObject:
    pickled: bytes  # all but the arrays. It travels through Ray, so nothing is ever unpickled from a file
    path: Path
    spans: tuple[tuple[int, int], ...]  # where each array starts and stops in the file
    storage_option: str  # as the caller would spell it, which a worker cannot tell

    @classmethod
    def write(cls, content: object, folder: Path) -> Self:
        from ray import cloudpickle

        buffers: list[pickle.PickleBuffer] = []
        pickled = cloudpickle.dumps(content, protocol=5, buffer_callback=buffers.append)
        path = folder / f"{secrets.token_hex(8)}.arrays"
        spans = []
        try:
            with path.open("wb") as file:
                file.write(bytes(_ALIGNMENT))  # an empty file cannot be mapped
                for buffer in buffers:
                    start = file.tell()
                    file.write(buffer.raw())
                    spans.append((start, file.tell()))
                    file.write(bytes(-file.tell() % _ALIGNMENT))
        except OSError as error:
            raise SettingError(
                f"The workers' copy of the graph cannot be written in {folder.parent}: {error.strerror}. "
                f"Name another folder with {argument('ray_storage')}."
            ) from None
        return cls(pickled, path, tuple(spans), argument("ray_storage"))

    @property
    def folder(self) -> Path:
        return self.path.parent

    def load(self) -> Any:
        if not self.path.is_file():
            raise SettingError(
                f"A worker cannot see {self.folder.parent}. With {self.storage_option}, name a folder that every node "
                "has at the same path."
            )
        with self.path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self.pickled, buffers=[content[start:stop] for start, stop in self.spans])
