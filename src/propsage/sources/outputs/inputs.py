"""Finding what a job reads, so that it writes over none of it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from propsage.errors import DataError, SettingError
from propsage.sources.databases import Address, is_url, parse_url
from propsage.sources.databases.address import FILE_ENGINES


def _locations(inputs: object) -> Iterator[str]:
    """The paths and URLs among the inputs."""
    if isinstance(inputs, str | os.PathLike):
        yield str(os.fspath(inputs))
    elif isinstance(inputs, Mapping):  # a list under a name holds rows or values, and no paths
        yield from _locations([source for source in inputs.values() if isinstance(source, str | os.PathLike)])
    elif isinstance(inputs, list | tuple):
        for part in inputs:
            yield from _locations(part)


def _addresses(inputs: object) -> Iterator[Address]:
    for location in filter(is_url, _locations(inputs)):
        with suppress(DataError):  # not a database's; or malformed, which the reader will say
            yield parse_url(location)


def _files_under(root: Path) -> Iterator[Path]:
    """Every file in a folder, through any symbolic links."""
    walked = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in walked:
            subfolders.clear()
            continue
        walked.add(real)
        yield from (Path(folder, name) for name in names)


def is_same_file(path: str | Path, other: str | Path) -> bool:
    """Whether two paths lead to one file, by any symbolic or hard links. Neither is opened."""
    try:
        return Path(path).expanduser().samefile(Path(other).expanduser())
    except (OSError, ValueError, RuntimeError):  # missing, or no path at all, as an atom of a logic program is
        return False


def check_not_an_input(path: Path, inputs: object) -> None:
    """Refuse to overwrite a file that is one of the inputs, or that lies in one of their folders."""
    if not path.exists():
        return
    roots = [location for location in _locations(inputs) if location and not is_url(location)]
    roots += [address.database for address in _addresses(inputs) if address.engine in FILE_ENGINES]
    for root in roots:
        if is_same_file(path, root):
            raise SettingError(f"{path} is one of the inputs, and would be lost. Write to another file.")
        if any(is_same_file(path, file) for file in _files_under(Path(os.path.expanduser(root)))):  # noqa: PTH111
            raise SettingError(f"{path} is one of the inputs, in {root}, and would be lost. Write to another folder.")


def inputs_in_database(address: Address, inputs: object) -> Iterator[Address]:
    """The inputs that may be this same database. A server has many names, so its host is not compared."""
    is_file = address.engine in FILE_ENGINES
    for other in _addresses(inputs):
        same_place = is_same_file(other.database, address.database) if is_file else other.database == address.database
        if other.engine == address.engine and same_place:
            yield other
    for location in _locations(inputs):
        if is_file and is_same_file(location, address.database):
            yield Address(engine=address.engine, database=location, shown=location)
