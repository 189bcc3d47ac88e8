"""Files that are written whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from propsage.errors import SettingError
from propsage.interrupts import raise_if_interrupted


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise SettingError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise SettingError(f"{path} cannot be written, as there is no folder {path.parent}. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise SettingError(f"{path} cannot be written, as the folder {path.parent} is read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` if the block ends well, and is removed if not."""
    check_writable(path)
    scratch = path.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        yield scratch
        raise_if_interrupted()
        scratch.replace(path)
    except OSError as error:
        raise SettingError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        scratch.unlink(missing_ok=True)
