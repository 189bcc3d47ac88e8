"""Reads a program's texts, and the files that they include, from the folders that the user named and no others."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from propsage.errors import DataError, Note
from propsage.logic.files import ProgramFile, Role, Source
from propsage.sources.packing import as_utf8

_PROGOL_QUERY = re.compile(r"^([ \t]*:-[^%\n]*[)\]\w])\?(?=[ \t]*(?:%|$))", re.MULTILINE)  # Progol ends one with ?


class SourceLoader:
    """Hands out a program's texts by number, each once. Remembered ones come first, and never lead to the disk."""

    def __init__(self, remembered: Sequence[Source], files: Sequence[ProgramFile], notes: list[Note]) -> None:
        self.sources = list(remembered)
        self._notes = notes
        self._remembered = [number for number, source in enumerate(remembered) if not source.included]
        self._files = list(files)
        self._roles = {file.path.resolve(): file.role for file in files if file.path}
        self._allowed_folders = {path.parent for path in self._roles}
        self._paths: dict[int, Path] = {}  # of the sources that were read from disk
        self._opened: set[tuple[Path, Role]] = set()
        self._replayed: set[int] = set()

    def next(self) -> int | None:
        """The next source that no other has included, or None at the end."""
        if self._remembered:
            return self._remembered.pop(0)
        while self._files:
            file = self._files.pop(0)
            if file.path is None:
                return self.add(Source("at" if file.role == "asked" else file.role, file.role, file.text))
            if (number := self._open(file.path, file.role, included=False)) is not None:
                return number
        return None

    def include(self, name: str, role: Role, parent: int, line: int) -> int | None:
        """The source that a directive of `parent` loads, or None if it has been read already."""
        source = self.sources[parent]
        if parent not in self._paths:
            return self._replay(source.includes.get(name))
        directive = f"{source.name}, line {line:,}, loads {name!r}"
        for suffix in ("", ".pl", ".pro", ".b"):
            path = Path(os.path.realpath(self._paths[parent].parent / f"{name}{suffix}".replace("\0", "")))
            if not any(map(path.is_relative_to, self._allowed_folders)):
                raise DataError(
                    f"{directive}, which is outside the folders of the files that you named. Name that file too."
                )
            if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises for a name that is too long)
                number = self._open(path, self._roles.get(path, role), included=True)
                if number is not None:
                    source.includes[name] = number
                return number
        raise DataError(f"{directive}, and there is no such file beside it.")

    def add(self, source: Source) -> int:
        self.sources.append(source)
        return len(self.sources) - 1

    def _replay(self, number: int | None) -> int | None:
        if number is None or number in self._replayed or not 0 <= number < len(self.sources):
            return None
        self._replayed.add(number)
        return number

    def _open(self, path: Path, role: Role, *, included: bool) -> int | None:
        if (path.resolve(), role) in self._opened:
            return None
        self._opened.add((path.resolve(), role))
        try:
            text = as_utf8(path.read_bytes(), str(path), self._notes).decode()
        except OSError as error:
            raise DataError(f"{path} cannot be read: {error.strerror or error}.") from None
        name_is_taken = any(source.name == path.name for source in self.sources)
        name = f"{path.parent.name}/{path.name}" if name_is_taken else path.name
        number = self.add(Source(name, role, _as_standard_prolog(text, role), included))
        self._paths[number] = path.resolve()
        return number


def _as_standard_prolog(text: str, role: Role) -> str:
    r"""Respell what other systems accept and SWI-Prolog's reader does not. Lines keep their numbers.

    >>> _as_standard_prolog(":- modeh(1,f(+a))? % Progol\r\nf(a).", "background")
    ':- modeh(1,f(+a)). % Progol\nf(a).'
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if text.startswith("#!"):
        text = f"%{text}"
    if role == "bias":  # answer set programs write a tuple of one as (a,)
        text = re.sub(r",[ \t]*\)", ")", text)
    return _PROGOL_QUERY.sub(r"\1.", text)
