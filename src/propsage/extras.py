"""Optional packages, imported when they are first needed."""

import importlib
from typing import Any

from propsage.errors import DataError


def load(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say which `extra` to install for the `purpose`, such as "Reading a workbook"."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise DataError(
            f"{purpose} needs the package {module.partition('.')[0]}. "
            f'Install it from propsage\'s folder with: pip install ".[{extra}]"'
        ) from None
