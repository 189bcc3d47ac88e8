"""Objects whose arrays reach the workers through one file, which each of them memory-maps."""

import mmap
import pickle
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from propsage.errors import SettingError


@dataclass(frozen=True)
class Parcel:
    head: bytes  # travels through Ray, so nothing is ever unpickled from a file
    path: Path
    spans: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, content: object, folder: Path) -> Self:
        from ray import cloudpickle

        buffers, spans, path = list[pickle.PickleBuffer](), [], folder / f"{secrets.token_hex(8)}.arrays"
        head = cloudpickle.dumps(content, protocol=5, buffer_callback=buffers.append)
        try:
            with path.open("wb") as file:
                file.write(bytes(64))
                for buffer in buffers:
                    spans.append((start := file.tell(), start + file.write(buffer.raw())))
                    file.write(bytes(-file.tell() % 64))
        except OSError as error:
            raise SettingError(
                f"The workers' copy of the graph cannot be written in {folder.parent}: {error.strerror}. "
                "Name another folder with --ray-storage."
            ) from None
        return cls(head, path, tuple(spans))

    def open(self) -> Any:
        if not self.path.is_file():
            raise SettingError(
                f"A worker cannot see {self.path.parent.parent}. With --ray-storage, name a folder that every node "
                "has at the same path."
            )
        with self.path.open("rb") as file:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self.head, buffers=[whole[start:stop] for start, stop in self.spans])
