"""Which files make up a program, what each is for, and which others they may include."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from propsage.errors import DataError, Note
from propsage.sources import local_path
from propsage.sources.folders import is_visible, may_be_table
from propsage.sources.packing import as_utf8

Role = Literal["background", "bias", "examples", "pos", "neg", "asked", "column"]

_SUFFIXES = (".pl", ".pro", ".prolog", ".b", ".f", ".n")
_ALEPH_OR_POPPER = re.compile(r".*\.b|exs\.pl|bias\.pl", re.IGNORECASE)
_PROGOL_QUERY = re.compile(r"^([ \t]*:-[^%\n]*[)\]\w])\?(?=[ \t]*(?:%|$))", re.MULTILINE)  # Progol ends one with ?
_ROLES: dict[str, Role] = {
    ".f": "pos",
    ".n": "neg",
    "pos.pl": "pos",
    "neg.pl": "neg",
    "exs.pl": "examples",
    "bias.pl": "bias",
}


@dataclass(frozen=True)
class Source:
    """One text of a program, as a model remembers it."""

    name: str
    role: Role
    text: str
    included: bool = False  # read where another file asks for it
    includes: dict[str, int] = field(default_factory=dict)  # as the directive spells it -> that source's number


@dataclass(frozen=True)
class Named:
    """A file that the user named, or else atoms that they gave as strings."""

    role: Role
    path: Path | None = None
    text: str = ""


def separate(data: Any, surely: bool = False) -> tuple[list[Path], list[Any]]:
    """Split the user's data into Prolog files and folders of them, and the rest.

    A folder that also holds tables is a program only if it has Aleph's or Popper's files, or if the caller says that
    it `surely` is.
    """
    if data is None:
        return [], []
    programs = []
    others = []
    for part in data if isinstance(data, list | tuple) else [data]:
        is_path = isinstance(part, str | os.PathLike) and str(part) and "://" not in str(part)
        if is_path and _is_program(path := Path(part).expanduser(), surely=surely):
            programs.append(path)
        else:
            others.append(part)
    return programs, others


def _is_program(path: Path, *, surely: bool) -> bool:
    try:
        if not path.is_dir():
            return _is_prolog_file(path)
        entries = _visible_entries(path)
        files = list(filter(_is_prolog_file, entries))
        if not files:
            return False
        if surely or any(_ALEPH_OR_POPPER.fullmatch(file.name) for file in files):
            return True
        others = [entry for entry in entries if entry not in files and entry.suffix.lower() != ".readme"]
        return not any(may_be_table(other.name) and not _holds_prolog(other) for other in others)
    except OSError:  # the table reader says what is wrong with it
        return False


def _visible_entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if is_visible(entry.name))


def _is_prolog_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and is_visible(path.name) and not path.is_dir()


def _holds_prolog(path: Path) -> bool:
    return any(map(_is_prolog_file, path.glob("*")))


def name_files(paths: Sequence[Path], notes: list[Note], **examples: Any) -> list[Named]:
    """The files to read, each with its role.

    `examples` gives files or atoms as `pos`, `neg` or `asked`. If it gives any, they replace the files of examples
    among `paths`.
    """
    given: list[Named] = []
    for role in ("pos", "neg", "asked"):
        if examples.get(role) is not None:
            given += _given_examples(examples[role], role)
    given_paths = {file.path.resolve() for file in given if file.path}
    named = {*given_paths, *map(Path.resolve, paths)}
    files: list[Path] = []
    for path in paths:
        files += _files_in_folder(path, named, notes) if path.is_dir() else [path]
        if path.suffix.lower() == ".b" and not given:
            files += filter(Path.is_file, [path.with_suffix(".f"), path.with_suffix(".n")])
    files = [file for file in dict.fromkeys(files) if file.resolve() not in given_paths]
    if given and (replaced := [file for file in files if _role(file) in ("pos", "neg", "examples")]):
        text = "not read, as the examples are given apart"
        notes.append(Note("dropped", ", ".join(file.name for file in replaced), text, len(replaced)))
        files = [file for file in files if file not in replaced]
    return [*(Named(_role(file), file) for file in files), *given]


def _role(path: Path) -> Role:
    return _ROLES.get(path.name.lower()) or _ROLES.get(path.suffix.lower(), "background")


def _files_in_folder(folder: Path, named: set[Path], notes: list[Note]) -> list[Path]:
    """Its Prolog files, without subfolders or the examples of another Aleph problem, which are reported."""
    entries = _visible_entries(folder)
    files = list(filter(_is_prolog_file, entries))
    for file in files:
        if not file.resolve().is_relative_to(folder.resolve()) and file.resolve() not in named:
            raise DataError(f"{file} is a link to a file outside {folder}. To read it, name it as well as the folder.")
    problems = [file.stem for file in files if file.suffix.lower() == ".b"]
    if len(problems) > 1:
        raise DataError(f"{folder} holds several Aleph problems: {', '.join(problems)}. Name the .b file of one.")
    skipped = [file for file in files if problems and file.suffix.lower() in (".f", ".n") and file.stem not in problems]
    skipped += filter(_holds_prolog, entries)
    if unread := [entry for entry in skipped if not any(path.is_relative_to(entry.resolve()) for path in named)]:
        text = f"{', '.join(entry.name for entry in unread)}: not read unless named"
        notes.append(Note("dropped", str(folder), text, len(unread)))
    return [file for file in files if file not in skipped]


def _given_examples(examples: Any, role: Role) -> Iterator[Named]:
    """Each file, and then all the atoms as one text."""
    atoms = []
    for part in [examples] if isinstance(examples, str | os.PathLike) else examples:
        if not isinstance(part, str | os.PathLike):
            raise DataError(f"Examples are files, or atoms such as 'active(d1)', and not a {type(part).__name__}.")
        if isinstance(part, str) and part.rstrip().endswith((")", ").")) and not os.path.exists(part):  # noqa: PTH110
            atoms.append(part.strip().removesuffix(".") + ".")
        else:
            yield Named(role, local_path(part, "A file of examples"))
    if atoms:
        yield Named(role, text="\n".join(atoms))


class Shelf:
    """Hands out a program's texts by number, each once. Remembered ones come first, and never lead to the disk."""

    def __init__(self, remembered: Sequence[Source], files: Sequence[Named], notes: list[Note]) -> None:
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
