"""The published logic programs that the benchmarks read, and the clock that times them."""

from dataclasses import dataclass

from harness import data

from propsage.logic.budget import Budget
from propsage.logic.files import list_files
from propsage.logic.program import read_problem


@dataclass(frozen=True)
class Files:
    modes: str | None = None  # Aleph's declarations
    facts: tuple[str, ...] = ()  # the files of plain facts
    more: tuple[str, ...] = ()  # subfolders to read
    examples: tuple[str, ...] = ()  # subfolders of examples


SETS = {
    "trains": Files(),
    "alzheimer/aleph": Files("mode.pl", ("bk.pl",)),
    "alzheimer/popper": Files(),
    "mutagenesis/prolog_cilp": Files("mode.pl", ("atom_bond.pl", "ring_struc_s.pl")),
    # Its declarations do not list act/2, which is the label in disguise.
    "mutagenesis/prolog_full": Files(
        "aleph/mode.pl", ("atom_bond.pl", "ring_struc.pl", "lumo.pl", "logp.pl"), ("aleph",), ("folds188",)
    ),
}


def files(name, *, examples=True):
    """The folders that hold a program, with or without those of its examples."""
    parts = ["", *SETS[name].more]
    if examples:
        parts += SETS[name].examples
    return [data(name, part) for part in parts]


def read(name):
    return read_problem(list_files(files(name), []), Budget(), (), [])
