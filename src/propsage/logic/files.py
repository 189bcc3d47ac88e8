"""Which files make up a program, and what each is for."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from propsage.errors import DataError, Note
from propsage.sources import local_path
from propsage.sources.folders import is_visible, may_be_table

Role = Literal["background", "bias", "examples", "pos", "neg", "asked", "column"]

_SUFFIXES = (".pl", ".pro", ".prolog", ".b", ".f", ".n")
_ALEPH_OR_POPPER = re.compile(r".*\.b|exs\.pl|bias\.pl", re.IGNORECASE)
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
class ProgramFile:
    """A file that the user named, or else atoms that they gave as strings."""

    role: Role
    path: Path | None = None
    text: str = ""


def split_programs(data: Any, expect_program: bool = False) -> tuple[list[Path], list[Any]]:
    """Split the user's data into Prolog files and folders of them, and the rest.

    A folder that also holds tables is a program only if it has Aleph's or Popper's files, or with `expect_program`.
    """
    if data is None:
        return [], []
    programs = []
    others = []
    for part in data if isinstance(data, list | tuple) else [data]:
        is_path = isinstance(part, str | os.PathLike) and str(part) and "://" not in str(part)
        if is_path and _is_program(path := Path(part).expanduser(), expect_program=expect_program):
            programs.append(path)
        else:
            others.append(part)
    return programs, others


def _is_program(path: Path, *, expect_program: bool) -> bool:
    try:
        if not path.is_dir():
            return _is_prolog_file(path)
        entries = _visible_entries(path)
        files = list(filter(_is_prolog_file, entries))
        if not files:
            return False
        if expect_program or any(_ALEPH_OR_POPPER.fullmatch(file.name) for file in files):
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


def list_files(paths: Sequence[Path], notes: list[Note], **examples: Any) -> list[ProgramFile]:
    """The files to read, each with its role.

    `examples` gives files or atoms as `pos`, `neg` or `asked`. If it gives any, they replace the files of examples
    among `paths`.
    """
    given: list[ProgramFile] = []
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
    return [*(ProgramFile(_role(file), file) for file in files), *given]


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


def _given_examples(examples: Any, role: Role) -> Iterator[ProgramFile]:
    """Each file, and then all the atoms as one text."""
    atoms = []
    for part in [examples] if isinstance(examples, str | os.PathLike) else examples:
        if not isinstance(part, str | os.PathLike):
            raise DataError(f"Examples are files, or atoms such as 'active(d1)', and not a {type(part).__name__}.")
        if isinstance(part, str) and part.rstrip().endswith((")", ").")) and not os.path.exists(part):  # noqa: PTH110
            atoms.append(part.strip().removesuffix(".") + ".")
        else:
            yield ProgramFile(role, local_path(part, "A file of examples"))
    if atoms:
        yield ProgramFile(role, text="\n".join(atoms))
