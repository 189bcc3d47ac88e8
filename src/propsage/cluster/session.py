"""Joins a Ray cluster, or starts one on this machine that talks to nothing else."""

import atexit
import logging
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from propsage.errors import SettingError
from propsage.extras import load
from propsage.kernels.launch import threads

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TRAIN_V2_ENABLED": "1", "RAY_DATA_DISABLE_PROGRESS_BARS": "1"}
_QUIET |= {"RAY_BACKEND_LOG_LEVEL": "warning"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system, this keeps Ray on 127.0.0.1


def load_ray() -> Any:
    return load("ray", "ray", "Work by several processes")


@contextmanager
def connected(address: str | None, cpus: int) -> Iterator[Any]:
    """Ray, for as long as the block lasts. A connection that the caller has made is used, and left open."""
    ray, quiet = load_ray(), {"logging_level": logging.ERROR, "log_to_driver": False}
    if ray.is_initialized():
        yield ray
        return
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _QUIET))
        if address is None or address.startswith(("127.0.0.1:", "localhost:")):
            stack.enter_context(patch.dict(os.environ, _LOOPBACK))
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))  # read at import
        stack.callback(ray.shutdown)
        try:
            if address is None:
                with patch.dict(os.environ, _moved_home()):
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


def _moved_home() -> dict[str, str]:
    kernels = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    homes = dict.fromkeys(("HOME", "USERPROFILE"), private_home().name)
    return homes | {"PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": kernels}


def cores_each(ray: Any, workers: int) -> int:
    """The most that every worker can have."""
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    fitting = [each for each in range(1, max(cores) + 1) if sum(count // each for count in cores) >= workers]
    if not fitting:
        raise SettingError(f"--workers is {workers}, but the Ray cluster has {sum(cores)} cores. Ask for fewer.")
    return fitting[-1]
