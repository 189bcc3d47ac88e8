"""Train a small graph model on related tables, and score rows that it has never seen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from propsage.errors import (
    DataError,
    DriftError,
    ModelError,
    Note,
    PropsageError,
    PropsageWarning,
    SchemaError,
    SettingError,
    StoreError,
    StoreUnavailable,
)

if TYPE_CHECKING:
    from propsage.api.fitting import fit
    from propsage.api.inspecting import inspect
    from propsage.api.labelling import labels
    from propsage.api.model import Model, load
    from propsage.bundle import Evaluation, Report
    from propsage.config import Settings
    from propsage.evaluation import Explanation
    from propsage.live import Answer, Live, Removal
    from propsage.schema import Discovery, Schema

__all__ = [
    "Answer",
    "DataError",
    "Discovery",
    "DriftError",
    "Evaluation",
    "Explanation",
    "Live",
    "Model",
    "ModelError",
    "Note",
    "PropsageError",
    "PropsageWarning",
    "Removal",
    "Report",
    "Schema",
    "SchemaError",
    "SettingError",
    "Settings",
    "StoreError",
    "StoreUnavailable",
    "fit",
    "inspect",
    "labels",
    "load",
]

# Each is imported on first use, since torch takes over a second and `inspect` does not need it.
_MODULES = {
    "Answer": "live",
    "Discovery": "schema",
    "Evaluation": "bundle",
    "Explanation": "evaluation",
    "Live": "live",
    "Model": "api.model",
    "Removal": "live",
    "Report": "bundle",
    "Schema": "schema",
    "Settings": "config",
    "fit": "api.fitting",
    "inspect": "api.inspecting",
    "labels": "api.labelling",
    "load": "api.model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'propsage' has no attribute {name!r}")
    return getattr(import_module(f"propsage.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
