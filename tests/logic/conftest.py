import shutil

import pytest

from propsage.logic.budget import Budget
from propsage.logic.files import list_files
from propsage.logic.program import note_omissions, read_problem


@pytest.fixture(scope="session", autouse=True)
def swipl():
    if shutil.which("swipl") is None:
        pytest.skip("install SWI-Prolog (swi-prolog-nox) to test logic programs")


class Grounded:
    def __init__(self, paths, **budget):
        self.notes = []
        self.problem = read_problem(list_files(paths, self.notes), Budget(**{"seconds": 20} | budget), (), self.notes)
        self.predicates = {predicate.name: predicate for predicate in self.problem.grounding.predicates}
        self.frames, self.tables = self.problem.tabulated.frames, self.problem.tabulated.tables
        note_omissions(self.problem.grounding.predicates, self.notes)

    def __getitem__(self, name):
        """A predicate's answers, each as its arguments joined by spaces."""
        return {" ".join(row) for row in self.predicates[name].rows.rows()}

    @property
    def said(self):
        return "\n".join(map(str, self.notes))

    @property
    def labels(self):
        return {" ".join(row[:-1]): row[-1] for row in self.problem.labels(self.notes).rows()}


@pytest.fixture
def write(tmp_path):
    """Writes {name: text} into a folder, which it returns."""

    def write(files, folder="program"):
        for name, text in files.items():
            (path := tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / folder

    return write


@pytest.fixture
def ground(write):
    """Grounds one text as bk.pl, a folder given as {name: text}, or a list of paths."""

    def ground(program, **budget):
        if not isinstance(program, list):
            program = [write({"bk.pl": program} if isinstance(program, str) else program)]
        return Grounded(program, **budget)

    return ground
