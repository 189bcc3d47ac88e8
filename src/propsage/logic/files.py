"""Which files make up a program, what each is for, and which others they may include."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from propsage.errors import DataError, Note
from propsage.sources.folders import is_visible, may_be_table
from propsage.sources.packing import as_utf8

Role = Literal["background", "bias", "examples", "pos", "neg", "asked", "column"]

_SUFFIXES = (".pl", ".pro", ".prolog", ".b", ".f", ".n")
_TELLTALE = re.compile(r".*\.b|exs\.pl|bias\.pl", re.IGNORECASE)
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
    name: str
    role: Role
    text: str
    included: bool = False  # read where another file asks for it
    includes: dict[str, int] = field(default_factory=dict)  # as the directive spells it -> that source's number


@dataclass(frozen=True)
class Named:
    """A file that the user named, or atoms that they gave as strings."""

    role: Role
    path: Path | None = None
    text: str = ""


def _is_program(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and is_visible(path.name) and not path.is_dir()


def _holds_program(folder: Path, surely: bool) -> bool:
    entries = [entry for entry in folder.iterdir() if is_visible(entry.name)]
    programs = list(filter(_is_program, entries))
    if not programs or surely or any(_TELLTALE.fullmatch(file.name) for file in programs):
        return bool(programs)
    others = [entry for entry in entries if entry not in programs and entry.suffix.lower() != ".readme"]
    return not any(may_be_table(other.name) and not any(map(_is_program, other.glob("*"))) for other in others)


def separate(data: Any, surely: bool = False) -> tuple[list[Path], list[Any]]:
    """The data's programs, and the rest. A folder with tables in it is not a program, unless it `surely` is."""
    programs, others = [], []
    for part in [] if data is None else data if isinstance(data, list | tuple) else [data]:
        path = Path(part).expanduser() if isinstance(part, str | os.PathLike) and "://" not in str(part) else None
        try:
            is_program = path and (_holds_program(path, surely) if path.is_dir() else _is_program(path))
        except OSError:  # the table reader says what is wrong with it
            is_program = False
        if path and is_program and str(part):
            programs.append(path)
        else:
            others.append(part)
    return programs, others


def _role(path: Path) -> Role:
    return _ROLES.get(path.name.lower()) or _ROLES.get(path.suffix.lower(), "background")


def _in_folder(folder: Path, named: set[Path], notes: list[Note]) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if is_visible(entry.name))
    files = list(filter(_is_program, entries))
    for file in files:
        if not file.resolve().is_relative_to(folder.resolve()) and file.resolve() not in named:
            raise DataError(f"{file} is a link to a file outside {folder}. To read it, name it as well as the folder.")
    stems = [file.stem for file in files if file.suffix.lower() == ".b"]
    if len(stems) > 1:
        raise DataError(f"{folder} holds several Aleph problems: {', '.join(stems)}. Name the .b file of one.")
    unread = [file for file in files if stems and file.suffix.lower() in (".f", ".n") and file.stem not in stems]
    unread += [entry for entry in entries if entry.is_dir() and any(map(_is_program, entry.glob("*")))]
    if missed := [entry for entry in unread if not any(path.is_relative_to(entry.resolve()) for path in named)]:
        text = f"{', '.join(entry.name for entry in missed)}: not read unless named"
        notes.append(Note("dropped", str(folder), text, len(missed)))
    return [file for file in files if file not in unread]


def _given(examples: Any, role: Role) -> Iterator[Named]:
    atoms = []
    for part in [examples] if isinstance(examples, str | os.PathLike) else examples:
        if not isinstance(part, str | os.PathLike):
            raise DataError(f"Examples are files, or atoms such as 'active(d1)', and not a {type(part).__name__}.")
        if isinstance(part, str) and part.rstrip().endswith((")", ").")) and not os.path.exists(part):  # noqa: PTH110
            atoms.append(part.strip().removesuffix(".") + ".")
        else:
            yield Named(role, Path(part).expanduser())
    if atoms:
        yield Named(role, text="\n".join(atoms))


def name_files(paths: Sequence[Path], notes: list[Note], **examples: Any) -> list[Named]:
    """Each file with its role. Where `examples` gives some by role, files of examples among `paths` are not read."""
    given = [
        named
        for role in ("pos", "neg", "asked")
        if examples.get(role) is not None
        for named in _given(examples[role], role)
    ]
    chosen = {named.path.resolve() for named in given if named.path}
    files: list[Path] = []
    for path in paths:
        files += _in_folder(path, {*chosen, *map(Path.resolve, paths)}, notes) if path.is_dir() else [path]
        if path.suffix.lower() == ".b" and not given:
            files += [beside for suffix in (".f", ".n") if (beside := path.with_suffix(suffix)).is_file()]
    files = [file for file in dict.fromkeys(files) if file.resolve() not in chosen]
    if given and (unread := [file for file in files if _role(file) in ("pos", "neg", "examples")]):
        text = "not read, as the examples are given apart"
        notes.append(Note("dropped", ", ".join(file.name for file in unread), text, len(unread)))
        files = [file for file in files if file not in unread]
    return [*(Named(_role(file), file) for file in files), *given]


class Shelf:
    """Hands out a program's texts, each once. Remembered ones come first, and never lead to the disk."""

    def __init__(self, remembered: Sequence[Source], named: Sequence[Named], notes: list[Note]) -> None:
        self.sources = list(remembered)
        self._notes = notes
        self._waiting: list[int | Named] = [
            *(number for number, source in enumerate(remembered) if not source.included),
            *named,
        ]
        self._roles = {one.path.resolve(): one.role for one in named if one.path}
        self._folders = {path.parent for path in self._roles}
        self._paths: dict[int, Path] = {}
        self._opened: set[tuple[Path, Role]] = set()
        self._replayed: set[int] = set()

    def next(self) -> int | None:
        while self._waiting:
            waiting = self._waiting.pop(0)
            if isinstance(waiting, int):
                return waiting
            if waiting.path is None:
                return self.add(Source("at" if waiting.role == "asked" else waiting.role, waiting.role, waiting.text))
            if (number := self._open(waiting.path, waiting.role, included=False)) is not None:
                return number
        return None

    def include(self, name: str, role: Role, parent: int, line: int) -> int | None:
        source = self.sources[parent]
        if parent not in self._paths:
            number = source.includes.get(name)
            if number is None or number in self._replayed or not 0 <= number < len(self.sources):
                return None
            self._replayed.add(number)
            return number
        asks = f"{source.name}, line {line:,}, loads {name!r}"
        for suffix in ("", ".pl", ".pro", ".b"):
            path = Path(os.path.realpath(self._paths[parent].parent / f"{name}{suffix}".replace("\0", "")))
            if not any(map(path.is_relative_to, self._folders)):
                raise DataError(
                    f"{asks}, which is outside the folders of the files that you named. Name that file too."
                )
            if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises for a name that is too long)
                number = self._open(path, self._roles.get(path, role), included=True)
                if number is not None:
                    source.includes[name] = number
                return number
        raise DataError(f"{asks}, and there is no such file beside it.")

    def add(self, source: Source) -> int:
        self.sources.append(source)
        return len(self.sources) - 1

    def _open(self, path: Path, role: Role, included: bool) -> int | None:
        if (path.resolve(), role) in self._opened:
            return None
        self._opened.add((path.resolve(), role))
        try:
            text = as_utf8(path.read_bytes(), str(path), self._notes).decode()
        except OSError as error:
            raise DataError(f"{path} cannot be read: {error.strerror or error}.") from None
        text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
        if text.startswith("#!"):
            text = f"%{text}"
        if role == "bias":  # answer set programs write a tuple of one as (a,)
            text = re.sub(r",[ \t]*\)", ")", text)
        taken = any(source.name == path.name for source in self.sources)
        number = self.add(Source(f"{path.parent.name}/{path.name}" if taken else path.name, role, text, included))
        self._paths[number] = path.resolve()
        return number
