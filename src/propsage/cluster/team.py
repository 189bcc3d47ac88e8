"""The workers that train one network. Torch is imported late, since workers that only score may need none."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """This process's place among those that train one network."""

    rank: int = 0
    size: int = 1

    def meet(self, file: Path, loopback: bool) -> None:
        """Through a new file, since torch's own meeting place listens on every address."""
        import torch.distributed

        if loopback:
            os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
        torch.distributed.init_process_group("gloo", file.as_uri(), world_size=self.size, rank=self.rank)

    def add_up(self, tensor: T) -> T:
        """The sum of every worker's tensor, in place."""
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_reduce(tensor)
        return tensor

    def from_first(self, value: T) -> T:
        values = [value]
        if self.size > 1:
            import torch.distributed

            torch.distributed.broadcast_object_list(values)
        return values[0]
