"""The workers that train one network. Torch is imported late, since workers that only score may need none."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class WorkerGroup:
    """This process's place among those that train one network. The default is a process on its own."""

    rank: int = 0
    size: int = 1

    def connect(self, rendezvous: Path, *, loopback: bool) -> None:
        """Start torch's process group. The workers find each other through a new file, whose name they all know.

        Torch's usual TCP rendezvous listens on every address, and its `file://` one cannot spell a space.
        """
        import torch.distributed

        if loopback:
            os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
        store = torch.distributed.FileStore(str(rendezvous), self.size)
        torch.distributed.init_process_group("gloo", store=store, world_size=self.size, rank=self.rank)

    def all_reduce(self, tensor: T) -> T:
        """The sum of every worker's tensor, in place."""
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_reduce(tensor)
        return tensor

    def broadcast(self, value: T) -> T:
        """The first worker's value."""
        values = [value]
        if self.size > 1:
            import torch.distributed

            torch.distributed.broadcast_object_list(values)
        return values[0]
