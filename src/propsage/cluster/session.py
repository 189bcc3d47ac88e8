"""Joins a Ray cluster, or starts one on this machine that talks to nothing else."""

import atexit
import importlib
import logging
import os
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from propsage.errors import SettingError, argument
from propsage.extras import load
from propsage.kernels.launch import threads

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_V2_ENABLED": "1",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_BACKEND_LOG_LEVEL": "warning",
}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system, this keeps Ray on 127.0.0.1


def load_ray() -> Any:
    return load("ray", "ray", "Work by several processes")


@contextmanager
def connected(address: str | None, cpus: int) -> Iterator[Any]:
    """Ray, for as long as the block lasts. A connection that the caller has made is used, and left open."""
    ray = load_ray()
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if ray.is_initialized():
        yield ray
        return
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET))
        if address is None or address.startswith(("127.0.0.1:", "localhost:")):
            stack.enter_context(_environment(_LOOPBACK))
            # This process read that variable when it imported Ray.
            constants = importlib.import_module("ray._private.ray_constants")
            stack.callback(setattr, constants, "ENABLE_RAY_CLUSTER", constants.ENABLE_RAY_CLUSTER)
            constants.ENABLE_RAY_CLUSTER = False  # type: ignore[attr-defined]
        stack.callback(ray.shutdown)
        try:
            if address is None:
                with _environment(_private_home_variables()):
                    ray.init("local", num_cpus=max(cpus, threads()), include_dashboard=False, **quiet)
            else:
                ray.init(address, **quiet)
        except (ConnectionError, ValueError) as error:
            raise SettingError(f"Ray cannot be reached at {address or '127.0.0.1'}: {error}") from None
        yield ray


@cache
def private_home() -> tempfile.TemporaryDirectory[str]:
    """The home folder of a Ray that this process starts. It also holds Ray's token, which is made once."""
    home = tempfile.TemporaryDirectory(prefix="propsage-")
    # Even with usage reports off, Ray asks the clouds' metadata services where it is, unless it finds this file.
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    atexit.register(home.cleanup)
    return home


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set some variables for the block. Afterwards the whole environment is put back, whatever Ray has set in it."""
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _private_home_variables() -> dict[str, str]:
    """Move the home folder, but not the user's packages or compiled kernels, which are found through it."""
    cache_folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    homes = dict.fromkeys(("HOME", "USERPROFILE"), private_home().name)
    return homes | {"PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": cache_folder}


def cores_per_worker(ray: Any, workers: int) -> int:
    """The most cores that every worker can have, given that a worker's cores are all on one node."""
    node_cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    for cores in range(max(node_cores), 0, -1):
        if sum(available // cores for available in node_cores) >= workers:
            return cores
    raise SettingError(f"{argument('workers', workers)} is too many, as the Ray cluster has {sum(node_cores)} cores.")
