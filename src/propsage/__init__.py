"""Train a small graph model on related tables, and score rows that it has never seen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from propsage.errors import DataError, ModelError, PropsageError, PropsageWarning, SchemaError, SettingError, StoreError

if TYPE_CHECKING:
    from propsage.api.fitting import fit
    from propsage.api.inspecting import inspect
    from propsage.api.model import Model, load
    from propsage.live import Live

__all__ = [
    "DataError",
    "Live",
    "Model",
    "ModelError",
    "PropsageError",
    "PropsageWarning",
    "SchemaError",
    "SettingError",
    "StoreError",
    "fit",
    "inspect",
    "load",
]

# Imported on first use, since torch takes over a second and `inspect` does not need it.
_HOMES = {"fit": "api.fitting", "inspect": "api.inspecting", "load": "api.model", "Model": "api.model", "Live": "live"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'propsage' has no attribute {name!r}")
    return getattr(import_module(f"propsage.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
