"""Where a served model's folder, its store and its graph's snapshot are."""

import hashlib
import os
from pathlib import Path

from propsage import sources
from propsage.errors import SettingError
from propsage.sources.stores import Location, locate_store, shown


def locate(model: str | os.PathLike[str], store: str | os.PathLike[str] | None) -> tuple[Path, Location]:
    """A model's folder, and its store. The folder is not resolved, since a link may be pointed at a new model."""
    folder = Path(os.path.abspath(sources.local_path(model, "A model")))  # noqa: PTH100
    location = locate_store(folder.with_name(f"{folder.name}.store") if store is None else store)
    if isinstance(location, Path) and location.is_relative_to(folder.resolve()):
        raise SettingError(f"The store {location} is inside the model's folder, which a refit replaces. Put it beside.")
    return folder, location


def snapshot_folder(folder: Path, location: Location) -> Path:
    """Beside a SQLite store; or else beside the model, under a name that tells one database from another."""
    if isinstance(location, Path):
        return location.with_name(f"{location.name}.graph")
    return folder.with_name(f"{folder.name}.{hashlib.sha256(shown(location).encode()).hexdigest()[:8]}.graph")
